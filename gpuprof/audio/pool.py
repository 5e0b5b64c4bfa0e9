"""Decodes a corpus ahead of its consumer, in processes, so that a crash or hang costs one row."""

import math
import os
import threading
import uuid
from collections import deque
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import partial
from itertools import islice
from typing import Self

from gpuprof.audio.decode import Block, Source
from gpuprof.audio.limits import out_of_memory
from gpuprof.audio.process import DecoderProcess, Reading
from gpuprof.audio.storage.urls import is_url
from gpuprof.audio.waveform import Audio, assemble
from gpuprof.audio.window import ClosedError, Window
from gpuprof.errors import AudioError, GpuprofError
from gpuprof.processes import LOST, Allocate, plain_bytes
from gpuprof.units import Seconds

PATIENCE: Seconds = 30
"""How long a decoder may take over one block."""
REMOTE_PATIENCE = 60
"""Times that, where a download comes first."""
STOP_PATIENCE: Seconds = 2
SLOWEST_UNPACKING = 2e6
"""Bytes a second. Reaching a member may take a pass over its archive."""
AHEAD_BYTES = 1 << 25
"""For each process."""
REQUEST_BYTES = 1 << 22
MAX_REQUEST = 32
ROW_BYTES = 1 << 14
"""The least that a result counts for, so that a run of failures is bounded too."""


def new_reading(longest: Seconds = math.inf) -> Reading:
    return Reading(uuid.uuid4().hex, os.getcwd(), longest)


class DecoderPool:
    """Up to `size` processes for each `map`: the first starts now, and others when needed.

    Args:
        allocate: gives the memory that samples arrive in.
    """

    def __init__(
        self, size: int, allocate: Allocate = plain_bytes, patience: Seconds = PATIENCE
    ) -> None:
        self.size, self.allocate, self.patience = max(1, size), allocate, patience
        self.idle = [DecoderProcess(allocate)]
        self.feeds: set[_Feed] = set()

    def map(
        self, items: Iterable[Source | AudioError], reading: Reading | None = None
    ) -> Iterator[Audio]:
        """One result for each item, in order. Errors pass through."""
        feed = _Feed(self, items, reading or new_reading())
        self.feeds.add(feed)
        try:
            yield from feed.window
        finally:
            feed.stop()
            self.feeds.discard(feed)

    def close(self) -> None:
        for feed in list(self.feeds):
            feed.stop()
        while self.idle:
            self.idle.pop().close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()


class _Feed:
    """One call of `map`: threads that each take a few items at a time to their own process."""

    def __init__(
        self, pool: DecoderPool, items: Iterable[Source | AudioError], reading: Reading
    ) -> None:
        self.pool, self.reading = pool, reading
        self.items = enumerate(items)
        self.taken = 0
        self.lock = threading.Lock()
        self.window: Window[Audio] = Window(AHEAD_BYTES * pool.size)
        self.lanes = [_Lane(self) for _ in range(pool.size)]
        for lane in self.lanes:
            lane.start()

    def take(self, count: int) -> list[tuple[int, Source | AudioError]]:
        with self.lock:
            items = list(islice(self.items, count))
            self.taken += len(items)
            if len(items) < count:
                self.window.end_at(self.taken)
            return items

    def stop(self) -> None:
        self.window.close()
        for lane in self.lanes:
            if lane.asked and (decoder := lane.decoder):
                decoder.kill()
        for lane in self.lanes:
            if lane is not threading.current_thread():  # The collector may run in any thread.
                lane.join(STOP_PATIENCE)


