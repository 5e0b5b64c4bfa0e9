"""Cholesky factors that are known to have succeeded, and Nystrom's features by way of them."""

from collections.abc import Callable

import torch
from torch import Tensor

from gpuprof.dsp.product import product
from gpuprof.errors import GpuprofError

RETRIES = (1e1, 1e2, 1e3)
"""Roundings of a matrix's trace, added to its diagonal in turn until it is positive."""
SOLVED_SIZE = 256
BLOCK_VALUES = 1 << 24


def cholesky(matrices: Tensor) -> Tensor:
    """Lower factors of matrices, shape (..., size, size), that only rounding makes indefinite."""
    factors, failed = torch.linalg.cholesky_ex(matrices)
    if matrices.is_meta or not failed.any():
        return factors
    traces = matrices.diagonal(dim1=-2, dim2=-1).sum(-1)
    identity = torch.eye(matrices.shape[-1], device=matrices.device)
    rounding = (torch.finfo(torch.float32).eps * traces * (failed > 0))[..., None, None] * identity
    for multiple in RETRIES:
        factors, failed = torch.linalg.cholesky_ex(matrices + multiple * rounding)
        if not failed.any():
            return factors
    raise GpuprofError("a kernel matrix cannot be factorised: are the features finite and scaled?")


def inverse_factors(matrices: Tensor) -> Tensor:
    return _inverted(cholesky(matrices))


def _inverted(lower: Tensor) -> Tensor:
    """In place and by halves, which skips the zeros that a triangular solver would compute."""
    if (size := lower.shape[-1]) <= SOLVED_SIZE or not lower.is_cpu:
        identity = torch.eye(size, dtype=lower.dtype, device=lower.device)
        return lower.copy_(torch.linalg.solve_triangular(lower, identity, upper=False))
    half = size // 2
    first, last = _inverted(lower[..., :half, :half]), _inverted(lower[..., half:, half:])
    lower[..., half:, :half] = (last @ lower[..., half:, :half] @ first).neg_()
    return lower


def nystrom(
    among: Tensor, jitter: float, against: Callable[[slice], Tensor], out: Tensor
) -> Tensor:
    """Fills `out`, shape (rows, landmarks), with coordinates whose products are the kernel's.

    Args:
        among: the kernel among the landmarks; `jitter` is added to its diagonal.
        against: the kernel of a block of rows against the landmarks.

    Returns:
        The float64 matrix that makes coefficients of kernel values from those of coordinates.
    """
    identity = torch.eye(len(among), dtype=torch.float64, device=among.device)
    mixing = inverse_factors(among + jitter * identity)
    rounded = mixing.T.float()
    for block in blocks(len(out), len(among)):
        out[block] = product(against(block), rounded)
    return mixing.T


def blocks(count: int, width: int) -> list[slice]:
    size = max(1, BLOCK_VALUES // width)
    return [slice(start, start + size) for start in range(0, count, size)]
