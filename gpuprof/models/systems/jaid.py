"""Jaid and Abdulhassan (2023): normalise, select features, and fit scikit-learn's default SVR."""

import logging
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
import torch

from gpuprof.conf.streams import require
from gpuprof.conf.system import SystemSettings, require_one_of
from gpuprof.features.groups import GROUPS, group_of
from gpuprof.models.dataset import Dataset
from gpuprof.models.regressors.svr import SvrFitter
from gpuprof.models.selection.selectors import SELECTORS
from gpuprof.models.systems.ensemble import Learnt, fit_ensemble, gather, member_of, tube_of
from gpuprof.models.systems.outputs import inner_folds
from gpuprof.models.systems.system import GENDER, Member

logger = logging.getLogger(__name__)

STREAMS = ("egemaps", "functionals", "voice")
LEAST_SPREAD = 2.0
SELECTING_FOLDS = 2


def streams(settings: SystemSettings) -> list[str]:
    for group in settings.groups:
        require_one_of("one of system.groups", group, GROUPS)
    return list(STREAMS)


def fit(
    dataset: Dataset,
    settings: SystemSettings,
    device: torch.device,
    seed: int,
    hold_out: bool = True,
    leak: Dataset | None = None,
) -> Learnt:
    """Args:
    hold_out: if false, held-out estimates of traits are NaN where they would cost a selection.
    leak: recordings on which selection scores its candidates, as in the paper's headline. Errors
        on them then flatter the system.
    """
    learner = JaidLearner(dataset, settings, device, seed, hold_out, leak)
    return fit_ensemble(dataset, [learner], settings, seed)


def default_svr(target: np.ndarray) -> tuple[float, float]:
    """scikit-learn's C of 1 and epsilon of 0.1, which suit years, centimetres and kilograms.

    A label that spreads over less than 2 or more than 20 of its units, such as a height in metres,
    gets them times a power of ten.
    """
    unit = 10 ** float(np.floor(np.log10((target.std() or LEAST_SPREAD) / LEAST_SPREAD)))
    return unit, unit / 10


