"""One fold: fits any variant of a system on its training speakers, and extracts and fits once."""

from collections.abc import Callable, Sequence
from contextlib import nullcontext
from dataclasses import dataclass, field, replace

import numpy as np
import torch

from gpuprof.conf.schema import Config
from gpuprof.conf.system import SystemSettings
from gpuprof.corpus.splits import Sides
from gpuprof.engine.workers.step import Transform
from gpuprof.features.extractor import Extractor
from gpuprof.kernels.threads import single_threaded_pool
from gpuprof.models.dataset import Dataset
from gpuprof.models.model import Model
from gpuprof.models.systems.choice import streams_of
from gpuprof.scoring.predictions import Predictions, predict
from gpuprof.training.fit import Fit, fit_model
from gpuprof.training.prepare import measure, prepare

ROWS_IN_THREADS = 13_000
"""Rows of all the fits that run at once: two of TIMIT's size."""


@dataclass
class Measured:
    """The features of one fold, which points of a sweep can share.

    Attributes:
        training: for each number of degraded copies, the extractors and their training rows.
        memo: whether fits keep their kernel matrices there for other fits.
    """

    memo: bool = False
    training: list[tuple[int, Extractor, Dataset]] = field(default_factory=list)
    others: dict[tuple[Extractor, str], Dataset] = field(default_factory=dict)


@dataclass
class Trial:
    """Attributes:
    stored: a model to test, in place of the one that `config.system` would give.
    """

    labels: Dataset
    sides: Sides
    config: Config
    measured: Measured
    stored: Model | None = None
    _fits: dict[str, Fit] = field(default_factory=dict)

    @property
    def model(self) -> Model:
        return self.stored or self.fit(self.config.system).model

    def training(self, settings: SystemSettings) -> tuple[Extractor, Dataset]:
        """The system's streams, with a UBM of the training speakers alone, and their values."""
        for augment, extractor, dataset in self.measured.training:
            if augment == settings.augment and set(streams_of(settings)) <= set(extractor.streams):
                return extractor, dataset
        config = replace(self.config, system=settings)
        extractor, dataset = prepare(self.labels.subset(self.sides.train), config)
        dataset.memo = {} if self.measured.memo else None
        self.measured.training.append((settings.augment, extractor, dataset))
        return extractor, dataset

    def fit(self, settings: SystemSettings) -> Fit:
        """The fold's own system is the model that `train` would store. Others are only compared."""
        if repr(settings) not in self._fits:
            config, whole = replace(self.config, system=settings), settings == self.config.system
            self._fits[repr(settings)] = fit_model(*self.training(settings), config, whole)
        return self._fits[repr(settings)]

    def compare(self, variants: dict[str, SystemSettings]) -> dict[str, Predictions]:
        """Fits the variants, a core each where memory allows, and tests them."""
        for settings in variants.values():
            self.training(settings)
        waiting = [settings for settings in variants.values() if repr(settings) not in self._fits]
        side_by_side(self.fit, waiting, len(self.sides.train), self.config)
        return {name: self.test(self.fit(settings).model) for name, settings in variants.items()}

    def side(self, extractor: Extractor, name: str = "test") -> Dataset:
        if (extractor, name) not in self.measured.others:
            rows: np.ndarray = getattr(self.sides, name)
            dataset = measure(self.labels.subset(rows), extractor, self.config)
            self.measured.others[extractor, name] = dataset
        return self.measured.others[extractor, name]

    def test(self, model: Model, change: Transform | None = None) -> Predictions:
        """On the test recordings, or on a change of them, which is never refused."""
        dataset = self.side(model.extractor)
        if change and len(dataset):
            extractor = model.extractor.only(model.extractor.streams)
            extractor.settings = replace(extractor.settings, speech_only=False)
            dataset = measure(dataset, extractor, replace(self.config, min_speech=0.0), change)
        return predict(model, dataset)


def side_by_side[Task](
    work: Callable[[Task], object], tasks: Sequence[Task], rows: int, config: Config
) -> None:
    """Runs fits of about `rows` rows each. One fit alone keeps few cores busy."""
    cores = config.workers or torch.get_num_threads()
    workers = min(cores, len(tasks), ROWS_IN_THREADS // max(1, rows))
    with single_threaded_pool(workers) if workers > 1 else nullcontext() as pool:
        list((pool.map if pool else map)(work, tasks))
