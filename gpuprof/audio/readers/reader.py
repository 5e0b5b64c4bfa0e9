"""What the readers have in common."""

import io
import mmap
import os
from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import AbstractContextManager, nullcontext
from typing import BinaryIO

import numpy as np

from gpuprof.errors import AudioError
from gpuprof.units import Samples, Seconds

BLOCK_VALUES = 1 << 21
"""Samples of all channels that are decoded at once: 44 s of mono at 48 kHz."""
MAPPED_BYTES = 1 << 22
DAMAGED = "damaged"


class UnsuitableError(Exception):
    """This reader cannot give the whole recording, but the next one may."""


class Reader(ABC):
    """An open recording. Readers raise `AudioError` for what no other reader would mend.

    Attributes:
        frames: samples in each channel according to the header; None if it does not say.
        flags: of the blocks that were last read.
    """

    rate: int
    channels: int
    frames: Samples | None
    flags: tuple[str, ...] = ()

    def __init__(self, file: BinaryIO) -> None:
        self.file = file
        self.size = file.seek(0, os.SEEK_END)

    @abstractmethod
    def blocks(self, start: Samples, stop: Samples | None) -> Iterator[np.ndarray]:
        """Blocks of shape (samples, channels), up to `stop` or the end, whichever comes first."""

    def close(self) -> None:  # noqa: B027
        """Frees the decoder. The file stays open."""

    @property
    def block_frames(self) -> Samples:
        return BLOCK_VALUES // self.channels

    def content(self) -> AbstractContextManager[bytes | mmap.mmap]:
        """All its bytes. A large file is mapped, so that only what is looked at is read."""
        if self.size <= MAPPED_BYTES or isinstance(self.file, io.BytesIO):
            return nullcontext(self.bytes_at(0, self.size))
        return mmap.mmap(self.file.fileno(), 0, access=mmap.ACCESS_READ)

    def bytes_at(self, offset: int, count: int) -> bytes:
        self.file.seek(offset)
        return self.file.read(count)


def truncated(promised: Seconds, present: Seconds) -> AudioError:
    return AudioError(
        "truncated", f"the header promises {promised:.3f} s but the file holds {present:.3f} s"
    )