@dataclass
class JaidLearner:
    """Each output has its own normalisation, features and SVR."""

    dataset: Dataset
    settings: SystemSettings
    device: torch.device
    seed: int
    hold_out: bool
    leak: Dataset | None
    name: str = "jaid"
    members: list[Member] = field(default_factory=list)
    choices: dict[str, Any] = field(default_factory=dict)

    @cached_property
    def candidates(self) -> list[tuple[str, int]]:
        """The stream and column number of each feature in the chosen groups."""
        groups = self.settings.groups
        candidates = [
            (stream, number)
            for stream in streams(self.settings)
            for number, column in enumerate(self.dataset.columns.get(stream, ()))
            if not groups or group_of(stream, column) in groups
        ]
        require(bool(candidates), f"no feature is in the groups {', '.join(groups or GROUPS)}")
        return candidates

    def _inputs(self, chosen: np.ndarray | range) -> dict[str, np.ndarray]:
        numbers: dict[str, list[int]] = {}
        for stream, number in (self.candidates[index] for index in chosen):
            numbers.setdefault(stream, []).append(number)
        return {stream: np.array(own) for stream, own in numbers.items()}

    def _all_features(self, dataset: Dataset) -> np.ndarray:
        return gather(dataset, self._inputs(range(len(self.candidates))))

    def fit(self, output: str, target: np.ndarray, weights: np.ndarray) -> np.ndarray:
        member, self.choices[output] = self._member(output, target, weights)
        self.members.append(member)
        kept = len(self.choices[output]["columns"])
        logger.info("%s: %d of %d features", output, kept, len(self.candidates))
        if self.hold_out or output == GENDER or not self._selects(output):
            return self._cross_validate(output, target, weights)
        return np.full(len(target), np.nan)

    def _cross_validate(self, output: str, target: np.ndarray, weights: np.ndarray) -> np.ndarray:
        """Selects afresh in each fold: features chosen on all speakers would flatter any fold."""
        if not self._selects(output):
            return self._unselected.fit(target, weights, *self._costs(output, target)).held_out
        folds = inner_folds(self.dataset, SELECTING_FOLDS, self.seed)
        held_out = np.full(len(target), np.nan)
        for fold in np.unique(folds):
            member, _ = self._member(output, target, weights * (folds != fold))
            features = self.dataset.subset(folds == fold).tensors(self.device)
            held_out[folds == fold] = member(features)[output].cpu().numpy()
        return held_out

    def _member(
        self, output: str, target: np.ndarray, weights: np.ndarray
    ) -> tuple[Member, dict[str, Any]]:
        used = np.isfinite(target) & (weights > 0)
        C, epsilon = self._costs(output, target)
        own = np.where(weights >= 0.5, target, np.nan)
        inputs = self._inputs(self._select(output, own, C, epsilon))
        fitter = self._fitter(gather(self.dataset, inputs)[used], folds=np.zeros(used.sum()))
        regressor = fitter.regressor([fitter.fit(target[used], weights[used], C, epsilon)])
        names = [self.dataset.columns[s][n] for s, numbers in inputs.items() for n in numbers]
        return member_of(self.name, inputs, regressor, [output]), {"C": C, "columns": names}

    def _costs(self, output: str, target: np.ndarray) -> tuple[float, float]:
        """C and epsilon."""
        C, epsilon = (1.0, 0.1) if output == GENDER else default_svr(target[np.isfinite(target)])
        svr = self.settings.svr
        given = tube_of(output, svr.epsilon)
        return svr.C or C, epsilon if given is None else given

    def _fitter(self, features: np.ndarray, folds: np.ndarray) -> SvrFitter:
        svr, normalisation = self.settings.svr, self.settings.normalisation
        return SvrFitter(features, folds, svr, self.device, self.seed, "rbf", normalisation)

    @cached_property
    def _unselected(self) -> SvrFitter:
        folds = inner_folds(self.dataset, self.settings.svr.folds, self.seed)
        return self._fitter(self._all_features(self.dataset), folds)

    def _selects(self, output: str) -> bool:
        selection = self.settings.selection
        return selection.method != "none" and (selection.gender or output != GENDER)

    def _select(self, output: str, target: np.ndarray, C: float, epsilon: float) -> np.ndarray:
        """Numbers among the candidates."""
        selection, known = self.settings.selection, np.isfinite(target)
        if not self._selects(output) or len(np.unique(self.dataset.groups[known])) < 2:
            return np.arange(len(self.candidates))
        features, speakers = self._all_features(self.dataset), self.dataset.groups
        cv: Any = selection.folds
        if self.leak is not None:
            features = np.vstack([features, self._all_features(self.leak)])
            speakers = np.append(speakers, self.leak.groups)
            target = np.append(target, _target_of(output, self.leak))
            training, known = known.sum(), np.isfinite(target)
            if known.sum() > training:
                cv = [np.split(np.arange(known.sum()), [training])]
        selector = SELECTORS[selection.method](
            threshold=selection.threshold,
            count=selection.count,
            cv=cv,
            normalisation=self.settings.normalisation,
            C=C,
            epsilon=epsilon,
            gamma=self.settings.svr.gamma,
            rows=selection.rows,
            landmarks=selection.landmarks,
            device=self.device,
            random_state=self.seed,
        )
        return selector.fit(features[known], target[known], speakers[known]).get_support(True)

    def finish(self) -> tuple[list[Member], dict[str, Any]]:
        return self.members, self.choices


def _target_of(output: str, dataset: Dataset) -> np.ndarray:
    """What `output` would be fitted to in another dataset; NaN for the rows that it would skip."""
    if output == GENDER:
        return 2 * dataset.female - 1
    trait, _, gender = output.rpartition("/")
    own = {"male": dataset.female == 0, "female": dataset.female == 1, "all": True}[gender]
    return np.where(own, dataset.traits[trait], np.nan)
