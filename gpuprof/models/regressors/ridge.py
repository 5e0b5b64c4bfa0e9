"""Kernel ridge regression on a sample of landmarks.

Its cost is linear in the rows, and its size does not grow with them.
"""

from collections.abc import Sequence
from functools import reduce
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from gpuprof.models.folds import choose_apart
from gpuprof.models.regressors.factors import cholesky, nystrom
from gpuprof.models.regressors.normalisation import Normaliser
from gpuprof.models.regressors.projection import Projection
from gpuprof.models.regressors.regressor import KernelFunction, Regressor

PENALTIES = (0.04, 0.12, 0.35, 1.0)
"""What folds choose from, where one recording weighs 1."""
GAMMA = 0.4
JITTER = 1e-3


class RidgeFit(NamedTuple):
    """Attributes:
    solution: shape (landmarks + 1, outputs); the last row holds the intercepts.
    held_out: shape (rows, outputs), by fits that did not see the row's fold, or else NaN.
    """

    solution: Tensor
    rooted: bool
    penalty: float
    held_out: np.ndarray


class RidgeFitter:
    """Fits any number of targets on the features, float32 of shape (rows, width).

    Args:
        transform: gives values whose mean square is about 1.
        kernel: `linear` or `rbf`.
        landmarks: row numbers.
        folds: the fold of each row.
    """

    def __init__(
        self,
        features: np.ndarray,
        transform: Projection | Normaliser,
        kernel: str,
        landmarks: np.ndarray,
        folds: np.ndarray,
        device: torch.device,
    ) -> None:
        self.transform, self.folds, self.device = transform, folds, device
        self.landmarks = transform(self._tensor(features[landmarks])).half()
        support = self.landmarks.float()
        self.kernel = KernelFunction(kernel, GAMMA / support.shape[1], 1)
        # In Nystrom's coordinates the penalty is a plain sum of squares. The last column stays 1,
        # for an intercept.
        self.design = support.new_ones(len(features), len(support) + 1)
        self.mixing = nystrom(
            self.kernel(support, support),
            JITTER,
            lambda block: self.kernel(transform(self._tensor(features[block])), support),
            self.design[:, :-1],
        ).float()

    def _tensor(self, values: np.ndarray) -> Tensor:
        return torch.as_tensor(values, dtype=torch.float32, device=self.device)

    def fit(self, targets: np.ndarray, weights: np.ndarray) -> RidgeFit:
        """Learns targets of shape (rows, outputs) from the finite rows; one is enough.

        A label that is never negative is fitted by its square root, since errors grow with it.
        """
        known = np.isfinite(targets).all(1)
        weights, targets = weights * known, np.where(known[:, None], targets, 0.0)
        rooted = bool(targets.min() >= 0)
        targets = np.sqrt(targets) if rooted else targets
        folds = [self.folds == fold for fold in np.unique(self.folds)]
        grams = [self._gram(rows, weights) for rows in folds]
        whole = reduce(torch.add, grams)
        held_out = np.full((len(PENALTIES), *targets.shape), np.nan)
        for rows, gram in zip(folds, grams, strict=True):
            if weights[~rows].any():
                solutions = self._solve(whole - gram, targets, weights * ~rows, PENALTIES)
                held_out[:, rows] = (self.design[rows] @ solutions).cpu().numpy()
        best, apart = choose_apart(weights * np.square(held_out - targets).sum(2), self.folds)
        scores = held_out[apart, np.arange(len(targets))]
        (solution,) = self._solve(whole, targets, weights, [PENALTIES[best]])
        return RidgeFit(
            solution, rooted, PENALTIES[best], scores * abs(scores) if rooted else scores
        )

    def _gram(self, rows: np.ndarray, weights: np.ndarray) -> Tensor:
        weighted = self.design[rows].mul_(self._tensor(np.sqrt(weights[rows, None])))
        return weighted.T @ weighted

    def _solve(
        self, gram: Tensor, targets: np.ndarray, weights: np.ndarray, penalties: Sequence[float]
    ) -> Tensor:
        """A solution for each penalty, which draws it toward the targets' means. Alters `gram`."""
        means = np.average(targets, axis=0, weights=weights)
        moments = self.design.T @ self._tensor(weights[:, None] * (targets - means))
        diagonal = gram.diagonal() + torch.finfo(gram.dtype).eps * gram.trace()

        def penalised(penalty: float) -> Tensor:
            gram.diagonal().copy_(diagonal + penalty)
            return torch.cholesky_solve(moments, cholesky(gram))

        solutions = torch.stack([*map(penalised, penalties)])
        solutions[:, -1] += self._tensor(means)
        return solutions

    def regressor(self, fits: Sequence[RidgeFit]) -> Regressor:
        """The fits as one predictor, with the outputs of all."""
        solutions = torch.cat([fit.solution for fit in fits], 1)
        rooted = [fit.rooted for fit in fits for _ in fit.solution.T]
        coefficients, linear = self.mixing @ solutions[:-1], self.kernel.name == "linear"
        if linear:
            coefficients = self.kernel.gamma * self.landmarks.float().T @ coefficients
        return Regressor(
            self.transform,
            self.kernel,
            None if linear else self.landmarks,
            coefficients,
            solutions[-1].clone(),
            torch.tensor(rooted, device=self.device),
        )
