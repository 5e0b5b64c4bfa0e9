"""What a model said of recordings, beside their labels. Every reported figure comes from this.

A table of predictions has a row for each recording and each trait that the model has, gender too.
"""

from typing import Any

import numpy as np
import pandas as pd
import torch

from gpuprof.dsp.device import to_host
from gpuprof.dsp.precision import full_precision
from gpuprof.models.calibration.weights import TraitRows
from gpuprof.models.dataset import Dataset
from gpuprof.models.model import Model
from gpuprof.models.predictor import Predictor
from gpuprof.models.systems.system import GENDER, Estimates, System

type Predictions = pd.DataFrame

UNKNOWN = "gender unknown"
OF_RECORDING = ("row", "person", "gender", "speech_duration", "unlike_training")
"""`row` is the recording's place in the corpus, and `gender` its label or else `UNKNOWN`."""
SAID = ("predicted", "low", "high", "with_true_gender")
POOLED = tuple(f"pooled_{name}" for name in SAID)
"""What `pool=speaker` says of the recording's speaker."""
OF_NUMBER = ("true", *SAID, *POOLED, "evidence")
GUESSES = ("mean", "median", "gender_mean", "gender_median")
"""Of the training labels: pooled, and for the recording's true gender."""
FEATURES = ("features_all", "features_female", "features_male")
"""How many features selection kept for each model of the trait."""
OF_CLASS = ("true_class", "predicted_class", "probability")
COLUMNS = (*OF_RECORDING, "trait", *OF_NUMBER, *GUESSES, *FEATURES, *OF_CLASS)

ROWS_AT_ONCE = 4096


@full_precision()
def predict(model: Model, dataset: Dataset) -> Predictions:
    if not len(dataset):
        return pd.DataFrame(columns=COLUMNS)
    device, novelty = model.place.device, model.predictor.novelty
    plain, told, unlike = [], [], []
    for start in range(0, len(dataset), ROWS_AT_ONCE):
        part = dataset.subset(np.arange(start, min(start + ROWS_AT_ONCE, len(dataset))))
        features = part.tensors(device)
        scores, female = model.system.scores(features), torch.tensor(part.female, device=device)
        plain.append(model.system.combine(scores))
        told.append(model.system.combine(scores, female.float()))
        unlike += [novelty(features).float()] if novelty else []
    both = (Estimates.joined(parts, torch.cat) for parts in (plain, told))
    table = tabulate(model.predictor, model.summary, dataset, *both)
    if unlike:
        table["unlike_training"] = np.resize(to_host(torch.cat(unlike)), len(table))
    return table


def tabulate(
    predictor: Predictor,
    summary: dict[str, Any],
    dataset: Dataset,
    estimates: Estimates,
    told: Estimates,
) -> Predictions:
    """`told` holds the estimates with the true gender given."""
    seconds = torch.tensor(dataset.speech_duration, device=estimates.female.device)
    speakers = np.unique(dataset.groups, return_inverse=True)[1]

    def report(given: Estimates) -> dict[str, np.ndarray]:
        said = {n: to_host(values) for n, values in predictor.report(given, seconds).items()}
        for trait, estimate in given.traits.items():
            evidence = to_host(estimate), to_host(given.evidence[trait]), dataset.speech_duration
            for name, values in predictor.pooled(trait, TraitRows(*evidence, speakers)).items():
                said[f"pooled:{name}"] = values[speakers]
        return {name: values.astype(float) for name, values in said.items()}

    said = report(estimates)
    said_if_told, genders = said if told is estimates else report(told), gender_labels(dataset)
    own: dict[str, dict[str, Any]] = {}
    for trait in estimates.traits:
        own[trait] = {
            "true": dataset.traits.get(trait, np.nan),
            "evidence": [*to_host(estimates.evidence[trait])],
            **_guesses(summary["traits"][trait], genders),
            **_features_kept(predictor.system, trait),
        }
        for columns, name in ((SAID, trait), (POOLED, f"pooled:{trait}")):
            ends = (said.get(f"{name}_{end}", np.nan) for end in ("low", "high"))
            own[trait] |= dict(zip(columns, (said[name], *ends, said_if_told[name]), strict=True))
    labels = {GENDER: np.where(genders == UNKNOWN, "", genders), **dataset.classes}
    for trait, classes in predictor.classes.items():
        true = labels.get(trait, np.full(len(dataset), ""))
        numbers = np.nan_to_num(said[trait], nan=-1).astype(int)
        own[trait] = {
            "true_class": np.where(true == "", np.array(None), true),
            "predicted_class": np.array([*classes, None])[numbers],
            "probability": said[f"{trait}_probability"],
        }
    shared = dict.fromkeys(COLUMNS, np.nan) | dict.fromkeys(OF_CLASS[:2], None)
    given = (dataset.numbers, dataset.groups, genders, dataset.speech_duration)
    shared |= dict(zip(OF_RECORDING, given, strict=False))
    tables = [pd.DataFrame(shared | {"trait": trait} | columns) for trait, columns in own.items()]
    return pd.concat(tables, ignore_index=True)


def gender_labels(dataset: Dataset) -> np.ndarray:
    return np.select([dataset.female == 1, dataset.female == 0], ["female", "male"], UNKNOWN)


def _guesses(summary: dict[str, Any], genders: np.ndarray) -> dict[str, Any]:
    guesses: dict[str, Any] = {}
    for centre in ("mean", "median"):
        if (pooled := summary.get(centre)) is not None:  # Models of 0.1.0 have no median.
            by_gender = {gender: summary[f"{centre}_{gender}"] for gender in ("female", "male")}
            own = pd.Series(genders).map(by_gender).astype(float).fillna(pooled)
            guesses |= {centre: pooled, f"gender_{centre}": own.to_numpy()}
    return guesses


def _features_kept(system: System, trait: str) -> dict[str, int]:
    chosen = system.choices.get("jaid", {})
    outputs = {name: name.replace("features_", f"{trait}/") for name in FEATURES}
    return {name: len(chosen[own]["columns"]) for name, own in outputs.items() if own in chosen}


def numbers(table: Predictions) -> dict[str, Predictions]:
    """For each trait that is a number, the rows that have a label and an estimate."""
    return dict(iter(table.dropna(subset=["true", "predicted"]).groupby("trait", sort=False)))


def classes(table: Predictions) -> dict[str, Predictions]:
    """The same for gender and the traits that are text."""
    return dict(iter(table.dropna(subset=[*OF_CLASS]).groupby("trait", sort=False)))


def per_speaker(rows: Predictions) -> Predictions:
    """One trait's numbers for each speaker: the pooled estimates, and the means of all else."""
    means = rows.groupby(["person", "gender"], sort=False).mean(numeric_only=True).reset_index()
    return means.assign(**{name: means[own] for name, own in zip(SAID, POOLED, strict=True)})
