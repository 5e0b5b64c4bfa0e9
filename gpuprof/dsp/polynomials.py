"""Every root of any real polynomial: by the kernel for all-pole models wherever that holds up."""

import torch
from torch import Tensor

from gpuprof.dsp.device import map_blocks
from gpuprof.dsp.lpc import ROOT_PASSES, companion_eigenvalues, launch_roots
from gpuprof.kernels.levinson import MAX_ORDER

AGREEMENT = 1e-8
"""Relative, between what the coefficients say of the roots and what was found."""


def all_roots(coefficients: Tensor) -> Tensor:
    """From a1 to ap of monic polynomials, float64, to complex128 of the same shape.

    They come by ascending angle, and are NaN where a coefficient is not finite. It waits for the
    device.
    """
    count, order = coefficients.shape
    found = coefficients.new_full((count, order), complex("nan+nanj"), dtype=torch.complex128)
    if not found.numel():
        return found
    if 2 < order <= MAX_ORDER:
        found = map_blocks(lambda block: _by_kernel(coefficients[block]), count, 4 * order, found)
    rows = (found[:, 0].isnan() & coefficients.isfinite().all(1)).nonzero()[:, 0]
    if len(rows):
        found[rows] = map_blocks(
            lambda block: companion_eigenvalues(coefficients[rows[block]]),
            len(rows),
            order**2,
            found,
        )
    angles = torch.atan2(found.imag.contiguous(), found.real.contiguous())
    return found.gather(1, angles.argsort(1))


def _by_kernel(coefficients: Tensor) -> Tensor:
    """NaN where it finds none, or roots whose squares' sum or product is not the polynomial's."""
    u, v = launch_roots(coefficients, ROOT_PASSES[1:3], torch.float64).unbind(2)
    middle = -u / 2
    spread = middle.square() - v
    width, paired = spread.abs().sqrt(), spread < 0
    larger = middle + torch.copysign(width, middle)
    reals = torch.cat(
        [torch.where(paired, middle, x) for x in (larger, (v / larger).nan_to_num())], 1
    )
    found = torch.complex(reals, torch.cat([width * paired, 0 - width * paired], 1))
    sizes = found.real.square() + found.imag.square()
    if (order := coefficients.shape[1]) % 2:  # The kernel added a root at zero.
        kept = sizes.argsort(1)[:, 1:]
        found, sizes = found.gather(1, kept), sizes.gather(1, kept)
    squares = coefficients[:, 0].square() - 2 * coefficients[:, 1] - (u.square() - 2 * v).sum(1)
    product = sizes.log().sum(1) / 2 - coefficients[:, -1].abs().log()
    holds = (squares.abs() <= AGREEMENT * sizes.sum(1)) & (product.abs() <= AGREEMENT * order)
    return found.masked_fill_(~holds[:, None], complex("nan+nanj"))
