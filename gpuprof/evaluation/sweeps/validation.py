"""The score by which a sweep ranks, from speakers who are in no way the fold's test speakers."""

from collections.abc import Sequence
from typing import Literal

import numpy as np

from gpuprof.conf.system import SystemSettings
from gpuprof.errors import UsageError
from gpuprof.evaluation.cross_validation import TEST, VALIDATION
from gpuprof.evaluation.trial import Trial
from gpuprof.models.folds import speaker_folds
from gpuprof.models.systems.choice import selects
from gpuprof.models.systems.system import GENDER
from gpuprof.scoring.metrics import Json, accuracy, summarise
from gpuprof.scoring.predictions import Predictions, classes, numbers, predict
from gpuprof.training.fit import fit_model

Method = Literal["inner_folds", "hold_out"]

HOLD_OUT_FOLDS = 4


def choose_method(systems: Sequence[SystemSettings]) -> Method:
    """How to validate these systems, all in one way, where the corpus sets no speakers aside.

    Every fit scores its training speakers in inner folds, which so cost nothing. They compare only
    if each leaves out as many speakers. Otherwise a second fit leaves some training speakers out.
    """
    folds = {None if selects(system) else system.svr.folds for system in systems}
    return "inner_folds" if len(folds) == 1 else "hold_out"


def validate(trial: Trial, method: Method) -> Predictions:
    """Uses the corpus's validation speakers, or else training speakers, by `method`."""
    config = trial.config
    if len(trial.sides.validation):
        return predict(trial.model, trial.side(trial.model.extractor, VALIDATION))
    if method == "inner_folds":
        return trial.fit(config.system).held_out
    extractor, training = trial.training(config.system)
    if len(np.unique(training.groups)) < 3:
        raise UsageError("ranking needs at least 3 training speakers, to validate on one of them")
    aside = speaker_folds(training.groups, HOLD_OUT_FOLDS, config.seed) == 0
    aside &= ~training.anonymous()
    model = fit_model(extractor, training.subset(~aside), config, whole=False).model
    return predict(model, training.subset(aside & (training.copy == 0)))


def summarise_validation(predictions: Predictions) -> Json:
    validated, tested = (predictions[predictions.part == part] for part in (VALIDATION, TEST))
    if (score := _score(validated)) is None:
        raise UsageError("no validation speaker has a label by which to rank")
    folds = [
        {"score": own, "test": _errors(tested[tested.fold == fold])}
        for fold, rows in validated.groupby("fold")
        if (own := _score(rows)) is not None
    ]
    mae = {trait: cell["mae"] for trait, cell in _errors(validated).items()}
    return {"score": score, "mae": mae, "folds": folds}


def _errors(table: Predictions) -> Json:
    return {trait: summarise(rows) for trait, rows in numbers(table).items()}


def _score(table: Predictions) -> float | None:
    """The error over that of a guess, averaged over traits. Gender counts only if it is alone."""
    ratios = [c["mae"] / c["mean_mae"] if c["mean_mae"] else 1.0 for c in _errors(table).values()]
    cells = {trait: accuracy(rows) for trait, rows in classes(table).items()}
    gender = cells.pop(GENDER, None)
    ratios += [(1 - c["balanced_accuracy"]) / (1 - c["chance"] or 1) for c in cells.values()]
    if gender and not ratios:
        return 1 - gender["accuracy"]
    return float(np.mean(ratios)) if ratios else None
