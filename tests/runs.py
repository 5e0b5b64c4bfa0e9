"""Runs of small functions over a corpus."""

import torch

from gpuprof.conf.run import RunSettings
from gpuprof.engine.analysis import Analysis
from gpuprof.engine.run import Run


def collect(recordings, compute, settings, transform=None, audio=None):
    return Run(Analysis(compute, settings), recordings, settings, transform, audio).collect()


def lengths(batch):
    return {
        "length": torch.tensor(batch.lengths, dtype=torch.float32, device=batch.device)[:, None]
    }


def on_cpu(**settings):
    return RunSettings(device="cpu", **settings)
