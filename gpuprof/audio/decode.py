"""A file, a container's member or a stretch of one to blocks of mono samples. Imports no torch."""

import io
import math
import os
from collections.abc import Generator, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from tempfile import SpooledTemporaryFile
from typing import BinaryIO, NamedTuple

import numpy as np

from gpuprof.audio.containers.container import Container
from gpuprof.audio.containers.opening import open_container
from gpuprof.audio.levels import Levels, Meter
from gpuprof.audio.limits import check_duration
from gpuprof.audio.readers.chain import ChainReader
from gpuprof.audio.readers.pcm import PcmReader
from gpuprof.audio.readers.reader import Reader, UnsuitableError
from gpuprof.audio.readers.replay import Replay
from gpuprof.audio.samples import Mixer
from gpuprof.audio.storage.access import Opened, open_file
from gpuprof.audio.storage.names import on_disk
from gpuprof.audio.storage.remote import REQUESTS_AT_ONCE
from gpuprof.audio.storage.urls import is_url
from gpuprof.errors import AudioError
from gpuprof.units import BRIEF, CONTEXT_FRAMES, FRAME_RATE, Samples, Seconds

OVERSHOOT: Seconds = 0.5
"""A segment may end this long after its file, as in Kaldi."""
EACH_CHANNEL = -1
REPLAYED_FROM_MEMORY = 1 << 26
"""Bytes. More go to a temporary file."""


class Source(NamedTuple):
    """Where a recording is: a file or a member of a container, whole or from `start` to `end`.

    Attributes:
        channel: counted from 0; None for the mix of all; `EACH_CHANNEL` for one after another.
        metered: whether its `Levels` are wanted.
    """

    path: str
    member: str | None = None
    start: Seconds | None = None
    end: Seconds | None = None
    channel: int | None = None
    metered: bool = False

    @property
    def file(self) -> str:
        """The path as the operating system takes it."""
        return on_disk(self.path)

    @property
    def is_brief(self) -> bool:
        return self.end is not None and self.end - (self.start or 0) < BRIEF


class Notes(NamedTuple):
    """What a decoder knows of a recording besides its samples.

    Attributes:
        sides: as a `Mixer` gives them.
        surroundings: of a brief segment: its samples with those around them.
        before: how many whole frames of those come first.
        levels: of a source that is `metered`.
    """

    sides: np.ndarray | None = None
    surroundings: np.ndarray | None = None
    before: int = 0
    levels: Levels | None = None


class Block(NamedTuple):
    """Mono samples, int16 or float32.

    A second `first` block withdraws what came before: decoding began again in a better way.
    The `last` block has the recording's flags and notes.

    Attributes:
        stamp: of the file when it was opened.
        more: whether the recording's next channel follows.
        place: the array that `samples` are a stretch of, and where they begin in it.
    """

    samples: np.ndarray
    rate: int
    first: bool
    last: bool
    flags: tuple[str, ...] = ()
    stamp: int = 0
    notes: Notes | None = None
    more: bool = False
    place: tuple[np.ndarray, int] | None = None


def _reader_types() -> Iterator[type[Reader]]:
    """Each library is imported when a file first needs it."""
    yield PcmReader
    yield ChainReader
    from gpuprof.audio.readers.sndfile import SndfileReader

    yield SndfileReader
    from gpuprof.audio.readers.ffmpeg import FfmpegReader

    yield FfmpegReader


class Decoder:
    """Keeps its last file open, because the next member or segment is usually in it.

    Args:
        longest: a longer recording would not fit in memory.
    """

    def __init__(self, longest: Seconds = math.inf) -> None:
        self.longest = longest
        self.source, self.stamp = Source(""), 0
        self.file: BinaryIO | None = None
        self.container: Container | None = None
        self.reader: Reader | None = None
        self.downloads: dict[str, Future[Opened]] = {}

    def hold(self, content: bytes) -> None:
        """Takes these bytes for the file of a source with an empty path."""
        self.close()
        self.source, self.file = Source(""), io.BytesIO(content)

    def expect(self, sources: Iterable[Source]) -> None:
        """Starts to download those that are files in a store."""
        paths = (source.path for source in sources if source.member is None)
        urls = dict.fromkeys(path for path in paths if is_url(path) and path != self.source.path)
        if urls:
            threads = ThreadPoolExecutor(REQUESTS_AT_ONCE)
            self.downloads = {url: threads.submit(open_file, url, True) for url in urls}
            threads.shutdown(wait=False)

    def blocks(self, source: Source) -> Iterator[Block]:
        """Raises `AudioError`, and nothing else, for a recording that cannot be used."""
        try:
            for block in self._try_readers(source):
                yield block._replace(stamp=self.stamp)
        except Exception as error:
            self._close_reader()
            if isinstance(error, AudioError):
                raise
            # Three libraries parse strangers' bytes here, and fail in more ways than they declare.
            raise AudioError("unreadable", f"damaged: {error or type(error).__name__}") from error

    def _try_readers(self, source: Source) -> Iterator[Block]:
        if source.path != self.source.path:
            self.close()
        same_recording = source.member == self.source.member
        self.source = source
        if self.reader and same_recording:
            try:
                yield from mono_blocks(self.reader, source, self.longest)
                return
            except UnsuitableError:
                pass
        self._close_reader()
        content = self._content(source)
        if content.seek(0, os.SEEK_END) == 0:
            raise AudioError("empty", "the file has no bytes")
        for reader_type in _reader_types():
            try:
                self.reader = reader_type(content)
                yield from mono_blocks(self.reader, source, self.longest)
                return
            except UnsuitableError:
                self._close_reader()

    def _content(self, source: Source) -> BinaryIO:
        if self.file is None:
            begun = self.downloads.pop(source.path, None)
            whole = source.member is None
            self.file, self.stamp = begun.result() if begun else open_file(source.file, whole)
        if source.member is None:
            return self.file
        if self.container is None:
            self.container = open_container(source.path, self.file)
        return self.container.read(source.member)

    def _close_reader(self) -> None:
        if self.reader:
            self.reader.close()
        self.reader = None

    def close(self) -> None:
        self._close_reader()
        if self.file:
            self.file.close()
        self.file = self.container = None


