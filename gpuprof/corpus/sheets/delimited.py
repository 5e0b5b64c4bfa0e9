"""CSV, TSV and their kin, whatever the file's suffix says."""

import csv
import io
import re
from collections.abc import Iterator
from contextlib import suppress
from itertools import chain

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from gpuprof.audio.storage.names import is_audio
from gpuprof.audio.storage.urls import without_secrets
from gpuprof.corpus.sheets.sheet import HEADER_ROWS, Sheet, check_size, from_rows, header_score
from gpuprof.errors import UsageError

DELIMITERS = ",\t;| "
LONGEST_HEADER = 1 << 17
ENCLOSED = re.compile(r'^"(.*)"$')


def read_delimited(name: str, text: str) -> Sheet:
    """`text` has Unix line ends."""
    head = text[: HEADER_ROWS * LONGEST_HEADER].split("\n", HEADER_ROWS)[:HEADER_ROWS]
    lines = text.count("\n") + (not text.endswith("\n"))
    score, index, delimiter, header = _find_header(head)
    check_size(name, lines, len(header))
    if not score:
        filled = [line.strip() for line in head if line.strip()]
        if filled and all(map(is_audio, filled)):  # A bare list of files.
            paths = pa.array(text.split("\n"))
            return Sheet.of(name, ["path"], [paths], np.arange(len(paths)) + 1)
        found = f"; it begins {without_secrets(filled[0])[:80]!r}" if filled else "; it is empty"
        raise UsageError(f"{name} has no header with a column such as path or speaker{found}")
    body = text[sum(len(line) + 1 for line in head[: index + 1]) :]
    first = index + 2
    cells = _regular_cells(body, delimiter, len(header))
    if cells and len(cells[0]) == lines - index - 1:
        rows = np.arange(len(cells[0])) + first
        return Sheet.of(name, header, cells, rows, delimiter == ";")
    return from_rows(
        name, header, _rows(name, body, delimiter, len(header), first), delimiter == ";"
    )


def _find_header(lines: list[str]) -> tuple[int, int, str, list[str]]:
    """The first line that names the most known columns: that count, its index, delimiter, cells."""
    best: tuple[int, int, str, list[str]] = (0, 0, ",", [])
    for delimiter in DELIMITERS:
        if delimiter == " " and len(best[3]) > 1:
            break  # A title's words are no header.
        for index, line in enumerate(lines):
            with suppress(csv.Error):
                cells = _split(line[:LONGEST_HEADER], delimiter)
                if delimiter == " " and not _fits(lines[index + 1 :], len(cells)):
                    continue
                score = header_score(cells)
                if (score, len(cells) > 1) > (best[0], len(best[3]) > 1):
                    best = score, index, delimiter, cells
    return best


def _fits(lines: list[str], width: int) -> bool:
    following = next(filter(str.strip, lines), "")
    return len(_split(following, " ")) == width


def _split(line: str, delimiter: str) -> list[str]:
    line = line.strip() if delimiter == " " else line
    return next(csv.reader([line], delimiter=delimiter, skipinitialspace=True))


def _regular_cells(body: str, delimiter: str, width: int) -> list[pa.ChunkedArray] | None:
    """The columns, at Arrow's speed, if every row is one line of `width` cells."""
    if delimiter == " " or f'{delimiter} "' in body:
        return None
    names = [str(index) for index in range(width)]
    # Between tabs, a quote may be part of a sentence and never close.
    quoted = delimiter != "\t"
    try:
        table = pyarrow.csv.read_csv(
            pa.BufferReader(body.encode()),
            pyarrow.csv.ReadOptions(column_names=names, use_threads=False),
            pyarrow.csv.ParseOptions(
                delimiter=delimiter,
                quote_char='"' if quoted else False,
                newlines_in_values=quoted,
                ignore_empty_lines=False,
            ),
            pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(names, pa.string())),
        )
    except pa.ArrowInvalid:
        return None
    return table.columns if quoted or '"' not in body else list(map(_unquoted, table.columns))


def _unquoted(cells: pa.ChunkedArray) -> pa.ChunkedArray:
    enclosed = pc.and_(pc.starts_with(cells, '"'), pc.ends_with(cells, '"'))
    if not pc.any(enclosed).as_py():
        return cells
    inside = pc.replace_substring(pc.utf8_slice_codeunits(cells, 1, -1), '""', '"')
    return pc.if_else(enclosed, inside, cells)


def _rows(
    name: str, body: str, delimiter: str, width: int, first: int
) -> Iterator[tuple[int, list[str]]]:
    lines = enumerate(io.StringIO(body), first)
    for number, line in lines:
        cells = line.split() if delimiter == " " else line.split(delimiter)
        if '"' in line and delimiter == "\t" and len(cells) == width:
            cells = [ENCLOSED.sub(lambda match: match[1].replace('""', '"'), c) for c in cells]
        elif '"' in line:  # A quoted cell may go on in the next lines.
            rest = chain([line.strip() if delimiter == " " else line], (text for _, text in lines))
            try:
                cells = next(
                    csv.reader(rest, delimiter=delimiter, skipinitialspace=True, strict=True)
                )
            except csv.Error as error:
                raise UsageError(
                    f"{name}, row {number}: a quote is out of place ({error})"
                ) from error
        yield number, cells
