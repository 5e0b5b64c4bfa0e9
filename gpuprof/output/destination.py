"""Guards an output: one run at a time, never an input, and no earlier table lost."""

import filecmp
import itertools
import logging
import os
import shutil
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

from filelock import FileLock, Timeout

from gpuprof.errors import GpuprofError, UsageError
from gpuprof.output.tables import atomic

logger = logging.getLogger(__name__)


def refuse_inputs(output: Path, inputs: Iterable[Path | str]) -> None:
    for name in inputs:
        if output.exists() and os.path.exists(name) and output.samefile(name):
            raise UsageError(f"the output {output} is also an input: choose another name")


class Output:
    """A table's file, and the folder where its run keeps a lock and unfinished work.

    Args:
        stem: what the work folder and copies of earlier tables are named after; by default the
            file itself.
    """

    def __init__(self, path: Path, overwrite: bool, stem: Path | None = None) -> None:
        if path.exists() and not path.is_file():
            raise UsageError(f"the output {path} is not a file: choose another name")
        # A link stays one, and two names for one file share a lock.
        self.path, self.overwrite = path.resolve(), overwrite
        self.stem = stem or self.path
        self.folder = Path(f"{self.stem}.parts")

    @contextmanager
    def locked(self) -> Iterator[None]:
        """The system frees the lock however its process ends."""
        lock = FileLock(self.folder / "lock", blocking=False)
        try:
            self.folder.mkdir(parents=True, exist_ok=True)
            lock.acquire()
        except Timeout:
            raise GpuprofError(f"another run is writing {self.path}") from None
        except OSError as error:
            raise UsageError(f"cannot write {self.path}: {error.strerror}") from None
        try:
            yield
        finally:
            with suppress(OSError):
                os.unlink(lock.lock_file)
            lock.release()
            with suppress(OSError):  # It still holds parts.
                self.folder.rmdir()

    @contextmanager
    def replacing(self) -> Iterator[BinaryIO]:
        """A file that takes the output's place once it is whole."""
        new = self.folder / "table"
        with atomic(new, self.folder / "unfinished") as file:
            yield file
        if self.path.exists():
            with suppress(OSError):  # Not every file system has permissions.
                shutil.copymode(self.path, new)
        earlier = self.path.exists() and self.path.stat().st_size > 0
        if earlier and not self.overwrite and not filecmp.cmp(self.path, new, shallow=False):
            names = (Path(f"{self.stem}.~{number}~") for number in itertools.count(1))
            kept = self.path.rename(next(name for name in names if not name.exists()))
            logger.info("The earlier table is kept as %s (overwrite=true drops it).", kept)
        self.path.parent.mkdir(exist_ok=True)
        new.replace(self.path)
