"""All that a model learnt from labels, and the columns that it makes of its estimates."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import pad

from gpuprof.dsp.device import CPU, to_device, to_host
from gpuprof.models.calibration.distribution import Distribution
from gpuprof.models.calibration.earlier import Interval
from gpuprof.models.calibration.weights import TraitRows
from gpuprof.models.dataset import GENDERS
from gpuprof.models.novelty import Novelty
from gpuprof.models.systems.system import GENDER, Estimates, System


@dataclass(frozen=True)
class Predictor:
    """Attributes:
    intervals: in a model of 0.1.0, one for each trait that is a number.
    novelty: tells which recordings are unlike the training data; None without enough of it.
    distributions: in any later model, one for each such trait.
    medians: the traits whose estimate is the median, and not the system's own value.
    """

    system: System
    intervals: dict[str, Interval]
    novelty: Novelty | None
    distributions: dict[str, Distribution] = field(default_factory=dict)
    medians: list[str] = field(default_factory=list)

    @property
    def classes(self) -> dict[str, list[str]]:
        return {GENDER: GENDERS} | {head.trait: head.classes for head in self.system.class_heads}

    def report(self, estimates: Estimates, speech_duration: Tensor) -> dict[str, Tensor]:
        """The `output_columns`, each of shape (recordings,).

        A class is its number in `classes`, beside its own probability. Both are NaN for a gender
        that was not learnt.
        """
        female = estimates.female
        values = {GENDER: female.round(), "gender_probability": torch.maximum(female, 1 - female)}
        for trait, estimate in estimates.traits.items():
            values |= self.columns_of(trait, estimate, estimates.evidence[trait], speech_duration)
        for trait, probabilities in estimates.classes.items():
            probability, number = probabilities.max(1)
            values |= {trait: number + 0 * probability, f"{trait}_probability": probability}
        return values

    def columns_of(
        self, trait: str, estimate: Tensor, evidence: Tensor, speech_duration: Tensor
    ) -> dict[str, Tensor]:
        """The estimate and interval of a trait that is a number, for recordings or speakers."""
        if distribution := self.distributions.get(trait):
            low, median, high = distribution.quantiles(evidence, speech_duration).unbind(1)
            if trait in self.medians:
                estimate = median.clamp(*self.system.bounds(trait))
            low, high = low.minimum(estimate), high.maximum(estimate)
        elif interval := self.intervals.get(trait):
            low, high = interval(estimate, speech_duration)
        else:
            return {trait: estimate}
        return {trait: estimate, f"{trait}_low": low, f"{trait}_high": high}

    def shares(
        self, trait: str, estimate: Tensor, evidence: Tensor, speech_duration: Tensor, edges: Tensor
    ) -> Tensor:
        """The probability of each band under, between and over the edges; shape (voices, bands)."""
        if distribution := self.distributions.get(trait):
            below = distribution.labelled_below(evidence, speech_duration, edges)
        elif interval := self.intervals.get(trait):
            below = interval.under(estimate, speech_duration, edges)
        else:
            below = (edges - estimate[:, None]).sign().add(1) / 2
        return pad(pad(below, (1, 0)), (0, 1), value=1).diff().clamp(min=0)

    def pooled(self, trait: str, said: TraitRows) -> dict[str, np.ndarray]:
        """The `columns_of` each speaker, from all their recordings."""
        columns = self.columns_of(trait, *self._as_speakers(trait, said))
        return {name: to_host(values) for name, values in columns.items()}

    def pooled_shares(self, trait: str, said: TraitRows, edges: Sequence[float]) -> np.ndarray:
        """Their `shares`."""
        estimate, evidence, speech = self._as_speakers(trait, said)
        return to_host(self.shares(trait, estimate, evidence, speech, speech.new_tensor(edges)))

    def _as_speakers(self, trait: str, said: TraitRows) -> tuple[Tensor, ...]:
        device = self.distributions[trait].edges.device if trait in self.distributions else CPU
        return tuple(to_device(values, device) for values in said.as_one_recording())


def output_columns(system: System) -> list[str]:
    numbers = [trait + end for trait in system.traits for end in ("", "_low", "_high")]
    classes = [head.trait + end for head in system.class_heads for end in ("", "_probability")]
    return [GENDER, "gender_probability", *numbers, *classes]
