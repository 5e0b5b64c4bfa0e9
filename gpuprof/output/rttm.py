"""Turns as RTTM, the text that diarisers write and `segments=` reads."""

import re
from collections import Counter
from collections.abc import Iterable
from pathlib import PurePath
from typing import BinaryIO

import pyarrow as pa

from gpuprof.errors import UsageError

SUFFIX = ".rttm"
LINE = "SPEAKER {} {} {:.3f} {:.3f} <NA> <NA> voice{} <NA> <NA>\n"


def _name(path: str | None, recording: str) -> str:
    return re.sub(r"[^\S ]", " ", PurePath(path).stem if path else recording)


def check_names(recordings: pa.Table, pool: str | None) -> None:
    """RTTM knows a file by its name alone, and a voice only within its file."""
    if pool:
        raise UsageError("RTTM lists turns, so leave pool= out")
    if recordings["member"].filter(recordings["path"].is_valid()).drop_null():
        raise UsageError("RTTM cannot name the members of an archive: write a table")
    names = map(_name, recordings["path"].to_pylist(), recordings["id"].to_pylist())
    for name, count in Counter(names).most_common(1):
        if count > 1:
            raise UsageError(
                f"{count} recordings are named {name}, and RTTM could not tell them apart: "
                "write a table"
            )


def write_rttm(tables: Iterable[pa.Table], file: BinaryIO) -> None:
    """Of outputs with `rows=turn`. A recording with no turn has no line."""
    wanted = ("id", "path", "start", "end", "channel", "voice")
    for table in tables:
        for row in table.select([n for n in wanted if n in table.column_names]).to_pylist():
            if row["voice"]:
                name = _name(row["path"], row["id"].rpartition("@")[0])
                times = row["start"], row["end"] - row["start"]
                line = LINE.format(name, (row.get("channel") or 0) + 1, *times, row["voice"])
                file.write(line.encode())
