"""The Levinson-Durbin recursion."""

from numpy import float64

from gpuprof.kernels.lanes import Array, Body, Scratch, Value
from gpuprof.kernels.launcher import kernel

MAX_ORDER = 128


@kernel(registers=2, grain=2048)
def levinson(scratch: Scratch) -> Body:
    """One item a frame, in float64.

    Args of the body:
        lags: shape (frames, order + 1).
        coefficients: out, a1 to ap of 1 + a1/z + ...; shape (frames, order).
        errors: out, the residual energy; shape (frames,).
    """

    def body(frame: Value, lags: Array, coefficients: Array, errors: Array) -> None:
        order = coefficients.shape[1]
        r, a = scratch(MAX_ORDER, float64), scratch(MAX_ORDER, float64)
        error = lags[frame, 0]
        for step in range(order):
            r[step] = residual = lags[frame, step + 1]
            for k in range(step):
                residual += a[k] * r[step - 1 - k]
            reflection = -residual / error
            for k in range((step + 1) // 2):
                low, high = a[k], a[step - 1 - k]
                a[k], a[step - 1 - k] = low + reflection * high, high + reflection * low
            a[step] = reflection
            error *= 1.0 - reflection * reflection
        for k in range(order):
            coefficients[frame, k] = a[k]
        errors[frame] = error

    return body
