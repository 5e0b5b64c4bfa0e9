"""Tables for a terminal, which stay readable in a pipe and quick for many rows."""

import re
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

import pyarrow as pa
from rich.box import Box
from rich.console import Console
from rich.table import Column, Table
from rich.text import Text

WIDEST = 100_000
"""Characters. A row is never folded or cut, so that it stays one line for other programs."""
CONTROL = re.compile(r"[\x00-\x1f\x7f-\x9f\u2028\u2029]")
NOT_SHOWN = ("path", "speaker", "corpus", "duration", "speech_duration", "detail", "flags")
TWO_DECIMALS = ("probability", "start", "end")


def print_profiles(table: pa.Table) -> None:
    columns = {name: table[name].to_pylist() for name in table.column_names}
    shown = []
    for name, values in columns.items():
        stem, _, ending = name.rpartition("_")
        tells_apart = name == "corpus" and len(set(values)) > 1
        if (name in NOT_SHOWN and not tells_apart) or (
            ending in ("low", "high") and stem in columns
        ):
            continue
        cells = [_cell(value, 2 if ending in TWO_DECIMALS else 1) for value in values]
        if f"{name}_low" in columns:
            bounds = zip(cells, columns[f"{name}_low"], columns[f"{name}_high"], strict=True)
            cells = [
                cell if low is None else f"{cell} ({_cell(low)} to {_cell(high)})"
                for cell, low, high in bounds
            ]
        shown.append([name, *cells])
    notes = zip(columns["detail"], columns["flags"], strict=True)
    shown.append(["notes", *(_cell("; ".join(filter(None, pair))) for pair in notes)])
    headings, *rows = zip(*shown, strict=True)
    print_table(headings, rows)


def print_audit(summary: dict[str, Any], report: Path) -> None:
    """Nothing for a shard that leaves the report to another."""
    if "headlines" in summary:
        *people, kept = summary["headlines"]
        found = (f"  {line}" for line in summary["problems"])
        print(*people, *found, kept, f"The report is {report}", sep="\n", flush=True)


def print_table(
    headings: Sequence[str], rows: Iterable[Sequence[object]], box: Box | None = None
) -> None:
    table, console = (
        Table(*(Column(_text(name)) for name in headings), box=box, pad_edge=bool(box)),
        Console(width=WIDEST),
    )
    # One tall cell for each column is several times as quick as a cell for each value.
    table.add_row(*(_text(*column) for column in zip(*rows, strict=True)))
    with console.capture() as drawn:
        console.print(table)
    print(*filter(None, map(str.rstrip, drawn.get().split("\n"))), sep="\n", flush=True)


def _text(*cells: object) -> Text:
    """A file's name must not move the cursor, start a line or be read as markup."""
    return Text("\n".join(CONTROL.sub(lambda c: repr(c[0])[1:-1], str(cell)) for cell in cells))


def _cell(value: Any, decimals: int = 1) -> str:
    if isinstance(value, float):
        return f"{value:.{decimals}f}"
    return "-" if value is None else str(value)