class _Lane(threading.Thread):
    """Attributes:
    waiting: the sources taken and not yet decoded, of which the decoder has the first `asked`.
    suspects: how many of them were asked for when a decoder failed, and now go one by one.
    """

    def __init__(self, feed: _Feed) -> None:
        super().__init__(name="decoder", daemon=True)
        self.pool, self.window, self.take = feed.pool, feed.window, feed.take
        self.reading = feed.reading
        self.decoder: DecoderProcess | None = None
        self.waiting: deque[Source] = deque()
        self.asked = self.suspects = self.received = 0

    def run(self) -> None:
        try:
            count, items = 1, self._take(1)
            while items and not self.window.closed:
                self.received = 0
                # Many short files to a request save round trips, and a second request keeps the
                # decoder busy meanwhile. Long ones must spread out over the lanes.
                following = self._take(count) if count > 1 else []
                for index, item in items:
                    self._deliver(index, item)
                fitting = len(items) * REQUEST_BYTES // self.received
                count = max(1, min(fitting, 2 * count, MAX_REQUEST))
                items = following or self._take(count)
        except ClosedError:
            pass
        except BaseException as error:
            self.window.close(error)
        finally:
            if self.asked:
                self._retire()
            elif self.decoder:
                self.pool.idle.append(self.decoder)

    def _take(self, count: int) -> list[tuple[int, Source | AudioError]]:
        items = self.take(count)
        self.waiting.extend(item for _, item in items if isinstance(item, Source))
        return items

    def _deliver(self, index: int, item: Source | AudioError) -> None:
        result: Audio = item if isinstance(item, AudioError) else self._decode(index)
        if isinstance(result, AudioError):
            self._reserve(index, ROW_BYTES)
        if isinstance(item, Source):
            self.waiting.popleft()
            self.asked, self.suspects = max(0, self.asked - 1), max(0, self.suspects - 1)
        self.window.put(index, result)

    def _decode(self, index: int) -> Audio:
        """The first of `waiting`. It takes the blame only for a failure that it had alone."""
        crashed, patience = False, partial(self._patience, self.waiting[0])
        while True:
            try:
                return assemble(self._metered(index, self._ask().blocks(patience)))
            except AudioError as error:
                return error.with_traceback(None)
            except MemoryError:
                self._retire()
                return out_of_memory()
            except (BlockingIOError, *LOST) as error:
                hung = isinstance(error, BlockingIOError)
                started = self.decoder is not None and self.decoder.ready
                self.suspects, alone = max(self.suspects, self.asked), self.asked == 1
                ending = self._retire()
            if alone and hung and started:
                return AudioError("unreadable", f"the decoder hung for {patience():.0f} s")
            if alone and crashed and started:
                return AudioError("unreadable", f"the decoder crashed: {ending}")
            if alone and crashed:
                raise GpuprofError(f"the decoding process does not start: {ending}")
            crashed = alone  # The first crash may not be this file's doing.

    def _ask(self) -> DecoderProcess:
        """Requests the sources that are due and not yet asked for."""
        if self.decoder is None:
            try:
                self.decoder = self.pool.idle.pop()
            except IndexError:
                self.decoder = DecoderProcess(self.pool.allocate)
        first, due = self.asked, 1 if self.suspects else len(self.waiting)
        if first < due:
            self.asked = due
            if self.window.closed:
                raise ClosedError
            self.decoder.request(self.reading, list(islice(self.waiting, first, due)))
        return self.decoder

    def _patience(self, source: Source) -> Seconds:
        if is_url(source.path):
            return self.pool.patience * REMOTE_PATIENCE
        if source.member is not None:
            with suppress(OSError, ValueError):
                return self.pool.patience + os.path.getsize(source.file) / SLOWEST_UNPACKING
        return self.pool.patience

    def _metered(self, index: int, blocks: Iterator[Block]) -> Iterator[Block]:
        for block in blocks:
            self._reserve(index, max(ROW_BYTES, block.samples.nbytes))
            yield block

    def _reserve(self, index: int, size: int) -> None:
        self.received += size
        self.window.reserve(index, size)

    def _retire(self) -> str:
        decoder, self.decoder, self.asked = self.decoder, None, 0
        return decoder.close() if decoder else ""
