"""Rows in memory that hold their audio: a `datasets.Dataset`, its rows, or a data frame of them."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gpuprof.audio.containers.parquet import USUAL_NAMES
from gpuprof.audio.held import BYTES, Held, is_sound
from gpuprof.corpus.columns import recordings
from gpuprof.corpus.labels import labels_by_row
from gpuprof.corpus.layouts.hugging_face import given_ids
from gpuprof.corpus.sheets.arrow import from_arrow, plain_columns
from gpuprof.corpus.sheets.formats import from_records
from gpuprof.corpus.sheets.sheet import Sheet
from gpuprof.errors import UsageError

NAME = "the dataset"


class Rows(NamedTuple):
    """The labels count their rows from 1."""

    audio: Sequence[Held]
    labels: Sheet


class _Cells(Sequence[Held]):
    """A dataset's audio as it is stored, read when it is asked for."""

    def __init__(self, dataset: Any) -> None:
        self.dataset = dataset

    def __len__(self) -> int:
        return len(self.dataset)

    def __getitem__(self, position: Any) -> Held:
        return self.dataset[position][0][0].as_py()


def rows_of(inputs: Any) -> Rows | None:
    """None for inputs of another kind."""
    if hasattr(inputs, "with_format") and not isinstance(inputs, Mapping):
        return _of_dataset(inputs)
    if hasattr(inputs, "iloc") and hasattr(inputs, "columns"):
        if inputs.empty or not _audio_names(inputs.iloc[0].to_dict()):
            return None
        inputs = inputs.astype(object).where(inputs.notna(), None).to_dict("records")
    rows = [inputs] if isinstance(inputs, Mapping) else inputs
    if not (isinstance(rows, list | tuple) and rows and isinstance(rows[0], Mapping)):
        return None
    if is_sound(rows[0]) or not (names := _audio_names(rows[0])):
        return None
    name = _only(names)
    plain = (
        {str(key): cell for key, cell in row.items() if isinstance(cell, str | int | float)}
        for row in rows
    )
    return Rows([row.get(name) for row in rows], from_records(NAME, enumerate(plain, 1)))


def _audio_names(row: Mapping[Any, Any]) -> list[str]:
    """Beside a `path`, bytes under an unusual name are something else, such as a checksum."""

    def is_other(name: str, cell: Any) -> bool:
        is_encoded = isinstance(cell, BYTES) or (isinstance(cell, Mapping) and "array" not in cell)
        return is_encoded and "path" in row and name.lower() not in USUAL_NAMES

    return [name for name, cell in row.items() if is_sound(cell) and not is_other(str(name), cell)]


def _of_dataset(dataset: Any) -> Rows:
    if not hasattr(dataset, "__len__"):
        raise UsageError(
            "a streamed dataset has no rows to go back to: give its files' URLs, such as "
            "hf://datasets/OWNER/NAME/data, or a list of some of its rows"
        )
    if not len(dataset):
        raise UsageError("the dataset has no rows")
    stored, schema = dataset.with_format("arrow"), dataset.features.arrow_schema
    name = _only([name for name, cell in stored[0].to_pylist()[0].items() if is_sound(cell)])
    plain = plain_columns(schema)
    labels = stored.select_columns(plain)[:] if plain else pa.table({})
    return Rows(_Cells(stored.select_columns(name)), from_arrow(NAME, labels, schema))


def _only(names: list[str]) -> str:
    if "audio" not in names and len(names) != 1:
        raise UsageError(f"the rows need one column of audio, and have {names or 'none'}")
    return "audio" if "audio" in names else names[0]


def read_held(count: int, labels: Sheet | None) -> pa.Table:
    """They have no path. Their position is their member, and their id unless they have one."""
    positions = pa.array(np.arange(count)).cast(pa.string())
    columns = {"id": positions, "path": [None] * count, "member": positions}
    if labels is not None:
        columns["id"] = pc.coalesce(given_ids(labels, count), positions)
        columns |= labels_by_row(labels, count, strict=False)
    return recordings(columns)
