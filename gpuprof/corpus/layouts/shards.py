"""Tar and zip archives. As in WebDataset, `a.json` may hold the labels of `a.flac`."""

import logging
import os
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from typing import Any

import pyarrow as pa

from gpuprof.audio.containers.opening import open_archive
from gpuprof.audio.storage.access import open_file
from gpuprof.audio.storage.names import is_archive, is_audio, is_hidden, is_parquet, printable
from gpuprof.corpus.columns import recordings
from gpuprof.corpus.labels import labels_by_row
from gpuprof.corpus.layouts import librispeech, voxceleb
from gpuprof.corpus.layouts.hugging_face import SHARD_NAME, holds_audio, read_parquet_audio
from gpuprof.corpus.sheets.formats import NUMBERS_AS_TEXT, from_records
from gpuprof.errors import AudioError, UsageError

log = logging.getLogger(__name__)

MAX_LABEL_BYTES = 1 << 20
NESTED = "unsupported: an archive inside an archive: unpack the outer one"


def list_shards(paths: Sequence[str], strict: bool) -> list[pa.Table]:
    """Of archives and Parquet files. One of those that holds no audio has no rows."""

    def read(path: str) -> pa.Table:
        return (_read_parquet if is_parquet(path) else _read_archive)(path, strict)

    with ThreadPoolExecutor(os.cpu_count()) as pool:  # Decompression runs outside the GIL.
        return list(pool.map(read, paths))


def _read_parquet(path: str, strict: bool) -> pa.Table:
    """A damaged one may be any table, so it gets a row only if it is named as a shard."""
    try:
        is_shard = holds_audio(path)
    except UsageError as error:
        if SHARD_NAME.search(name := printable(path)):
            return recordings({"id": [name], "path": [name], "problem": [f"unreadable: {error}"]})
        log.warning("%s. It is passed over.", error)
        is_shard = False
    return read_parquet_audio(path, strict) if is_shard else recordings({"path": []})


def _read_archive(path: str, strict: bool) -> pa.Table:
    """A row for each audio member, and one for the rest of an archive that breaks off."""
    name = printable(path)
    members: list[str | None] = []
    problems: list[str | None] = []
    stems: list[str] = []
    records: dict[str, Any] = {}
    speaker_table = ""
    try:
        with open_file(path)[0] as file:
            archive = open_archive(path, file)
            for key, member, size in archive.members():
                if any(is_hidden(part) for part in member.split("/") if part.strip(".")):
                    continue
                stem, suffix = os.path.splitext(member)
                if is_audio(suffix) or is_archive(member):
                    members.append(key)
                    problems.append(None if is_audio(suffix) else NESTED)
                    stems.append(stem)
                elif size > MAX_LABEL_BYTES:
                    continue
                elif suffix == ".json":
                    with suppress(ValueError, RecursionError):  # Not every JSON file is labels.
                        text = archive.read(key).getvalue().decode("utf-8-sig")
                        records[stem] = NUMBERS_AS_TEXT.decode(text)
                elif os.path.basename(member).lower() == librispeech.SPEAKER_TABLE:
                    speaker_table = archive.read(key).getvalue().decode(errors="replace")
    except AudioError as error:
        members.append(None)
        problems.append(str(error))
    columns = {
        "id": [member.removeprefix("./") if member else name for member in members],
        "path": [name] * len(members),
        "member": members,
        "problem": problems,
    }
    labelled = [(row, records.get(stem)) for row, stem in enumerate(stems, 1)]
    sheet = from_records(name, (pair for pair in labelled if isinstance(pair[1], dict)))
    table = recordings(columns | labels_by_row(sheet, len(members), strict))
    return voxceleb.label_voxceleb(librispeech.label_librispeech(table, speaker_table), [], strict)
