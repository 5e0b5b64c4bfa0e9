"""Feature selectors for scikit-learn: FFS-TBE (Jaid and Abdulhassan, 2023) and its three rivals.

Each takes the speaker of every row as `groups`, and accepts NaN.
"""

from collections import deque
from collections.abc import Iterable
from typing import Any

import numpy as np
import torch
from sklearn.base import BaseEstimator
from sklearn.feature_selection import SelectorMixin, mutual_info_regression
from sklearn.model_selection import check_cv
from sklearn.utils.validation import check_consistent_length, check_is_fitted, validate_data

from gpuprof.conf.streams import require
from gpuprof.conf.system import SelectionSettings
from gpuprof.dsp.precision import full_precision
from gpuprof.kernels.cards import usable_gpu
from gpuprof.models.folds import even_order, groups_by_labels, speaker_folds
from gpuprof.models.regressors.normalisation import fit_normaliser
from gpuprof.models.selection.subsets import EMPTY, FoldRows, Subset, SubsetScorer

LEAST_GAIN = 1e-4
"""In standard deviations of the target. A smaller fall in error may be the solver's noise."""
BACKWARD_SHARE = 0.2
"""Of the remaining features, that backward selection drops in one round."""


class Selector(SelectorMixin, BaseEstimator):
    """The settings that the selectors share. The SVR's defaults are scikit-learn's.

    Args:
        threshold: FFS-TBE tries a candidate whose error exceeds the best by at most this fraction.
        count: features that mutual information keeps, and the most that forward selection adds.
        cv: a number of folds by speaker, a scikit-learn splitter, or pairs of row numbers.
        normalisation: fitted on the training rows of each fold. `transform` does not apply it.
        gamma: a multiple of scikit-learn's "scale".
        rows: the most that one side of a fold uses, taken evenly from its speakers.
        landmarks: training rows that span each SVR; it is exact with all of them.

    Attributes:
        support_: whether each feature was selected.
        error_: for a wrapper, the mean absolute error of the selection in the folds. It is what
            was minimised, and so flatters.
        fits_: for a wrapper, the SVRs solved.
    """

    def __init__(
        self,
        *,
        threshold: float = SelectionSettings.threshold,
        count: int = SelectionSettings.count,
        cv: Any = SelectionSettings.folds,
        normalisation: str = "quantile",
        C: float = 1.0,
        epsilon: float = 0.1,
        gamma: float = 1.0,
        rows: int = SelectionSettings.rows,
        landmarks: int = SelectionSettings.landmarks,
        device: torch.device | str | None = None,
        random_state: int = 0,
    ) -> None:
        self.threshold = threshold
        self.count = count
        self.cv = cv
        self.normalisation = normalisation
        self.C = C
        self.epsilon = epsilon
        self.gamma = gamma
        self.rows = rows
        self.landmarks = landmarks
        self.device = device
        self.random_state = random_state

    def fit(self, X: Any, y: Any, groups: Any = None) -> "Selector":
        """Without `groups`, rows with the same target stay in one fold, as a speaker's would."""
        require(
            min(self.threshold, self.epsilon) >= 0
            and min(self.C, self.gamma) > 0
            and min(self.count, self.rows, self.landmarks) >= 1,
            "threshold and epsilon must be 0 or more, and C, gamma, count, rows and "
            "landmarks positive",
        )
        X, y = validate_data(
            self, X, y, ensure_all_finite=False, ensure_min_samples=2, y_numeric=True
        )
        y = y.astype(np.float64)
        if groups is None:
            groups = groups_by_labels(y[:, None], np.arange(len(y)))
        check_consistent_length(y, groups)
        # A constant column tells nothing, yet it could win by changing the scale of gamma.
        varies = np.fmax.reduce(X, axis=0) > np.fmin.reduce(X, axis=0)
        candidates = np.flatnonzero(varies | ~varies.any())
        chosen = self._select(X[:, candidates], y, np.asarray(groups))
        self.support_ = np.isin(np.arange(X.shape[1]), candidates[list(chosen)])
        return self

    @full_precision()
    def _select(self, X: np.ndarray, y: np.ndarray, groups: np.ndarray) -> Iterable[int]:
        """A wrapper's search over the errors of SVRs."""
        device = torch.device(self.device or usable_gpu() or "cpu")
        splits = self._splits(X, y, groups)
        scorer = SubsetScorer(
            X,
            y,
            splits,
            self.normalisation,
            self.C,
            self.epsilon,
            self.gamma,
            self.landmarks,
            device,
        )
        best = self._search(scorer, LEAST_GAIN * scorer.spread)
        self.error_, self.fits_ = best.error, scorer.fits
        return best.columns

    def _search(self, scorer: SubsetScorer, least_gain: float) -> Subset:
        raise NotImplementedError

    def _splits(self, X: np.ndarray, y: np.ndarray, groups: np.ndarray) -> list[FoldRows]:
        if isinstance(self.cv, int | np.integer):
            folds = speaker_folds(groups, max(int(self.cv), 1), self.random_state)
            require(bool(folds.any()), "selection needs at least two folds and two speakers")
            pairs = [(folds != fold, folds == fold) for fold in np.unique(folds)]
        else:
            pairs = list(check_cv(self.cv).split(X, y, groups))
        splits = []
        for pair in pairs:
            training, held_out = (np.arange(len(y))[side] for side in pair)
            samples = self._sample(training, groups), self._sample(held_out, groups)
            splits.append(FoldRows(*samples, repeats=len(training) / len(samples[0])))
        return splits

    def _sample(self, rows: np.ndarray, groups: np.ndarray) -> np.ndarray:
        return rows[even_order(groups[rows], self.random_state)[: self.rows]]

    def _get_support_mask(self) -> np.ndarray:
        check_is_fitted(self)
        return self.support_

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        tags.target_tags.required = True
        return tags


