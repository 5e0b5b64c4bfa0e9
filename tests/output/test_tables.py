import csv
import io
import json

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given
from hypothesis import strategies as st

from gpuprof.files import atomic
from gpuprof.output import tables
from gpuprof.output.tables import beyond_ascii, write_table, write_tables

TABLE = pa.table(
    {
        "id": ["a,b", 'say "x"\n', None],
        "value": pa.array([0.1, None, 1e-9], pa.float32()),
        "speech": [True, False, None],
        "vector": pa.array([[1.5, None], None, [3, 4]], pa.list_(pa.float32())),
    }
)


def written(table, suffix, **options):
    file = io.BytesIO()
    write_tables([table], file, suffix, beyond_ascii(table), **options)
    return file.getvalue()


def csv_rows(table, **options):
    text = written(table, ".csv", **options).decode("utf-8-sig")
    return list(csv.reader(io.StringIO(text, newline="")))


def test_a_csv_spreads_lists_out_and_leaves_nulls_empty():
    assert csv_rows(TABLE) == [
        ["id", "value", "speech", "vector_0", "vector_1"],
        ["a,b", "0.1", "true", "1.5", ""],
        ['say "x"\n', "", "false", "", ""],
        ["", "1e-9", "", "3", "4"],
    ]


def test_a_list_column_keeps_its_width_when_the_first_rows_are_null():
    assert [len(row) for row in csv_rows(TABLE.slice(1, 1), widths={"vector": 2})] == [5, 5]


def test_json_lines_keep_lists_and_nulls():
    assert list(map(json.loads, written(TABLE, ".jsonl").splitlines())) == [
        {"id": "a,b", "value": 0.1, "speech": True, "vector": [1.5, None]},
        {"id": 'say "x"\n', "value": None, "speech": False, "vector": None},
        {"id": None, "value": 1e-9, "speech": None, "vector": [3, 4]},
    ]


@pytest.mark.parametrize("text", ["=1+1.wav", "+x", "-2.wav", "@SUM(A1)", "\t=x", " =x"])
def test_text_that_a_spreadsheet_would_run_stays_text(text):
    assert csv_rows(pa.table({text: [text], "n": [-2]})) == [[f"'{text}", "n"], [f"'{text}", "-2"]]


def test_only_a_csv_beyond_ascii_has_the_mark_that_excel_needs():
    assert written(pa.table({"id": ["語.wav"]}), ".csv").startswith(b"\xef\xbb\xbfid\n")
    assert written(pa.table({"id": ["a.wav"]}), ".csv").startswith(b"id\n")


@given(st.lists(st.tuples(st.text(), st.floats(width=32)), min_size=1))
def test_any_text_and_number_read_back(rows):
    texts, numbers = zip(*rows, strict=True)
    table = pa.table({"text": texts, "number": pa.array(numbers, pa.float32())})
    lines = map(json.loads, written(table, ".jsonl").splitlines())
    for (text, number), line, cells in zip(rows, lines, csv_rows(table)[1:], strict=True):
        assert line["text"] == text
        assert cells[0] in (text, f"'{text}")
        if np.isfinite(number):
            assert np.float32(line["number"]) == np.float32(cells[1]) == number
        else:
            assert (line["number"], cells[1]) == (None, "")


@pytest.mark.parametrize("suffix", [".csv", ".jsonl"])
def test_text_does_not_depend_on_how_rows_are_grouped(suffix, monkeypatch):
    table = pa.concat_tables([TABLE] * 9)
    whole = written(table, suffix)
    monkeypatch.setattr(tables, "TEXT_GROUP_BYTES", 70)
    assert written(table, suffix) == whole


def test_parquet_is_written_in_bounded_groups(tmp_path, monkeypatch):
    monkeypatch.setattr(tables, "GROUP_BYTES", 200)
    table = pa.concat_tables([TABLE] * 20)
    write_table(table, tmp_path / "t.parquet")
    assert pq.read_table(tmp_path / "t.parquet") == table
    assert pq.read_metadata(tmp_path / "t.parquet").num_row_groups > 3


def test_a_failed_write_leaves_the_earlier_file_and_nothing_else(tmp_path):
    (tmp_path / "t.csv").write_text("earlier")
    with pytest.raises(TypeError), atomic(tmp_path / "t.csv") as file:
        file.writelines([b"half", None])
    assert [path.read_text() for path in tmp_path.iterdir()] == ["earlier"]
