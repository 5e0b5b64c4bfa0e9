"""When a stored result still holds. Resume and the cache both go by this."""

import hashlib
import os
import stat
from functools import lru_cache

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gpuprof import __version__
from gpuprof.audio.decode import Source, file_stamp
from gpuprof.audio.names import on_disk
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
    paths = recordings["path"].fill_null("").combine_chunks().dictionary_encode()
    stamps = [file_stamp(on_disk(path)) for path in paths.dictionary.to_pylist()]
    return np.array(stamps, np.uint64)[paths.indices.to_numpy()]


def recording_keys(recordings: pa.Table) -> list[str | None]:
    """One key a row, whatever its name or place; None where there are no bytes to read.

    Models store those of their training recordings, so a key must never change.
    """
    return [_key(source) if isinstance(source, Source) else None for source in sources(recordings)]


def _key(source: Source) -> str | None:
    try:
        status = os.stat(source.file)
        if not stat.S_ISREG(status.st_mode):  # Reading a pipe would empty it.
            return None
        content = _hash_file(source.file, status.st_ino, file_stamp(source.file))
    except (OSError, ValueError):
        return None
    return digest(content, source.member, source.start, source.end, source.channel)


@lru_cache(maxsize=1 << 18)
def _hash_file(path: str, *version: int) -> str:
    with open(path, "rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
