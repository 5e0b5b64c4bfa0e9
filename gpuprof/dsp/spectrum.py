"""Tapered windows and their power spectra."""

import numpy as np
import torch
from torch import Tensor

from gpuprof.dsp.device import constant
from gpuprof.units import SAMPLE_RATE, Samples

PRE_EMPHASIS = 0.97
LEAST_PLANNED_ROWS = 1024


@constant
def hamming(length: Samples) -> np.ndarray:
    return np.hamming(length)


def emphasis_gain(frequencies: np.ndarray) -> np.ndarray:
    """What pre-emphasis multiplies power by, at frequencies in Hz."""
    return 1 + PRE_EMPHASIS**2 - 2 * PRE_EMPHASIS * np.cos(2 * np.pi * frequencies / SAMPLE_RATE)


def planned_rows(rows: int) -> int:
    """The next of a few counts, two to an octave. cuFFT builds a plan for each count it meets."""
    step = max(LEAST_PLANNED_ROWS, 1 << max(0, rows.bit_length() - 2))
    return rows + -rows % step


def padded_rows(windows: Tensor, size: Samples) -> Tensor:
    """Windows of shape (rows, samples) as an FFT of `size` takes them, on a GPU with spare rows."""
    if not windows.is_cuda:
        return windows
    rows, samples = windows.shape
    return torch.nn.functional.pad(windows, (0, size - samples, 0, planned_rows(rows) - rows))


def power_spectrum(windows: Tensor, size: Samples) -> Tensor:
    """Shape (..., size // 2 + 1). Faster than the complex `abs`, which guards its range."""
    rows = windows.flatten(0, -2)
    spectrum = torch.fft.rfft(padded_rows(rows, size), size)[: len(rows)]
    squares = torch.view_as_real(spectrum).square_()
    return (squares[..., 0] + squares[..., 1]).unflatten(0, windows.shape[:-1])
