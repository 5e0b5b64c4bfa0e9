"""Which stretches of a recording are speech, and not music, tones, animals or machines."""

import numpy as np

from gpuprof.dsp.batch import Batch
from gpuprof.dsp.device import to_host
from gpuprof.dsp.mel import mel_power
from gpuprof.dsp.ragged import Ragged
from gpuprof.dsp.silero import STEP, speech_probability
from gpuprof.dsp.speech import speech
from gpuprof.units import HOP

# Lengths are in steps of 32 ms.
SURE, SURE_RADIUS = 0.85, 5
"""Speech is sure where its probability keeps this mean within this radius."""
BRIEF, BRIEF_RADIUS = 32, 2
"""A recording no longer than a word has no room for more."""
SHORT_SOUND, SURE_PER_DOUBLING = 160, 8
"""Longer sounds seem like speech somewhere by chance, and need that many more sure steps."""
LIKELY = 0.3
PAUSE_RADIUS = 5
"""Likely speech goes on from sure speech across pauses of up to twice this."""
MARGIN = 2
LEAST_STRETCH, LEAST_SOUND = 30, 12
"""Between speech, only so long a stretch with so much sound in it is silenced."""


def keep_speech(batch: Batch) -> np.ndarray:
    """Silences other sounds in the recordings that have speech, and returns which those are."""
    found, steps, other = _listen(batch)
    if other.any():
        owner = np.repeat(np.arange(len(steps)), steps.lengths)[other]
        starts = (batch.host_starts - steps.host_offsets[:-1] * STEP)[owner] + other.nonzero()[
            0
        ] * STEP
        batch.rewrite(starts, starts + STEP, STEP, lambda samples, _: samples.zero_())
        batch.refresh(np.isin(np.arange(len(batch)), owner), mel_power)
    return found


def has_speech(batch: Batch) -> np.ndarray:
    return _listen(batch)[0]


def _listen(batch: Batch) -> tuple[np.ndarray, Ragged, np.ndarray]:
    """Which recordings have speech; and among their steps, which belong to other sounds."""
    if not batch.frames.total:
        return np.zeros(len(batch), bool), batch.frames, np.zeros(0, bool)
    steps, probabilities = speech_probability(batch)
    frames = batch.frames.offsets[steps.owner] + (steps.position * STEP + STEP // 2) // HOP
    inside = frames < batch.frames.offsets[steps.owner + 1]
    sounding = to_host(speech(batch)[frames * inside] & inside)
    probability = to_host(probabilities)
    owner = np.repeat(np.arange(len(steps)), steps.lengths)

    def around(values: np.ndarray, radius: int | np.ndarray) -> np.ndarray:
        """The mean within a radius, with zeros beyond the recording."""
        sums, rows = np.append(0, np.cumsum(values, dtype=float)), np.arange(len(values))
        low, high = steps.host_offsets[owner], steps.host_offsets[owner + 1]
        return (
            sums[np.minimum(rows + radius + 1, high)] - sums[np.maximum(rows - radius, low)]
        ) / (2 * radius + 1)

    def in_run(mask: np.ndarray, values: np.ndarray) -> np.ndarray:
        """The sum of `values` over the run of `mask` that each step is in."""
        runs = np.cumsum(np.diff(2 * owner + mask, prepend=-1) != 0)
        return np.bincount(runs, values)[runs] * mask

    radius = np.where(steps.lengths <= BRIEF, BRIEF_RADIUS, SURE_RADIUS)[owner]
    sure = around(probability, radius) > SURE
    sure_steps, sound = (np.bincount(owner, each, len(steps)) for each in (sure, sounding))
    found = sure_steps > SURE_PER_DOUBLING * np.log2(np.maximum(1, sound / SHORT_SOUND))
    talking = in_run(around(probability > LIKELY, PAUSE_RADIUS) > 0, sure) > 0
    between = around(talking & (probability > LIKELY), MARGIN) == 0
    other = (in_run(between, between) >= LEAST_STRETCH) & (in_run(between, sounding) >= LEAST_SOUND)
    return found, steps, other & found[owner]
