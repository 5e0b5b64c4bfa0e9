"""The module that every run and every public module is: waveforms to verdicts and values."""

import copy
from collections.abc import Sequence
from itertools import chain
from typing import Any, NamedTuple, Self

import numpy as np
import torch
from torch import Tensor, nn

from gpuprof.audio.quality import Assessment, assess
from gpuprof.conf.run import RunSettings
from gpuprof.dsp.batch import Batch
from gpuprof.dsp.device import is_gpu, to_device
from gpuprof.dsp.precision import full_precision
from gpuprof.units import SAMPLE_RATE


class Analysed(NamedTuple):
    """Attributes:
    assessment: of the waveforms that were not None.
    values, frames: as in an `Outcome`, with the values still on their device.
    """

    assessment: Assessment
    values: dict[str, Tensor]
    frames: np.ndarray | None


class Analysis(nn.Module):
    """Judges each recording, and computes values of those that are `ok`. Threads can share it.

    Args:
        compute: a module from a `Batch` to tensors, with one row a recording; or one a frame, if
            it has a true attribute `per_frame`. With a true `speech_only`, it hears no other sound.
    """

    def __init__(self, compute: Any, settings: RunSettings) -> None:
        super().__init__()
        self.compute = compute
        self.kernels, self.min_speech = settings.kernels, settings.min_speech
        self.speech_only = getattr(compute, "speech_only", False)
        self.remove_hum = settings.remove_hum

    @torch.no_grad()
    @full_precision()
    def analyse(self, waveforms: list[Tensor | None], device: torch.device) -> Analysed:
        """Takes the waveforms out of their list, so that hours of audio are not held twice.

        Args:
            waveforms: as a `Batch` takes them; None for a recording that has none.
        """
        present = np.array([waveform is not None for waveform in waveforms])
        batch, assessment = self.usable(waveforms, device)
        ok = present.copy()
        ok[present] = [status == "ok" for status in assessment.status]
        if batch is None:  # Silence, only to learn the names and shapes of the values.
            batch = Batch([torch.zeros(SAMPLE_RATE)], device, self.kernels)
        values = self.compute(batch)
        if not getattr(self.compute, "per_frame", False):
            return Analysed(assessment, {n: _spread_out(v, ok) for n, v in values.items()}, None)
        frames = np.zeros(len(ok), np.int64)
        frames[ok] = batch.frames.lengths[: ok.sum()]
        return Analysed(assessment, {n: v[: frames.sum()] for n, v in values.items()}, frames)

    @full_precision()
    def usable(
        self, waveforms: list[Tensor | None], device: torch.device
    ) -> tuple[Batch | None, Assessment]:
        """The batch of the recordings that are `ok`, if any. It empties the list too."""
        given = [waveform for waveform in waveforms if waveform is not None]
        waveforms.clear()
        if not given:
            return None, Assessment([], [], np.zeros(0), [])
        batch = Batch(given, device, self.kernels)
        given.clear()
        assessment = assess(batch, self.min_speech, self.speech_only, self.remove_hum)
        ok = np.flatnonzero([status == "ok" for status in assessment.status])
        return batch if len(ok) == len(batch) else batch.only(ok) if len(ok) else None, assessment

    def on(self, device: torch.device) -> Self:
        """Itself if it is there, and else a copy. Any stream of the device may then use it."""
        homes = {tensor.device for tensor in chain(self.parameters(), self.buffers())}
        placed = self if homes <= {device} else copy.deepcopy(self).to(device)
        for used in filter(is_gpu, homes | {device}):
            torch.cuda.synchronize(used)
        return placed

    def identity(self) -> Sequence[object]:
        """All but the audio and the code that decides its rows."""
        hearing = self.min_speech, self.speech_only, self.remove_hum
        return self.compute.fingerprint(), self.kernels, *hearing


def _spread_out(values: Tensor, ok: np.ndarray) -> Tensor:
    """Puts the values of the usable recordings in their rows."""
    if ok.all():
        return values
    blank = torch.nan if values.is_floating_point() else 0
    spread = values.new_full((len(ok), *values.shape[1:]), blank)
    return spread.index_copy_(0, to_device(np.flatnonzero(ok), values.device), values[: ok.sum()])
