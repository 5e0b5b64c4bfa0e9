"""Tells which voices are unlike those that a model was trained on."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from gpuprof.models.calibration.weights import speaker_weights, weighted_quantile
from gpuprof.models.dataset import Dataset
from gpuprof.models.folds import even_order, speaker_folds
from gpuprof.models.regressors.projection import Projection, fit_projection

LEAST_SPEAKERS = 12
COMPONENTS = 24
EXAMPLES = 768
HELD_OUT_ROWS = 4000
FLAGGED = 0.01
"""The share of new speakers like the training data who are flagged all the same."""
LEAST_THRESHOLD = 3.0
"""Standard deviations. A few held-out speakers say little about the rarest 1%."""


@dataclass(frozen=True)
class Neighbours:
    """The log distance to the nearest of some training recordings, in one stream."""

    projection: Projection
    examples: Tensor

    def __call__(self, values: Tensor) -> Tensor:
        distances = torch.cdist(self.projection(values), self.examples.float())
        return distances.amin(1).clamp(min=1e-3).log()


@dataclass(frozen=True)
class Novelty:
    """Flags a recording whose standardised distance passes `threshold` in any stream."""

    streams: dict[str, Neighbours]
    centre: Tensor
    spread: Tensor
    threshold: float

    def __call__(self, features: Mapping[str, Tensor]) -> Tensor:
        scores = (_distances(self.streams, features) - self.centre) / self.spread
        return scores.amax(1) > self.threshold


def _distances(streams: Mapping[str, Neighbours], features: Mapping[str, Tensor]) -> Tensor:
    return torch.stack([neighbours(features[name]) for name, neighbours in streams.items()], 1)


def fit_novelty(dataset: Dataset, device: torch.device, seed: int) -> Novelty | None:
    """Two thirds of the speakers give the examples, and the others the threshold."""
    if len(np.unique(dataset.groups)) < LEAST_SPEAKERS:
        return None
    order = even_order(dataset.groups, seed)
    apart = speaker_folds(dataset.groups, 3, seed)[order] == 0
    known = dataset.subset(order[~apart][: 4 * EXAMPLES])
    held_out = dataset.subset(order[apart][:HELD_OUT_ROWS])
    streams = {}
    for name, examples in known.subset(np.arange(len(known)) < EXAMPLES).tensors(device).items():
        projection = fit_projection(known, name, COMPONENTS, device, seed)
        streams[name] = Neighbours(projection, projection(examples).half())
    distances = _distances(streams, held_out.tensors(device))
    centre, spread = distances.mean(0), distances.std(0).clamp(min=1e-3)
    scores = ((distances - centre) / spread).amax(1).cpu().numpy()
    threshold = weighted_quantile(scores, speaker_weights(held_out.groups), 1 - FLAGGED)
    return Novelty(streams, centre, spread, max(threshold, LEAST_THRESHOLD))
