"""What a stored model says about its training data."""

from collections import Counter
from dataclasses import asdict
from typing import Any

import numpy as np

from gpuprof.conf.system import SystemSettings
from gpuprof.corpus.sheets.sheet import mask
from gpuprof.models.dataset import Dataset
from gpuprof.models.model import speaker_digest
from gpuprof.models.significance import is_gain
from gpuprof.models.system import Estimates, System

GENDERS = {"female": 1, "male": 0}


def summarise(
    dataset: Dataset, system: System, held_out: Estimates, settings: SystemSettings, seed: int
) -> dict[str, Any]:
    """Counts, label ranges and held-out errors as JSON, without names or paths of recordings."""
    clean = dataset.copy == 0
    corpora = dataset.rows["corpus"].to_pylist()
    speakers = set(zip(dataset.speakers.tolist(), corpora, strict=True))
    is_named = mask(dataset.rows["speaker"].is_valid())
    people = np.where(is_named, dataset.groups, dataset.speakers)

    def count(rows: np.ndarray) -> int:
        return len(np.unique(people[rows]))

    def mean(values: np.ndarray, rows: np.ndarray = clean) -> float | None:
        values = values[rows & clean & np.isfinite(values)]
        return float(values.mean()) if len(values) else None

    def beats(errors: np.ndarray, rival: np.ndarray) -> bool:
        """Speakers, not recordings, are the independent unit."""
        rows = clean & np.isfinite(errors + rival)
        _, owner, counts = np.unique(dataset.groups[rows], return_inverse=True, return_counts=True)
        gains = (rival - errors)[rows]
        return is_gain(np.bincount(owner, gains) / counts) and bool(gains.mean() > 0)

    def describe_trait(name: str) -> dict[str, Any]:
        values = dataset.traits[name]
        errors = np.abs(held_out.traits[name].numpy() - values)
        rival = np.abs(np.nanmean(values[clean]) - values)
        return {
            "speakers": count(np.isfinite(values)),
            "minimum": float(np.nanmin(values)),
            "maximum": float(np.nanmax(values)),
            "mean": mean(values),
            **{f"mean_{g}": mean(values, dataset.female == code) for g, code in GENDERS.items()},
            "held_out_mae": mean(errors),
            "mae_of_the_mean": mean(rival),
            "beats_the_mean": beats(errors, rival),
        }

    wrong = np.abs(held_out.female.numpy().round() - dataset.female)
    commoner = round(mean(dataset.female) or 0)
    return {
        "recordings": int(clean.sum()),
        "speech_hours": float(dataset.speech_duration[clean].sum() / 3600),
        "speakers": count(clean),
        **{f"{g}_speakers": count(dataset.female == code) for g, code in GENDERS.items()},
        "corpora": dict(Counter(corpus for _, corpus in sorted(speakers, key=str) if corpus)),
        "held_out_gender_accuracy": mean(1 - wrong),
        "gender_beats_a_guess": beats(wrong, np.abs(commoner - dataset.female)),
        "traits": {name: describe_trait(name) for name in system.traits},
        "system": asdict(settings),
        "seed": seed,
        "speaker_digests": sorted(
            {speaker_digest(name, within) for name, corpus in speakers for within in (None, corpus)}
        ),
    }
