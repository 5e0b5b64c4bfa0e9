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
from gpuprof.conf.run import RunSettings
from gpuprof.corpus.choosing import with_kept
from gpuprof.corpus.columns import KEPT, columns_of, recordings
from gpuprof.corpus.read import Corpus, read_as_set
from gpuprof.corpus.segments import LABEL
from gpuprof.corpus.sheets.formats import from_frame
from gpuprof.corpus.sheets.sheet import Sheet
from gpuprof.errors import AudioError, UsageError
from gpuprof.units import SAMPLE_RATE


@dataclass
class Inputs:
    """Either `paths`, `arrays` with the sample rate of each, or the `sheet` of a data frame."""

    paths: list[str]
    arrays: list[tuple[Any, int]]
    sheet: Sheet | None = None

    @classmethod
    def of(cls, inputs: Any, sample_rate: int | None = None) -> "Inputs":
        """From one path, array, tensor or (array, rate) pair, several of them, or a data frame."""
        if _is_array(inputs) and inputs.ndim == 2 and 2 < len(inputs) < inputs.shape[1]:
            raise UsageError(
                f"an array of shape {tuple(inputs.shape)} may be {len(inputs)} recordings or one "
                "with as many channels: pass list(array) for a batch, or [array] for channels"
            )
        if _is_path(inputs) or _is_array(inputs) or _is_pair(inputs):
            inputs = [inputs]
        if hasattr(inputs, "iloc") and hasattr(inputs, "columns"):
            return cls([], [], from_frame(inputs))
        if isinstance(inputs, Mapping) or hasattr(inputs, "columns"):
            raise UsageError("pass a table as a pandas data frame, or its column of paths")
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

    @property
    def corpus(self) -> Corpus:
        if self.arrays:
            raise UsageError(
                "arrays have no labels or files: pass paths, a manifest or a data frame"
            )
        return self.paths if self.sheet is None else self.sheet

    def recordings(self, settings: RunSettings) -> pa.Table:
        """With the columns to keep. Arrays have their position for an id, and no path."""
        if not self.arrays:
            table = read_as_set(self.corpus, settings, strict=False)
        elif settings.labels is not None or settings.segments:
            raise UsageError("labels= and segments= match files by name, and arrays have none")
        else:
            names = [*map(str, range(len(self.arrays)))]
            table = recordings({"id": names, "path": [None] * len(names)})
        kept = with_kept(table, settings.keep)
        if settings.segments and LABEL in table.column_names:
            kept = recordings(columns_of(kept) | {KEPT + "label": table[LABEL]})
        return kept

    def audio(self, recordings: pa.Table) -> Iterator[Audio]:
        """The arrays of these rows."""
        wanted = zip(recordings["id"].to_pylist(), recordings["channel"].to_pylist(), strict=True)
        return from_arrays((*self.arrays[int(position)], channel) for position, channel in wanted)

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
        for position, audio in enumerate(from_arrays(self.arrays)):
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
