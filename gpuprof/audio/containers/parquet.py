"""Parquet with a column of encoded audio, as Hugging Face's `datasets` writes it."""

import io
import json
from bisect import bisect_right
from collections.abc import Iterator
from itertools import accumulate
from typing import Any, BinaryIO

import pyarrow as pa
import pyarrow.parquet as pq

from gpuprof.audio.containers.container import REPEAT_MARK, Container, check_member
from gpuprof.errors import AudioError, first_line

ROWS_AT_ONCE = 8
BUFFER_BYTES = 1 << 20
"""Without a buffer, a whole row group's audio is read at once."""
BYTES = (pa.binary(), pa.large_binary(), pa.binary_view())
USUAL_NAMES = ("audio", "audio_bytes", "wav", "flac", "mp3", "speech")


def declared_features(schema: pa.Schema) -> dict[str, Any]:
    """What `datasets` has noted of each column."""
    described = json.loads((schema.metadata or {}).get(b"huggingface", "{}"))
    features = described.get("info", {}).get("features", {})
    return {name: own for name, own in features.items() if isinstance(own, dict)}


def audio_columns(schema: pa.Schema) -> list[str]:
    """Those of bytes, or of `bytes` and a `path`, that are named or declared as audio.

    One called `audio` is the only one.
    """
    features, found = declared_features(schema), []
    for field in schema:
        has_bytes = pa.types.is_struct(field.type) and field.type.get_field_index("bytes") >= 0
        is_declared = has_bytes and features.get(field.name, {}).get("_type") == "Audio"
        if is_declared or (
            (has_bytes or field.type in BYTES) and field.name.lower() in USUAL_NAMES
        ):
            found.append(field.name)
    return ["audio"] if "audio" in found else found


def open_parquet(file: BinaryIO) -> pq.ParquetFile:
    return pq.ParquetFile(file, buffer_size=BUFFER_BYTES, pre_buffer=False)


def contents(table: pq.ParquetFile, column: str, group: int) -> Iterator[pa.Array]:
    """The bytes of a row group, a few rows at a time."""
    is_bare = table.schema_arrow.field(column).type in BYTES
    leaf = column if is_bare else f"{column}.bytes"
    for batch in table.iter_batches(ROWS_AT_ONCE, [group], [leaf], use_threads=False):
        yield batch[0] if is_bare else batch[0].flatten()[0]


class ParquetRows(Container):
    """A key ends in `#` and its row, counted from 0."""

    def __init__(self, file: BinaryIO) -> None:
        try:
            self.table = open_parquet(file)
            (self.column,) = audio_columns(self.table.schema_arrow)
        except (pa.ArrowException, OSError, ValueError) as error:
            raise AudioError("unreadable", "not Parquet with one column of audio") from error
        groups = map(self.table.metadata.row_group, range(self.table.num_row_groups))
        self.starts = [0, *accumulate(group.num_rows for group in groups)]
        self.group, self.first, self.held = -1, 0, pa.nulls(0)

    def read(self, key: str) -> io.BytesIO:
        number = key.rpartition(REPEAT_MARK)[2]
        if not (number.isdecimal() and (row := int(number)) < self.starts[-1]):
            raise AudioError("missing", "the table has no such row")
        group = bisect_right(self.starts, row) - 1
        if group != self.group or row < self.first:
            self.following = contents(self.table, self.column, group)
            self.group, self.first, self.held = group, self.starts[group], pa.nulls(0)
        try:
            while row >= self.first + len(self.held):
                self.first, self.held = self.first + len(self.held), next(self.following)
        except (pa.ArrowException, OSError, StopIteration) as error:
            self.group = -1
            cause = f"its row group is damaged: {first_line(error)}"
            raise AudioError("unreadable", cause) from error
        content = self.held[row - self.first]
        check_member(content.as_buffer().size if content.is_valid else 0)
        return io.BytesIO(content.as_py() or b"")
