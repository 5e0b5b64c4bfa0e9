"""How fast the host could feed one GPU: files to table, with no analysis between them."""

import os
import threading
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import numpy as np
import pyarrow as pa
import torch
from torch import Tensor

from gpuprof.benchmarks.timing import LEAST_RUNS, Rate
from gpuprof.conf.run import RunSettings
from gpuprof.corpus.read import read_recordings
from gpuprof.dsp.batch import GUARD, pack
from gpuprof.dsp.device import CPU, is_gpu
from gpuprof.engine.analysis import Analysed, Hints
from gpuprof.engine.outcome import Outcome
from gpuprof.engine.products import Product
from gpuprof.engine.resume import write
from gpuprof.engine.tabulation import Tabulation
from gpuprof.hearing.quality import Assessment
from gpuprof.units import SAMPLE_RATE, Seconds

CLIP: Seconds = 4.0
POLL_SECONDS = 0.01
THREAD_CLOCK = 6
"""Linux numbers the CPU clock of a thread by its id and these three bits."""
NO_GPU = torch.device("meta")
"""Takes the calls that a GPU would, and does no arithmetic."""


class StandIn(Product):
    """Packs each batch on its device, then gives every recording the values of one clip."""

    def __init__(self, product: Product, clip: np.ndarray) -> None:
        super().__init__(None, RunSettings())
        self.row = product.analyse([torch.from_numpy(clip)], CPU).values
        self.widths, self._tabulate = product.widths, product.tabulate

    def analyse(
        self, waveforms: list[Tensor | None], device: torch.device, hints: Hints = ()
    ) -> Analysed:
        given = [waveform for waveform in waveforms if waveform is not None]
        count = len(given)
        pack(given, np.full(count, GUARD), device)
        if is_gpu(device):
            torch.cuda.current_stream().synchronize()
        ones = np.ones(count)
        assessment = Assessment(["ok"] * count, [None] * count, CLIP * ones, [()] * count, ones)
        values = {name: v.repeat_interleave(len(waveforms), 0) for name, v in self.row.items()}
        return Analysed(assessment, values, None)

    def identity(self) -> Sequence[object]:
        return ()

    def tabulate(self, outcome: Outcome, recordings: pa.Table) -> pa.Table:
        return self._tabulate(outcome, recordings)


def clips_of_one_length(clips: Sequence[np.ndarray]) -> list[np.ndarray]:
    return [np.resize(clip, int(CLIP * SAMPLE_RATE)) for clip in clips]


def host_rates(
    product: StandIn, corpus: Path, length: Seconds, device: torch.device, settings: RunSettings
) -> tuple[Rate, Rate]:
    """Audio for each CPU second of this process's busiest thread, and of all its threads.

    Decoders are other processes, and do not count: more cores give more of them.
    """
    settings = replace(settings, overwrite=True, shard=None, pool=None, engine="local")

    def files_to_table() -> None:
        tabulation = Tabulation(product, read_recordings([corpus]), settings)
        tabulation.run.device = device if is_gpu(device) else NO_GPU
        write(tabulation, corpus.with_suffix(".parquet"))

    runs = [thread_seconds(files_to_table) for _ in range(1 + LEAST_RUNS)][1:]
    return Rate.of(length, [*map(max, runs)]), Rate.of(length, [*map(sum, runs)])


def thread_seconds(call: Callable[[], object]) -> list[Seconds]:
    """The CPU time, in user code and the kernel, that each thread of this process spent on it."""
    before, latest, done = _thread_clocks(), dict[int, Seconds](), threading.Event()

    def watch() -> None:  # A thread's clock ends with it.
        while not done.wait(POLL_SECONDS):
            latest.update(_thread_clocks())

    watcher = threading.Thread(target=watch)
    watcher.start()
    try:
        call()
    finally:
        done.set()
        watcher.join()
    latest.update(_thread_clocks())
    latest.pop(watcher.native_id or 0, None)
    return [seconds - before.get(thread, 0) for thread, seconds in latest.items()]


def _thread_clocks() -> dict[int, Seconds]:
    clocks = {}
    for thread in map(int, os.listdir("/proc/self/task")):
        with suppress(OSError):
            clocks[thread] = time.clock_gettime(~thread << 3 | THREAD_CLOCK)
    return clocks
