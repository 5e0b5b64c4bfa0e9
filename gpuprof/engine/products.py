"""What `extract`, `profile` and `tracks` compute, and the table that each makes of it."""

from abc import ABC, abstractmethod
from collections.abc import Mapping

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gpuprof.conf.run import RunSettings
from gpuprof.corpus.sheets.sheet import mask
from gpuprof.engine.analysis import VOICES, Analysis
from gpuprof.engine.outcome import Outcome, named
from gpuprof.errors import UsageError
from gpuprof.features.extractor import Extractor
from gpuprof.features.tracks import FrameTracks
from gpuprof.models.model import EVIDENCE, Model
from gpuprof.output.columns import FLAG_SEPARATOR, class_names, lists, nullable, whole_numbers
from gpuprof.units import FRAME_RATE

MOSTLY_NULL = "mostly_null"


class Product(Analysis, ABC):
    """Attributes:
    widths: of the table's list columns.
    """

    widths: Mapping[str, int] = {}

    @abstractmethod
    def tabulate(self, outcome: Outcome, recordings: pa.Table) -> pa.Table:
        """The output's rows, given the outcome's own rows of the table of recordings."""


class Extraction(Product):
    """Attributes:
    columns: a name for every value, with supervectors and embeddings spread out as in a CSV.
    """

    compute: Extractor
    measures = True

    def __init__(self, extractor: Extractor, settings: RunSettings) -> None:
        super().__init__(extractor, settings)
        self.widths = {name: s.width for name, s in extractor.streams.items() if not s.columns}
        self._named: dict[str, list[str]] = {}
        taken: set[str] = set()
        for name, stream in extractor.streams.items():
            self._named[name] = [f"{name}_{c}" if c in taken else c for c in stream.columns]
            taken.update(stream.columns)

    @property
    def columns(self) -> list[str]:
        return [
            column
            for name, columns in self._named.items()
            for column in columns or (f"{name}_{index}" for index in range(self.widths[name]))
        ]

    def tabulate(self, outcome: Outcome, recordings: pa.Table) -> pa.Table:
        columns = _columns_of(named(outcome.verdicts, recordings))
        for name, names in self._named.items():
            values = outcome.values[name]
            if names:
                columns.update(zip(names, map(nullable, values.T.copy()), strict=True))
            else:
                columns[name] = lists(values)
        nulls = [np.isnan(values).mean(1) > 0.5 for values in outcome.values.values()]
        _flag(columns, MOSTLY_NULL, np.any(nulls, 0) & mask(pc.equal(columns["status"], "ok")))
        return pa.table(columns)


class Profiling(Product):
    compute: Model
    reports_voices = True

    def __init__(self, model: Model, settings: RunSettings) -> None:
        model.fetch()  # Once and now, not in every thread's first batch.
        super().__init__(model, settings)
        self.shows_evidence = bool(settings.pool)
        if taken := {VOICES, *self.cutter.columns}.intersection(model.columns):
            raise UsageError(
                f"with rows={settings.rows} the output has a column {min(taken)} of its own, "
                "and this model has a trait of that name: train it under another"
            )

    def tabulate(self, outcome: Outcome, recordings: pa.Table) -> pa.Table:
        """What the model gives as true or false is a flag."""
        columns = _columns_of(named(outcome.verdicts, recordings))
        for name in self.compute.columns:
            values, classes = outcome.values[name], self.compute.classes.get(name)
            columns[name] = class_names(values, classes) if classes else nullable(values)
        columns[VOICES] = whole_numbers(outcome.values[VOICES])
        for name, values in outcome.values.items():
            if values.dtype == bool:
                _flag(columns, name, values)
            elif self.shows_evidence and name.startswith(EVIDENCE):
                columns |= {f"{name}:{at}": pa.array(own) for at, own in enumerate(values.T)}
        return pa.table(columns)


class Tracking(Product):
    compute: FrameTracks
    measures = True

    def tabulate(self, outcome: Outcome, recordings: pa.Table) -> pa.Table:
        """A recording with no frames keeps one row, for its status."""
        assert outcome.frames is not None
        counts = np.maximum(outcome.frames, 1)
        owner = np.repeat(np.arange(len(outcome)), counts)
        position = np.arange(len(owner)) - (np.cumsum(counts) - counts)[owner]
        absent = (outcome.frames == 0)[owner]
        frame = pa.array(np.cumsum(~absent) - 1, mask=absent)
        start = recordings["start"].fill_null(0).to_numpy()[owner]
        leading = named(outcome.verdicts.select(["status", "detail"]), recordings)
        columns = _columns_of(leading.take(owner))
        columns["time"] = pa.array((start + (position + 0.5) / FRAME_RATE).round(6), mask=absent)
        columns.update({name: nullable(v).take(frame) for name, v in outcome.values.items()})
        return pa.table(columns)


def _flag(columns: dict[str, pa.Array], name: str, raised: np.ndarray) -> None:
    if raised.any():
        flags = columns["flags"].to_pylist()
        for row in np.flatnonzero(raised):
            flags[row] = FLAG_SEPARATOR.join(filter(None, [flags[row], name]))
        columns["flags"] = pa.array(flags, pa.string())


def _columns_of(table: pa.Table) -> dict[str, pa.Array]:
    return dict(zip(table.column_names, table.columns, strict=True))
