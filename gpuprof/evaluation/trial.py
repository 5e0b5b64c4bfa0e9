"""One fold: fits any variant of a system on its training speakers, and extracts and fits once."""

from collections.abc import Callable, Sequence
from contextlib import nullcontext
from dataclasses import replace
from functools import cached_property
from typing import NamedTuple, TypeVar

import numpy as np
import pyarrow as pa
import torch
from torch import Tensor

from gpuprof.conf.schema import Config
from gpuprof.conf.system import SystemSettings
from gpuprof.corpus.splits import Sides
from gpuprof.dsp.device import to_host
from gpuprof.engine.cache import cached_collect
from gpuprof.engine.devices.choice import resolve_device
from gpuprof.engine.workers.step import Transform
from gpuprof.evaluation.estimates import Estimates
from gpuprof.features.extractor import Extractor
from gpuprof.kernels.threads import single_threaded_pool
from gpuprof.models.dataset import Dataset
from gpuprof.models.system import System
from gpuprof.models.systems import fit_system, streams_of
from gpuprof.training.fit import prepare, to_dataset

Task = TypeVar("Task")

ROWS_AT_ONCE = 2048
ROWS_ON_ONE_CORE = 1000
ROWS_IN_THREADS = 13_000
"""Rows of all the fits that run at once: two of TIMIT's size."""


class Fitted(NamedTuple):
    extractor: Extractor
    system: System


class Trial:
    """Args:
    stored: a model to test, in place of the one that `config.system` would give.
    """

    def __init__(
        self, recordings: pa.Table, fold: Sides, config: Config, stored: Fitted | None = None
    ) -> None:
        self.recordings, self.fold, self.config, self.stored = recordings, fold, config, stored
        self.device = resolve_device(config.device)
        self._training: list[tuple[int, Extractor, Dataset]] = []
        self._tests: dict[Extractor, Dataset] = {}
        self._fits: dict[str, Fitted] = {}

    @property
    def main(self) -> Fitted:
        return self.stored or self.fit(self.config.system)

    def training(self, settings: SystemSettings) -> tuple[Extractor, Dataset]:
        """The system's streams, with a UBM of the training speakers alone, and their values."""
        for augment, extractor, dataset in self._training:
            if augment == settings.augment and set(streams_of(settings)) <= set(extractor.streams):
                return extractor, dataset
        prepared = prepare(
            self.recordings.take(self.fold.train), replace(self.config, system=settings)
        )
        self._training.append((settings.augment, *prepared))
        return prepared

    def fit(self, settings: SystemSettings) -> Fitted:
        if repr(settings) not in self._fits:
            extractor, dataset = self.training(settings)
            self._fits[repr(settings)] = Fitted(extractor, self.learn(dataset, settings))
        return self._fits[repr(settings)]

    def learn(
        self, dataset: Dataset, settings: SystemSettings, fit: Callable[..., System] = fit_system
    ) -> System:
        """A small fit keeps to one core: more would only wait for each other on a busy machine,
        and would round differently from the same fit in a sweep."""
        arguments = (dataset, settings, self.device, self.config.seed)
        if len(dataset) > ROWS_ON_ONE_CORE or torch.get_num_threads() == 1:
            return fit(*arguments)
        with single_threaded_pool(1) as pool:
            return pool.submit(fit, *arguments).result()

    def compare(self, variants: dict[str, SystemSettings]) -> dict[str, Estimates]:
        """Fits the variants, a core each where memory allows, and tests them."""
        for settings in variants.values():
            self.training(settings)
        waiting = [settings for settings in variants.values() if repr(settings) not in self._fits]
        side_by_side(self.fit, waiting, len(self.fold.train), self.config)
        return {name: self.estimate(self.fit(settings)) for name, settings in variants.items()}

    def test_set(self, extractor: Extractor) -> Dataset:
        if extractor not in self._tests:
            self._tests[extractor] = self.extract(self.fold.test, extractor)
        return self._tests[extractor]

    def extract(
        self, rows: np.ndarray, extractor: Extractor, crop: Transform | None = None
    ) -> Dataset:
        """The usable ones of these rows. A crop is never too short."""
        chosen = self.recordings.take(rows)
        config = replace(self.config, min_speech=0.0) if crop else self.config
        return to_dataset(chosen, *cached_collect(chosen, extractor, config, crop), extractor)

    def estimate(self, fitted: Fitted, dataset: Dataset | None = None) -> Estimates:
        """What a system says of a dataset, by default the test set."""
        dataset = self.test_set(fitted.extractor) if dataset is None else dataset
        system, rows = fitted.system, self.rows_of(dataset)
        blank = np.full(len(self.recordings), np.nan)
        blind, told = ({trait: blank.copy() for trait in system.traits} for _ in range(2))
        estimates = Estimates(blank, blind, told, _features_kept(system))
        for start in range(0, len(rows), ROWS_AT_ONCE):
            block = slice(start, start + ROWS_AT_ONCE)
            features = {name: self._tensor(v[block]) for name, v in dataset.features.items()}
            scores = [member(features) for member in system.members]
            for female, results in ((None, blind), (self._tensor(dataset.female[block]), told)):
                probability, traits = system.combine(scores, female)
                for trait, values in traits.items():
                    results[trait][rows[block]] = to_host(values)
            estimates.female[rows[block]] = to_host(probability)
        return estimates

    def rows_of(self, dataset: Dataset) -> np.ndarray:
        """Where in the corpus each of a dataset's rows is."""
        return np.array([self._row_of_id[name] for name in dataset.rows["id"].to_pylist()], int)

    @cached_property
    def _row_of_id(self) -> dict[str, int]:
        return {name: row for row, name in enumerate(self.recordings["id"].to_pylist())}

    def _tensor(self, values: np.ndarray) -> Tensor:
        return torch.as_tensor(values).to(self.device)


def side_by_side(
    work: Callable[[Task], object], tasks: Sequence[Task], rows: int, config: Config
) -> None:
    """Runs fits of about `rows` rows each. One fit alone keeps few cores busy."""
    cores = config.workers or torch.get_num_threads()
    workers = min(cores, len(tasks), ROWS_IN_THREADS // max(1, rows))
    with single_threaded_pool(workers) if workers > 1 else nullcontext() as pool:
        list((pool.map if pool else map)(work, tasks))


def _features_kept(system: System) -> dict[str, dict[str, list[int]]]:
    """For systems whose outputs each have one member, as those that select features do."""
    kept: dict[str, dict[str, list[int]]] = {}
    if len(system.member_names) > 1:
        return kept
    for member in system.members:
        columns = [numbers for numbers in member.inputs.values() if numbers is not None]
        for output in member.outputs if len(columns) == len(member.inputs) else ():
            trait, _, group = output.rpartition("/")
            kept.setdefault(trait, {})[group] = [sum(map(len, columns))]
    return kept
