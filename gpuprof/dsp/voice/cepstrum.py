"""Smoothed cepstral peak prominence (Hillenbrand and Houde 1996), with Praat's usual settings.

The window's shape and the reach of each average were found by comparing outputs.
"""

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from gpuprof.dsp.banks import kaiser_sincs
from gpuprof.dsp.batch import Batch, frame_track, shared
from gpuprof.dsp.device import constant, map_blocks
from gpuprof.dsp.product import product
from gpuprof.dsp.spectrum import Analyser, plain
from gpuprof.dsp.speech import gain, relative_level
from gpuprof.units import HOP, SAMPLE_RATE, Decibels, Hertz, Samples, Seconds

RATE = 10_000
ROW: Samples = 32
"""Of 16 kHz, for each use of the resampling filter."""
WINDOW: Seconds = 0.1
SIZE: Samples = 1024
EMPHASIS_FROM: Hertz = 50.0
MOMENTS = (-40, -20, 0, 20, 40)
"""Samples from a frame's centre: a cepstrum every 2 ms, averaged over 10 ms."""
SMOOTHED_QUEFRENCIES = 10
SILENT: Decibels = -95.0
"""Against the speech. The cepstrum of digital silence is that of rounding errors."""
SILENT_RADIUS = 3
PITCH_RANGE: tuple[Hertz, Hertz] = (60.0, 330.0)
TINY = 1e-30

_LENGTH = round(WINDOW * RATE)
_BELL = np.exp(-48 * ((np.arange(_LENGTH) - (_LENGTH - 1) / 2) / (_LENGTH + 1)) ** 2)
POWER = Analyser(SIZE, _BELL - np.exp(-12), np.exp(-2 * np.pi * EMPHASIS_FROM / RATE), True)


@constant
def _filter() -> np.ndarray:
    return kaiser_sincs(ROW, ROW * RATE // SAMPLE_RATE, 100, 1.0, 5.0)[0].T


@shared
def _resampled(batch: Batch) -> tuple[Tensor, Tensor]:
    """`samples` at `RATE`, and where each frame's window starts in them."""
    matrix = _filter(batch.device)
    rows, reach = batch.samples.unfold(0, len(matrix), ROW), (len(matrix) - ROW) // 2
    signal = map_blocks(
        lambda block: product(rows[block].contiguous(), matrix), len(rows), len(matrix), rows
    )
    return signal.flatten(), (batch.centres - reach) * RATE // SAMPLE_RATE - _LENGTH // 2


def power_spectra(batch: Batch, rows: Tensor, moments: Tensor | None = None) -> Tensor:
    """Of Gaussian windows at these frames, pre-emphasised; shape (rows * moments, bins)."""
    signal, starts = _resampled(batch)
    starts = starts[rows] if moments is None else (starts[rows, None] + moments).flatten()
    return POWER.at(signal, starts)


@constant
def _moments() -> np.ndarray:
    return np.array(MOMENTS)


def _medians(values: Tensor) -> Tensor:
    """Of each row; shape (rows, 1). NumPy's partition is SIMD and torch's is not."""
    middle = (values.shape[1] - 1) // 2
    if values.is_cpu:
        return torch.from_numpy(np.partition(values.numpy(), middle)[:, middle, None])
    return values.sort(1).values[:, middle, None]


def _prominence(level: Tensor) -> Tensor:
    """From cepstra in dB: the peak over Theil's line through them."""
    count, places = level.shape[1], torch.arange(level.shape[1], device=level.device)
    apart = (count + 1) // 2
    slope = _medians(level[:, apart:] - level[:, : count - apart]) / apart
    offset = _medians(level - slope * places)
    first, last = int(np.ceil(RATE / PITCH_RANGE[1])), int(RATE / PITCH_RANGE[0])
    place = level[:, first : last + 1].argmax(1, keepdim=True) + first
    before, at, after = (level.gather(1, place + step) for step in (-1, 0, 1))
    shift = (0.5 * (after - before) / (2 * at - before - after).clamp(min=TINY)).clamp(-0.5, 0.5)
    return (at + 0.25 * (after - before) * shift - offset - slope * (place + shift))[:, 0]


@frame_track
def cepstral_prominence(batch: Batch) -> Tensor:
    """In dB, for each frame; NaN where its window is digital silence or leaves the recording."""
    frames, moments = batch.frames, _moments(batch.device)
    rows = torch.arange(frames.total, device=batch.device)
    levels = gain(batch).square()[frames.owner]

    def measure(block: slice) -> Tensor:
        power = power_spectra(batch, rows[block], moments).view(-1, len(MOMENTS), SIZE // 2 + 1)
        logs = power.mul_(levels[block, None, None]).add_(TINY).log_().flatten(0, 1)
        cepstra = plain(SIZE)(torch.cat([logs, logs[:, 1:-1].flip(1)], 1)).view_as(power).sum(1)
        wide = functional.avg_pool1d(cepstra, SMOOTHED_QUEFRENCIES, 1, SMOOTHED_QUEFRENCIES // 2)
        level = (wide[:, 1:] + wide[:, :-1]).add_(TINY).log10_().mul_(10)
        return _prominence(level)

    if not frames.total:
        return levels
    found = map_blocks(measure, frames.total, len(MOMENTS) * SIZE, batch.samples)
    loudest = frames.around(
        relative_level(batch), SILENT_RADIUS, SILENT, lambda near: near.amax(-1)
    )
    found.masked_fill_(loudest <= SILENT, torch.nan)
    to_an_end = torch.minimum(frames.position, frames.counts[frames.owner] - 1 - frames.position)
    return found.masked_fill_(to_an_end < WINDOW / 2 * SAMPLE_RATE / HOP, torch.nan)
