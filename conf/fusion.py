"""Settings of the fusion system."""

from dataclasses import dataclass, field

from gpuprof.conf.streams import require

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

    def __post_init__(self) -> None:
        require(bool(self.streams), "system.fusion.streams is empty: name one or more streams")
        require(
            self.components >= 1, f"system.fusion.components is {self.components}: use 1 or more"
        )
        require(
            2 <= self.landmarks <= MOST_LANDMARKS,
            f"system.fusion.landmarks is {self.landmarks}: use 2 to {MOST_LANDMARKS}",
        )
