"""The module that every run and every public module is: waveforms to verdicts and values."""

import copy
from collections.abc import Sequence
from itertools import chain
from typing import Any, NamedTuple, Self

import numpy as np
import torch
from torch import Tensor, nn

from gpuprof.audio.levels import Levels
from gpuprof.conf.run import RunSettings
from gpuprof.dsp.batch import Batch
from gpuprof.dsp.device import is_gpu, to_device
from gpuprof.dsp.precision import full_precision
from gpuprof.engine.cuts import Cutter, of_voice
from gpuprof.hearing.quality import MIN_SPEECH, Assessment, assess
from gpuprof.hearing.voices.turns import Turns, find_turns
from gpuprof.units import ANY_PITCH, SAMPLE_RATE, Samples

VOICES, SEVERAL_VOICES = "voices", "several_voices"


class Hint(NamedTuple):
    """What is known of a waveform besides its samples.

    Attributes:
        sides: as a `Mixer` gives them.
        margins: of a brief segment, as a `Batch` takes them.
        levels: where the analysis `is_metered`.
    """

    sides: np.ndarray | None = None
    margins: tuple[Samples, Samples] | None = None
    levels: Levels | None = None


Hints = Sequence[Hint | None]
"""One for each waveform, or none at all."""


class Analysed(NamedTuple):
    """Attributes:
    assessment: of the waveforms that were not None.
    values, frames: as in an `Outcome`, with the values still on their device.
    """

    assessment: Assessment
    values: dict[str, Tensor]
    frames: np.ndarray | None


class Heard(NamedTuple):
    """Of the waveforms that were not None.

    Attributes:
        turns: as `find_turns` gives them.
        notes: what `as_recorded` and `of_voices` gave.
    """

    batch: Batch | None
    assessment: Assessment
    turns: dict[int, Turns]
    notes: dict[str, Tensor]


