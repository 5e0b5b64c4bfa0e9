"""Progress on stderr, for whoever listens to gpuprof's log at the level INFO."""

import logging
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

logger = logging.getLogger(__name__)

LOG_EVERY_SECONDS = 30


@contextmanager
def progress(description: str, total: int, done: int = 0) -> Iterator[Callable[..., None]]:
    """Yields `advance(steps=1)`: a bar on a terminal, and otherwise a log line now and then."""
    if total > 1 and logger.isEnabledFor(logging.INFO) and sys.stderr.isatty():
        with _bar(description, total, done) as advance:
            yield advance
        return
    logged = time.monotonic()

    def log(steps: int = 1) -> None:
        nonlocal done, logged
        done += steps
        if time.monotonic() - logged >= LOG_EVERY_SECONDS:
            logged = time.monotonic()
            logger.info("%s: %s of %s", description, f"{done:,}", f"{total:,}")

    yield log


@contextmanager
def _bar(description: str, total: int, done: int) -> Iterator[Callable[..., None]]:
    from rich import get_console, reconfigure
    from rich.progress import MofNCompleteColumn, Progress

    if not get_console().stderr:
        reconfigure(stderr=True)  # One console lets bars nest.
    columns = (*Progress.get_default_columns(), MofNCompleteColumn())
    with Progress(*columns, transient=True, redirect_stdout=False, refresh_per_second=4) as bar:
        task = bar.add_task(description, total=total, completed=done)
        yield lambda steps=1: bar.advance(task, steps)
