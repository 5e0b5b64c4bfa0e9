"""A folder: a known layout, or the audio files, shards and layouts at any depth in it."""

import logging
import os
from collections.abc import Iterator
from contextlib import suppress
from functools import cache

import pyarrow as pa
import pyarrow.compute as pc

from gpuprof.audio.storage.access import kind_of
from gpuprof.audio.storage.forms import unread_form
from gpuprof.audio.storage.names import is_archive, is_audio, is_parquet, printable
from gpuprof.audio.storage.urls import is_url, store_of
from gpuprof.corpus.columns import columns_of, join, recordings
from gpuprof.corpus.layouts import lhotse, librispeech, nisp, timit, voxceleb
from gpuprof.corpus.layouts.common_voice import is_common_voice, read_common_voice
from gpuprof.corpus.layouts.kaldi import read_kaldi
from gpuprof.corpus.layouts.listed import read_listed
from gpuprof.corpus.layouts.shards import list_shards
from gpuprof.corpus.people import folder_corpus
from gpuprof.corpus.sheets.cells import split_named
from gpuprof.corpus.sheets.formats import is_table, read_text
from gpuprof.corpus.walk import Listing, walk
from gpuprof.errors import AudioError, UsageError

log = logging.getLogger(__name__)

LEVELS_ABOVE = 4
"""How far above a part of a corpus its table of speakers is looked for."""
SPEAKER_TABLES = (
    *(layout.SPEAKER_TABLE for layout in (timit, nisp, librispeech)),
    *voxceleb.SPEAKER_TABLES,
)
NAMES_LOOKED_AT = 1000


def read_folder(root: str, strict: bool) -> pa.Table:
    """The rows of layouts come first, then files that no layout lists, then shards."""
    layouts, homes, shards, others = [], [], [], list[str]()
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
            elif is_archive(name) or is_parquet(name):
                shards.append(os.path.join(listing.path, name))
            elif name.lower() in SPEAKER_TABLES:
                speaker_tables.setdefault(name.lower(), os.path.join(listing.path, name))
            elif len(others) < NAMES_LOOKED_AT:
                others.append(os.path.join(listing.path, name))
    ids = pa.array(map(printable, names), pa.string())
    paths = pc.binary_join_element_wise(printable(os.path.join(root, "")), ids, "")
    files = recordings(
        {"id": ids, "path": paths, "problem": [*map(problems.get, names)] if problems else None}
    )
    if len(layouts) > 1:  # Each names its own speakers.
        layouts = [*map(in_corpus, layouts, homes)]
    if layouts:
        *layouts, files = _each_file_once([*layouts, files])
    packed = [table for table in list_shards(shards, strict) if not _is_unpacked(table, paths)]
    table = join([*layouts, _with_speakers(files, root, speaker_tables, strict), *packed])
    return table if len(table) else _without_audio(root, others, strict)


def _with_speakers(files: pa.Table, root: str, tables: dict[str, str], strict: bool) -> pa.Table:
    """Of the corpora that are known by the names of their files."""

    def find(name: str) -> str | None:
        return tables.get(name) or _above(root, name)

    if timit.is_timit(files) and (found := find(timit.SPEAKER_TABLE)):
        files = timit.label_timit(files, found, strict)
    if nisp.is_nisp(files) and (found := find(nisp.SPEAKER_TABLE)):
        files = nisp.label_nisp(files, found, strict)
    if librispeech.is_librispeech(files):
        found = find(librispeech.SPEAKER_TABLE)
        files = librispeech.label_librispeech(files, read_text(found) if found else "")
    if voxceleb.is_voxceleb(files):
        both = [*filter(None, map(find, voxceleb.SPEAKER_TABLES))]
        files = voxceleb.label_voxceleb(files, both, strict)
    return timit.without_copies(files)


def _is_unpacked(shard: pa.Table, files: pa.Array) -> bool:
    """Whether it is a zip archive whose members all lie beside it, or in a folder of its name."""
    if not len(shard) or not (path := shard["path"][0].as_py()).lower().endswith(".zip"):
        return False
    for folder in (os.path.dirname(path), path[: -len(".zip")]):
        places = pc.binary_join_element_wise(os.path.join(folder, ""), shard["id"], "")
        if pc.all(pc.is_in(places, files)).as_py():
            log.info("%s is passed over, since its recordings are unpacked beside it.", path)
            return True
    return False


def _without_audio(root: str, files: list[str], strict: bool) -> pa.Table:
    """lhotse keeps its manifests in a folder of their own."""
    if manifests := lhotse.fullest(files):
        return join([read_listed(path, strict) for path in manifests])
    forms = (
        f"{printable(path)} is {form}"
        for path in files
        if not is_table(path) and (form := unread_form(path))
    )
    hint = next(forms, "audio files are known by a suffix such as .wav")
    raise UsageError(f"found no recordings in {printable(root)} ({hint})")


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
    folder = root if is_url(root) else os.path.realpath(root)
    for _ in range(LEVELS_ABOVE):
        if store_of(folder := os.path.dirname(folder)) != store_of(root):
            break
        for place in (name, name.upper(), f"doc/{name}", f"doc/{name}".upper()):
            with suppress(AudioError):  # A store may allow no look outside the folder.
                if kind_of(path := os.path.join(folder, place)) == "file":
                    return path
    return None
