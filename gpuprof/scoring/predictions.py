"""What a model said of recordings, beside their labels. Every reported figure comes from this.

A table of predictions has a row for each recording and each trait that the model has, gender too.
"""

from typing import Any

import numpy as np
import pandas as pd
import torch

from gpuprof.dsp.device import to_host
from gpuprof.dsp.precision import full_precision
from gpuprof.models.dataset import Dataset
from gpuprof.models.model import Model
from gpuprof.models.systems.system import GENDER, Estimates

type Predictions = pd.DataFrame

UNKNOWN = "gender unknown"
OF_RECORDING = ("row", "person", "gender", "speech_duration", "unlike_training")
"""`row` is the recording's place in the corpus, and `gender` its label or else `UNKNOWN`."""
OF_NUMBER = ("true", "predicted", "low", "high", "with_true_gender")
GUESSES = ("mean", "median", "gender_mean", "gender_median")
"""Of the training labels: pooled, and for the recording's true gender."""
FEATURES = ("features_all", "features_female", "features_male")
"""How many features selection kept for each model of the trait."""
OF_CLASS = ("true_class", "predicted_class", "probability")
COLUMNS = (*OF_RECORDING, "trait", *OF_NUMBER, *GUESSES, *FEATURES, *OF_CLASS)

ROWS_AT_ONCE = 4096


@full_precision()
def predict(model: Model, dataset: Dataset) -> Predictions:
    device, tables = model.place.device, [pd.DataFrame(columns=COLUMNS)]
    for start in range(0, len(dataset), ROWS_AT_ONCE):
        part = dataset.subset(np.arange(start, min(start + ROWS_AT_ONCE, len(dataset))))
        features, novelty = part.tensors(device), model.predictor.novelty
        scores = model.system.scores(features)
        told = model.system.combine(scores, torch.as_tensor(part.female, device=device).float())
        table = tabulate(model, part, model.system.combine(scores), told)
        if novelty:
            table["unlike_training"] = np.resize(to_host(novelty(features).float()), len(table))
        tables.append(table)
    return pd.concat(tables[1:] or tables, ignore_index=True)


def tabulate(model: Model, dataset: Dataset, estimates: Estimates, told: Estimates) -> Predictions:
    """`told` holds the estimates with the true gender given."""
    seconds = torch.as_tensor(dataset.speech_duration, device=estimates.female.device)
    said = {
        name: to_host(values).astype(float)
        for name, values in model.predictor.report(estimates, seconds).items()
    }
    genders = gender_labels(dataset)
    own: dict[str, dict[str, Any]] = {}
    for trait in estimates.traits:
        own[trait] = {
            "true": dataset.traits.get(trait, np.nan),
            "predicted": said[trait],
            **{end: said.get(f"{trait}_{end}", np.nan) for end in ("low", "high")},
            "with_true_gender": to_host(told.traits[trait]).astype(float),
            **_guesses(model.summary["traits"][trait], genders),
            **_features_kept(model, trait),
        }
    labels = {GENDER: np.where(genders == UNKNOWN, "", genders), **dataset.classes}
    for trait, classes in model.classes.items():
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


def _features_kept(model: Model, trait: str) -> dict[str, int]:
    chosen = model.system.choices.get("jaid", {})
    outputs = {name: name.replace("features_", f"{trait}/") for name in FEATURES}
    return {name: len(chosen[own]["columns"]) for name, own in outputs.items() if own in chosen}


def numbers(table: Predictions) -> dict[str, Predictions]:
    """For each trait that is a number, the rows that have a label and an estimate."""
    return dict(iter(table.dropna(subset=["true", "predicted"]).groupby("trait", sort=False)))


def classes(table: Predictions) -> dict[str, Predictions]:
    """The same for gender and the traits that are text."""
    return dict(iter(table.dropna(subset=[*OF_CLASS]).groupby("trait", sort=False)))


def per_speaker(rows: Predictions) -> Predictions:
    """One trait's numbers, averaged over each speaker's recordings."""
    return rows.groupby(["person", "gender"], sort=False).mean(numeric_only=True).reset_index()
