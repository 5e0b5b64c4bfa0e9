"""A table as it was saved: text cells under their headers, with the row numbers people see."""

import gzip
import io
import logging
import os
import zlib
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import chain, islice
from typing import Any, BinaryIO

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gpuprof.audio.storage.access import open_file
from gpuprof.audio.storage.names import printable
from gpuprof.audio.storage.urls import SECRETS, without_secrets
from gpuprof.corpus.columns import plain_name, recognise
from gpuprof.errors import AudioError, UsageError

log = logging.getLogger(__name__)

MAX_BYTES = (1 << 31) - 1
MAX_ROWS = 20_000_000
MAX_COLUMNS = 16_384
MAX_CELLS = 200_000_000
HEADER_ROWS = 50
"""Titles and notes may fill this many rows above the header."""
CELLS_AT_ONCE = 1 << 14
FORMULA_START = r"('*\s*[=+\-@]|'*[\t\r])"
"""Also after apostrophes, so that the one that guards it can be told from the text's own."""
BLANKS = " \t\r\n\0\u00a0\u2009\u200b\u202f\u3000\ufeff"


@dataclass(frozen=True)
class Column:
    """Trimmed text, null where a cell is empty."""

    header: str
    cells: pa.Array
    unit: str = ""


@dataclass(frozen=True)
class Sheet:
    """Columns of equal length.

    Attributes:
        name: of the file, for messages.
        rows: the number of each row in the file.
        decimal_comma: whether the file is of a kind that has them.
    """

    name: str
    columns: list[Column]
    rows: np.ndarray
    decimal_comma: bool = False

    @classmethod
    def of(
        cls,
        name: str,
        headers: Sequence[str],
        cells: Sequence[pa.Array | pa.ChunkedArray],
        rows: np.ndarray,
        decimal_comma: bool = False,
    ) -> "Sheet":
        """Trims the cells, hides credentials, and drops empty rows and repeats of the header."""
        check_size(name, len(rows), len(headers))
        columns = []
        filled, repeated = np.zeros(len(rows), bool), np.ones(len(rows), bool)
        for header, raw in zip(headers, cells, strict=True):
            text = pc.utf8_trim(raw, BLANKS)
            text = text.combine_chunks() if isinstance(text, pa.ChunkedArray) else text
            text = hide_secrets(text)
            present = mask(pc.not_equal(text, ""))
            filled |= present
            if recognise(header):
                repeated &= mask(pc.equal(text, header.strip(BLANKS)))
            columns.append(Column(header.strip(BLANKS), pc.if_else(present, text, None)))
        if not any(map(recognise, headers)):
            repeated[:] = False
        return cls(name, columns, rows, decimal_comma).filter(filled & ~repeated)

    def __len__(self) -> int:
        return len(self.rows)

    def filter(self, keep: np.ndarray) -> "Sheet":
        if keep.all():
            return self
        columns = [Column(column.header, column.cells.filter(keep)) for column in self.columns]
        return Sheet(self.name, columns, self.rows[keep], self.decimal_comma)

    def without(self, dropped: Sequence[Column]) -> "Sheet":
        kept = [c for c in self.columns if not any(c.cells is other.cells for other in dropped)]
        return Sheet(self.name, kept, self.rows, self.decimal_comma)

    def find(self, name: str) -> Column | None:
        """The column that stands for `name` in a table of recordings."""
        found = []
        for column in self.columns:
            meant, rank, unit = recognise(column.header) or (None, 0, "")
            if meant == name:
                found.append((rank, Column(column.header, column.cells, unit)))
        if not found:
            return None
        rank, best = min(found, key=lambda ranked: ranked[0])
        for other_rank, other in found:
            if other_rank == rank and other.unit == best.unit and other.cells != best.cells:
                raise UsageError(f"{self.name}: two columns are called {best.header!r}: keep one")
        return best

    def named(self, name: str) -> Column | None:
        return next((column for column in self.columns if plain_name(column.header) == name), None)

    def where(self, index: int) -> str:
        return f"{self.name}, row {self.rows[index]}"


