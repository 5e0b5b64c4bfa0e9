"""Settings of `audit`. None of them changes what is measured."""

from dataclasses import dataclass, field

from gpuprof.conf.streams import require

REMOVABLE = (
    *("damaged", "several_voices", "suspect_gender", "suspect_age", "suspect_speaker"),
    *("hum", "upsampled", "duplicate"),
)
LEFT_IN = ("hum", "upsampled")


@dataclass
class AuditSettings:
    # Columns to break the corpus down by; by default its corpus, split and language.
    by: list[str] | None = None
    # The least SNR in dB of a recording that is kept. Null turns a threshold off.
    min_snr: float | None = 10.0
    # The least loudness, in LUFS.
    min_loudness: float | None = -50.0
    # The largest share of clipped samples.
    max_clipped: float | None = 0.01
    # The least bandwidth, in Hz.
    min_bandwidth: float | None = 2500.0
    # The least duration, in seconds.
    min_duration: float | None = None
    # The longest duration, in seconds.
    max_duration: float | None = None
    # The findings without a threshold that remove a recording; hum and upsampled may be added.
    remove: list[str] = field(default_factory=lambda: [n for n in REMOVABLE if n not in LEFT_IN])

    def __post_init__(self) -> None:
        for name in self.remove:
            require(name in REMOVABLE, f"audit.remove has {name!r}: use {', '.join(REMOVABLE)}")
        require(
            self.max_clipped is None or 0 <= self.max_clipped <= 1,
            f"audit.max_clipped is {self.max_clipped}: use a share from 0 to 1",
        )
        require(
            self.min_loudness is None or self.min_loudness <= 0,
            f"audit.min_loudness is {self.min_loudness}: LUFS are negative, such as -40",
        )
