"""Features computed once: keyed on audio content, each stream's settings, and the code."""

import json
import logging
from collections import defaultdict
from collections.abc import Iterable, Sequence
from contextlib import ExitStack
from typing import Any

import numpy as np
import pyarrow as pa
import safetensors.torch

from gpuprof.conf.schema import Config
from gpuprof.dsp.precision import full_precision
from gpuprof.engine.analysis import Analysis
from gpuprof.engine.cache_store import Shelf
from gpuprof.engine.fingerprint import fingerprint, lasting, recording_keys
from gpuprof.engine.outcome import VERDICT, concatenate, named
from gpuprof.engine.run import Run
from gpuprof.engine.workers.step import Transform
from gpuprof.features.extractor import Extractor
from gpuprof.source import digest

logger = logging.getLogger(__name__)

FILE_SECONDS, FILE_BYTES = 30.0, 128 << 20
"""Rows are stored after this much work, or this many bytes."""
STATUS = "status"


def cached_collect(
    recordings: pa.Table, extractor: Extractor, config: Config, transform: Transform | None = None
) -> tuple[pa.Table, dict[str, np.ndarray]]:
    """As `Run.collect`, computing only the streams and rows that the cache lacks.

    Args:
        transform: cached only if its method `key(row)` names what it does to that row.
    """

    def run(names: Iterable[str]) -> Run:
        return Run(Analysis(extractor.only(names), config), recordings, config, transform)

    nameless = transform is not None and not hasattr(transform, "key")
    if not config.cache or not len(recordings) or nameless:
        return run(extractor.streams).collect()
    keys = contents = recording_keys(recordings)
    if name_row := getattr(transform, "key", None):
        keys = [key and digest(key, name_row(row)) for row, key in enumerate(keys)]
    statuses = _Part(_shelf(STATUS, run([]), config), keys, np.full(len(keys), None, dtype=object))
    parts = {
        name: _Part(
            _shelf(name, run([name]), config),
            keys,
            np.full((len(keys), stream.width), np.nan, dtype=np.float32),
        )
        for name, stream in sorted(extractor.streams.items())
    }
    with ExitStack() as claims:
        # In one order everywhere, so that no two jobs deadlock.
        for part in parts.values() or [statuses]:
            claims.enter_context(part.load_or_claim())
        statuses.load()
        for names, rows in _missing(parts, statuses):
            logger.info("Extracting %s from %d recordings", ", ".join(names) or STATUS, len(rows))
            for outcome in map(concatenate, run(names).pieces(rows, FILE_SECONDS, FILE_BYTES)):
                now = recording_keys(recordings.take(outcome.rows))  # A file may have changed.
                kept = lasting(outcome.verdicts) & np.array(
                    [key == contents[row] for key, row in zip(now, outcome.rows, strict=True)]
                )
                described = [json.dumps(row) for row in outcome.verdicts.to_pylist()]
                statuses.store(outcome.rows, np.array(described), kept)
                for name in names:
                    parts[name].store(outcome.rows, outcome.values[name], kept)
    verdicts = pa.Table.from_pylist([json.loads(row) for row in statuses.values], VERDICT)
    return named(verdicts, recordings), {name: parts[name].values for name in extractor.streams}


def cached_fit(extractor: Extractor, recordings: pa.Table, config: Config) -> None:
    """Trains each stream that learns from speech, or loads what it learnt from the same speech."""
    for name, stream in extractor.streams.items():
        if not hasattr(stream, "fit"):
            continue
        run = Run(Analysis(extractor.only([name]), config), recordings, config)
        if not config.cache:
            _fit(stream, run)
            continue
        shelf = _shelf(f"{name}-fit", run, config)
        key = digest(config.seed, recording_keys(recordings))
        with shelf.claim(key):
            for _, stored in shelf.read({key}):
                stream.load_state_dict(safetensors.torch.load(stored.tobytes()))
                break
            else:
                _fit(stream, run)
                state = {k: v.detach().cpu().contiguous() for k, v in stream.state_dict().items()}
                shelf.write([key], np.frombuffer(safetensors.torch.save(state), np.uint8)[None])


@full_precision()
def _fit(stream: Any, run: Run) -> None:
    logger.info("Training %s on %d recordings", stream.name, len(run.recordings))
    stream.fit(run.batches(), run.settings.seed)


def _shelf(name: str, run: Run, config: Config) -> Shelf:
    return Shelf(f"{name}-{fingerprint(run.analysis, run.transform)}", config.cache_gigabytes)


class _Part:
    """The values of one stream, or the statuses, for the rows of one call."""

    def __init__(self, shelf: Shelf, keys: Sequence[str | None], values: np.ndarray) -> None:
        self.shelf = shelf
        self.keys = keys
        self.values = values
        self.known = np.zeros(len(keys), dtype=bool)

    def _wanted(self) -> dict[str, list[int]]:
        rows = defaultdict(list)
        for row in np.flatnonzero(~self.known).tolist():
            if key := self.keys[row]:
                rows[key].append(row)
        return rows

    def load(self) -> None:
        wanted = self._wanted()
        for keys, stored in self.shelf.read(set(wanted)):
            pairs = [(row, at) for at, key in enumerate(keys) for row in wanted.pop(key, ())]
            rows, places = np.array(pairs).T
            self.values[rows] = stored[places]
            self.known[rows] = True

    def load_or_claim(self) -> ExitStack:
        """Loads what is stored. If rows are left, other jobs wait until the result is closed."""
        claim = ExitStack()
        self.load()
        if self._wanted():
            claim.enter_context(self.shelf.claim(digest(self.keys)))
            self.load()
            if not self._wanted():
                claim.close()
        return claim

    def store(self, rows: np.ndarray, values: np.ndarray, stands: np.ndarray) -> None:
        self.values[rows] = values
        kept = [
            (at, key)
            for at, row in enumerate(rows)
            if stands[at] and not self.known[row] and (key := self.keys[row])
        ]
        self.shelf.write([key for _, key in kept], values[[at for at, _ in kept]])


def _missing(parts: dict[str, _Part], statuses: _Part) -> list[tuple[list[str], np.ndarray]]:
    """Rows grouped by the streams that they lack, so that each is decoded once."""
    groups = defaultdict(list)
    complete = np.all([part.known for part in (statuses, *parts.values())], axis=0)
    for row in np.flatnonzero(~complete).tolist():
        groups[tuple(name for name, part in parts.items() if not part.known[row])].append(row)
    return [(list(names), np.array(rows)) for names, rows in groups.items()]
