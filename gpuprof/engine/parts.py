"""Finished rows on disk, in atomic parts that a later run can take up.

A part is its rows, then a note in JSON, then the note's length. The rows are encoded as the output
will be, or else left as Arrow holds them in memory.
"""

import json
import logging
import os
import re
import threading
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import BinaryIO

import numpy as np
import pyarrow as pa

from gpuprof.engine.receipts import Evidence, Receipt, survey
from gpuprof.files import atomic
from gpuprof.output.joining import Piece
from gpuprof.output.progress import progress

logger = logging.getLogger(__name__)

NAME = re.compile(r"(?P<job>\w+)-(?P<start>\d+)-(?P<stop>\d+)-[0-9a-f]+\.(?P<kind>arrow|encoded)")
UNFINISHED = re.compile(r"unfinished(-\d+)?")
NOTE_LENGTH_BYTES = 4


@dataclass(frozen=True)
class Part:
    """Rows `start` to `stop` of the recordings, in the first `size` bytes of a file."""

    start: int
    stop: int
    path: Path
    size: int
    statuses: Counter[str]
    receipt: Receipt

    @property
    def is_encoded(self) -> bool:
        return self.path.suffix == ".encoded"


class Parts:
    """The parts in a folder that hold for this job and for the files as they are now.

    Other parts are ignored but kept, so that a mistyped setting costs no finished work.
    Several threads may commit at once.

    Args:
        readable: whether the rows will be needed as tables, so that none may be encoded.

    Attributes:
        done: whether a part holds each recording.
        evidence: for those that one does.
    """

    def __init__(self, folder: Path, job: str, recordings: pa.Table, readable: bool) -> None:
        self.folder, self.job, self.recordings, self.readable = folder, job, recordings, readable
        self.done = np.zeros(len(recordings), bool)
        self.evidence = Evidence.blank(len(recordings))
        self._parts: list[Part] = []
        self._take_up()

    @property
    def statuses(self) -> Counter[str]:
        return sum((part.statuses for part in self._parts), Counter())

    @property
    def any_encoded(self) -> bool:
        return any(part.is_encoded for part in self._parts)

    def _take_up(self) -> None:
        names = [match for path in self.folder.iterdir() if (match := NAME.fullmatch(path.name))]
        own = [name for name in names if name["job"] == self.job]
        whole = sorted(filter(None, map(self._open, own)), key=lambda part: part.start)
        now = survey(self.recordings, [(part.start, part.stop, part.receipt) for part in whole])
        for part, evidence in zip(whole, now, strict=True):
            rows = self.recordings.slice(part.start, part.stop - part.start)
            is_new = not self.done[part.start : part.stop].any()
            if is_new and Receipt.of(rows, evidence) == part.receipt:
                self._add(part, evidence)
        if names and not own:
            logger.info("The settings or model differ from the unfinished run's: starting again.")
        if stale := len(own) - len(self._parts):
            logger.info("%d part(s) of the unfinished run no longer hold, and are redone.", stale)
        if self._parts:
            logger.info("Resuming after %s finished recordings.", f"{self.done.sum():,}")

    def _open(self, name: re.Match[str]) -> Part | None:
        """None if it is damaged, or of no use to this run."""
        start, stop, path = int(name["start"]), int(name["stop"]), self.folder / name[0]
        if stop > len(self.recordings) or (self.readable and name["kind"] == "encoded"):
            return None
        try:
            with path.open("rb") as file:
                end = file.seek(-NOTE_LENGTH_BYTES, 2)
                size = file.seek(end - int.from_bytes(file.read()))
                note = json.loads(file.read(end - size))
            return Part(start, stop, path, size, Counter(note["statuses"]), Receipt.read(note))
        except (OSError, ValueError, LookupError, TypeError):
            return None

    def _add(self, part: Part, evidence: Evidence) -> None:
        rows = slice(part.start, part.stop)
        self.evidence.failed[rows], self.evidence.stamps[rows] = evidence.failed, evidence.stamps
        self.done[rows] = True
        self._parts.append(part)

    def commit(
        self,
        start: int,
        table: pa.Table,
        statuses: Counter[str],
        evidence: Evidence,
        encode: Callable[[pa.Table, BinaryIO], None] | None,
    ) -> None:
        """Stores the table of the recordings from `start` on, by `encode` if one is given."""
        stop = start + len(evidence.failed)
        receipt = Receipt.of(self.recordings.slice(start, stop - start), evidence)
        kind = "encoded" if encode else "arrow"
        path = self.folder / f"{self.job}-{start}-{stop}-{receipt.files[:8]}.{kind}"
        with atomic(path, self.folder / f"unfinished-{threading.get_ident()}") as file:
            (encode or _write_arrow)(table, file)
            size, note = file.tell(), json.dumps({"statuses": statuses, **asdict(receipt)}).encode()
            file.write(note + len(note).to_bytes(NOTE_LENGTH_BYTES))
        self._add(Part(start, stop, path, size, statuses, receipt), evidence)

    def pieces(self) -> Iterator[Piece]:
        """In input order."""
        with progress("Writing", len(self.recordings)) as advance:
            for part in sorted(self._parts, key=lambda part: part.start):
                with pa.memory_map(os.fsencode(part.path)) as file:
                    rows = file.read_buffer(part.size)
                yield rows if part.is_encoded else pa.ipc.open_stream(rows).read_all()
                advance(part.stop - part.start)


def _write_arrow(table: pa.Table, file: BinaryIO) -> None:
    with pa.ipc.new_stream(file, table.schema) as writer:
        writer.write_table(table)


def remove_parts(folder: Path, job: str = "") -> None:
    """One job's parts or every job's, and nothing else that the folder may hold."""
    for path in folder.iterdir():
        if UNFINISHED.fullmatch(path.name) or (
            NAME.fullmatch(path.name) and path.name.startswith(job)
        ):
            path.unlink()
