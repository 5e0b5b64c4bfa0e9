"""A kernel ridge regression for each stream, weighted by how well it does on held-out speakers."""

from dataclasses import replace
from itertools import pairwise
from typing import Any

import numpy as np
import torch

from gpuprof.conf.system import SystemSettings
from gpuprof.features.encoders.means import ENCODED
from gpuprof.models.calibration.weights import speaker_weights
from gpuprof.models.dataset import Dataset
from gpuprof.models.folds import even_order
from gpuprof.models.regressors.normalisation import Normaliser, fit_normaliser
from gpuprof.models.regressors.projection import FITTED_ROWS, WHOLE, Projection, fit_projection
from gpuprof.models.regressors.ridge import RidgeFit, RidgeFitter
from gpuprof.models.systems.children import divide_ages, weights_by_age
from gpuprof.models.systems.corpora import with_corpora
from gpuprof.models.systems.ensemble import Learnt, fit_ensemble, member_of
from gpuprof.models.systems.outputs import inner_folds
from gpuprof.models.systems.system import Member

WIDEST_CURVED = 1000
LEAST_LANDMARKS = 512
OTHER_GENDER_WEIGHT = 0.4
"""Voices of both genders age in partly the same ways, so each gender's model learns from both."""
DEGRADED_SHARE = 0.4
"""Of a recording's weight, what its degraded copies have together."""
EVEN_PULL_SPEAKERS = 5
"""Stream weights are drawn toward equal ones with the force of this many speakers."""


def streams(settings: SystemSettings) -> list[str]:
    return list(dict.fromkeys(settings.fusion.streams))


def fit(dataset: Dataset, settings: SystemSettings, device: torch.device, seed: int) -> Learnt:
    dataset = with_corpora(dataset)
    learner = FusionLearner(dataset, settings, device, seed)
    return fit_ensemble(divide_ages(dataset), [learner], settings, seed)


class FusionLearner:
    """Fits every stream, and their weights."""

    name = "fusion"

    def __init__(
        self, dataset: Dataset, settings: SystemSettings, device: torch.device, seed: int
    ) -> None:
        self.dataset, chosen = dataset, settings.fusion
        self.row_weights = _row_weights(dataset)
        self.folds = folds = inner_folds(dataset, settings.svr.folds, seed)
        order = even_order(dataset.groups, seed)
        landmarks = order[np.argsort(dataset.copy[order] > 0, kind="stable")][: chosen.landmarks]
        self.parts, self.fitters = _parts(dataset, settings), {}
        for name, (stream, columns) in self.parts.items():
            features = dataset.features[stream][:, columns]
            transform: Projection | Normaliser
            if stream in ENCODED:
                components = chosen.components // chosen.parts
                transform = fit_projection(dataset, stream, components, device, seed, columns)
            else:
                sample = torch.as_tensor(features[np.sort(order[:FITTED_ROWS])], device=device)
                transform = fit_normaliser(sample, "zscore")
            # A supervector's landmarks would be too large to store, and a linear fit does as well.
            width = dataset.features[stream].shape[1]
            kernel = "linear" if stream not in ENCODED and width > WIDEST_CURVED else "rbf"
            # Few columns need few landmarks.
            own = landmarks[: max(LEAST_LANDMARKS, 4 * width)]
            self.fitters[name] = RidgeFitter(features, transform, kernel, own, folds, device)
        self.fits: dict[str, tuple[list[str], list[RidgeFit], list[float]]] = {}

    def fit(self, output: str, target: np.ndarray, weights: np.ndarray) -> np.ndarray:
        weights = np.maximum(weights, OTHER_GENDER_WEIGHT) * weights_by_age(self.dataset, output)
        return self.fit_together(output, [output], target[:, None], weights)[:, 0]

    def fit_together(
        self, name: str, outputs: list[str], targets: np.ndarray, weights: np.ndarray
    ) -> np.ndarray:
        """Outputs that share their penalties and the streams' weights, shape (rows, outputs)."""
        weights, speakers = weights * self.row_weights, self.dataset.groups
        fits = [fitter.fit(targets, weights) for fitter in self.fitters.values()]
        scores = np.stack([fit.held_out for fit in fits], axis=2)
        self.fits[name] = outputs, fits, stream_shares(scores, targets, weights, speakers).tolist()
        held_out = np.empty(targets.shape)
        for fold in np.unique(self.folds):
            own = self.folds == fold
            held_out[own] = scores[own] @ stream_shares(scores, targets, weights * ~own, speakers)
        return held_out

    def finish(self) -> tuple[list[Member], dict[str, Any]]:
        members, choices = [], {name: dict[str, Any]() for name in self.fits}
        for at, (part, fitter) in enumerate(self.fitters.items()):
            weights: dict[str, float] = {}
            for name, (outputs, fits, shares) in self.fits.items():
                choices[name][part] = {"penalty": fits[at].penalty, "weight": shares[at]}
                weights |= dict.fromkeys(outputs, shares[at])
            regressor = fitter.regressor([fits[at] for _, fits, _ in self.fits.values()])
            stream, columns = self.parts[part]
            numbers = None if columns == WHOLE else np.r_[columns]
            member = member_of(part, {stream: numbers}, regressor, [*weights])
            members.append(replace(member, weights=[*weights.values()]))
        return members, choices


def _parts(dataset: Dataset, settings: SystemSettings) -> dict[str, tuple[str, slice]]:
    """The stream and the columns of each regression, by name.

    An encoder's lower layers tell a child from a woman best, and its upper ones an adult's age.
    """
    parts, count = {}, settings.fusion.parts
    for stream in streams(settings):
        if stream in ENCODED and count > 1:
            edges = np.arange(count + 1) * (dataset.features[stream].shape[1] // 2) // count
            for number, bounds in enumerate(pairwise(edges.tolist()), 1):
                parts[f"{stream} {number}"] = stream, slice(*bounds)
        else:
            parts[stream] = stream, WHOLE
    return parts


def _row_weights(dataset: Dataset) -> np.ndarray:
    """A speaker counts as the square root of their recordings, copies or no copies."""
    copies = dataset.copy.max()
    weights = np.sqrt(speaker_weights(dataset.groups) * (copies + 1))
    if copies:
        weights *= np.where(dataset.copy == 0, 1 - DEGRADED_SHARE, DEGRADED_SHARE / copies)
    return weights


def stream_shares(
    held_out: np.ndarray, targets: np.ndarray, weights: np.ndarray, speakers: np.ndarray
) -> np.ndarray:
    """Weights that sum to 1, by non-negative least squares on scores (rows, outputs, streams)."""
    from scipy.optimize import nnls

    even = np.full(held_out.shape[2], 1 / held_out.shape[2])
    columns = np.dstack([held_out, targets])
    used = np.isfinite(columns).all((1, 2)) & (weights > 0)
    if not used.any():
        return even
    columns, weights = columns[used], weights[used] / weights[used].sum()
    columns -= np.average(columns, axis=0, weights=weights)
    columns = (columns * np.sqrt(weights)[:, None, None]).reshape(-1, len(even) + 1)
    variance = np.square(columns[:, -1]).sum()
    pull = np.sqrt(EVEN_PULL_SPEAKERS / len(np.unique(speakers[used])) * variance / 10)
    design = np.vstack([columns[:, :-1], pull * np.eye(len(even))])
    shares = nnls(design, np.concatenate([columns[:, -1], pull * even]))[0]
    return shares / shares.sum() if shares.any() else even
