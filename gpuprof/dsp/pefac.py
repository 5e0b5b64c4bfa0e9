"""The constants of PEFAC (Gonzalez and Brookes, 2014), for a signal decimated to 4 kHz."""

from typing import NamedTuple

import numpy as np

from gpuprof.dsp.mel import band_centres
from gpuprof.dsp.spectrum import emphasis_gain
from gpuprof.units import SAMPLE_RATE, Hertz, Samples, Seconds

DECIMATION = 4
RATE = SAMPLE_RATE // DECIMATION
LOW_PASS: Hertz = 1800.0
LOW_PASS_REACH: Samples = 16
LONG_WINDOW: Seconds = 0.09
LONG_FFT: Samples = 512
SHORT_PERIODS = 2.4
"""Of the lowest pitch, in the window that decides voicing."""
CENTRE_WINDOW: Samples = 80
CENTRE_FFT: Samples = 128
HARMONICS = 10
COMB_SHARPNESS = 1.8
STEPS_PER_OCTAVE = 48
SMOOTHING_OCTAVES = 0.6
HIGH_PASS_SHARE = 0.8
"""Of the pitch floor: rumble below it would look periodic."""
VOICING_CORNER: Hertz = 1100.0


class Design(NamedTuple):
    """Matrices act on rows: `spectrum @ comb`.

    Attributes:
        grid: the pitches tried, Hz.
        comb: a magnitude spectrum of the long window to each pitch's salience, and its total last.
        lags: a power spectrum of the short window to the autocorrelation at each pitch's period,
            corrected for the taper, and the energy last.
        smoothing: mel bands to the smoothed power spectrum.
        speech: the long-term average speech spectrum.
    """

    grid: np.ndarray
    long_taper: np.ndarray
    short_taper: np.ndarray
    centre_taper: np.ndarray
    comb: np.ndarray
    lags: np.ndarray
    smoothing: np.ndarray
    speech: np.ndarray


def low_pass() -> np.ndarray:
    taps = np.arange(-LOW_PASS_REACH, LOW_PASS_REACH + 1)
    response = np.sinc(2 * LOW_PASS / SAMPLE_RATE * taps) * np.hamming(len(taps))
    return response / response.sum()


def short_fft(taper: Samples) -> Samples:
    return 1 << int(np.ceil(np.log2(taper * (1 + 1 / SHORT_PERIODS))))


def _comb(frequencies: np.ndarray, grid: np.ndarray) -> np.ndarray:
    """Sampling the spectrum on a log-frequency axis, and correlating there, in one matrix."""
    multiples = frequencies[:, None] / grid
    inside = (multiples > 0.5) & (multiples < HARMONICS + 0.5)
    # A bin's width on that axis.
    width = inside / np.maximum(frequencies, 1.0)[:, None] ** 0.5
    teeth = 1 / (COMB_SHARPNESS - np.cos(2 * np.pi * multiples))
    teeth -= (teeth * width).sum(0) / width.sum(0)
    total = (frequencies > grid[0] / 2) / np.maximum(frequencies, 1.0) ** 0.5
    return np.column_stack([teeth * width, total])


def _lags(taper: np.ndarray, grid: np.ndarray) -> np.ndarray:
    size = short_fft(len(taper))
    frequencies = np.fft.rfftfreq(size, 1 / RATE)
    cosines = np.cos(2 * np.pi * frequencies[:, None] * np.append(1 / grid, 0))
    cosines[[0, -1]] /= 2
    own = np.abs(np.fft.rfft(taper, size)) ** 2 @ cosines
    passed = 1 - 1 / (1 + (frequencies / (HIGH_PASS_SHARE * grid[0])) ** 6)
    passed /= 1 + (frequencies / VOICING_CORNER) ** 4
    return cosines * passed[:, None] / own


def design(floor: Hertz, ceiling: Hertz) -> Design:
    steps = int(np.ceil(np.log2(ceiling / floor) * STEPS_PER_OCTAVE))
    # One step beyond each end, so that a peak can lie on it.
    grid = floor * 2 ** (np.arange(-1, steps + 2) / STEPS_PER_OCTAVE)
    frequencies = np.fft.rfftfreq(LONG_FFT, 1 / RATE)
    short_taper = np.hanning(2 * round(SHORT_PERIODS / floor * RATE / 2) + 2)[1:-1]

    centres = band_centres()
    octaves = np.log2(centres[:, None] / np.maximum(frequencies, 100.0))
    smoothing = np.exp(-0.5 * (octaves / SMOOTHING_OCTAVES) ** 2)
    smoothing /= smoothing.sum(0) * (emphasis_gain(centres) * np.gradient(centres))[:, None]
    # Flat from 100 to 500 Hz, then falling by 9 dB an octave.
    speech = 1 / (1 + (frequencies / 600) ** 3) / (1 + (90 / np.maximum(frequencies, 1.0)) ** 4)
    return Design(
        grid,
        np.hamming(round(LONG_WINDOW * RATE)),
        short_taper,
        np.hanning(CENTRE_WINDOW + 2)[1:-1],
        _comb(frequencies, grid),
        _lags(short_taper, grid),
        smoothing,
        speech,
    )
