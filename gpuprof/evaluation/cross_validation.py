"""Runs each fold of a split, and gathers one table of predictions."""

import logging
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np
import pandas as pd
import pyarrow as pa

from gpuprof.conf.schema import Config, FeatureSettings
from gpuprof.engine.cache import cached_collect
from gpuprof.engine.devices.choice import resolve_device
from gpuprof.engine.devices.memory import room
from gpuprof.errors import UsageError
from gpuprof.evaluation.analyses import comparisons
from gpuprof.evaluation.protocol import Split
from gpuprof.evaluation.trial import Measured, Trial
from gpuprof.models.dataset import Dataset
from gpuprof.models.model import Model
from gpuprof.scoring.predictions import Predictions
from gpuprof.training.prepare import extractor_of, with_hearing

logger = logging.getLogger(__name__)

TEST, VALIDATION = "test", "validation"
KEPT_BYTES_PER_ROW, KEPT_BYTES_PER_PAIR = 150_000, 20
"""Of a fold's training rows: their features, and the kernel matrices of five members."""
KEPT_SHARE = 1 / 3


@dataclass
class Study:
    """A corpus and its split, with all that depends only on them and on the feature settings.

    Attributes:
        stored: a model to test, in place of training one.
        reused: whether it will be run again, with other settings of the system.
    """

    labels: Dataset
    split: Split
    config: Config
    stored: Model | None = None
    reused: bool = False
    _folds: dict[int, Measured] = field(default_factory=dict)

    @cached_property
    def features(self) -> FeatureSettings:
        """The settings that all folds train with."""
        if self.stored:
            return self.config.features
        return with_hearing(self.labels.subset(self.split.folds[0].train), self.config).features

    @cached_property
    def statuses(self) -> pa.Table:
        """Of every recording. The streams that all folds share are cached on the way."""
        config = replace(self.config, features=self.features)
        extractor = self.stored.extractor if self.stored else extractor_of(config)
        streams = extractor.streams.items() if self.config.cache else ()
        common = [name for name, stream in streams if self.stored or not hasattr(stream, "fit")]
        return cached_collect(self.labels.rows, extractor.only(common), self.config)[0]

    @cached_property
    def usable(self) -> np.ndarray:
        return self.statuses["status"].to_numpy() == "ok"

    def run(
        self, config: Config, validate: Callable[[Trial], Predictions] | None = None
    ) -> Predictions:
        """Adds the columns `fold`, `part` and `variant`.

        `part` is `TEST`, `VALIDATION`, or the analysis that compares the variants.
        """
        if not self.usable[self.split.tested].any():
            first = self.statuses.take(self.split.tested[:1]).to_pylist()[0]
            cause = "{path}: {status}: {detail}".format(**first)
            raise UsageError(f"no test recording can be used; the first is {cause}")
        tables, config = [], replace(config, features=self.features)
        for fold, sides in enumerate(self.split.folds, start=1):
            if len(self.split.folds) > 1 and not validate:
                logger.info("Fold %d of %d", fold, len(self.split.folds))
            trial = Trial(self.labels, sides, config, self.measured(fold), self.stored)
            parts = {TEST: {"": trial.test(trial.model)}}
            if validate:
                parts[VALIDATION] = {"": validate(trial)}
            for name, comparison in comparisons(config).items():
                logger.info("Analysis: %s", name)
                parts[name] = comparison.variants(trial)
            for part, variants in parts.items():
                tables += [t.assign(fold=fold, part=part, variant=v) for v, t in variants.items()]
        return pd.concat([table for table in tables if len(table)], ignore_index=True)

    def measured(self, fold: int) -> Measured:
        """Kept for the next run, for as many folds as memory holds."""
        if fold in self._folds:
            return self._folds[fold]
        system = self.config.system
        rows = len(self.split.folds[fold - 1].train) * (1 + system.augment)
        pairs = rows * (rows if rows <= system.svr.exact_rows else system.svr.landmarks)
        size = KEPT_BYTES_PER_ROW * rows + KEPT_BYTES_PER_PAIR * pairs
        fits = size < KEPT_SHARE * room(resolve_device(self.config.device))
        measured = Measured(fits and (self.reused or "streams" in self.config.analyses.run))
        return self._folds.setdefault(fold, measured) if fits and self.reused else measured
