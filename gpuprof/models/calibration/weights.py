"""Weights by which every speaker counts once, however many recordings they have."""

from typing import NamedTuple

import numpy as np

DENSITY_BINS = 64
DENSITY_WIDTH = 0.5
"""In standard deviations of the label: wide enough to bridge ages given in decades."""


def speaker_weights(speakers: np.ndarray) -> np.ndarray:
    """A weight for each row; those of one speaker sum to 1."""
    _, index, counts = np.unique(speakers, return_inverse=True, return_counts=True)
    return 1 / counts[index]


def pooled(values: np.ndarray, weights: np.ndarray, speakers: np.ndarray) -> np.ndarray:
    """For each of the speakers, who are numbered, the mean of their finite values."""
    known = np.isfinite(values)
    sums = np.bincount(speakers, np.where(known, values, 0) * weights)
    with np.errstate(invalid="ignore"):
        return (sums / np.bincount(speakers, known * weights)).astype(np.float32)


class TraitRows(NamedTuple):
    """What recordings say of one trait, and the number of each one's speaker."""

    estimate: np.ndarray
    evidence: np.ndarray
    speech_duration: np.ndarray
    speakers: np.ndarray

    def as_one_recording(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The estimate, the evidence and the seconds of speech of each speaker."""
        estimate, evidence, seconds, speakers = self
        mean, *scores = (pooled(each, seconds, speakers) for each in (estimate, *evidence.T))
        return mean, np.stack(scores, 1), np.bincount(speakers, seconds)


def rarity(labels: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """How rare each label is: the inverse of a smooth density, with mean 1."""
    counts, edges = np.histogram(labels, DENSITY_BINS, weights=weights)
    centres = (edges[1:] + edges[:-1]) / 2
    distances = (centres[:, None] - centres) / (DENSITY_WIDTH * labels.std() or 1.0)
    inverse = 1 / np.interp(labels, centres, np.exp(-(distances**2) / 2) @ counts)
    return inverse / np.average(inverse, weights=weights)


def weighted_quantile(values: np.ndarray, weights: np.ndarray, level: float) -> float:
    return float(np.quantile(values, min(level, 1.0), weights=weights, method="inverted_cdf"))
