"""Settings of the fusion system."""

from dataclasses import dataclass, field

from gpuprof.conf.streams import require

MOST_PARTS = 12
MOST_LANDMARKS = 16_384


@dataclass
class FusionSettings:
    # The streams that the fusion system learns from.
    streams: list[str] = field(
        default_factory=lambda: ["formants", "harmonics", "fstats", "embedding"]
    )
    # The most principal components that the embedding keeps.
    components: int = 768
    # The most training recordings that a new one is compared with.
    landmarks: int = 2304
    # The embedding is cut into so many parts, lowest layers first. Each is weighted like a stream.
    parts: int = 1

    def __post_init__(self) -> None:
        require(bool(self.streams), "system.fusion.streams is empty: name one or more streams")
        require(
            self.components >= 1, f"system.fusion.components is {self.components}: use 1 or more"
        )
        require(
            1 <= self.parts <= min(self.components, MOST_PARTS),
            f"system.fusion.parts is {self.parts}: use 1 to {min(self.components, MOST_PARTS)}",
        )
        require(
            2 <= self.landmarks <= MOST_LANDMARKS,
            f"system.fusion.landmarks is {self.landmarks}: use 2 to {MOST_LANDMARKS}",
        )
