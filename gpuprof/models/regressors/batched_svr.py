"""Many epsilon-SVRs at once, by ADMM: one factorisation each, then a few matrix products a step.

It serves where a fit is one of hundreds (choosing C, selecting features) or too large for an exact
solver. It converges to the SVR that scikit-learn finds.
"""

from collections.abc import Callable
from typing import NamedTuple

import torch
from torch import Tensor

from gpuprof.dsp.product import product
from gpuprof.models.regressors.factors import inverse_factors

REACH = 0.5
"""About the size of a residual. It sets the pace, not the result."""
RELAXATION = 1.7
JITTER = 2.0
"""Roundings of the Gram matrix's trace, added to its diagonal to keep it positive."""


class Solution(NamedTuple):
    """Predictions are `coefficients @ design + intercepts`.

    Attributes:
        coefficients: shape (problems, costs, basis).
        intercepts: shape (problems, costs, 1).
        state: shape (problems, costs, rows); starts a similar problem warm.
    """

    coefficients: Tensor
    intercepts: Tensor
    state: Tensor

    def predict(self, design: Tensor) -> Tensor:
        return self.coefficients @ design + self.intercepts


def solve(
    design: Tensor,
    penalty: Tensor,
    target: Tensor,
    weights: Tensor,
    costs: Tensor,
    epsilon: float,
    iterations: int,
    start: Tensor | None = None,
) -> Solution:
    """Minimises a'Pa / 2 + C sum(w max(|a @ design + b - target| - epsilon, 0)) for each C.

    Args:
        design: kernel values or features, shape (problems or 1, basis, rows).
        penalty: P, the kernel among the basis; shape (problems or 1, basis, basis).
        target: with a standard deviation near 1, shape (problems or 1, rows).
        weights: w, shape (problems, rows); 0 leaves a row out.
        costs: the values of C, shape (costs,).
    """
    problems, rows = weights.shape
    basis = design.shape[1]
    root = weights.sqrt()[:, None]
    means = (weights[:, None] @ design.mT).mT / weights.sum(1)[:, None, None]
    # The last row stands for the intercept, which goes unpenalised.
    scaled = design.new_empty(problems, basis + 1, rows)
    torch.sub(design, means, out=scaled[:, :basis]).mul_(root)
    scaled[:, basis:] = root
    systems = (scaled @ scaled.mT)[:, None].repeat(1, len(costs), 1, 1)
    systems[..., :basis, :basis].addcmul_(penalty[:, None], (REACH / costs)[:, None, None])
    whiten = _inverse_factors(systems.flatten(0, 1))

    def smooth(aim: Tensor) -> tuple[Tensor, Tensor]:
        projected = (aim @ scaled.mT).view(len(whiten), 1, basis + 1)
        solution = projected.bmm(whiten.mT).bmm(whiten).view(problems, len(costs), basis + 1)
        return solution @ scaled, solution

    state = design.new_zeros(problems, len(costs), rows) if start is None else start
    _, solution, state = _iterate(smooth, target[:, None], root, epsilon, iterations, state)
    coefficients = solution[..., :basis]
    intercepts = solution[..., basis:] - coefficients @ means
    return Solution(coefficients, intercepts, state)


def solve_feature_folds(
    design: Tensor,
    target: Tensor,
    weights: Tensor,
    held_out: Tensor,
    costs: Tensor,
    epsilon: float,
    iterations: int,
) -> Solution:
    """As `solve` with P = I for each fold of one design, at the price of one product in all.

    Args:
        design: shape (rows, basis).
        target, weights: shape (rows,); the weights are positive.
        held_out: as in `solve_folds`; each row is in one fold.
    """
    root, means = weights.sqrt(), weights @ design / weights.sum()
    scaled = torch.cat([design - means, torch.ones_like(design[:, :1])], 1).mul_(root[:, None])
    own_root = root * (1 - _left_out(held_out, len(design)))
    parts = torch.stack([product(own.T, own) for own in (scaled[f[f >= 0]] for f in held_out)])
    # Summed afresh for each fold: a difference from the whole would keep the whole's rounding.
    others = 1 - torch.eye(len(parts), device=design.device)
    systems = (others @ parts.flatten(1)).view_as(parts)
    systems = systems[:, None].repeat(1, len(costs), 1, 1)
    systems.diagonal(dim1=2, dim2=3)[..., :-1].add_((REACH / costs)[:, None])
    whiten = _inverse_factors(systems.flatten(0, 1))
    kept = (own_root > 0)[:, None]

    def smooth(aim: Tensor) -> tuple[Tensor, Tensor]:
        projected = (aim @ scaled).view(len(whiten), 1, -1)
        solution = projected.bmm(whiten.mT).bmm(whiten).view(len(parts), len(costs), -1)
        return solution @ scaled.T * kept, solution

    state = design.new_zeros(len(parts), len(costs), len(design))
    _, solution, state = _iterate(smooth, target, own_root[:, None], epsilon, iterations, state)
    coefficients = solution[..., :-1]
    return Solution(coefficients, solution[..., -1:] - coefficients @ means[:, None], state)


