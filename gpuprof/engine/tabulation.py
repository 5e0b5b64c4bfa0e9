"""The table that a product makes of a corpus, or of one shard of it."""

import sys
from collections import Counter
from collections.abc import Callable, Generator, Iterable
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gpuprof.audio.decode import EACH_CHANNEL
from gpuprof.conf.run import RunSettings
from gpuprof.corpus.columns import KEPT, METERED
from gpuprof.engine.cuts import located, recording_ids, speakers_of_cuts
from gpuprof.engine.outcome import Outcome, concatenate
from gpuprof.engine.products import Product, Profiling
from gpuprof.engine.run import AudioOf, Run, decode_here
from gpuprof.engine.shards import select_shard
from gpuprof.errors import AudioError, UsageError
from gpuprof.output.columns import beside, carried_columns
from gpuprof.output.pooling import agreed, pool_by_speaker
from gpuprof.output.tables import write_tables

PIECE_SECONDS = 1.0
"""Of the clock. With the batches in progress, this is the work that a killed run loses."""
PIECE_BYTES = 32 << 20


@dataclass
class Tabulation:
    """Attributes:
    audio: as in a `Run`.
    preview: is shown the finished rows.
    """

    product: Product
    corpus: pa.Table
    settings: RunSettings
    audio: AudioOf | None = None
    preview: Callable[[Iterable[pa.Table]], None] | None = None

    def __post_init__(self) -> None:
        if self.settings.pool and not isinstance(self.product, Profiling):
            raise UsageError("pool=speaker is a setting of profile only")
        self.cuts = self.product.cutter.columns
        unnamed = self.corpus["speaker"].null_count == len(self.corpus)
        if self.settings.pool and unnamed and "voice" not in self.cuts:
            raise UsageError(
                "pool=speaker needs speakers: give a manifest or labels with a `speaker` column"
            )
        # By the whole corpus, so that every shard has the same columns.
        self.carried = carried_columns(self.corpus, self.cuts)
        self.kept = [name for name in self.carried if name.startswith(KEPT)]
        self.recordings = select_shard(self.corpus, self.settings)
        decoded = self.recordings
        if "channel" in self.cuts:
            each = decoded["channel"].fill_null(EACH_CHANNEL)
            decoded = decoded.set_column(decoded.column_names.index("channel"), "channel", each)
        if self.product.is_metered:
            decoded = decoded.append_column(METERED, [np.ones(len(decoded), bool)])
        self.run = Run(self.product, decoded, self.settings, audio=self.audio)

    def table(self) -> tuple[pa.Table, Counter[str]]:
        """The output in memory, and the count of recordings or cuts by status."""
        statuses = Counter[str]()
        return pa.concat_tables(self._tables(statuses)), statuses

    def print_csv(self) -> Counter[str]:
        """In bounded memory."""
        statuses, widths = Counter[str](), self.product.widths
        write_tables(self._tables(statuses), sys.stdout.buffer, ".csv", False, widths=widths)
        sys.stdout.buffer.flush()
        return statuses

    def _tables(self, statuses: Counter[str]) -> Iterable[pa.Table]:
        """The output in pieces, which are counted as they come."""
        is_lone = self.audio is None and len(self.corpus) == 1
        run = replace(self.run, audio=decode_here) if is_lone else self.run

        def counted(piece: list[Outcome]) -> pa.Table:
            outcome = concatenate(piece)
            statuses.update(outcome.verdicts["status"].to_pylist())
            return self.rows_of(outcome)

        tables: Iterable[pa.Table] = map(counted, run.pieces(None, PIECE_SECONDS, PIECE_BYTES))
        if self.preview is not None:
            self.preview(tables := [*tables])
        return self.finished(tables)

    def pieces(self, rows: np.ndarray) -> Generator[list[Outcome], None, None]:
        return self.run.pieces(rows, PIECE_SECONDS, PIECE_BYTES)

    def rows_of(self, outcome: Outcome) -> pa.Table:
        """For consecutive recordings."""
        recordings = self.recordings.slice(outcome.rows[0], len(outcome))
        if self.cuts:
            places = outcome.verdicts.select(self.cuts)
            recordings = located(recordings.take(outcome.rows - outcome.rows[0]), places)
            outcome = replace(outcome, verdicts=outcome.verdicts.drop_columns([*self.cuts]))
        table = self.product.tabulate(outcome, recordings)
        names = [n for n in self.carried if n in self.cuts or not self.settings.pool]
        if not names:
            return table
        carried = recordings.select(names)
        if outcome.frames is not None:
            carried = carried.take(
                np.repeat(np.arange(len(outcome)), np.maximum(outcome.frames, 1))
            )
        return beside(table, carried)

    def owners(self, table: pa.Table) -> np.ndarray:
        """For each row of the output, the id of its recording."""
        return (recording_ids(table) if self.cuts else table["id"]).to_numpy()

    def samples_of(self, name: str) -> np.ndarray:
        """At 16 kHz, of the recording with this id."""
        row = self.recordings.filter(pc.equal(self.recordings["id"], name))
        decoded = next((self.audio or decode_here)(row))
        if isinstance(decoded, AudioError):
            raise decoded
        return decoded.waveform().numpy()

    def finished(self, tables: Iterable[pa.Table]) -> Iterable[pa.Table]:
        """The output, given the `rows_of` every recording. Only pooling reads them."""
        if not len(self.recordings):  # More shards than rows: this one holds only the columns.
            sample = self.corpus.slice(self.corpus["speaker"].is_valid().to_numpy().argmax(), 1)
            whole = Tabulation(self.product, sample, replace(self.settings, shard=None), self.audio)
            return [whole.table()[0].slice(0, 0)]
        if self.settings.pool:
            profiles, recordings = pa.concat_tables(tables), self.recordings
            if self.cuts:
                recordings = speakers_of_cuts(profiles, recordings)
                profiles = profiles.drop_columns([*self.cuts])
            pooled = pool_by_speaker(profiles, recordings, self.product.compute.predictor)
            return [beside(pooled, agreed(recordings, self.kept))]
        return tables
