"""Which recordings are copies of earlier ones, by sorting and never by comparing all pairs."""

import numpy as np

from gpuprof.auditing.signatures import BITS, CONTOUR_BANDS, CONTOUR_CELLS
from gpuprof.units import Seconds

NEIGHBOURS = 3
"""Each recording meets so many others in each order."""
BUCKET = 8
"""A key has as many bits as leave about so many recordings with each value."""
MOST_DIFFERENT_BITS = 0.22 * BITS
MOST_STRETCH = 0.08
"""Of the spread, which moves a little when a codec changes faint sounds."""
SHIFTS = np.arange(-6, 6.5, 0.5)
LAG = 2
"""Cells of the contour."""
MOST_UNLIKENESS = 0.12
"""One less the correlation between the changes in two contours."""
SENTENCE_SPREAD: Seconds = 0.35
"""A word holds less to tell two readings apart by, so it must match that much better."""
PAIRS_AT_ONCE = 2048


def originals(bits: np.ndarray, contours: np.ndarray, spreads: np.ndarray) -> np.ndarray:
    """For each row of `Signatures`, the first row with the same sound: its own, if no copy."""
    first, heard = np.arange(len(spreads)), np.flatnonzero(spreads > 0)
    later, earlier = (heard[rows] for rows in _nearest_earlier(bits[heard], spreads[heard]))
    for start in range(0, len(later), PAIRS_AT_ONCE):
        one, other = later[start : start + PAIRS_AT_ONCE], earlier[start : start + PAIRS_AT_ONCE]
        likeness = _likeness(contours[one], contours[other], spreads[one] / spreads[other])
        same = likeness >= 1 - MOST_UNLIKENESS * np.minimum(1, spreads[one] / SENTENCE_SPREAD)
        first[one[same]] = other[same]
    while ((further := first[first]) != first).any():
        first = further
    return first


def _nearest_earlier(bits: np.ndarray, spreads: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The rows that have a similar one before them, and the most similar one that each met.

    Each order is by a few of the bits and then by spread, so copies often lie side by side.
    """
    count, by_spread = len(spreads), np.argsort(spreads, kind="stable")
    bits, lengths = bits[by_spread], np.log(spreads[by_spread])
    words, wide = bits.view(np.uint16), bits.view(np.uint64)
    kept = np.uint16((1 << min(16, (count // BUCKET).bit_length())) - 1)
    nobody = int(MOST_DIFFERENT_BITS) * count
    best = np.full(count, nobody)
    for column in range(words.shape[1]):
        order = np.argsort(words[:, column] & kept, kind="stable")
        own, signs = lengths[order], wide[order]
        for step in range(1, NEIGHBOURS + 1):
            differing = np.bitwise_count(signs[step:] ^ signs[:-step]).sum(1, dtype=np.int64)
            near = (np.abs(own[step:] - own[:-step]) < MOST_STRETCH) & (differing * count < nobody)
            one, other = by_spread[order[step:][near]], by_spread[order[:-step][near]]
            found = differing[near] * count + np.minimum(one, other)
            np.minimum.at(best, np.maximum(one, other), found)
    later = np.flatnonzero(best < nobody)
    return later, best[later] % max(1, count)


def _likeness(one: np.ndarray, other: np.ndarray, stretch: np.ndarray) -> np.ndarray:
    """The best correlation at any shift, once both run at the same pace."""
    likeness = np.ones(len(one))
    unlike = np.flatnonzero((one != other).any(1))
    shape = (len(unlike), CONTOUR_CELLS, CONTOUR_BANDS)
    levels = (each[unlike].reshape(shape).astype(np.float32) for each in (one, other))
    first, second = (each[:, LAG:] - each[:, :-LAG] for each in levels)
    last = CONTOUR_CELLS - LAG - 1
    cells = ((np.arange(last + 1) - last / 2) * stretch[unlike, None] + last / 2).astype(np.float32)
    rows, best = np.arange(len(unlike))[:, None], np.zeros(len(unlike))
    for shift in SHIFTS.tolist():
        inside = ((cells + shift >= 0) & (cells + shift <= last))[..., None]
        places = (cells + shift).clip(0, last - 0.001)
        whole, part = places.astype(int), (places % 1)[..., None]
        moved = (second[rows, whole] * (1 - part) + second[rows, whole + 1] * part) * inside
        pairs = ((first, moved), (first * inside, first), (moved, moved))
        both, own, its = (np.einsum("ijk,ijk->i", *pair) for pair in pairs)
        best = np.maximum(best, both / np.sqrt(own * its + 1e-9))
    likeness[unlike] = best
    return likeness
