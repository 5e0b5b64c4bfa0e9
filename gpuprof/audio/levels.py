"""What only a file's own channels and rate can tell: loudness, clipping and bandwidth."""

from functools import cache
from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from gpuprof.audio.samples import flat_tops, to_float
from gpuprof.units import Decibels, Hertz, Seconds

STEP_RATE = 10
"""Steps in a second. A step's spectrum has a line at each multiple of as many Hz."""

# ITU-R BS.1770: a shelf and a high-pass filter at 48 kHz, then blocks of 400 ms and two gates.
K_RATE = 48_000
K_FILTERS = (
    (
        (1.53512485958697, -2.69169618940638, 1.19839281085285),
        (1, -1.69065929318241, 0.73248077421585),
    ),
    ((1, -2, 1), (1, -1.99004745483398, 0.99007225036621)),
)
BLOCK_STEPS = 4
OFFSET: Decibels = -0.691
ABSOLUTE_GATE: Decibels = -70.0
RELATIVE_GATE: Decibels = -10.0

BAND_LINES = 10
LOWEST_EDGE: Hertz = 1500.0
BELOW, ABOVE = (0.75, 0.92), 1.12
"""Where the spectrum is compared around an edge, as multiples of its frequency."""
CLIFF: Decibels = 16.0
DEAD: Decibels = 45.0
"""What lies beyond an edge is so far under the spectrum's peak."""
VOICE_EDGE: Hertz = 6000.0
FLAT: Decibels = 5.0
SHEER: Decibels = 25.0
EDGE_DROP: Decibels = 12.0


class Levels(NamedTuple):
    """Attributes:
    channels: of the file.
    bandwidth: NaN for silence, or for less than a step.
    power: the K-weighted mean square of each step, summed over the channels that are read.
    clipped: the clipped samples in each step of the worst channel.
    length: in samples.
    """

    rate: int
    channels: int
    bandwidth: Hertz
    power: np.ndarray
    clipped: np.ndarray
    length: int

    @property
    def loudness(self) -> Decibels:
        """In LUFS. Sound that is all under the absolute gate is measured without it."""
        if not self.power.any():
            return np.nan
        count = min(BLOCK_STEPS, len(self.power))
        blocks = np.convolve(self.power, np.ones(count) / count, "valid")
        heard = blocks > 10 ** ((ABSOLUTE_GATE - OFFSET) / 10)
        blocks = blocks[heard] if heard.any() else blocks
        return OFFSET + 10 * np.log10(
            blocks[blocks > 10 ** (RELATIVE_GATE / 10) * blocks.mean()].mean()
        )

    @property
    def clipped_fraction(self) -> float:
        return self.clipped.sum() / max(1, self.length)

    def between(self, start: Seconds, end: Seconds) -> "Levels":
        """Of the steps that this stretch touches."""
        steps = slice(int(start * STEP_RATE), int(np.ceil(end * STEP_RATE)))
        size = self.rate // STEP_RATE
        length = min(self.length, steps.stop * size) - steps.start * size
        return self._replace(power=self.power[steps], clipped=self.clipped[steps], length=length)


class Meter:
    """Takes one recording's blocks, of shape (samples, channels), and hears `channel` or all."""

    def __init__(self, rate: int, channels: int, channel: int | None = None) -> None:
        self.rate, self.channels, self.size = rate, channels, rate // STEP_RATE
        self.chosen = slice(None) if channel is None else slice(channel, channel + 1)
        self.left = np.zeros((channels if channel is None else 1, 0), np.float32)
        self.length = 0
        self.power: list[np.ndarray] = []
        self.clipped: list[np.ndarray] = []
        self.spectrum = np.zeros(self.size // 2 - 1)

    def add(self, block: np.ndarray) -> None:
        channels = np.ascontiguousarray(to_float(block[:, self.chosen]).T)
        tops = (high if count else high[:0] for high, count in map(flat_tops, channels))
        self.clipped.append((max(tops, key=len) + self.length) // self.size)
        self.length += len(block)
        channels = np.hstack([self.left, channels]) if self.left.size else channels
        whole = channels.shape[1] // self.size * self.size
        self.left = channels[:, whole:]
        lines = np.fft.rfft(channels[:, :whole].reshape(len(channels), -1, self.size))
        self.power.append((np.square(lines.view(np.float32)) @ _weights(self.rate)).sum(0))
        lines = lines[:, ::2]
        tapered = lines[..., 1:-1] - 0.5 * (lines[..., :-2] + lines[..., 2:])  # Hann's window.
        self.spectrum += np.square(np.abs(tapered)).sum((0, 1))

    def levels(self) -> Levels:
        """Call it once. A last step that is at least half full counts."""
        length, filled = self.length, self.left.shape[1]
        if 2 * filled >= self.size:
            self.add(np.zeros((self.size - filled, self.channels), np.float32))
        power, clipped = np.concatenate(self.power), np.bincount(np.concatenate(self.clipped))
        width = bandwidth(self.spectrum, self.rate) if self.spectrum.any() else np.nan
        return Levels(self.rate, self.channels, width, power, clipped, length)


@cache
def _weights(rate: int) -> np.ndarray:
    """From the squared real and imaginary part of each line to the K-weighted mean square."""
    size = rate // STEP_RATE
    delay = np.exp(-2j * np.pi * np.minimum(np.fft.rfftfreq(size, 1 / rate) / K_RATE, 0.5))
    gains = (np.polyval(b[::-1], delay) / np.polyval(a[::-1], delay) for b, a in K_FILTERS)
    return np.repeat(2 * np.abs(np.prod([*gains], 0) / size) ** 2, 2).astype(np.float32)


def bandwidth(spectrum: np.ndarray, rate: int) -> Hertz:
    """Where a long-term power spectrum first falls off a cliff for good; else half the rate."""
    bands = spectrum[: len(spectrum) // BAND_LINES * BAND_LINES].reshape(-1, BAND_LINES).mean(1)
    level = 10 * np.log10(bands + 1e-14 * spectrum.max())
    # A whistle in the dead part is no bandwidth.
    smooth = np.sort(sliding_window_view(np.pad(level, 2, "edge"), 5))[:, 2]
    beyond = np.maximum.accumulate(smooth[::-1])[::-1]
    width = BAND_LINES * STEP_RATE
    edges = np.arange(round(LOWEST_EDGE / width), int(len(level) / ABOVE))
    sums = np.append(0, np.cumsum(smooth))
    low, high = (np.round(edges * share).astype(int) for share in BELOW)
    past = (edges * ABOVE).astype(int)
    before, after = (sums[high] - sums[low]) / (high - low), beyond[past]
    # A voice's own spectrum has cliffs too, low down, but goes on in hills beyond them.
    tails = (sums[-1] - sums[past]) / (len(level) - past)
    is_level = (after < tails + FLAT) | (after < before - SHEER) | (edges * width > VOICE_EDGE)
    is_dead = is_level & (after < level.max() - DEAD)
    drop = np.where(is_dead, before - after, 0)
    if not (drop > CLIFF).any():
        return rate / 2
    first = (drop > CLIFF).argmax()
    steepest = first + np.argmax(drop[first:][edges[first:] <= edges[first] / BELOW[0]])
    return float(width * np.count_nonzero(beyond > before[steepest] - EDGE_DROP))
