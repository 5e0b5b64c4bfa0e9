"""Encoders of raw waveforms (wav2vec 2.0, HuBERT, WavLM), run by transformers."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from gpuprof.dsp.speech import SPEECH_RMS
from gpuprof.features.encoders.linear import half_precision
from gpuprof.units import HOP, Samples

OVERHANG: Samples = 40
"""Their first layers see 400 samples for each step of 320."""


@dataclass
class Wav2vec:
    model: nn.Module
    dtype: torch.dtype

    SIZE_KEYS = ("num_hidden_layers", "hidden_size")
    window = 2 * HOP
    ignores_padding = ignores_neighbours = False

    @classmethod
    def open(
        cls,
        folder: Path,
        config: Mapping[str, Any],
        depth: int,
        device: torch.device,
        dtype: torch.dtype,
    ) -> "Wav2vec":
        """Keeps the first `depth` layers."""
        from transformers import AutoModel

        dtype = half_precision(device) if dtype == torch.int8 else dtype
        model = AutoModel.from_pretrained(folder, use_safetensors=True, dtype=dtype)
        del model.encoder.layers[depth:]
        return cls(model.eval().requires_grad_(False).to(device), dtype)

    def __call__(
        self, windows: Tensor, valid: Tensor, thinning_layer: None, noise: float
    ) -> Iterator[Tensor]:
        # Some normalise over time, mask or no mask. A chunk's padding depends on it alone.
        samples = (windows * valid[..., None]).flatten(1) / SPEECH_RMS
        samples = functional.pad(samples, (OVERHANG, OVERHANG)).to(self.dtype)
        states = self.model(samples, output_hidden_states=True).hidden_states
        return (state.float() for state in states[1:])
