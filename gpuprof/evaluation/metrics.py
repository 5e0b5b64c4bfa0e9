"""Errors beside those of the training mean. Speakers, not recordings, are the independent unit."""

from collections.abc import Sequence
from functools import lru_cache
from typing import Any

import numpy as np

from gpuprof.evaluation.estimates import Baselines, Estimates, Truth
from gpuprof.models.significance import is_gain, paired_t_test

Json = dict[str, Any]

LEVELS = ("utterance", "speaker")
GENDER_MODES = ("predicted_gender", "true_gender")
RESAMPLES = 2000


def score(
    truth: Truth,
    estimates: Estimates,
    baselines: Baselines,
    seed: int,
    levels: Sequence[str] = LEVELS,
) -> Json:
    """Every metric: `gender[level][group]` and `traits[trait][mode][level][group]`."""
    traits: Json = {}
    for trait, labels in truth.traits.items():
        if not np.isfinite(labels + estimates.predicted_gender.get(trait, np.nan)).any():
            continue
        traits[trait] = {
            mode: {
                level: _score_groups(truth, estimates, baselines, trait, mode, level, seed)
                for level in levels
            }
            for mode in GENDER_MODES
        }
        if trait in estimates.features:
            kept = estimates.features[trait]
            traits[trait]["features"] = {group: float(np.mean(n)) for group, n in kept.items()}
    return {"gender": gender_accuracy(truth, estimates.female), "traits": traits}


def _score_groups(
    truth: Truth,
    estimates: Estimates,
    baselines: Baselines,
    trait: str,
    mode: str,
    level: str,
    seed: int,
) -> Json:
    """Each gender is held against the mean of that gender, and `all` against the pooled mean."""
    labels, values = truth.traits[trait], getattr(estimates, mode)[trait]
    cells = {}
    for group in truth.groups():
        kept = truth.group(group) & np.isfinite(labels + values)
        if not kept.any():
            continue
        own = "predicted_gender" if group == "all" else "true_gender"
        rivals = {"mean": getattr(baselines.mean, own)[trait]}
        if baselines.median is not None:
            rivals["median"] = getattr(baselines.median, own)[trait]
        if group == "all" and len(truth.groups()) == 3:
            rivals["gender_mean"] = baselines.mean.true_gender[trait]
        cells[group] = _cell(truth, kept, labels, values, rivals, level, seed)
    return cells


def _cell(
    truth: Truth,
    kept: np.ndarray,
    labels: np.ndarray,
    values: np.ndarray,
    rivals: dict[str, np.ndarray],
    level: str,
    seed: int,
) -> Json:
    arrays = [labels, values, *rivals.values()]
    if level == "speaker":
        labels, *guesses = truth.per_speaker(kept, *arrays)[1:]
        counts, absolute = np.ones(len(labels)), np.abs(np.array(guesses) - labels)
    else:
        counts, *means = truth.per_speaker(kept, *(np.abs(a - labels) for a in arrays[1:]))
        absolute = np.array(means)
        labels, *guesses = (array[kept] for array in arrays)
    errors = np.array(guesses) - labels
    mae, rmse = np.abs(errors).mean(1).tolist(), np.sqrt(np.square(errors).mean(1)).tolist()
    gains = absolute[1:] - absolute[0]
    intervals = bootstrap(np.vstack([absolute[:1], gains]), counts, seed)
    cell: Json = {
        "utterances": int(kept.sum()),
        "speakers": len(counts),
        "mae": mae[0],
        "mae_interval": intervals[0],
        "rmse": rmse[0],
        "r": pearson(labels, guesses[0]),
    }
    for at, name in enumerate(rivals, start=1):
        gain, p = mae[at] - mae[0], paired_t_test(gains[at - 1])
        cell[name] = {
            "mae": mae[at],
            "rmse": rmse[at],
            "gain": gain,
            "gain_interval": intervals[at],
            "p": p,
            "beaten": gain > 0 and is_gain(gains[at - 1]),
        }
    return cell


def gender_accuracy(truth: Truth, probability: np.ndarray) -> Json:
    """Fractions right. A speaker's gender is decided by the mean probability of the recordings."""
    levels: Json = {}
    for group in truth.groups():
        kept = truth.group(group) & np.isfinite(truth.female + probability)
        if not kept.any():
            continue
        pairs = {
            "utterance": [truth.female[kept], probability[kept]],
            "speaker": truth.per_speaker(kept, truth.female, probability)[1:],
        }
        for level, (labels, values) in pairs.items():
            right = (labels >= 0.5) == (values >= 0.5)
            cell = {"accuracy": float(right.mean()), "count": len(right)}
            levels.setdefault(level, {})[group] = cell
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
