"""Which of an input's columns are learnt (`traits=`), and which go to the output (`keep=`)."""

import difflib
import logging
from collections.abc import Collection, Sequence
from contextlib import suppress

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gpuprof.corpus.columns import GIVEN, KEPT, SCHEMA, plain_name, recognise, traits
from gpuprof.corpus.labels import parse_numbers
from gpuprof.corpus.sheets import cells
from gpuprof.corpus.sheets.sheet import Column, Sheet
from gpuprof.errors import UsageError

log = logging.getLogger(__name__)

LABELS = ("gender", "split", "language", "corpus")
ALWAYS_WRITTEN = ("id", "path", "speaker", "start", "end", "channel")


def with_traits(table: pa.Table, names: Sequence[str] | None) -> pa.Table:
    """Leaves only these traits, by default those that were taken for one, and says which."""
    available = _available(table)
    wanted = traits(table) if names is None else [_find("traits", n, available) for n in names]
    chosen = table.select(SCHEMA.names)
    for name in dict.fromkeys(name for name in wanted if name != "gender"):
        values = available[name]
        chosen = chosen.append_column(
            name, values if name in traits(table) else _numbers(name, values)
        )
    learnt = [*(["gender"] if "gender" in available else []), *traits(chosen)]
    if left := [name for name in available if name not in (*learnt, *LABELS)]:
        log.info("Labels: %s. Left out: %s (traits= chooses).", ", ".join(learnt), ", ".join(left))
    elif learnt:
        log.info("Labels: %s.", ", ".join(learnt))
    return chosen


def with_kept(table: pa.Table, names: Sequence[str] | str | None) -> pa.Table:
    """Leaves the columns that every table of recordings has, and adds these under `KEPT`."""
    available, names = _available(table), [names] if isinstance(names, str) else names or []
    if [*names] == ["all"]:
        names = [name for name in available if name != "corpus"]
    wanted = (_find("keep", name, [*available, *ALWAYS_WRITTEN]) for name in names)
    chosen = table.select(SCHEMA.names)
    for name in dict.fromkeys(name for name in wanted if name not in ALWAYS_WRITTEN):
        is_raw = name not in table.column_names
        chosen = chosen.append_column(
            KEPT + name, _typed(available[name]) if is_raw else table[name]
        )
    return chosen


def _available(table: pa.Table) -> dict[str, pa.ChunkedArray]:
    """Labels as they were understood, and any other column as it was written."""
    given = [name for name in table.column_names if name.startswith(GIVEN)]
    labels = [name for name in LABELS if table[name].null_count < len(table)]
    columns = {name: table[name] for name in (*labels, *traits(table))}
    return columns | {s: table[n] for n in given if (s := n.removeprefix(GIVEN)) not in columns}


def _find(setting: str, name: str, available: Collection[str]) -> str:
    known = recognise(name)
    for spelling in (plain_name(name), known and known[0]):
        if spelling and spelling in available:
            return spelling
    nearest = difflib.get_close_matches(plain_name(name), available, n=1)
    hint = f"Did you mean {nearest[0]}?" if nearest else f"It has {', '.join(available)}."
    raise UsageError(f"{setting} names {name!r}, and the input has no such column. {hint}")


def _numbers(name: str, texts: pa.ChunkedArray) -> pa.Array:
    column = Column(name, texts.combine_chunks())
    values, causes = parse_numbers(Sheet("", [column], np.arange(len(texts))), column, cells.number)
    if len(bad := causes.drop_null()):
        raise UsageError(f"traits names {name!r}, but a trait holds numbers, and {bad[0].as_py()}")
    return values


def _typed(texts: pa.ChunkedArray) -> pa.ChunkedArray:
    """Numbers where nothing is lost by that: `007` and long codes stay text."""
    plain = pc.match_substring_regex(texts, r"^-?(0|[1-9]\d{0,14})(\.\d+)?(e-?\d\d?)?$")
    for kind in (pa.int64(), pa.float64()) if pc.all(plain).as_py() else ():
        with suppress(pa.ArrowInvalid):
            return texts.cast(kind)
    return texts
