"""A table to a file that survives any failure: the same call goes on from what is there."""

import json
import logging
import os
import uuid
from collections import Counter, deque
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack, closing
from dataclasses import asdict
from itertools import cycle, pairwise
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
import pyarrow as pa

from gpuprof import __version__
from gpuprof.engine.fingerprint import fingerprint
from gpuprof.engine.outcome import Outcome, concatenate
from gpuprof.engine.parts import Parts, remove_parts
from gpuprof.engine.receipts import Evidence, Receipt, survey
from gpuprof.engine.shards import shard_output
from gpuprof.engine.tabulation import Tabulation
from gpuprof.errors import GpuprofError
from gpuprof.output import rttm
from gpuprof.output.destination import Output
from gpuprof.output.joining import join, stands_alone
from gpuprof.output.tables import beyond_ascii, check_output, write_tables
from gpuprof.source import digest

logger = logging.getLogger(__name__)

FORMAT_VERSION = 1
ENCODING_THREADS = 2


def write(tabulation: Tabulation, name: str | os.PathLike[str]) -> Counter[str]:
    """Goes on from whatever an earlier run left, and returns the count by status."""
    path, settings = Path(name).expanduser(), tabulation.settings
    suffix = check_output(path, settings.rows)
    if suffix == rttm.SUFFIX:
        rttm.check_names(tabulation.corpus, settings.pool)
    # Nothing tells whether arrays are those of another run.
    identity = fingerprint(tabulation.product), settings.pool, tabulation.audio and uuid.uuid4()
    job = digest(FORMAT_VERSION, suffix, identity, tabulation.carried)[:16]
    if settings.shard is None:
        output = Output(path, settings.overwrite)
    else:
        output = shard_output(path, tabulation.corpus, job, settings)
    with output.locked():
        return _Writer(tabulation, output, suffix, job).write()


