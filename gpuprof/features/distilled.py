"""A small encoder that has learnt to imitate that of `best`, and needs no download.

`python -m gpuprof.training.distil` trains its weights.
"""

from collections.abc import Iterable, Mapping, Sequence
from threading import Lock
from typing import Any

import torch
from torch import Tensor

from gpuprof.conf.schema import FeatureSettings
from gpuprof.dsp.batch import Batch
from gpuprof.dsp.device import lasting_weights
from gpuprof.features.encoders.linear import Linear
from gpuprof.features.encoders.means import LayerMeans
from gpuprof.features.encoders.whisper import Whisper
from gpuprof.features.loud import loud_part
from gpuprof.features.shipped import shipped_weights

DEPTH = 3
HEAD_WIDTH = 64
STRIDE = 4
"""Frames in a token, where Whisper has 2."""

_opening = Lock()


def small_whisper(layers: Iterable[Linear], positions: Tensor, dtype: torch.dtype) -> Whisper:
    return Whisper.of_layers(layers, positions, positions.shape[1] // HEAD_WIDTH, dtype, STRIDE)


def packed(layers: Iterable[Linear], positions: Tensor) -> dict[str, Tensor]:
    """The weights as they are stored, with a byte for each."""
    tensors = {"positions": positions.half().contiguous()}
    for number, layer in enumerate(layers):
        counts, steps = layer.rounded()
        tensors[f"counts{number}"] = counts.to(torch.int8).contiguous()
        tensors |= {f"steps{number}": steps, f"bias{number}": layer.bias}
    return tensors


def unpacked(tensors: Mapping[str, Tensor]) -> tuple[list[Linear], Tensor]:
    layers = [
        Linear(tensors[f"counts{n}"] * tensors[f"steps{n}"][:, None], tensors[f"bias{n}"])
        for n in range(2 + 4 * DEPTH)
    ]
    return layers, tensors["positions"].float()


class Distilled(LayerMeans):
    """It holds its own copy of the weights, so that a stored model outlives a newer encoder."""

    name = "distilled"
    positions: Tensor

    def __init__(self, settings: FeatureSettings) -> None:
        super().__init__(settings)
        for name, values in shipped_weights(self.name).items():
            self.register_buffer(name, values)
        self._opened: dict[torch.device, Whisper] = {}

    def __getstate__(self) -> dict[str, Any]:
        return super().__getstate__() | {"_opened": {}}

    def _load_from_state_dict(self, *arguments: Any) -> None:
        super()._load_from_state_dict(*arguments)
        self._opened = {}

    @property
    def layers(self) -> Sequence[int]:
        return range(1, DEPTH + 1)

    @property
    def layer_width(self) -> int:
        return self.positions.shape[1]

    @property
    def loud_only(self) -> bool:
        """It has learnt from nothing else."""
        return True

    def forward(self, batch: Batch) -> Tensor:
        return super().forward(batch if self.settings.loud_only else loud_part(batch))

    def encoder(self, device: torch.device) -> Whisper:
        with _opening:
            if device not in self._opened:
                with lasting_weights(device):
                    layers, positions = unpacked(dict(self.named_buffers()))
                    self._opened[device] = small_whisper(layers, positions.to(device), torch.int8)
            return self._opened[device]
