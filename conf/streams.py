"""Settings of the signal streams. They are stored with a model, and key the feature cache."""

from dataclasses import dataclass

from gpuprof.errors import UsageError


def require(condition: bool, message: str) -> None:
    """For `__post_init__` of any settings."""
    if not condition:
        raise UsageError(message)


def _check_all_pole(key: str, order: int, window: float, peaks: int) -> None:
    require(0.005 <= window <= 0.2, f"{key}.window is {window}: use 0.005 to 0.2 seconds")
    require(
        max(2, 2 * peaks) <= order <= 128,
        f"{key}.order is {order}: {peaks} peaks need an order from {2 * peaks} to 128",
    )
    require(order < window * 8000, f"{key}.window is too short for order {order}")


@dataclass
class PitchSettings:
    # The lowest pitch that is searched, in Hz.
    floor: float = 60.0
    # The highest pitch that is searched, in Hz.
    ceiling: float = 600.0

    def __post_init__(self) -> None:
        require(
            40 <= self.floor <= self.ceiling / 1.5 and self.ceiling <= 1000,
            f"the pitch range {self.floor} to {self.ceiling} Hz must lie within 40 to 1000 Hz, "
            "with the ceiling at least 1.5 times the floor",
        )


@dataclass
class FormantSettings:
    # The order of the all-pole model that formants are read from.
    order: int = 18
    # Its window, in seconds.
    window: float = 0.02
    # False gives the paper's bare reading: the four lowest poles, whatever their bandwidth.
    tracking: bool = True

    def __post_init__(self) -> None:
        _check_all_pole("features.formants", self.order, self.window, 4)


@dataclass
class HarmonicSettings:
    # The order of the all-pole model that harmonics are read from.
    order: int = 80
    # Its window, in seconds.
    window: float = 0.06
    # How many peaks to describe. A model has at most half as many as its order.
    peaks: int = 30

    def __post_init__(self) -> None:
        require(self.peaks >= 1, f"features.harmonics.peaks is {self.peaks}: use 1 or more")
        _check_all_pole("features.harmonics", self.order, self.window, 1)


@dataclass
class FstatsSettings:
    # Gaussians in the universal background model (UBM) that training fits.
    components: int = 256
    # Steps of EM for that model.
    iterations: int = 20
    # EM sees an even sample of the training speech, of at most this many frames.
    training_frames: int = 500_000

    def __post_init__(self) -> None:
        require(
            min(self.components, self.iterations) >= 1 and self.training_frames >= self.components,
            "features.fstats needs components and iterations of 1 or more, and at least as many "
            "training_frames as components",
        )
