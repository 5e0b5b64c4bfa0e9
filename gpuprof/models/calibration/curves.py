"""A model's lists of numbers, on the device of the values that they apply to."""

from collections.abc import Sequence

import numpy as np
from torch import Tensor

from gpuprof.dsp.device import constant


@constant
def number_rows(*rows: tuple[float, ...]) -> np.ndarray:
    return np.array(rows, dtype=np.float64)


def interpolate(values: Tensor, knots: Sequence[float], heights: Sequence[float]) -> Tensor:
    """`np.interp` on any device, for strictly ascending knots."""
    at, height = number_rows(values.device, tuple(knots), tuple(heights))
    passed = ((values[..., None] - at[:-1]) / at.diff()).clamp(0, 1)
    return values * 0 + height[0] + (passed * height.diff()).sum(-1)
