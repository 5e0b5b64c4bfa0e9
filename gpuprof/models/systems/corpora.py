"""Which training corpus a voice sounds like.

A score means more in a studio's one sentence than among a thousand microphones. So each large
corpus calibrates the voices that resemble it. Small ones count as part of the largest.
"""

from dataclasses import replace

import numpy as np

from gpuprof.models.dataset import Dataset

CORPUS = "corpus it resembles"
LEAST_SPEAKERS = 100
MOST_CORPORA = 6


def with_corpora(dataset: Dataset) -> Dataset:
    """Adds the class `CORPUS`, given two or more large ones. They are numbered, and not named."""
    corpora = np.where(dataset.anonymous(), "", dataset.rows["corpus"].fill_null("").to_numpy())
    names, counts = np.unique(
        corpora[np.unique(dataset.groups, return_index=True)[1]], return_counts=True
    )
    order = np.argsort(-counts, kind="stable")
    large = [name for name in names[order][counts[order] >= LEAST_SPEAKERS] if name]
    if len(large) < 2 or not dataset.traits:
        return dataset
    numbers = {name: str(number) for number, name in enumerate(large[:MOST_CORPORA])}
    labels = np.array([numbers.get(name, "0") for name in corpora])
    return replace(dataset, classes={**dataset.classes, CORPUS: labels})
