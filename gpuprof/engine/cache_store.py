"""The cache on disk: a folder for each way of computing, holding files that never change."""

import logging
import os
import time
import uuid
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path

import numpy as np
from filelock import FileLock

logger = logging.getLogger(__name__)

ABANDONED_SECONDS = 24 * 3600


def cache_home() -> Path:
    if chosen := os.environ.get("GPUPROF_CACHE"):
        return Path(chosen)
    # A container's user may have no home at all, and then nothing can be written.
    home = Path(os.path.expanduser("~"))
    default = (home if home.is_absolute() else Path(os.devnull)) / ".cache"
    return Path(os.environ.get("XDG_CACHE_HOME") or default) / "gpuprof"


def cache_folder() -> Path:
    return cache_home() / "features"


def stored_rows() -> Counter[str]:
    """How many rows the cache holds of each stream, counting any that were computed twice."""
    counts: Counter[str] = Counter()
    for path in cache_folder().glob("*/*.npz"):
        with np.load(path) as stored:
            counts[path.parent.name.rpartition("-")[0]] += len(stored["keys"])
    return counts


class Shelf:
    """Rows by key. Files appear by renaming and carry checksums, so reading takes no lock.

    A cache that cannot be written costs time and never a result.
    """

    def __init__(self, name: str, gigabytes: float) -> None:
        self.folder = cache_folder() / name
        self.limit = gigabytes * 1e9

    def read(self, wanted: set[str]) -> Iterator[tuple[list[str], np.ndarray]]:
        """The keys and rows of each sound file that holds a wanted key not yet seen."""
        wanted = set(wanted)
        for path in sorted(self.folder.glob("*.npz")):
            if not wanted:
                return
            try:
                with path.open("rb") as file, np.load(file) as stored:
                    keys = stored["keys"].tolist()
                    if wanted.isdisjoint(keys):
                        continue
                    values = stored["values"]
            except Exception:  # Damage shows as any of a dozen errors of zipfile and NumPy.
                with suppress(OSError):
                    path.unlink()
                continue
            with suppress(OSError):
                os.utime(path)
            wanted.difference_update(keys)
            yield keys, values

    def write(self, keys: Sequence[str], values: np.ndarray) -> None:
        if not keys or values.nbytes > self.limit:
            return
        partial = self.folder / f"{uuid.uuid4().hex}.partial"
        try:
            self.folder.mkdir(parents=True, exist_ok=True)
            with partial.open("wb") as file:
                np.savez(file, keys=np.array(keys), values=values)
            partial.replace(partial.with_suffix(".npz"))
            _evict(self.folder.parent, self.limit)
        except OSError as error:
            _announce_failure(str(self.folder.parent), error.strerror)
            with suppress(OSError):
                partial.unlink()

    @contextmanager
    def claim(self, work: str) -> Iterator[None]:
        """Waits for any other job that is doing the same work. A dead job's claim lapses."""
        lock = FileLock(self.folder / f"{work}.lock")
        with suppress(OSError, NotImplementedError):
            lock.acquire()
        try:
            yield
        finally:
            lock.release()


@cache
def _announce_failure(folder: str, cause: str | None) -> None:
    logger.warning("Cannot write to the feature cache in %s: %s", folder, cause)


def _evict(root: Path, limit: float) -> None:
    """Removes what killed jobs left, then the files least recently used, down to the limit."""
    files = []
    for path in root.glob("*/*"):
        with suppress(FileNotFoundError):  # Another job is evicting too.
            status = path.stat()
            abandoned = time.time() - status.st_mtime > ABANDONED_SECONDS
            if path.suffix == ".npz":
                files.append((status.st_mtime_ns, status.st_size, path))
            elif path.suffix in (".partial", ".lock") and abandoned:
                path.unlink()
    total = sum(size for _, size, _ in files)
    for _, size, path in sorted(files):
        if total <= limit:
            break
        path.unlink(missing_ok=True)
        total -= size
