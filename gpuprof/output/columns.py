"""Arrays of values as the columns of a table."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa

FLAG_SEPARATOR = ";"


def nullable(values: np.ndarray) -> pa.Array:
    """Null in place of whatever is not finite."""
    finite = np.isfinite(values)
    return pa.array(values, mask=None if finite.all() else ~finite)


def class_names(numbers: np.ndarray, names: Sequence[str]) -> pa.Array:
    """Null for NaN."""
    return pa.array(names, pa.string()).take(nullable(numbers).cast(pa.int64()))


def lists(values: np.ndarray) -> pa.Array:
    """One list a row; null where nothing was measured."""
    finite = np.isfinite(values)
    measured = finite.any(1)
    if not measured.all():
        values, finite = values[measured], finite[measured]
    offsets = pa.array(np.append(0, np.cumsum(measured * values.shape[1])), pa.int32())
    items = pa.array(values.ravel(), mask=None if finite.all() else ~finite.ravel())
    return pa.ListArray.from_arrays(offsets, items, mask=pa.array(~measured))
