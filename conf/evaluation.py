"""Top-level settings of evaluation, sweeps and the feature cache."""

from dataclasses import dataclass, field

from gpuprof.conf.streams import require

ANALYSES = (
    "labels",
    "subgroups",
    "streams",
    "duration",
    "correlations",
    "conditions",
    "foreign_ubm",
    "normalisations",
    "thresholds",
    "groups",
    "selectors",
    "pooling",
    "leaky",
)


@dataclass
class AnalysisSettings:
    # The analyses that a report holds, such as duration, conditions or selectors.
    run: list[str] = field(default_factory=lambda: ["labels", "subgroups"])
    # Labels by which errors are broken down; by default those that have a few values.
    by: list[str] | None = None
    # Whose figures stand beside ours on full TIMIT: kalluri or jaid.
    paper: str | None = None
    # Seconds of speech kept of each test recording.
    durations: list[float] = field(default_factory=lambda: [0.25, 0.5, 1.0, 1.5, 2.0, 3.0])
    # The selection thresholds that the analysis of that name tries.
    thresholds: list[float] = field(default_factory=lambda: [0.0, 0.005, 0.01, 0.02])
    # The stored model, by name or folder, whose UBM `foreign_ubm` tries.
    ubm: str = "classic"

    def __post_init__(self) -> None:
        for name in self.run:
            require(name in ANALYSES, f"unknown analysis {name!r}: use {', '.join(ANALYSES)}")
        require(
            self.paper in (None, "kalluri", "jaid"),
            f"analyses.paper is {self.paper!r}: use kalluri, jaid or null",
        )
        require(
            all(seconds >= 0.1 for seconds in self.durations),
            "analyses.durations must each be at least 0.1 seconds",
        )
        require(
            all(threshold >= 0 for threshold in self.thresholds),
            "analyses.thresholds cannot be negative",
        )


@dataclass
class EvaluationSettings:
    # Folds by speaker. Null takes the corpus's own split, or five folds where it has none.
    folds: int | None = None
    analyses: AnalysisSettings = field(default_factory=AnalysisSettings)
    # Keeps features on disk for the next training or experiment.
    cache: bool = True
    # The size of that cache.
    cache_gigabytes: float = 10.0
