"""Spreads work that releases the GIL over the cores that torch may use in the calling thread."""

import os
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import cache

import torch

_forked = False


def _after_fork() -> None:
    """OpenMP's threads stay with the parent, and torch would wait for them for ever."""
    global _forked
    _forked = True
    torch.set_num_threads(1)


@cache
def _watch_forks() -> None:
    os.register_at_fork(after_in_child=_after_fork)


@contextmanager
def torch_threads(count: int) -> Iterator[None]:
    """Lets torch, and so every kernel, use so many cores in the calling thread."""
    _watch_forks()
    before = torch.get_num_threads()
    torch.set_num_threads(1 if _forked else count)
    try:
        yield
    finally:
        torch.set_num_threads(before)


def keep_to_one_core() -> None:
    """For a new thread. It also changes the default of later ones, which the caller must mend."""
    torch.get_num_threads()  # A thread's first use of torch would overwrite the setting.
    torch.set_num_threads(1)


@contextmanager
def single_threaded_pool(workers: int) -> Iterator[ThreadPoolExecutor]:
    """A pool in whose threads torch, and so every kernel, keeps to one core."""
    before = torch.get_num_threads()
    try:
        with ThreadPoolExecutor(workers, initializer=keep_to_one_core) as pool:
            yield pool
    finally:
        torch.set_num_threads(before)  # Also the default for threads started later.


def spread[Task](work: Callable[[Task], object], tasks: Sequence[Task], here: bool = False) -> None:
    """Runs `work` on every task, in any order.

    Args:
        here: in the calling thread alone, since others would not be on its CUDA stream.
    """
    _watch_forks()
    workers = min(torch.get_num_threads(), len(tasks))
    if here or workers <= 1:
        for task in tasks:
            work(task)
        return
    inference = torch.is_inference_mode_enabled()

    def in_callers_mode(task: Task) -> None:
        with torch.inference_mode(inference), torch.no_grad():
            work(task)

    with single_threaded_pool(workers) as pool:
        list(pool.map(in_callers_mode, tasks))
