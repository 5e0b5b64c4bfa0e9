"""All-pole models of frames, and their poles.

`kernels="torch"` takes the batched torch forms, which define what the fused kernels compute.
"""

from collections.abc import Sequence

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
LONGEST_WINDOW: Samples = 4000
"""That the kernel holds."""
# Precision, attempts, and tolerance over the order. Each pass starts afresh on unsolved frames.
ROOT_PASSES = (("float32", 6, 2e-6), *[("float64", 12, 2e-8)] * 3)


def _lags(signal: Tensor, starts: Tensor, taper: Tensor, emphasis: float, order: int) -> Tensor:
    lags = signal.new_empty((len(starts), order + 1), dtype=torch.float64)
    capacity = len(taper) + autocorrelation_kernel.LAGS_AT_ONCE
    autocorrelation_kernel.autocorrelation.launch(
        len(starts),
        *(signal, starts, taper, float(emphasis), lags),
        capacity=capacity + -capacity % WINDOW_CAPACITY_STEP,
    )
    return lags


def autocorrelation(signal: Tensor, centres: Tensor, length: Samples, order: int) -> Tensor:
    """Of pre-emphasised Hamming windows, with the noise floor; float64, (frames, order + 1)."""
    taper = hamming(signal.device, length, dtype=torch.float64)
    lags = _lags(signal, centres - (length // 2 + 1), taper, PRE_EMPHASIS, order)
    lags[:, 0] *= 1 + NOISE_FLOOR
    return lags


def row_autocorrelation(rows: Tensor, order: int) -> Tensor:
    """Of each row as it is; float64, shape (rows, order + 1)."""
    (count, length), rows = rows.shape, rows if rows.dtype == torch.float64 else rows.float()
    if count and length > LONGEST_WINDOW:
        size = 1 << (length + order).bit_length()
        return torch.fft.irfft(torch.fft.rfft(rows.double(), size).abs().square())[:, : order + 1]
    if not length:
        return rows.new_zeros((count, order + 1), dtype=torch.float64)
    starts = length * torch.arange(count, device=rows.device)
    flat = rows.new_ones(length, dtype=torch.float64)
    lags = _lags(rows.contiguous().view(-1), starts, flat, 0.0, min(order, length - 1))
    return torch.nn.functional.pad(lags, (0, order + 1 - lags.shape[1]))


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
    if kernels == "fused" and order <= levinson_kernel.MAX_ORDER:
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
    poles = launch_roots(coefficients, ROOT_PASSES, torch.float32)
    return torch.view_as_complex(poles)[:, : order // 2]


def launch_roots(
    coefficients: Tensor, passes: Sequence[tuple[str, int, float]], dtype: torch.dtype
) -> Tensor:
    """The kernel's poles as float32, or its factors as float64; shape (frames, factors, 2)."""
    frames, order = coefficients.shape
    factors, first = (order + 1) // 2, 0
    found = coefficients.new_full((frames, factors, 2), torch.nan, dtype=dtype)
    solved = coefficients.new_zeros(frames, dtype=torch.uint8)
    for precision, attempts, tolerance in passes:
        guesses = _first_guesses(coefficients.device, factors, range(first, first + attempts))
        roots_kernel.roots.launch(
            frames,
            *(coefficients.contiguous(), guesses, np.float32(tolerance * order), solved, found),
            precision=precision,
            factored=dtype == torch.float64,
        )
        first += attempts
    return found


def companion_eigenvalues(coefficients: Tensor) -> Tensor:
    """The roots of any polynomial, slowly. NaN among its coefficients counts as 0."""
    frames, order = coefficients.shape
    companion = torch.diag_embed(coefficients.new_ones((frames, order - 1)), -1)
    companion[:, 0] = -coefficients.nan_to_num()
    return torch.linalg.eigvals(companion)


def _eigenvalue_roots(coefficients: Tensor) -> Tensor:
    found, pairs = companion_eigenvalues(coefficients), coefficients.shape[1] // 2
    found = torch.where(found.imag > 0, found, complex(torch.nan, torch.nan))
    return found.gather(1, found.angle().argsort(1)[:, :pairs]).to(torch.complex64)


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
