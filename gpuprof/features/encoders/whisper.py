"""The first layers of Whisper's encoder (Radford et al. 2022), on real lengths."""

from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import torch
from safetensors import safe_open
from torch import Tensor
from torch.nn import functional

from gpuprof.dsp.banks import slaney_filters
from gpuprof.dsp.device import constant
from gpuprof.dsp.mel import HIGHEST
from gpuprof.dsp.spectrum import Analyser
from gpuprof.errors import UsageError
from gpuprof.features.encoders.files import WEIGHTS
from gpuprof.features.encoders.linear import Int8Linear, Linear, half_precision
from gpuprof.units import HOP, SAMPLE_RATE, Samples

WINDOW: Samples = 400
POWER_FLOOR = 1e-7
"""Whisper's floor of 80 dB under the loudest band, for speech at the level that we give it."""

POWER = Analyser(WINDOW, np.hanning(WINDOW + 1)[:-1])
WHITE_NOISE = float(np.square(POWER.taper).sum()) * WINDOW / SAMPLE_RATE
"""The power in any band of white noise whose variance is 1."""


@constant
def _filterbank(bands: int) -> Tensor:
    """Whisper's, but a band that lies mostly where resamplers differ repeats the one below."""
    weights = torch.from_numpy(slaney_filters(bands, WINDOW))
    peaks = weights.argmax(0) * SAMPLE_RATE / WINDOW
    return weights[:, torch.arange(bands).clamp(max=(peaks <= HIGHEST).sum() - 1)]


def log_mel(windows: Tensor, bands: int, noise: float = 0.0) -> Tensor:
    """From shape (..., WINDOW) to (..., bands), scaled as Whisper expects.

    Args:
        noise: the variance of white noise whose mean power is added.
    """
    power = POWER(windows.flatten(0, -2)).unflatten(0, windows.shape[:-1])
    mel = power @ _filterbank(windows.device, bands)
    return mel.add_(noise * WHITE_NOISE).clamp_(min=POWER_FLOOR).log10_().add_(4).div_(4)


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
        self.heads, self.bands = config["encoder_attention_heads"], config["num_mel_bins"]
        # Attention and the first convolution are too small for 8 bits to pay.
        self.dtype = half_precision(device) if dtype == torch.int8 else dtype
        # Mapped into memory, the whole file would count against a `ulimit`.
        with safe_open(folder / WEIGHTS, "pt", backend="pread") as file:
            keys = {key.removeprefix("model."): key for key in file.keys()}  # noqa: SIM118
            if f"encoder.layers.{depth - 1}.fc2.weight" not in keys:
                raise UsageError(
                    f"{folder / WEIGHTS} does not hold {depth} layers of Whisper's encoder"
                )

            def read(name: str) -> Tensor:
                return file.get_tensor(keys[f"encoder.{name}"]).float()

            def linear(name: str) -> Linear:
                weight = read(f"{name}.weight").flatten(1)
                biased = f"encoder.{name}.bias" in keys
                return Linear(weight, read(f"{name}.bias") if biased else 0 * weight[:, 0])

            def block(name: str) -> list[Linear | Int8Linear]:
                parts = [linear(f"{name}.self_attn.{part}_proj") for part in "qkv"]
                layers = (
                    Linear(*map(torch.cat, zip(*parts, strict=True))).after(
                        *norm(f"{name}.self_attn_layer_norm")
                    ),
                    linear(f"{name}.self_attn.out_proj"),
                    linear(f"{name}.fc1").after(*norm(f"{name}.final_layer_norm")),
                    linear(f"{name}.fc2"),
                )
                return [layer.to(device, dtype) for layer in layers]

            def norm(name: str) -> tuple[Tensor, Tensor]:
                return read(f"{name}.weight"), read(f"{name}.bias")

            self.positions = read("embed_positions.weight").to(device)
            self.first = linear("conv1").to(device, self.dtype)
            self.second = linear("conv2").to(device, dtype)
            self.blocks = [block(f"layers.{index}") for index in range(depth)]

    def _attend(self, parts: Tensor, valid: Tensor) -> Tensor:
        """From queries, keys and values side by side."""
        parts = parts.unflatten(2, (3, self.heads, -1)).permute(2, 0, 3, 1, 4)
        if parts.is_cpu:  # At these lengths torch's fused form takes twice as long there.
            query, key, value = parts.to(self.dtype).contiguous()
            padding = valid[:, None, None].to(query).log()
            scores = padding.add(query @ key.mT, alpha=query.shape[-1] ** -0.5)
            mixed = scores.softmax(-1) @ value
        else:
            query, key, value = parts
            mixed = functional.scaled_dot_product_attention(query, key, value, valid[:, None, None])
        return mixed.transpose(1, 2).flatten(2)

    def __call__(
        self, windows: Tensor, valid: Tensor, thinning_layer: int | None = None, noise: float = 0.0
    ) -> Iterator[Tensor]:
        mel = log_mel(windows.unfold(2, WINDOW, HOP).flatten(1, 2), self.bands, noise).to(
            self.dtype
        )
        valid_frames = valid[..., None].expand(-1, -1, 2).flatten(1)
        hidden = functional.gelu(self.first(_neighbours(mel, valid_frames, 1)))
        hidden = functional.gelu(self.second(_neighbours(hidden, valid_frames, 2)))
        positions = self.positions[: hidden.shape[1]]
        hidden, width = hidden + positions, positions.shape[1:]
        for depth, (parts, mix, widen, narrow) in enumerate(self.blocks, 1):
            attended = self._attend(parts(functional.layer_norm(hidden, width)), valid)
            if depth == thinning_layer:
                hidden, attended = hidden[:, ::2].contiguous(), attended[:, ::2]
                positions, valid = positions[::2], valid[:, ::2]
            hidden += mix(attended)
            hidden += narrow(functional.gelu(widen(functional.layer_norm(hidden, width))))
            yield hidden - positions  # Their mean would only tell the chunk's length.


def _neighbours(values: Tensor, valid: Tensor, stride: int) -> Tensor:
    """What a convolution over three frames multiplies."""
    return functional.pad(values * valid[..., None], (0, 0, 1, 1)).unfold(1, 3, stride).flatten(2)
