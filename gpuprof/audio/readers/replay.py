"""A recording that is decoded once and read several times."""

from collections.abc import Iterator
from typing import IO

import numpy as np

from gpuprof.audio.readers.reader import Reader
from gpuprof.errors import AudioError
from gpuprof.units import Samples


class Replay(Reader):
    """Keeps the blocks of its first reading in `store`, and gives those for every later one."""

    def __init__(self, reader: Reader, store: IO[bytes]) -> None:
        self.rate, self.channels, self.frames = reader.rate, reader.channels, reader.frames
        self.reader, self.store, self.count = reader, store, 0

    def blocks(self, start: Samples, stop: Samples | None) -> Iterator[np.ndarray]:
        if self.count:
            self.store.seek(0)
            yield from (np.load(self.store) for _ in range(self.count))
            return
        for block in self.reader.blocks(start, stop):
            try:
                np.save(self.store, block)
            except OSError as error:
                cause = f"its channels cannot be kept in TMPDIR: {error}"
                raise AudioError("unreadable", cause) from error
            self.count += 1
            yield block
        self.flags = self.reader.flags
