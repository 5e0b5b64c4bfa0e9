"""Errors beside those of guesses that hear no speech. Speakers are the independent unit."""

from collections.abc import Iterator, Sequence
from functools import lru_cache
from typing import Any

import numpy as np
import pandas as pd

from gpuprof.models.systems.system import GENDER
from gpuprof.scoring.predictions import FEATURES, Predictions, classes, numbers, per_speaker
from gpuprof.scoring.significance import is_gain, paired_t_test

Json = dict[str, Any]

LEVELS = ("utterance", "speaker")
GENDER_MODES = {"predicted_gender": "predicted", "true_gender": "with_true_gender"}
RESAMPLES = 2000


def score(table: Predictions, seed: int, levels: Sequence[str] = LEVELS) -> Json:
    """`traits[trait][mode][level][group]`, `classes[trait]` and `gender[level][group]`."""
    traits: Json = {}
    for trait, rows in numbers(table).items():
        traits[trait] = {mode: {level: {} for level in levels} for mode in GENDER_MODES}
        for group, own in _by_gender(rows):
            for level in levels:
                scored = per_speaker(own) if level == "speaker" else own
                for mode, column in GENDER_MODES.items():
                    cell = errors(scored, column, group != "all", seed)
                    traits[trait][mode][level][group] = {"utterances": len(own), **cell}
        if kept := rows[[*FEATURES]].mean().dropna().to_dict():
            traits[trait]["features"] = {n.removeprefix("features_"): kept[n] for n in kept}
    labelled = classes(table)
    return {
        "gender": _gender_accuracy(labelled[GENDER]) if GENDER in labelled else {},
        "traits": traits,
        "classes": {trait: accuracy(rows) for trait, rows in labelled.items()},
    }


def _by_gender(rows: Predictions) -> Iterator[tuple[str, Predictions]]:
    yield "all", rows
    for gender in ("female", "male"):
        if len(own := rows[rows.gender == gender]):
            yield gender, own


def errors(rows: Predictions, column: str, one_gender: bool, seed: int) -> Json:
    """One gender is held against the guesses for that gender, and both against the pooled ones."""
    rivals = {name: "gender_" * one_gender + name for name in ("mean", "median")}
    if {"female", "male"} <= set(rows.gender.unique()):
        rivals["gender_mean"] = "gender_mean"
    rivals = {name: own for name, own in rivals.items() if rows[own].notna().all()}
    misses = rows[[column, *rivals.values()]].sub(rows.true, axis=0)
    by_person = misses.abs().groupby(rows.person, sort=False)
    absolute, counts = by_person.mean().to_numpy().T, by_person.size().to_numpy()
    mae, rmse = misses.abs().mean().tolist(), np.sqrt((misses**2).mean()).tolist()
    gains = absolute[1:] - absolute[0]
    intervals = bootstrap(np.vstack([absolute[:1], gains]), counts, seed)
    cell: Json = {
        "speakers": len(counts),
        "mae": mae[0],
        "mae_interval": intervals[0],
        "rmse": rmse[0],
        "r": pearson(rows.true.to_numpy(), rows[column].to_numpy()),
        **(coverage(rows) if column == "predicted" else {}),
    }
    for at, name in enumerate(rivals, start=1):
        gain = mae[at] - mae[0]
        cell[name] = {
            "mae": mae[at],
            "rmse": rmse[at],
            "gain": gain,
            "gain_interval": intervals[at],
            "p": paired_t_test(gains[at - 1]),
            "beaten": gain > 0 and is_gain(gains[at - 1]),
        }
    return cell


def summarise(rows: Predictions, column: str = "predicted", guess: str = "mean") -> Json:
    """The main figures of one trait in a part of the recordings."""
    cell = {"speakers": rows.person.nunique(), "utterances": len(rows)}
    if rows.true.isna().all():
        return cell | {"accuracy": float((rows.true_class == rows.predicted_class).mean())}
    misses = rows[column] - rows.true
    return cell | {
        "mae": float(misses.abs().mean()),
        "rmse": float(np.sqrt(np.square(misses).mean())),
        "mean_mae": float((rows[guess] - rows.true).abs().mean()),
        "bias": float(misses.mean()),
        **(coverage(rows) if column == "predicted" else {}),
    }


def coverage(rows: Predictions) -> Json:
    """The share inside their interval, with each speaker counted once. Empty without intervals."""
    if rows.low.isna().any():
        return {}
    inside = rows.true.between(rows.low, rows.high).groupby(rows.person).mean()
    return {
        "coverage": float(inside.mean()),
        "interval_width": float((rows.high - rows.low).mean()),
    }


def accuracy(rows: Predictions) -> Json:
    """`chance` is the balanced accuracy of any guess; the test is against the commonest class."""
    truth = rows.true_class
    right, sizes = truth == rows.predicted_class, truth.value_counts()
    balanced = float(right.groupby(truth).mean().mean())
    gains = (right.astype(float) - (truth == sizes.idxmax())) / truth.map(sizes)
    gains = gains.groupby(rows.person).sum().to_numpy()
    names = sorted({*sizes.index, *rows.predicted_class.unique()})
    confusion = pd.crosstab(truth, rows.predicted_class).reindex(columns=names, fill_value=0)
    return {
        "utterances": len(rows),
        "speakers": len(gains),
        "accuracy": float(right.mean()),
        "mean_probability": float(rows.probability.mean()),
        "balanced_accuracy": balanced,
        "chance": 1 / len(sizes),
        "p": paired_t_test(gains),
        "beats_chance": is_gain(gains),
        "confusion": confusion.to_dict("index"),
    }


def _gender_accuracy(rows: Predictions) -> Json:
    """A speaker's gender is decided by the mean probability of their recordings."""
    right = rows.true_class == rows.predicted_class
    rows = rows.assign(right=right, for_truth=rows.probability.where(right, 1 - rows.probability))
    levels: Json = {level: {} for level in LEVELS}
    for group, own in _by_gender(rows):
        speakers = per_speaker(own)
        chosen = speakers.for_truth.where(speakers.for_truth != 0.5, speakers.right) > 0.5
        for level, found in zip(LEVELS, (own.right, chosen), strict=True):
            levels[level][group] = {"accuracy": float(found.mean()), "count": len(found)}
    return levels


def pearson(x: np.ndarray, y: np.ndarray) -> float | None:
    """None where either is constant."""
    if len(x) < 3 or min(np.ptp(each) - 1e-9 * np.abs(each).max() for each in (x, y)) <= 0:
        return None
    return float(np.corrcoef(x, y)[0, 1])


def bootstrap(values: np.ndarray, weights: np.ndarray, seed: int) -> list[list[float] | None]:
    """The 95% interval of each row's weighted mean, drawing speakers with replacement.

    Args:
        values: shape (statistics, speakers).
    """
    if len(weights) < 2:
        return [None] * len(values)
    columns = np.vstack([weights, values * weights]).T
    blocks = np.split(_draws(len(weights), seed), 20)
    sums = np.concatenate([block @ columns for block in blocks])
    return np.quantile(sums[:, 1:] / sums[:, :1], [0.025, 0.975], axis=0).T.tolist()


@lru_cache(maxsize=8)
def _draws(speakers: int, seed: int) -> np.ndarray:
    """How often each speaker is drawn, shape (resamples, speakers)."""
    generator = np.random.default_rng(seed)
    draws = np.empty((RESAMPLES, speakers), dtype=np.uint8)
    for row in draws:
        row[:] = np.bincount(generator.integers(speakers, size=speakers), minlength=speakers)
    return draws
