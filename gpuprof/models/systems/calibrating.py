"""Calibrates a system on its held-out scores, and finds what such a calibration gives others."""

from dataclasses import replace

import numpy as np
import torch

from gpuprof.conf.system import SystemSettings
from gpuprof.models.calibration.link import fit_link
from gpuprof.models.calibration.probabilities import Logistic, Softmax
from gpuprof.models.dataset import Dataset
from gpuprof.models.folds import speaker_folds
from gpuprof.models.systems.children import allow_for_children
from gpuprof.models.systems.outputs import class_numbers
from gpuprof.models.systems.system import GENDER, Estimates, Scores, System

FOLDS = 5


def calibrate(
    system: System, held_out: Scores, dataset: Dataset, settings: SystemSettings
) -> System:
    speakers, gender, female = dataset.groups, None, torch.zeros(len(dataset))
    if system.gender:
        gender = Logistic.fit(held_out[GENDER].numpy(), dataset.female, speakers)
        female = gender(held_out[GENDER])
    heads, class_heads = [], []
    for head in system.heads:
        truth = np.where(dataset.copy == 0, dataset.traits[head.trait], np.nan)
        scores = head.mix(held_out, female).numpy()
        link = fit_link(scores, truth, speakers, settings.balance) if settings.link else None
        heads.append(replace(head, link=link))
    for own in system.class_heads:
        numbers = class_numbers(dataset.classes[own.trait], own.classes)
        calibration = Softmax.fit(own.gather(held_out).numpy(), numbers, speakers)
        class_heads.append(replace(own, calibration=calibration))
    system = replace(system, gender=gender, heads=heads, class_heads=class_heads)
    return allow_for_children(system, held_out, dataset)


def calibrated_apart(
    system: System, held_out: Scores, dataset: Dataset, settings: SystemSettings, seed: int
) -> Estimates:
    """For each row, the estimates of a calibration that did not see its speaker."""
    labels = replace(dataset, features={})
    # Without strata, holding women out would tilt the odds toward men.
    strata = [*dataset.classes.values(), dataset.female]
    folds = speaker_folds(dataset.groups, FOLDS, seed, strata)
    found = []
    for fold in np.unique(folds):
        seen = {output: scores[folds != fold] for output, scores in held_out.items()}
        apart = calibrate(system, seen, labels.subset(folds != fold), settings)
        found.append(apart.combine(held_out))

    def own(values: list[torch.Tensor]) -> torch.Tensor:
        return torch.stack(values)[folds, np.arange(len(folds))]

    return Estimates(
        own([each.female for each in found]),
        {name: own([each.traits[name] for each in found]) for name in found[0].traits},
        {name: own([each.classes[name] for each in found]) for name in found[0].classes},
    )
