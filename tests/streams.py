"""Voices and extractors that several tests share."""

from functools import cache

import torch

from gpuprof.conf.schema import FeatureSettings
from gpuprof.conf.streams import FstatsSettings
from gpuprof.dsp.batch import Batch
from gpuprof.dsp.synthesis import population, utterance
from gpuprof.features.extractor import Extractor

SIGNAL_STREAMS = ["formants", "harmonics", "fstats", "egemaps", "functionals", "voice", "phonetics"]


def batch_of(*waveforms, device="cpu", kernels="fused"):
    tensors = [torch.as_tensor(waveform, dtype=torch.float32) for waveform in waveforms]
    return Batch(tensors, torch.device(device), kernels)


@cache
def babble():
    """Four voices, of lengths that are no multiple of the hop."""
    return [
        utterance(person.voice, 1.2 + 0.4 * index, index).samples[: -37 * (index + 1)]
        for index, person in enumerate(population(4))
    ]


def fitted_extractor(streams=("formants", "harmonics", "fstats"), **settings):
    small = FstatsSettings(components=16, iterations=4)
    extractor = Extractor(FeatureSettings(list(streams), fstats=small, **settings))
    extractor.streams["fstats"].fit([batch_of(*babble())], seed=0)
    return extractor
