"""MP3 and Ogg files that were joined end to end, or have a hole: each link is read on its own."""

import io
from collections.abc import Iterator
from contextlib import suppress
from typing import BinaryIO

import numpy as np

from gpuprof.audio.readers.framing import MP3_TAG_BYTES, framing, is_framed
from gpuprof.audio.readers.reader import DAMAGED, Reader, UnsuitableError
from gpuprof.units import SAMPLE_RATE, Samples


class ChainReader(Reader):
    """Every link is converted to the first one's channels and rate, or to 16 kHz if that is more.

    Attributes:
        lengths: of the links that have been decoded to their end.
    """

    def __init__(self, file: BinaryIO) -> None:
        super().__init__(file)
        if not is_framed(self.bytes_at(0, 4)):
            raise UnsuitableError
        with self.content() as content:
            self.links, self.has_hole = framing(content)
        is_whole = self.links and self.links[0][1] >= self.size - MP3_TAG_BYTES
        if not self.links or (is_whole and not self.has_hole):
            raise UnsuitableError
        self.lengths: list[Samples] = []
        self.number, self.link = 0, self._open(0, None)
        self.rate, self.channels, self.frames = (
            max(self.link.rate, SAMPLE_RATE),
            self.link.channels,
            None,
        )
        if self.rate != self.link.rate:
            self._move_to(0, plain=False)

    def _open(self, number: int, form: tuple[int, int] | None, plain: bool = True) -> Reader:
        from gpuprof.audio.readers.sndfile import SndfileReader

        start, stop = self.links[number]
        content = io.BytesIO(self.bytes_at(start, stop - start))
        with suppress(UnsuitableError):
            if plain and form in (None, ((link := SndfileReader(content)).rate, link.channels)):
                return link
        from gpuprof.audio.readers.ffmpeg import FfmpegReader

        return FfmpegReader(content, form)

    def _move_to(self, number: int, plain: bool = True) -> None:
        link = self._open(number, (self.rate, self.channels), plain)
        self.link.close()
        self.number, self.link = number, link

    def blocks(self, start: Samples, stop: Samples | None) -> Iterator[np.ndarray]:
        self.flags, offset = (DAMAGED,) * self.has_hole, 0
        for number in range(len(self.links)):
            first, last = max(0, start - offset), None if stop is None else stop - offset
            if last is not None and last <= 0:
                return
            if number == len(self.lengths) and first:  # Only decoding tells a link's length.
                self.lengths.append(sum(map(len, self._of_link(number, 0, None))))
            if number == len(self.lengths) or first < self.lengths[number]:
                position = first
                for block in self._of_link(number, first, last):
                    position += len(block)
                    yield block
                self.flags = self.flags or self.link.flags
                if position == last:
                    return
                if number == len(self.lengths):
                    self.lengths.append(position)
            offset += self.lengths[number]

    def _of_link(self, number: int, start: Samples, stop: Samples | None) -> Iterator[np.ndarray]:
        if number != self.number:
            self._move_to(number)
        try:
            for block in self.link.blocks(start, stop):
                start += len(block)
                yield block
        except UnsuitableError:
            self._move_to(number, plain=False)
            yield from self.link.blocks(start, stop)

    def close(self) -> None:
        self.link.close()
