import csv
import io
import json
from unicodedata import normalize

import numpy as np
import openpyxl
import pyarrow as pa
import pyarrow.parquet
import pytest
from hypothesis import given
from hypothesis import strategies as st

from gpuprof.audio.decode import Source
from gpuprof.corpus.columns import traits
from gpuprof.corpus.read import read_recordings, sources
from gpuprof.corpus.sheets import sheet
from gpuprof.errors import UsageError
from tests.audio.files import mutated, save

HEADER = ["path", "speaker", "gender", "age", "height"]
ROWS = [["a.wav", "007", "male", 31, 180.34], ["b/=c, d.wav", "8", "female", 24.5, None]]
CLEAN = 'path,speaker,gender,age,height\na.wav,007,male,31,180.34\n"b/=c, d.wav",8,female,24.5,\n'
TABS = "path\tspeaker\tgender\tage\theight\na.wav\t007\tM\t31\t180.34\nb/=c, d.wav\t8\tf\t24.5\t\n"
RECORDS = [dict(zip(HEADER, row, strict=True)) for row in ROWS]


def workbook(*sheets):
    book = openpyxl.Workbook()
    for rows in sheets:
        page = book.create_sheet()
        for row in rows:
            page.append(row)
    book.save(file := io.BytesIO())
    return file.getvalue()


def parquet(records):
    pyarrow.parquet.write_table(pa.Table.from_pylist(records), file := io.BytesIO())
    return file.getvalue()


SAVED = {
    "clean.csv": CLEAN,
    "windows.csv": "\ufeff" + CLEAN.replace("\n", "\r\n").replace("b/", "b\\"),
    "mac.csv": CLEAN.replace("\n", "\r").rstrip(),
    "titled.csv": "Speaker age and height, 2024\n\nSpeaker\n" + CLEAN + ",,,,\n\n",
    "margins.csv": CLEAN.replace("height\n", "height\n,,,years,(in)\n# A note\n").replace(
        "180.34", "71"
    )
    + "Total,,,55.5,71\n",
    "gaps.csv": CLEAN.replace("\n", "\n\n"),
    "short.csv": CLEAN.replace("24.5,", "24.5"),
    "padded.csv": CLEAN.replace("e,", "e , ").replace("\n", ",,\n"),
    "twice.csv": CLEAN.replace('\n"b', '\npath,speaker,gender,age,height\n"b'),
    "headers.csv": CLEAN.replace(
        ",".join(HEADER), "File Name,Speaker_ID,SEX,Age (years),Height [cm]"
    ),
    "missing.csv": CLEAN.replace("24.5,", "24.5,N/A"),
    "tabs.tsv": TABS,
    "tabs.csv": TABS,
    "quoted.tsv": TABS.replace("a.wav", '"a.wav"').replace("path", '"path"'),
    "german.csv": "sep=;\nPath;Speaker;Gender;Age;Height\n"
    "a.wav;007;M;31;1,8034\nb/=c, d.wav;8;Female;24,5;\n",
    "lines.jsonl": "\n\n".join(map(json.dumps, RECORDS)),
    "list.json": json.dumps([record | {"words": [1]} for record in RECORDS], indent=1),
    "table.parquet": parquet([record | {"vector": [1.0]} for record in RECORDS]),
    "book.xlsx": workbook([["Notes"], ["age", "in years"]], [["My data"], [], HEADER, [], *ROWS]),
}


