"""The three formants of eGeMAPS, from an order-11 model of each 20 ms frame at 11 kHz.

They are not the resonances of the vocal tract: openSMILE's values are those of the predictor
polynomial with its coefficients negated, which spreads the roots and widens them.
"""

import numpy as np
import torch
from torch import Tensor

from gpuprof.dsp import lpc
from gpuprof.dsp.device import constant
from gpuprof.dsp.egemaps.excerpt import SHORT_WINDOW, Excerpt
from gpuprof.dsp.egemaps.spectral import FFT_SIZE
from gpuprof.dsp.product import product
from gpuprof.dsp.spectrum import plain
from gpuprof.units import SAMPLE_RATE, Hertz

RATE = 11_000
LENGTH = SHORT_WINDOW * RATE // SAMPLE_RATE
ORDER = 11
LAG_FFT_SIZE = 256
FORMANTS = 3
RANGE: tuple[Hertz, Hertz] = (50.0, 5450.0)


@constant
def _taper_and_resample() -> np.ndarray:
    """Shape (SHORT_WINDOW, LENGTH).

    The frame is centred in its FFT; the lowest `LENGTH` / 2 bins, with the first counted twice,
    are summed at the new rate from the start of the padding. So the model sees 14 of the 20 ms,
    up to 3.4 kHz.
    """
    sources = np.arange(SHORT_WINDOW) + (FFT_SIZE - SHORT_WINDOW) // 2
    targets = np.arange(LENGTH) * SAMPLE_RATE / RATE
    turns = 2j * np.pi * np.arange(LENGTH // 2) / FFT_SIZE
    matrix = (np.exp(-np.outer(sources, turns)) @ np.exp(np.outer(turns, targets))).real
    return matrix * np.hamming(SHORT_WINDOW)[:, None] * 2 / FFT_SIZE


@constant
def _power_to_lags() -> np.ndarray:
    return np.fft.irfft(np.eye(LAG_FFT_SIZE // 2 + 1))[:, : ORDER + 1]


def _any_roots(coefficients: Tensor, kernels: str) -> Tensor:
    """`lpc.roots` needs roots inside the unit circle, where Fujiwara's bound scales them."""
    degrees = torch.arange(1, ORDER + 1, device=coefficients.device)
    log_bound = (coefficients.abs().log_() / degrees).amax(1, keepdim=True) + np.log(2)
    scaled = coefficients * torch.exp(-log_bound * degrees)
    return lpc.roots(scaled, kernels) * log_bound.exp().float()


def formants(excerpt: Excerpt, hops: Tensor, kernels: str) -> tuple[Tensor, Tensor]:
    """Frequencies and bandwidths in Hz of the frames that start at `hops`.

    Returns:
        each of shape (frames, FORMANTS); NaN where a frame has fewer.
    """
    resample = _taper_and_resample(hops.device)
    to_lags = _power_to_lags(hops.device, dtype=torch.float64)
    lags = excerpt.map_hops(
        lambda windows, _: (
            plain(LAG_FFT_SIZE, LENGTH)(product(windows, resample)).double() @ to_lags
        ),
        hops,
        SHORT_WINDOW,
    )
    poles = _any_roots(-lpc.levinson(lags, kernels)[0], kernels)
    measured = torch.stack([lpc.pole_frequencies(poles), lpc.pole_bandwidths(poles).abs_()])
    measured *= RATE / SAMPLE_RATE
    too_low = measured[0, :, :1] < RANGE[0]
    measured = torch.where(too_low, measured[..., 1 : FORMANTS + 1], measured[..., :FORMANTS])
    measured.masked_fill_(measured[0] > RANGE[1], torch.nan)
    return measured[0], measured[1]
