"""Parquet files and Arrow tables as sheets."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gpuprof.audio.containers.parquet import BYTES, declared_features
from gpuprof.audio.storage.names import printable
from gpuprof.corpus.sheets.sheet import Sheet, check_bytes, check_size, open_input
from gpuprof.errors import UsageError, first_line


@contextmanager
def parquet_file(path: str) -> Iterator[Any]:
    from gpuprof.audio.containers.parquet import open_parquet

    try:
        with open_input(path) as stream, open_parquet(stream) as file:
            yield file
    except (pa.ArrowException, OSError, UnicodeError) as error:
        cause = first_line(error)
        raise UsageError(f"{printable(path)} cannot be read as Parquet: {cause}") from error


def plain_columns(schema: pa.Schema) -> list[str]:
    """Those that are neither nested nor bytes."""
    return [f.name for f in schema if not (pa.types.is_nested(f.type) or f.type in BYTES)]


def from_parquet(name: str, file: Any) -> Sheet:
    """Of its `plain_columns`, which alone count towards the limits."""
    names, facts = plain_columns(file.schema_arrow), file.metadata
    check_size(name, facts.num_rows, len(names))
    read = [index for index, leaf in enumerate(file.schema) if leaf.path in names]
    groups = map(facts.row_group, range(facts.num_row_groups))
    check_bytes(
        name, sum(g.column(index).total_uncompressed_size for g in groups for index in read)
    )
    table = file.read(names, use_threads=False)
    table.validate(full=True)
    return from_arrow(name, table, file.schema_arrow)


def from_arrow(name: str, table: pa.Table, schema: pa.Schema) -> Sheet:
    """Rows count from 1. A class that `datasets` has numbered in the schema gets its name."""
    features, cells = declared_features(schema), []
    for header, column in zip(table.column_names, table.columns, strict=True):
        if (classes := features.get(header, {}).get("names")) and pa.types.is_integer(column.type):
            numbers = pa.array(range(len(classes)), column.type)
            column = pa.array(classes).take(pc.index_in(column, numbers))
        cells.append(column.cast(pa.string()))
    return Sheet.of(name, table.column_names, cells, np.arange(table.num_rows) + 1)
