"""Decoded blocks of any type and channel count to checked mono samples."""

import numpy as np

from gpuprof.errors import AudioError
from gpuprof.units import SIDE_RATE

LARGEST_SAMPLE = 2.0**32
"""Floats may keep the range of the integers they came from, but no more."""
DEAD_POWER = 1e-4
"""A channel 40 dB below the loudest is left out."""
INVERTED_CORRELATION = -0.1
COMPARED_SAMPLES = 16_384
"""Of a block, evenly spread: enough to tell how its channels relate."""
STANDS_OUT = 4.0
"""The power of a channel over that of every other, where it counts as the side that is heard."""
SIDE_SAMPLES = 128
"""Of each moment, evenly spread."""
CLIPPED_SHARE = 0.001
FLAT_TOP_FLOOR = 0.003
"""Below this peak, equal samples come from rounding."""


def to_float(samples: np.ndarray) -> np.ndarray:
    """Float32, with integers scaled by their type to [-1, 1)."""
    if samples.dtype.kind == "f":
        with np.errstate(over="ignore", invalid="ignore"):
            return samples.astype(np.float32, copy=False)
    values = samples.astype(np.float32)
    values *= np.float32(2.0 ** (1 - 8 * samples.itemsize))
    if samples.dtype.kind == "u":
        values -= 1
    return values


def _checked_peak(samples: np.ndarray) -> float:
    peak = max(float(samples.max()), -float(samples.min()))
    if not peak <= LARGEST_SAMPLE:
        raise AudioError("invalid_samples", "some samples are NaN, infinite or absurdly large")
    return peak


def flat_tops(mono: np.ndarray) -> tuple[np.ndarray, int]:
    """Where int16 or float32 samples are at their peak, and about how many of them are clipped.

    Those are at full scale, or in a flat top at whatever level the clipping was left.
    """
    full_scale = 32768 if mono.dtype == np.int16 else 1
    peak = _checked_peak(mono)
    if peak < FLAT_TOP_FLOOR * full_scale:
        return np.zeros(0, int), 0
    overshoots = full_scale < peak < 2 * full_scale  # As lossy codecs do around a flat top.
    level = mono.dtype.type(0.99 * (full_scale if overshoots else peak))
    high = np.flatnonzero((mono >= level) | (mono <= -level))
    values = mono[high]
    in_a_run = high[2:] - high[:-2] == 2
    if not overshoots:
        in_a_run &= (values[2:] == values[1:-1]) & (values[1:-1] == values[:-2])
    return high, 2 * int(in_a_run.sum())  # A run of n samples has n - 2 such triples.


class Mixer:
    """Averages the live channels of one recording, turning inverted ones over.

    Args:
        rate: of the samples.
        weights: of each channel; by default those that suit the first block.
        channel: the only one to take.
    """

    def __init__(
        self, rate: int, weights: np.ndarray | None = None, channel: int | None = None
    ) -> None:
        self.rate, self.weights, self.channel = rate, weights, channel
        self._sides: list[np.ndarray] = []
        self.covariance: np.ndarray | None = None
        self.length = 0
        self.clipped = 0

    def __call__(self, block: np.ndarray) -> np.ndarray:
        """Takes shape (samples, channels). Mono int16 stays so, being half the size of float32."""
        block = block if self.channel is None else block[:, self.channel, None]
        if block.shape[1] > 1:
            mono = self._mix(to_float(block))
        else:
            mono = block[:, 0] if block.dtype == np.int16 else to_float(block[:, 0])
        self.length += len(mono)
        self.clipped += flat_tops(mono)[1]
        return np.ascontiguousarray(mono)

    def _mix(self, block: np.ndarray) -> np.ndarray:
        _checked_peak(block)
        step = len(block) // COMPARED_SAMPLES | 1
        channels = np.ascontiguousarray(block[::step].T, np.float64)
        channels -= channels.mean(axis=1, keepdims=True)
        covariance = step * channels @ channels.T
        self.covariance = covariance if self.covariance is None else self.covariance + covariance
        if self.weights is None:
            self.weights = channel_weights(covariance)
        self._note_sides(block)
        first, *others = np.flatnonzero(self.weights)
        mono = block[:, first] * self.weights[first]
        for channel in others:
            mono += block[:, channel] * self.weights[channel]
        return mono

    def _note_sides(self, block: np.ndarray) -> None:
        """For the moments that begin in this block."""
        bounds = (-(-at * SIDE_RATE // self.rate) for at in (self.length, self.length + len(block)))
        starts = np.arange(*bounds) * self.rate // SIDE_RATE - self.length
        within = np.arange(SIDE_SAMPLES) * self.rate // SIDE_RATE // SIDE_SAMPLES
        power = block.take(within[:, None] + starts, 0, mode="clip").var(0)
        second, highest = np.sort(power)[:, -2:].T
        self._sides.append(np.where(highest > STANDS_OUT * second, power.argmax(1), -1))

    @property
    def sides(self) -> np.ndarray | None:
        """At `SIDE_RATE`, the channel that stands out, or -1. None unless several ever do."""
        if not self._sides:
            return None
        sides = np.concatenate(self._sides).astype(np.int16)
        return sides if np.count_nonzero(np.bincount(sides + 1)[1:]) > 1 else None

    def better_weights(self) -> np.ndarray | None:
        """The weights that suit all blocks so far, if they are not the ones in use."""
        if self.covariance is None or self.weights is None:
            return None
        weights = channel_weights(self.covariance)
        return None if np.array_equal(weights, self.weights) else weights

    @property
    def flags(self) -> tuple[str, ...]:
        return ("clipped",) if self.clipped > CLIPPED_SHARE * self.length else ()


def channel_weights(covariance: np.ndarray) -> np.ndarray:
    """What each channel counts for in the mix, given how they vary together."""
    power = covariance.diagonal()
    loudest = power.argmax()
    live = power >= DEAD_POWER * power[loudest]
    inverted = covariance[loudest] < INVERTED_CORRELATION * np.sqrt(power * power[loudest])
    signs = np.where(inverted == inverted[live.argmax()], 1, -1)  # The first live one stays as is.
    return (signs * live / live.sum()).astype(np.float32)
