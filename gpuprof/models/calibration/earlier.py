"""What models of 0.1.0 hold in place of a `Distribution`."""

from collections.abc import Sequence
from dataclasses import dataclass
from statistics import NormalDist

import torch
from torch import Tensor

from gpuprof.models.calibration.curves import interpolate
from gpuprof.models.calibration.distribution import COVERAGE, TINY, widening

DEVIATIONS = NormalDist().inv_cdf((1 + COVERAGE) / 2)


@dataclass(frozen=True)
class LinkCurve:
    """Adds `offsets`, interpolated between ascending `knots` and constant beyond them."""

    knots: list[float]
    offsets: list[float]

    def __call__(self, scores: Tensor) -> Tensor:
        return scores + interpolate(scores, self.knots, self.offsets)


@dataclass(frozen=True)
class Interval:
    """Attributes:
    knots: estimates, ascending; `below` and `above` are the reach there for long speech.
    short_speech: as in a `Distribution`.
    floor: 0 for a trait that was never negative.
    """

    knots: Sequence[float]
    below: Sequence[float]
    above: Sequence[float]
    short_speech: float
    floor: float | None

    def __call__(self, estimates: Tensor, speech_duration: Tensor) -> tuple[Tensor, Tensor]:
        """The low and high ends."""
        reach = widening(self.short_speech, speech_duration).sqrt()
        low = estimates - reach * interpolate(estimates, self.knots, self.below)
        high = estimates + reach * interpolate(estimates, self.knots, self.above)
        if self.floor is not None:
            low = torch.minimum(low.clamp(min=self.floor), estimates)
        return low, high

    def under(self, estimates: Tensor, speech_duration: Tensor, values: Tensor) -> Tensor:
        """The probability of less than each value, by half a normal curve on either side."""
        low, high = self(estimates, speech_duration)
        distance = values - estimates[:, None]
        reach = torch.where(distance < 0, (estimates - low)[:, None], (high - estimates)[:, None])
        return torch.special.ndtr(DEVIATIONS * distance / reach.clamp(min=TINY))
