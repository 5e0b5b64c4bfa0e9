"""Settings of the speech encoder."""

from dataclasses import dataclass

from gpuprof.conf.streams import require


@dataclass
class EmbeddingSettings:
    # A Hugging Face name, or a folder with config.json and model.safetensors.
    encoder: str = "openai/whisper-small"
    # The encoder's commit. It is filled in on first use, so a model keeps to its own weights.
    revision: str | None = None
    # The layers to pool, from 1. Null takes from a quarter of the depth to just past half.
    layers: list[int] | None = None
    # This layer of Whisper passes on every other token, so that later ones take half the time.
    thinning_layer: int | None = None
    # Whisper also attends to silence, as when it was trained. Null is true for a new model only.
    padded: bool | None = None
    # auto takes half precision on a GPU, and on a CPU with bfloat16 instructions.
    # int8 rounds Whisper's weights, and on an x86 CPU multiplies in 8 bits.
    precision: str = "auto"

    def __post_init__(self) -> None:
        require(bool(self.encoder), "features.embedding.encoder is empty: give a name or a folder")
        require(
            self.layers is None or min(self.layers, default=0) >= 1,
            f"features.embedding.layers is {self.layers}: list one or more, counted from 1",
        )
        require(
            self.thinning_layer is None or self.thinning_layer >= 1,
            f"features.embedding.thinning_layer is {self.thinning_layer}: count from 1",
        )
        require(
            self.precision in ("auto", "int8", "float32"),
            f"features.embedding.precision is {self.precision!r}: use auto, int8 or float32",
        )
