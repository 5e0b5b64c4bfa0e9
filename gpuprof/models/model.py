"""A whole model: from a batch of speech to gender, traits and their intervals."""

import hashlib
import json
from collections.abc import Callable, Iterable, Mapping
from dataclasses import asdict
from typing import Any

import safetensors.torch
import torch
from torch import Tensor, nn

from gpuprof.dsp.batch import Batch
from gpuprof.dsp.precision import full_precision
from gpuprof.dsp.speech import speech
from gpuprof.features.extractor import Extractor
from gpuprof.models.encoding import describe, map_tensors
from gpuprof.models.predictor import Predictor, output_columns
from gpuprof.models.systems.system import System
from gpuprof.units import FRAME_RATE, Hertz

UNLIKE_TRAINING = "unlike_training"
EVIDENCE = "evidence:"
"""Starts the name of a trait's scores, which pooling needs and no output shows."""


class Model(nn.Module):
    """An extractor and what was learnt from its values. Threads can share it.

    Attributes:
        summary: the training data and settings, as JSON.
    """

    place: Tensor

    def __init__(self, extractor: Extractor, predictor: Predictor, summary: dict[str, Any]) -> None:
        super().__init__()
        self.extractor, self.predictor, self.summary = extractor, predictor, summary
        # Shows where the model is, also when its streams hold no tensor.
        tensors: dict[str, Tensor] = {}
        describe(predictor, tensors, "")
        self.register_buffer("place", next(iter(tensors.values())).new_empty(0), persistent=False)

    @property
    def system(self) -> System:
        return self.predictor.system

    @property
    def speech_only(self) -> bool:
        return self.extractor.speech_only

    @property
    def pitch_range(self) -> tuple[Hertz, Hertz]:
        return self.extractor.pitch_range

    @property
    def traits(self) -> list[str]:
        return [*self.system.traits, *(head.trait for head in self.system.class_heads)]

    @property
    def classes(self) -> dict[str, list[str]]:
        """Of gender and of each trait that is text, in the order of their numbers."""
        return self.predictor.classes

    @property
    def columns(self) -> list[str]:
        return output_columns(self.system)

    @torch.no_grad()
    @full_precision()
    def forward(self, batch: Batch) -> dict[str, Tensor]:
        speech_duration = batch.frames.sum(speech(batch).float()).float() / FRAME_RATE
        return self.estimate(self.extractor(batch), speech_duration)

    @full_precision()
    def estimate(
        self, features: Mapping[str, Tensor], speech_duration: Tensor
    ) -> dict[str, Tensor]:
        """What `Predictor.report` gives, the flag `unlike_training`, and the `EVIDENCE`."""
        estimates = self.system.combine(self.system.scores(features))
        outputs = self.predictor.report(estimates, speech_duration)
        outputs |= {EVIDENCE + trait: scores for trait, scores in estimates.evidence.items()}
        if self.predictor.novelty is not None:
            outputs[UNLIKE_TRAINING] = self.predictor.novelty(features)
        return outputs

    def _apply(self, fn: Callable[[Tensor], Tensor], recurse: bool = True) -> "Model":
        """Lets `.to(device)` reach the predictor, which is no module."""
        self.predictor = map_tensors(self.predictor, fn)
        return super()._apply(fn, recurse)

    def known_speakers(
        self, names: Iterable[str], corpora: Iterable[str | None] | None = None
    ) -> list[str]:
        """Those of `names` that the model was trained on.

        Args:
            corpora: the corpus of each name, if that must match too.
        """
        names = list(names)
        trained = set(self.summary["speaker_digests"])
        corpora = [None] * len(names) if corpora is None else corpora
        pairs = dict.fromkeys(zip(names, corpora, strict=True))
        return list(
            dict.fromkeys(str(pair[0]) for pair in pairs if speaker_digest(*pair) in trained)
        )

    def fetch(self) -> None:
        """Downloads whatever the streams need and the model does not hold."""
        self.extractor.fetch()

    def serialise(self) -> tuple[dict[str, Any], bytes]:
        """Everything that affects the estimates: a description in JSON, and safetensors."""
        tensors: dict[str, Tensor] = {}
        description = {
            "features": asdict(self.extractor.settings),
            "streams": list(self.extractor.streams),
            "extractor": describe(self.extractor.state_dict(), tensors, "extractor"),
            "predictor": describe(self.predictor, tensors, "predictor"),
        }
        # Copies, since safetensors refuses tensors that share memory.
        tensors = {
            name: t.detach().to("cpu", copy=True).contiguous() for name, t in tensors.items()
        }
        return description, safetensors.torch.save(tensors)

    def fingerprint(self) -> str:
        """Changes whenever the estimates would."""
        return checksum(*self.serialise())


def checksum(description: Any, tensors: bytes) -> str:
    digest = hashlib.sha256(json.dumps(description, sort_keys=True).encode())
    digest.update(tensors)
    return digest.hexdigest()


def speaker_digest(name: str, corpus: str | None = None) -> str:
    """Recognises a speaker's name without listing it."""
    return hashlib.sha256(json.dumps([corpus, name]).encode()).hexdigest()[:16]
