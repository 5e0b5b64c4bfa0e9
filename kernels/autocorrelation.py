"""Autocorrelation of pre-emphasised, tapered windows, read straight from the signal."""

from numpy import float64

from gpuprof.kernels.lanes import Array, Body, Scratch, Value, fetch
from gpuprof.kernels.launcher import kernel

LAGS_AT_ONCE = 7
"""Their sums and samples just fill the 32 registers of AVX-512."""


@kernel(registers=1, grain=256, crowded=True)
def autocorrelation(scratch: Scratch, capacity: int) -> Body:
    """One item a frame, in float64: in float32 the poles of order 80 move by many Hz.

    Args:
        capacity: at least the window's length plus `LAGS_AT_ONCE`.

    Args of the body:
        signal: shape (samples,).
        starts: where each window begins.
        taper: float64, shape (length,).
        emphasis: float64. Unless it is 0, a window is one sample longer and loses its mean.
        lags: out, float64, shape (frames, lags).
    """

    def body(
        frame: Value, signal: Array, starts: Array, taper: Array, emphasis: Value, lags: Array
    ) -> None:
        length, count = taper.shape[0], lags.shape[1]
        window, sums = scratch(capacity, float64), scratch(LAGS_AT_ONCE, float64)
        fetch(signal, starts[frame], length + (emphasis != 0), window)
        total = zero = window[0] - window[0]
        if emphasis != 0:
            for n in range(length):
                window[n] = window[n + 1] - emphasis * window[n]
                total += window[n]
        mean = total / length
        for n in range(length):
            window[n] = (window[n] - mean) * taper[n]
        for n in range(length, length + LAGS_AT_ONCE):
            window[n] = zero

        for first in range(0, count, LAGS_AT_ONCE):
            s0 = s1 = s2 = s3 = s4 = s5 = s6 = zero
            x0, x1, x2 = window[first], window[first + 1], window[first + 2]
            x3, x4, x5 = window[first + 3], window[first + 4], window[first + 5]
            for n in range(length - first):
                x, x6 = window[n], window[n + first + 6]
                s0, s1, s2, s3 = s0 + x * x0, s1 + x * x1, s2 + x * x2, s3 + x * x3
                s4, s5, s6 = s4 + x * x4, s5 + x * x5, s6 + x * x6
                x0, x1, x2, x3, x4, x5 = x1, x2, x3, x4, x5, x6
            sums[0], sums[1], sums[2], sums[3] = s0, s1, s2, s3
            sums[4], sums[5], sums[6] = s4, s5, s6
            for lag in range(first, min(first + LAGS_AT_ONCE, count)):
                lags[frame, lag] = sums[lag - first]

    return body
