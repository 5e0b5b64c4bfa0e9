"""All-pole models of frames, and their poles.

`kernels="torch"` takes the batched torch forms, which define what the fused kernels compute.
"""

import numpy as np
import torch
from torch import Tensor

from gpuprof.dsp.device import constant, map_blocks
from gpuprof.dsp.spectrum import PRE_EMPHASIS, hamming
from gpuprof.kernels import all_pole_power as all_pole_power_kernel
from gpuprof.kernels import autocorrelation as autocorrelation_kernel
from gpuprof.kernels import levinson as levinson_kernel
from gpuprof.kernels import roots as roots_kernel
from gpuprof.units import SAMPLE_RATE, Samples

NOISE_FLOOR = 1e-6
"""Relative to the frame's energy. Keeps an empty band, as in telephone speech, well posed."""
WINDOW_CAPACITY_STEP: Samples = 1024
# Precision, attempts, and tolerance over the order. Each pass starts afresh on unsolved frames.
ROOT_PASSES = (("float32", 6, 2e-6), *[("float64", 12, 2e-8)] * 3)


def autocorrelation(
    signal: Tensor, centres: Tensor, length: Samples, order: int, emphasis: float = PRE_EMPHASIS
) -> Tensor:
    """Of pre-emphasised Hamming windows, with the noise floor; float64, (frames, order + 1)."""
    lags = signal.new_empty((len(centres), order + 1), dtype=torch.float64)
    capacity = length + autocorrelation_kernel.LAGS_AT_ONCE
    autocorrelation_kernel.autocorrelation.launch(
        len(centres),
        signal,
        centres - (length // 2 + 1),
        hamming(signal.device, length, dtype=torch.float64),
        float(emphasis),
        lags,
        capacity=capacity + -capacity % WINDOW_CAPACITY_STEP,
    )
    lags[:, 0] *= 1 + NOISE_FLOOR
    return lags


def levinson(lags: Tensor, kernels: str = "fused") -> tuple[Tensor, Tensor]:
    """Solves the normal equations of linear prediction.

    Args:
        lags: float64, shape (frames, order + 1).

    Returns:
        a1 to ap of A(z) = 1 + a1/z + ..., shape (frames, order), and the residual energy. Both
        are NaN for a silent frame.
    """
    frames, order = len(lags), lags.shape[1] - 1
    coefficients, error = lags.new_zeros((frames, order)), lags[:, 0].clone()
    if kernels == "fused":
        levinson_kernel.levinson.launch(frames, lags.contiguous(), coefficients, error)
        return coefficients, error
    for step in range(order):
        mirrored = coefficients[:, :step].flip(1)
        reflection = -(lags[:, step + 1] + (mirrored * lags[:, 1 : step + 1]).sum(1)) / error
        coefficients[:, :step] += reflection[:, None] * mirrored
        coefficients[:, step] = reflection
        error *= 1 - reflection.square()
    return coefficients, error


@constant
def _first_guesses(factors: int, attempts: range) -> np.ndarray:
    """Factors spread round a circle: all complex, or with one real root on either side."""
    guesses = np.empty((len(attempts), 2, factors, 2))
    for guess, attempt in zip(guesses, attempts, strict=True):
        scatter = np.random.default_rng(attempt).uniform(-0.3, 0.3, (2, factors)) * (attempt > 0)
        radius = 0.3 ** ((1 + scatter[0]) / (2 * factors))
        for odd in (0, 1):
            angles = np.pi * (np.arange(factors) + 0.5 * (1 - odd) + scatter[1]) / factors
            guess[odd] = np.stack([-2 * radius * np.cos(angles), radius**2], 1)
        if attempt % 2 == 0:
            guess[1, 0] = 0, -(radius[0] ** 2)
        else:
            guess[1] = guess[0]
    return guesses


def roots(coefficients: Tensor, kernels: str = "fused") -> Tensor:
    """The poles above the real axis, by ascending frequency.

    Args:
        coefficients: as `levinson` gives them.

    Returns:
        complex64, shape (frames, order // 2); NaN where a frame has fewer complex pairs.
    """
    frames, order = coefficients.shape
    if kernels != "fused":
        return map_blocks(
            lambda block: _eigenvalue_roots(coefficients[block]), frames, order**2, coefficients
        )
    factors, first = (order + 1) // 2, 0
    poles = coefficients.new_full((frames, factors, 2), torch.nan, dtype=torch.float32)
    solved = coefficients.new_zeros(frames, dtype=torch.uint8)
    for precision, attempts, tolerance in ROOT_PASSES:
        guesses = _first_guesses(coefficients.device, factors, range(first, first + attempts))
        roots_kernel.roots.launch(
            frames,
            coefficients.contiguous(),
            guesses,
            np.float32(tolerance * order),
            solved,
            poles,
            precision=precision,
        )
        first += attempts
    return torch.view_as_complex(poles)[:, : order // 2]


def _eigenvalue_roots(coefficients: Tensor) -> Tensor:
    frames, order = coefficients.shape
    companion = torch.diag_embed(coefficients.new_ones((frames, order - 1)), -1)
    companion[:, 0] = -coefficients.nan_to_num()
    found = torch.linalg.eigvals(companion)
    found = torch.where(found.imag > 0, found, complex(torch.nan, torch.nan))
    return found.gather(1, found.angle().argsort(1)[:, : order // 2]).to(torch.complex64)


def pole_frequencies(poles: Tensor) -> Tensor:
    """Hz."""
    return torch.atan2(poles.imag.contiguous(), poles.real.contiguous()) * (SAMPLE_RATE / 2 / np.pi)


def pole_bandwidths(poles: Tensor) -> Tensor:
    """Hz."""
    squared = poles.real.square().addcmul_(poles.imag, poles.imag)
    return squared.log_().mul_(-SAMPLE_RATE / 2 / np.pi)


def all_pole_power(coefficients: Tensor, poles: Tensor) -> Tensor:
    """1 / |A|² at the frequency of each pole; float32, of the shape of `poles`."""
    power = poles.new_empty(poles.shape, dtype=torch.float32)
    parts = torch.view_as_real(poles.contiguous())
    all_pole_power_kernel.all_pole_power.launch(len(poles), coefficients, parts, power)
    return power
