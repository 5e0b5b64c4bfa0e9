"""The one way from a dataset and settings to a model. Training and experiments both take it."""

from collections import Counter
from typing import NamedTuple

import numpy as np
import torch

from gpuprof.conf.schema import Config
from gpuprof.dsp.precision import full_precision
from gpuprof.engine.analysis import VOICES
from gpuprof.engine.devices.choice import resolve_device
from gpuprof.errors import UsageError
from gpuprof.features.extractor import Extractor
from gpuprof.kernels.threads import single_threaded_pool
from gpuprof.models.calibration.intervals import Interval
from gpuprof.models.dataset import Dataset
from gpuprof.models.model import UNLIKE_TRAINING, Model
from gpuprof.models.novelty import fit_novelty
from gpuprof.models.predictor import Predictor, output_columns
from gpuprof.models.regressors.backends import choose_backend
from gpuprof.models.systems.choice import fit_system
from gpuprof.models.systems.outputs import plan_outputs
from gpuprof.scoring.predictions import Predictions, tabulate
from gpuprof.training.summary import summarise

ROWS_ON_ONE_CORE = 1000
OTHER_COLUMNS = (
    *("id", "path", "status", "detail", "duration", "speech_duration", "flags", UNLIKE_TRAINING),
    *("speaker", "corpus", "recordings", VOICES),
)


class Fit(NamedTuple):
    """`held_out` is for the training recordings, by fits and calibrations blind to the speaker."""

    model: Model
    held_out: Predictions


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
    whole: false leaves out the intervals and the flag, for a model that is only compared.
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
    device, seed, clean = resolve_device(config.device), config.seed, dataset.copy == 0
    system, held_out = fit_system(dataset, config.system, device, seed, whole, leak)
    intervals, novelty = {}, None
    if whole:
        novelty = dataset.remembered("novelty", seed, lambda: fit_novelty(dataset, device, seed))
        for trait, estimates in held_out.traits.items():
            given = (estimates.numpy(), dataset.traits[trait], dataset.speech_duration)
            intervals[trait] = Interval.fit(*(each[clean] for each in (*given, dataset.groups)))
    summary = summarise(dataset, system, config)
    model = Model(extractor, Predictor(system, intervals, novelty), summary)
    table = tabulate(model, dataset, held_out, held_out)
    return Fit(model, table[np.resize(clean, len(table))])
