"""Cross-validation that keeps every speaker on one side."""

from collections.abc import Sequence

import numpy as np

from gpuprof.corpus.people import namesakes

LEAST_LABEL_GROUPS = 10
"""Fewer distinct sets of labels than this are classes, and cannot stand in for speakers."""


def speaker_folds(
    speakers: np.ndarray, count: int, seed: int, strata: Sequence[np.ndarray] = ()
) -> np.ndarray:
    """The fold of each row, shape (rows,). It does not depend on the order of the rows.

    Folds differ by at most one speaker. With fewer speakers than `count`, each is a fold.
    People whose names are alike share a fold, in case they are one.

    Args:
        strata: labels of the rows. The values of the first are spread evenly over the folds, and
            those of the others as far as that allows.
    """
    units = namesakes(speakers) if speakers.dtype.kind == "U" else speakers
    names, index = np.unique(units, return_inverse=True)
    keys = np.zeros((1 + len(strata), len(names)), dtype=int)
    keys[-1] = np.random.default_rng(seed).permutation(len(names))
    for key, labels in zip(keys, strata, strict=False):
        np.maximum.at(key, index, np.unique(labels, return_inverse=True)[1])
    return np.lexsort(keys[::-1]).argsort()[index] % count


def choose_apart(losses: np.ndarray, folds: np.ndarray) -> tuple[int, np.ndarray]:
    """The best candidate; and for each row, the one that is best in the other folds.

    Args:
        losses: shape (candidates, rows); NaN where a row does not count.
    """
    _, index = np.unique(folds, return_inverse=True)
    sums = np.array([np.bincount(index, own) for own in np.nan_to_num(losses)])
    return int(sums.sum(1).argmin()), (sums.sum(1, keepdims=True) - sums).argmin(0)[index]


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
