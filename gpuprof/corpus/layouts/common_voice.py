"""Mozilla Common Voice: `validated.tsv` beside `clips/`."""

import os

import pyarrow as pa
import pyarrow.compute as pc

from gpuprof.audio.storage.access import kind_of
from gpuprof.corpus.columns import columns_of, join, recordings
from gpuprof.corpus.manifest import read_manifest
from gpuprof.corpus.sheets.formats import read_sheet
from gpuprof.corpus.sheets.sheet import Sheet
from gpuprof.corpus.walk import Listing

SPLIT_FILES = {"test.tsv": "test", "dev.tsv": "validation", "train.tsv": "train"}
"""A speaker who is in several belongs to the first."""


def is_common_voice(listing: Listing) -> bool:
    tables = {"validated.tsv", *SPLIT_FILES}
    return "clips" in listing.folders and not tables.isdisjoint(listing.files)


def read_any_manifest(sheet: Sheet, folder: str, strict: bool) -> pa.Table:
    """A manifest, which may be one of a release's tables: their paths are relative to `clips/`."""
    paths, clips = sheet.find("path"), os.path.join(folder, "clips")
    bare_names = paths and not pc.any(pc.match_substring(paths.cells, "/")).as_py()
    in_clips = bare_names and sheet.named("client_id") and kind_of(clips) == "directory"
    return read_manifest(sheet, clips if in_clips else folder, strict)


def read_common_voice(listing: Listing, strict: bool) -> pa.Table:
    """The validated clips, each in its speaker's split."""

    def read(name: str) -> pa.Table:
        return read_any_manifest(read_sheet(os.path.join(listing.path, name)), listing.path, strict)

    parts = {split: read(name) for name, split in SPLIT_FILES.items() if name in listing.files}
    table = read("validated.tsv") if "validated.tsv" in listing.files else join([*parts.values()])
    splits = table["split"]
    for split, part in parts.items():
        member = pc.or_(
            pc.is_in(table["speaker"], part["speaker"].combine_chunks(), skip_nulls=True),
            pc.is_in(table["path"], part["path"].combine_chunks()),
        )
        splits = pc.coalesce(splits, pc.if_else(member, split, None))
    return recordings(columns_of(table) | {"split": splits})