def _left_out(held_out: Tensor, rows: int) -> Tensor:
    """Shape (folds, rows): 1 where a fold leaves a row out, and else 0."""
    none = torch.zeros(len(held_out), rows, device=held_out.device)
    return none.scatter_add(1, held_out.clamp(min=0), (held_out >= 0).float())


def solve_folds(
    gram: Tensor,
    target: Tensor,
    weights: Tensor,
    held_out: Tensor,
    costs: Tensor,
    epsilon: float,
    iterations: int,
) -> Solution:
    """As `solve` for each fold of one kernel matrix, at the price of one factorisation in all.

    A fold's inverse is a Schur complement of the whole inverse. The problems are the folds, and
    the basis is all rows.

    Args:
        gram: shape (rows, rows).
        target, weights: shape (rows,); the weights are positive.
        held_out: the rows that each fold leaves out, never all; shape (folds, most), padded
            with -1.
    """
    rows, strengths = len(gram), (REACH / costs)[:, None, None]
    root = weights.sqrt()
    gram = root[:, None] * gram * root
    systems = gram.repeat(len(costs), 1, 1)
    systems.diagonal(dim1=1, dim2=2).add_(strengths[:, 0])
    whiten = _inverse_factors(systems)
    inverse = whiten.mT @ whiten
    constant = (inverse @ root)[..., None]
    inverse -= constant * (constant.mT / (root @ constant)[..., None])  # Frees the intercept.

    left_out = _left_out(held_out, rows)
    real, held_out = held_out >= 0, held_out.clamp(min=0)
    across = inverse[:, held_out] * real[..., None]  # (costs, folds, most, rows)
    within = across.take_along_dim(held_out[None, :, None], 3) * real[:, None]
    # One at a time: MKL's batched LU fails once torch's thread count has been set.
    blocks = (within + torch.diag_embed(~real)).flatten(0, 1)
    within = torch.stack([torch.linalg.inv_ex(block).inverse for block in blocks]).view_as(within)
    own_root = root * (1 - left_out)

    def smooth(aim: Tensor) -> tuple[Tensor, Tensor]:
        duals = aim @ inverse
        excess = (duals.take_along_dim(held_out[None], 2) * real)[:, :, None]
        duals = (duals - (excess @ within @ across)[:, :, 0]) * (1 - left_out)
        return aim - strengths * duals, duals

    state = gram.new_zeros(len(costs), len(held_out), rows)
    fitted, duals, state = _iterate(smooth, target, own_root, epsilon, iterations, state)
    intercepts = ((fitted - duals @ gram) * own_root).sum(-1, True) / own_root.square().sum(
        -1, True
    )
    return Solution(*(part.transpose(0, 1) for part in (duals * root, intercepts, state)))


def _iterate(
    smooth: Callable[[Tensor], tuple[Tensor, Tensor]],
    target: Tensor,
    root: Tensor,
    epsilon: float,
    iterations: int,
    state: Tensor,
) -> tuple[Tensor, Tensor, Tensor]:
    """Alternates the loss's proximal step with a ridge regression, on rows scaled by `root`.

    Args:
        smooth: the ridge regression, from its aims to its fitted values and its coefficients.
        root: the square root of each row's weight.
        state: residuals plus scaled duals.

    Returns:
        The last results of `smooth`, and the state.
    """
    target, tube, bound = root * target, epsilon * root, REACH * root
    tube_floor, bound_floor = -tube, -bound
    for _ in range(iterations):
        dual = (state - state.clamp(tube_floor, tube)).clamp_(bound_floor, bound)
        aim = (target + state).sub_(dual, alpha=2)
        fitted, solution = smooth(aim)
        state = state.sub(aim.add_(dual).sub_(fitted), alpha=RELAXATION)
    return fitted, solution, state


def _inverse_factors(systems: Tensor) -> Tensor:
    """Inverse Cholesky factors of matrices, shape (count, size, size), which it overwrites."""
    diagonal = systems.diagonal(dim1=1, dim2=2)
    diagonal += JITTER * torch.finfo(systems.dtype).eps * diagonal.sum(1, keepdim=True)
    return inverse_factors(systems)
