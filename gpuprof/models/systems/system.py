"""A fitted system: members that score stream values, and how their scores become estimates."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from gpuprof.models.calibration.earlier import LinkCurve
from gpuprof.models.calibration.probabilities import Logistic, Softmax

GENDER = "gender"
"""The name of the output that is positive for female voices."""

Scores = Mapping[str, Tensor]
"""For each output, shape (recordings,)."""


class Estimates(NamedTuple):
    """Attributes:
    female: a probability, shape (recordings,); NaN if gender was not learnt.
    traits: each of shape (recordings,).
    classes: for each label that is text, probabilities of shape (recordings, classes).
    evidence: for each of `traits`, as a `Distribution` takes it.
    """

    female: Tensor
    traits: dict[str, Tensor]
    classes: dict[str, Tensor]
    evidence: dict[str, Tensor]

    @staticmethod
    def joined(parts: Sequence["Estimates"], join: Callable[[list[Tensor]], Tensor]) -> "Estimates":
        """Each tensor is `join` of that tensor of every part."""
        females, *others = zip(*parts, strict=True)
        named = ({name: join([each[name] for each in own]) for name in own[0]} for own in others)
        return Estimates(join([*females]), *named)

    def take(self, rows: np.ndarray) -> "Estimates":
        return Estimates.joined([self], lambda only: only[0][rows])


@dataclass(frozen=True)
class Member:
    """One regressor of a system.

    Attributes:
        inputs: the streams that it reads, each with its column numbers, or None for all.
        outputs: the name of each of the regressor's outputs.
        weights: of each output, in the mean over the members that have it.
    """

    name: str
    inputs: dict[str, Tensor | None]
    regressor: Callable[[Tensor], Tensor]
    outputs: list[str]
    weights: list[float]

    def __call__(self, features: Mapping[str, Tensor]) -> dict[str, Tensor]:
        blocks = [
            features[stream] if columns is None else features[stream].index_select(1, columns)
            for stream, columns in self.inputs.items()
        ]
        scores = self.regressor(blocks[0] if len(blocks) == 1 else torch.cat(blocks, 1))
        return dict(zip(self.outputs, scores.unbind(1), strict=True))


@dataclass(frozen=True)
class Head:
    """One trait: the outputs that estimate it for each gender, and the range that it keeps to."""

    trait: str
    male: str
    female: str
    least: float
    most: float
    link: LinkCurve | None = None

    def mix(self, scores: Scores, female: Tensor) -> Tensor:
        """`female` is the probability with which the genders' estimates are mixed."""
        if self.female == self.male:
            return scores[self.male]
        return torch.lerp(scores[self.male], scores[self.female], female)

    def estimate(self, scores: Scores, female: Tensor) -> Tensor:
        score = self.mix(scores, female)
        return (self.link(score) if self.link else score).clamp(self.least, self.most)


@dataclass(frozen=True)
class ClassHead:
    """One label that is text. Each of its classes has an output."""

    trait: str
    classes: list[str]
    calibration: Softmax

    @property
    def outputs(self) -> list[str]:
        return [f"{self.trait}={name}" for name in self.classes]

    def gather(self, scores: Scores) -> Tensor:
        return torch.stack([scores[output] for output in self.outputs], 1)

    def __call__(self, scores: Scores) -> Tensor:
        return self.calibration(self.gather(scores))


@dataclass(frozen=True)
class System:
    """Predicts gender and traits from stream values, in batches on any device.

    Attributes:
        gender: None if the training data did not have both genders.
        choices: for each member and output, the C and the features that training chose.
        corpora: tells which of its training corpora a voice resembles, if there are several.
    """

    members: list[Member]
    gender: Logistic | None
    heads: list[Head]
    choices: dict[str, dict[str, Any]]
    class_heads: list[ClassHead] = field(default_factory=list)
    corpora: ClassHead | None = None

    @property
    def traits(self) -> list[str]:
        """Those that are numbers."""
        return [head.trait for head in self.heads]

    def bounds(self, trait: str) -> tuple[float, float]:
        """The least and the most of its training labels."""
        return next((head.least, head.most) for head in self.heads if head.trait == trait)

    def scores(self, features: Mapping[str, Tensor]) -> Scores:
        """From each stream's values, float32 of shape (recordings, width)."""
        return mean_scores(self.members, [member(features) for member in self.members])

    def combine(self, scores: Scores, female: Tensor | None = None) -> Estimates:
        """Args:
        female: the true gender as 1 or 0, to use in place of the predicted; NaN where unknown.
        """
        if self.gender is None:
            probability = torch.full_like(next(iter(scores.values())), torch.nan)
        else:
            probability = self.gender(scores[GENDER])
        mix = probability if female is None else torch.where(female.isnan(), probability, female)
        alike = self.corpora(scores) if self.corpora else torch.ones_like(mix)[:, None]
        return Estimates(
            probability,
            {head.trait: head.estimate(scores, mix) for head in self.heads},
            {head.trait: head(scores) for head in self.class_heads},
            {
                head.trait: torch.cat([head.mix(scores, mix)[:, None], alike], 1)
                for head in self.heads
            },
        )


def mean_scores(members: Sequence[Member], scores: Sequence[Scores]) -> Scores:
    """The weighted mean of each output, from the scores of each member."""
    sums: dict[str, Any] = {}
    totals: dict[str, float] = {}
    for member, own in zip(members, scores, strict=True):
        for output, weight in zip(member.outputs, member.weights, strict=True):
            sums[output] = sums.get(output, 0) + weight * own[output]
            totals[output] = totals.get(output, 0) + weight
    return {output: sums[output] / totals[output] for output in sums}
