"""When a stored result still holds. Resume and the cache both go by this."""

import hashlib
import os
import stat
from functools import lru_cache

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gpuprof import __version__
from gpuprof.audio.decode import Source
from gpuprof.audio.storage.access import file_stamp, stamps_of
from gpuprof.audio.storage.names import on_disk
from gpuprof.audio.storage.urls import is_url
from gpuprof.corpus.read import sources
from gpuprof.engine.analysis import Analysis
from gpuprof.source import code_version, digest

FROM_FILE_TO_MODULE = ("gpuprof.audio.pool", "gpuprof.engine.workers.step")
LASTING_STATUSES = ("ok", "no_speech", "too_short")


def fingerprint(analysis: Analysis, transform: object = None) -> str:
    """Changes whenever the same audio could give other rows: with settings, weights or code.

    It leaves out the device, batch size and engine, which change values only by rounding.
    """
    homes = {type(part).__module__ for part in (*analysis.modules(), transform)}
    code = code_version(*sorted({*homes, *FROM_FILE_TO_MODULE}))
    return digest(__version__, type(analysis).__name__, analysis.identity(), code)


def lasting(verdicts: pa.Table) -> np.ndarray:
    """Which rows stand while their files do. Any other cause may pass, and is tried again."""
    return pc.is_in(verdicts["status"], pa.array(LASTING_STATUSES)).to_numpy()


def file_stamps(recordings: pa.Table) -> np.ndarray:
    """The stamp that each row's file has now. Resume goes by these, since they cost no reading."""
    # A row that is not to be read sends no request either.
    paths = pc.if_else(recordings["problem"].is_null(), recordings["path"], "").fill_null("")
    paths = paths.combine_chunks().dictionary_encode()
    stamps = stamps_of([*map(on_disk, paths.dictionary.to_pylist())])
    return np.array(stamps, np.uint64)[paths.indices.to_numpy()]


def recording_keys(recordings: pa.Table) -> list[str | None]:
    """One key a row, whatever its name or place; None where there are no bytes to read.

    Models store those of their training recordings, so a key must never change.
    """
    listed = [*sources(recordings)]
    urls = [*{each.path for each in listed if isinstance(each, Source) and is_url(each.path)}]
    stamps = dict(zip(urls, stamps_of(urls), strict=True))
    return [_key(each, stamps) if isinstance(each, Source) else None for each in listed]


def _key(source: Source, stamps: dict[str, int]) -> str | None:
    """A file in a store goes by its URL and its stamp, since hashing it would download it."""
    if source.path in stamps:
        content = digest(source.path, stamps[source.path]) if stamps[source.path] else None
    else:
        content = _content(source.file)
    return content and digest(content, source.member, source.start, source.end, source.channel)


def _content(path: str) -> str | None:
    try:
        status = os.stat(path)
        is_file = stat.S_ISREG(status.st_mode)  # Reading a pipe would empty it.
        return _hash_file(path, status.st_ino, file_stamp(path)) if is_file else None
    except (OSError, ValueError):
        return None


@lru_cache(maxsize=1 << 18)
def _hash_file(path: str, *version: int) -> str:
    with open(path, "rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
