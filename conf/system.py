"""Settings of the systems that learn from features."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from math import inf

from gpuprof.conf.fusion import FusionSettings
from gpuprof.conf.streams import require

SYSTEMS = ("kalluri", "jaid", "fusion")
MEMBERS = ("fstats", "formants", "harmonics", "harmonic_frequencies", "harmonic_amplitudes")
KERNELS = ("linear", "poly", "rbf")
NORMALISATIONS = ("quantile", "zscore", "minmax", "none")
SELECTORS = ("ffs_tbe", "forward", "backward", "mutual_information", "none")


def require_one_of(key: str, value: str, choices: Sequence[str]) -> None:
    require(value in choices, f"{key} is {value!r}: choose from {', '.join(choices)}")


def _require_within(key: str, value: float | None, least: float, most: float = inf) -> None:
    reach = f"{least} or more" if most == inf else f"{least} to {most}"
    require(value is None or least <= value <= most, f"system.{key} is {value}: use {reach}")


@dataclass
class SvrSettings:
    # The SVR's C, as in scikit-learn. Null leaves it to the system.
    C: float | None = None
    # The SVR's epsilon, as in scikit-learn. Null leaves it to the system.
    epsilon: float | None = None
    # linear, poly or rbf. Null gives each member its own kernel.
    kernel: str | None = None
    # The kernel's gamma, as a multiple of scikit-learn's "scale", 1 / (features * variance).
    gamma: float = 1.0
    # The degree of a poly kernel.
    degree: int = 3
    # Folds by speaker within the training data: they choose C and calibrate the model.
    folds: int = 5
    # What fits SVRs: auto, sklearn or cuml.
    backend: str = "auto"
    # A fit on more rows than this uses a Nystrom approximation.
    exact_rows: int = 10_000
    # The rows of that approximation.
    landmarks: int = 4096

    def __post_init__(self) -> None:
        if self.kernel is not None:
            require_one_of("system.svr.kernel", self.kernel, KERNELS)
        require_one_of("system.svr.backend", self.backend, ("auto", "sklearn", "cuml"))
        _require_within("svr.C", self.C, 1e-6, 1e6)
        _require_within("svr.epsilon", self.epsilon, 0, 1e9)
        _require_within("svr.gamma", self.gamma, 1e-4, 1e3)
        _require_within("svr.degree", self.degree, 1, 8)
        _require_within("svr.folds", self.folds, 2, 100)
        _require_within("svr.exact_rows", self.exact_rows, 0, 40_000)
        _require_within("svr.landmarks", self.landmarks, 2, 20_000)


@dataclass
class SelectionSettings:
    # How jaid selects features: ffs_tbe, forward, backward, mutual_information or none.
    method: str = "ffs_tbe"
    # A candidate enters when its error exceeds the best by at most this fraction of it.
    threshold: float = 0.01
    # Folds by speaker that score a set of features.
    folds: int = 3
    # Each fold trains on at most this many rows, taken evenly from its speakers.
    rows: int = 1000
    # Of those, the rows that span its SVR.
    landmarks: int = 127
    # Features that mutual information keeps, and the most that forward selection adds.
    count: int = 30
    # False gives the gender classifier every feature.
    gender: bool = True

    def __post_init__(self) -> None:
        require_one_of("system.selection.method", self.method, SELECTORS)
        _require_within("selection.threshold", self.threshold, 0, 1)
        _require_within("selection.landmarks", self.landmarks, 2, 4096)
        _require_within("selection.folds", self.folds, 2, 100)
        _require_within("selection.rows", self.rows, 10)
        _require_within("selection.count", self.count, 1)


@dataclass
class SystemSettings:
    # kalluri, jaid or fusion; system=NAME sets it.
    name: str = "kalluri"
    # False fits one model of each trait for both genders.
    by_gender: bool = True
    # A voice that could pass for the other gender, such as a child's, also trains that model.
    share_ambiguous: bool = True
    # Reports the median of each voice's distribution, and not the regression's value. Not in jaid.
    link: bool = True
    # From 0 to 1: how far the prior favours labels that are rare.
    balance: float = 0.0
    # Degraded copies of each training recording.
    augment: int = 0
    svr: SvrSettings = field(default_factory=SvrSettings)

    # The streams whose estimates kalluri averages.
    members: list[str] = field(default_factory=lambda: ["fstats", "formants", "harmonics"])

    # How jaid scales features: quantile, zscore, minmax or none.
    normalisation: str = "quantile"
    # The groups of features that jaid selects from. Empty means all ten.
    groups: list[str] = field(default_factory=list)
    selection: SelectionSettings = field(default_factory=SelectionSettings)

    fusion: FusionSettings = field(default_factory=FusionSettings)

    def __post_init__(self) -> None:
        require_one_of("system.name", self.name, SYSTEMS)
        require_one_of("system.normalisation", self.normalisation, NORMALISATIONS)
        require(bool(self.members), f"system.members is empty: choose from {', '.join(MEMBERS)}")
        for member in self.members:
            require_one_of("one of system.members", member, MEMBERS)
        _require_within("balance", self.balance, 0, 1)
        _require_within("augment", self.augment, 0, 20)
