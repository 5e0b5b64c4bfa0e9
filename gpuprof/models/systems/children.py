"""Age and gender from a system that was trained on both children and adults.

What tells a child from an adult does not tell a young adult from an old one. One regression over
all ages learns it anyway, and reads high-voiced adults as young. So children's and adults' ages are
learnt apart. Gender too needs both: boys and girls sound much alike, and more like women than men.
"""

from dataclasses import dataclass, replace

import numpy as np
import torch
from torch import Tensor

from gpuprof.models.calibration.probabilities import Logistic
from gpuprof.models.dataset import Dataset
from gpuprof.models.systems.system import GENDER, Estimates, Scores, System

CHILD_YEARS = 13
GROWN_YEARS = 16
GROWTH, ADULT_AGE = f"age up to {GROWN_YEARS}", f"age from {CHILD_YEARS}"
LEAST_SPEAKERS = 10
"""Of each of boys, girls, men and women."""
LEAST_PROBABILITY = 1e-6
CHILD_GENDER_WEIGHT = 0.2
"""Boys and girls sound much alike, and their labels would blur the line between adults."""
MAN_GROWTH_WEIGHT = 0.1
"""A man is easy to tell from a child, so that regression is spent on the women."""
DECISIVENESS = 4.0
"""Multiplies the log odds of being a child. The likelier age has less error than a mean of both."""


@dataclass(frozen=True, kw_only=True)
class AllAges(System):
    """Mixes estimates for children and for adults by the probability of being a child.

    Attributes:
        adult, child: calibrations of gender, which take both genders to be equally common.
        is_child: from `GROWTH` to that probability.
    """

    adult: Logistic
    child: Logistic
    is_child: Logistic

    @property
    def traits(self) -> list[str]:
        names = super().traits
        return ["age" if name == GROWTH else name for name in names if name != ADULT_AGE]

    def bounds(self, trait: str) -> tuple[float, float]:
        if trait != "age":
            return super().bounds(trait)
        return super().bounds(GROWTH)[0], super().bounds(ADULT_AGE)[1]

    def combine(self, scores: Scores, female: Tensor | None = None) -> Estimates:
        plain = super().combine(scores)
        _, traits, _, evidence = plain if female is None else super().combine(scores, female)
        young, odds = self.is_child(plain.traits[GROWTH]), plain.female.logit(LEAST_PROBABILITY)
        share = (DECISIVENESS * young.logit(LEAST_PROBABILITY)).sigmoid()
        traits = {**traits, "age": torch.lerp(traits[ADULT_AGE], traits[GROWTH], share)}
        female = torch.lerp(self.adult(odds), self.child(odds), young)
        evidence = {**evidence, "age": torch.cat([evidence[GROWTH][:, :1], evidence[ADULT_AGE]], 1)}
        traits, evidence = ({n: each[n] for n in self.traits} for each in (traits, evidence))
        return Estimates(female, traits, plain.classes, evidence)


def _speaker_counts(dataset: Dataset, ages: np.ndarray) -> dict[bool, list[int]]:
    """Males and females, among the children (True) and the others."""
    return {
        young: [len(set(dataset.groups[rows & (dataset.female == code)])) for code in (0, 1)]
        for young, rows in ((False, ages >= CHILD_YEARS), (True, ages < CHILD_YEARS))
    }


def divide_ages(dataset: Dataset) -> Dataset:
    """Puts `GROWTH` and `ADULT_AGE` in the place of age, given enough children and adults."""
    if "age" not in dataset.traits:
        return dataset
    ages = dataset.traits["age"]
    if min(map(min, _speaker_counts(dataset, ages).values())) < LEAST_SPEAKERS:
        return dataset
    traits = {GROWTH if name == "age" else name: values for name, values in dataset.traits.items()}
    traits[GROWTH] = np.minimum(ages, GROWN_YEARS)
    traits[ADULT_AGE] = np.where(ages >= CHILD_YEARS, ages, np.nan)
    return replace(dataset, traits=traits)


def weights_by_age(dataset: Dataset, output: str) -> np.ndarray:
    """How much each row counts for an output. The dataset's ages are not yet divided."""
    ages = dataset.traits.get("age", np.full(len(dataset), np.nan))
    if output == GENDER:
        return np.where(ages < CHILD_YEARS, CHILD_GENDER_WEIGHT, 1.0)
    is_man = (ages >= GROWN_YEARS) & (dataset.female == 0)
    return np.where(is_man & (output == f"{GROWTH}/all"), MAN_GROWTH_WEIGHT, 1.0)


def allow_for_children(system: System, held_out: Scores, dataset: Dataset) -> System:
    """Joins the ages again, if `divide_ages` parted those of the dataset."""
    if GROWTH not in dataset.traits:
        return system
    ages, speakers, plain = dataset.traits[GROWTH], dataset.groups, system.combine(held_out)
    odds = plain.female.logit(LEAST_PROBABILITY).numpy()
    young = np.where(np.isnan(ages), np.nan, ages < CHILD_YEARS)
    fits = []
    for kind, counts in _speaker_counts(dataset, ages).items():
        rows, (males, females) = young == kind, np.maximum(counts, 1)
        fitted = Logistic.fit(odds[rows], dataset.female[rows], speakers[rows])
        fits.append(replace(fitted, intercept=fitted.intercept + float(np.log(males / females))))
    grown = Logistic.fit(plain.traits[GROWTH].numpy(), 1 - young, speakers)
    is_child = Logistic(-grown.slope, -grown.intercept)
    return AllAges(**vars(system), adult=fits[0], child=fits[1], is_child=is_child)
