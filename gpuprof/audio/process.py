"""A decoder in a process of its own, and the handle by which the pool talks to it.

A request lists sources. Each reply holds the blocks of many short recordings in one array, so that
the receiver, and later the transfer to a GPU, does little for each.
"""

import os
import time
from collections import defaultdict, deque
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np

from gpuprof.audio.decode import Block, Decoder, Source
from gpuprof.errors import AudioError
from gpuprof.processes import Allocate, Child, Link, links_to_parent
from gpuprof.units import Seconds

START_PATIENCE: Seconds = 300
REPLY_BYTES = 1 << 22
REPLY_SECONDS = 0.25
"""Of the clock. Slow files go out one by one, so that their time does not add up to a hang."""
ENTRY = "from gpuprof.audio.process import serve; serve()"
ONE_THREAD = dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"), "1")
KEEP_MEMORY = dict.fromkeys(("MALLOC_MMAP_THRESHOLD_", "MALLOC_TRIM_THRESHOLD_"), str(1 << 25))
"""Or glibc hands each recording's pages back, and the next one faults them in again."""


class Reading(NamedTuple):
    """How one run reads its files. While it stays the same, a decoder keeps its last file open.

    Attributes:
        run: tells runs apart, since files may change between them.
        folder: where relative paths start.
        longest: a longer recording would not fit in memory.
    """

    run: str
    folder: str
    longest: Seconds


class _Reply:
    """Gathers blocks and errors, and sends them when there are enough."""

    def __init__(self, link: Link) -> None:
        self.link = link
        self._begin()

    def _begin(self) -> None:
        self.entries: list[Any] = []
        self.samples: dict[str, list[np.ndarray]] = defaultdict(list)
        self.size, self.begun = 0, time.monotonic()

    def add(self, item: Block | AudioError) -> None:
        if isinstance(item, AudioError):
            self.entries.append(item)
        else:
            samples, kind = item.samples, item.samples.dtype.char
            if self.size + samples.nbytes > REPLY_BYTES:
                self.send()
            self.entries.append((kind, len(samples), item[1:-1]))
            self.samples[kind].append(samples)
            self.size += samples.nbytes
        if time.monotonic() - self.begun > REPLY_SECONDS:
            self.send()

    def send(self) -> None:
        if self.entries:
            arrays = {kind: np.concatenate(parts) for kind, parts in self.samples.items()}
            self.link.send((self.entries, arrays))
        self._begin()


def _unpack(entries: list[Any], arrays: dict[str, np.ndarray]) -> Iterator[Block | AudioError]:
    used = dict.fromkeys(arrays, 0)
    for entry in entries:
        if isinstance(entry, AudioError):
            yield entry
            continue
        kind, count, rest = entry
        array, start = arrays[kind], used[kind]
        used[kind] += count
        yield Block._make((array[start : start + count], *rest, (array, start)))


def serve() -> None:
    """Decodes until the parent closes its end of the link, or dies."""
    (link,) = links_to_parent()
    os.dup2(os.open(os.devnull, os.O_WRONLY), 2)  # The MP3 decoder prints its complaints.
    decoder, current = Decoder(), None
    with suppress(EOFError, OSError):
        link.send(None)
        while True:
            reading, sources = link.receive()
            if reading != current:
                decoder.close()
                decoder, current = Decoder(reading.longest), reading
                with suppress(OSError):  # Another node may lack it, and absolute paths need none.
                    os.chdir(reading.folder)
            reply, sources = _Reply(link), [*map(Source._make, sources)]
            decoder.expect(sources)
            for source in sources:
                try:
                    for block in decoder.blocks(source):
                        reply.add(block)
                except AudioError as error:
                    reply.add(error)
            reply.send()


class DecoderProcess(Child):
    """One thread uses it at a time.

    Args:
        allocate: gives the memory that samples arrive in.
    """

    def __init__(self, allocate: Allocate) -> None:
        super().__init__(ENTRY, KEEP_MEMORY | dict(os.environ) | ONE_THREAD)
        (self.link,) = self.links
        self.allocate = allocate
        self.ready = False
        self._received: deque[Block | AudioError] = deque()

    def request(self, reading: Reading, sources: Sequence[Source]) -> None:
        """May be called again before the earlier request is answered."""
        if not self.ready:
            self.link.be_patient(START_PATIENCE)
            self.link.receive()
            self.ready = True
        self.link.send((reading, [tuple(source) for source in sources]))

    def blocks(self, patience: Callable[[], Seconds]) -> Iterator[Block]:
        """The next recording's blocks. Raises as a `Link` does when the process fails."""
        while True:
            if not self._received:
                self.link.be_patient(patience())
                self._received.extend(_unpack(*self.link.receive(self.allocate)))
            item = self._received.popleft()
            if isinstance(item, AudioError):
                raise item
            yield item
