"""A sheet with a row for each recording."""

import os

import pyarrow as pa
import pyarrow.compute as pc

from gpuprof.audio.names import on_disk, printable
from gpuprof.corpus.columns import recordings
from gpuprof.corpus.cuts import read_cuts
from gpuprof.corpus.labels import read_labels
from gpuprof.corpus.sheets.sheet import Sheet, mask
from gpuprof.errors import UsageError


def read_manifest(sheet: Sheet, folder: str, strict: bool) -> pa.Table:
    """Paths are relative to `folder`. A row that names no audio is kept, with its problem."""
    paths = sheet.find("path")
    if paths is None:
        headers = ", ".join(repr(column.header) for column in sheet.columns[:20]) or "none"
        raise UsageError(
            f"{sheet.name} has no column 'path' (its columns: {headers}). "
            "A table of labels for a folder goes in labels=FILE"
        )
    start, end, channel, causes, used = read_cuts(sheet)
    causes = pc.if_else(paths.cells.is_null(), "the path is empty", causes)
    written = paths.cells.fill_null("")
    given, member = sheet.find("id"), sheet.find("member")
    return recordings(
        {
            "id": pc.coalesce(*(column.cells for column in (given, member) if column), written),
            "path": pc.if_else(paths.cells.is_null(), "", resolve(written, folder)),
            "member": member and member.cells,
            "start": start,
            "end": end,
            "channel": channel,
            "problem": problems(sheet, causes),
            **read_labels(sheet.without(used), strict),
        }
    )


def problems(sheet: Sheet, causes: pa.Array) -> pa.Array:
    if causes.null_count == len(causes):
        return causes
    rows = pa.array(sheet.rows).cast(pa.string())
    return pc.binary_join_element_wise(f"unreadable: {sheet.name}, row ", rows, ": ", causes, "")


def resolve(paths: pa.Array, folder: str) -> pa.Array:
    """Joins relative paths to `folder`. A backslash is Windows' slash unless the file has one."""
    prefix = printable(os.path.join(folder, ""))
    odd = mask(pc.or_(pc.match_substring(paths, "\\"), pc.starts_with(paths, "~/")))
    if odd.any():
        mended = [
            path
            if os.path.lexists(on_disk(os.path.join(prefix, path)))
            else printable(os.path.expanduser(path.replace("\\", "/")))
            for path in paths.filter(odd).to_pylist()
        ]
        paths = pc.replace_with_mask(paths, odd, pa.array(mended))
    if pc.any(pc.starts_with(paths, "./")).as_py():
        paths = pc.replace_substring_regex(paths, r"^\./", "")
    joined = pc.binary_join_element_wise(prefix, paths, "")
    return pc.if_else(pc.starts_with(paths, "/"), paths, joined)
