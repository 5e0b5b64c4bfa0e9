"""Fitting SVRs: one kernel matrix for a set of features, and any number of targets on it."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np
import torch
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

from gpuprof.conf.system import SvrSettings
from gpuprof.models.folds import choose_apart
from gpuprof.models.regressors.backends import choose_backend, fit_exact
from gpuprof.models.regressors.batched_svr import solve, solve_feature_folds, solve_folds
from gpuprof.models.regressors.factors import blocks, nystrom
from gpuprof.models.regressors.normalisation import fit_normaliser
from gpuprof.models.regressors.regressor import KernelFunction, Regressor

COSTS = (0.03, 0.1, 0.3, 1.0, 3.0)
"""The values of C that folds choose from, in standard deviations of the target."""
EPSILON = 0.1
"""The tube's default half-width, in standard deviations of the target."""
EXACT_FOLD_ROWS = 2048
FOLD_LANDMARKS = 1024
"""Folds of more rows than `EXACT_FOLD_ROWS` are solved on this many landmarks."""
FOLD_ITERATIONS = 15
FINAL_ITERATIONS = 50
STRIP_ROWS = 256


class SvrFit:
    """One SVR. Its folds run when they are first needed.

    Attributes:
        target: standardised, as are `costs` and `tube`.
    """

    def __init__(
        self,
        fitter: "SvrFitter",
        target: np.ndarray,
        weights: np.ndarray,
        C: float | None,
        epsilon: float | None,
    ) -> None:
        self.fitter, self.weights = fitter, weights
        self.used = np.flatnonzero(weights)
        self.centre, self.spread = target[self.used].mean(), target[self.used].std() or 1.0
        self.target = (target[self.used] - self.centre) / self.spread
        self.costs = COSTS if C is None else (C / self.spread,)
        self.tube = EPSILON if epsilon is None else epsilon / self.spread

    @cached_property
    def _validated(self) -> tuple[int, np.ndarray]:
        """The best cost's number, and the held-out predictions."""
        predictions = self.fitter.validate(self)
        misses = np.zeros_like(predictions)
        misses[:, self.used] = np.abs(predictions[:, self.used] - self.target)
        best, apart = choose_apart(self.weights * misses, self.fitter.folds)
        return best, self.centre + self.spread * np.choose(apart, predictions)

    @property
    def cost(self) -> float:
        return self.costs[0 if len(self.costs) == 1 else self._validated[0]]

    @property
    def C(self) -> float:
        return float(self.cost * self.spread)

    @property
    def held_out(self) -> np.ndarray:
        """For every row, labelled or not, the prediction of an SVR that did not see its fold.

        NaN if only one fold has labels.
        """
        return self._validated[1]

    def solve(self) -> tuple[np.ndarray, float]:
        """The coefficient of each of the fitter's basis rows, and the intercept."""
        duals, intercept = self.fitter.train(self, self.cost)
        return self.spread * duals, float(self.centre + self.spread * intercept)


