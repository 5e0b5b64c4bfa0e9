"""The work of one device: processes decode ahead, threads analyse, and results come in order."""

from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator
from concurrent.futures import Future, wait
from dataclasses import dataclass
from typing import Self

import numpy as np
import pyarrow as pa
import torch

from gpuprof.audio.pool import DecoderPool
from gpuprof.audio.process import Reading
from gpuprof.audio.transfer import pinned_bytes
from gpuprof.audio.waveform import Audio
from gpuprof.corpus.read import sources
from gpuprof.dsp.batch import Batch
from gpuprof.dsp.device import CPU, is_gpu
from gpuprof.engine.analysis import Analysis
from gpuprof.engine.devices.memory import STREAMS_PER_GPU, batch_seconds, longest_recording
from gpuprof.engine.outcome import Outcome
from gpuprof.engine.workers.step import Pack, Step, Transform, seconds_of
from gpuprof.engine.workers.threads import lasting_threads
from gpuprof.kernels.threads import torch_threads
from gpuprof.processes import plain_bytes
from gpuprof.units import Seconds

LONG_SECONDS = 600.0
"""On the CPU a longer pack runs alone on all cores, so that memory holds only one."""


@dataclass
class Work:
    """What a run asks of every worker.

    Attributes:
        name: of this run alone.
        folder: where relative paths start.
    """

    analysis: Analysis
    transform: Transform | None
    batch_seconds: Seconds | None
    name: str
    folder: str


@dataclass
class Share:
    """Some rows of a run: their numbers, and their recordings."""

    rows: np.ndarray
    recordings: pa.Table


class Worker:
    """The same in the calling process, in a GPU's own process and on Ray. Threads may share it.

    Its decoders last until it is closed.
    """

    def __init__(self, device: torch.device, cores: int) -> None:
        self.device, self.cores = device, cores
        self.threads = cores if device == CPU else STREAMS_PER_GPU
        self._decoders: list[DecoderPool] = []

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        while self._decoders:
            self._decoders.pop().close()

    def prepare(self, work: Work) -> tuple[Step, Reading]:
        """Puts the module on the device."""
        analysis = work.analysis.on(self.device)
        budget = work.batch_seconds or batch_seconds(analysis, self.device)
        reading = Reading(work.name, work.folder, longest_recording())
        return Step(analysis, self.device, budget, work.transform), reading

    def decode(self, share: Share, reading: Reading) -> Generator[Audio, None, None]:
        if not self._decoders:
            # On a CPU, decoding is the lesser half of the work.
            size = -(-self.cores // 2) if self.device == CPU else self.cores
            allocate = pinned_bytes if is_gpu(self.device) else plain_bytes
            self._decoders.append(DecoderPool(size, allocate))
        yield from self._decoders[0].map(sources(share.recordings), reading)

    def outcomes(self, step: Step, rows: np.ndarray, audio: Iterable[Audio]) -> Iterator[Outcome]:
        return self._map(step, step, rows, audio)

    def batches(self, step: Step, rows: np.ndarray, audio: Iterable[Audio]) -> Iterator[Batch]:
        """A GPU's are made on the caller's stream, where they will be used."""
        if self.device == CPU:
            found = self._map(step.batch, step, rows, audio)
        else:
            found = map(step.batch, _packs(rows, audio, step))
        return (batch for batch in found if batch is not None)

    def _map[Result](
        self, work: Callable[[Pack], Result], step: Step, rows: np.ndarray, audio: Iterable[Audio]
    ) -> Iterator[Result]:
        """A bounded amount of audio is queued ahead of the threads."""
        most_packs = 2 * self.threads
        most_seconds = max(2 * LONG_SECONDS, most_packs * step.budget)
        running: deque[tuple[Future[Result], Seconds]] = deque()

        def finished(packs_left: int, seconds_left: Seconds) -> Iterator[Result]:
            while running and (
                running[0][0].done()
                or len(running) > packs_left
                or sum(seconds for _, seconds in running) > seconds_left
            ):
                yield running.popleft()[0].result()

        try:
            for pack in _packs(rows, audio, step):
                seconds = sum(map(seconds_of, pack.audio))
                is_long = seconds > max(LONG_SECONDS, 2 * step.budget)
                if self.device == CPU and (is_long or len(pack.rows) == len(rows)):
                    yield from finished(0, 0)
                    with torch_threads(self.cores):
                        result = work(pack)
                    yield result
                    del result
                else:
                    threads = lasting_threads(self.device, self.threads)
                    running.append((threads.submit(work, pack), seconds))
                del pack
                yield from finished(most_packs - 1, most_seconds)
            yield from finished(0, 0)
        finally:
            wait([future for future, _ in running if not future.cancel()])


def _packs(rows: np.ndarray, decoded: Iterable[Audio], step: Step) -> Iterator[Pack]:
    """Fills packs to the budget, and holds on to no recording once its pack is out."""
    waiting: list[Audio] = []
    first, seconds = 0, 0.0

    def take() -> Pack:
        nonlocal first, seconds, waiting
        pack = Pack(rows[first : first + len(waiting)], waiting)
        first, seconds, waiting = first + len(waiting), 0.0, []
        return pack

    for audio in decoded:
        length = seconds_of(audio)
        if waiting and length > step.budget:
            yield take()
        waiting.append(audio)
        seconds += length
        del audio
        if seconds >= step.budget:
            yield take()
    if waiting:
        yield take()
