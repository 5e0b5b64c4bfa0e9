"""Filters a signal and keeps every so many samples, by the transforms of its phases."""

from numpy import float32, uint64

from gpuprof.kernels.fft import transform
from gpuprof.kernels.lanes import Array, Body, Scratch, Value, fetch, stow
from gpuprof.kernels.launcher import kernel

POINTS = 512
VALUES = 2 * POINTS


@kernel(registers=1, grain=64, cpu_only=True)
def decimation(scratch: Scratch, factor: int) -> Body:
    """One item two runs of `kept` outputs, which go through as one complex signal.

    Args of the body:
        signal: `factor` times (`kept` + `POINTS`) samples are read from each item's start.
        responses: the conjugate transform of each phase of the filter, over `POINTS`; shape
            (factor, VALUES).
        turns, places: from `fft.py`, for `POINTS`.
    """
    room = factor * VALUES

    def body(
        item: Value,
        signal: Array,
        responses: Array,
        turns: Array,
        places: Array,
        kept: Value,
        outputs: Array,
    ) -> None:
        read, z, sums = scratch(room, float32), scratch(VALUES, float32), scratch(VALUES, float32)
        fetch(signal, item * (2 * kept * factor), factor * (kept + POINTS), read)
        for n in range(VALUES):
            sums[n] = read[0] - read[0]
        for phase in range(factor):
            for n in range(POINTS):
                z[2 * n] = read[factor * n + phase]
                z[2 * n + 1] = read[factor * (n + kept) + phase]
            transform(z, POINTS, turns)
            for k in range(POINTS):
                at = places[uint64(k)]
                real, imaginary = (
                    responses[phase, uint64(2 * k)],
                    responses[phase, uint64(2 * k + 1)],
                )
                # With the parts swapped, the next transform is the inverse.
                sums[2 * k + 1] += z[at] * real - z[at + 1] * imaginary
                sums[2 * k] += z[at] * imaginary + z[at + 1] * real
        transform(sums, POINTS, turns)
        for n in range(kept):
            at = places[uint64(n)]
            z[n], z[n + kept] = sums[at + 1], sums[at]
        stow(z, 2 * kept, outputs, item * (2 * kept))

    return body
