import io

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given
from hypothesis import strategies as st

from gpuprof.output.joining import join
from gpuprof.output.tables import write_tables

WIDTHS = {"vector": 3}


def rows(count, seed):
    random = np.random.default_rng(seed)
    values = random.normal(size=count).astype(np.float32)
    vectors = [None if value > 1 else [value, None, 2] for value in values.tolist()]
    return pa.table(
        {
            "id": pa.array([f'Zoë "{seed}"\n{row % 7}' for row in range(count)], pa.string()),
            'a "name"\nof two lines': pa.array(values, mask=values < -1),
            "speech": values > 0,
            "vector": pa.array(vectors, pa.list_(pa.float32())),
        }
    )


def encoded(table, suffix):
    sink = pa.BufferOutputStream()
    write_tables([table], sink, suffix, False, widths=WIDTHS)
    return sink.getvalue()


PIECES = st.lists(
    st.tuples(st.sampled_from([0, 1, 9, 3000]), st.booleans()), min_size=1, max_size=24
)


@pytest.mark.parametrize("suffix", [".parquet", ".csv", ".jsonl"])
@given(PIECES)
def test_joined_pieces_are_the_file_of_all_their_rows(suffix, forms):
    tables = [rows(count, seed) for seed, (count, _) in enumerate(forms)]
    pieces = [t if raw else encoded(t, suffix) for t, (_, raw) in zip(tables, forms, strict=True)]
    found, expected = io.BytesIO(), io.BytesIO()
    join(pieces, found, suffix, True, {"note": "kept"}, WIDTHS)
    write_tables(tables, expected, suffix, True, {"note": "kept"}, WIDTHS)
    if suffix == ".parquet":
        assert pq.read_table(found).equals(pq.read_table(expected), check_metadata=True)
        assert pq.read_metadata(found).num_rows == sum(map(len, tables))
    else:
        assert found.getvalue() == expected.getvalue()


def test_each_moved_row_group_is_found_alone_with_its_statistics():
    tables, file = [rows(50, seed) for seed in range(40)], io.BytesIO()
    join([encoded(table, ".parquet") for table in tables], file, ".parquet", False, {}, WIDTHS)
    parquet = pq.ParquetFile(file)
    assert parquet.num_row_groups == 40
    assert parquet.read_row_group(33).to_pylist() == tables[33].to_pylist()
    assert parquet.metadata.row_group(33).column(0).statistics.min.startswith('Zoë "33"')
