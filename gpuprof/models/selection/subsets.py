"""The cross-validated error of an RBF SVR on subsets of features, many subsets at a time.

A search moves by one feature. So the distances of a neighbouring subset are those of the current
one plus or minus one column, and its solver starts from the current solution.
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from gpuprof.models.regressors.batched_svr import solve
from gpuprof.models.regressors.normalisation import fit_normaliser

WARM_ITERATIONS = 14
COLD_ITERATIONS = 60
BATCH_VALUES = {"cpu": 1 << 20, "cuda": 1 << 26}
LEAST_EXPONENT = -30.0
"""Smaller kernel values would make denormal products, which are slow."""


class FoldRows(NamedTuple):
    """Row numbers. `repeats` is how many rows each training row stands for."""

    training: np.ndarray
    held_out: np.ndarray
    repeats: float = 1.0


class Subset(NamedTuple):
    """Feature numbers, their mean absolute error on held-out rows, and the solver's state."""

    columns: tuple[int, ...]
    error: float
    state: Tensor | None


EMPTY = Subset((), np.inf, None)


class SubsetScorer:
    """Scores as scikit-learn's SVR would, with each split normalised by its own training rows.

    Args:
        gamma: a multiple of scikit-learn's "scale".
        landmarks: the first so many training rows of a split span its SVR; with all of them it is
            exact.

    Attributes:
        fits: SVRs solved so far.
    """

    def __init__(
        self,
        features: np.ndarray,
        target: np.ndarray,
        splits: Sequence[FoldRows],
        normalisation: str,
        C: float,
        epsilon: float,
        gamma: float,
        landmarks: int,
        device: torch.device,
    ) -> None:
        self.width, self.gamma, self.fits = features.shape[1], gamma, 0
        self.training = max(len(split.training) for split in splits)
        self.landmarks = min(landmarks, self.training)
        held_out = max(len(split.held_out) for split in splits)
        self.spread = float(target.std()) or 1.0

        def tensor(values: object) -> Tensor:
            return torch.tensor(np.array(values), dtype=torch.float32, device=device)

        # Each split is its training rows and then its held-out rows, both padded with repeats.
        rows = [
            np.append(np.resize(split.training, self.training), np.resize(split.held_out, held_out))
            for split in splits
        ]
        self.weights = tensor(
            [s.repeats * (np.arange(self.training) < len(s.training)) for s in splits]
        )
        counted = tensor([np.arange(held_out) < len(split.held_out) for split in splits])
        self.shares = counted / counted.sum()
        self.target = tensor((target[rows] - target.mean()) / self.spread)
        self.cost, self.epsilon = tensor([C / self.spread]), epsilon / self.spread
        values = [
            fit_normaliser(tensor(features[split.training]), normalisation)(tensor(features[own])).T
            for split, own in zip(splits, rows, strict=True)
        ]
        self.values = torch.stack(values, dim=1)  # (features, splits, rows)
        shares = (self.weights / self.weights.sum(1, keepdim=True)).double()
        seen = self.values[..., : self.training].double()
        self.moments = torch.stack([(seen**power * shares).sum(-1) for power in (0, 1, 2)], dim=-1)
        self.values -= self.moments[..., 1:2]  # Distances lose fewer digits about the mean.
        self.batch = max(1, BATCH_VALUES[device.type] // (self.landmarks * self.target.numel()))

    def score(self, columns: Sequence[int]) -> Subset:
        """One subset from scratch."""
        rest = Subset(tuple(columns[:-1]), np.inf, None)
        return next(self.neighbours(rest, columns[-1:]))

    def neighbours(self, subset: Subset, columns: Sequence[int]) -> Iterator[Subset]:
        """`subset` with each of `columns` in turn added, or removed if it is there.

        They are solved a batch at a time, as they are asked for.
        """
        inside = self._index(subset.columns)
        values = self.values[inside].permute(1, 2, 0)
        norms = values.square().sum(-1)
        distances = norms[:, : self.landmarks, None] + norms[:, None]
        distances.baddbmm_(values[:, : self.landmarks], values.mT, alpha=-2)
        moments = self.moments[inside].sum(0)
        for start in range(0, len(columns), self.batch):
            batch = columns[start : start + self.batch]
            signs = [-1.0 if column in subset.columns else 1.0 for column in batch]
            kernels = self._kernels(distances, moments, self._index(batch), norms.new_tensor(signs))
            errors, states = self._solve(kernels, subset.state)
            for column, error, state in zip(batch, errors, states, strict=True):
                yield Subset(tuple(sorted({*subset.columns} ^ {column})), error, state)

    def _index(self, columns: Sequence[int]) -> Tensor:
        return torch.tensor(columns, dtype=torch.int64, device=self.values.device)

    def _kernels(self, distances: Tensor, moments: Tensor, batch: Tensor, signs: Tensor) -> Tensor:
        """Shape (batch * splits, landmarks, rows)."""
        count, total, squares = (moments + signs[:, None, None] * self.moments[batch]).unbind(-1)
        spread = (squares - total**2 / count).float()  # Features times variance.
        gamma = torch.where(spread > 1e-12, self.gamma / spread, 1.0)[..., None, None]
        column = self.values[batch]
        kernels = (column[..., : self.landmarks, None] - column[..., None, :]).square_()
        torch.addcmul(distances, kernels, signs[:, None, None, None], out=kernels)
        return kernels.mul_(-gamma).clamp_(LEAST_EXPONENT, 0).exp_().flatten(0, 1)

    def _solve(self, kernels: Tensor, state: Tensor | None) -> tuple[list[float], Tensor]:
        splits = len(self.target)
        batch = len(kernels) // splits
        self.fits += len(kernels)
        target = self.target.repeat(batch, 1)
        solution = solve(
            kernels[..., : self.training],
            kernels[..., : self.landmarks],
            target[:, : self.training],
            self.weights.repeat(batch, 1),
            self.cost,
            self.epsilon,
            COLD_ITERATIONS if state is None else WARM_ITERATIONS,
            None if state is None else state.repeat(batch, 1, 1),
        )
        predicted = solution.predict(kernels[..., self.training :])[:, 0]
        misses = (predicted - target[:, self.training :]).abs_().view(batch, splits, -1)
        errors = (misses * self.shares).sum((1, 2)).nan_to_num(torch.inf) * self.spread
        return errors.tolist(), solution.state.view(batch, splits, 1, -1)