class _Writer:
    """For an output whose lock is held."""

    def __init__(self, tabulation: Tabulation, output: Output, suffix: str, job: str) -> None:
        self.tabulation, self.output, self.suffix, self.job = tabulation, output, suffix, job
        self.recordings, self.settings = tabulation.recordings, tabulation.settings

    def write(self) -> Counter[str]:
        folder, preview, sound = self.output.folder, self.tabulation.preview, None
        if note := self._earlier_note():
            then = Receipt.read(note)
            (evidence,) = survey(self.recordings, [(0, len(self.recordings), then)])
            now = Receipt.of(self.recordings, evidence)
            if now == then:
                logger.info(
                    "%s is up to date (overwrite=true computes it again).", self.output.path
                )
                remove_parts(folder, self.job)  # The first run was killed as it tidied up.
                return Counter(note["statuses"])
            sound = evidence if now.files == then.files and not self.settings.pool else None
        parts = Parts(folder, self.job, self.recordings, bool(preview or self.settings.pool))
        try:
            if sound is not None:
                logger.info("Trying the %d recording(s) that failed again.", sound.failed.sum())
                self._keep_sound_rows(parts, sound)
            self._fill(parts)
            self._publish(parts)
        except OSError as error:
            raise GpuprofError(
                f"{error}. Finished rows are kept in {folder}, and the same command goes on "
                "from them"
            ) from error
        if preview is not None:
            preview(parts.pieces())
        remove_parts(folder)
        return parts.statuses

    def _earlier_note(self) -> dict[str, Any] | None:
        """Of a finished output of this job. Only Parquet has a place for one."""
        if self.settings.overwrite or self.tabulation.preview or not self.output.path.exists():
            return None
        import pyarrow.parquet as pq

        try:
            with self.output.path.open("rb") as file:
                note = json.loads((pq.read_metadata(file).metadata or {})[b"gpuprof"])
        except (pa.ArrowInvalid, OSError, KeyError):
            return None
        is_ours = note.get("job") == self.job
        return note if is_ours and note["recordings"] == len(self.recordings) else None

    def _keep_sound_rows(self, parts: Parts, evidence: Evidence) -> None:
        """Makes parts of the finished output, less the recordings that failed."""
        wanted, first = ~evidence.failed & ~parts.done, 0
        for table, bounds in _whole_recordings(self.output.path, self.tabulation.owners):
            rows = first + np.flatnonzero(wanted[first : first + len(bounds) - 1])
            for run in (rows[start:stop] for start, stop in _consecutive(rows)):
                start, stop = bounds[run[0] - first], bounds[run[-1] + 1 - first]
                counted = np.arange(start, stop) if self.tabulation.cuts else bounds[run - first]
                statuses = Counter(table["status"].take(counted).to_pylist())
                own = Evidence(evidence.failed[run], evidence.stamps[run])
                self._commit(parts, int(run[0]), table.slice(start, stop - start), statuses, own)
            first += len(bounds) - 1

    def _fill(self, parts: Parts) -> None:
        """Threads take turns to encode and store each piece, while the run goes on."""
        pending: deque[Future[None]] = deque()
        with ExitStack() as stack:
            threads = [
                stack.enter_context(ThreadPoolExecutor(1, "encoding"))
                for _ in range(ENCODING_THREADS)
            ]
            pieces = self.tabulation.pieces(np.flatnonzero(~parts.done))
            for thread, piece in zip(cycle(threads), stack.enter_context(closing(pieces))):
                while pending and (pending[0].done() or len(pending) >= ENCODING_THREADS):
                    pending.popleft().result()
                pending.append(thread.submit(self._store, parts, piece))
                del piece
            for future in pending:
                future.result()

    def _store(self, parts: Parts, piece: list[Outcome]) -> None:
        joined = concatenate(piece)
        piece.clear()
        for outcome in (joined.slice(*run) for run in _consecutive(joined.rows)):
            statuses = Counter(outcome.verdicts["status"].to_pylist())
            evidence = Evidence.of(
                outcome.verdicts.take(outcome.firsts), outcome.stamps[outcome.firsts]
            )
            table = self.tabulation.rows_of(outcome)
            self._commit(parts, int(outcome.rows[0]), table, statuses, evidence)

    def _commit(
        self, parts: Parts, start: int, table: pa.Table, statuses: Counter[str], evidence: Evidence
    ) -> None:
        is_final = not parts.readable and stands_alone(table, self.suffix)
        parts.commit(start, table, statuses, evidence, self._encode if is_final else None)

    def _encode(self, table: pa.Table, file: BinaryIO) -> None:
        write_tables([table], file, self.suffix, False, widths=self.tabulation.product.widths)

    def _publish(self, parts: Parts) -> None:
        note = {
            "format": FORMAT_VERSION,
            "version": __version__,
            "job": self.job,
            "recordings": len(self.recordings),
            **asdict(Receipt.of(self.recordings, parts.evidence)),
            "statuses": dict(sorted(parts.statuses.items())),
        }
        texts = {"id", "path", "speaker", "corpus", "problem", *self.tabulation.carried} - {"voice"}
        unicode = beyond_ascii(self.recordings.select([*texts]))
        pieces, widths = self.tabulation.finished(parts.pieces()), self.tabulation.product.widths
        writer = join if parts.any_encoded else write_tables
        with self.output.replacing() as file:
            writer(pieces, file, self.suffix, unicode, {"gpuprof": json.dumps(note)}, widths)


def _consecutive(rows: np.ndarray) -> list[tuple[int, int]]:
    """Where each run of consecutive or repeated numbers starts and stops."""
    breaks = (np.flatnonzero(np.diff(rows) > 1) + 1).tolist()
    return [*pairwise([0, *breaks, len(rows)])] if len(rows) else []


def _whole_recordings(
    path: Path, owners: Callable[[pa.Table], np.ndarray]
) -> Iterator[tuple[pa.Table, np.ndarray]]:
    """An output's rows a group at a time, with where each recording's begin and the last's end."""
    import pyarrow.parquet as pq

    with path.open("rb") as file:
        parquet, held = pq.ParquetFile(file), list[pa.Table]()
        for group in range(parquet.num_row_groups):
            table = pa.concat_tables([*held, parquet.read_row_group(group)])
            ids = owners(table)
            bounds = np.flatnonzero(np.concatenate([[True], ids[1:] != ids[:-1], [True]]))
            if group + 1 < parquet.num_row_groups:  # The last one's frames may go on in the next.
                held, bounds = [table.slice(bounds[-2])], bounds[:-1]
            yield table.replace_schema_metadata(), bounds
