"""Guards an output: one run at a time, never an input, and no earlier table lost."""

import filecmp
import io
import os
import shutil
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

import pyarrow as pa
from filelock import FileLock, Timeout

from gpuprof.errors import GpuprofError, UsageError
from gpuprof.files import atomic, keep_earlier
from gpuprof.output.tables import beyond_ascii, write_tables


def refuse_inputs(output: Path, inputs: Iterable[Path | str]) -> None:
    for name in inputs:
        if output.exists() and os.path.exists(name) and output.samefile(name):
            raise UsageError(f"the output {output} is also an input: choose another name")


def make_folder(folder: Path) -> None:
    """Called before the work, so that a wrong `-o` costs none of it."""
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise UsageError(f"cannot make the folder {folder}: {error.strerror}") from None
    if not os.access(folder, os.W_OK | os.X_OK):
        raise UsageError(f"cannot write into {folder}")


def publish(path: Path, content: str | pa.Table, overwrite: bool) -> None:
    """Writes text or a CSV. A different file of that name is kept, unless `overwrite`."""
    if isinstance(content, str):
        data = content.encode(errors="backslashreplace")
    else:
        buffer = io.BytesIO()
        write_tables([content], buffer, ".csv", beyond_ascii(content))
        data = buffer.getvalue()
    if not overwrite and path.exists() and (path.is_dir() or path.read_bytes() != data):
        keep_earlier(path)
    with atomic(path) as file:
        file.write(data)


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
            keep_earlier(self.path, self.stem)
        self.path.parent.mkdir(exist_ok=True)
        new.replace(self.path)
