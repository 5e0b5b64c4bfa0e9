"""Whether one set of errors is smaller than another by more than chance."""

import numpy as np

SIGNIFICANCE = 0.05


def paired_t_test(differences: np.ndarray) -> float | None:
    """The two-sided p-value that the differences average zero; None for a single one."""
    from scipy.special import stdtr

    count = len(differences)
    if count < 2:
        return None
    spread = differences.std(ddof=1) / np.sqrt(count)
    if spread == 0:
        return 0.0 if differences[0] else 1.0
    return float(2 * stdtr(count - 1, -abs(differences.mean()) / spread))


def is_gain(gains: np.ndarray) -> bool:
    """Whether one gain for each speaker averages above zero by more than chance."""
    p = paired_t_test(gains)
    return p is not None and p < SIGNIFICANCE and bool(gains.mean() > 0)
