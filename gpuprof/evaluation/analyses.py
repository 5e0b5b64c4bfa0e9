"""The analyses that compare variants, by name."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor

from gpuprof.audio import augment
from gpuprof.conf.schema import Config
from gpuprof.evaluation.papers import jaid, kalluri
from gpuprof.evaluation.papers.comparison import Comparison, Variants
from gpuprof.evaluation.trial import Trial

CONDITIONS: dict[str, Callable[..., np.ndarray]] = {
    "telephone": augment.telephone,
    "white noise, 10 dB": partial(augment.add_noise, snr=10),
    "reverberation, 0.5 s": partial(augment.reverberate, decay=0.5),
    "low-rate codec": augment.compress,
}
MIXED = "a mix, as in training"


@dataclass(frozen=True)
class Condition:
    """One of `CONDITIONS`, as the `transform` of a corpus run."""

    name: str

    def key(self, row: int) -> str:
        return repr(self)

    def __call__(self, waveform: Tensor, row: int) -> Tensor:
        random = np.random.default_rng(len(waveform))
        return torch.from_numpy(CONDITIONS[self.name](waveform.cpu().numpy(), random)).float()


def conditions(trial: Trial) -> Variants:
    changes: dict[str, Any] = {"clean": None} | {name: Condition(name) for name in CONDITIONS}
    changes[MIXED] = augment.Augmentation(1, trial.config.seed)
    return {name: trial.test(trial.model, change) for name, change in changes.items()}


COMPARISONS = {
    **kalluri.COMPARISONS,
    **jaid.COMPARISONS,
    "conditions": Comparison(
        "Other channels and rooms",
        "The test recordings, degraded by simulation. Real conditions may cost more.",
        conditions,
        "utterance",
        gender=True,
    ),
}


def comparisons(config: Config) -> dict[str, Comparison]:
    return {name: COMPARISONS[name] for name in config.analyses.run if name in COMPARISONS}
