"""Arrays and tensors, taken as their file would be."""

from collections.abc import Iterable, Iterator
from numbers import Real
from typing import Any

import numpy as np

from gpuprof.audio.decode import Source, mono_blocks
from gpuprof.audio.limits import check_format
from gpuprof.audio.readers.reader import Reader
from gpuprof.audio.waveform import Audio, Decoded, assemble
from gpuprof.errors import AudioError, UsageError
from gpuprof.units import Hertz, Samples


class _ArrayReader(Reader):
    def __init__(self, samples: np.ndarray, rate: int) -> None:
        self.samples, self.rate = samples, rate
        self.frames, self.channels = samples.shape
        check_format(self.rate, self.channels)

    def blocks(self, start: Samples, stop: Samples | None) -> Iterator[np.ndarray]:
        samples = self.samples[start:stop]
        for first in range(0, len(samples), self.block_frames):
            yield samples[first : first + self.block_frames]


def check_array(samples: Any, is_real: bool, rate: Hertz) -> None:
    """Refuses an array or tensor that cannot be a recording."""
    if not is_real or samples.ndim not in (1, 2):
        raise UsageError(
            "a recording is an array of real numbers with one or two axes, "
            f"not {samples.dtype} of shape {tuple(samples.shape)}"
        )
    if not (isinstance(rate, Real) and float(rate).is_integer()):
        raise UsageError(f"an array needs its sample rate as a whole number of Hz, not {rate!r}")


def from_array(values: Any, rate: Hertz, source: Source | None = None) -> Decoded:
    """One recording from a NumPy array, a tensor on any device or a list. It is not changed.

    Args:
        values: shape (samples,), (samples, channels) or (channels, samples): the longer axis is
            time. Integers are scaled by their type.
        source: which channel to take, and whether to meter it.
    """
    if hasattr(values, "detach"):
        values = values.detach().cpu()
        values = values.float() if values.is_floating_point() else values
    samples = np.asarray(values)
    check_array(samples, samples.dtype.kind in "fiu", rate)
    if samples.size == 0:
        raise AudioError("empty", "the array has no samples")
    if samples.dtype == np.int64:  # Python's integers. No audio has 64 bits.
        fitting = (kind for kind in (np.int16, np.int32) if (samples.astype(kind) == samples).all())
        samples = samples.astype(next(fitting, np.int64))
    samples = samples.reshape(len(samples), -1)
    if samples.shape[0] < samples.shape[1]:
        samples = samples.T
    return assemble(mono_blocks(_ArrayReader(samples, int(rate)), source))


def from_arrays(recordings: Iterable[tuple[Any, ...]]) -> Iterator[Audio]:
    """`from_array` of each, or why it cannot be used."""
    for arguments in recordings:
        try:
            yield from_array(*arguments)
        except AudioError as error:
            yield error
