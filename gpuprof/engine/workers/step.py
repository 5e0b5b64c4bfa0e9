"""One batch of a run: decoded recordings to their outcome, whatever memory allows."""

import logging
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from itertools import chain

import numpy as np
import torch
from torch import Tensor

from gpuprof.audio.limits import out_of_memory
from gpuprof.audio.transfer import waveforms
from gpuprof.audio.waveform import Audio, Decoded
from gpuprof.dsp.batch import Batch
from gpuprof.dsp.device import CPU
from gpuprof.engine.analysis import Analysis
from gpuprof.engine.cuts import NOWHERE
from gpuprof.engine.devices.memory import within_memory
from gpuprof.engine.outcome import Outcome, concatenate
from gpuprof.engine.workers.items import LEAST_SECONDS, Item, outcome_of, taken
from gpuprof.errors import AudioError, GpuprofError
from gpuprof.units import Seconds

logger = logging.getLogger(__name__)

Transform = Callable[[Tensor, int], Tensor]
"""Changes a 16 kHz waveform on the host, given its row's number."""


def seconds_of(audio: Audio) -> Seconds:
    if isinstance(audio, AudioError):
        return LEAST_SECONDS
    return max(LEAST_SECONDS, audio.duration) * (1 + len(audio.others))


@dataclass
class Pack:
    """Recordings that are decoded but not yet on a device, and the numbers of their rows."""

    rows: np.ndarray
    audio: list[Audio]


@dataclass
class Step:
    """Threads may share it.

    Attributes:
        analysis: on `device`.
        budget: audio for the next pack. It shrinks when the device runs out of memory.
    """

    analysis: Analysis
    device: torch.device
    budget: Seconds
    transform: Transform | None = None

    def __call__(self, pack: Pack) -> Outcome:
        """Empties the pack."""
        rows, audio = pack.rows, pack.audio
        is_last_resort = len(rows) == 1 and self.device == CPU

        def attempt(part: slice) -> Outcome:
            return self._outcome(rows[part], audio if is_last_resort else audio[part])

        attempts = within_memory(attempt, slice(0, len(rows)), self.device)
        if len(attempts) > 1 and all(done for _, done in attempts):  # No one recording's fault.
            fitted = max(sum(map(seconds_of, audio[part])) for part, _ in attempts)
            self.budget = min(self.budget, fitted)
            logger.info("%s ran out of memory: batches now hold %.0f s.", self.device, self.budget)
        outcomes = [done or self._too_large(Pack(rows[at], audio[at])) for at, done in attempts]
        audio.clear()
        return concatenate(outcomes)

    def batch(self, pack: Pack) -> Batch | None:
        """Of the recordings that are `ok`, if any."""
        given, hints = taken(self._items(pack.rows, pack.audio))
        return self.analysis.usable(given, self.device, hints).batch

    def _too_large(self, pack: Pack) -> Outcome:
        if self.device != CPU:
            logger.info("One recording does not fit on %s and is analysed on the CPU.", self.device)
            return self._on_cpu(pack)
        ((_, outcome),) = within_memory(
            lambda _: self._outcome(pack.rows, [out_of_memory()]), slice(0, 1), CPU
        )
        if outcome is None:
            raise GpuprofError("there is not enough memory to analyse even a second of audio")
        return outcome

    @cached_property
    def _on_cpu(self) -> "Step":
        return Step(self.analysis.on(CPU), CPU, self.budget, self.transform)

    def _items(self, rows: np.ndarray, audio: list[Audio]) -> list[Item]:
        if self.analysis.cutter.rows == "channel":
            channels = [(each, *getattr(each, "others", ())) for each in audio]
            rows, audio = np.repeat(rows, [*map(len, channels)]), [*chain(*channels)]
        if self.analysis.uses_surroundings and self.analysis.cutter.rows != "window":
            audio = [each.surrounded() if isinstance(each, Decoded) else each for each in audio]
        if self.transform is None:
            return [*map(Item.of, rows.tolist(), audio, waveforms(audio, self.device))]
        # One by one, since a transform may be seeded by the very bits of its waveform.
        items = [Item.of(row, each, None) for row, each in zip(rows.tolist(), audio, strict=True)]
        return [
            item.cut(NOWHERE, self.transform(each.waveform(), item.row))
            if isinstance(each, Decoded)
            else item
            for item, each in zip(items, audio, strict=True)
        ]

    def _outcome(self, rows: np.ndarray, audio: list[Audio]) -> Outcome:
        items = self._items(rows, audio)
        if self.device == CPU:  # Hours of audio would be held twice. A GPU may still be reading.
            audio.clear()
        return outcome_of(items, self.analysis, self.device, self.budget)
