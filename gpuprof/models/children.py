"""Age and gender from a system that was trained on both children and adults.

What tells a child from an adult does not tell a young adult from an old one. One regression over
all ages learns it anyway, and reads high-voiced adults as young. So children's and adults' ages are
learnt apart. Gender too needs both: boys and girls sound much alike, and more like women than men.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np
import torch
from torch import Tensor

from gpuprof.models.calibration import GenderCalibration
from gpuprof.models.dataset import Dataset
from gpuprof.models.system import Estimates, System

CHILD_YEARS = 13
GROWN_YEARS = 16
GROWTH, ADULT_AGE = f"age up to {GROWN_YEARS}", f"age from {CHILD_YEARS}"
LEAST_SPEAKERS = 10
"""Of each of boys, girls, men and women."""
LEAST_PROBABILITY = 1e-6
DECISIVENESS = 4.0
"""Multiplies the log odds of being a child. The likelier age has less error than a mean of both."""


@dataclass(frozen=True, kw_only=True)
class AllAges(System):
    """Mixes estimates for children and for adults by the probability of being a child.

    Attributes:
        adult, child: calibrations of gender, which take both genders to be equally common.
        is_child: from `GROWTH` to that probability.
    """

    adult: GenderCalibration
    child: GenderCalibration
    is_child: GenderCalibration

    @property
    def traits(self) -> list[str]:
        names = super().traits
        return ["age" if name == GROWTH else name for name in names if name != ADULT_AGE]

    def combine(
        self,
        scores: Sequence[Mapping[str, Tensor]],
        female: Tensor | None = None,
        members: Sequence[str] | None = None,
    ) -> Estimates:
        plain = super().combine(scores)
        asked = (
            plain if female is None and not members else super().combine(scores, female, members)
        )
        return self.join(plain, asked.traits)

    def join(self, plain: Estimates, traits: Mapping[str, Tensor]) -> Estimates:
        young, odds = self.is_child(plain.traits[GROWTH]), plain.female.logit(LEAST_PROBABILITY)
        share = (DECISIVENESS * young.logit(LEAST_PROBABILITY)).sigmoid()
        traits = {**traits, "age": torch.lerp(traits[ADULT_AGE], traits[GROWTH], share)}
        female = torch.lerp(self.adult(odds), self.child(odds), young)
        return Estimates(female, {name: traits[name] for name in self.traits})


def _speaker_counts(dataset: Dataset) -> dict[bool, list[int]]:
    """Males and females, among the children (True) and the others."""
    ages = dataset.traits["age"]
    return {
        young: [len(set(dataset.groups[rows & (dataset.female == code)])) for code in (0, 1)]
        for young, rows in ((False, ages >= CHILD_YEARS), (True, ages < CHILD_YEARS))
    }


def divide_ages(dataset: Dataset) -> Dataset:
    """Puts `GROWTH` and `ADULT_AGE` in the place of age, given enough children and adults."""
    if "age" not in dataset.traits:
        return dataset
    if min(map(min, _speaker_counts(dataset).values())) < LEAST_SPEAKERS:
        return dataset
    ages = dataset.traits["age"]
    traits = {GROWTH if name == "age" else name: values for name, values in dataset.traits.items()}
    traits[GROWTH] = np.minimum(ages, GROWN_YEARS)
    traits[ADULT_AGE] = np.where(ages >= CHILD_YEARS, ages, np.nan)
    return replace(dataset, traits=traits)


def allow_for_children(system: System, dataset: Dataset) -> System:
    """Joins the ages of a system that was fitted to `divide_ages(dataset)`."""
    held_out = system.held_out
    if held_out is None or GROWTH not in held_out.traits:
        return system
    ages, speakers = dataset.traits["age"], dataset.groups
    odds = held_out.female.logit(LEAST_PROBABILITY).cpu().numpy()
    young = np.where(np.isnan(ages), np.nan, ages < CHILD_YEARS)
    fits = []
    for kind, (males, females) in _speaker_counts(dataset).items():
        rows = young == kind
        fitted = GenderCalibration.fit(odds[rows], dataset.female[rows], speakers[rows])
        fits.append(replace(fitted, intercept=fitted.intercept + float(np.log(males / females))))
    grown = GenderCalibration.fit(held_out.traits[GROWTH].cpu().numpy(), 1 - young, speakers)
    is_child = GenderCalibration(-grown.slope, -grown.intercept)
    wider = AllAges(**vars(system), adult=fits[0], child=fits[1], is_child=is_child)
    return replace(wider, held_out=wider.join(held_out, held_out.traits))
