"""Rows that people put around their data: units under the header, totals, comments."""

from dataclasses import replace

import pyarrow.compute as pc

from gpuprof.corpus.columns import recognise
from gpuprof.corpus.sheets.cells import MEASURES, TIMES
from gpuprof.corpus.sheets.sheet import Sheet, mask

UNITS = {*TIMES, *(unit for measure in MEASURES.values() for unit in measure.factors)}
TOTALS = ("total", "totals", "grand total", "average", "mean")
LAST_ROWS = 3


def without_margins(sheet: Sheet) -> Sheet:
    if len(sheet) == 0:
        return sheet
    first, *others = (column.cells for column in sheet.columns)
    drop = mask(pc.or_(pc.starts_with(first, "# "), pc.starts_with(first, "```")))
    for cells in others if drop.any() else ():
        drop &= mask(cells.is_null())
    for row in range(len(sheet))[-LAST_ROWS:]:
        drop[row] |= (first[row].as_py() or "").lower().rstrip(":") in TOTALS
    top = [(column.cells[0].as_py() or "").strip("-()[] ").lower() for column in sheet.columns]
    if _are_units(sheet, top):
        drop[0] = True
        columns = [
            replace(column, header=f"{column.header} ({unit})")
            if unit and (known := recognise(column.header)) and not known[2]
            else column
            for column, unit in zip(sheet.columns, top, strict=True)
        ]
        sheet = replace(sheet, columns=columns)
    return sheet.filter(~drop)


def _are_units(sheet: Sheet, cells: list[str]) -> bool:
    """Whether the row says nothing under the known headers but the units of measures."""
    known = [recognise(column.header) for column in sheet.columns]
    said = [
        (meaning[0], cell) for meaning, cell in zip(known, cells, strict=True) if meaning and cell
    ]
    return not cells[0] and all(
        name in (*MEASURES, "start", "end") and cell in UNITS for name, cell in said
    )
