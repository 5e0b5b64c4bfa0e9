"""A stream's values reduced to the directions in which speakers differ."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from gpuprof.features.components import principal_components
from gpuprof.features.encoders.means import ENCODED
from gpuprof.models.dataset import Dataset
from gpuprof.models.folds import even_order
from gpuprof.models.regressors.normalisation import Affine, fit_normaliser

WHOLE = slice(None)
FITTED_ROWS = 10_000
NUISANCE_DIRECTIONS = 768
SHRINKAGE = 0.5
"""Added to the nuisance variance in every direction, where that of one column is 1."""


@dataclass(frozen=True)
class Projection:
    """Gives coordinates whose mean square is 1 on the training data.

    Attributes:
        basis: shape (columns, components), stored in half precision. Columns past it are unused.
    """

    normaliser: Affine
    basis: Tensor

    def __call__(self, values: Tensor) -> Tensor:
        return self.normaliser(values[:, : len(self.basis)]) @ self.basis.float()


def fit_projection(
    dataset: Dataset,
    stream: str,
    components: int,
    device: torch.device,
    seed: int,
    part: slice = WHOLE,
) -> Projection:
    """Principal components, after damping what varies within one recording. It uses no labels.

    Args:
        part: of an encoder's means, the columns that it will be given.
    """
    rows = np.sort(even_order(dataset.groups, seed)[:FITTED_ROWS])
    values, nuisance = torch.as_tensor(dataset.features[stream][rows], device=device), None
    if stream in ENCODED:
        values, nuisance = (half[:, part] for half in values.chunk(2, dim=1))
    normaliser = fit_normaliser(values, "zscore")
    assert isinstance(normaliser, Affine)
    scaled = normaliser(values)
    random = torch.Generator().manual_seed(seed)
    if nuisance is None:
        basis = principal_components(scaled, components, random)[1]
    else:
        damping = _damping(nuisance * normaliser.gain, random)
        basis = damping @ principal_components(scaled @ damping, components, random)[1]
    size = (scaled @ basis).square().mean().sqrt()
    return Projection(normaliser, (basis / size.clamp(min=1e-3)).half())


def _damping(nuisance: Tensor, random: torch.Generator) -> Tensor:
    """Within-class covariance normalisation (Hatch et al. 2006), of its main directions."""
    identity = torch.eye(nuisance.shape[1], device=nuisance.device)
    nuisance = nuisance[nuisance.isfinite().all(1)]
    if not nuisance.any():
        return identity
    spread = nuisance.square().mean(0).sqrt()
    spread = spread.clamp(min=0.1 * spread.mean())
    variances, directions = principal_components(nuisance / spread, NUISANCE_DIRECTIONS, random)
    removed = 1 - (SHRINKAGE / (SHRINKAGE + variances)).sqrt()
    return (identity - (directions * removed) @ directions.T) / spread[:, None]
