"""Fitted regressions as plain tensors. They predict on any device, without scikit-learn or cuML."""

from dataclasses import dataclass

import torch
from torch import Tensor

from gpuprof.dsp.device import map_blocks
from gpuprof.dsp.product import product
from gpuprof.models.regressors.normalisation import Normaliser
from gpuprof.models.regressors.projection import Projection

BLOCK_ROWS_FACTOR = 16
"""A matrix product wants larger blocks than the cache-sized ones of frame analysis."""


@dataclass(frozen=True)
class KernelFunction:
    """`linear`: g x.y; `poly`: ((g x.y + 1) / 2)^degree; `rbf`: exp(-g |x - y|^2).

    Attributes:
        centre: a typical value. Distances taken about it lose no digits to a large mean.
    """

    name: str
    gamma: float
    degree: int
    centre: float = 0.0

    def __call__(self, left: Tensor, right: Tensor) -> Tensor:
        """Shape (left rows, right rows)."""
        if self.name == "rbf":
            left, right = left - self.centre, right - self.centre
        products = product(left, right.T).mul_(self.gamma)
        if self.name == "linear":
            return products
        if self.name == "poly":
            return products.add_(1).div_(2).pow_(self.degree)
        products.mul_(2).sub_(self.gamma * left.square().sum(1, keepdim=True))
        return products.sub_(self.gamma * right.square().sum(1)).clamp_(-60, 0).exp_()


@dataclass(frozen=True)
class Regressor:
    """Several outputs over the same features, which share their support vectors.

    Attributes:
        support: transformed rows in single or half precision, shape (vectors, width). None for a
            linear kernel, whose support vectors are summed into `coefficients`.
        coefficients: shape (vectors or width, outputs).
        intercepts: shape (outputs,).
        rooted: which outputs were fitted to the square root of their label, if any.
    """

    transform: Projection | Normaliser
    kernel: KernelFunction
    support: Tensor | None
    coefficients: Tensor
    intercepts: Tensor
    rooted: Tensor | None = None

    def __call__(self, features: Tensor) -> Tensor:
        """From shape (rows, width) to (rows, outputs)."""
        support = None if self.support is None else self.support.float()

        def predict(block: slice) -> Tensor:
            values = self.transform(features[block])
            if support is not None:
                values = self.kernel(values, support)
            scores = self.intercepts.addmm(values, self.coefficients)
            if self.rooted is None:
                return scores
            return torch.where(self.rooted, scores * scores.abs(), scores)

        width = max(features.shape[1], len(self.coefficients))
        return map_blocks(predict, len(features), 1 + width // BLOCK_ROWS_FACTOR, features)
