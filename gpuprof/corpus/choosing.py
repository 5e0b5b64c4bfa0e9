"""Which of an input's columns are learnt (`traits=`), and which go to the output (`keep=`)."""

import difflib
import logging
from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gpuprof.corpus.columns import CLASS, GIVEN, KEPT, SCHEMA, plain_name, recognise, traits
from gpuprof.corpus.labels import is_numeric, parse_numbers
from gpuprof.corpus.sheets import cells
from gpuprof.corpus.sheets.sheet import Column, Sheet
from gpuprof.errors import UsageError

log = logging.getLogger(__name__)

LABELS = ("gender", "split", "language", "corpus")
ALWAYS_WRITTEN = ("id", "path", "speaker", "start", "end", "channel")


def with_traits(
    table: pa.Table, names: Sequence[str] | None, learnt: Mapping[str, Sequence[str]] | None = None
) -> pa.Table:
    """Leaves only these traits, by default those that were taken for one, and says which.

    The other columns stay, under `GIVEN`.

    Args:
        learnt: the traits of a model that is to be scored, each with its classes if it has any.
    """
    available, learnt = all_labels(table), learnt or {}
    by_default = [*traits(table), *(name for name in learnt if name in available)]
    wanted = by_default if names is None else [find_label("traits", n, available) for n in names]
    wanted = [name for name in dict.fromkeys(wanted) if name != "gender"]
    chosen = table.select(SCHEMA.names)
    for name in wanted:
        values, is_parsed = available[name], name in traits(table)
        if learnt.get(name) or not (name in learnt or is_parsed or _holds_numbers(name, values)):
            chosen = chosen.append_column(CLASS + name, _classes(values, learnt.get(name, ())))
        else:
            chosen = chosen.append_column(name, values if is_parsed else _numbers(name, values))
    left = [name for name in available if name not in (*wanted, *LABELS)]
    for name in left:
        chosen = chosen.append_column(GIVEN + name, available[name])
    if labels := [*(["gender"] if "gender" in available else []), *wanted]:
        rest = f" Left out: {', '.join(left)} (traits= chooses)." if left else ""
        log.info("Labels: %s.%s", ", ".join(labels), rest)
    elif left:
        log.info("No labels. Left out: %s (traits= chooses).", ", ".join(left))
    return chosen


def with_kept(table: pa.Table, names: Sequence[str] | str | None) -> pa.Table:
    """Leaves the columns that every table of recordings has, and adds these under `KEPT`."""
    available, names = all_labels(table), [names] if isinstance(names, str) else names or []
    if [*names] == ["all"]:
        names = [name for name in available if name != "corpus"]
    wanted = (find_label("keep", name, [*available, *ALWAYS_WRITTEN]) for name in names)
    chosen = table.select(SCHEMA.names)
    for name in dict.fromkeys(name for name in wanted if name not in ALWAYS_WRITTEN):
        values = table[name] if name in table.column_names else typed(available[name])
        chosen = chosen.append_column(KEPT + name, values)
    return chosen


def all_labels(table: pa.Table) -> dict[str, pa.ChunkedArray]:
    """Labels as they were understood, and any other column as it was written."""
    given = [name for name in table.column_names if name.startswith((GIVEN, CLASS))]
    labels = [name for name in LABELS if table[name].null_count < len(table)]
    columns = {name: table[name] for name in (*labels, *traits(table))}
    return columns | {s: table[n] for n in given if (s := n.partition(":")[2]) not in columns}


def find_label(setting: str, name: str, available: Collection[str]) -> str:
    known = recognise(name)
    for spelling in (plain_name(name), known and known[0]):
        if spelling and spelling in available:
            return spelling
    nearest = difflib.get_close_matches(plain_name(name), available, n=1)
    hint = f"Did you mean {nearest[0]}?" if nearest else f"It has {', '.join(available)}."
    raise UsageError(f"{setting} names {name!r}, and the input has no such column. {hint}")


def _holds_numbers(name: str, texts: pa.ChunkedArray) -> bool:
    return name not in LABELS and is_numeric(Column(name, texts.combine_chunks()))


def _classes(values: pa.ChunkedArray, known: Sequence[str]) -> pa.Array:
    """Spellings that differ in case or spacing become the known one, or else the commonest."""

    def key(text: str) -> str | None:
        text = " ".join(text.split())
        return "none" if text.casefold() == "none" else cells.plain(text)  # A diagnosis, say.

    encoded = values.cast(pa.string()).combine_chunks().dictionary_encode()
    counts = Counter(values.cast(pa.string()).drop_null().to_pylist())
    spellings: dict[str | None, str | None] = {None: None}
    for text in (*known, *sorted(counts, key=lambda text: (-counts[text], text))):
        spellings.setdefault(key(text), text.strip())
    names = [spellings[key(text)] for text in encoded.dictionary.to_pylist()]
    return pa.array(names, pa.string()).take(encoded.indices)


def _numbers(name: str, texts: pa.ChunkedArray) -> pa.Array:
    column = Column(name, texts.combine_chunks())
    values, causes = parse_numbers(Sheet("", [column], np.arange(len(texts))), column, cells.number)
    if len(bad := causes.drop_null()):
        raise UsageError(f"the trait {name} holds numbers, but {bad[0].as_py()}")
    return values


def typed(texts: pa.ChunkedArray) -> pa.ChunkedArray:
    """Numbers where nothing is lost by that: `007` and long codes stay text."""
    if not pa.types.is_string(texts.type):
        return texts
    plain = pc.match_substring_regex(texts, r"^-?(0|[1-9]\d{0,14})(\.\d+)?(e-?\d\d?)?$")
    for kind in (pa.int64(), pa.float64()) if pc.all(plain).as_py() else ():
        with suppress(pa.ArrowInvalid):
            return texts.cast(kind)
    return texts
