"""What becomes one row of an output, from a waveform on its device to a verdict and values."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import groupby, pairwise
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import torch
from torch import Tensor

from gpuprof.audio.waveform import Audio, Decoded
from gpuprof.dsp.device import CPU, to_host
from gpuprof.engine.analysis import VOICES, Analysis, Hint, Hints
from gpuprof.engine.cuts import NOWHERE, PLACE, Place
from gpuprof.engine.outcome import VERDICT, Outcome, concatenate
from gpuprof.errors import AudioError
from gpuprof.hearing.quality import Assessment
from gpuprof.kernels.threads import spread
from gpuprof.output.columns import FLAG_SEPARATOR
from gpuprof.units import BRIEF, HOP, SAMPLE_RATE, Samples, Seconds

LEAST_SECONDS = 0.25
"""What a failed or tiny recording counts for, so that a batch's rows are bounded too."""


class Verdict(NamedTuple):
    status: str
    detail: str | None
    duration: Seconds | None = None
    speech_duration: Seconds | None = None
    flags: str = ""


@dataclass(slots=True)
class Item:
    """A recording or a cut of one. It has a waveform to analyse, or else its verdict already.

    Attributes:
        row: the number of the recording in its run.
        voices: of the recording, where the item is one of them.
    """

    row: int
    waveform: Tensor | None = None
    duration: Seconds = 0.0
    flags: tuple[str, ...] = ()
    stamp: int = 0
    hint: Hint | None = None
    verdict: Verdict | None = None
    place: Place = NOWHERE
    voices: float = np.nan

    @classmethod
    def of(cls, row: int, audio: Audio, waveform: Tensor | None) -> "Item":
        if isinstance(audio, AudioError):
            return cls(row, verdict=Verdict(audio.status, audio.detail))
        return cls(
            row, waveform, audio.duration, audio.flags, audio.stamp, hint_of(audio, waveform)
        )

    def cut(
        self, place: Place, waveform: Tensor, margins: tuple[Samples, Samples] | None = None
    ) -> "Item":
        duration = (len(waveform) - sum(margins or ())) / SAMPLE_RATE
        if (levels := self.hint and self.hint.levels) and place.start is not None and place.end:
            levels = levels.between(place.start, place.end)
        hint = Hint(margins=margins, levels=levels)
        return replace(self, waveform=waveform, duration=duration, hint=hint, place=place)


def hint_of(audio: Audio, waveform: Tensor | None) -> Hint | None:
    if not isinstance(audio, Decoded) or audio.notes is None or waveform is None:
        return None
    if audio.samples is not audio.notes.surroundings:
        return Hint(audio.notes.sides, levels=audio.notes.levels)
    before = audio.notes.before * HOP
    after = len(waveform) - before - round(audio.duration * SAMPLE_RATE)
    return Hint(margins=(min(before, len(waveform)), max(0, after)))


def batches(seconds: Sequence[Seconds], budget: Seconds) -> list[slice]:
    """Runs of items that last about `budget` each."""
    numbers = np.cumsum(np.maximum(seconds, LEAST_SECONDS)) // budget
    starts = np.unique(numbers, return_index=True)[1].tolist()
    return [slice(*bounds) for bounds in pairwise([*starts, len(seconds)])]


def outcome_of(
    items: list[Item], analysis: Analysis, device: torch.device, budget: Seconds
) -> Outcome:
    """Cuts the recordings as the analysis asks. They lose their waveforms."""
    cutter = analysis.cutter
    if cutter.by_voice:
        items = [*_by_voice(items, analysis.hearing(speech_only=True), device)]
        analysis = analysis.hearing(speech_only=False, remove_hum=False)
    elif cutter.rows == "window":
        items = [cut for item in items for cut in _windows(item, analysis)]
    else:
        if cutter.rows == "channel":
            _number_channels(items)
        return _analysed(items, analysis, device)
    parts, found = batches([item.duration for item in items], budget), dict[int, Outcome]()

    def analyse(part: slice) -> None:
        found[part.start] = _analysed(items[part], analysis, device)

    spread(analyse, parts, here=device != CPU)
    return concatenate([found[part.start] for part in parts])


def taken(items: list[Item]) -> tuple[list[Tensor | None], Hints]:
    """Their waveforms and hints. The items let go, so that hours of audio are not held twice."""
    waveforms = [item.waveform for item in items]
    for item in items:
        item.waveform = None
    return waveforms, [item.hint for item in items]


def _number_channels(items: list[Item]) -> None:
    for _, channels in groupby(items, lambda item: item.row):
        for number, item in enumerate(channels):
            item.place = Place(channel=None if item.verdict else number)


def _windows(item: Item, analysis: Analysis) -> list[Item]:
    if item.waveform is None:
        return [item]
    surrounded = analysis.uses_surroundings and analysis.cutter.window < BRIEF
    return [item.cut(*window) for window in analysis.cutter.windows(item.waveform, surrounded)]


def _by_voice(items: list[Item], analysis: Analysis, device: torch.device) -> Iterator[Item]:
    waveforms, hints = taken(items)
    batch, assessment, turns, _ = analysis.hear(waveforms, device, hints, lone=True)
    numbers = iter(range(len(items)))
    for item, verdict in zip(items, [*_verdicts(items, assessment)], strict=True):
        number = -1 if item.verdict else next(numbers)
        if batch is None or number not in turns:
            yield replace(item, verdict=verdict)
            continue
        # The others are judged again for each cut.
        item.flags += tuple(flag for flag in assessment.flags[number] if flag == "hum")
        item.voices = turns[number].speakers
        for cut in analysis.cutter.voices(batch.waveform(number), turns[number]):
            yield item.cut(*cut)


def _analysed(items: list[Item], analysis: Analysis, device: torch.device) -> Outcome:
    waveforms, hints = taken(items)
    assessment, values, frames = analysis.analyse(waveforms, device, hints)
    on_host = {name: to_host(block) for name, block in values.items()}
    cutter = analysis.cutter
    if cutter.by_voice and VOICES in on_host:
        on_host[VOICES] = np.array([item.voices for item in items], np.float32)
    verdicts = pa.table([*zip(*_verdicts(items, assessment), strict=True)], schema=VERDICT)
    for name in cutter.columns:
        column = pa.array([getattr(item.place, name) for item in items], PLACE.field(name).type)
        verdicts = verdicts.append_column(name, column)
    rows = np.array([item.row for item in items], np.int64)
    stamps = np.array([item.stamp for item in items], np.uint64)
    return Outcome(rows, verdicts, stamps, on_host, frames)


def _verdicts(items: list[Item], assessment: Assessment) -> Iterator[Verdict]:
    judged = zip(*assessment, strict=True)
    for item in items:
        if item.verdict:
            yield item.verdict
            continue
        status, detail, speech, flags, _ = next(judged)
        raised = FLAG_SEPARATOR.join((*item.flags, *flags)) if status == "ok" else ""
        yield Verdict(status, detail, item.duration, speech, raised)
