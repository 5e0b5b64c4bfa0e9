"""A sheet with a row for each recording."""

import logging
import os

import pyarrow as pa
import pyarrow.compute as pc

from gpuprof.audio.storage.names import on_disk, printable
from gpuprof.audio.storage.urls import LOCAL, STORE, URL, is_url, plain_path, store_of
from gpuprof.corpus.columns import columns_of, recordings
from gpuprof.corpus.cuts import read_cuts
from gpuprof.corpus.labels import read_labels
from gpuprof.corpus.sheets.sheet import Sheet, mask
from gpuprof.errors import UsageError

log = logging.getLogger(__name__)

PROBED_PATHS = 20
OUT_OF_REACH = "the path leads out of the manifest's own store: allow_urls=true allows that"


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
    joined = pc.if_else(pc.starts_with(paths, "/"), paths, joined)
    if not pc.any(pc.match_substring(joined, "://")).as_py():
        return joined
    joined = pc.if_else(pc.match_substring_regex(paths, URL), paths, joined)
    odd = mask(pc.or_(pc.starts_with(joined, LOCAL), pc.match_substring(joined, "/.")))
    mended = pa.array(map(plain_path, joined.filter(odd).to_pylist()), pa.string())
    return pc.replace_with_mask(joined, odd, mended)


def within_reach(table: pa.Table, origin: str, allowed: bool) -> pa.Table:
    """A stranger's manifest must not send the user's credentials to a store of its choice."""
    paths = table["path"]
    if allowed or not (is_url(origin) or pc.any(pc.match_substring(paths, "://")).as_py()):
        return table
    stores = pc.struct_field(pc.extract_regex(paths, STORE), "store").fill_null("")
    beyond = pc.and_(pc.not_equal(stores, store_of(origin)), table["problem"].is_null())
    if count := pc.sum(beyond).as_py():
        first = paths.filter(beyond)[0].as_py()
        log.warning("%d row(s) such as %s are not read: %s.", count, first, OUT_OF_REACH)
    problem = pc.if_else(beyond, f"unsupported: {OUT_OF_REACH}", table["problem"])
    return recordings(columns_of(table) | {"problem": problem})


def likeliest_root(folder: str, paths: pa.Array) -> str:
    """A recipe's paths are relative to wherever it ran: here, above, or the current folder."""
    if is_url(folder):
        return folder
    relative = paths.filter(pc.invert(pc.starts_with(paths, "/")))
    probes = [on_disk(path) for path in relative[:: len(relative) // PROBED_PATHS + 1].to_pylist()]
    above = [os.path.join(folder, *[".."] * levels) for levels in (1, 2, 3)]
    roots = [folder, *map(os.path.realpath, above), ""]
    return max(roots, key=lambda root: sum(os.path.exists(os.path.join(root, p)) for p in probes))
