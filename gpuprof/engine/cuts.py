"""Rows that are parts of a recording: its channels, windows, voices or turns (`rows=`)."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import pyarrow as pa
import pyarrow.compute as pc
import torch
from torch import Tensor

from gpuprof.conf.run import RunSettings
from gpuprof.corpus.columns import columns_of
from gpuprof.hearing.voices.turns import Turns
from gpuprof.units import CONTEXT_FRAMES, HOP, SAMPLE_RATE, Samples, Seconds

WINDOW: Seconds = 3.0
MARK = "@"
"""In a cut's id, between the id of its recording and its place."""
WHOLE = "all"
"""The place of a recording that gives no cut."""
PLACE = pa.schema(
    {"start": pa.float64(), "end": pa.float64(), "channel": pa.int64(), "voice": pa.int64()}
)
GIVEN_BY = {
    "recording": (),
    "channel": ("channel",),
    "window": ("start", "end"),
    "voice": ("voice",),
    "turn": ("start", "end", "voice"),
}


class Place(NamedTuple):
    """Times count from the start of the recording."""

    start: Seconds | None = None
    end: Seconds | None = None
    channel: int | None = None
    voice: int | None = None


NOWHERE = Place()


@dataclass(frozen=True)
class Cutter:
    """What one row is, as the settings `rows`, `window` and `hop` say."""

    rows: str = "recording"
    window: Seconds = WINDOW
    hop: Seconds = WINDOW

    @classmethod
    def of(cls, settings: RunSettings) -> "Cutter":
        window = settings.window or WINDOW
        return cls(settings.rows, window, settings.hop or window)

    @property
    def columns(self) -> tuple[str, ...]:
        """Those of `PLACE` that it gives."""
        return GIVEN_BY[self.rows]

    @property
    def by_voice(self) -> bool:
        return "voice" in self.columns

    def windows(
        self, waveform: Tensor, surrounded: bool
    ) -> Iterator[tuple[Place, Tensor, tuple[Samples, Samples] | None]]:
        """They go on until one reaches the end, so the last may be shorter.

        Args:
            surrounded: whether each comes with margins, as a `Batch` takes them.
        """
        length, size, hop = len(waveform), *(_samples(s) for s in (self.window, self.hop))
        count = min(math.ceil(max(0, length - size) / hop) + 1, math.ceil(length / hop))
        reach = CONTEXT_FRAMES * HOP * surrounded
        for start in range(0, count * hop, hop):
            stop = min(start + size, length)
            before, after = min(reach, start - start % HOP), min(reach, length - stop)
            margins = (before, after) if surrounded else None
            yield _place(start, stop), waveform[start - before : stop + after], margins

    def voices(self, waveform: Tensor, turns: Turns) -> Iterator[tuple[Place, Tensor]]:
        if self.rows == "turn":
            for start, stop, voice in zip(*(each.tolist() for each in turns), strict=True):
                yield _place(start, stop, voice), waveform[start:stop]
            return
        for voice in range(1, turns.speakers + 1):
            yield Place(voice=voice), of_voice(waveform, turns, voice)


def of_voice(waveform: Tensor, turns: Turns, voice: int) -> Tensor:
    """All that one voice says, joined end to end."""
    return torch.cat([waveform[start:stop] for start, stop in turns.spans(voice, len(waveform))])


def _samples(seconds: Seconds) -> Samples:
    return round(seconds * SAMPLE_RATE)


def _place(start: Samples, stop: Samples, voice: int | None = None) -> Place:
    return Place(start / SAMPLE_RATE, stop / SAMPLE_RATE, voice=voice)


def located(recordings: pa.Table, places: pa.Table) -> pa.Table:
    """The recordings of some cuts, row for row, with each cut's own id and place in its file."""
    columns = columns_of(recordings)
    offset = recordings["start"].fill_null(0)
    for name in places.column_names:
        own = places[name]
        if name in ("start", "end"):
            own = pc.round(pc.add(own, offset), 6)
        # A channel that the input names is the only one.
        given = columns.get(name, own)
        columns[name] = pc.coalesce(given, own) if name == "channel" else pc.coalesce(own, given)
    first = places.column_names[0]
    if first == "start":
        times = zip(columns["start"].to_pylist(), columns["end"].to_pylist(), strict=True)
        suffixes = [f"{start or 0:.3f}-{end or 0:.3f}" for start, end in times]
    else:
        suffixes = [f"{first}{number}" for number in columns[first].to_pylist()]
    ends = pc.if_else(places[first].is_valid(), pa.array(suffixes, pa.string()), WHOLE)
    columns["id"] = pc.binary_join_element_wise(columns["id"], ends, MARK)
    return pa.table(columns)


def recording_ids(table: pa.Table) -> pa.ChunkedArray:
    """For each row of an output of cuts, the id of its recording."""
    return pc.replace_substring_regex(table["id"], f"{MARK}[^{MARK}]*$", "")


def speakers_of_cuts(table: pa.Table, recordings: pa.Table) -> pa.Table:
    """The recording of each row, to pool by. Its speaker is voice 1, and no other voice."""
    own = recordings.take(pc.index_in(recording_ids(table), recordings["id"].combine_chunks()))
    if "voice" not in table.column_names:
        return own
    voice = table["voice"].fill_null(1)
    names = pc.binary_join_element_wise(own["id"], voice.cast(pa.string()), f"{MARK}voice")
    speakers = pc.if_else(pc.equal(voice, 1), own["speaker"], None)
    return pa.table(columns_of(own) | {"id": names, "speaker": speakers})
