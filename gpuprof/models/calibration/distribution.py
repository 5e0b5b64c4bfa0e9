"""A distribution over a trait's values for each voice, by Bayes' rule from the system's scores."""

from dataclasses import dataclass

from torch import Tensor

from gpuprof.dsp.device import map_blocks
from gpuprof.models.calibration.curves import number_rows
from gpuprof.units import Seconds

COVERAGE = 0.9
FREEDOM = 12
"""Of Student's distribution, which scores follow about their mean."""
LEAST_SPEECH: Seconds = 0.1
TINY = 1e-12


def widening(short_speech: Seconds, speech_duration: Tensor) -> Tensor:
    """The variance of a score, over what is left of it with endless speech."""
    return 1 + short_speech / speech_duration.float().clamp(min=LEAST_SPEECH)


@dataclass(frozen=True)
class Distribution:
    """The trait's range is cut into cells, and each has a prior and the scores that it leads to.

    Part of a score's error belongs to the voice, and part averages out over its speech. So one
    speaker's recordings count as one long one, with the mean of their scores.

    Attributes:
        edges: of the cells, ascending; shape (cells + 1,).
        prior: the log of each cell's probability.
        means: of the scores, shape (cells, scores).
        whitening: makes their errors independent, with variance 1; shape (cells, scores, scores).
        reach: the least and most of each score that was seen, shape (2, scores).
        short_speech: the duration at which both parts of the error are equal.
        tail: the share beyond each end of the interval, which holds `COVERAGE` of speakers.
    """

    edges: Tensor
    prior: Tensor
    means: Tensor
    whitening: Tensor
    reach: Tensor
    short_speech: Seconds
    tail: float

    def masses(self, scores: Tensor, speech_duration: Tensor) -> Tensor:
        """From shape (voices, scores) to each cell's probability, shape (voices, cells)."""
        errors = scores.clamp(self.reach[0], self.reach[1])[:, None] - self.means
        distances = (self.whitening * errors[:, :, None]).sum(3).square().sum(2)
        distances /= (FREEDOM - 2) * widening(self.short_speech, speech_duration)[:, None]
        peaks = self.whitening.diagonal(dim1=1, dim2=2).log().sum(1)
        power = (FREEDOM + scores.shape[1]) / 2
        return (self.prior + peaks - power * distances.log1p()).softmax(1)

    def quantiles(self, scores: Tensor, speech_duration: Tensor) -> Tensor:
        """The interval's low end, the median and the high end; shape (voices, 3)."""
        levels = number_rows(scores.device, (self.tail, 0.5, 1 - self.tail)).T

        def of(block: slice) -> Tensor:
            masses = self.masses(scores[block], speech_duration[block])[:, None]
            passed = (levels - masses.cumsum(2) + masses) / (masses + TINY)
            return self.edges[0] + (passed.clamp_(0, 1) * self.edges.diff()).sum(2)

        return map_blocks(of, len(scores), self.whitening.numel(), scores)

    def below(self, scores: Tensor, speech_duration: Tensor, values: Tensor) -> Tensor:
        """The probability that the trait is under each value; both of shape (voices, values)."""

        def of(block: slice) -> Tensor:
            passed = (values[block, :, None] - self.edges[:-1]) / self.edges.diff()
            masses = self.masses(scores[block], speech_duration[block])[:, None]
            return (passed.clamp_(0, 1) * masses).sum(2)

        return map_blocks(of, len(scores), self.whitening.numel() * values.shape[1], scores)
