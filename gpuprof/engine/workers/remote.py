"""A worker in another process, as that process holds it and as a run sees it."""

import pickle
import threading
from contextlib import closing
from functools import cached_property
from typing import Protocol

from gpuprof.audio.process import Reading
from gpuprof.engine.devices.choice import resolve_device
from gpuprof.engine.outcome import Outcome, concatenate
from gpuprof.engine.workers.step import Step
from gpuprof.engine.workers.worker import Share, Worker

SHARES_AT_ONCE = 2
"""While one share's last batch is analysed, the next one's first is decoded."""
RUNS_KEPT = 2


class Servant:
    """Lives in a GPU's own process or a Ray actor, with its decoders and the latest modules."""

    def __init__(self, device: str, cores: int) -> None:
        self.device, self.cores = device, cores
        self._prepared: dict[str, tuple[Step, Reading]] = {}
        self._preparing = threading.Lock()

    @cached_property
    def _worker(self) -> Worker:
        return Worker(resolve_device(self.device), self.cores)

    def start(self) -> None:
        """Raises if the device cannot be used."""
        _ = self._worker

    def analyse(self, name: str, share: Share, work: bytes | None) -> Outcome | None:
        """None if it needs the pickled `Work` of the run of this name."""
        with self._preparing:
            if name not in self._prepared:
                if work is None:
                    return None
                self._prepared = dict([*self._prepared.items()][1 - RUNS_KEPT :])
                self._prepared[name] = self._worker.prepare(pickle.loads(work))
            step, reading = self._prepared[name]
        with closing(self._worker.decode(share, reading)) as audio:
            return concatenate([*self._worker.outcomes(step, share.rows, audio)])


class WorkerLostError(Exception):
    """Its process or its node has died."""


class Remote(Protocol):
    """One life of a `Servant`. Its first two methods raise `WorkerLostError` once that is over."""

    def start(self) -> None:
        """Waits until it can work."""

    def analyse(self, name: str, share: Share, work: bytes | None) -> Outcome | None:
        """For up to `SHARES_AT_ONCE` threads."""

    def release(self) -> None:
        """The run is over, and has left it idle."""

    def kill(self) -> None: ...
