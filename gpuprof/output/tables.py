"""Writes tables as Parquet, CSV, TSV or JSON lines, a bounded group of rows at a time."""

import codecs
import json
from collections.abc import Callable, Iterable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from itertools import chain, islice
from pathlib import Path
from typing import TYPE_CHECKING, BinaryIO

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gpuprof.corpus.sheets.sheet import FORMULA_START
from gpuprof.errors import UsageError
from gpuprof.files import atomic
from gpuprof.output import rttm

if TYPE_CHECKING:
    import pandas as pd

FORMATS = (".parquet", ".csv", ".tsv", ".jsonl")
SEPARATORS = {".csv": ",", ".tsv": "\t"}
GROUP_BYTES = 32 << 20
TEXT_GROUP_BYTES = 4 << 20
MOST_TEXT_THREADS = 8
TEXT_COLUMNS = ("id", "path", "speaker", "corpus", "detail", "flags")


def check_format(path: Path) -> str:
    if path.suffix.lower() not in FORMATS:
        raise UsageError(f"cannot write {path}: its name must end in {', '.join(FORMATS)}")
    return path.suffix.lower()


def check_output(path: Path, rows: str) -> str:
    """As `check_format`, for the output of a run, where turns may be RTTM."""
    if path.suffix.lower() != rttm.SUFFIX:
        return check_format(path)
    if rows != "turn":
        raise UsageError(f"cannot write {path}: RTTM needs rows=turn")
    return rttm.SUFFIX


def write_table(table: pa.Table, path: Path | str) -> None:
    """Writes one table in the format that its name says, replacing any file there."""
    path = Path(path)
    suffix = check_format(path)
    with atomic(path) as file:
        write_tables([table], file, suffix, beyond_ascii(table))


def write_tables(
    tables: Iterable[pa.Table],
    file: BinaryIO,
    suffix: str,
    unicode: bool,
    metadata: Mapping[str, str] | None = None,
    widths: Mapping[str, int] | None = None,
) -> None:
    """Writes one or more tables of the same schema as one.

    Args:
        unicode: whether any text goes beyond ASCII. A CSV then starts with the byte order mark,
            without which Excel garbles it.
        metadata: for Parquet's footer.
        widths: of the list columns, which a CSV spreads out; by default their longest list.
    """
    groups = regroup(tables, GROUP_BYTES if suffix == ".parquet" else TEXT_GROUP_BYTES)
    first = next(groups)
    groups = chain([first], groups)
    if suffix == ".parquet":
        _write_parquet(groups, first.schema, file, metadata or {})
    elif suffix in SEPARATORS:
        file.write(codecs.BOM_UTF8 if unicode else b"")
        _write_csv(groups, first, file, widths or {}, SEPARATORS[suffix])
    elif suffix == rttm.SUFFIX:
        rttm.write_rttm(groups, file)
    else:
        _write_text(groups, _json_lines, file)


def read_csv(path: Path) -> "pd.DataFrame":
    """A file that `write_tables` made, with its text as it was before it was guarded."""
    import pandas as pd

    texts = dict.fromkeys(TEXT_COLUMNS, "str")
    table = pd.read_csv(
        path, sep=SEPARATORS[path.suffix], dtype=texts, keep_default_na=False, na_values=[""]
    )
    return table.replace(f"^'{FORMULA_START}", r"\1", regex=True)


def beyond_ascii(table: pa.Table) -> bool:
    texts = (column for column in table.columns if _is_text(column.type))
    return not "".join(table.column_names).isascii() or any(
        pc.all(pc.string_is_ascii(column)).as_py() is False for column in texts
    )


def _is_text(kind: pa.DataType) -> bool:
    return pa.types.is_string(kind) or pa.types.is_large_string(kind)


