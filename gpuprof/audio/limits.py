"""What one recording may be. Headers are held to this before anything is decoded."""

from gpuprof.errors import AudioError
from gpuprof.units import Hertz, Seconds

MIN_RATE: Hertz = 4_000
MAX_RATE: Hertz = 768_000
MAX_CHANNELS = 256
MAX_DURATION: Seconds = 24 * 3600
MAX_MEMBER_BYTES = 1 << 30
"""A member of a container is held in memory while it is decoded."""


def check_format(rate: Hertz, channels: int) -> None:
    if not MIN_RATE <= rate <= MAX_RATE:
        raise AudioError(
            "unsupported", f"the sample rate is {rate} Hz; the limits are {MIN_RATE} and {MAX_RATE}"
        )
    if not 1 <= channels <= MAX_CHANNELS:
        raise AudioError("unsupported", f"{channels} channels; the limits are 1 and {MAX_CHANNELS}")


def check_duration(duration: Seconds, longest: Seconds) -> None:
    """`longest` is what memory allows."""
    if duration > MAX_DURATION:
        raise AudioError(
            "unsupported",
            f"{duration / 3600:.1f} hours long; the limit is {MAX_DURATION / 3600:.0f}: "
            "cut it with start and end in a manifest",
        )
    if duration > longest:
        raise out_of_memory()


def out_of_memory() -> AudioError:
    return AudioError(
        "out_of_memory",
        "too long for the memory that this run may use: allow more, or cut it with start and end "
        "in a manifest",
    )
