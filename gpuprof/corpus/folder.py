"""A folder: a known layout, or the audio files, shards and layouts at any depth in it."""

import os
from collections.abc import Iterator
from functools import cache

import pyarrow as pa
import pyarrow.compute as pc

from gpuprof.audio.names import is_audio, is_tar, printable
from gpuprof.corpus.columns import columns_of, join, recordings
from gpuprof.corpus.layouts import nisp, timit
from gpuprof.corpus.layouts.common_voice import is_common_voice, read_common_voice
from gpuprof.corpus.layouts.kaldi import read_kaldi
from gpuprof.corpus.layouts.shards import list_shards
from gpuprof.corpus.people import folder_corpus
from gpuprof.corpus.sheets.cells import split_named
from gpuprof.corpus.walk import Listing, walk

LEVELS_ABOVE = 4
"""How far above a part of TIMIT or NISP its table of speakers is looked for."""


def read_folder(root: str, strict: bool) -> pa.Table:
    """The rows of layouts come first, then files that no layout lists, then shards."""
    layouts, homes, shards = [], [], []
    speaker_tables: dict[str, str] = {}
    names: list[str] = []
    problems: dict[str, str] = {}
    for listing in walk(root):
        if (layout := _read_layout(listing, strict)) is not None:
            if not listing.relative:
                return layout
            layouts.append(layout)
            homes.append(listing.path)
        if listing.error:
            names.append(listing.relative)
            problems[listing.relative] = f"unreadable: cannot list the folder: {listing.error}"
        for name in listing.files:
            if is_audio(name):
                names.append(listing.relative + name)
            elif is_tar(name):
                shards.append(os.path.join(listing.path, name))
            elif name.lower() in (timit.SPEAKER_TABLE, nisp.SPEAKER_TABLE):
                speaker_tables.setdefault(name.lower(), os.path.join(listing.path, name))
    ids = pa.array(map(printable, names), pa.string())
    paths = pc.binary_join_element_wise(printable(os.path.join(root, "")), ids, "")
    files = recordings(
        {"id": ids, "path": paths, "problem": [*map(problems.get, names)] if problems else None}
    )
    if len(layouts) > 1:  # Each names its own speakers.
        layouts = [*map(in_corpus, layouts, homes)]
    if layouts:
        *layouts, files = _each_file_once([*layouts, files])
    for table_name, fits, label in (
        (timit.SPEAKER_TABLE, timit.is_timit, timit.label_timit),
        (nisp.SPEAKER_TABLE, nisp.is_nisp, nisp.label_nisp),
    ):
        found = speaker_tables.get(table_name) or _above(root, table_name)
        if found and fits(files):
            files = label(files, found, strict)
    files = timit.without_copies(files)
    return join([*layouts, files, *list_shards(shards, strict)])


def in_corpus(table: pa.Table, folder: str) -> pa.Table:
    """Rows that name no corpus get the folder's."""
    corpus = table["corpus"].fill_null(folder_corpus(folder))
    return recordings(columns_of(table) | {"corpus": corpus})


def _read_layout(listing: Listing, strict: bool) -> pa.Table | None:
    if is_common_voice(listing):
        listing.folders.remove("clips")
        return read_common_voice(listing, strict)
    if "wav.scp" in listing.files:
        # Kaldi copies a directory into split4/1 and so on for parallel jobs.
        listing.folders[:] = [name for name in listing.folders if not name.startswith("split")]
        table = read_kaldi(listing.path, strict)
        side = split_named(os.path.basename(listing.relative.rstrip("/")))
        split = pa.repeat(pa.scalar(side, pa.string()), len(table))
        return recordings(columns_of(table) | {"split": split})
    return None


def _each_file_once(tables: list[pa.Table]) -> Iterator[pa.Table]:
    """Each without what an earlier one lists: a recipe holds many subsets of one corpus."""
    listed: set[tuple[str, float | None]] = set()
    real_folder = cache(os.path.realpath)
    for table in tables:
        paths = map(os.path.split, table["path"].to_pylist())
        files = [os.path.join(real_folder(folder), name) for folder, name in paths]
        keys = list(zip(files, table["start"].to_pylist(), strict=True))
        yield table.filter(pa.array([key not in listed for key in keys], pa.bool_()))
        listed.update(keys, ((file, None) for file in files))


def _above(root: str, name: str) -> str | None:
    folder = os.path.realpath(root)
    for _ in range(LEVELS_ABOVE):
        folder = os.path.dirname(folder)
        for place in (name, name.upper(), f"doc/{name}", f"doc/{name}".upper()):
            if os.path.isfile(path := os.path.join(folder, place)):
                return path
    return None
