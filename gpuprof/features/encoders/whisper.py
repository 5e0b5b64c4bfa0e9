"""The first layers of Whisper's encoder (Radford et al. 2022), on real lengths."""

import math
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import batched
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
from gpuprof.features.encoders.linear import Int8Linear, Layer, Linear, half_precision
from gpuprof.units import HOP, SAMPLE_RATE, Samples

WINDOW: Samples = 400
KERNEL_FRAMES = 3
POWER_FLOOR = 1e-7
"""Whisper's floor of 80 dB under the loudest band, for speech at the level that we give it."""

SILENT_TOKENS, SILENCE_WEIGHT = 64, 20
"""The last tokens of Whisper's 30 s stand for all its padding, each for so many."""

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


@dataclass
class Whisper:
    """Products are in the type of the layers, and their sums in float32.

    Attributes:
        first, second: the convolutions.
        blocks: each has the layers for queries, keys and values, for mixing the heads, for
            widening and for narrowing. The first and third hold the gain of the norm before them.
        stride: frames of 10 ms in a token.
        silence: for each block, the keys and values of the padding that it attends to, if any.
    """

    first: Linear
    second: Layer
    blocks: list[list[Layer]]
    positions: Tensor
    heads: int
    stride: int = 2
    silence: Sequence[Tensor] = ()

    SIZE_KEYS = ("encoder_layers", "d_model")
    window = WINDOW + HOP
    ignores_padding = True

    @classmethod
    def open(
        cls,
        folder: Path,
        config: Mapping[str, Any],
        depth: int,
        device: torch.device,
        dtype: torch.dtype,
    ) -> "Whisper":
        """Reads only the weights that it runs."""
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

            def norm(name: str) -> tuple[Tensor, Tensor]:
                return read(f"{name}.weight"), read(f"{name}.bias")

            def layers() -> Iterator[Linear]:
                yield from map(linear, ("conv1", "conv2"))
                for name in (f"layers.{index}" for index in range(depth)):
                    parts = [linear(f"{name}.self_attn.{part}_proj") for part in "qkv"]
                    joined = Linear(*map(torch.cat, zip(*parts, strict=True)))
                    yield joined.after(*norm(f"{name}.self_attn_layer_norm"))
                    yield linear(f"{name}.self_attn.out_proj")
                    yield linear(f"{name}.fc1").after(*norm(f"{name}.final_layer_norm"))
                    yield linear(f"{name}.fc2")

            positions = read("embed_positions.weight").to(device)
            return cls.of_layers(layers(), positions, config["encoder_attention_heads"], dtype)

    @classmethod
    def of_layers(
        cls,
        layers: Iterable[Linear],
        positions: Tensor,
        heads: int,
        dtype: torch.dtype,
        stride: int = 2,
    ) -> "Whisper":
        """From the layers in the order that they run, on the device of `positions`."""
        device, layers = positions.device, iter(layers)
        # Attention and the first convolution are too small for 8 bits to pay.
        first = next(layers).floating(
            device, half_precision(device) if dtype == torch.int8 else dtype
        )
        second, *others = (layer.to(device, dtype) for layer in layers)
        return cls(first, second, [*map(list, batched(others, 4))], positions, heads, stride)

    def padded(self) -> "Whisper":
        """The same encoder, hearing each chunk nearly as if silence filled the rest of 30 s.

        Whisper learnt to park its attention there. Without silence, a later layer makes such a
        place out of a token of speech, whose values grow fiftyfold and swamp the chunk's mean.
        The silence does not hear the speech, so it is computed once.
        """
        positions = self.positions[-SILENT_TOKENS:]
        windows = positions.new_zeros(1, len(positions), self.window)
        heard = replace(self, positions=positions)._run(
            self.bands(windows, 0.0), windows[..., 0] == 0, None
        )
        return replace(self, silence=[self._by_head(parts)[1:] for parts, _ in heard])

    @property
    def dtype(self) -> torch.dtype:
        return self.first.weight.dtype

    @property
    def ignores_neighbours(self) -> bool:
        return isinstance(self.second, Int8Linear)

    def _apart(self, compute: Callable[..., Tensor], *chunks: Tensor) -> Tensor:
        """Products of bytes are exact, and others must not depend on how many chunks there are."""
        if not self.ignores_neighbours or len(chunks[0]) == 1:
            return compute(*chunks)
        return torch.cat([*map(compute, *(each.split(1) for each in chunks))])

    def _convolve(self, bands: Tensor, valid: Tensor) -> Tensor:
        """The first convolution's output, as the second takes it."""
        hidden = functional.gelu(self.first(_neighbours(bands.to(self.dtype), valid, 1)))
        return _neighbours(hidden, valid, self.stride)

    def _by_head(self, parts: Tensor) -> Tensor:
        """Queries, keys and values, as shape (3, chunks, heads, tokens, width of a head)."""
        return parts.unflatten(2, (3, self.heads, -1)).permute(2, 0, 3, 1, 4).to(self.dtype)

    def _attend(self, block: int, parts: Tensor, bias: Tensor) -> Tensor:
        """`bias` is the log of what each token counts, and then each token of silence."""
        parts, bias = self._by_head(parts), bias[:, None, None]
        if self.silence:
            silence = self.silence[block].expand(-1, len(bias), -1, -1, -1)
            query, (key, value) = parts[0], torch.cat([parts[1:], silence], 3)
        else:
            query, key, value = parts.contiguous() if parts.is_cpu else parts
        if parts.is_cpu:  # At these lengths torch's fused form takes twice as long there.
            scores = bias.add(query @ key.mT, alpha=query.shape[-1] ** -0.5)
            mixed = scores.softmax(-1) @ value
        else:
            mixed = functional.scaled_dot_product_attention(query, key, value, bias)
        return mixed.transpose(1, 2).flatten(2)

    def _bias(self, valid: Tensor, weight: float) -> Tensor:
        silent = self.silence[0].shape[3] if self.silence else 0
        return functional.pad(valid.to(self.dtype).log(), (0, silent), value=math.log(weight))

    def __call__(
        self, windows: Tensor, valid: Tensor, thinning_layer: int | None = None, noise: float = 0.0
    ) -> Iterator[Tensor]:
        return self.hear(self.bands(windows, noise), valid, thinning_layer)

    def bands(self, windows: Tensor, noise: float) -> Tensor:
        """Two frames of `log_mel` for each window."""
        count = self.first.weight.shape[1] // KERNEL_FRAMES
        return self._apart(
            lambda own: log_mel(own.unfold(2, WINDOW, HOP).flatten(1, 2), count, noise), windows
        )

    def hear(
        self, bands: Tensor, valid: Tensor, thinning_layer: int | None = None
    ) -> Iterator[Tensor]:
        """Each layer's output, from the `bands` of windows and whether each window is valid."""
        return (output for _, output in self._run(bands, valid, thinning_layer))

    def _run(
        self, bands: Tensor, valid: Tensor, thinning_layer: int | None
    ) -> Iterator[tuple[Tensor, Tensor]]:
        """Each layer's queries, keys and values side by side, and its output."""
        valid = valid[..., None].expand(-1, -1, 2).flatten(1)
        hidden = functional.gelu(self.second(self._apart(self._convolve, bands, valid)))
        positions, valid = self.positions[: hidden.shape[1]], valid[:, :: self.stride]
        hidden, width = hidden + positions, positions.shape[1:]
        bias = self._bias(valid, SILENCE_WEIGHT)
        for block, (project, mix, widen, narrow) in enumerate(self.blocks):
            parts = project(functional.layer_norm(hidden, width))
            attended = self._apart(partial(self._attend, block), parts, bias)
            if block + 1 == thinning_layer:
                hidden, attended = hidden[:, ::2], attended[:, ::2]
                positions, bias = positions[::2], self._bias(valid[:, ::2], SILENCE_WEIGHT / 2)
            hidden = hidden + mix(attended)
            hidden = hidden + narrow(functional.gelu(widen(functional.layer_norm(hidden, width))))
            yield parts, hidden - positions  # Their mean would only tell the chunk's length.


def _neighbours(values: Tensor, valid: Tensor, stride: int) -> Tensor:
    """What a convolution over three frames multiplies."""
    padded = functional.pad(values * valid[..., None], (0, 0, 1, 1))
    return padded.unfold(1, KERNEL_FRAMES, stride).flatten(2)
