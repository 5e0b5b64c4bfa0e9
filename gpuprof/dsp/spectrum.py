"""Tapered windows and their power spectra."""

from dataclasses import dataclass
from functools import cache

import numpy as np
import torch
from torch import Tensor

from gpuprof.dsp.device import CPU, constant, map_blocks
from gpuprof.kernels import fft, spectra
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


@dataclass(frozen=True, eq=False)
class Analyser:
    """What is made of each window: its power spectrum, or sums over that.

    Attributes:
        size: of the transform.
        taper: its length is a window's.
        emphasis: the share of each sample that is taken from the next. A window is then one longer.
        centred: whether a window loses its mean before the taper.
        bank: filters of shape (bins, bands), each nonzero over one stretch, to give band powers.
        lags: how many lags of the circular autocorrelation to give, up to half the size.
    """

    size: Samples
    taper: np.ndarray
    emphasis: float = 0.0
    centred: bool = False
    bank: np.ndarray | None = None
    lags: int = 0

    def __call__(self, windows: Tensor) -> Tensor:
        """Of float32 windows of shape (frames, samples), which may overlap or be too long."""
        if not self._suits_kernel(windows) or windows.stride(1) != 1:
            return self.by_torch(windows)
        (count, length), step = windows.shape, windows.stride(0)
        signal = windows.as_strided([max(0, (count - 1) * step + length)], [1])
        return self.at(signal, step * torch.arange(count))

    def at(self, signal: Tensor, starts: Tensor) -> Tensor:
        """Of the windows that start at these samples; shape (starts, values)."""
        length = len(self.taper) + bool(self.emphasis)
        if not self._suits_kernel(signal):
            windows = signal.unfold(0, length, 1)
            return map_blocks(
                lambda block: self.by_torch(windows.index_select(0, starts[block])),
                len(starts),
                2 * self.size,
                signal,
            )
        bands = 0 if self.bank is None else self.bank.shape[1]
        wanted = spectra.LAGS if self.lags else spectra.BANDS if bands else spectra.POWER
        results = signal.new_empty(count := len(starts), self.lags or bands or self.size // 2 + 1)
        spectra.spectra.launch(
            count,
            *(signal, starts, _taper(CPU, self), np.float32(self.emphasis), int(self.centred)),
            *(fft_turns(CPU, self.size // 2), fft_places(CPU, self.size // 2), wanted),
            *(_spans(CPU, self), _weights(CPU, self), results.shape[1], results.view(-1)),
        )
        return results

    def by_torch(self, windows: Tensor) -> Tensor:
        """A GPU's way, which defines what the kernel computes."""
        count, length = len(windows), len(self.taper)
        if not count:  # FFT libraries refuse an empty batch.
            return self.by_torch(windows.new_zeros(1, length + 1))[:0]
        if self.emphasis:
            windows = windows[:, 1 : length + 1].sub(windows[:, :length], alpha=self.emphasis)
        windows = windows[:, :length]
        windows = windows - windows.mean(1, keepdim=True) if self.centred else windows
        tapered = padded_rows(windows * _taper(windows.device, self), self.size)
        # Faster than the complex `abs`, which guards its range.
        squares = torch.view_as_real(torch.fft.rfft(tapered, self.size)).square_()
        power = squares[..., 0] + squares[..., 1]
        if self.lags:
            return torch.fft.irfft(power)[:count, : self.lags]
        return power[:count] if self.bank is None else power[:count] @ _bank(power.device, self)

    def _suits_kernel(self, samples: Tensor) -> bool:
        return samples.is_cpu and self.size.bit_count() == 1 and self.size <= spectra.LARGEST


def window_energy(power: Tensor) -> Tensor:
    """Of each tapered window, from its spectrum; shape (frames, 1)."""
    edges = power[:, :1] + power[:, -1:]
    return power.sum(1, keepdim=True).sub_(edges, alpha=0.5) / (power.shape[1] - 1)


@cache
def plain(size: Samples, length: Samples | None = None) -> Analyser:
    """For windows that need no taper; by default as long as the transform."""
    return Analyser(size, np.ones(length or size))


fft_turns, fft_places = constant(fft.turns), constant(fft.places)
_taper, _bank = constant(lambda own: own.taper), constant(lambda own: own.bank)


def _stretches(analyser: Analyser) -> list[tuple[int, np.ndarray]]:
    """Each filter's first bin, and its weights from there to its last."""
    filters: list[np.ndarray] = [] if analyser.bank is None else [*analyser.bank.T]
    return [(int(np.argmax(each != 0)), np.trim_zeros(each)) for each in filters]


@constant
def _spans(analyser: Analyser) -> np.ndarray:
    stretches = [*_stretches(analyser), (0, np.zeros(0))]
    counts = np.array([len(weights) for _, weights in stretches])
    return np.stack([[first for first, _ in stretches], np.cumsum(counts) - counts], 1)


@constant
def _weights(analyser: Analyser) -> np.ndarray:
    return np.concatenate([np.zeros(0), *(weights for _, weights in _stretches(analyser))])
