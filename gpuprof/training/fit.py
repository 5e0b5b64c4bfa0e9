"""The one way from a dataset and settings to a model. Training and experiments both take it."""

from collections import Counter
from typing import NamedTuple

import numpy as np
import pandas as pd
import torch

from gpuprof.conf.schema import Config
from gpuprof.dsp.precision import full_precision
from gpuprof.engine.analysis import VOICES
from gpuprof.engine.devices.choice import resolve_device
from gpuprof.errors import UsageError
from gpuprof.features.extractor import Extractor
from gpuprof.kernels.threads import single_threaded_pool
from gpuprof.models.calibration.fitting import Sample, fit_distribution
from gpuprof.models.dataset import Dataset
from gpuprof.models.encoding import map_tensors
from gpuprof.models.folds import speaker_folds
from gpuprof.models.model import UNLIKE_TRAINING, Model
from gpuprof.models.novelty import fit_novelty
from gpuprof.models.predictor import Predictor, output_columns
from gpuprof.models.regressors.backends import choose_backend
from gpuprof.models.systems.calibrating import FOLDS
from gpuprof.models.systems.choice import fit_system, reports_medians
from gpuprof.models.systems.outputs import plan_outputs
from gpuprof.scoring.predictions import Predictions, tabulate
from gpuprof.training.summary import summarise

ROWS_ON_ONE_CORE = 1000
MEDIAN_SPEAKERS = 30
"""From fewer, a distribution's median is less sure than the regression's own value."""
OTHER_COLUMNS = (
    *("id", "path", "status", "detail", "duration", "speech_duration", "flags", UNLIKE_TRAINING),
    *("speaker", "corpus", "recordings", VOICES),
)


class Fit(NamedTuple):
    """Attributes:
    held_out: for the training recordings, by fits and calibrations blind to the speaker.
    degraded: the same for their copies.
    """

    model: Model
    held_out: Predictions
    degraded: Predictions


def check_fit(labels: Dataset, config: Config) -> None:
    """Refuses what cannot be learnt, before any audio is read."""
    choose_backend(config.system.svr.backend, resolve_device(config.device))
    if labels.classes and config.system.name != "fusion":
        raise UsageError(
            f"{', '.join(labels.classes)} holds text, and system={config.system.name} learns only "
            "numbers: add system=fusion, or system=classic for one that needs no download"
        )
    columns = Counter([*OTHER_COLUMNS, *output_columns(plan_outputs(labels, by_gender=False))])
    for name, count in columns.items():
        if count > 1:
            raise UsageError(f"the label {name!r} is also the name of an output column: rename it")


def fit_model(
    extractor: Extractor,
    dataset: Dataset,
    config: Config,
    whole: bool = True,
    leak: Dataset | None = None,
) -> Fit:
    """Args:
    whole: false leaves out the flag, for a model that is only compared.
    leak: as in `jaid.fit`.
    """
    if len(dataset) > ROWS_ON_ONE_CORE or torch.get_num_threads() == 1:
        return _fit(extractor, dataset, config, whole, leak)
    # More cores would only wait for each other, and would round differently from a sweep's fits.
    with single_threaded_pool(1) as pool:
        return pool.submit(_fit, extractor, dataset, config, whole, leak).result()


@full_precision()
def _fit(
    extractor: Extractor, dataset: Dataset, config: Config, whole: bool, leak: Dataset | None
) -> Fit:
    device, seed, novelty = resolve_device(config.device), config.seed, None
    system, held_out = fit_system(dataset, config.system, device, seed, whole, leak)
    if whole:
        novelty = dataset.remembered("novelty", seed, lambda: fit_novelty(dataset, device, seed))
    labels, summary = dataset.named_labels(), summarise(dataset, system, config)

    medians = [
        trait
        for trait in system.traits
        if reports_medians(config.system)
        and summary["traits"][trait]["speakers"] >= MEDIAN_SPEAKERS
    ]

    def calibrated_on(rows: np.ndarray) -> Predictor:
        distributions, corpora = {}, len(system.corpora.classes) if system.corpora else 1
        for trait, evidence in held_out.evidence.items():
            given = labels.traits[trait], labels.spans(trait), labels.speech_duration, labels.groups
            scores, alike = np.split(evidence.double().numpy(), [-corpora], 1)
            sample = Sample(scores, alike, *given).take(rows & (labels.copy == 0))
            if fitted := fit_distribution(sample, config.system.balance):
                distributions[trait] = fitted
        return Predictor(system, {}, novelty, distributions, medians)

    folds = speaker_folds(labels.groups, FOLDS, seed)
    tables: list[list[Predictions]] = [[], []]
    for fold in np.unique(folds):
        apart = calibrated_on(folds != fold)
        for copy in np.unique(labels.copy[folds == fold]):
            rows = (folds == fold) & (labels.copy == copy)
            own = held_out.take(rows)
            tables[min(copy, 1)].append(tabulate(apart, summary, labels.subset(rows), own, own))
    predictor = map_tensors(calibrated_on(folds >= 0), lambda tensor: tensor.to(device))
    clean, degraded = (pd.concat(each or [tables[0][0][:0]], ignore_index=True) for each in tables)
    return Fit(Model(extractor, predictor, summary), clean, degraded)
