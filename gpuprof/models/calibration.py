"""Gender probabilities and conformal intervals, fitted on predictions for held-out speakers.

Both are frozen dataclasses of plain numbers: `asdict` stores one and `Class(**stored)` opens it.
Every speaker counts once, however many recordings they have.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from gpuprof.dsp.device import constant

COVERAGE = 0.9
SPEAKERS_PER_KNOT = 60
MOST_KNOTS = 9
SHORT_SPEECH_SECONDS = (0.25, 0.5, 1.0, 2.0, 4.0)
"""Candidates for the duration at which error from too little speech equals all other error."""
LEAST_SPEECH_SECONDS = 0.1
DENSITY_BINS = 64
DENSITY_WIDTH = 0.5
"""In standard deviations of the label: wide enough to bridge ages given in decades."""


def speaker_weights(speakers: np.ndarray) -> np.ndarray:
    """A weight for each row; those of one speaker sum to 1."""
    _, index, counts = np.unique(speakers, return_inverse=True, return_counts=True)
    return 1 / counts[index]


def rarity(labels: np.ndarray, speakers: np.ndarray) -> np.ndarray:
    """How rare each label is among speakers: the inverse of a smooth density, with mean 1."""
    weights = speaker_weights(speakers)
    counts, edges = np.histogram(labels, DENSITY_BINS, weights=weights)
    centres = (edges[1:] + edges[:-1]) / 2
    distances = (centres[:, None] - centres) / (DENSITY_WIDTH * labels.std() or 1.0)
    inverse = 1 / np.interp(labels, centres, np.exp(-(distances**2) / 2) @ counts)
    return inverse / np.average(inverse, weights=weights)


def weighted_quantile(values: np.ndarray, weights: np.ndarray, level: float) -> float:
    return float(np.quantile(values, min(level, 1.0), weights=weights, method="inverted_cdf"))


@dataclass(frozen=True)
class GenderCalibration:
    """Platt scaling of a score that is higher for female voices."""

    slope: float
    intercept: float

    @classmethod
    def fit(
        cls, scores: np.ndarray, female: np.ndarray, speakers: np.ndarray
    ) -> "GenderCalibration":
        """`female` is 1, 0 or NaN; rows with NaN in it or in `scores` are left out.

        The slope is never negative. Holding a woman out leaves more men to learn from, so held-out
        scores of noise lean the wrong way, and turning them over would seem to be skill.
        """
        from scipy.optimize import minimize
        from scipy.special import expit

        known = np.isfinite(scores) & np.isfinite(female)
        scores, female, weights = scores[known], female[known], speaker_weights(speakers[known])
        # Platt's targets: a few speakers who are all told apart do not prove certainty.
        females, males = weights @ female, weights @ (1 - female)
        targets = np.where(female == 1, (females + 1) / (females + 2), 1 / (males + 2))
        centre, spread = float(scores.mean()), float(scores.std()) or 1.0
        design = np.stack([(scores - centre) / spread, np.ones(len(scores))]).astype(np.float64)

        def loss(line: np.ndarray) -> tuple[float, np.ndarray]:
            odds = line @ design
            surprise = weights @ (np.logaddexp(0, odds) - targets * odds)
            return surprise, design @ (weights * (expit(odds) - targets))

        slope, intercept = minimize(loss, [0, 0], jac=True, bounds=[(0, None), (None, None)]).x
        return cls(float(slope / spread), float(intercept - slope * centre / spread))

    def __call__(self, scores: Tensor) -> Tensor:
        """The probability of `female`."""
        return torch.sigmoid(self.slope * scores + self.intercept)


@constant
def _table(*rows: tuple[float, ...]) -> np.ndarray:
    return np.array(rows, dtype=np.float64)


def interpolate(values: Tensor, knots: Sequence[float], heights: Sequence[float]) -> Tensor:
    """`np.interp` on any device, for strictly ascending knots."""
    at, height = _table(values.device, tuple(knots), tuple(heights))
    passed = ((values[..., None] - at[:-1]) / at.diff()).clamp(0, 1)
    return values * 0 + height[0] + (passed * height.diff()).sum(-1)


@dataclass(frozen=True)
class Interval:
    """An interval that holds the true value for `COVERAGE` of speakers like those it was fitted on.

    Its reach below and above an estimate follows the residuals of similar estimates, since a
    child's age is known far better than an adult's, and grows as speech gets shorter. One
    conformal factor then scales it to the coverage.

    Attributes:
        knots: estimates, ascending; `below` and `above` are the reach there for long speech.
        short_speech: seconds; the reach is multiplied by sqrt(1 + short_speech / speech).
        floor: 0 for a trait that was never negative.
    """

    knots: Sequence[float]
    below: Sequence[float]
    above: Sequence[float]
    short_speech: float
    floor: float | None

    @classmethod
    def fit(
        cls,
        estimates: np.ndarray,
        truth: np.ndarray,
        speech_duration: np.ndarray,
        speakers: np.ndarray,
    ) -> "Interval":
        """Rows with NaN in `estimates` or `truth` are left out.

        Fewer than nine speakers cannot prove the coverage, and get their widest residual.
        """
        known = np.isfinite(estimates) & np.isfinite(truth)
        estimates, truth = estimates[known].astype(np.float64), truth[known]
        weights = speaker_weights(speakers[known])
        speech = np.maximum(speech_duration[known], LEAST_SPEECH_SECONDS)
        fits = [
            _fit_reach(estimates, truth, weights, np.sqrt(1 + short / speech))
            for short in SHORT_SPEECH_SECONDS
        ]
        chosen = int(np.argmin([loss for loss, _ in fits]))
        knots, below, above = fits[chosen][1].tolist()
        floor = 0.0 if truth.min() >= 0 else None
        return cls(knots, below, above, SHORT_SPEECH_SECONDS[chosen], floor)

    def __call__(self, estimates: Tensor, speech_duration: Tensor) -> tuple[Tensor, Tensor]:
        """The low and high ends; `speech_duration` is in seconds."""
        widening = (1 + self.short_speech / speech_duration.clamp(min=LEAST_SPEECH_SECONDS)).sqrt()
        low = estimates - widening * interpolate(estimates, self.knots, self.below)
        high = estimates + widening * interpolate(estimates, self.knots, self.above)
        if self.floor is not None:
            low = torch.minimum(low.clamp(min=self.floor), estimates)
        return low, high


def _fit_reach(
    estimates: np.ndarray, truth: np.ndarray, weights: np.ndarray, widening: np.ndarray
) -> tuple[float, np.ndarray]:
    """Winkler's interval score, and the rows `knots`, `below` and `above`."""
    residuals = (truth - estimates) / widening
    speakers = weights.sum()
    count = int(np.clip(speakers // SPEAKERS_PER_KNOT, 1, MOST_KNOTS))
    levels = (np.arange(count) + 0.5) / count
    knots = np.unique([weighted_quantile(estimates, weights, level) for level in levels])
    tail = (1 - COVERAGE) / 2
    least = max(0.1 * weighted_quantile(np.abs(residuals), weights, COVERAGE), 1e-9)
    below, above = np.empty((2, len(knots)))
    for index, peak in enumerate(np.eye(len(knots))):
        near = weights * np.interp(estimates, knots, peak)
        below[index] = max(-weighted_quantile(residuals, near, tail), least)
        above[index] = max(weighted_quantile(residuals, near, 1 - tail), least)
    if count == 1:  # Too few speakers to tell one tail from the other.
        below = above = (below + above) / 2
    down, up = np.interp(estimates, knots, below), np.interp(estimates, knots, above)
    scores = np.maximum(-residuals / down, residuals / up)
    factor = weighted_quantile(scores, weights, COVERAGE * (speakers + 1) / speakers)
    missed = np.maximum(-residuals - factor * down, residuals - factor * up).clip(min=0)
    loss = np.average((factor * (down + up) + missed / tail) * widening, weights=weights)
    return float(loss), np.stack([knots, factor * below, factor * above])