def regroup(tables: Iterable[pa.Table], size: int) -> Iterator[pa.Table]:
    """Tables of about `size` bytes; at least one, even if it is empty."""
    waiting: list[pa.Table] = []
    filled = 0
    for table in tables:
        total = table.nbytes
        pieces = total // size + 1
        rows = max(1, -(-len(table) // pieces))
        for start in range(0, max(1, len(table)), rows):
            if filled >= size:
                yield pa.concat_tables(waiting).combine_chunks()
                waiting, filled = [], 0
            waiting.append(table.slice(start, rows))
            filled += total // pieces
    yield pa.concat_tables(waiting).combine_chunks()


def _write_parquet(
    groups: Iterable[pa.Table], schema: pa.Schema, file: BinaryIO, metadata: Mapping[str, str]
) -> None:
    import pyarrow.parquet as pq

    # Measured values do not repeat: a dictionary or compression would only cost time.
    texts = [field.name for field in schema if _is_text(field.type)]
    with pq.ParquetWriter(
        file,
        schema.with_metadata(metadata),
        use_dictionary=texts,
        write_page_index=False,  # It would hold offsets, which joining does not move.
        compression=dict.fromkeys(texts, "snappy"),
        write_statistics=[field.name for field in schema if not pa.types.is_list(field.type)],
    ) as writer:
        for group in groups:
            writer.write_table(group)


def _write_csv(
    groups: Iterator[pa.Table],
    first: pa.Table,
    file: BinaryIO,
    widths: Mapping[str, int],
    separator: str,
) -> None:
    lists = {
        field.name: widths.get(field.name)
        or pc.max(pc.list_value_length(first[field.name])).as_py()
        or 1
        for field in first.schema
        if pa.types.is_list(field.type)
    }
    names: list[str] = []
    for name in first.column_names:
        names += [f"{name}_{index}" for index in range(lists[name])] if name in lists else [name]
    quoted = _csv_text(pa.array(names, pa.string())).to_pylist()
    header = [name if name.isidentifier() else q for name, q in zip(names, quoted, strict=True)]
    file.write(f"{separator.join(header)}\n".encode())
    _write_text(groups, partial(_csv_lines, lists, separator), file)


def _csv_lines(widths: Mapping[str, int], separator: str, group: pa.Table) -> pa.Array:
    cells = []
    for name in group.column_names:
        column = group[name].combine_chunks()
        if name in widths:
            cells.append(_joined(column, "", separator).fill_null(separator * (widths[name] - 1)))
        else:
            cells.append(_csv_text(column) if _is_text(column.type) else _numbers(column))
    return _lines("", [cell.fill_null("") for cell in cells], "\n", separator)


def _csv_text(column: pa.Array) -> pa.Array:
    """Quoted, with an apostrophe before anything that a spreadsheet would run as a formula."""
    guarded = pc.replace_substring_regex(column.cast(pa.string()), f"^{FORMULA_START}", r"'\1")
    return pc.binary_join_element_wise('"', pc.replace_substring(guarded, '"', '""'), '"', "")


def _json_lines(group: pa.Table) -> pa.Array:
    cells = []
    for name in group.column_names:
        column = group[name].combine_chunks()
        if pa.types.is_list(column.type):
            values = pc.binary_join_element_wise("[", _joined(column, "null"), "]", "")
        elif _is_text(column.type):
            texts = column.dictionary_encode()
            escaped = [json.dumps(text) for text in texts.dictionary.to_pylist()]
            values = pa.array(escaped, pa.string()).take(texts.indices)
        else:
            values = _numbers(column)
        cells.append(pc.binary_join_element_wise(json.dumps(name), values.fill_null("null"), ":"))
    return _lines("{", cells, "}\n")


def _numbers(column: pa.Array) -> pa.Array:
    """The shortest text that reads back as each value; null where it is not finite."""
    text = column.cast(pa.string())
    if pa.types.is_floating(column.type):
        return pc.if_else(pc.is_finite(column), text, pa.scalar(None, pa.string()))
    return text


def _joined(lists: pa.ListArray, missing: str, separator: str = ",") -> pa.Array:
    lengths = pc.list_value_length(lists).fill_null(0).to_numpy()
    offsets = pa.array(np.append(0, np.cumsum(lengths)), pa.int32())
    texts = _numbers(lists.flatten()).fill_null(missing)
    return pc.binary_join(pa.ListArray.from_arrays(offsets, texts, mask=lists.is_null()), separator)


def _lines(opening: str, cells: list[pa.Array], closing: str, separator: str = ",") -> pa.Array:
    return pc.binary_join_element_wise(
        opening, pc.binary_join_element_wise(*cells, separator), closing, ""
    )


def _write_text(
    groups: Iterator[pa.Table], to_lines: Callable[[pa.Table], pa.Array], file: BinaryIO
) -> None:
    """Turning numbers into text is slow, so several groups are turned at once."""
    threads = min(MOST_TEXT_THREADS, pa.cpu_count())
    with ThreadPoolExecutor(threads) as pool:
        while some := list(islice(groups, threads)):
            for lines in filter(len, pool.map(to_lines, some)):
                file.write(lines.buffers()[2][: pc.sum(pc.binary_length(lines)).as_py()])
