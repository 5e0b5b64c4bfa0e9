"""Arrays of values as the columns of a table."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa

from gpuprof.corpus.columns import KEPT, SCHEMA

FLAG_SEPARATOR = ";"
PLACES = ("speaker", "start", "end", "channel", "voice")


def nullable(values: np.ndarray) -> pa.Array:
    """Null in place of whatever is not finite."""
    finite = np.isfinite(values)
    return pa.array(values, mask=None if finite.all() else ~finite)


def whole_numbers(values: np.ndarray) -> pa.Array:
    return nullable(values).cast(pa.int64())


def class_names(numbers: np.ndarray, names: Sequence[str]) -> pa.Array:
    """Null for NaN."""
    return pa.array(names, pa.string()).take(whole_numbers(numbers))


def lists(values: np.ndarray) -> pa.Array:
    """One list a row; null where nothing was measured."""
    finite = np.isfinite(values)
    measured = finite.any(1)
    if not measured.all():
        values, finite = values[measured], finite[measured]
    offsets = pa.array(np.append(0, np.cumsum(measured * values.shape[1])), pa.int32())
    items = pa.array(values.ravel(), mask=None if finite.all() else ~finite.ravel())
    return pa.ListArray.from_arrays(offsets, items, mask=pa.array(~measured))


def carried_columns(recordings: pa.Table, cuts: Sequence[str] = ()) -> list[str]:
    """Those that go to the output: `PLACES` that the input or the cuts give, and what is kept."""
    filled = [name for name in SCHEMA.names if recordings[name].null_count < len(recordings)]
    given = [name for name in PLACES if name in (*filled, *cuts)]
    return given + [name for name in recordings.column_names if name.startswith(KEPT)]


def beside(table: pa.Table, carried: pa.Table) -> pa.Table:
    """Appends the input's columns. One whose name the output has already ends in `_given`."""
    for name, column in zip(carried.column_names, carried.columns, strict=True):
        name = name.removeprefix(KEPT)
        while name in table.column_names:
            name += "_given"
        table = table.append_column(name, column)
    return table
