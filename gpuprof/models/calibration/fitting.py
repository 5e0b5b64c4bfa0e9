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
SPEAKERS_PER_KNOT, MOST_KNOTS = 30, 12
BANDWIDTH = 0.3
"""Of the prior, in standard deviations of the label, for one speaker."""
USUAL_SPEAKERS = 15
"""A bell-shaped prior, and one spread for all values, count as this many speakers."""
USUAL_OWN_SHARE = 0.3
"""Of a score's variance, what differs between one speaker's recordings."""
PROVING_SPEAKERS = 100
"""Fewer can only widen the interval, and must: they flatter what was fitted to them."""


class Sample(NamedTuple):
    """One row a recording.

    Attributes:
        scores: shape (rows, scores); each rises with the label.
        spans: the width of the range that each label is the middle of.
    """

    scores: np.ndarray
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
    scores, labels, spans, speech, speakers = sample
    weights, points = speaker_weights(speakers), labels[:, None] + spans[:, None] * POINTS
    count = weights.sum()
    edges, prior = _prior(points, weights * rarity(labels, speakers) ** balance, count)

    knots = np.interp(
        np.linspace(0, CELLS, int(np.clip(count // SPEAKERS_PER_KNOT, 2, MOST_KNOTS))),
        np.arange(CELLS + 1),
        edges,
    )
    of_points, of_cells = _hats(points, knots), _hats((edges[1:] + edges[:-1]) / 2, knots)
    of_rows = of_points.mean(1)
    heights = _rising(of_rows, scores, weights)
    errors = scores - of_rows @ heights
    short_speech = _short_speech(errors, speech, speakers, weights)
    wide = widening(short_speech, torch.tensor(speech)).numpy()
    # Not knowing where in its range a label lies is no error of the score's.
    vague = (of_points - of_rows[:, None]) @ heights
    squares = errors[..., None] * errors[:, None]
    squares -= _plausible(vague.mT @ vague / len(POINTS), squares, weights)
    squares /= wide[:, None, None]
    near = of_rows.T * weights
    pooled = np.tensordot(near, squares, 1) + USUAL_SPEAKERS * np.average(squares, 0, weights)
    pooled /= (near.sum(1) + USUAL_SPEAKERS)[:, None, None]
    means = of_cells @ heights
    unsure = (count + len(knots)) / max(count - len(knots), 1)
    whitening = _whitening(unsure * np.tensordot(of_cells, pooled, 1), means, scores)

    reach = np.stack([np.minimum(scores.min(0), means[0]), np.maximum(scores.max(0), means[-1])])
    tensors = (torch.tensor(each).float() for each in (edges, prior, means, whitening, reach))
    fitted = Distribution(*tensors, short_speech, 0.0)  # type: ignore[call-arg]
    return replace(fitted, tail=_conformal_tail(fitted, sample, weights))


def _prior(points: np.ndarray, weights: np.ndarray, count: float) -> tuple[np.ndarray, np.ndarray]:
    """The cells' edges, which lie closer where more labels do, and their log probabilities."""
    from scipy.special import ndtr

    values, index = np.unique(points, return_inverse=True)
    shares = np.bincount(index.ravel(), weights.repeat(len(POINTS)))
    shares /= shares.sum()
    mean = shares @ values
    spread = max(np.sqrt(shares @ (values - mean) ** 2), 1e-3 * abs(mean)) or 1.0
    margin = spread * (BANDWIDTH + 8 / np.sqrt(count))
    first = max(values[0] - margin, 0 if values[0] >= 0 else -np.inf)
    even = np.linspace(first, values[-1] + margin, 8 * CELLS)
    # Gathered into bins first, so that a hundred thousand labels cost no more than a few.
    nearest = np.bincount(np.searchsorted(even, values), shares, len(even))
    centres = np.bincount(np.searchsorted(even, values), shares * values, len(even))
    centres, nearest = centres[nearest > 0] / nearest[nearest > 0], nearest[nearest > 0]
    seen = ndtr((even[:, None] - centres) / (spread * BANDWIDTH * count**-0.2)) @ nearest
    usual = ndtr((even - mean) / (spread * np.sqrt(1 + 8 / count)))
    flat = np.linspace(0, 1, len(even))
    under = count * seen + USUAL_SPEAKERS * usual + 0.1 * flat
    under = (under - under[0]) / (under[-1] - under[0])
    edges = np.interp(np.linspace(0, 2, CELLS + 1), under + flat, even)
    return edges, np.log(np.diff(np.interp(edges, even, under)))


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


def _plausible(vague: np.ndarray, squares: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Scaled down where it would explain more than half of the errors."""
    explained, whole = (weights @ np.trace(each, axis1=1, axis2=2) for each in (vague, squares))
    return vague * min(1, whole / (2 * explained or 1))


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


def _whitening(covariances: np.ndarray, means: np.ndarray, scores: np.ndarray) -> np.ndarray:
    """No spread is less than half a cell, so that estimates do not jump from one to the next."""
    least = np.abs(np.gradient(means, axis=0)) / 2 + 1e-4 * (scores.std(0) + np.abs(means)) + 1e-9
    values, axes = np.linalg.eigh(covariances)
    covariances = axes * values.clip(min=0)[:, None] @ axes.mT
    floor = least[..., None] ** 2 * np.eye(means.shape[1])
    return np.linalg.inv(np.linalg.cholesky(covariances + floor))


def _conformal_tail(fitted: Distribution, sample: Sample, weights: np.ndarray) -> float:
    given = sample.scores, sample.speech_duration, sample.labels[:, None]
    ranks = fitted.below(*(torch.tensor(each).float() for each in given))[:, 0].numpy()
    count = weights.sum()
    tail = 0.5 - weighted_quantile(np.abs(ranks - 0.5), weights, COVERAGE * (count + 1) / count)
    most = 0.25 if count >= PROVING_SPEAKERS else (1 - COVERAGE) / 2 / (1 + (16 / count) ** 2)
    return float(np.clip(tail, 1e-3, most))
