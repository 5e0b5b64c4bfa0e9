"""What a caller passes, to a table of recordings."""

import os
import shutil
import weakref
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from tempfile import mkdtemp
from typing import Any

import numpy as np
import pyarrow as pa

from gpuprof.audio.decode import Source
from gpuprof.audio.held import Held, decode_held, is_array, is_path, is_sound
from gpuprof.audio.waveform import Audio
from gpuprof.conf.run import RunSettings
from gpuprof.corpus.choosing import with_kept
from gpuprof.corpus.columns import KEPT, columns_of, recordings
from gpuprof.corpus.cuts import is_cutting
from gpuprof.corpus.labels import places
from gpuprof.corpus.layouts.rows import read_held, rows_of
from gpuprof.corpus.read import Corpus, read_as_set, sources, unique_ids
from gpuprof.corpus.segments import LABEL
from gpuprof.corpus.sheets.formats import from_frame
from gpuprof.corpus.sheets.sheet import Column, Sheet
from gpuprof.errors import AudioError, UsageError
from gpuprof.units import SAMPLE_RATE


@dataclass
class Inputs:
    """Either `paths`, or recordings that are `held` in memory, or the `sheet` of a data frame.

    Beside held recordings, a sheet has their labels.
    """

    paths: list[str]
    held: Sequence[Held]
    sheet: Sheet | None = None

    @classmethod
    def of(cls, inputs: Any, sample_rate: int | None = None) -> "Inputs":
        """From one path or recording, several of them, a data frame, or rows of `datasets`."""
        if is_array(inputs) and inputs.ndim == 2 and 2 < len(inputs) < inputs.shape[1]:
            raise UsageError(
                f"an array of shape {tuple(inputs.shape)} may be {len(inputs)} recordings or one "
                "with as many channels: pass list(array) for a batch, or [array] for channels"
            )
        if is_path(inputs) or is_array(inputs) or is_sound(inputs):
            inputs = [inputs]
        elif isinstance(inputs, Iterator):
            inputs = list(inputs)
        if (rows := rows_of(inputs)) is not None:
            return cls([], *rows)
        if hasattr(inputs, "iloc") and hasattr(inputs, "columns"):
            return cls([], [], from_frame(inputs))
        if isinstance(inputs, Mapping) or hasattr(inputs, "columns"):
            raise UsageError(
                "pass a table as a pandas data frame or its column of paths, and of a "
                "DatasetDict one split"
            )
        items = list(inputs) if isinstance(inputs, Iterable) else [inputs]
        if not items:
            raise UsageError("there are no inputs")
        if all(map(is_path, items)):
            return cls([os.fsdecode(item) for item in items], [])
        for item in items:
            if not (is_array(item) or is_sound(item)):
                raise UsageError(
                    "inputs must be all paths, or all arrays, tensors, (array, rate) pairs or "
                    f"bytes; one is a {type(item).__name__}"
                )
        if sample_rate is None and any(map(is_array, items)):
            raise UsageError("arrays and tensors need sample_rate=")
        return cls([], [(item, sample_rate) if is_array(item) else item for item in items])

    @property
    def corpus(self) -> Corpus:
        """With its labels, for what reads its audio more than once."""
        if not self.held:
            return self.paths if self.sheet is None else self.sheet
        if self.sheet is None:
            raise UsageError(
                "arrays have no labels or files: pass paths, a manifest or a data frame"
            )
        return self._as_files(self.sheet)

    def recordings(self, settings: RunSettings) -> pa.Table:
        """With the columns to keep."""
        return self.with_kept(self.labelled(settings), settings)

    def labelled(self, settings: RunSettings) -> pa.Table:
        """With every column that is given. One that is held has its position for a member."""
        if not self.held:
            return read_as_set(self.corpus, settings, strict=False)
        if settings.labels is not None or settings.segments:
            raise UsageError("labels= and segments= match files by name, and arrays have none")
        table = read_held(len(self.held), self.sheet)
        return recordings(columns_of(table) | {"id": unique_ids(table["id"])})

    @staticmethod
    def with_kept(table: pa.Table, settings: RunSettings) -> pa.Table:
        kept = with_kept(table, settings.keep)
        if settings.segments and LABEL in table.column_names:
            kept = recordings(columns_of(kept) | {KEPT + "label": table[LABEL]})
        return kept

    def audio(self, recordings: pa.Table) -> Iterator[Audio]:
        """The held recordings of these rows."""
        for source in sources(recordings):
            assert isinstance(source, Source)
            yield decode_held(self.held[int(source.member or 0)], source)

    def with_labels(self, labels: Any) -> Sheet:
        """Args:
        labels: a data frame, or a dict of columns, with one row for each input.
        """
        import pandas as pd

        table = pd.DataFrame(labels)
        if len(table) != len(self.paths or self.held):
            raise UsageError(f"{len(self.paths or self.held)} inputs have {len(table)} labels")
        if self.paths:
            return from_frame(table.assign(path=self.paths))
        return self._as_files(from_frame(table, first=1))

    def _as_files(self, labels: Sheet) -> Sheet:
        """A manifest of temporary files, which last as long as it does."""
        import soundfile

        folder, count = mkdtemp(prefix="gpuprof-"), len(self.held)
        paths = [os.path.join(folder, f"{position}.wav") for position in range(count)]
        found = places(labels, count)
        columns = [
            Column(column.header, column.cells.take(found))
            for column in labels.columns
            if column.header.lower() != "path" and not is_cutting(column.header)
        ]
        sheet = Sheet(labels.name, [Column("path", pa.array(paths)), *columns], np.arange(count))
        weakref.finalize(sheet, shutil.rmtree, folder, ignore_errors=True)
        for position, path in enumerate(paths):
            audio = decode_held(self.held[position], Source(""))
            # An empty file makes an unusable array a skipped row, as an unusable file is.
            samples: Any = [] if isinstance(audio, AudioError) else audio.waveform().numpy()
            soundfile.write(path, samples, SAMPLE_RATE, "FLOAT")
        return sheet