class Analysis(nn.Module):
    """Judges each recording, and computes values of those that are `ok`. Threads can share it.

    Args:
        compute: a module from a `Batch` to tensors, with one row a recording; or one a frame, if
            it has a true attribute `per_frame`. With a true `speech_only`, it hears no other sound,
            and of several voices only the one that speaks longest.
            Its `pitch_range` is what it searches.

    Attributes:
        reports_voices: whether the values include their count.
        measures: whether the values are measurements, which a few frames can give.
        is_metered: whether it needs the decoders' `Levels`.
    """

    reports_voices = False
    measures = False
    is_metered = False

    def __init__(self, compute: Any, settings: RunSettings) -> None:
        super().__init__()
        self.compute = compute
        self.kernels, self.min_speech = settings.kernels, settings.min_speech
        self.speech_only = getattr(compute, "speech_only", False)
        self.pitch_range = getattr(compute, "pitch_range", ANY_PITCH)
        self.remove_hum = settings.remove_hum
        self.cutter = Cutter.of(settings)

    @torch.no_grad()
    @full_precision()
    def analyse(
        self, waveforms: list[Tensor | None], device: torch.device, hints: Hints = ()
    ) -> Analysed:
        """Takes the waveforms out of their list, so that hours of audio are not held twice.

        Args:
            waveforms: as a `Batch` takes them; None for a recording that has none.
        """
        present = np.array([waveform is not None for waveform in waveforms])
        batch, assessment, _, notes = self.usable(waveforms, device, hints)
        ok = present.copy()
        ok[present] = [status == "ok" for status in assessment.status]
        if batch is None:  # Silence, only to learn the names and shapes of the values.
            batch = Batch([torch.zeros(SAMPLE_RATE)], device, self.kernels)
            notes = notes or self.hear([torch.zeros(SAMPLE_RATE)], device, ()).notes
        values = self.estimate(batch.focused())
        if self.reports_voices:
            voices = assessment.voices[ok[present]] if ok.any() else np.ones(1, np.float32)
            values = values | {VOICES: to_device(voices, device)}
        if not getattr(self.compute, "per_frame", False):
            values = {name: _spread_out(own, ok) for name, own in values.items()}
            values |= {name: _spread_out(own, present) for name, own in notes.items()}
            return Analysed(assessment, values, None)
        frames = np.zeros(len(ok), np.int64)
        frames[ok] = batch.focused().frames.lengths[: ok.sum()]
        return Analysed(assessment, {n: v[: frames.sum()] for n, v in values.items()}, frames)

    def usable(
        self, waveforms: list[Tensor | None], device: torch.device, hints: Hints = ()
    ) -> Heard:
        """With the batch of the recordings that are `ok`, if any. It empties the list too."""
        batch, assessment, turns, _ = heard = self.hear(waveforms, device, hints)
        ok = np.flatnonzero([status == "ok" for status in assessment.status])
        if batch is None or not len(ok):
            return heard._replace(batch=None)
        main = {row: of_voice(batch.waveform(row), own, 1) for row, own in turns.items()}
        return heard._replace(batch=batch.only(ok, main)) if main or len(ok) < len(batch) else heard

    @torch.no_grad()
    @full_precision()
    def hear(
        self, waveforms: list[Tensor | None], device: torch.device, hints: Hints, lone: bool = False
    ) -> Heard:
        """With `lone`, it is asked only for the turns, and gives those of lone voices too."""
        given = [waveform for waveform in waveforms if waveform is not None]
        kept = [hint for hint, each in zip(hints, waveforms, strict=False) if each is not None]
        known = {row: hint for row, hint in enumerate(kept) if hint}
        waveforms.clear()
        if not given:
            return Heard(None, Assessment([], [], np.zeros(0), [], np.zeros(0)), {}, {})
        margins = np.zeros((len(given), 2), np.int64)
        least = np.full(len(given), MIN_SPEECH if self.min_speech is None else self.min_speech)
        for row, hint in known.items():
            if hint.margins is not None:
                margins[row], least[row] = hint.margins, self.min_speech or 0
        batch = Batch(given, device, self.kernels, margins=margins)
        given.clear()
        notes = {} if lone else self.as_recorded(batch)
        assessment = assess(batch, least, self.speech_only, self.remove_hum, self.pitch_range)
        ok = np.array([status == "ok" for status in assessment.status])
        turns = {}
        if self.speech_only and ok.any():
            sides = {row: hint.sides for row, hint in known.items() if hint.sides is not None}
            turns = find_turns(batch, ok, sides, lone)
            assessment.voices[ok] = 1
        for row, own in turns.items():
            assessment.voices[row] = own.speakers
            assessment.flags[row] += (SEVERAL_VOICES,) * (own.speakers > 1)
        notes |= {} if lone else self.of_voices(batch, ok, turns)
        return Heard(batch, assessment, turns, notes)

    def estimate(self, batch: Batch) -> dict[str, Tensor]:
        """The values of the usable recordings."""
        return self.compute(batch)

    def as_recorded(self, batch: Batch) -> dict[str, Tensor]:
        """Further values, of every recording before hum or other sounds are taken out."""
        return {}

    def of_voices(self, batch: Batch, ok: np.ndarray, turns: dict[int, Turns]) -> dict[str, Tensor]:
        """Further values, of every recording with all its voices."""
        return {}

    @property
    def uses_surroundings(self) -> bool:
        """Whether brief segments are to come with theirs."""
        return self.measures and not (self.speech_only or self.cutter.by_voice)

    def hearing(self, speech_only: bool, remove_hum: bool = True) -> Self:
        """The same module, which listens otherwise."""
        other = copy.copy(self)
        other.speech_only, other.remove_hum = speech_only, remove_hum and self.remove_hum
        return other

    def on(self, device: torch.device) -> Self:
        """Itself if it is there, and else a copy. Any stream of the device may then use it."""
        homes = {tensor.device for tensor in chain(self.parameters(), self.buffers())}
        placed = self if homes <= {device} else copy.deepcopy(self).to(device)
        for used in filter(is_gpu, homes | {device}):
            torch.cuda.synchronize(used)
        return placed

    def identity(self) -> Sequence[object]:
        """All but the audio and the code that decides its rows."""
        hearing = self.min_speech, self.speech_only, self.remove_hum, self.cutter
        return self.compute.fingerprint(), self.kernels, *hearing


def _spread_out(values: Tensor, ok: np.ndarray) -> Tensor:
    """Puts the values of the usable recordings in their rows."""
    if ok.all():
        return values
    blank = torch.nan if values.is_floating_point() else 0
    spread = values.new_full((len(ok), *values.shape[1:]), blank)
    return spread.index_copy_(0, to_device(np.flatnonzero(ok), values.device), values[: ok.sum()])
