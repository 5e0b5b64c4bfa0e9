"""Replacing a file without losing anything."""

import itertools
import logging
import os
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

logger = logging.getLogger(__name__)


@contextmanager
def atomic(path: Path, temporary: Path | None = None) -> Iterator[BinaryIO]:
    """A file that appears at `path` only once it is whole and on the disk."""
    temporary = temporary or path.with_name(f".{path.name}.{uuid.uuid4().hex[:8]}")
    try:
        with temporary.open("wb") as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        temporary.replace(path)
    finally:
        temporary.unlink(missing_ok=True)


def keep_earlier(path: Path, stem: Path | None = None) -> None:
    """Moves a file out of the way, to the first free `STEM.~N~`; by default the stem is itself."""
    names = (Path(f"{stem or path}.~{number}~") for number in itertools.count(1))
    kept = path.rename(next(name for name in names if not os.path.lexists(name)))
    logger.info("The earlier %s is kept as %s (overwrite=true drops it).", path.name, kept)
