"""A distribution over a trait's values for each voice, by Bayes' rule from the system's scores."""

from dataclasses import dataclass

from torch import Tensor

from gpuprof.dsp.device import map_blocks
from gpuprof.models.calibration.curves import number_rows
from gpuprof.units import Seconds

COVERAGE = 0.9
FREEDOMS = (5.0, 20.0)
"""Of Student's distributions, which scores follow about their means. The last is that of a trait's
own score. Before it may come the score of a child's age, which is far off for some adults."""
LEAST_SPEECH: Seconds = 0.1
TINY = 1e-12


def widening(short_speech: Seconds, speech_duration: Tensor) -> Tensor:
    """The variance of a score, over what is left of it with endless speech."""
    return 1 + short_speech / speech_duration.float().clamp(min=LEAST_SPEECH)


@dataclass(frozen=True)
class Distribution:
    """The trait's range is cut into cells, and each has a prior and the scores that it leads to.

    A voice's evidence is its scores, and then how much it resembles each training corpus. Part of
    a score's error belongs to the voice, and part averages out over its speech. So one speaker's
    recordings count as one long one, with the mean of their evidence.

    Attributes:
        edges: of the cells, ascending; shape (cells + 1,).
        prior: the log of each cell's probability, shape (corpora, cells).
        means: of the scores, shape (corpora, cells, scores).
        spreads: their standard deviations with endless speech, of the same shape.
        reach: the least and most of each score that was seen, shape (2, scores).
        short_speech: the duration at which both parts of the error are equal.
        tail: the share beyond each end of the interval, which holds `COVERAGE` of speakers.
        whole: the share of each corpus's labels that are whole numbers and no ranges.
    """

    edges: Tensor
    prior: Tensor
    means: Tensor
    spreads: Tensor
    reach: Tensor
    short_speech: Seconds
    tail: float
    whole: Tensor

    def masses(self, evidence: Tensor, speech_duration: Tensor) -> Tensor:
        """Each cell's probability, shape (voices, cells)."""
        count = self.means.shape[2]
        scores = evidence[:, None, None, :count].clamp(self.reach[0], self.reach[1])
        freedoms = number_rows(evidence.device, FREEDOMS[-count:])
        distances = ((scores - self.means) / self.spreads).square() / (freedoms - 2)
        distances /= widening(self.short_speech, speech_duration)[:, None, None, None]
        # Each score has its own tails, so that an odd one takes nothing from the other.
        falls = ((freedoms + 1) / 2 * distances.log1p()).sum(3)
        each = (self.prior - self.spreads.log().sum(2) - falls).softmax(2)
        return (each * evidence[:, count:, None]).sum(1)

    def quantiles(self, evidence: Tensor, speech_duration: Tensor) -> Tensor:
        """The interval's low end, the median and the high end; shape (voices, 3)."""
        levels = number_rows(evidence.device, (self.tail, 0.5, 1 - self.tail)).T

        def of(block: slice) -> Tensor:
            masses = self.masses(evidence[block], speech_duration[block])[:, None]
            passed = (levels - masses.cumsum(2) + masses) / (masses + TINY)
            return self.edges[0] + (passed.clamp_(0, 1) * self.edges.diff()).sum(2)

        return map_blocks(of, len(evidence), self.means.numel(), evidence)

    def below(self, evidence: Tensor, speech_duration: Tensor, values: Tensor) -> Tensor:
        """The probability that the trait is under each value; both of shape (voices, values)."""

        def of(block: slice) -> Tensor:
            passed = (values[block, :, None] - self.edges[:-1]) / self.edges.diff()
            masses = self.masses(evidence[block], speech_duration[block])[:, None]
            return (passed.clamp_(0, 1) * masses).sum(2)

        return map_blocks(of, len(evidence), self.means.numel() * values.shape[1], evidence)

    def labelled_below(self, evidence: Tensor, speech_duration: Tensor, edges: Tensor) -> Tensor:
        """The probability that a label is under each of some whole numbers; shape (voices, edges).

        Labels of 20 spread their probability to both sides of 20, and none of it is under 20.
        """
        whole = (evidence[:, self.means.shape[2] :] * self.whole).sum(1, keepdim=True)
        return self.below(evidence, speech_duration, edges - whole / 2)