class SvrFitter:
    """Fits exactly up to `settings.exact_rows` rows, and on a sample of landmarks beyond.

    Args:
        features: float32, shape (rows, width); NaN where missing.
        folds: the fold of each row.
        kernel: used unless the settings name one.
    """

    def __init__(
        self,
        features: np.ndarray,
        folds: np.ndarray,
        settings: SvrSettings,
        device: torch.device,
        seed: int,
        kernel: str = "rbf",
        normalisation: str = "zscore",
    ) -> None:
        self.folds, self.settings, self.device = folds, settings, device
        self.backend = choose_backend(settings.backend, device)
        self.exact = len(features) <= settings.exact_rows
        self.order = np.random.default_rng(seed).permutation(len(features))
        kernel = settings.kernel or kernel
        # This many rows span the kernel: for a linear one twice its width is ample.
        self.rank = 2 * features.shape[1] if kernel == "linear" else len(features)
        # The basis: the rows that may become support vectors.
        landmarks = min(settings.landmarks, max(self.rank, FOLD_LANDMARKS))
        self.basis = np.sort(self.order if self.exact else self.order[:landmarks])
        sample = self._tensor(features if self.exact else features[self.basis])
        self.normaliser = fit_normaliser(sample, normalisation)
        self.support = self.normaliser(sample)
        gamma = settings.gamma * scale_gamma(self.support)
        self.kernel = KernelFunction(kernel, gamma, settings.degree, float(self.support.mean()))
        self.gram = self._against_basis(features)

    def _tensor(self, values: np.ndarray) -> Tensor:
        return torch.as_tensor(values, dtype=torch.float32, device=self.device)

    def _against_basis(self, features: np.ndarray) -> Tensor:
        """Kernel values, shape (basis, rows). Wide features reach the device a block at a time."""
        gram = self.support.new_empty(len(self.basis), len(features))
        if self.exact:  # The matrix is symmetric, so half of it is enough to compute.
            for start in range(0, len(gram), STRIP_ROWS):
                strip = slice(start, start + STRIP_ROWS)
                values = self.kernel(self.support[start:], self.support[strip])
                gram[start:, strip], gram[strip, start:] = values, values.T
            return gram
        for block in blocks(len(features), max(self.support.shape)):
            values = self.normaliser(self._tensor(features[block]))
            gram[:, block] = self.kernel(self.support, values)
        return gram

    def fit(
        self,
        target: np.ndarray,
        weights: np.ndarray | None = None,
        C: float | None = None,
        epsilon: float | None = None,
    ) -> SvrFit:
        """Learns from the rows with a finite target and a positive weight; one is enough.

        Args:
            C, epsilon: by default those of the settings. With no C, the folds choose one.
        """
        weights = np.where(np.isfinite(target), 1.0 if weights is None else weights, 0.0)
        settings = self.settings
        epsilon = settings.epsilon if epsilon is None else epsilon
        return SvrFit(self, target, weights, C or settings.C, epsilon)

    def train(self, fit: SvrFit, cost: float) -> tuple[np.ndarray, float]:
        """The coefficients and intercept for the standardised target."""
        used, weights = fit.used, fit.weights[fit.used]
        if self.exact:
            duals = np.zeros(len(self.basis))
            duals[used], intercept = fit_exact(
                self.gram, used, fit.target, weights, cost, fit.tube, self.backend
            )
            return duals, intercept
        design, mixing = self._orthonormal(np.arange(len(self.basis)), used)
        penalty = torch.eye(len(mixing), device=self.device)[None]
        target, shares, costs = map(
            self._tensor, (fit.target[None], weights[None], np.array([cost]))
        )
        solution = solve(design.T[None], penalty, target, shares, costs, fit.tube, FINAL_ITERATIONS)
        coefficients = mixing @ solution.coefficients[0, 0].double()
        return coefficients.cpu().numpy(), float(solution.intercepts)

    def validate(self, fit: SvrFit) -> np.ndarray:
        """Predictions from the other folds for each cost, shape (costs, rows)."""
        used, rows = fit.used, np.arange(len(self.folds))
        folds, held_out = np.unique(self.folds), np.full((len(fit.costs), len(rows)), np.nan)
        if not np.ptp(self.folds[used]):
            return held_out
        if np.ptp(fit.target) <= 2 * fit.tube:  # A constant fits the tube, as it will in the end.
            return np.full_like(held_out, (fit.target.min() + fit.target.max()) / 2)
        left_out = [torch.as_tensor(np.flatnonzero(self.folds[used] == fold)) for fold in folds]
        problem = (
            self._tensor(fit.target),
            self._tensor(fit.weights[used]),
            pad_sequence(left_out, batch_first=True, padding_value=-1).to(self.device),
            self._tensor(np.array(fit.costs)),
        )
        if self.exact and len(used) <= min(self.rank, EXACT_FOLD_ROWS):
            solution = solve_folds(self._gram(used, used), *problem, fit.tube, FOLD_ITERATIONS)
            predictions = solution.predict(self.gram[used])
        else:
            # Unused rows would add nothing to the span of an exact solution.
            candidates = self.order[np.isin(self.order, used if self.exact else self.basis)]
            chosen = np.sort(candidates[: min(self.rank, FOLD_LANDMARKS)])
            design, _ = self._orthonormal(np.searchsorted(self.basis, chosen), rows)
            training = design if len(used) == len(rows) else design[used]
            solution = solve_feature_folds(training, *problem, fit.tube, FOLD_ITERATIONS)
            predictions = solution.predict(design.T)
        for fold, values in zip(folds, predictions, strict=True):
            held_out[:, self.folds == fold] = values.cpu().numpy()[:, self.folds == fold]
        return held_out

    def _gram(self, basis: np.ndarray, rows: np.ndarray) -> Tensor:
        """Part of the kernel matrix, by ascending positions in the basis and the rows."""
        gram = self.gram
        for axis, kept in enumerate((basis, rows)):
            if len(kept) < gram.shape[axis]:
                gram = gram.index_select(axis, torch.as_tensor(kept, device=self.device))
        return gram

    def _orthonormal(self, landmarks: np.ndarray, rows: np.ndarray) -> tuple[Tensor, Tensor]:
        """Nystrom's features, shape (rows, landmarks), and what `nystrom` returns.

        Args:
            landmarks: positions in the basis.
        """
        among = self._gram(landmarks, self.basis[landmarks])
        # The kernel was rounded to float32, which a matrix of low rank does not survive.
        jitter = torch.finfo(torch.float32).eps * (2 * float(among.trace()) + 1)
        design = self.gram.new_empty(len(rows), len(landmarks))
        mixing = nystrom(among, jitter, lambda block: self._gram(landmarks, rows[block]).T, design)
        return design, mixing

    def regressor(self, fits: Sequence[SvrFit]) -> Regressor:
        """The fits as one predictor, with an output for each."""
        columns, constants = zip(*(fit.solve() for fit in fits), strict=True)
        duals, intercepts = np.stack(columns, axis=1), self._tensor(np.array(constants))
        if self.kernel.name == "linear":
            weights = self.support.T @ self._tensor(self.kernel.gamma * duals)
            return Regressor(self.normaliser, self.kernel, None, weights, intercepts)
        kept = np.flatnonzero(duals.any(axis=1))
        coefficients = self._tensor(duals[kept])
        return Regressor(self.normaliser, self.kernel, self.support[kept], coefficients, intercepts)


def scale_gamma(values: Tensor) -> float:
    """What scikit-learn calls `gamma="scale"`."""
    variance = float(values.var(correction=0))
    return 1 / (values.shape[1] * variance) if variance > 0 else 1.0