def hide_secrets(cells: pa.Array) -> pa.Array:
    """Credentials in URLs, before any row or message can quote them."""
    if pc.any(pc.match_substring(cells, "://")).as_py():
        for secret, replacement in SECRETS.items():
            cells = pc.replace_substring_regex(cells, secret, replacement)
    return cells


def mask(condition: pa.Array | pa.ChunkedArray) -> np.ndarray:
    """Null counts as false."""
    return condition.fill_null(False).to_numpy(zero_copy_only=False)


def complain(message: str, strict: bool) -> None:
    """A bad label stops a command that needs labels, and no other."""
    if strict:
        raise UsageError(message)
    log.warning("%s; going on without it", message)


def cell_text(value: Any) -> str:
    if value is None or isinstance(value, dict | list):
        return ""
    return str(int(value) if isinstance(value, float) and value.is_integer() else value)


def read_bytes(path: str) -> bytes:
    """Of a table or a text, on a disk or in a store; unpacked if its name ends in `.gz`."""
    name = printable(path)
    with open_input(path) as file:
        check_bytes(name, file.seek(0, os.SEEK_END))
        file.seek(0)
        content = file.read()
    if not path.lower().endswith(".gz"):
        return content
    try:
        with gzip.open(io.BytesIO(content)) as packed:  # Skips, to refuse without holding it.
            check_bytes(f"{name}, unpacked,", packed.seek(MAX_BYTES + 1))
        return gzip.decompress(content)
    except (OSError, EOFError, zlib.error) as error:
        raise UsageError(f"{name} cannot be unpacked: {error}") from error


@contextmanager
def open_input(path: str) -> Iterator[BinaryIO]:
    """A file without which the command cannot go on."""
    try:
        with open_file(path)[0] as file:
            yield file
    except AudioError as error:
        cause = " does not exist" if error.status == "missing" else f": {error.detail}"
        raise UsageError(f"{without_secrets(printable(path))}{cause}") from None


def check_bytes(name: str, size: int) -> None:
    if size > MAX_BYTES:
        raise UsageError(f"{name} holds over 2 GiB, which is the limit: split it")


def check_size(name: str, rows: int, columns: int) -> None:
    for count, limit, what in (
        (rows, MAX_ROWS, "rows"),
        (columns, MAX_COLUMNS, "columns"),
        (rows * columns, MAX_CELLS, "cells"),
    ):
        if count > limit:
            raise UsageError(f"{name} is over the limit of {limit:,} {what}: split it")


def header_score(cells: Sequence[str]) -> int:
    """How many columns of a table of recordings these cells name."""
    return len({known[0] for known in map(recognise, cells[:MAX_COLUMNS]) if known})


def from_rows(
    name: str,
    header: Sequence[str],
    rows: Iterable[tuple[int, Sequence[str]]],
    decimal_comma: bool = False,
) -> Sheet:
    """From numbered rows of cells. Short rows are filled up; a long one is ambiguous."""
    width = len(header)
    check_size(name, 0, width)

    def fitted() -> Iterator[Sequence[str]]:
        for number, cells in rows:
            if len(cells) != width:
                if any(cell.strip() for cell in cells[width:]):
                    raise UsageError(
                        f"{name}, row {number}: {len(cells)} cells under {width} headers; "
                        "quote any cell that holds the separator"
                    )
                if not cells:
                    continue
                cells = [*cells, *[""] * width][:width]
            numbers.append(number)
            yield cells

    numbers: list[int] = []
    remaining, blocks = chain.from_iterable(fitted()), []
    while block := list(islice(remaining, max(1, CELLS_AT_ONCE // width) * width)):
        blocks.append(pa.array(block, pa.string()))
        check_size(name, len(numbers), width)
    flat = pa.chunked_array(blocks, pa.string()).combine_chunks()
    cells = [flat.take(np.arange(column, len(flat), width)) for column in range(width)]
    return Sheet.of(name, header, cells, np.array(numbers, np.int64), decimal_comma)
