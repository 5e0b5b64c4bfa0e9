"""Opens and looks up a file, on a disk or in a store."""

import hashlib
import os
import stat
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import BinaryIO

from gpuprof.audio.storage import remote
from gpuprof.audio.storage.urls import is_url
from gpuprof.errors import AudioError

type Opened = tuple[BinaryIO, int]
"""A file and its stamp."""


def stamp_of(*state: object) -> int:
    """64 bits that change with the state."""
    return int.from_bytes(hashlib.blake2b(repr(state).encode(), digest_size=8).digest())


def _stamp(status: os.stat_result) -> int:
    # Unlike the modification time, no copying tool can set the change time back.
    return stamp_of(status.st_size, status.st_mtime_ns, status.st_ctime_ns)


def file_stamp(path: str) -> int:
    """Changes when a file does, without reading it; 0 where there is none."""
    try:
        if is_url(path):
            return stamp_of(remote.version(remote.describe(path)))
        return _stamp(os.stat(path))
    except (OSError, ValueError, AudioError):
        return 0


def stamps_of(paths: Sequence[str]) -> list[int]:
    """A store is asked about several at once."""
    if not any(map(is_url, paths)):
        return [*map(file_stamp, paths)]
    step = 64 * remote.REQUESTS_AT_ONCE
    with ThreadPoolExecutor(remote.REQUESTS_AT_ONCE) as pool:
        parts = (paths[start : start + step] for start in range(0, len(paths), step))
        return [stamp for part in parts for stamp in pool.map(file_stamp, part)]


def open_file(path: str, whole: bool = False) -> Opened:
    """Opens a regular file, without waiting on a named pipe.

    Args:
        whole: has a store's file downloaded at once, as the readers of audio need it.
    """
    if is_url(path):
        file, version = remote.open_url(path, whole)
        return file, stamp_of(version)
    try:
        descriptor = os.open(path, os.O_RDONLY | os.O_NONBLOCK)
    except (FileNotFoundError, NotADirectoryError, ValueError) as error:
        raise AudioError("missing", "no such file") from error
    except OSError as error:
        raise AudioError("unreadable", str(error.strerror).lower()) from error
    if not stat.S_ISREG((status := os.fstat(descriptor)).st_mode):
        os.close(descriptor)
        raise AudioError("unreadable", "a folder, pipe or device, not a file")
    return open(descriptor, "rb", buffering=0), _stamp(status)


def kind_of(path: str) -> str | None:
    """`directory`, `file` for anything else, or None where there is nothing."""
    if not is_url(path):
        return "directory" if os.path.isdir(path) else "file" if os.path.lexists(path) else None
    try:
        return remote.describe(path)["type"]
    except AudioError as error:
        if error.status == "missing":
            return None
        raise
