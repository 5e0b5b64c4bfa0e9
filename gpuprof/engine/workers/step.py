"""One batch of a run: decoded recordings to their outcome, whatever memory allows."""

import logging
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from itertools import repeat

import numpy as np
import pyarrow as pa
import torch
from torch import Tensor

from gpuprof.audio.limits import out_of_memory
from gpuprof.audio.quality import Assessment
from gpuprof.audio.transfer import waveforms
from gpuprof.audio.waveform import Audio, Decoded
from gpuprof.dsp.batch import Batch
from gpuprof.dsp.device import CPU, to_host
from gpuprof.engine.analysis import Analysis
from gpuprof.engine.devices.memory import within_memory
from gpuprof.engine.outcome import VERDICT, Outcome, concatenate
from gpuprof.errors import AudioError, GpuprofError
from gpuprof.output.columns import FLAG_SEPARATOR
from gpuprof.units import SAMPLE_RATE, Seconds

logger = logging.getLogger(__name__)

Transform = Callable[[Tensor, int], Tensor]
"""Changes a 16 kHz waveform on the host, given its row's number."""

Facts = AudioError | tuple[Seconds, tuple[str, ...]]
"""What is known before analysis: why there is no recording, or its duration and flags."""

LEAST_SECONDS = 0.25
"""What a failed or tiny recording counts for, so that a pack's rows are bounded too."""


def seconds_of(audio: Audio) -> Seconds:
    return LEAST_SECONDS if isinstance(audio, AudioError) else max(LEAST_SECONDS, audio.duration)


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
        return self.analysis.usable(self._waveforms(pack.rows, pack.audio), self.device)[0]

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

    def _waveforms(self, rows: np.ndarray, audio: list[Audio]) -> list[Tensor | None]:
        if self.transform is None:
            return waveforms(audio, self.device)
        # One by one, since a transform may be seeded by the very bits of its waveform.
        return [
            self.transform(each.waveform(), row) if isinstance(each, Decoded) else None
            for row, each in zip(rows.tolist(), audio, strict=True)
        ]

    def _outcome(self, rows: np.ndarray, audio: list[Audio]) -> Outcome:
        given = self._waveforms(rows, audio)
        facts = [*map(_facts, audio, given if self.transform else repeat(None))]
        stamps = np.array([getattr(each, "stamp", 0) for each in audio], np.uint64)
        if self.device == CPU:  # Hours of audio would be held twice. A GPU may still be reading.
            audio.clear()
        assessment, values, frames = self.analysis.analyse(given, self.device)
        on_host = {name: to_host(block) for name, block in values.items()}
        return Outcome(rows, _verdicts(facts, assessment), stamps, on_host, frames)


def _facts(audio: Audio, transformed: Tensor | None) -> Facts:
    if isinstance(audio, AudioError):
        return audio
    duration = audio.duration if transformed is None else len(transformed) / SAMPLE_RATE
    return duration, audio.flags


def _verdicts(facts: list[Facts], assessment: Assessment) -> pa.Table:
    judged = zip(*assessment, strict=True)
    rows: list[tuple[object, ...]] = []
    for known in facts:
        if isinstance(known, AudioError):
            rows.append((known.status, known.detail, None, None, ""))
            continue
        (duration, decoded), (status, detail, speech, flags) = known, next(judged)
        raised = FLAG_SEPARATOR.join((*decoded, *flags)) if status == "ok" else ""
        rows.append((status, detail, duration, speech, raised))
    return pa.table([*zip(*rows, strict=True)], schema=VERDICT)
