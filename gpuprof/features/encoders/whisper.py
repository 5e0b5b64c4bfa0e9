"""The first layers of Whisper's encoder (Radford et al. 2022), on real lengths."""

from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import torch
from safetensors import safe_open
from torch import Tensor
from torch.nn import functional

from gpuprof.dsp.banks import slaney_filters
from gpuprof.dsp.device import constant
from gpuprof.dsp.mel import HIGHEST
from gpuprof.dsp.spectrum import power_spectrum
from gpuprof.errors import UsageError
from gpuprof.features.encoders.files import WEIGHTS
from gpuprof.units import HOP, SAMPLE_RATE, Samples

WINDOW: Samples = 400
POWER_FLOOR = 1e-7
"""Whisper's floor of 80 dB under the loudest band, for speech at the level that we give it."""


@constant
def _hann() -> Tensor:
    return torch.hann_window(WINDOW)


@constant
def _filterbank(bands: int) -> Tensor:
    """Whisper's, but a band that lies mostly where resamplers differ repeats the one below."""
    weights = torch.from_numpy(slaney_filters(bands, WINDOW))
    peaks = weights.argmax(0) * SAMPLE_RATE / WINDOW
    return weights[:, torch.arange(bands).clamp(max=(peaks <= HIGHEST).sum() - 1)]


def log_mel(windows: Tensor, bands: int) -> Tensor:
    """From shape (..., WINDOW) to (..., bands), scaled as Whisper expects."""
    power = power_spectrum(windows * _hann(windows.device), WINDOW)
    mel = power @ _filterbank(windows.device, bands)
    return mel.clamp_(min=POWER_FLOOR).log10_().add_(4).div_(4)


class Whisper:
    """Reads only the weights that it runs. Products are in `dtype`, and their sums in float32."""

    SIZE_KEYS = ("encoder_layers", "d_model")
    window = WINDOW + HOP
    ignores_padding = True

    def __init__(
        self,
        folder: Path,
        config: Mapping[str, Any],
        depth: int,
        device: torch.device,
        dtype: torch.dtype,
    ) -> None:
        self.depth, self.dtype = depth, dtype
        self.heads, self.bands = config["encoder_attention_heads"], config["num_mel_bins"]
        self.weights: dict[str, Tensor] = {}
        # Mapped into memory, the whole file would count against a `ulimit`.
        with safe_open(folder / WEIGHTS, "pt", backend="pread") as file:
            for key in file.keys():  # noqa: SIM118 (not a dict)
                part, _, name = key.removeprefix("model.").partition(".")
                if part != "encoder" or (name.startswith("layers") and _layer(name) >= depth):
                    continue
                exact = "layer_norm" in name or "embed_positions" in name
                self.weights[name] = file.get_tensor(key).to(
                    device, torch.float32 if exact else dtype
                )
        if f"layers.{depth - 1}.fc2.weight" not in self.weights:
            raise UsageError(
                f"{folder / WEIGHTS} does not hold {depth} layers of Whisper's encoder"
            )

    def _linear(self, name: str, values: Tensor) -> Tensor:
        weight = self.weights[f"{name}.weight"].flatten(1)
        return functional.linear(values, weight, self.weights.get(f"{name}.bias"))

    def _convolve(self, name: str, values: Tensor, valid: Tensor, stride: int) -> Tensor:
        neighbours = functional.pad(values * valid[..., None], (0, 0, 1, 1)).unfold(1, 3, stride)
        return functional.gelu(self._linear(name, neighbours.flatten(2)))

    def _norm(self, name: str, values: Tensor) -> Tensor:
        weight, bias = self.weights[f"{name}.weight"], self.weights[f"{name}.bias"]
        return functional.layer_norm(values, weight.shape, weight, bias).to(self.dtype)

    def _attend(self, name: str, values: Tensor, valid: Tensor) -> Tensor:
        query, key, value = (
            self._linear(f"{name}.{part}_proj", values)
            .unflatten(2, (self.heads, -1))
            .transpose(1, 2)
            for part in "qkv"
        )
        mixed = functional.scaled_dot_product_attention(query, key, value, valid[:, None, None])
        return self._linear(f"{name}.out_proj", mixed.transpose(1, 2).flatten(2))

    def __call__(self, windows: Tensor, valid: Tensor) -> Iterator[Tensor]:
        mel = log_mel(windows.unfold(2, WINDOW, HOP).flatten(1, 2), self.bands).to(self.dtype)
        valid_frames = valid[..., None].expand(-1, -1, 2).flatten(1)
        hidden = self._convolve("conv1", mel, valid_frames, 1)
        hidden = self._convolve("conv2", hidden, valid_frames, 2)
        positions = self.weights["embed_positions.weight"][: hidden.shape[1]]
        hidden = hidden + positions
        for index in range(self.depth):
            layer = f"layers.{index}"
            normed = self._norm(f"{layer}.self_attn_layer_norm", hidden)
            hidden += self._attend(f"{layer}.self_attn", normed, valid)
            units = self._linear(f"{layer}.fc1", self._norm(f"{layer}.final_layer_norm", hidden))
            hidden += self._linear(f"{layer}.fc2", functional.gelu(units))
            yield hidden - positions  # Their mean would only tell the chunk's length.


def _layer(name: str) -> int:
    return int(name.split(".")[1])