@pytest.fixture
def read(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def saved_and_read(content, name="m.csv", **options):
        save(tmp_path, content.encode() if isinstance(content, str) else content, name)
        return read_recordings(name, **options)

    return saved_and_read


@pytest.mark.parametrize("name", SAVED)
def test_a_manifest_as_people_save_it_gives_the_clean_table(read, name):
    table = read(SAVED[name], name)
    assert table.select(HEADER).to_pylist() == RECORDS
    assert traits(table) == ["age", "height"]


@pytest.mark.parametrize(
    ("header", "cell", "value"),
    [
        *(("height", cell, 180.34) for cell in ("5'11\"", "5'11", "5 ft 11 in", "71 in")),
        ("height", "5\u2019 11\u201d", 180.34),
        *(("height", cell, 175) for cell in ("175cm", "1.75", "1,75 m", "1m75")),
        ("height", "6'", 182.88),
        ("height_in", "71", 180.34),
        ("Height (m)", "1.7", 170),
        ("height (cm)", "75", 75),
        ("weight (lbs)", "100", 45.359237),
        ("waist", "32in", 81.28),
        *(("age", cell, 45) for cell in ("fourties", "Forties", "40s", "45 years")),
        ("age", "teens", 17),
        ("Age (months)", "30", 2.5),
        ("Body Mass", "1,234.5", 1234.5),
        ("score", "-0,25", -0.25),
    ],
)
def test_labels_come_in_years_centimetres_and_kilograms(read, header, cell, value):
    table = read(f"path\t{header}\na.wav\t{cell}\n")
    assert [table[name][0].as_py() for name in traits(table)] == [value]


@pytest.mark.parametrize(
    ("header", "good", "cell"),
    [
        *(("height", "170", cell) for cell in ("5.11", "71", "5'14\"", "0", "1750", "tall")),
        *(("age", "30", cell) for cell in ("-1", "999", "20-29", "inf", "1990-01-02")),
        *(("gender", "m", cell) for cell in ("1", "mael")),
        ("split", "dev", "tran"),
        ("bmi", "21.5", "1,234"),
        ("bmi", "21.5", "2l.5"),
    ],
)
def test_a_doubtful_label_stops_only_commands_that_need_labels(read, caplog, header, good, cell):
    content = f"Title\n\npath\t{header}\na.wav\t{good}\n\nb.wav\t{cell}\nc.wav\t{good}\n"
    with pytest.raises(UsageError, match=f"m.csv, row 6: {header} "):
        read(content)
    assert read(content, strict=False)[header].is_null().to_pylist() == [False, True, False]
    assert "row 6" in caplog.text


def test_splits_go_by_their_first_word(read):
    table = read("path,subset\na.wav,TRN\nb.wav,dev-clean\nc.wav,Test\nd.wav,\n")
    assert table["split"].to_pylist() == ["train", "validation", "test", None]


def test_only_numeric_columns_that_are_not_bookkeeping_are_traits(read):
    table = read(
        ",path,duration,sample_rate,text,accent,zip,room_id,weight,BMI\n"
        "0,a.wav,1.5,16000,12,us,01234,3,,21\n1,b.wav,2,16000,7,,12345,4,,NIL\n"
    )
    assert traits(table) == ["bmi"]
    assert list(sources(table)) == [Source("a.wav"), Source("b.wav")]


def test_a_cell_merged_down_a_column_labels_each_row(read):
    book = openpyxl.load_workbook(io.BytesIO(workbook([HEADER, *ROWS])))
    book.worksheets[1].merge_cells("B2:B3")
    book.save(file := io.BytesIO())
    assert read(file.getvalue(), "m.xlsx")["speaker"].to_pylist() == ["007", "007"]


def test_accents_mean_the_same_joined_or_apart(read, tmp_path):
    save(tmp_path, b"", "e\u0301.wav")
    table = read("path,speaker\n\u00e9.wav,\u00e9\ne\u0301.wav,e\u0301\n")
    assert table["speaker"].to_pylist() == ["\u00e9"] * 2
    assert all((tmp_path / source.file).exists() for source in sources(table))


@pytest.mark.parametrize("last", ['c.wav\t"\t', "c.wav", 'c.wav\t"two\nlines"\t3'])
def test_bare_quotes_between_tabs_swallow_no_row(read, last):
    table = read(f'path\tsentence\tage\na.wav\t"Stop\t1\nb.wav\tnow"\t2\n{last}\n')
    assert table["id"].to_pylist() == ["a.wav", "b.wav", "c.wav"]


def test_paths_are_relative_to_the_manifest_and_ids_unique(read):
    table = read("path\na.wav\n/x/b.wav\n./c.wav\na.wav\na.wav#2\n", "in/m.csv")
    assert table["path"].to_pylist()[:4] == ["in/a.wav", "/x/b.wav", "in/c.wav", "in/a.wav"]
    assert table["id"].to_pylist()[3:] == ["a.wav#3", "a.wav#2"]
    assert read("a.wav\n\nb c.flac\n", "list.txt")["path"].to_pylist() == ["a.wav", "b c.flac"]


@pytest.mark.parametrize(
    "content",
    [
        "path,start,end\na.wav,61.5,62.25\n",
        "path;start;end\na.wav;61,500;62,250\n",
        "path,start,end\na.wav,1:01.5,00:01:02.250\n",
        "path,start_ms,end (ms)\na.wav,61500,62250\n",
        "audio_filepath,offset,duration\na.wav,61.5,0.75\n",
    ],
)
def test_start_and_end_are_seconds(read, content):
    assert list(sources(read(content))) == [Source("a.wav", None, 61.5, 62.25)]


def test_a_row_that_names_no_audio_is_kept_with_its_cause(read):
    *bad, good = sources(read("path,start,end\n,1,2\na.wav,2,1\na.wav,soon,\na.wav,,3\n"))
    assert [error.detail[:27] for error in bad] == [
        "m.csv, row 2: the path is e",
        "m.csv, row 3: start and end",
        "m.csv, row 4: start 'soon' ",
    ]
    assert good == Source("a.wav", end=3)


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("m.csv", "", "empty"),
        ("m.csv", "path,age\n", "no recordings"),
        ("m.csv", "a.wav,3\n", "no header"),
        ("m.csv", "speaker,age\n1,3\n", "labels=FILE"),
        ("m.csv", "path,height\na.wav,1,75\n", "row 2: 3 cells under 2 headers"),
        ("m.csv", 'path,note\na.wav,"so\nb.wav,on\n', "row 2: a quote"),
        ("m.csv", "path,age,AGE\na.wav,3,4\n", "two columns"),
        ("m.csv", b"path\n\x81\x8d.wav\n", "is not text"),
        ("m.jsonl", '{"path": "a.wav"}\n{"path": \n', "not JSON"),
        ("m.jsonl", '{"path": "a.wav"}\n3\n', "row 2: not an object"),
        ("m.xlsx", workbook([HEADER, *ROWS], [HEADER, *ROWS]), "a table on each"),
        ("m.xlsx", workbook([HEADER, *[[]] * 5000, {"XFD": 1}]), "stray cells"),
        ("m.parquet", CLEAN, "Parquet"),
    ],
    ids=lambda value: str(value)[:12],
)
def test_a_manifest_that_cannot_be_trusted_says_why(read, name, content, message):
    with pytest.raises(UsageError, match=message):
        read(content, name)


