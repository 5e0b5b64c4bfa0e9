"""Opening an encoder, once for each device."""

import json
from collections.abc import Iterator
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from threading import Lock
from typing import Any, Protocol

import torch
from safetensors import SafetensorError
from torch import Tensor

from gpuprof.conf.embedding import EmbeddingSettings
from gpuprof.dsp.device import lasting_weights
from gpuprof.errors import UsageError
from gpuprof.features.encoders.files import CONFIG, locate
from gpuprof.features.encoders.linear import half_precision
from gpuprof.features.encoders.wav2vec import Wav2vec
from gpuprof.features.encoders.whisper import Whisper
from gpuprof.units import Samples

KINDS: dict[str, type[Whisper | Wav2vec]] = {
    "whisper": Whisper,
    "wav2vec2": Wav2vec,
    "hubert": Wav2vec,
    "wavlm": Wav2vec,
}

_opening = Lock()


class Encoder(Protocol):
    """Makes one token of each 20 ms.

    Attributes:
        ignores_padding: whether its values are the same however far a chunk is padded.
    """

    window: Samples
    ignores_padding: bool

    @property
    def ignores_neighbours(self) -> bool:
        """Whether a CPU gives a chunk the same values, to the last bit, among others as alone."""

    def __call__(
        self, windows: Tensor, valid: Tensor, thinning_layer: Any, noise: float
    ) -> Iterator[Tensor]:
        """Yields each layer's output in turn: float32, shape (chunks, tokens, width).

        Args:
            windows: the samples around each token, shape (chunks, tokens, `window`).
            valid: False for the padding at a chunk's end, shape (chunks, tokens).
            thinning_layer: the layer that gives only every other token, if any.
            noise: the variance of white noise under the bands, for an encoder that takes bands.
        """


@dataclass(frozen=True)
class Checkpoint:
    """An encoder whose files are on this machine, and the layers to take from it."""

    folder: Path
    revision: str
    layers: tuple[int, ...]
    width: int
    padded: bool

    def open(self, device: torch.device, precision: str) -> Encoder:
        with _opening:
            return _open(self, device, _dtype(device, precision))


def find_checkpoint(settings: EmbeddingSettings) -> Checkpoint:
    """Downloads the encoder if need be."""
    folder, revision = locate(settings.encoder, settings.revision)
    config = _read_config(folder)
    depth, width = (config[key] for key in KINDS[config["model_type"]].SIZE_KEYS)
    layers = settings.layers or range(max(1, depth // 4), max(1, 7 * depth // 12) + 1)
    if max(layers) > depth:
        raise UsageError(
            f"features.embedding.layers asks for layer {max(layers)}, but {settings.encoder} "
            f"has {depth}"
        )
    if settings.thinning_layer is not None and KINDS[config["model_type"]] is not Whisper:
        raise UsageError("features.embedding.thinning_layer is a setting of Whisper only")
    return Checkpoint(folder, revision, tuple(sorted(set(layers))), width, bool(settings.padded))


def _read_config(folder: Path) -> dict[str, Any]:
    try:
        config = json.loads((folder / CONFIG).read_bytes())
        kind = config["model_type"]
        sizes = [int(config[key]) for key in KINDS[kind].SIZE_KEYS] if kind in KINDS else None
    except (ValueError, TypeError, KeyError) as error:
        raise UsageError(f"{folder / CONFIG} does not describe a model") from error
    if sizes is None:
        raise UsageError(f"{folder} holds a {kind} model: an encoder is one of {', '.join(KINDS)}")
    return config


def _dtype(device: torch.device, precision: str) -> torch.dtype:
    return half_precision(device) if precision == "auto" else getattr(torch, precision)


@lru_cache(maxsize=16)
def _open(checkpoint: Checkpoint, device: torch.device, dtype: torch.dtype) -> Encoder:
    folder, config = checkpoint.folder, _read_config(checkpoint.folder)
    try:
        with lasting_weights(device):
            encoder = KINDS[config["model_type"]].open(
                folder, config, checkpoint.layers[-1], device, dtype
            )
            if checkpoint.padded and isinstance(encoder, Whisper):
                encoder = encoder.padded()
    except SafetensorError as error:
        raise UsageError(f"the weights in {folder} are damaged ({error}): replace them") from error
    return encoder
