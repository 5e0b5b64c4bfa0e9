"""What a run gives for some recordings."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

VERDICT = pa.schema(
    {
        "status": pa.string(),
        "detail": pa.string(),
        "duration": pa.float64(),
        "speech_duration": pa.float64(),
        "flags": pa.string(),
    }
)


@dataclass
class Outcome:
    """Attributes:
    rows: the number of each recording in its run. One that is cut comes once for each cut, and
        so in all that follows.
    verdicts: the columns of `VERDICT`, then those that say where a cut is.
    stamps: of each file as it was read, uint64; 0 where none was.
    values: what the module gave, one row a recording; NaN (or 0, if not a float) where the
        status is not `ok`.
    frames: where the module gives one row a frame instead, the count for each recording.
    """

    rows: np.ndarray
    verdicts: pa.Table
    stamps: np.ndarray
    values: dict[str, np.ndarray]
    frames: np.ndarray | None = None

    def __len__(self) -> int:
        return len(self.rows)

    @property
    def firsts(self) -> np.ndarray:
        """Where each recording first comes."""
        return np.flatnonzero(np.diff(self.rows, prepend=-1))

    @property
    def nbytes(self) -> int:
        return sum(values.nbytes for values in self.values.values())

    def slice(self, start: int, stop: int) -> "Outcome":
        first, last, frames = start, stop, self.frames
        if frames is not None:
            first, last, frames = frames[:start].sum(), frames[:stop].sum(), frames[start:stop]
        values = {name: block[first:last] for name, block in self.values.items()}
        verdicts = self.verdicts.slice(start, stop - start)
        return Outcome(self.rows[start:stop], verdicts, self.stamps[start:stop], values, frames)


def concatenate(outcomes: Sequence[Outcome]) -> Outcome:
    if len(outcomes) == 1:
        return outcomes[0]
    frames = [outcome.frames for outcome in outcomes if outcome.frames is not None]
    return Outcome(
        np.concatenate([outcome.rows for outcome in outcomes]),
        pa.concat_tables([outcome.verdicts for outcome in outcomes]).combine_chunks(),
        np.concatenate([outcome.stamps for outcome in outcomes]),
        {
            name: np.concatenate([outcome.values[name] for outcome in outcomes])
            for name in outcomes[0].values
        },
        np.concatenate(frames) if frames else None,
    )


def named(verdicts: pa.Table, recordings: pa.Table) -> pa.Table:
    """With the `id` and `path` of their recordings in front: how every output begins."""
    return verdicts.add_column(0, "id", recordings["id"]).add_column(1, "path", recordings["path"])
