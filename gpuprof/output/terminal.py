"""Profiles as aligned plain text, which stays readable in a pipe and quick for many rows."""

import sys
import unicodedata
from typing import Any

import pyarrow as pa

NOT_SHOWN = ("path", "speaker", "corpus", "duration", "speech_duration", "detail", "flags")
TWO_DECIMALS = ("gender_probability", "start", "end")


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
        cells = [_cell(value, 2 if name in TWO_DECIMALS else 1) for value in values]
        if f"{name}_low" in columns:
            bounds = zip(cells, columns[f"{name}_low"], columns[f"{name}_high"], strict=True)
            cells = [
                cell if low is None else f"{cell} ({_cell(low)} to {_cell(high)})"
                for cell, low, high in bounds
            ]
        shown.append([name, *cells])
    notes = zip(columns["detail"], columns["flags"], strict=True)
    shown.append(["notes", *(_cell("; ".join(filter(None, pair))) for pair in notes)])
    widths = [max(map(_width, column)) for column in shown]
    for row in zip(*shown, strict=True):
        cells = [
            cell + " " * (width - _width(cell)) for cell, width in zip(row, widths, strict=True)
        ]
        print("  ".join(cells).rstrip())
    sys.stdout.flush()


def _cell(value: Any, decimals: int = 1) -> str:
    if isinstance(value, float):
        return f"{value:.{decimals}f}"
    text = "-" if value is None else str(value)
    # A file's name must not move the cursor or start a line.
    return "".join(repr(c)[1:-1] if unicodedata.category(c) == "Cc" else c for c in text)


def _width(text: str) -> int:
    if text.isascii():
        return len(text)
    spacing = [c for c in text if unicodedata.category(c) not in ("Mn", "Me", "Cf")]
    return sum(2 if unicodedata.east_asian_width(c) in "WF" else 1 for c in spacing)
