"""A corpus's own split, as `train`, `evaluate` and `experiment` all read it."""

from itertools import combinations
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gpuprof.corpus.people import name_of, name_speakers, people
from gpuprof.corpus.sheets.sheet import mask
from gpuprof.errors import UsageError


class Sides(NamedTuple):
    """Row numbers."""

    train: np.ndarray
    validation: np.ndarray
    test: np.ndarray


def own_sides(recordings: pa.Table) -> Sides:
    """A row with no split trains, unless its speaker is held out. One on two sides is an error."""
    keys = people(recordings)
    rows = {side: mask(pc.equal(recordings["split"], side)) for side in Sides._fields}
    persons = {
        side: set(keys.filter(own).drop_null().unique().to_pylist()) for side, own in rows.items()
    }
    for one, other in combinations(Sides._fields, 2):
        if both := persons[one] & persons[other]:
            raise UsageError(
                f"{name_speakers(map(name_of, both))} in both the {one} and the {other} split: "
                "correct the split, remove its column, or give experiment folds=5"
            )
    held_out = pa.array(persons["validation"] | persons["test"], pa.string())
    rows["train"] = rows["train"] | mask(recordings["split"].is_null()) & ~mask(
        pc.is_in(keys, held_out)
    )
    return Sides(*map(np.flatnonzero, rows.values()))
