"""Kalluri et al. (2020): an SVR for each stream, trait and gender, and the mean of the streams."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import torch

from gpuprof.conf.system import SvrSettings, SystemSettings
from gpuprof.models.dataset import Dataset
from gpuprof.models.regressors.svr import SvrFit, SvrFitter
from gpuprof.models.systems.ensemble import (
    Columns,
    Learnt,
    fit_ensemble,
    gather,
    member_of,
    tube_of,
)
from gpuprof.models.systems.outputs import inner_folds
from gpuprof.models.systems.system import Member


class Recipe(NamedTuple):
    stream: str
    kernel: str
    column_prefix: str | None = None


RECIPES = {
    "fstats": Recipe("fstats", "linear"),
    "formants": Recipe("formants", "linear"),
    "harmonics": Recipe("harmonics", "poly"),
    "harmonic_frequencies": Recipe("harmonics", "poly", "harmonic_frequency_"),
    "harmonic_amplitudes": Recipe("harmonics", "poly", "harmonic_amplitude_"),
}

COMBINATIONS = {
    "comb-1": ["fstats", "formants", "harmonic_frequencies"],
    "comb-2": ["fstats", "formants", "harmonic_amplitudes"],
    "comb-3": ["fstats", "formants", "harmonics"],
}


@dataclass
class KalluriLearner:
    """An SVR for each output, all on one kernel matrix, which it holds only while it is fitting."""

    name: str
    dataset: Dataset
    folds: np.ndarray
    settings: SvrSettings
    device: torch.device
    seed: int
    fits: dict[str, SvrFit] = field(default_factory=dict)

    @property
    def inputs(self) -> Columns:
        stream, _, prefix = RECIPES[self.name]
        if prefix is None:
            return {stream: None}
        return {
            stream: np.flatnonzero([c.startswith(prefix) for c in self.dataset.columns[stream]])
        }

    @cached_property
    def fitter(self) -> SvrFitter:
        settings = replace(self.settings, C=None, epsilon=None), self.device, self.seed

        def make() -> SvrFitter:
            features, kernel = gather(self.dataset, self.inputs), RECIPES[self.name].kernel
            return SvrFitter(features, self.folds, *settings, kernel)

        return self.dataset.remembered(f"kernel of {self.name}", settings, make)

    def fit(self, output: str, target: np.ndarray, weights: np.ndarray) -> np.ndarray:
        epsilon = tube_of(output, self.settings.epsilon)
        self.fits[output] = self.fitter.fit(target, weights, self.settings.C, epsilon)
        return self.fits[output].held_out

    def finish(self) -> tuple[list[Member], dict[str, Any]]:
        regressor = self.fitter.regressor(list(self.fits.values()))
        choices = {output: {"C": fit.C} for output, fit in self.fits.items()}
        self.fits = {}
        del self.fitter
        return [member_of(self.name, self.inputs, regressor, list(choices))], choices


def streams(settings: SystemSettings) -> list[str]:
    return list(dict.fromkeys(RECIPES[name].stream for name in settings.members))


def fit(dataset: Dataset, settings: SystemSettings, device: torch.device, seed: int) -> Learnt:
    folds = inner_folds(dataset, settings.svr.folds, seed)
    learners = [
        KalluriLearner(name, dataset, folds, settings.svr, device, seed)
        for name in dict.fromkeys(settings.members)
    ]
    return fit_ensemble(dataset, learners, settings, seed)
