"""Deals a run's rows out to workers in other processes, and replaces those that die."""

import logging
import threading
import time
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import replace
from queue import SimpleQueue

import cloudpickle
import numpy as np

from gpuprof.corpus.read import for_decoders
from gpuprof.dsp.device import CPU
from gpuprof.engine.outcome import Outcome
from gpuprof.engine.workers.remote import SHARES_AT_ONCE, Remote, WorkerLostError
from gpuprof.engine.workers.worker import Share, Work
from gpuprof.errors import GpuprofError

logger = logging.getLogger(__name__)

Hire = Callable[[], Remote]
"""Gives a living worker for one GPU, or for some cores."""

FIRST_ROWS, MOST_ROWS = 4, 16_384
GROWTH = 4
SHARE_SECONDS = 1.5
"""Of the clock. Nothing tells how long recordings are, so each share is sized by an earlier one."""
SHARE_BYTES = 64 << 20
ATTEMPTS = 4


def dispatch(hires: Sequence[Hire], work: Work, whole: Share) -> Iterator[Outcome]:
    """The outcomes of all rows, in order."""
    seats = SHARES_AT_ONCE * len(hires)
    recordings = for_decoders(whole.recordings)
    largest = min(MOST_ROWS, -(-len(whole.rows) // (2 * seats)))
    running: deque[Future[tuple[Outcome, float]]] = deque()
    first, size = 0, FIRST_ROWS
    crew = _Crew(hires, work)
    with ThreadPoolExecutor(seats, "dispatch") as threads:
        try:
            while running or first < len(whole.rows):
                while first < len(whole.rows) and len(running) < seats + len(hires):
                    rows = whole.rows[first : first + min(size, largest)]
                    # A slice would be pickled with the whole corpus's names.
                    own = recordings.slice(first, len(rows)).take(np.arange(len(rows)))
                    running.append(threads.submit(crew.analyse, Share(rows, own)))
                    first += len(rows)
                outcome, seconds = running[0].result()
                running.popleft()
                scale = min(GROWTH, SHARE_SECONDS / seconds, SHARE_BYTES / max(1, outcome.nbytes))
                size = max(1, int(scale * len(outcome.firsts)))
                yield outcome
        finally:
            crew.dismiss(idle=not running)


class _Crew:
    """Hands each share to the first worker with room for it."""

    def __init__(self, hires: Sequence[Hire], work: Work) -> None:
        self.name = work.name
        self.work = cloudpickle.dumps(replace(work, analysis=work.analysis.on(CPU)))
        self.free: SimpleQueue[Remote | Exception] = SimpleQueue()
        self.living: dict[Remote, Hire] = {}
        self.lock, self.dismissed = threading.Lock(), False
        for hire in hires:
            self._recruit(hire)

    def analyse(self, share: Share) -> tuple[Outcome, float]:
        """With the seconds that it took."""
        for _ in range(ATTEMPTS):
            remote, started = self._next_free(), time.monotonic()
            try:
                outcome = remote.analyse(self.name, share, None)
                outcome = outcome or remote.analyse(self.name, share, self.work)
            except WorkerLostError as error:
                ending = str(error)
                self._replace(remote, ending)
                continue
            self.free.put(remote)
            assert outcome is not None
            return outcome, time.monotonic() - started
        path = share.recordings["path"][0].as_py()
        raise GpuprofError(
            f"{ATTEMPTS} workers died ({ending}) on the {len(share.rows)} recording(s) from {path}"
        )

    def _next_free(self) -> Remote:
        while not isinstance(remote := self.free.get(), Exception):
            if remote in self.living:
                return remote
        self.free.put(remote)  # For every other thread that waits.
        raise remote

    def _replace(self, remote: Remote, ending: str, attempt: int = 1) -> None:
        with self.lock:
            hire = self.living.pop(remote, None)
        if hire is not None:
            logger.warning("A worker died (%s): starting another.", ending)
            remote.kill()
            self._recruit(hire, attempt)

    def _recruit(self, hire: Hire, attempt: int = 1) -> None:
        """A worker gets no share until it has started, which on a busy cluster may be never."""

        def start() -> None:
            try:
                with self.lock:
                    if self.dismissed:
                        return
                    self.living[remote := hire()] = hire
                remote.start()
            except WorkerLostError as error:
                if attempt < ATTEMPTS:
                    self._replace(remote, str(error), attempt + 1)
                else:
                    self.free.put(GpuprofError(f"a worker does not start: {error}"))
            except Exception as error:
                self.free.put(error)
            else:
                for _ in range(SHARES_AT_ONCE):
                    self.free.put(remote)

        threading.Thread(target=start, name="recruit", daemon=True).start()

    def dismiss(self, idle: bool) -> None:
        with self.lock:
            self.dismissed, remotes, self.living = True, self.living, {}
        self.free.put(GpuprofError("the run has stopped"))
        for remote in remotes:
            remote.release() if idle else remote.kill()
