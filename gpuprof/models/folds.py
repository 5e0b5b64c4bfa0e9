"""Cross-validation that keeps every speaker on one side."""

import numpy as np

from gpuprof.corpus.people import namesakes

LEAST_LABEL_GROUPS = 10
"""Fewer distinct sets of labels than this are classes, and cannot stand in for speakers."""


def speaker_folds(speakers: np.ndarray, count: int, seed: int) -> np.ndarray:
    """The fold of each row, shape (rows,). It does not depend on the order of the rows.

    Folds differ by at most one speaker. With fewer speakers than `count`, each is a fold.
    People whose names are alike share a fold, in case they are one.
    """
    units = namesakes(speakers) if speakers.dtype.kind == "U" else speakers
    names, index = np.unique(units, return_inverse=True)
    return np.random.default_rng(seed).permutation(len(names))[index] % count


def groups_by_labels(labels: np.ndarray, otherwise: np.ndarray) -> np.ndarray:
    """A stand-in for speakers, from labels of shape (rows, kinds).

    One person's recordings carry the same labels, so this may join strangers but parts nobody.
    """
    keys = np.array([repr(row) for row in labels.tolist()])
    return keys if len(np.unique(keys)) >= LEAST_LABEL_GROUPS else otherwise


def even_order(speakers: np.ndarray, seed: int) -> np.ndarray:
    """Rows shuffled so that every speaker comes once before any comes twice, and so on."""
    shuffled = np.random.default_rng(seed).permutation(len(speakers))
    by_speaker = np.argsort(speakers[shuffled], kind="stable")
    names = speakers[shuffled][by_speaker]
    turn = np.empty(len(speakers), dtype=np.int64)
    turn[by_speaker] = np.arange(len(names)) - np.searchsorted(names, names)
    return shuffled[np.argsort(turn, kind="stable")]
