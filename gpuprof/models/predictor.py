"""All that a model learnt from labels, and the columns that it makes of its estimates."""

from dataclasses import dataclass

import torch
from torch import Tensor

from gpuprof.models.calibration.intervals import Interval
from gpuprof.models.dataset import GENDERS
from gpuprof.models.novelty import Novelty
from gpuprof.models.systems.system import GENDER, Estimates, System


@dataclass(frozen=True)
class Predictor:
    """Attributes:
    intervals: one for each trait that is a number.
    novelty: tells which recordings are unlike the training data; None without enough of it.
    """

    system: System
    intervals: dict[str, Interval]
    novelty: Novelty | None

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
            values[trait] = estimate
            if interval := self.intervals.get(trait):
                ends = interval(estimate, speech_duration.float())
                values[f"{trait}_low"], values[f"{trait}_high"] = ends
        for trait, probabilities in estimates.classes.items():
            probability, number = probabilities.max(1)
            values |= {trait: number + 0 * probability, f"{trait}_probability": probability}
        return values


def output_columns(system: System) -> list[str]:
    numbers = [trait + end for trait in system.traits for end in ("", "_low", "_high")]
    classes = [head.trait + end for head in system.class_heads for end in ("", "_probability")]
    return [GENDER, "gender_probability", *numbers, *classes]
