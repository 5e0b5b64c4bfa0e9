"""The recipe that all systems share: learn gender, then each trait for each gender, and average."""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import Any, NamedTuple, Protocol

import numpy as np
import torch

from gpuprof.conf.system import SystemSettings
from gpuprof.models.calibration.probabilities import Logistic
from gpuprof.models.dataset import Dataset
from gpuprof.models.regressors.regressor import Regressor
from gpuprof.models.systems.calibrating import calibrate, calibrated_apart
from gpuprof.models.systems.outputs import class_numbers, plan_outputs
from gpuprof.models.systems.system import GENDER, Estimates, Member, Scores, System, mean_scores

WIDEST_GENDER_TUBE = 0.5
LEAST_WEIGHT = 0.1
"""A smaller share of a row is not worth the time that it adds to a fit."""

Columns = Mapping[str, np.ndarray | None]
"""Streams, each with its column numbers, or None for all."""


class Learner(Protocol):
    """Fits one output after another, and then hands over the members that predict them.

    One that learns classes also has `fit_together(name, outputs, targets, weights)`.
    """

    name: str

    def fit(self, output: str, target: np.ndarray, weights: np.ndarray) -> np.ndarray:
        """Returns a held-out prediction for every row. `target` is NaN where unknown."""

    def finish(self) -> tuple[list[Member], dict[str, Any]]:
        """The members, and what was chosen for each output."""


class Learnt(NamedTuple):
    """`held_out` is for the `named_labels`, by fits and calibrations blind to their speakers."""

    system: System
    held_out: Estimates


def member_of(name: str, inputs: Columns, regressor: Regressor, outputs: list[str]) -> Member:
    """A member with the same weight as any other."""
    device = regressor.intercepts.device
    columns = {
        stream: None if numbers is None else torch.as_tensor(numbers, device=device)
        for stream, numbers in inputs.items()
    }
    return Member(name, columns, regressor, outputs, [1.0] * len(outputs))


def tube_of(output: str, epsilon: float | None) -> float | None:
    """An epsilon meant for years or centimetres would hold both genders' +-1 in the tube."""
    return min(epsilon, WIDEST_GENDER_TUBE) if epsilon and output == GENDER else epsilon


def gather(dataset: Dataset, inputs: Columns) -> np.ndarray:
    """The columns side by side, shape (rows, width)."""
    blocks = [
        dataset.features[stream] if columns is None else dataset.features[stream][:, columns]
        for stream, columns in inputs.items()
    ]
    return blocks[0] if len(blocks) == 1 else np.hstack(blocks)


def fit_ensemble(
    dataset: Dataset, learners: Iterable[Learner], settings: SystemSettings, seed: int
) -> Learnt:
    """Has each learner fit every output; the system is the mean of their members."""
    plan = plan_outputs(dataset, settings.by_gender)
    members: list[Member] = []
    scores, choices = [], {}
    for learner in learners:
        own = _fit_outputs(dataset, learner, plan, settings.share_ambiguous)
        fitted, choices[learner.name] = learner.finish()
        members += fitted
        scores += [own] * len(fitted)
    system, held_out = replace(plan, members=members, choices=choices), mean_scores(members, scores)
    is_named, named = ~dataset.anonymous(), dataset.named_labels()
    held_out = {output: own[is_named] for output, own in held_out.items()}
    return Learnt(
        calibrate(system, held_out, named), calibrated_apart(system, held_out, named, seed)
    )


def _fit_outputs(dataset: Dataset, learner: Any, plan: System, share_ambiguous: bool) -> Scores:
    held_out, everyone = {}, np.ones(len(dataset))
    if plan.gender:
        held_out[GENDER] = learner.fit(GENDER, 2 * dataset.female - 1, everyone)
    if any(head.male != head.female for head in plan.heads):
        male, female = _gender_weights(dataset, held_out[GENDER], share_ambiguous)
    for head in plan.heads:
        pooled = head.male == head.female
        weights = {head.male: everyone} if pooled else {head.male: male, head.female: female}
        for output in weights:
            held_out[output] = learner.fit(output, dataset.traits[head.trait], weights[output])
    for own in plan.class_heads:
        numbers = class_numbers(dataset.classes[own.trait], own.classes)[:, None]
        targets = np.where(numbers == np.arange(len(own.classes)), 1, -1) + 0 * numbers
        scores = learner.fit_together(own.trait, own.outputs, targets, everyone)
        held_out.update(zip(own.outputs, scores.T, strict=True))
    return {output: torch.tensor(scores).float() for output, scores in held_out.items()}


def _gender_weights(dataset: Dataset, scores: np.ndarray, share_ambiguous: bool) -> np.ndarray:
    """The weight of each row in the male and the female model, shape (2, rows).

    It is 1 for a row's own gender. Otherwise it is the chance that a voice like this is sent to
    that model, which so learns from the voices that it will get.
    """
    calibration = Logistic.fit(scores, dataset.female, dataset.groups)
    female = calibration(torch.tensor(scores)).numpy()
    chances = np.stack([1 - female, female])
    shared = (chances >= LEAST_WEIGHT) & (share_ambiguous | np.isnan(dataset.female))
    return np.where(dataset.female == np.array([[0], [1]]), 1.0, np.where(shared, chances, 0.0))
