"""FLAC, MP3, Ogg, Opus, AIFF and whatever else libsndfile reads."""

import io
import os
import re
from collections.abc import Iterator
from typing import BinaryIO

import numpy as np
import soundfile

from gpuprof.audio.limits import MAX_DURATION, check_format
from gpuprof.audio.readers.framing import MP3_TAG_BYTES, mp3_states_length
from gpuprof.audio.readers.pcm import MISCOUNTED_BYTES, is_placeholder
from gpuprof.audio.readers.reader import Reader, UnsuitableError
from gpuprof.errors import AudioError
from gpuprof.units import Samples

UNKNOWN_LENGTH = 1 << 62
SHORT_DATA = re.compile(r"(?:data|SSND|Data Size|riff) *: (\d+) \(should be (\d+)\)")
"""libsndfile's log is the one place where it tells of a file shorter than its header says."""
PRE_ROLL: Samples = 8 * 1152
"""An MP3 frame may keep its data in earlier ones, and a Vorbis frame overlaps the one before."""


class _Stream(soundfile.SoundFile):
    def seekable(self) -> bool:
        """Else soundfile seeks after every read, which is slow and upsets the MP3 decoder."""
        return False


class SndfileReader(Reader):
    def __init__(self, file: BinaryIO) -> None:
        super().__init__(file)
        self._open()
        self.rate, self.channels = self.stream.samplerate, self.stream.channels
        self.frames, self.format = self.stream.frames, self.stream.format
        check_format(self.rate, self.channels)
        self._check_ending()
        self.position = 0
        # The length of an MP3 without a Xing header is a guess from its first frame.
        doubtful = self.format == "MP3" and self.frames > MAX_DURATION * self.rate
        if doubtful or not 0 < self.frames < UNKNOWN_LENGTH:
            raise UnsuitableError

    def _open(self) -> None:
        self.file.seek(0)
        # libsndfile closes a descriptor that it cannot read, so it gets its own.
        handle = self.file if isinstance(self.file, io.BytesIO) else os.dup(self.file.fileno())
        try:
            self.stream = _Stream(handle)
        except soundfile.SoundFileError as error:
            raise UnsuitableError from error

    def _check_ending(self) -> None:
        is_framed = self.format in ("MP3", "OGG", "FLAC")
        if not is_framed and (match := SHORT_DATA.search(self.stream.extra_info)):
            promised, present = map(int, match.groups())
            if promised > present + MISCOUNTED_BYTES and not is_placeholder(promised):
                raise AudioError(
                    "truncated", f"the header promises {promised} bytes but {present} follow"
                )

    def blocks(self, start: Samples, stop: Samples | None) -> Iterator[np.ndarray]:
        length = self.stream.frames
        end = length if stop is None else min(stop, length)
        try:
            self._seek(min(start, end))
            while self.position < end:
                block = self._read(min(self.block_frames, end - self.position))
                if len(block) == 0:
                    break
                yield block
        except soundfile.SoundFileError as error:
            raise UnsuitableError from error
        if self.position != stop and not self._reached_the_end():
            raise UnsuitableError

    def _seek(self, start: Samples) -> None:
        if start != self.position:
            pre_roll = PRE_ROLL if self.format in ("MP3", "OGG") else 0
            self.position = self.stream.seek(max(0, start - pre_roll))
            self._read(start - self.position)

    def _read(self, count: Samples) -> np.ndarray:
        dtype = "int16" if self.stream.subtype == "PCM_16" else "float32"
        block = self.stream.read(count, dtype, always_2d=True)
        self.position += len(block)
        return block

    def _reached_the_end(self) -> bool:
        if self.format != "MP3":
            return self.position == self.frames
        resume = self.file.tell()
        rest = self.file.read(MP3_TAG_BYTES + 1)
        with self.content() as content:
            stated = mp3_states_length(content)
        self.file.seek(resume)
        return len(rest) <= MP3_TAG_BYTES and (self.position == self.frames or not stated)

    def close(self) -> None:
        self.stream.close()
