"""Conformal intervals, fitted on estimates for held-out speakers."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from gpuprof.models.calibration.curves import interpolate
from gpuprof.models.calibration.weights import speaker_weights, weighted_quantile

COVERAGE = 0.9
SPEAKERS_PER_KNOT = 60
MOST_KNOTS = 9
SHORT_SPEECH_SECONDS = (0.25, 0.5, 1.0, 2.0, 4.0)
"""Candidates for the duration at which error from too little speech equals all other error."""
LEAST_SPEECH_SECONDS = 0.1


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
