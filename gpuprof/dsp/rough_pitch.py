"""A recording's usual pitch, roughly, over a wider range than any tracker searches."""

import numpy as np
import torch
from torch import Tensor

from gpuprof.dsp.device import constant
from gpuprof.units import SAMPLE_RATE, Hertz, Samples

RANGE: tuple[Hertz, Hertz] = (38.0, 1500.0)
HIGHEST_HARMONIC: Hertz = 3000.0
LAG_RATE: Hertz = 16_000.0
PERIODIC = 0.7
"""The least correlation of a frame that has a pitch."""
NEARLY_AS_HIGH = 0.9
"""Every multiple of a period correlates, so the first peak this near the highest is the period."""
LEAST_SHARE = 0.25
"""Of a recording's frames, that must have a pitch."""


def _lags() -> np.ndarray:
    """Seconds, from 0."""
    return np.arange(int(LAG_RATE / RANGE[0]) + 2) / LAG_RATE


@constant
def _cosines(size: Samples) -> np.ndarray:
    """From a spectrum to the autocorrelation, corrected for a Hann window's own."""
    bins = np.arange(int(HIGHEST_HARMONIC * size / SAMPLE_RATE))
    cosines = np.cos(2 * np.pi * SAMPLE_RATE / size * bins[:, None] * _lags())
    own = np.abs(np.fft.rfft(np.hanning(size))[: len(bins)]) ** 2
    own[0] /= 2
    return cosines * (bins > 1)[:, None] / (own @ cosines / own.sum())


def frame_pitch(power: Tensor) -> Tensor:
    """Hz or NaN, from power spectra of Hann windows, shape (frames, bins)."""
    cosines = _cosines(power.device, 2 * (power.shape[1] - 1))
    correlation = power[:, : len(cosines)] @ cosines
    first = int(LAG_RATE / RANGE[1])
    before, at, after = correlation[:, first:].unfold(1, 3, 1).unbind(2)
    heights = at * ((at > before) & (at >= after))
    highest = heights.amax(1, keepdim=True)
    lag = first + 1 + (heights >= NEARLY_AS_HIGH * highest).byte().argmax(1)
    return torch.where(highest[:, 0] > PERIODIC * correlation[:, 0], LAG_RATE / lag, torch.nan)


def usual_pitch(pitches: Tensor) -> Tensor:
    """The median of `frame_pitch` over the last axis; NaN if too few frames have one."""
    counts = pitches.isfinite().sum(1, keepdim=True)
    median = pitches.nan_to_num(torch.inf).sort(1).values.gather(1, (counts - 1).clamp(min=0) // 2)
    return median.masked_fill_(counts < LEAST_SHARE * pitches.shape[1], torch.nan)[:, 0]
