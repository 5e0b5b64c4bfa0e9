"""Per-feature normalisation, fitted on training rows. A missing value becomes a typical one."""

from dataclasses import dataclass

import torch
from torch import Tensor

from gpuprof.conf.system import NORMALISATIONS, require_one_of

MOST_QUANTILES = 1000
MOST_DEVIATIONS = 6.0
"""Z-scores stop here, so that one wild value cannot carry a polynomial kernel away."""
ROUNDING = 1e-6
"""A column whose spread is below this fraction of its size is constant."""


@dataclass(frozen=True)
class Affine:
    """`(value - origin) * gain` within +-`limit`, and `typical` for a missing value."""

    origin: Tensor
    gain: Tensor
    typical: Tensor
    limit: float | None

    def __call__(self, values: Tensor) -> Tensor:
        scaled = (values - self.origin).mul_(self.gain).nan_to_num_(*[torch.nan] * 3)
        if self.limit is None:
            return torch.where(scaled.isnan(), self.typical, scaled)
        return scaled.nan_to_num_(0.0).clamp_(-self.limit, self.limit)


@dataclass(frozen=True)
class Quantiles:
    """Maps to 0..1 as scikit-learn's `QuantileTransformer` does; `table` is (columns, levels)."""

    table: Tensor

    def __call__(self, values: Tensor) -> Tensor:
        table, last = self.table, self.table.shape[1] - 1
        values = values.T.contiguous()
        below = torch.searchsorted(table, values)
        up_to = torch.searchsorted(table, values, right=True)
        upper = below.clamp(1, last)
        low, high = table.gather(1, upper - 1), table.gather(1, upper)
        between = upper - 1 + (values - low) / (high - low)
        rank = torch.where(up_to > below, (below + up_to - 1) / 2, between) / last
        rank = torch.where(values >= table[:, -1:], 1.0, rank)
        rank = torch.where(values <= table[:, :1], 0.0, rank)
        known = values.isfinite() & (table[:, -1:] > table[:, :1])
        return torch.where(known, rank, 0.5).T.contiguous()


Normaliser = Affine | Quantiles


def fit_normaliser(values: Tensor, kind: str) -> Normaliser:
    """Fits `quantile`, `zscore`, `minmax` or `none`.

    Args:
        values: float32, shape (rows, columns); NaN and infinities count as missing.
    """
    require_one_of("the normalisation", kind, NORMALISATIONS)
    complete = bool(values.sum().isfinite())
    if not complete:
        values = values.nan_to_num(*[torch.nan] * 3)
    if kind == "quantile":
        return Quantiles(_quantiles(values, min(max(len(values), 2), MOST_QUANTILES)))
    average = torch.mean if complete else torch.nanmean
    mean = average(values, 0).nan_to_num()
    if kind == "none":
        return Affine(torch.zeros_like(mean), torch.ones_like(mean), mean, None)
    if kind == "minmax":
        origin, top = _quantiles(values, 2).T.contiguous()
        spread = top - origin
    else:
        origin, spread = mean, average((values - mean).square_(), 0).sqrt()
    gain = torch.where(spread > (ROUNDING * mean.abs()).clamp(min=1e-15), 1 / spread, 0.0)
    return Affine(
        origin, gain, (mean - origin) * gain, MOST_DEVIATIONS if kind == "zscore" else None
    )


def _quantiles(values: Tensor, count: int) -> Tensor:
    """Shape (columns, count), ascending; zeros for a column without values."""
    ordered = values.T.sort().values.double()  # NaN sorts last.
    last = (ordered.isfinite().sum(1, keepdim=True) - 1).clamp(min=0)
    position = last * torch.arange(count, device=values.device).double() / (count - 1)
    low, high = (
        ordered.gather(1, position.floor().long()),
        ordered.gather(1, position.ceil().long()),
    )
    return torch.lerp(low, high, position.frac()).nan_to_num().float()
