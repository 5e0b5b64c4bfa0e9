"""Opens a table in any of the formats that people save."""

import json
import math
import re
from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gpuprof.audio.storage.names import is_parquet, printable
from gpuprof.corpus.sheets.arrow import from_parquet, parquet_file
from gpuprof.corpus.sheets.delimited import read_delimited
from gpuprof.corpus.sheets.margins import without_margins
from gpuprof.corpus.sheets.sheet import FORMULA_START, Sheet, cell_text, check_size, read_bytes
from gpuprof.corpus.sheets.workbook import read_workbook
from gpuprof.errors import UsageError

TEXT_SUFFIXES = (".csv", ".tsv", ".tab", ".psv", ".txt", ".list", ".lst")
JSON_SUFFIXES = (".jsonl", ".ndjson", ".json")
WORKBOOK_SUFFIXES = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")
ENCODINGS = ["utf_8", "utf_16", "cp1252"]
"""What Excel saves, the surest first. Among more, a few names are too little to go by."""
CHECKED_EVERY = 1024
NUMBERS_AS_TEXT = json.JSONDecoder(parse_int=str, parse_float=str, parse_constant=str)


def is_table(path: str) -> bool:
    lowered = path.lower()
    is_text = lowered.removesuffix(".gz").endswith(TEXT_SUFFIXES + JSON_SUFFIXES)
    return is_text or lowered.endswith(WORKBOOK_SUFFIXES) or is_parquet(path)


def is_json(path: str) -> bool:
    return path.lower().removesuffix(".gz").endswith(JSON_SUFFIXES)


def read_sheet(path: str) -> Sheet:
    name = printable(path)
    if path.lower().endswith(WORKBOOK_SUFFIXES):
        return without_margins(read_workbook(path, name))
    if is_parquet(path):
        with parquet_file(path) as file:
            return from_parquet(name, file)
    if is_json(path):
        return from_records(name, read_records(path))
    return _unguarded(without_margins(read_delimited(name, read_text(path))))


def _unguarded(sheet: Sheet) -> Sheet:
    """Without the apostrophe that keeps a spreadsheet from running a cell, as in our own CSV."""
    columns = [
        replace(column, cells=pc.replace_substring_regex(column.cells, f"^'{FORMULA_START}", r"\1"))
        if pc.any(pc.starts_with(column.cells, "'")).as_py()
        else column
        for column in sheet.columns
    ]
    return replace(sheet, columns=columns)


def read_text(path: str) -> str:
    """With Unix line ends."""
    from charset_normalizer import from_bytes

    readings = from_bytes(read_bytes(path), cp_isolation=ENCODINGS, threshold=math.inf)
    if not readings:
        raise UsageError(f"{printable(path)} is not text: save it as UTF-8 (in Excel: CSV UTF-8)")
    # Not the library's favourite, which for a few names can be the garbled reading of UTF-8.
    text = str(min(readings, key=lambda reading: ENCODINGS.index(reading.encoding)))
    return text.replace("\r\n", "\n").replace("\r", "\n")


def read_records(path: str) -> Iterator[tuple[int, Any]]:
    """JSON objects one after another, or in one list; numbered by line or by place in the list."""
    name, text = printable(path), read_text(path)
    position, line = 0, 1
    blank = re.compile(r"\s*")
    while (start := blank.match(text, position).end()) < len(text):  # type: ignore[union-attr]
        line += text.count("\n", position, start)
        try:
            record, position = NUMBERS_AS_TEXT.raw_decode(text, start)
        except json.JSONDecodeError as error:
            raise UsageError(f"{name}, row {error.lineno}: not JSON ({error.msg})") from error
        except RecursionError as error:
            raise UsageError(f"{name}, row {line}: nested too deeply") from error
        if isinstance(record, list):
            yield from enumerate(record, 1)
        else:
            yield line, record
        line += text.count("\n", start, position)


def from_frame(frame: Any, first: int = 0) -> Sheet:
    """From a pandas data frame, whose rows count from `first`."""
    if frame.empty:
        raise UsageError("the data frame has no rows")
    cells = [
        pa.array([cell_text(value) for value in column.astype(object).where(column.notna(), None)])
        for _, column in frame.items()
    ]
    rows = first + np.arange(len(frame))
    return Sheet.of("the data frame", [*map(str, frame.columns)], cells, rows)


def from_records(name: str, records: Iterable[tuple[int, Any]]) -> Sheet:
    """From numbered JSON objects whose numbers are still text. Nested values are left out."""
    columns: dict[str, list[str | None]] = {}
    numbers: list[int] = []
    for number, record in records:
        if not isinstance(record, dict):
            raise UsageError(f'{name}, row {number}: not an object such as {{"path": "a.wav"}}')
        if not columns.keys() >= record.keys() or len(numbers) % CHECKED_EVERY == 0:
            check_size(name, len(numbers), len(columns.keys() | record.keys()))
            columns |= {key: [None] * len(numbers) for key in record if key not in columns}
        for key, cells in columns.items():
            value = record.get(key)
            cells.append(value if type(value) is str else cell_text(value))
        numbers.append(number)
    try:
        arrays = [pa.array(cells, pa.string()) for cells in columns.values()]
    except UnicodeError as error:
        raise UsageError(f"{name} holds an escape that is no character: {error}") from error
    return Sheet.of(name, list(columns), arrays, np.array(numbers, np.int64))
