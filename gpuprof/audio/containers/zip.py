"""Zip archives."""

import io
import lzma
import zipfile
import zlib
from collections.abc import Iterator
from typing import BinaryIO

from gpuprof.audio.containers.container import Archive, Packed, check_member
from gpuprof.errors import AudioError

DAMAGE = (zipfile.BadZipFile, EOFError, OSError, zlib.error, lzma.LZMAError, ValueError)
ENCRYPTED = 1


class Zip(Archive[zipfile.ZipInfo]):
    def __init__(self, file: BinaryIO) -> None:
        super().__init__()
        try:
            try:  # macOS and Linux write UTF-8 without saying so.
                self.zip = zipfile.ZipFile(file, metadata_encoding="utf-8")
            except UnicodeDecodeError:
                self.zip = zipfile.ZipFile(file)
        except (*DAMAGE, NotImplementedError) as error:
            raise AudioError("truncated", "the zip archive is cut off or damaged") from error
        self.waiting = iter(self.zip.infolist())

    def members(self) -> Iterator[Packed]:
        for entry in self.waiting:
            if not entry.is_dir():
                yield self._pass(entry, entry.filename.replace("\\", "/"), entry.file_size)

    def read(self, key: str) -> io.BytesIO:
        entry = self._entry(key)
        check_member(entry.file_size)
        if entry.flag_bits & ENCRYPTED:
            raise AudioError("unsupported", "the member has a password: unpack it")
        try:
            with self.zip.open(entry) as content:  # No more than it states, whatever it holds.
                return io.BytesIO(content.read(entry.file_size))
        except NotImplementedError as error:
            raise AudioError("unsupported", "its compression is not read: unpack it") from error
        except DAMAGE as error:
            raise AudioError("unreadable", "the archive is damaged in this member") from error
