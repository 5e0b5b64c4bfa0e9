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
    # Whisper's layers after this one get the mean of each two tokens, and so take half the time.
    merge_after: int | None = None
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
            self.merge_after is None or self.merge_after >= 0,
            f"features.embedding.merge_after is {self.merge_after}: use a layer's number, or null",
        )
        require(
            self.precision in ("auto", "int8", "float32"),
            f"features.embedding.precision is {self.precision!r}: use auto, int8 or float32",
        )
