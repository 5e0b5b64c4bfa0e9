"""A process for each GPU of this node, kept for the life of the one that started it."""

import atexit
import os
import threading
import traceback
from collections.abc import Sequence
from contextlib import suppress
from functools import partial
from queue import SimpleQueue
from typing import Any

import torch

from gpuprof.engine.outcome import Outcome
from gpuprof.engine.workers.dispatch import Hire
from gpuprof.engine.workers.remote import SHARES_AT_ONCE, Servant, WorkerLostError
from gpuprof.engine.workers.worker import Share
from gpuprof.errors import GpuprofError
from gpuprof.processes import LOST, Child, Link, links_to_parent

ENTRY = "from gpuprof.engine.workers.node import serve; serve({device!r}, {cores})"

_processes: dict[int, "_Process"] = {}
os.register_at_fork(after_in_child=_processes.clear)


def node_workers(devices: Sequence[torch.device], cores: int) -> list[Hire]:
    """They share the cores evenly."""
    each = max(1, cores // len(devices))
    return [partial(_hire, place, str(device), each) for place, device in enumerate(devices)]


def _hire(place: int, device: str, cores: int) -> "_Process":
    kept = _processes.get(place)
    if (
        kept is None
        or kept.settings != (device, cores)
        or kept.killed
        or kept.process.poll() is not None
    ):
        if kept is not None:
            kept.close()
        _processes[place] = _Process(device, cores)
    return _processes[place]


@atexit.register
def close_workers() -> None:
    while _processes:
        _processes.popitem()[1].close()


class _Process(Child):
    """A `Remote`."""

    def __init__(self, device: str, cores: int) -> None:
        environment = {**os.environ, "OMP_NUM_THREADS": str(cores)}
        super().__init__(ENTRY.format(device=device, cores=cores), environment, SHARES_AT_ONCE)
        self.settings = device, cores
        self._free: SimpleQueue[Link] = SimpleQueue()
        for link in self.links:
            self._free.put(link)

    def start(self) -> None:
        self._call("start")

    def analyse(self, name: str, share: Share, work: bytes | None) -> Outcome | None:
        return self._call("analyse", name, share, work)

    def release(self) -> None:
        """It stays, for the next run."""

    def _call(self, *message: Any) -> Any:
        link = self._free.get()
        try:
            link.send(message)
            answer = link.receive()
        except (*LOST, OSError):
            raise WorkerLostError(self.ending()) from None
        finally:
            self._free.put(link)
        if isinstance(answer, Exception):
            raise answer
        return answer


def serve(device: str, cores: int) -> None:
    """Answers until the parent closes a link, or dies."""
    servant = Servant(device, cores)

    def answer(link: Link) -> None:
        try:
            with suppress(*LOST):
                while True:
                    method, *arguments = link.receive()
                    link.send(_result(getattr(servant, method), *arguments))
        finally:
            os._exit(0)

    first, *others = links_to_parent()
    for link in others:
        threading.Thread(target=answer, args=[link]).start()
    answer(first)


def _result(method: Any, *arguments: Any) -> Any:
    try:
        return method(*arguments)
    except GpuprofError as error:
        return error
    except Exception:  # Not every error survives pickling, and none keeps its traceback.
        return RuntimeError(f"a worker failed:\n{traceback.format_exc()}")
