"""Excel and OpenDocument workbooks."""

import io
import re
import zipfile
from typing import Any

from gpuprof.corpus.sheets.sheet import (
    HEADER_ROWS,
    Sheet,
    cell_text,
    check_bytes,
    from_rows,
    header_score,
    read_bytes,
)
from gpuprof.errors import UsageError

MAX_GRID_CELLS = 30_000_000
SHEET_EXTENT = re.compile(rb'<dimension ref="\w+:([A-Z]{1,3})(\d{1,9})"')


def read_workbook(path: str, name: str) -> Sheet:
    """The visible sheet whose header names the most known columns."""
    from python_calamine import CalamineWorkbook, SheetVisibleEnum

    content = read_bytes(path)
    try:
        _check_unpacked_size(io.BytesIO(content), name)
        book = CalamineWorkbook.from_filelike(io.BytesIO(content))
        grids = {
            sheet.name: _grid(book, sheet.name, merged=not path.lower().endswith(".ods"))
            for sheet in book.sheets_metadata
            if sheet.visible == SheetVisibleEnum.Visible
        }
    except (UsageError, KeyboardInterrupt):
        raise
    except BaseException as error:  # A panic in the Rust reader is no Exception.
        raise UsageError(f"{name} cannot be read as a workbook: {error}") from error
    headers = {}
    for title, grid in grids.items():
        scores = [header_score([*map(cell_text, row)]) for row in grid[:HEADER_ROWS]]
        if any(scores):
            headers[title] = max(scores), scores.index(max(scores))
    if not headers:
        raise UsageError(f"{name} has no header with a column such as path or speaker")
    score, index = max(headers.values(), key=lambda header: header[0])
    titles = [title for title, header in headers.items() if header[0] == score]
    if len(titles) > 1:
        raise UsageError(f"{name} has a table on each of {titles}: save the one you mean alone")
    rows = ([*map(cell_text, row)] for row in grids[titles[0]][index:])
    return from_rows(name, next(rows), enumerate(rows, index + 2))


def _grid(book: Any, title: str, merged: bool) -> list[list[Any]]:
    """A cell that is merged down a column, as a speaker's often is, stands in each of its rows."""
    page = book.get_sheet_by_name(title, load_merged_cells=merged)
    grid = page.to_python(skip_empty_area=False)
    for (top, left), (bottom, _) in page.merged_cell_ranges if merged else ():
        for row in grid[top + 1 : bottom + 1]:
            row[left] = grid[top][left]
    return grid


def _column_number(letters: bytes) -> int:
    return sum((letter - ord("A") + 1) * 26**place for place, letter in enumerate(letters[::-1]))


def _check_unpacked_size(file: io.BytesIO, name: str) -> None:
    """The reader holds a sheet as a full grid, out to its farthest cell."""
    if not zipfile.is_zipfile(file):
        return
    with zipfile.ZipFile(file) as archive:
        check_bytes(name, sum(part.file_size for part in archive.infolist()))
        for part in archive.namelist():
            with archive.open(part) as content:
                extent = SHEET_EXTENT.search(content.read(4096))
            if extent and _column_number(extent[1]) * int(extent[2]) > MAX_GRID_CELLS:
                corner = (extent[1] + extent[2]).decode()
                raise UsageError(
                    f"{name} reaches to cell {corner}: delete any stray cells, or save it as CSV"
                )
