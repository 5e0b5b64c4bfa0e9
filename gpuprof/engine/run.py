"""The one driver of a module over a corpus."""

import logging
import os
import time
import uuid
from collections.abc import Callable, Generator, Iterator
from contextlib import closing
from dataclasses import dataclass
from functools import cache

import numpy as np
import pyarrow as pa
import torch

from gpuprof.audio.waveform import Audio, load_each
from gpuprof.conf.run import RunSettings
from gpuprof.corpus.read import sources
from gpuprof.dsp.batch import Batch
from gpuprof.engine.analysis import Analysis
from gpuprof.engine.devices.choice import resolve_device, resolve_devices
from gpuprof.engine.devices.memory import longest_recording
from gpuprof.engine.outcome import Outcome, named
from gpuprof.engine.workers.cluster import cluster_workers, on_cluster
from gpuprof.engine.workers.dispatch import Hire, dispatch
from gpuprof.engine.workers.node import node_workers
from gpuprof.engine.workers.step import Transform
from gpuprof.engine.workers.worker import Share, Work, Worker
from gpuprof.errors import UsageError
from gpuprof.output.progress import progress

logger = logging.getLogger(__name__)

AudioOf = Callable[[pa.Table], Iterator[Audio]]
"""Gives the audio of some recordings in the calling process."""


@dataclass
class Run:
    """Attributes:
    recordings: from `read_recordings`. A recording's place here is the number of its row.
    audio: where the recordings are in memory, and not for decoders to read.
    device: of this process, to use whatever the settings say.
    """

    analysis: Analysis
    recordings: pa.Table
    settings: RunSettings
    transform: Transform | None = None
    audio: AudioOf | None = None
    device: torch.device | None = None

    def outcomes(self, rows: np.ndarray | None = None) -> Generator[Outcome, None, None]:
        """Of these rows or of all, in order, a batch or so at a time."""
        share = self._share(rows)
        if not len(share.rows):
            return
        if hires := self._other_processes(len(share.rows)):
            yield from dispatch(hires, self._work(), share)
        else:
            yield from self._here(Worker.outcomes, share)

    def batches(self) -> Iterator[Batch]:
        """The usable recordings in order, on one device of this process."""
        return self._here(Worker.batches, self._share(None))

    def pieces(
        self, rows: np.ndarray | None, seconds: float, size: int
    ) -> Generator[list[Outcome], None, None]:
        """The `outcomes` of every so many seconds of the clock or bytes, with progress shown."""
        total = len(self.recordings)
        left = total if rows is None else len(rows)
        waiting: list[Outcome] = []
        with (
            progress("Analysing", total, total - left) as advance,
            closing(self.outcomes(rows)) as outcomes,
        ):
            last = time.monotonic()
            for outcome in outcomes:
                waiting.append(outcome)
                advance(count := len(outcome.firsts))
                left -= count
                full = sum(each.nbytes for each in waiting) >= size
                if full or not left or time.monotonic() - last >= seconds:
                    piece, waiting, last = waiting, [], time.monotonic()
                    yield piece

    def collect(self) -> tuple[pa.Table, dict[str, np.ndarray]]:
        """Every recording's names and verdict, and the values, joined without a second copy."""
        if not len(self.recordings):
            raise UsageError("there are no recordings to analyse")
        verdicts, values = [], dict[str, np.ndarray]()
        for (outcome,) in self.pieces(None, 0, 0):
            for name, block in outcome.values.items():
                if name not in values:
                    values[name] = np.empty((len(self.recordings), *block.shape[1:]), block.dtype)
                values[name][outcome.rows] = block
            verdicts.append(outcome.verdicts)
        return named(pa.concat_tables(verdicts).combine_chunks(), self.recordings), values

    def _share(self, rows: np.ndarray | None) -> Share:
        if rows is None or len(rows) == len(self.recordings):
            return Share(np.arange(len(self.recordings)), self.recordings)
        return Share(rows, self.recordings.take(rows))

    def _work(self) -> Work:
        budget = self.settings.batch_seconds
        return Work(self.analysis, self.transform, budget, uuid.uuid4().hex, os.getcwd())

    @property
    def _cores(self) -> int:
        return self.settings.workers or torch.get_num_threads()

    def _other_processes(self, rows: int) -> list[Hire]:
        """None where this process is the only worker. Arrays cost more to send than to analyse."""
        if self.audio or self.device:
            return []
        if on_cluster(self.settings):
            return cluster_workers(self.settings, rows)
        name = self.settings.device
        if self.settings.engine == "ray":
            _announce_no_cluster()
            name = "all" if name == "auto" and resolve_device(name).type == "cuda" else name
        devices = resolve_devices(name)
        return node_workers(devices, self._cores) if len(devices) > 1 else []

    def _here[Result](
        self, method: Callable[..., Iterator[Result]], share: Share
    ) -> Iterator[Result]:
        with Worker(self.device or resolve_device(self.settings.device), self._cores) as worker:
            step, reading = worker.prepare(self._work())
            if self.audio is None:
                audio: Iterator[Audio] = worker.decode(share, reading)
            else:
                audio = self.audio(share.recordings)
            yield from method(worker, step, share.rows, audio)


def decode_here(recordings: pa.Table) -> Iterator[Audio]:
    """An `AudioOf` for a lone clip, where starting a decoder would be most of the job."""
    return load_each(sources(recordings), longest_recording())


@cache
def _announce_no_cluster() -> None:
    logger.warning("RAY_ADDRESS is not set, so engine=ray runs on this machine's own engine.")
