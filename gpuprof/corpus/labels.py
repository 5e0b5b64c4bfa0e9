"""A sheet's columns to speakers, genders, splits and traits. Each distinct cell is read once."""

from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Any, NamedTuple
from unicodedata import normalize

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gpuprof.corpus.columns import AGE_SPAN, BODY_TRAITS, GIVEN, NOT_A_LABEL, plain_name, recognise
from gpuprof.corpus.sheets import cells
from gpuprof.corpus.sheets.sheet import Column, Sheet, complain, mask

LONGEST_CELL = 64
SAMPLED_CELLS = 200
"""Of a column with an unknown header, to tell whether it holds numbers."""


class Parsed(NamedTuple):
    """A column's values, and for each cell that has none, why; else null."""

    values: pa.Array
    causes: pa.Array


def parse(column: Column, read: Callable[[str], Any], kind: pa.DataType) -> Parsed:
    encoded = column.cells.dictionary_encode()
    values, causes = [], []
    for cell in encoded.dictionary.to_pylist():
        value = cause = None
        try:
            if len(cell) > LONGEST_CELL:
                raise ValueError("is too long")
            text = cells.plain(cell)
            value = None if text is None else read(text)
        except ValueError as error:
            cause = f"{column.header} {cell[:LONGEST_CELL]!r} {error}"
        values.append(value)
        causes.append(cause)
    return Parsed(
        pa.array(values, kind).take(encoded.indices),
        pa.array(causes, pa.string()).take(encoded.indices),
    )


def parse_numbers(sheet: Sheet, column: Column, read: Callable[..., float]) -> Parsed:
    """For columns in which every cell may differ. `read` takes the text and the decimal mark."""

    def somewhere(pattern: str) -> bool:
        return bool(pc.any(pc.match_substring_regex(column.cells, pattern)).as_py())

    text, mark = column.cells, None
    if somewhere(",") and (sheet.decimal_comma or somewhere(r",(\d\d?|\d{4,})$|^-?0,")):
        mark = ","
        text = text if somewhere(r"\.") else pc.replace_substring(text, ",", ".")
    with suppress(pa.ArrowInvalid):
        values = text.cast(pa.float64())
        if pc.all(pc.is_finite(values), min_count=0).as_py():
            scaled = pc.multiply(values, float(read("1", decimal_mark=None)))
            return Parsed(scaled, pa.nulls(len(values), pa.string()))
    return parse(column, partial(read, decimal_mark=mark), pa.float64())


def read_labels(sheet: Sheet, strict: bool, others: bool = True) -> dict[str, pa.Array]:
    """The label columns of a table of recordings that the sheet has.

    Args:
        others: also take each numeric column with an unknown header for a trait, and give
            the other unknown columns as text.
    """
    labels = {}
    for name in ("speaker", "corpus", "language"):
        if column := sheet.find(name):
            labels[name] = _composed(column.cells)
    parsed = {}
    for name, read in (("gender", cells.gender), ("split", cells.split)):
        if column := sheet.find(name):
            parsed[name] = parse(column, read, pa.string())
    for name in BODY_TRAITS:
        if column := sheet.find(name):
            measure = partial(cells.measure, trait=name, unit=column.unit)
            parsed[name] = parse(column, measure, pa.float64())
    if column := sheet.find("age"):
        labels[AGE_SPAN] = parse(column, cells.age_span, pa.float64()).values
    for column in sheet.columns if others else ():
        name = plain_name(column.header)
        if not name or _is_understood(sheet, column):
            continue
        if recognise(column.header) or NOT_A_LABEL.fullmatch(name) or not is_numeric(column):
            labels.setdefault(GIVEN + name, column.cells)
            continue
        if name in parsed:
            complain(f"{sheet.name}: two columns are called {column.header!r}", strict)
        parsed[name] = parse_numbers(sheet, column, cells.number)
    for name, (values, causes) in parsed.items():
        bad = np.flatnonzero(mask(causes.is_valid()))
        if len(bad):
            more = f" (and {len(bad) - 1} more in that column)" if len(bad) > 1 else ""
            complain(f"{sheet.where(bad[0])}: {causes[bad[0]].as_py()}{more}", strict)
        if values.null_count < len(values):
            labels[name] = values
    return labels


def labels_by_row(sheet: Sheet, count: int, strict: bool) -> dict[str, pa.Array]:
    """The labels of rows 1 to `count`, some of which the sheet may lack."""
    found = places(sheet, count)
    return {name: values.take(found) for name, values in read_labels(sheet, strict).items()}


def places(sheet: Sheet, count: int) -> pa.Array:
    """Where each of rows 1 to `count` is in the sheet."""
    return pc.index_in(pa.array(np.arange(count) + 1), pa.array(sheet.rows, pa.int64()))


def _is_understood(sheet: Sheet, column: Column) -> bool:
    """Not a `subject` beside a `speaker`, say."""
    known = recognise(column.header)
    best = known and sheet.find(known[0])
    return bool(best and best.cells is column.cells)


def _composed(names: pa.Array) -> pa.Array:
    """So that José is one speaker however his accent was typed."""
    if pc.all(pc.string_is_ascii(names), min_count=0).as_py():
        return names
    encoded = names.dictionary_encode()
    composed = [normalize("NFC", name) for name in encoded.dictionary.to_pylist()]
    return pa.array(composed).take(encoded.indices)


def is_numeric(column: Column) -> bool:
    """Whether most cells are numbers, other than codes such as 007."""
    filled = column.cells.drop_null()
    sample = filled[:: max(1, len(filled) // SAMPLED_CELLS)].to_pylist()
    votes = 0
    for text in filter(None, (cells.plain(cell[:LONGEST_CELL]) for cell in sample)):
        if text.isdigit() and text.startswith("0") and len(text) > 1:
            return False
        try:
            cells.number(text, None)
        except cells.AmbiguousError:
            pass
        except ValueError:
            votes -= 2
        votes += 1
    return votes > 0
