"""Parquet with a column of audio, as Hugging Face's `datasets` writes it."""

import os
import re
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gpuprof.audio.containers.container import REPEAT_MARK
from gpuprof.audio.storage.names import printable
from gpuprof.corpus.columns import recordings
from gpuprof.corpus.labels import labels_by_row, places
from gpuprof.corpus.manifest import resolve
from gpuprof.corpus.sheets.arrow import from_parquet, parquet_file
from gpuprof.corpus.sheets.cells import split_named
from gpuprof.corpus.sheets.sheet import Sheet, hide_secrets
from gpuprof.errors import UsageError

SHARD_NAME = re.compile(r"(?:([^/]+)/\d+|([^/]+)-\d+-of-\d+[^/]*)\.\w+$")
"""As in `train/0000.parquet` and `train-00000-of-00002.parquet`."""


def holds_audio(path: str) -> bool:
    """Also where the audio is lists of numbers, so that reading it says so."""
    from gpuprof.audio.containers.parquet import audio_columns

    with parquet_file(path) as file:
        return bool(audio_columns(file.schema_arrow)) or _has_samples(file.schema_arrow)


def _has_samples(schema: pa.Schema) -> bool:
    kind = schema.field("audio").type if "audio" in schema.names else pa.null()
    return pa.types.is_nested(kind) and "path" not in schema.names


def read_parquet_audio(path: str, strict: bool) -> pa.Table:
    """Its other columns are labels. Times among them say where a clip is from, and cut nothing."""
    from gpuprof.audio.containers.parquet import audio_columns

    name = printable(path)
    with parquet_file(path) as file:
        columns, count = audio_columns(file.schema_arrow), file.metadata.num_rows
        if len(columns) > 1:
            raise UsageError(f"{name} has bytes in {' and '.join(columns)}: name one of them audio")
        if not columns:
            raise UsageError(
                f"{name} holds its audio as lists of samples, which is not read here: cast the "
                "column to datasets.Audio and save it again, or pass the dataset in Python"
            )
        sheet, names = from_parquet(name, file), _file_names(file, columns[0])
        beside = pc.and_(pa.array(~_embedded(file, columns[0]), pa.bool_()), names.is_valid())
    rows = pa.array(np.arange(count)).cast(pa.string())
    short = pc.replace_substring_regex(names.fill_null(""), r"^.*[/\\]", "")
    numbered = pc.binary_join_element_wise(os.path.basename(name), rows, REPEAT_MARK)
    found = {
        "id": pc.coalesce(given_ids(sheet, count), names, numbered),
        "path": pc.if_else(beside, resolve(names.fill_null(""), os.path.dirname(path)), name),
        "member": pc.if_else(beside, None, pc.binary_join_element_wise(short, rows, REPEAT_MARK)),
    }
    shard = SHARD_NAME.search(path)
    side = shard and split_named(shard[1] or shard[2])
    return recordings(found | {"split": [side] * count} | labels_by_row(sheet, count, strict))


def given_ids(sheet: Sheet, count: int) -> pa.Array:
    column = sheet.find("id")
    return column.cells.take(places(sheet, count)) if column else pa.nulls(count, pa.string())


def _file_names(file: Any, column: str) -> pa.Array:
    if f"{column}.path" not in (leaf.path for leaf in file.schema):
        return pa.nulls(file.metadata.num_rows, pa.string())
    names = file.read([f"{column}.path"], use_threads=False).flatten()[0].cast(pa.string())
    return hide_secrets(names.combine_chunks())


def _embedded(file: Any, column: str) -> np.ndarray:
    """Which rows hold their bytes. A row group is read only if its statistics leave that open."""
    from gpuprof.audio.containers.parquet import contents

    leaf = next(i for i, each in enumerate(file.schema) if each.path in (column, f"{column}.bytes"))
    found = [np.zeros(0, bool)]
    for number in range(file.num_row_groups):
        group = file.metadata.row_group(number)
        facts = group.column(leaf).statistics
        if facts is not None and facts.has_null_count and facts.null_count == 0:
            found.append(np.ones(group.num_rows, bool))
        else:
            found += (np.array(part.is_valid()) for part in contents(file, column, number))
    return np.concatenate(found)
