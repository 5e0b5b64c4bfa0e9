"""The commands' messages, on stderr."""

import logging
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

_topic = ContextVar("topic", default="")


class _Messages(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        # Looked up each time, since a progress bar swaps the stream to keep lines above itself.
        sys.stderr.write(f"{_topic.get()}{self.format(record)}\n")


@contextmanager
def messages_on_stderr() -> Iterator[None]:
    """Inside another call of it, it adds nothing."""
    logger, handler = logging.getLogger("gpuprof"), _Messages()
    level = logger.level
    if not any(isinstance(other, _Messages) for other in logger.handlers):
        logger.addHandler(handler)
    logger.setLevel(logging.INFO)
    try:
        yield
    finally:
        logger.removeHandler(handler)
        logger.setLevel(level)


@contextmanager
def about(topic: str) -> Iterator[None]:
    """Starts each message of this thread with the topic, since other threads write too."""
    token = _topic.set(f"[{topic}] ")
    try:
        yield
    finally:
        _topic.reset(token)
