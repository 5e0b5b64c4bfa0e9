"""What a stored model says about its training data, without names or paths of recordings."""

from collections import Counter
from dataclasses import asdict, replace
from typing import Any

import numpy as np

from gpuprof.conf.schema import Config
from gpuprof.corpus.sheets.sheet import mask
from gpuprof.models.dataset import GENDERS, Dataset, speaker_names
from gpuprof.models.model import speaker_digest
from gpuprof.models.systems.system import GENDER, System
from gpuprof.scoring.metrics import Json
from gpuprof.scoring.wording import headline, unbeaten


def summarise(dataset: Dataset, system: System, config: Config) -> Json:
    """Counts, and the range and middle of each label."""
    clean = replace(dataset, features={}).subset(dataset.copy == 0)
    names = speaker_names(clean.rows)
    speakers = set(zip(names.tolist(), clean.rows["corpus"].to_pylist(), strict=True))
    people = np.where(mask(clean.rows["speaker"].is_valid()), clean.groups, names)
    genders = {gender: clean.female == code for code, gender in enumerate(GENDERS)}

    def count(rows: Any) -> int:
        return len(np.unique(people[rows]))

    def describe(values: np.ndarray) -> Json:
        known = np.isfinite(values)
        parts = {"": values[known]} | {f"_{g}": values[known & own] for g, own in genders.items()}
        return {
            "speakers": count(known),
            "minimum": float(values[known].min()),
            "maximum": float(values[known].max()),
            **{
                centre.__name__ + ending: float(centre(own)) if len(own) else None
                for centre in (np.mean, np.median)
                for ending, own in parts.items()
            },
        }

    return {
        "recordings": len(clean),
        "speech_hours": float(clean.speech_duration.sum() / 3600),
        "speakers": count(...),
        **{f"{gender}_speakers": count(own) for gender, own in genders.items()},
        "corpora": dict(Counter(corpus for _, corpus in sorted(speakers, key=str) if corpus)),
        "traits": {trait: describe(clean.traits[trait]) for trait in system.traits},
        "classes": {
            head.trait: {
                "speakers": {n: count(clean.classes[head.trait] == n) for n in head.classes}
            }
            for head in system.class_heads
        },
        "system": asdict(config.system),
        "seed": config.seed,
        "speaker_digests": sorted(
            {speaker_digest(name, within) for name, corpus in speakers for within in (None, corpus)}
        ),
    }


def add_scores(summary: Json, scores: Json) -> None:
    """Records the `score` of the held-out predictions."""
    gender = scores["classes"].get(GENDER, {})
    summary["held_out_gender_accuracy"] = gender.get("accuracy")
    summary["gender_beats_a_guess"] = gender.get("beats_chance", False)
    for trait, own in summary["traits"].items():
        cell = headline(scores["traits"][trait])
        own |= {"held_out_mae": cell["mae"], "mae_of_the_mean": cell["mean"]["mae"]}
        own["beats_the_mean"] = not unbeaten(cell, ("mean", "median"))
    for trait, own in summary["classes"].items():
        cell = scores["classes"][trait]
        own |= {f"held_out_{key}": cell[key] for key in ("accuracy", "balanced_accuracy")}
        own["beats_a_guess"] = cell["beats_chance"]
