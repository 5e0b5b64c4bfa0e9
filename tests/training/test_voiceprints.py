import numpy as np
import torch

from gpuprof.corpus.read import read_recordings
from gpuprof.hearing.voices.network import network
from gpuprof.training import voiceprints
from tests.clips import write_clips


def test_training_brings_a_speakers_stretches_together(tmp_path):
    random, table = np.random.default_rng(0), read_recordings([write_clips(tmp_path, 8)])
    speakers = voiceprints.speakers_of(table, random)
    bands = [recordings[0][0][0] for recordings in speakers.values()]
    ends = torch.tensor(np.array([[own[:40], own[-40:]] for own in bands])).float().flatten(0, 1)

    def margin(steps):
        torch.manual_seed(0)
        layers = {n: m.float() for n, m in voiceprints.fit(speakers, steps, random).items()}
        prints = torch.nn.functional.normalize(network(ends, layers).mean(1))
        cosines = prints[::2] @ prints[1::2].T
        return cosines.diag().mean() - cosines.mean()

    assert margin(150) > margin(2) + 0.08
