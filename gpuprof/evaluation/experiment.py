"""Split, train and evaluate."""

import logging
from dataclasses import replace
from pathlib import Path

import numpy as np
import pyarrow as pa

from gpuprof.conf.schema import Config
from gpuprof.corpus.read import Corpus, read_labelled
from gpuprof.dsp.precision import full_precision
from gpuprof.engine.devices.choice import resolve_device
from gpuprof.evaluation.estimates import training_baselines
from gpuprof.evaluation.kalluri import model_with_ubm
from gpuprof.evaluation.metrics import Json
from gpuprof.evaluation.outputs import make_folder
from gpuprof.evaluation.splits import Split, make_split
from gpuprof.evaluation.study import Study, announce
from gpuprof.evaluation.trial import Trial
from gpuprof.evaluation.validation import Method, Validation
from gpuprof.features.extractor import Extractor
from gpuprof.models.systems import streams_of

logger = logging.getLogger(__name__)


def experiment(inputs: Corpus, output: str | Path, config: Config) -> int:
    """Writes report.html, metrics.json, predictions.csv and config.yaml into `output`.

    Returns:
        The exit status: 3 if some recordings were not usable.
    """
    recordings = read_labelled(inputs, config)
    return announce(run_experiment(recordings, Path(output), config), Path(output))


@full_precision()
def run_experiment(
    recordings: pa.Table, output: Path, config: Config, validate: Method | None = None
) -> Json:
    """Returns the metrics. With `validate`, they include those by which a sweep ranks."""
    split = make_split(recordings, config)
    device = resolve_device(config.device)
    if "foreign_ubm" in config.analyses.run:  # A wrong name must not wait for the other analyses.
        model_with_ubm(config.analyses.ubm, device)
    extractor = Extractor(replace(config.features, for_model=True), streams_of(config.system))
    fixed = [name for name, stream in extractor.streams.items() if not hasattr(stream, "fit")]
    make_folder(output)

    study = Study(recordings, split, extractor.only(fixed).to(device), config)
    validation = Validation(study.truth, split.people, validate) if validate else None
    for number, fold in enumerate(split.folds, start=1):
        if not split.own and not validate:
            logger.info("Fold %d of %d", number, len(split.folds))
        trial = Trial(recordings, fold, config)
        usable = fold.train[study.ok[fold.train]]
        study.add(trial, training_baselines(study.truth, usable, fold.test))
        if validation:
            validation.add(trial, study.estimates[-1])
    extra = {"validation": validation.summary()} if validation else {}
    return study.write(output, _describe(split), extra)


def _describe(split: Split) -> str:
    if split.own:
        speakers = len(np.unique(split.people[split.folds[0].train]))
        return f"The corpus's own split, with {speakers:,} training speakers."
    return (
        f"{len(split.folds)} folds by speaker: each speaker is tested once, by a model that was "
        "trained on the other folds."
    )
