"""Fits a `Distribution` to the scores of held-out speakers, who each count once."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
import torch

from gpuprof.models.calibration.distribution import COVERAGE, Distribution, widening
from gpuprof.models.calibration.weights import rarity, speaker_weights, weighted_quantile
from gpuprof.units import Seconds

CELLS = 128
POINTS = np.linspace(-0.4, 0.4, 5)
"""Where in its range a label may lie."""
SPEAKERS_PER_KNOT, MOST_KNOTS = 20, 8
BANDWIDTH = 0.2
"""Of the prior, in standard deviations of the label, for one speaker."""
USUAL_SPEAKERS = 6
"""A bell-shaped prior, and one spread for all values, count as this many speakers."""
BORROWED_SPEAKERS = 3
"""Each corpus's fit also takes in all the others, as this many speakers."""
USUAL_OWN_SHARE = 0.3
"""Of a score's variance, what differs between one speaker's recordings."""
PROVING_SPEAKERS = 100
"""Fewer can only widen the interval, and must: they flatter what was fitted to them."""


class Sample(NamedTuple):
    """One row a recording.

    Attributes:
        scores: shape (rows, scores); each rises with the label.
        alike: how much the voice resembles each corpus, shape (rows, corpora); they sum to 1.
        spans: the width of the range that each label is the middle of.
    """

    scores: np.ndarray
    alike: np.ndarray
    labels: np.ndarray
    spans: np.ndarray
    speech_duration: np.ndarray
    speakers: np.ndarray

    def take(self, rows: np.ndarray) -> "Sample":
        return Sample(*(values[rows] for values in self))


