"""The recipe that all systems share: learn gender, then each trait for each gender, and average."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace
from typing import Any, NamedTuple, Protocol

import numpy as np
import torch
from torch import Tensor

from gpuprof.conf.system import SystemSettings
from gpuprof.corpus.people import namesakes
from gpuprof.errors import UsageError
from gpuprof.models.calibration import GenderCalibration
from gpuprof.models.dataset import Dataset
from gpuprof.models.folds import speaker_folds
from gpuprof.models.link import fit_link
from gpuprof.models.regressor import Regressor
from gpuprof.models.system import GENDER, Head, Member, System, mean_scores

LEAST_SPEAKERS = 2
"""To learn a label at all, and of each gender to tell them apart: one must be left to hold out."""
LEAST_SPEAKERS_BY_GENDER = 10
"""With fewer labelled speakers of either gender, a trait gets one model for both."""
MOST_DEALS = 1000
LEAST_WEIGHT = 0.1
"""A smaller share of a row is not worth the time that it adds to a fit."""

Inputs = Mapping[str, np.ndarray | None]
"""Streams, each with its column numbers, or None for all."""


class Learner(Protocol):
    """Fits one output after another, and then hands over the members that predict them."""

    name: str

    def fit(self, output: str, target: np.ndarray, weights: np.ndarray) -> np.ndarray:
        """Returns a held-out prediction for every row. `target` is NaN where unknown."""

    def finish(self) -> tuple[list[Member], dict[str, Any]]:
        """The members, and what was chosen for each output."""


def member_of(name: str, inputs: Inputs, regressor: Regressor, outputs: list[str]) -> Member:
    """A member with the same weight as any other."""
    device = regressor.intercepts.device
    columns = {
        stream: None if numbers is None else torch.as_tensor(numbers, device=device)
        for stream, numbers in inputs.items()
    }
    return Member(name, columns, regressor, outputs, [1.0] * len(outputs))


def gather(dataset: Dataset, inputs: Inputs) -> np.ndarray:
    """The columns side by side, shape (rows, width)."""
    blocks = [
        dataset.features[stream] if columns is None else dataset.features[stream][:, columns]
        for stream, columns in inputs.items()
    ]
    return blocks[0] if len(blocks) == 1 else np.hstack(blocks)


def inner_folds(dataset: Dataset, settings: SystemSettings, seed: int) -> np.ndarray:
    """Folds by speaker, dealt again if one holds every speaker who has some rare label."""
    speakers = np.unique(namesakes(dataset.groups), return_inverse=True)[1]
    genders = [np.ones(len(dataset), dtype=bool), dataset.female == 0, dataset.female == 1]
    labels = [dataset.female, *dataset.traits.values()]
    kinds = [np.isfinite(values) & gender for values in labels for gender in genders]
    kinds = [rows for rows in kinds if len(np.unique(speakers[rows])) > 1]
    for deal in range(MOST_DEALS):
        folds = speaker_folds(speakers, settings.svr.folds, seed + deal)
        if all(np.ptp(folds[rows]) for rows in kinds):
            return folds
    raise UsageError("too few speakers have each label to hold some out: raise system.svr.folds")


class Outputs(NamedTuple):
    """What the labels of a dataset allow a system to learn."""

    gender: bool
    heads: list[Head]


def plan_outputs(dataset: Dataset, by_gender: bool) -> Outputs:
    names = namesakes(dataset.groups)

    def speakers(rows: np.ndarray) -> int:
        return len(np.unique(names[rows]))

    def rarer_gender(rows: np.ndarray) -> int:
        return min(speakers(rows & (dataset.female == code)) for code in (0, 1))

    gender = rarer_gender(np.isfinite(dataset.female)) >= LEAST_SPEAKERS
    heads = []
    for trait, values in dataset.traits.items():
        labelled = np.isfinite(values)
        if speakers(labelled) < LEAST_SPEAKERS:
            continue
        apart = by_gender and gender and rarer_gender(labelled) >= LEAST_SPEAKERS_BY_GENDER
        male, female = (f"{trait}/male", f"{trait}/female") if apart else (f"{trait}/all",) * 2
        least, most = values[labelled].min(), values[labelled].max()
        heads.append(Head(trait, male, female, float(least), float(most)))
    if not (gender or heads):
        raise UsageError(
            f"nothing to learn from {len(dataset)} usable recordings: training needs a numeric "
            f"label such as age for {LEAST_SPEAKERS} or more speakers, or {LEAST_SPEAKERS} "
            "speakers of each gender"
        )
    return Outputs(gender, heads)


def fit_ensemble(
    dataset: Dataset, learners: Iterable[Learner], settings: SystemSettings, device: torch.device
) -> System:
    """Has each learner fit every output; the system is the mean of their members."""
    outputs = plan_outputs(dataset, settings.by_gender)
    members: list[Member] = []
    scores, choices = [], {}
    for learner in learners:
        held_out = fit_outputs(dataset, learner.fit, outputs, settings.share_ambiguous)
        fitted, choices[learner.name] = learner.finish()
        members += fitted
        scores += [held_out] * len(fitted)
    means = mean_scores(members, scores)
    gender, female = None, torch.zeros(len(dataset))
    if outputs.gender:
        gender = GenderCalibration.fit(means[GENDER].numpy(), dataset.female, dataset.groups)
        female = gender(means[GENDER])
    heads = outputs.heads
    if settings.link:
        heads = [
            _linked(head, head.mix(means, female), dataset, settings.balance) for head in heads
        ]
    system = System(members, gender, heads, choices).to(device)
    return replace(system, held_out=system.combine(scores))


def _linked(head: Head, scores: Tensor, dataset: Dataset, balance: float) -> Head:
    truth = np.where(dataset.copy == 0, dataset.traits[head.trait], np.nan)
    return replace(head, link=fit_link(scores.numpy(), truth, dataset.groups, balance))


def fit_outputs(
    dataset: Dataset,
    fit: Callable[[str, np.ndarray, np.ndarray], np.ndarray],
    outputs: Outputs,
    share_ambiguous: bool,
) -> dict[str, Tensor]:
    """The held-out predictions that `fit`, as a learner's, returns for each output."""
    held_out = {}
    everyone = np.ones(len(dataset))
    if outputs.gender:
        held_out[GENDER] = fit(GENDER, 2 * dataset.female - 1, everyone)
    if any(head.male != head.female for head in outputs.heads):
        male, female = _gender_weights(dataset, held_out[GENDER], share_ambiguous)
    for head in outputs.heads:
        pooled = head.male == head.female
        weights = {head.male: everyone} if pooled else {head.male: male, head.female: female}
        for output in weights:
            held_out[output] = fit(output, dataset.traits[head.trait], weights[output])
    return {output: torch.tensor(scores).float() for output, scores in held_out.items()}


def _gender_weights(dataset: Dataset, scores: np.ndarray, share_ambiguous: bool) -> np.ndarray:
    """The weight of each row in the male and the female model, shape (2, rows).

    It is 1 for a row's own gender. Otherwise it is the chance that a voice like this is sent to
    that model, which so learns from the voices that it will get.
    """
    calibration = GenderCalibration.fit(scores, dataset.female, dataset.groups)
    female = calibration(torch.tensor(scores)).numpy()
    chances = np.stack([1 - female, female])
    shared = (chances >= LEAST_WEIGHT) & (share_ambiguous | np.isnan(dataset.female))
    return np.where(dataset.female == np.array([[0], [1]]), 1.0, np.where(shared, chances, 0.0))
