"""One exact SVR on a precomputed kernel: by cuML on a GPU, or by scikit-learn."""

import logging
from functools import cache
from importlib import import_module
from importlib.util import find_spec
from typing import Any

import numpy as np
import torch
from torch import Tensor

from gpuprof.errors import UsageError

logger = logging.getLogger(__name__)

MOST_CACHE_MEGABYTES = 256
STRIP_ROWS = 64


def choose_backend(name: str, device: torch.device) -> str:
    """Resolves `auto`: cuML where it is installed and the device is a GPU."""
    if name == "auto":
        return "cuml" if device.type == "cuda" and find_spec("cuml") else "sklearn"
    if name == "cuml" and device.type != "cuda":
        raise UsageError(f"system.svr.backend=cuml needs a GPU, and the device is {device}")
    if name == "cuml" and not find_spec("cuml"):
        raise UsageError("system.svr.backend=cuml needs cuML: pip install 'gpuprof[cuml]'")
    return name


def fit_exact(
    gram: Tensor,
    rows: np.ndarray,
    target: np.ndarray,
    weights: np.ndarray,
    C: float,
    epsilon: float,
    backend: str,
) -> tuple[np.ndarray, float]:
    """Each row's dual coefficient, and the intercept: predictions are `gram @ duals + intercept`.

    Args:
        gram: float32 and square. The SVR is fitted to its `rows`, ascending, and those columns.
        weights: positive; they multiply C.
    """
    duals = np.zeros(len(target))
    if np.ptp(target) <= 2 * epsilon:
        # A constant fits the tube. cuML has no answer without support vectors, or for one row.
        return duals, float(target.min() + target.max()) / 2
    settings = {"kernel": "precomputed", "C": C, "epsilon": epsilon}
    fit = _fit_with_cuml if backend == "cuml" else _fit_with_sklearn
    _announce(backend)
    support, coefficients, intercept = fit(gram, rows, target, weights, settings)
    # Both give signed coefficients of shape (1, vectors), in the order of `support_`.
    np.add.at(duals, support, coefficients.ravel())
    return duals, float(np.ravel(intercept)[0])


def _fit_with_sklearn(
    gram: Tensor, rows: Any, target: Any, weights: Any, settings: dict[str, Any]
) -> Any:
    from sklearn import config_context
    from sklearn.svm import SVR

    # A strip at a time, since fresh memory costs more than the fit. NumPy's comes in huge pages.
    part = np.empty((len(rows), len(rows)))
    for start in range(0, len(rows), STRIP_ROWS):
        strip = gram[rows[start : start + STRIP_ROWS]].cpu().numpy()
        part[start : start + STRIP_ROWS] = strip if len(rows) == len(gram) else strip.take(rows, 1)
    with config_context(assume_finite=True):
        svr = SVR(**settings).fit(part, target, sample_weight=weights)
    return svr.support_, svr.dual_coef_, svr.intercept_


def _fit_with_cuml(
    gram: Tensor, rows: Any, target: Any, weights: Any, settings: dict[str, Any]
) -> Any:
    gram = gram if len(rows) == len(gram) else gram[rows][:, rows]
    with torch.cuda.device_of(gram):
        if gram.is_cuda:
            torch.cuda.synchronize()  # cuML works on a stream of its own.
        # It allocates its whole cache, by default 1 GiB, and has no use for more than the kernel.
        megabytes = min(MOST_CACHE_MEGABYTES, 1 + 4 * gram.nbytes // 2**20)
        svr = import_module("cuml.svm").SVR(**settings, cache_size=megabytes, output_type="numpy")
        # cuML takes column-major input, which the transpose of a symmetric matrix is for free.
        svr.fit(gram.T, target.astype(np.float32), sample_weight=weights.astype(np.float32))
        return svr.support_, svr.dual_coef_, svr.intercept_


@cache
def _announce(backend: str) -> None:
    logger.info("Fitting SVRs with %s", "cuML" if backend == "cuml" else "scikit-learn")
