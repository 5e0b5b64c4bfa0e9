"""Tar shards, streamed."""

import io
import lzma
import tarfile
import tempfile
import zlib
from collections.abc import Iterator
from contextlib import suppress
from typing import BinaryIO

from gpuprof.audio.containers.container import Archive, Packed, check_member
from gpuprof.errors import AudioError

DAMAGE = (tarfile.TarError, EOFError, OSError, zlib.error, lzma.LZMAError, ValueError)


class Tar(Archive[tarfile.TarInfo]):
    def __init__(self, file: BinaryIO) -> None:
        super().__init__()
        try:
            self.tar = tarfile.open(fileobj=file)  # noqa: SIM115
        except DAMAGE as error:
            raise AudioError("unreadable", "not a tar archive, or a damaged one") from error
        self.packed = self.tar.fileobj is not file

    def members(self) -> Iterator[Packed]:
        try:
            while (entry := self.tar.next()) is not None:
                if entry.isfile() or entry.islnk() or entry.issym():
                    yield self._pass(entry, entry.name, entry.size)
            # tarfile takes a cut or damaged header for the end, which is marked with zeros.
            self.tar.fileobj.seek(self.tar.offset)
            if self.tar.fileobj.read(tarfile.BLOCKSIZE) != bytes(tarfile.BLOCKSIZE):
                raise tarfile.ReadError("no end mark")
        except DAMAGE as error:
            raise AudioError("truncated", f"the archive is cut off or damaged: {error}") from error

    def read(self, key: str) -> io.BytesIO:
        member = self._entry(key)
        check_member(member.size)
        try:
            if self.packed and member.offset_data < self.tar.fileobj.tell():
                self._unpack()
            content = self.tar.extractfile(member)
            return io.BytesIO(content.read() if content else b"")
        except (KeyError, RecursionError) as error:
            raise AudioError("missing", "the member links to a file outside the archive") from error
        except DAMAGE as error:
            raise AudioError("truncated", "the archive ends inside this member") from error

    def _unpack(self) -> None:
        """For members read out of order: each step back in compressed data is a whole pass."""
        self.packed = False
        packed = self.tar.fileobj
        # Without room for the copy, or past damage, the slow way still gives what there is.
        with suppress(*DAMAGE):
            copy = tempfile.TemporaryFile()  # noqa: SIM115
            packed.seek(0)
            copy.writelines(iter(lambda: packed.read(1 << 20), b""))
            copy.flush()
            self.tar.fileobj = copy