def fit_distribution(sample: Sample, balance: float = 0.0) -> Distribution | None:
    """Rows with NaN are left out. `balance` is the power of a label's rarity in the prior."""
    sample = sample.take(np.isfinite(sample.scores.sum(1) + sample.labels))
    if not len(sample.labels):
        return None
    scores, alike, labels, spans, speech, speakers = sample
    weights, points = speaker_weights(speakers), labels[:, None] + spans[:, None] * POINTS
    shares = weights * (alike + (1 - alike) * min(1, BORROWED_SPEAKERS / weights.sum())).T
    even, under = _prior(points, weights, weights)
    edges, priors, curves = _steps(even, under, CELLS + 1), [], []
    for own in shares:
        under = _prior(points, own * rarity(labels, own) ** balance, weights)[1]
        priors.append(np.log(np.diff(np.interp(edges, even, under))))
        count = int(np.clip(own.sum() // SPEAKERS_PER_KNOT, 2, MOST_KNOTS))
        knots = _steps(*_prior(points, own, weights), count)
        curves.append(_Curve(scores, points, own, edges, knots))

    errors = sum(
        share[:, None] * curve.errors for share, curve in zip(alike.T, curves, strict=True)
    )
    short_speech = _short_speech(np.asarray(errors), speech, speakers, weights)
    wide = widening(short_speech, torch.tensor(speech)).numpy()
    means = np.array([curve.means for curve in curves])
    # No spread is less than half a cell, so that estimates do not jump from one to the next.
    least = np.abs(np.gradient(means, axis=1)) / 2 + 1e-4 * (scores.std(0) + np.abs(means)) + 1e-9
    spreads = np.sqrt(np.array([curve.variances(wide) for curve in curves]) + least**2)
    seen = np.vstack([scores, *means])
    reach = np.stack([seen.min(0), seen.max(0)])
    whole = shares @ ((spans == 0) & (labels % 1 == 0)) / shares.sum(1)
    parts = _tensor(edges), _tensor(np.array(priors)), _tensor(means), _tensor(spreads)
    fitted = Distribution(*parts, _tensor(reach), short_speech, tail=0.0, whole=_tensor(whole))
    return replace(fitted, tail=_conformal_tail(fitted, sample, weights))


def _tensor(values: np.ndarray) -> torch.Tensor:
    return torch.tensor(values, dtype=torch.float32)


def _prior(
    points: np.ndarray, weights: np.ndarray, everyone: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Even steps over the range that `everyone` gives, and the probability of lying under each."""
    from scipy.special import ndtr

    def moments(weights: np.ndarray) -> tuple[float, float]:
        mean = np.average(points.mean(1), weights=weights)
        variance = np.average(np.square(points - mean).mean(1), weights=weights)
        return mean, max(np.sqrt(variance), 1e-3 * abs(mean)) or 1.0

    margin = moments(everyone)[1] * (BANDWIDTH + 8 / np.sqrt(everyone.sum()))
    first = max(points.min() - margin, 0 if points.min() >= 0 else -np.inf)
    even = np.linspace(first, points.max() + margin, 4 * CELLS)
    (mean, spread), count = moments(weights), weights.sum()
    nearest = np.searchsorted(even, points.ravel() - (even[1] - even[0]) / 2)
    speakers = np.bincount(nearest, weights.repeat(len(POINTS)), len(even)) / len(POINTS)
    seen = ndtr((even[:, None] - even[speakers > 0]) / (spread * BANDWIDTH * count**-0.2))
    usual = ndtr((even - mean) / (spread * np.sqrt(1 + 8 / count)))
    anywhere = np.linspace(0, 0.1, len(even))
    under = seen @ speakers[speakers > 0] + USUAL_SPEAKERS * usual + anywhere
    return even, (under - under[0]) / (under[-1] - under[0])


def _steps(even: np.ndarray, under: np.ndarray, count: int) -> np.ndarray:
    """Values from end to end of a `_prior`, which lie closer where more labels do."""
    return np.interp(np.linspace(0, 2, count), under + np.linspace(0, 1, len(even)), even)


class _Curve:
    """The scores that each cell leads to, straight between knots."""

    def __init__(
        self,
        scores: np.ndarray,
        points: np.ndarray,
        weights: np.ndarray,
        edges: np.ndarray,
        knots: np.ndarray,
    ) -> None:
        of_points, self.of_cells = _hats(points, knots), _hats((edges[1:] + edges[:-1]) / 2, knots)
        self.weights, self.of_rows = weights, of_points.mean(1)
        heights = _rising(self.of_rows, scores, weights)
        self.means, self.errors = self.of_cells @ heights, scores - self.of_rows @ heights
        self.within_range = (of_points - self.of_rows[:, None]) @ heights

    def variances(self, wide: np.ndarray) -> np.ndarray:
        """For endless speech, given each row's `widening`; shape (cells, scores)."""
        # Not knowing where in its range a label lies is no error of the score's.
        squares, vague = np.square(self.errors), np.square(self.within_range).mean(1)
        explained, whole = (self.weights @ each.sum(1) for each in (vague, squares))
        squares = (squares - vague * min(1, whole / (2 * explained or 1))) / wide[:, None]
        near, usual = self.of_rows.T * self.weights, np.average(squares, 0, self.weights)
        at_knots = (near @ squares + USUAL_SPEAKERS * usual) / (
            near.sum(1, keepdims=True) + USUAL_SPEAKERS
        )
        count, knots = self.weights.sum(), len(near)
        return (self.of_cells @ at_knots).clip(min=0) * (count + knots) / max(count - knots, 1)


def _hats(values: np.ndarray, knots: np.ndarray) -> np.ndarray:
    """The weights of linear interpolation, shape (..., knots)."""
    return np.stack([np.interp(values, knots, peak) for peak in np.eye(len(knots))], -1)


def _rising(hats: np.ndarray, scores: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """The heights at the knots of curves that never fall, shape (knots, scores).

    Held-out scores of noise lean the wrong way, and turning them over would seem to be skill.
    """
    from scipy.optimize import nnls

    steps = hats[:, ::-1].cumsum(1)[:, -2::-1]
    centre, middle = np.average(steps, 0, weights), np.average(scores, 0, weights)
    root = np.sqrt(weights)[:, None]
    design, targets = (steps - centre) * root, (scores - middle) * root
    # Where there are no labels, the curve goes on as it was.
    bends = 0.1 * np.diff(np.eye(steps.shape[1]), axis=0)
    rises = np.array(
        [nnls(np.vstack([design, bends]), np.pad(each, (0, len(bends))))[0] for each in targets.T]
    ).T
    return middle - centre @ rises + np.vstack([0 * middle, rises.cumsum(0)])


def _short_speech(
    errors: np.ndarray, speech: np.ndarray, speakers: np.ndarray, weights: np.ndarray
) -> Seconds:
    """From how much the recordings of one speaker differ."""
    index = np.unique(speakers, return_inverse=True)[1]
    errors = errors / (errors.std(0) + 1e-12)
    own = errors - np.array([np.bincount(index, each * weights) for each in errors.T]).T[index]
    within = weights @ np.square(own).mean(1) + 2 * USUAL_OWN_SHARE
    share = np.clip(within / (weights @ (1 - weights) + 2), 0.05, 0.7)
    return float(max(np.median(speech), 1.0) * share / (1 - share))


def _conformal_tail(fitted: Distribution, sample: Sample, weights: np.ndarray) -> float:
    given = np.hstack([sample.scores, sample.alike]), sample.speech_duration, sample.labels[:, None]
    ranks = fitted.below(*map(_tensor, given))[:, 0].numpy()
    count = weights.sum()
    tail = 0.5 - weighted_quantile(np.abs(ranks - 0.5), weights, COVERAGE * (count + 1) / count)
    most = 0.25 if count >= PROVING_SPEAKERS else (1 - COVERAGE) / 2 / (1 + (16 / count) ** 2)
    return float(np.clip(tail, 1e-3, most))
