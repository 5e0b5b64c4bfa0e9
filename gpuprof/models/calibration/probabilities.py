"""Platt scaling, of two classes or of more, fitted on scores for held-out speakers."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from gpuprof.models.calibration.curves import number_rows
from gpuprof.models.calibration.weights import speaker_weights


@dataclass(frozen=True)
class Logistic:
    """The probability of the class for which a score is high."""

    slope: float
    intercept: float

    @classmethod
    def fit(cls, scores: np.ndarray, inside: np.ndarray, speakers: np.ndarray) -> "Logistic":
        """`inside` is 1, 0 or NaN."""
        both = Softmax.fit(np.stack([0 * scores, scores], 1), inside, speakers)
        return cls(both.slope, both.intercepts[1] - both.intercepts[0])

    def __call__(self, scores: Tensor) -> Tensor:
        return torch.sigmoid(self.slope * scores + self.intercept)


@dataclass(frozen=True)
class Softmax:
    """The probability of each class, from a score for each."""

    slope: float
    intercepts: list[float]

    @classmethod
    def fit(cls, scores: np.ndarray, labels: np.ndarray, speakers: np.ndarray) -> "Softmax":
        """Rows with NaN in `scores`, shape (rows, classes), or in the class number are left out.

        The slope is never negative. Holding a woman out leaves more men to learn from, so held-out
        scores of noise lean the wrong way, and turning them over would seem to be skill.
        """
        from scipy.optimize import minimize
        from scipy.special import log_softmax

        known, count = np.isfinite(scores.sum(1) + labels), scores.shape[1]
        if not known.any():
            return cls(0.0, [0.0] * count)
        labels, weights = labels[known].astype(int), speaker_weights(speakers[known])
        # Platt's targets: a few speakers who are all told apart do not prove certainty.
        doubt = 1 / (np.bincount(labels, weights)[labels, None] + 2)
        targets = np.where(labels[:, None] == np.arange(count), 1 - doubt, doubt / (count - 1))
        centres = scores[known].mean(0, dtype=np.float64)
        spread = (scores[known] - centres).std() or 1.0
        standard = (scores[known] - centres) / spread

        def loss(line: np.ndarray) -> tuple[float, np.ndarray]:
            logs = log_softmax(line[0] * standard + line[1:], axis=1)
            excess = weights[:, None] * (np.exp(logs) - targets)
            gradient = np.append((excess * standard).sum(), excess.sum(0))
            return -weights @ (targets * logs).sum(1), gradient

        bounds = [(0, None), *[(None, None)] * count]
        line = minimize(loss, np.zeros(1 + count), jac=True, bounds=bounds).x
        return cls(float(line[0] / spread), (line[1:] - line[0] * centres / spread).tolist())

    def __call__(self, scores: Tensor) -> Tensor:
        return (self.slope * scores + number_rows(scores.device, tuple(self.intercepts))).softmax(1)
