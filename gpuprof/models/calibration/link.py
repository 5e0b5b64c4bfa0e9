"""A rising curve from a system's mean score to the median label of voices that score so.

SVRs shrink toward the mean and their average shrinks further. Where labels fall into clusters, as
with children and adults, most estimates then land in the gap where nobody is.
"""

from dataclasses import dataclass

import numpy as np
from torch import Tensor

from gpuprof.models.calibration.curves import interpolate
from gpuprof.models.calibration.weights import rarity, speaker_weights
from gpuprof.models.folds import speaker_folds

KNOT_LEVELS = (0.02, 0.26, 0.5, 0.74, 0.98)
LEAST_SPEAKERS = 30
FOLDS = 5
LEAST_SLOPE = 0.2
"""So that different scores keep different estimates."""
ITERATIONS = 12
SMOOTHING = 0.1
"""Residuals below this fraction of the mean residual are weighted as squares."""


@dataclass(frozen=True)
class LinkCurve:
    """Adds `offsets`, interpolated between ascending `knots` and constant beyond them."""

    knots: list[float]
    offsets: list[float]

    def __call__(self, scores: Tensor) -> Tensor:
        return scores + interpolate(scores, self.knots, self.offsets)


def fit_link(
    scores: np.ndarray, truth: np.ndarray, speakers: np.ndarray, balance: float = 0.0
) -> LinkCurve | None:
    """From held-out scores. None unless it lowers the error by its standard error over speakers.

    Args:
        balance: the power of a label's rarity by which its errors count.
    """
    known = np.isfinite(scores) & np.isfinite(truth)
    scores, residuals = scores[known], (truth - scores)[known]
    names, speakers = np.unique(speakers[known], return_inverse=True)
    if len(names) < LEAST_SPEAKERS:
        return None
    knots = np.quantile(scores, KNOT_LEVELS).astype(np.float32)
    if not (np.diff(knots) > 0).all() or not residuals.any():
        return None
    weights = speaker_weights(speakers)
    if balance:
        weights *= rarity(truth[known], speakers) ** balance
    hats = np.stack([np.interp(scores, knots, peak) for peak in np.eye(len(knots))], axis=1)
    gains = np.abs(residuals)
    folds = speaker_folds(speakers, FOLDS, seed=0)
    for fold in range(FOLDS):
        own = folds == fold
        offsets = _median_offsets(knots, hats, residuals, weights * ~own)
        gains[own] -= np.abs(residuals - hats @ offsets)[own]
    gains = np.bincount(speakers, gains * weights)
    if gains.mean() <= gains.std() / np.sqrt(len(gains)):
        return None
    return LinkCurve(knots.tolist(), _median_offsets(knots, hats, residuals, weights).tolist())


def _median_offsets(
    knots: np.ndarray, hats: np.ndarray, residuals: np.ndarray, weights: np.ndarray
) -> np.ndarray:
    """Least absolute error by reweighted least squares; one speaker's worth pulls each to 0."""
    typical = np.abs(residuals).mean()
    offsets = np.zeros(len(knots))
    for _ in range(ITERATIONS):
        weighted = hats.T * weights / np.hypot(residuals - hats @ offsets, SMOOTHING * typical)
        offsets = np.linalg.solve(
            weighted @ hats + np.eye(len(knots)) / typical, weighted @ residuals
        )
    # The curve less its least slope must not fall: take the mean of its two envelopes.
    excess = offsets + (1 - LEAST_SLOPE) * knots
    rising = np.maximum.accumulate(excess) + np.minimum.accumulate(excess[::-1])[::-1]
    return rising / 2 - (1 - LEAST_SLOPE) * knots
