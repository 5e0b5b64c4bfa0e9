"""Tar shards. As in WebDataset, `a.json` may hold the labels of `a.flac`."""

import os
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from gpuprof.audio.archive import Archive
from gpuprof.audio.decode import open_file
from gpuprof.audio.names import is_audio, is_hidden, printable
from gpuprof.corpus.columns import recordings
from gpuprof.corpus.labels import read_labels
from gpuprof.corpus.sheets.formats import NUMBERS_AS_TEXT, from_records
from gpuprof.errors import AudioError

MAX_LABEL_BYTES = 1 << 20


def list_shards(paths: Sequence[str], strict: bool) -> list[pa.Table]:
    with ThreadPoolExecutor(os.cpu_count()) as pool:  # Decompression runs outside the GIL.
        return list(pool.map(lambda path: _read_shard(path, strict), paths))


def _read_shard(path: str, strict: bool) -> pa.Table:
    """A row for each audio member, and one for the rest of a shard that breaks off."""
    name = printable(path)
    members: list[str | None] = []
    stems: list[str] = []
    records: dict[str, Any] = {}
    problem = None
    try:
        with open_file(path) as file:
            archive = Archive(file)
            for member, entry in archive.advance():
                if any(is_hidden(part) for part in entry.name.split("/") if part.strip(".")):
                    continue
                stem, suffix = os.path.splitext(entry.name)
                if is_audio(suffix):
                    members.append(member)
                    stems.append(stem)
                elif suffix == ".json" and entry.size <= MAX_LABEL_BYTES:
                    with suppress(ValueError, RecursionError):  # Not every JSON file is labels.
                        text = archive.read(member).getvalue().decode("utf-8-sig")
                        records[stem] = NUMBERS_AS_TEXT.decode(text)
    except AudioError as error:
        problem = str(error)
        members.append(None)
    columns = {
        "id": [member.removeprefix("./") if member else name for member in members],
        "path": [name] * len(members),
        "member": members,
        "problem": [None if member else problem for member in members],
    }
    labelled = [(row, records.get(stem)) for row, stem in enumerate(stems, 1)]
    sheet = from_records(name, (pair for pair in labelled if isinstance(pair[1], dict)))
    found = pc.index_in(pa.array(range(1, len(members) + 1), pa.int64()), pa.array(sheet.rows))
    labels = read_labels(sheet, strict)
    return recordings(columns | {label: values.take(found) for label, values in labels.items()})
