"""Pitch candidates by subharmonic summation (Hermes 1988), from a power spectrum."""

import math

from numpy import float32

from gpuprof.kernels.lanes import Array, Body, Scratch, Value, any_lane, fetch, where
from gpuprof.kernels.launcher import device_function, kernel

POINTS = 513
"""Of the spectrum, and of the logarithmic axis."""
HARMONICS = 15
HARMONIC_DECAY = 0.85
CANDIDATES = 6
PADDED = POINTS + 256
"""Room for the highest harmonic's shift."""


@device_function
def _keep_near_peaks(spectrum: Array, kept: Array, zero: Value) -> None:
    """Zeroes the bins between peaks that are more than two from both, then smooths."""
    since = zero + float32(-POINTS)  # Bins since the last peak; negative before the first.
    before = zero
    for k in range(POINTS):
        here = spectrum[k]
        peak = (here > before) & (here >= spectrum[k + 1])
        since = where(peak, zero, since + float32(1))
        kept[k], before = since, here
    until = zero + float32(-POINTS)
    for k in range(POINTS - 1, -1, -1):
        until = where(kept[k] == zero, zero, until + float32(1))
        kept[k] = where(min(kept[k], until) > float32(2), zero, spectrum[k])
    before, spectrum[POINTS - 1] = zero, kept[POINTS - 1]
    for k in range(POINTS - 1):
        spectrum[k] = float32(0.25) * (before + kept[k + 1]) + float32(0.5) * kept[k]
        before = kept[k]


@device_function
def _curvatures(spectrum: Array, elimination: Array, curvatures: Array, zero: Value) -> None:
    slope, carried = (spectrum[1] - spectrum[0]) * elimination[0, 0], zero
    for k in range(1, POINTS - 1):
        following = (spectrum[k + 1] - spectrum[k]) * elimination[k, 0]
        carried = (following - slope) * elimination[k, 1] - carried * elimination[k, 2]
        curvatures[k], slope = carried, following
    carried = curvatures[0] = curvatures[POINTS - 1] = zero
    for k in range(POINTS - 2, 0, -1):
        carried = curvatures[k] = curvatures[k] - carried * elimination[k, 3]


@kernel(registers=1, grain=128)
def subharmonic_peaks(scratch: Scratch) -> Body:
    """One item a frame.

    Args of the body:
        power: `POINTS` bins of each frame, end to end.
        elimination: for each bin, 1 / the distance to the next, then the weights of the change of
            slope, of the previous row and of the next curvature; shape (POINTS, 4).
        below: the bin under each point of the logarithmic axis.
        weights: of that bin, the next, and their curvatures; shape (POINTS, 4).
        shifts: of each harmonic, in points.
        peaks: out, the positions of the highest peaks, highest first, then their voicing
            probabilities; shape (frames, 2 * CANDIDATES). Both are 0 for a missing peak.
    """

    def body(
        frame: Value,
        power: Array,
        elimination: Array,
        below: Array,
        weights: Array,
        shifts: Array,
        peaks: Array,
    ) -> None:
        spectrum, work = scratch(PADDED, float32), scratch(PADDED, float32)
        axis, decay = scratch(PADDED, float32), scratch(HARMONICS, float32)
        heights, places = scratch(CANDIDATES, float32), scratch(CANDIDATES, float32)
        scores = scratch(CANDIDATES, float32)
        fetch(power, frame * POINTS, POINTS, spectrum)
        for k in range(POINTS):
            spectrum[k] = math.sqrt(spectrum[k])
        zero = min(spectrum[0], float32(0))
        spectrum[POINTS] = zero
        _keep_near_peaks(spectrum, work, zero)
        _curvatures(spectrum, elimination, work, zero)
        for point in range(POINTS):
            k = below[point]
            value = spectrum[k] * weights[point, 0] + spectrum[k + 1] * weights[point, 1]
            value += work[k] * weights[point, 2] + work[k + 1] * weights[point, 3]
            axis[point] = max(value, zero)
        for point in range(POINTS, PADDED):
            axis[point] = zero

        decay[0] = zero + float32(1)
        for harmonic in range(1, HARMONICS):
            decay[harmonic] = decay[harmonic - 1] * float32(HARMONIC_DECAY)
        total = zero
        for point in range(POINTS):
            value, others = axis[point], zero  # Two sums, so that neither waits for itself.
            for harmonic in range(1, HARMONICS, 2):
                value += axis[point + shifts[harmonic]] * decay[harmonic]
                others += axis[point + shifts[harmonic + 1]] * decay[harmonic + 1]
            axis[point] = value = value + others
            total += value

        for rank in range(CANDIDATES):
            heights[rank] = places[rank] = scores[rank] = zero
        for point in range(1, POINTS - 1):
            before, here, after = axis[point - 1], axis[point], axis[point + 1]
            peak = (here > before) & (here > after) & (here > heights[CANDIDATES - 1])
            if not any_lane(peak):
                continue
            rise = float32(0.5) * (after - before)
            offset = rise / ((here - before) + (here - after))
            height = where(peak, here, zero)
            place, score = float32(point) + offset, here + float32(0.5) * rise * offset
            for rank in range(CANDIDATES):
                higher = height > heights[rank]
                height, heights[rank] = min(height, heights[rank]), max(height, heights[rank])
                held = places[rank]
                place, places[rank] = where(higher, held, place), where(higher, place, held)
                held = scores[rank]
                score, scores[rank] = where(higher, held, score), where(higher, score, held)

        mean = total / float32(POINTS)
        for rank in range(CANDIDATES):
            peaks[frame, rank] = places[rank]
            voicing = float32(1) - mean / scores[rank]
            peaks[frame, CANDIDATES + rank] = where(scores[rank] > mean, voicing, zero)

    return body
