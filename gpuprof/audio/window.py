"""Puts results from several threads back in order, and bounds how much of them waits."""

import threading
from collections import Counter
from typing import Self


class ClosedError(Exception):
    """Nobody wants the results any more."""


class Window[Value]:
    """An iterator over values 0, 1, 2 and so on, which producers `put` in any order.

    Producers `reserve` room first, and wait while there is none. The value that the consumer is
    waiting for may take any room, so there is always progress.
    """

    def __init__(self, room: int) -> None:
        self.room = room
        self.held = 0
        self.sizes: Counter[int] = Counter()
        self.values: dict[int, Value] = {}
        self.next = 0
        self.awaited: int | None = None
        self.end: int | None = None
        self.closed = False
        self.error: BaseException | None = None
        self.lock = threading.RLock()
        self.for_consumer = threading.Condition(self.lock)
        self.for_producers = threading.Condition(self.lock)

    def reserve(self, index: int, size: int) -> None:
        with self.lock:
            while not (self.closed or index == self.awaited or self.held + size <= self.room):
                self.for_producers.wait()
            if self.closed:
                raise ClosedError
            self.held += size
            self.sizes[index] += size

    def put(self, index: int, value: Value) -> None:
        with self.lock:
            self.values[index] = value
            if index == self.awaited:
                self.for_consumer.notify()

    def end_at(self, count: int) -> None:
        with self.lock:
            self.end = count
            self.for_consumer.notify()

    def close(self, error: BaseException | None = None) -> None:
        """Releases everyone who waits. The consumer gets `error`."""
        with self.lock:
            self.closed, self.error = True, self.error or error
            self.for_consumer.notify()
            self.for_producers.notify_all()

    def __iter__(self) -> Self:
        return self

    def __next__(self) -> Value:
        with self.lock:
            index = self.awaited = self.next
            while index not in self.values:
                if index == self.end:
                    raise StopIteration
                if self.closed:
                    raise self.error or ClosedError
                self.for_producers.notify_all()
                self.for_consumer.wait()
            self.next += 1
            self.held -= self.sizes.pop(index, 0)
            if self.held <= self.room // 2:  # Waking them for every value would cost more.
                self.for_producers.notify_all()
            return self.values.pop(index)
