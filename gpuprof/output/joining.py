"""Files of one format and schema to one file, without decoding their rows."""

import codecs
from collections.abc import Iterable, Iterator, Mapping
from itertools import chain, groupby
from typing import BinaryIO

import pyarrow as pa

from gpuprof.output.footers import RowGroups, moved_groups, with_groups
from gpuprof.output.tables import GROUP_BYTES, SEPARATORS, regroup, write_tables

type Piece = pa.Buffer | pa.Table
"""A whole file as `write_tables` makes it, without a byte order mark; or rows not yet encoded."""

MAGIC = b"PAR1"
LEAST_GROUP_BYTES = 8 << 20
LEAST_GROUP_ROWS = 8192


def stands_alone(table: pa.Table, suffix: str) -> bool:
    """Whether it is worth encoding by itself. Many small row groups make Parquet slow to open."""
    large = len(table) >= LEAST_GROUP_ROWS or table.get_total_buffer_size() >= LEAST_GROUP_BYTES
    return large or suffix != ".parquet"


def join(
    pieces: Iterable[Piece],
    file: BinaryIO,
    suffix: str,
    unicode: bool,
    metadata: Mapping[str, str],
    widths: Mapping[str, int],
) -> None:
    """Writes what `write_tables` would of all their rows. There must be a piece."""
    files = _encoded(pieces, suffix, widths)
    if suffix == ".parquet":
        _join_parquet(files, file, metadata)
        return
    file.write(codecs.BOM_UTF8 if unicode and suffix in SEPARATORS else b"")
    first = next(files)
    file.write(first)
    header = _header_size(first) if suffix in SEPARATORS else 0
    for each in files:
        file.write(each[header:])


def _encoded(
    pieces: Iterable[Piece], suffix: str, widths: Mapping[str, int]
) -> Iterator[pa.Buffer]:
    for are_tables, alike in groupby(pieces, lambda piece: isinstance(piece, pa.Table)):
        if not are_tables:
            yield from alike
            continue
        for group in regroup(alike, GROUP_BYTES):
            sink = pa.BufferOutputStream()
            write_tables([group], sink, suffix, False, widths=widths)
            yield sink.getvalue()


def _header_size(csv: pa.Buffer) -> int:
    """A line break inside quotes is part of a name."""
    text, size = csv.to_pybytes(), 0
    while not size or text.count(b'"', 0, size) % 2:
        size = text.index(b"\n", size) + 1
    return size


def _join_parquet(files: Iterator[pa.Buffer], file: BinaryIO, metadata: Mapping[str, str]) -> None:
    import pyarrow.parquet as pq

    first, empty = next(files), pa.BufferOutputStream()
    schema = pq.read_schema(pa.BufferReader(first))
    write_tables([schema.empty_table()], empty, ".parquet", False, metadata)
    file.write(MAGIC)
    groups: list[RowGroups] = []
    written = count = 0
    for each in chain([first], files):
        body, footer = _split(each)
        groups.append(moved_groups(footer, written, count))
        file.write(body)
        written, count = written + len(body), count + groups[-1].groups
    pieces = with_groups(_split(empty.getvalue())[1], groups)
    file.writelines([*pieces, sum(map(len, pieces)).to_bytes(4, "little"), MAGIC])


def _split(parquet: pa.Buffer) -> tuple[pa.Buffer, bytes]:
    """The row groups, and the footer."""
    size = int.from_bytes(parquet[-8:-4].to_pybytes(), "little")
    return parquet[len(MAGIC) : -8 - size], parquet[-8 - size : -8].to_pybytes()
