"""M4A, WebM, shorten and the like, and files that libsndfile gave up on."""

import math
from collections.abc import Iterator
from typing import BinaryIO

import av
import numpy as np

from gpuprof.audio.limits import check_format
from gpuprof.audio.readers.framing import mp3_states_length
from gpuprof.audio.readers.reader import DAMAGED, Reader, truncated
from gpuprof.audio.storage.forms import unread_form
from gpuprof.errors import AudioError
from gpuprof.units import Samples, Seconds

CONTAINERS = (
    "aac,ac3,aiff,amr,ape,asf,au,avi,caf,eac3,flac,flv,matroska,mov,mp3,mpeg,mpegts,nistsphere,"
    "ogg,shn,w64,wav,wv"
)
"""No playlists: they would have FFmpeg open other files and addresses."""
SHORTFALL: dict[str, Seconds] = {
    "flac": 0.001,
    "nistsphere": 0.001,
    "mp3": 0.15,
    "mov": 0.25,
    "matroska": 0.25,
}
"""Containers that state their length, and by how much a whole file may miss it."""
WIDEST_GAP: dict[str, Seconds] = {"flac": 0.001, "ogg": 0.05}
"""Containers whose clock counts samples, so that a longer gap in it is lost audio."""
PRE_ROLL: Seconds = 0.5
"""Decoded and dropped after a seek, for the codec to settle."""
KEPT_VALUES = 1 << 25
"""Shorten cannot seek, so a file up to this size is kept decoded for its next segment."""
MAX_DAMAGED_SHARE = 0.05


class FfmpegReader(Reader):
    """Args:
    form: the rate and channels to convert to; by default those that the stream begins with.
    """

    def __init__(self, file: BinaryIO, form: tuple[int, int] | None = None) -> None:
        super().__init__(file)
        with self.content() as content:
            stated = mp3_states_length(content)
        self._open()
        codec = self.stream.codec_context
        self.rate, self.channels, self.layout = codec.sample_rate, codec.channels, codec.layout
        check_format(self.rate, self.channels)
        if form:
            self.layout = self.layout if form[1] == self.channels else av.AudioLayout(f"{form[1]}c")
            self.rate, self.channels = form
        self.can_seek = codec.name != "shorten"
        kind = self.container.format.name.split(",")[0]
        self.shortfall = SHORTFALL.get(kind) if stated or kind != "mp3" else None
        self.widest_gap = WIDEST_GAP.get(kind, math.inf)
        duration = None if self.shortfall is None else self._stated_duration()
        self.frames = round(duration * self.rate) if duration else None
        self.origin: Seconds | None = None
        self.kept: np.ndarray | None = None

    def _open(self) -> None:
        self.file.seek(0)
        options = {"format_whitelist": CONTAINERS, "protocol_whitelist": "none"}
        try:
            self.container = av.open(self.file, "r", options=options)
        except (av.FFmpegError, OSError, ValueError) as error:
            if form := unread_form(opening=(opening := self.bytes_at(0, 32))):
                raise AudioError("unsupported", form) from error
            if opening.startswith(b"version https://git-lfs"):
                raise AudioError("unreadable", "a Git LFS pointer: run git lfs pull") from error
            raise AudioError("unreadable", "not audio, or its header is damaged") from error
        streams = [stream for stream in self.container.streams.audio if stream.codec_context]
        if not streams:
            raise AudioError("unreadable", "the file has no audio in a known encoding")
        self.stream = streams[0]
        if self.stream.codec_context.name == "flac":
            self.stream.codec_context.options = {"err_detect": "crccheck+explode"}
        self.tick = float(self.stream.time_base or 0)

    def _stated_duration(self) -> Seconds | None:
        if self.stream.duration:
            return self.stream.duration * self.tick
        if self.container.duration and len(self.container.streams) == 1:
            start = (self.stream.start_time or 0) * self.tick
            return self.container.duration / av.time_base - max(0, start)
        return None

    def blocks(self, start: Samples, stop: Samples | None) -> Iterator[np.ndarray]:
        small = self.frames is not None and self.frames * self.channels <= KEPT_VALUES
        if start and small and not self.can_seek and self.kept is None:
            self.kept = np.concatenate(list(self.blocks(0, self.frames)))
        if self.kept is not None:
            yield self.kept[start:stop]
            return
        pieces, held = [], 0
        for position, piece in self._pieces(start):
            end = None if stop is None else max(0, stop - position)
            pieces.append(piece[max(0, start - position) : end])
            held += len(piece)
            if end is not None and end <= len(piece):
                break
            if held >= self.block_frames:
                yield np.concatenate(pieces)
                pieces, held = [], 0
        if pieces:
            yield np.concatenate(pieces)

    def _pieces(self, start: Samples) -> Iterator[tuple[Samples, np.ndarray]]:
        """Each decoded frame, from `start` or earlier, with the index of its first sample."""
        target = start / self.rate - PRE_ROLL
        position: Samples | None = 0
        if self.can_seek and target > 0:
            if self.origin is None:
                next(self._frames(), None)
            self.container.seek(int((target + (self.origin or 0)) / self.tick), stream=self.stream)
            position = None
        elif self.origin is not None:
            self.close()
            self._open()
        reached, self.flags = 0.0, ()
        for frame in self._converted(self._frames()):
            time = (frame.time or 0) - (self.origin or 0)
            position = round(time * self.rate) if position is None else position
            if time - position / self.rate > self.widest_gap:
                self.flags = (DAMAGED,)
            yield position, frame.to_ndarray().reshape(-1, self.channels)
            position += frame.samples
            # Time stamps count the pauses that a recorder left out, and samples do not.
            reached = max(position / self.rate, time + frame.samples / self.rate)
        if self.frames and self.shortfall and reached < self.frames / self.rate - self.shortfall:
            raise truncated(self.frames / self.rate, reached)

    def _frames(self) -> Iterator[av.AudioFrame]:
        packets = damaged = lead_in = 0
        for packet in self.container.demux(self.stream):
            packets += 1
            try:
                frames = packet.decode()
            except av.FFmpegError:
                damaged += 1
                lead_in += damaged == packets  # These may need what came before a seek.
                continue
            if frames and damaged > lead_in:
                self.flags = (DAMAGED,)
            if frames and self.origin is None:  # The stream's start time ignores the codec's delay.
                self.origin = frames[0].time or 0
            yield from frames
        if damaged > max(1, MAX_DAMAGED_SHARE * packets):
            raise AudioError("unreadable", f"{damaged} of {packets} packets are damaged")

    def _converted(self, frames: Iterator[av.AudioFrame]) -> Iterator[av.AudioFrame]:
        """Interleaved floats in the stream's first format, which joined files do not keep to."""
        current = None
        for frame in frames:
            form = (frame.format.name, frame.layout.name, frame.sample_rate)
            if form != current:
                current, converter = form, av.AudioResampler("flt", self.layout, self.rate)
            yield from converter.resample(frame)
        yield from converter.resample(None) if current else ()

    def close(self) -> None:
        self.container.close()