def mono_blocks(
    reader: Reader, source: Source | None = None, longest: Seconds = math.inf
) -> Iterator[Block]:
    _, _, begin, end, channel, metered = source or Source("")
    if source and channel == EACH_CHANNEL:
        yield from _each_channel(reader, source, longest)
        return
    if channel is not None and channel >= reader.channels:
        raise AudioError(
            "missing", f"no channel {channel}: the file has {reader.channels}, counted from 0"
        )
    start = round((begin or 0) * reader.rate)
    stop = None if end is None else round(end * reader.rate)
    if reader.frames is not None:
        check_duration((min(reader.frames, stop or reader.frames) - start) / reader.rate, longest)
    mixer = Mixer(reader.rate, channel=channel)
    meter = Meter(reader.rate, reader.channels, channel) if metered else None
    last = yield from _all_but_last(reader, start, stop, mixer, longest, meter)
    if (weights := mixer.better_weights()) is not None:
        mixer = Mixer(reader.rate, weights)
        last = yield from _all_but_last(reader, start, stop, mixer, longest)
    if last is None:
        where = " at or after the segment's start" if start else ""
        raise AudioError("empty", f"the file has no samples{where}")
    reached = (start + mixer.length) / reader.rate
    if end is not None and reached < end - OVERSHOOT:
        raise AudioError(
            "truncated", f"the segment ends at {end:g} s but the file at {reached:.3f} s"
        )
    flags, sides = (*mixer.flags, *reader.flags), mixer.sides
    notes = None if sides is None else Notes(sides)
    if source and source.is_brief:
        notes = _surroundings(reader, start, mixer)
    if meter:
        notes = (notes or Notes())._replace(levels=meter.levels())
    yield last._replace(last=True, flags=flags, notes=notes)


def _surroundings(reader: Reader, start: Samples, used: Mixer) -> Notes | None:
    """None where they are damaged, since the segment itself is not."""
    before = min(CONTEXT_FRAMES, start * FRAME_RATE // reader.rate)
    first = start - before * reader.rate // FRAME_RATE
    stop = start + used.length + CONTEXT_FRAMES * reader.rate // FRAME_RATE
    mixer = Mixer(reader.rate, used.weights, used.channel)
    try:
        blocks = [mixer(block) for block in reader.blocks(first, stop) if len(block)]
    except (AudioError, UnsuitableError):
        return None
    is_whole = mixer.length >= start + used.length - first
    return Notes(None, np.concatenate(blocks), before) if is_whole else None


def _each_channel(reader: Reader, source: Source, longest: Seconds) -> Iterator[Block]:
    count = reader.channels
    with SpooledTemporaryFile(REPLAYED_FROM_MEMORY) as store:
        once = Replay(reader, store) if count > 1 and not source.is_brief else reader
        for channel in range(count):
            for block in mono_blocks(once, source._replace(channel=channel), longest / count):
                yield block._replace(more=channel + 1 < count)


def _all_but_last(
    reader: Reader,
    start: Samples,
    stop: Samples | None,
    mixer: Mixer,
    longest: Seconds,
    meter: Meter | None = None,
) -> Generator[Block, None, Block | None]:
    """Returns the last block, which may go out only once the recording is known to be sound."""
    held = None
    for samples in filter(len, reader.blocks(start, stop)):
        if held:
            yield held
        held = Block(mixer(samples), reader.rate, first=held is None, last=False)
        check_duration(mixer.length / reader.rate, longest)
        if meter:
            meter.add(samples)
    return held