def _best(subsets: Iterable[Subset]) -> Subset:
    return min(subsets, key=lambda subset: subset.error, default=EMPTY)


class FFSTBE(Selector):
    """Forward feature selection with threshold-based backward elimination.

    Features are tried once, in order. A candidate enters when its error is within the threshold of
    the best; features then leave while that lowers the error; if nothing improved, the set goes
    back.
    """

    def _search(self, scorer: SubsetScorer, least_gain: float) -> Subset:
        best = scorer.score([0])
        waiting = deque(range(1, scorer.width))
        while waiting:
            for trial in scorer.neighbours(best, list(waiting)):
                candidate = waiting.popleft()
                if trial.error > best.error * (1 + self.threshold):
                    continue
                trial = self._eliminate(scorer, trial, candidate, best)
                if trial.error < best.error:  # Its error will be the bar: solve it in full.
                    trial = scorer.score(trial.columns)
                if trial.error < best.error - least_gain:
                    best = trial
                    break  # The rest of the batch was solved for the old set.
        return best

    @staticmethod
    def _eliminate(scorer: SubsetScorer, trial: Subset, candidate: int, before: Subset) -> Subset:
        """Stops where the best step is to drop the candidate, whose result is known."""
        while True:
            others = [column for column in trial.columns if column != candidate]
            smaller = _best(scorer.neighbours(trial, others))
            if smaller.error >= min(trial.error, before.error):
                return trial
            trial = smaller


class Forward(Selector):
    """Sequential forward selection: adds the best feature while that lowers the error."""

    def _search(self, scorer: SubsetScorer, least_gain: float) -> Subset:
        best = EMPTY
        while len(best.columns) < min(self.count, scorer.width):
            outside = [column for column in range(scorer.width) if column not in best.columns]
            larger = scorer.score(_best(scorer.neighbours(best, outside)).columns)
            if larger.error >= best.error - least_gain:
                break
            best = larger
        return best


class Backward(Selector):
    """Sequential backward selection, down to one feature; it keeps the best set on the way.

    Each round drops the fifth of the features that is missed least. Dropping one would take
    80,000 fits a fold for 400 features.
    """

    def _search(self, scorer: SubsetScorer, least_gain: float) -> Subset:
        path = [scorer.score(range(scorer.width))]
        while len(columns := path[-1].columns) > 1:
            errors = [smaller.error for smaller in scorer.neighbours(path[-1], columns)]
            dropped = max(1, int(BACKWARD_SHARE * len(columns)))
            kept = np.argsort(errors, kind="stable")[dropped:]
            path.append(scorer.score([columns[index] for index in kept]))
        return _best(path)


class MutualInformation(Selector):
    """The `count` features that share the most information with the target, each on its own."""

    def _select(self, X: np.ndarray, y: np.ndarray, groups: np.ndarray) -> Iterable[int]:
        rows = self._sample(np.arange(len(y)), groups)
        values = torch.tensor(X[rows], dtype=torch.float32)
        information = mutual_info_regression(
            fit_normaliser(values, self.normalisation)(values).numpy(),
            y[rows],
            n_neighbors=min(3, len(rows) - 1),
            random_state=self.random_state,
        )
        return np.argsort(-information, kind="stable")[: self.count]


SELECTORS = {
    "ffs_tbe": FFSTBE,
    "forward": Forward,
    "backward": Backward,
    "mutual_information": MutualInformation,
}
