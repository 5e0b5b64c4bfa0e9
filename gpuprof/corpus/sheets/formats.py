"""Opens a table in any of the formats that people save."""

import json
import math
import re
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
import pyarrow as pa

from gpuprof.audio.names import printable
from gpuprof.corpus.sheets.delimited import read_delimited
from gpuprof.corpus.sheets.margins import without_margins
from gpuprof.corpus.sheets.sheet import Sheet, cell_text, check_file, check_size
from gpuprof.corpus.sheets.workbook import read_workbook
from gpuprof.errors import UsageError

TEXT_SUFFIXES = (".csv", ".tsv", ".tab", ".psv", ".txt", ".list", ".lst")
JSON_SUFFIXES = (".jsonl", ".ndjson", ".json")
WORKBOOK_SUFFIXES = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")
PARQUET_SUFFIXES = (".parquet", ".pq")
ENCODINGS = ["utf_8", "utf_16", "cp1252"]
"""What Excel saves, the surest first. Among more, a few names are too little to go by."""
CHECKED_EVERY = 1024
NUMBERS_AS_TEXT = json.JSONDecoder(parse_int=str, parse_float=str, parse_constant=str)


def is_table(path: str) -> bool:
    return path.lower().endswith(
        TEXT_SUFFIXES + JSON_SUFFIXES + WORKBOOK_SUFFIXES + PARQUET_SUFFIXES
    )


def read_sheet(path: str) -> Sheet:
    name, lowered = printable(path), path.lower()
    if lowered.endswith(WORKBOOK_SUFFIXES):
        return without_margins(read_workbook(path, name))
    if lowered.endswith(PARQUET_SUFFIXES):
        return _read_parquet(path, name)
    if lowered.endswith(JSON_SUFFIXES):
        return from_records(name, _records(name, read_text(path)))
    return without_margins(read_delimited(name, read_text(path)))


def read_text(path: str) -> str:
    """With Unix line ends."""
    from charset_normalizer import from_bytes

    check_file(path)
    try:
        with open(path, "rb") as file:
            readings = from_bytes(file.read(), cp_isolation=ENCODINGS, threshold=math.inf)
    except OSError as error:
        raise UsageError(f"cannot read {printable(path)}: {error.strerror}") from error
    if not readings:
        raise UsageError(f"{printable(path)} is not text: save it as UTF-8 (in Excel: CSV UTF-8)")
    # Not the library's favourite, which for a few names can be the garbled reading of UTF-8.
    text = str(min(readings, key=lambda reading: ENCODINGS.index(reading.encoding)))
    return text.replace("\r\n", "\n").replace("\r", "\n")


def _read_parquet(path: str, name: str) -> Sheet:
    import pyarrow.parquet

    check_file(path)
    try:
        with open(path, "rb") as stream, pyarrow.parquet.ParquetFile(stream) as file:
            fields = [field.name for field in file.schema_arrow if _is_plain(field.type)]
            check_size(name, file.metadata.num_rows, len(fields))
            table = file.read(fields, use_threads=False)
        table.validate(full=True)
        cells = [column.cast(pa.string()) for column in table.columns]
        return Sheet.of(name, table.column_names, cells, np.arange(table.num_rows) + 1)
    except (pa.ArrowException, OSError, UnicodeError) as error:
        raise UsageError(f"{name} cannot be read as Parquet: {error}") from error


def _is_plain(kind: pa.DataType) -> bool:
    return not (pa.types.is_nested(kind) or kind in (pa.binary(), pa.large_binary()))


def _records(name: str, text: str) -> Iterator[tuple[int, Any]]:
    """Objects one after another, or in one list; numbered by line or by place in the list."""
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


def from_frame(frame: Any) -> Sheet:
    """From a pandas data frame. Its rows count from 0."""
    if frame.empty:
        raise UsageError("the data frame has no rows")
    cells = [
        pa.array([cell_text(value) for value in column.astype(object).where(column.notna(), None)])
        for _, column in frame.items()
    ]
    return Sheet.of("the data frame", [*map(str, frame.columns)], cells, np.arange(len(frame)))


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
