"""Rows of floats to bytes, and products of those bytes back to floats, each in one pass.

Only the CPU runs these.
"""

from numpy import float32, int32, uint8

from gpuprof.kernels.lanes import Array, Body, Scratch, Value
from gpuprof.kernels.launcher import kernel

STEPS = 254
"""One fewer than a byte has, so that zero can lie on a step."""
LEAST_STEP = 1e-12
MAGNITUDE_BITS = 0x7FFFFFFF


@kernel(grain=4096, cpu_only=True)
def quantise(scratch: Scratch) -> Body:
    """One item a row.

    Args of the body:
        values: float32, shape (rows, columns); `bits` is the same memory as int32.
        counts: out, uint8, of the same shape.
        scales: out, float32, shape (rows, 2): the step, and the count that stands for zero.
            `scale_bits` is the same memory as int32.
    """

    def body(
        row: Value, values: Array, bits: Array, counts: Array, scales: Array, scale_bits: Array
    ) -> None:
        # Floats of one sign sort as their bits do, and only a maximum of integers is vectorised.
        above, below = int32(0), int32(0)
        for column in range(values.shape[1]):
            own = bits[row, column]
            above = max(above, own)
            below = max(below, int32(own ^ ~MAGNITUDE_BITS))
        scale_bits[row, 0], scale_bits[row, 1] = above, below
        step = max((scales[row, 0] + scales[row, 1]) / float32(STEPS), float32(LEAST_STEP))
        zero = float32(int32(scales[row, 1] / step + float32(0.99)))
        scales[row, 0], scales[row, 1] = step, zero
        inverse, offset = float32(1) / step, zero + float32(0.5)
        for column in range(values.shape[1]):
            counts[row, column] = uint8(int32(values[row, column] * inverse + offset))

    return body


@kernel(grain=4096, cpu_only=True)
def dequantise(scratch: Scratch) -> Body:
    """One item a row.

    Args of the body:
        products: of `counts` with weights; in and out, float32, shape (rows, outputs).
        scales: as `quantise` gave them.
        sums, bias: of each output's weights, and what is added to it; shape (outputs,).
    """

    def body(row: Value, products: Array, scales: Array, sums: Array, bias: Array) -> None:
        step, zero = scales[row, 0], scales[row, 1]
        for column in range(products.shape[1]):
            products[row, column] = (products[row, column] - zero * sums[column]) * step + bias[
                column
            ]

    return body
