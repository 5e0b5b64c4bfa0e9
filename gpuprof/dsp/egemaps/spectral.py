"""Loudness, spectral balance, flux and MFCC of 20 ms frames."""

import numpy as np
import torch
from torch import Tensor

from gpuprof.dsp.banks import cosines, mel_edges
from gpuprof.dsp.device import constant
from gpuprof.dsp.egemaps.excerpt import FULL_SCALE, SHORT_WINDOW, Excerpt
from gpuprof.dsp.product import product
from gpuprof.dsp.spectrum import Analyser
from gpuprof.units import SAMPLE_RATE, Hertz

FFT_SIZE = 512
BIN: Hertz = SAMPLE_RATE / FFT_SIZE
AT_500, AT_1000, AT_1500, AT_2000, AT_5000 = (round(f / BIN) for f in (500, 1e3, 1500, 2e3, 5e3))
BANDS = 26
LOWEST: Hertz = 20.0
CEPSTRA = 12
LIFTER = 22
LOUDNESS_EXPONENT = 0.33
BAND_FLOOR = (FULL_SCALE - 1) ** -2.0
BIN_FLOOR = 1e-14
POWER = Analyser(FFT_SIZE, np.hamming(SHORT_WINDOW))

# Columns of the result.
LOUDNESS, ALPHA_RATIO, HAMMARBERG, LOW_SLOPE, HIGH_SLOPE, FLUX, MFCC = range(7)


def _band_edges() -> np.ndarray:
    """Hz, evenly spaced in mel; shape (BANDS + 2,)."""
    return mel_edges(BANDS, LOWEST, SAMPLE_RATE / 2)


@constant
def _band_weights() -> np.ndarray:
    """Mel bands, triangular in mel, then the alpha ratio's two bands."""
    bins = np.arange(FFT_SIZE // 2 + 1)
    mels, edges = np.log(700 + bins * BIN), np.log(700 + _band_edges())
    bands = (1 - np.abs(mels[:, None] - edges[1:-1]) / (edges[1] - edges[0])).clip(0)
    bands[:2] = 0
    return np.column_stack([bands, bins < AT_1000, (bins >= AT_1000) & (bins <= AT_5000)])


@constant
def _loudness_weights() -> np.ndarray:
    """Hermansky's equal-loudness curve, with a seventh-order fall above 5 kHz, compressed."""
    w = 2 * np.pi * _band_edges()[1:-1]
    curve = (w**2 + 56.8e6) * w**4 / ((w**2 + 6.3e6) ** 2 * (w**2 + 0.38e9))
    return (curve * 1e32 / (w**7 + 1.7e31)) ** LOUDNESS_EXPONENT / BANDS


@constant
def _liftered_cosines() -> np.ndarray:
    lifter = 1 + LIFTER / 2 * np.sin(np.pi * np.arange(1, CEPSTRA + 1) / LIFTER)
    return cosines(CEPSTRA + 1, BANDS)[:, 1:] * lifter


@constant
def _slope_weights() -> np.ndarray:
    """From log power to dB per Hz.

    openSMILE's slopes are those of a regression that counts one point fewer than it sums, so
    they rise as the level falls.
    """
    weights = np.zeros((AT_1500 + 1, 2))
    for column, (first, last) in enumerate([(0, AT_500), (AT_500, AT_1500)]):
        frequencies = np.arange(first, last + 1) * BIN
        centred = frequencies - frequencies.sum() / (last - first)
        weights[first : last + 1, column] = centred / (centred @ frequencies)
    return weights * 10 / np.log(10)


def _decibels(above: Tensor, below: Tensor) -> Tensor:
    return (above / below).log10_().mul_(10).nan_to_num_(0.0, 0.0, 0.0)


def spectral_descriptors(excerpt: Excerpt) -> tuple[Tensor, Tensor]:
    """Shape (frames, MFCC + CEPSTRA), and each frame's mean square.

    The ratios and MFCC of digital silence are 0.
    """

    def describe(windows: Tensor) -> Tensor:
        device = windows.device
        power = POWER(windows)
        magnitude = power[:, :AT_5000].sqrt()
        flux = torch.linalg.vector_norm(magnitude - magnitude.roll(1, 0), dim=1) / AT_5000**0.5
        bands = product(power, _band_weights(device))
        levels = bands[:, :BANDS].div(BAND_FLOOR).clamp_(min=1).log_()
        loudness = levels.mul(LOUDNESS_EXPONENT).exp_() @ _loudness_weights(device)
        columns = [
            loudness * BAND_FLOOR**LOUDNESS_EXPONENT,
            _decibels(bands[:, BANDS + 1], bands[:, BANDS]),
            _decibels(power[:, :AT_2000].amax(1), power[:, AT_2000 : AT_5000 + 1].amax(1)),
            power[:, : AT_1500 + 1].clamp(min=BIN_FLOOR).log_() @ _slope_weights(device),
            flux,
            levels @ _liftered_cosines(device),
            torch.linalg.vector_norm(windows, dim=1),
        ]
        return torch.column_stack(columns)

    values = excerpt.map_grid(describe, excerpt.short, SHORT_WINDOW, history=1)
    values[:, FLUX] *= excerpt.short.layout.position > 0
    return values[:, :-1], values[:, -1].square() / SHORT_WINDOW
