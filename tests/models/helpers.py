"""Small made-up datasets, and models fitted to them."""

from dataclasses import replace
from functools import cache

import numpy as np
import torch

from gpuprof.benchmarks.training import made_up_dataset
from gpuprof.conf.schema import Config, FeatureSettings
from gpuprof.conf.streams import FstatsSettings
from gpuprof.conf.system import SystemSettings
from gpuprof.features.extractor import Extractor
from gpuprof.models.encoding import map_tensors
from gpuprof.models.systems.choice import fit_system
from gpuprof.training.fit import fit_model

CPU = torch.device("cpu")
KALLURI = {"fstats": 80, "formants": 35, "harmonics": 420}
JAID = {"egemaps": 8, "functionals": 8, "voice": 4}


def people(speakers=60, widths=KALLURI, each=3, noise=3):
    """`each` recordings of every speaker, women and men in turn."""
    dataset = made_up_dataset(10 * speakers, widths, noise=noise)
    if "egemaps" in widths:  # Selection needs single features that matter.
        dataset.features["egemaps"][:, -1] += dataset.traits["age"]
        dataset.features["egemaps"][:, 0] += 30 * dataset.female
    return dataset.subset(np.arange(len(dataset)) % 10 < each)


def train_and_test(widths=KALLURI, noise=3):
    """Sixty speakers, and forty others."""
    dataset = people(100, widths, noise=noise)
    return dataset.subset(np.arange(180)), dataset.subset(np.arange(180, 300))


def learn(dataset, device=CPU, seed=0, **settings):
    return fit_system(dataset, SystemSettings(**settings), device, seed)


def fit(dataset, device=CPU, seed=0, **settings):
    return learn(dataset, device, seed, **settings).system


def estimate(system, features, female=None, device=CPU):
    """From a dataset, or from tensors."""
    features = features if isinstance(features, dict) else features.tensors(device)
    system = map_tensors(system, lambda tensor: tensor.to(device))
    return system.combine(system.scores(features), female)


def error(system, dataset, trait="age"):
    return np.abs(estimate(system, dataset).traits[trait].numpy() - dataset.traits[trait]).mean()


def error_of_the_mean(train, test, trait="age"):
    return np.abs(np.nanmean(train.traits[trait]) - test.traits[trait]).mean()


def with_traits(dataset, **traits):
    return replace(dataset, traits=traits)


def model_of(dataset, **system):
    extractor = Extractor(FeatureSettings(fstats=FstatsSettings(components=2)))
    return fit_model(
        extractor, dataset, Config(device="cpu", system=SystemSettings(**system))
    ).model


@cache
def small_model():
    return model_of(people(24))


def outputs(model, dataset):
    return model.estimate(dataset.tensors(CPU), torch.tensor(dataset.speech_duration))