@pytest.mark.parametrize("name", ["clean.csv", "lines.jsonl", "table.parquet", "book.xlsx"])
@pytest.mark.parametrize("limit", ["MAX_ROWS", "MAX_CELLS", "MAX_BYTES"])
def test_a_manifest_past_a_limit_is_refused(read, monkeypatch, name, limit):
    monkeypatch.setattr(sheet, limit, 1)
    with pytest.raises(UsageError, match="limit"):
        read(SAVED[name], name)


NAMES = st.text(st.characters(exclude_categories=["C", "Z"], exclude_characters="\\/~"), min_size=1)


@given(st.lists(st.tuples(NAMES, NAMES), min_size=1), st.sampled_from(",;\t"))
def test_any_name_survives(tmp_path_factory, rows, delimiter):
    rows = [(f"/{name}.wav", normalize("NFC", speaker)) for name, speaker in rows]
    csv.writer(text := io.StringIO(), delimiter=delimiter).writerows([("path", "speaker"), *rows])
    table = read_recordings(save(tmp_path_factory.getbasetemp(), text.getvalue().encode(), "m.csv"))
    assert [(row["path"], row["speaker"]) for row in table.to_pylist()] == rows


@pytest.mark.parametrize("name", SAVED)
def test_a_mutated_manifest_gives_a_table_or_a_message(read, name):
    random, original = np.random.default_rng(0), SAVED[name]
    original = original.encode() if isinstance(original, str) else original
    refused = 0
    for _ in range(60):
        try:
            table = read(mutated(original, random, len(original)), name)
            assert len(list(sources(table))) == len(set(table["id"].to_pylist())) == len(table)
        except UsageError:
            refused += 1
    assert refused
