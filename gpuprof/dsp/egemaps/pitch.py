"""F0 of 60 ms frames by subharmonic summation (Hermes 1988) and a Viterbi search."""

import numpy as np
import torch
from torch import Tensor

from gpuprof.dsp.device import constant, to_device
from gpuprof.dsp.egemaps.excerpt import LONG_WINDOW, Excerpt
from gpuprof.dsp.spectrum import Analyser, window_energy
from gpuprof.kernels.subharmonic_path import CHUNK, OVERLAP, subharmonic_path
from gpuprof.kernels.subharmonic_peaks import (
    CANDIDATES,
    HARMONICS,
    POINTS,
    subharmonic_peaks,
)
from gpuprof.units import SAMPLE_RATE, Hertz

FFT_SIZE = 2 * (POINTS - 1)
BIN: Hertz = SAMPLE_RATE / FFT_SIZE
WINDOW_SIGMA = 0.4
"""Of half the window."""
AXIS_START: Hertz = 25.0
OCTAVES = float(np.log2(SAMPLE_RATE / 2 / AXIS_START))
POINTS_PER_OCTAVE = POINTS / OCTAVES
RANGE: tuple[Hertz, Hertz] = (55.0, 1000.0)
QUIETEST_VOICED = 0.001
"""RMS of the tapered frame."""

POWER = Analyser(FFT_SIZE, np.exp(-0.5 * (np.linspace(-1, 1, LONG_WINDOW) / WINDOW_SIGMA) ** 2))


@constant
def gaussian() -> np.ndarray:
    """The taper, padded to `FFT_SIZE`."""
    return np.pad(POWER.taper, (0, FFT_SIZE - LONG_WINDOW))


def _knots() -> np.ndarray:
    """Each bin in octaves above `AXIS_START`; the bin at 0 Hz stands an octave below the next."""
    return np.log2(np.arange(POINTS).clip(0.5) * BIN / AXIS_START)


@constant
def _spline_elimination() -> np.ndarray:
    """The Thomas algorithm for a natural cubic spline's curvatures, as the kernel takes it."""
    widths, table = np.diff(_knots()), np.zeros((POINTS, 4))
    table[:-1, 0] = 1 / widths
    for knot in range(1, POINTS - 1):
        below, above = widths[knot - 1 : knot + 1]
        pivot = 2 * (below + above) - below * table[knot - 1, 3]
        table[knot, 1:] = np.array([6, below, above]) / pivot
    return table


def _knots_below() -> np.ndarray:
    below = np.searchsorted(_knots(), np.linspace(0, OCTAVES, POINTS)) - 1
    return below.clip(max=POINTS - 2)


_spline_rows = constant(_knots_below)


@constant
def _spline_weights() -> np.ndarray:
    """Of the values and curvatures either side of each point, times the ear's sensitivity."""
    below, knots = _knots_below(), _knots()
    width = knots[below + 1] - knots[below]
    along = (np.linspace(0, OCTAVES, POINTS) - knots[below]) / width
    linear = np.stack([1 - along, along])
    octaves = (np.arange(POINTS) + 2) / POINTS_PER_OCTAVE - np.log2(65 / 50)
    sensitivity = 0.5 + np.arctan(3 * octaves) / np.pi
    return (np.concatenate([linear, (linear**3 - linear) * width**2 / 6]) * sensitivity).T


@constant
def _harmonic_shifts() -> np.ndarray:
    return (POINTS_PER_OCTAVE * np.log2(np.arange(1, HARMONICS + 1))).astype(np.int64)


def candidates(excerpt: Excerpt) -> tuple[Tensor, Tensor, Tensor]:
    """Frequencies in Hz and voicing, each of shape (frames, CANDIDATES); and each frame's RMS."""

    def search(windows: Tensor) -> Tensor:
        device = windows.device
        power, peaks = POWER(windows), windows.new_empty((len(windows), 2 * CANDIDATES))
        subharmonic_peaks.launch(
            len(peaks),
            power.view(-1),
            _spline_elimination(device),
            _spline_rows(device),
            _spline_weights(device),
            _harmonic_shifts(device),
            peaks,
        )
        return torch.column_stack([peaks, window_energy(power).sqrt_()])

    found = excerpt.map_grid(search, excerpt.long, LONG_WINDOW)
    points, voicing, norm = found.split(CANDIDATES, dim=1)
    frequencies = AXIS_START * torch.exp2(points * (OCTAVES / (POINTS - 1)))
    in_range = (frequencies >= RANGE[0]) & (frequencies <= RANGE[1])
    return frequencies * in_range, voicing * in_range, norm[:, 0] / LONG_WINDOW**0.5


def pitch(excerpt: Excerpt) -> tuple[Tensor, Tensor]:
    """F0 in Hz, 0 where unvoiced; and the voicing probability of each frame's best candidate."""
    frequencies, voicing, level = candidates(excerpt)
    chunks = to_device(excerpt.long.layout.chunks(CHUNK, OVERLAP), level.device)
    f0 = torch.empty_like(level)
    subharmonic_path.launch(len(chunks), chunks, frequencies, voicing, f0)
    return f0 * (level > QUIETEST_VOICED), voicing.amax(1).clamp(min=0)
