"""Calibrates a system on its held-out scores, and finds what such a calibration gives others."""

from dataclasses import replace

import numpy as np
import torch

from gpuprof.models.calibration.probabilities import Logistic, Softmax
from gpuprof.models.dataset import Dataset
from gpuprof.models.folds import speaker_folds
from gpuprof.models.systems.children import allow_for_children
from gpuprof.models.systems.corpora import CORPUS
from gpuprof.models.systems.outputs import class_numbers
from gpuprof.models.systems.system import GENDER, Estimates, Scores, System

FOLDS = 5


def calibrate(system: System, held_out: Scores, dataset: Dataset) -> System:
    speakers, gender, class_heads = dataset.groups, None, {}
    if system.gender:
        gender = Logistic.fit(held_out[GENDER].numpy(), dataset.female, speakers)
    for own in system.class_heads:
        numbers = class_numbers(dataset.classes[own.trait], own.classes)
        calibration = Softmax.fit(own.gather(held_out).numpy(), numbers, speakers)
        class_heads[own.trait] = replace(own, calibration=calibration)
    corpora = class_heads.pop(CORPUS, None)
    system = replace(system, gender=gender, class_heads=[*class_heads.values()], corpora=corpora)
    return allow_for_children(system, held_out, dataset)


def calibrated_apart(system: System, held_out: Scores, dataset: Dataset, seed: int) -> Estimates:
    """For each row, the estimates of a calibration that did not see its speaker."""
    # Without strata, holding women out would tilt the odds toward men.
    strata = [*dataset.classes.values(), dataset.female]
    folds = speaker_folds(dataset.groups, FOLDS, seed, strata)
    found = []
    for fold in np.unique(folds):
        seen = {output: scores[folds != fold] for output, scores in held_out.items()}
        apart = calibrate(system, seen, dataset.subset(folds != fold))
        found.append(apart.combine(held_out))

    return Estimates.joined(found, lambda values: torch.stack(values)[folds, np.arange(len(folds))])
