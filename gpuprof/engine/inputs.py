"""Paths, arrays and tensors to a table of recordings."""

import os
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import torch

from gpuprof.audio.arrays import from_arrays
from gpuprof.audio.waveform import Audio
from gpuprof.corpus.read import read_recordings
from gpuprof.errors import AudioError, UsageError
from gpuprof.units import SAMPLE_RATE


@dataclass
class Inputs:
    """Either `paths`, or `arrays` with the sample rate of each."""

    paths: list[str]
    arrays: list[tuple[Any, int]]

    @classmethod
    def of(cls, inputs: Any, sample_rate: int | None = None) -> "Inputs":
        """From one path, array, tensor or (array, rate) pair, or from several."""
        if _is_path(inputs) or _is_array(inputs) or _is_pair(inputs):
            inputs = [inputs]
        if isinstance(inputs, Mapping) or hasattr(inputs, "columns"):
            raise UsageError("pass a table's column of paths, or save the table as a manifest")
        items = list(inputs) if isinstance(inputs, Iterable) else [inputs]
        if not items:
            raise UsageError("there are no inputs")
        if all(map(_is_path, items)):
            return cls([os.fsdecode(item) for item in items], [])
        for item in items:
            if not (_is_array(item) or _is_pair(item)):
                raise UsageError(
                    "inputs must be all paths, or all arrays, tensors or (array, rate) pairs; "
                    f"one is a {type(item).__name__}"
                )
        if sample_rate is None and not all(map(_is_pair, items)):
            raise UsageError("arrays and tensors need sample_rate=")
        pairs: list[Any] = [item if _is_pair(item) else (item, sample_rate) for item in items]
        return cls([], pairs)

    def recordings(self, labels: str | None = None) -> pa.Table:
        """Arrays have their position for an id, and no path."""
        if self.paths:
            return read_recordings(self.paths, labels, strict=False)
        if labels is not None:
            raise UsageError("labels= matches files by name, and arrays have none")
        count = len(self.arrays)
        texts = ("path", "member", "speaker", "corpus", "problem")
        return pa.table(
            {"id": pa.array(map(str, range(count)), pa.string())}
            | dict.fromkeys(texts, pa.nulls(count, pa.string()))
            | dict.fromkeys(("start", "end"), pa.nulls(count, pa.float64()))
        )

    def audio(self, recordings: pa.Table) -> Iterator[Audio]:
        """The arrays of these rows."""
        return from_arrays(self.arrays[int(position)] for position in recordings["id"].to_pylist())

    def as_manifest(self, labels: Any, folder: Path) -> Path:
        """Writes a corpus for training, which reads its audio more than once.

        Args:
            labels: a data frame, or a dict of columns, with one row for each input.
        """
        import pandas as pd
        import soundfile

        table = pd.DataFrame(labels)
        if len(table) != len(self.paths or self.arrays):
            raise UsageError(f"{len(self.paths or self.arrays)} inputs have {len(table)} labels")
        paths = [os.path.abspath(path) for path in self.paths]
        for position, audio in enumerate(self.audio(self.recordings()) if self.arrays else ()):
            paths.append(str(folder / f"{position}.wav"))
            # An empty file makes an unusable array a skipped row, as an unusable file is.
            samples: Any = [] if isinstance(audio, AudioError) else audio.waveform().numpy()
            soundfile.write(paths[-1], samples, SAMPLE_RATE, "FLOAT")
        manifest = folder / "labels.csv"
        table.assign(path=paths).to_csv(manifest, index=False)
        return manifest


def _is_path(item: Any) -> bool:
    return isinstance(item, str | os.PathLike)


def _is_array(item: Any) -> bool:
    return torch.is_tensor(item) or (isinstance(item, np.ndarray) and item.dtype.kind not in "OU")


def _is_pair(item: Any) -> bool:
    """What `soundfile.read` and `torchaudio.load` return."""
    is_two = isinstance(item, tuple) and len(item) == 2
    return is_two and _is_array(item[0]) and isinstance(item[1], int | float | np.number)
