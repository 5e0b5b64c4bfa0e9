"""Child processes that answer messages. Imports little, since decoders start from here.

Unlike those of `multiprocessing`, they start without the caller's main module, also from a daemon,
and arrays arrive straight in memory that the receiver chooses.
"""

import pickle
import signal
import socket
import struct
import subprocess
import sys
from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import Any

import numpy as np

from gpuprof.units import Seconds

Allocate = Callable[[int], np.ndarray]
"""Gives so many uninitialised bytes."""

LENGTH = struct.Struct("Q")
SOCKET_BYTES = 1 << 22
LOST = (EOFError, ConnectionError)
"""What a link raises when the other side is gone."""


def plain_bytes(count: int) -> np.ndarray:
    return np.empty(count, np.uint8)


class Link:
    """One end of a connection, for one thread at a time."""

    def __init__(self, end: socket.socket) -> None:
        self.end = end
        with suppress(OSError):
            end.setsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF, SOCKET_BYTES)

    def send(self, message: Any) -> None:
        buffers: list[pickle.PickleBuffer] = []
        text = pickle.dumps(message, 5, buffer_callback=buffers.append)
        arrays = [buffer.raw() for buffer in buffers]
        header = pickle.dumps((text, [len(array) for array in arrays]))
        self.end.sendall(LENGTH.pack(len(header)) + header)
        for array in arrays:
            self.end.sendall(array)

    def receive(self, allocate: Allocate = plain_bytes) -> Any:
        """Raises `BlockingIOError` if the other side is silent beyond its patience."""
        (size,) = LENGTH.unpack(self._fill(bytearray(LENGTH.size)))
        text, sizes = pickle.loads(self._fill(bytearray(size)))
        return pickle.loads(text, buffers=[self._fill(allocate(size)) for size in sizes])

    def _fill(self, buffer: Any) -> Any:
        rest = memoryview(buffer)
        while rest:
            count = self.end.recv_into(rest, 0, socket.MSG_WAITALL)
            if count == 0:
                raise EOFError
            rest = rest[count:]
        return buffer

    def be_patient(self, patience: Seconds) -> None:
        # The kernel's timeout lets a whole array arrive in one call, without the GIL.
        interval = struct.pack("ll", *divmod(int(patience * 1e6), 1_000_000))
        for option in (socket.SO_RCVTIMEO, socket.SO_SNDTIMEO):
            self.end.setsockopt(socket.SOL_SOCKET, option, interval)


class Child:
    """A Python process that runs `code` with this one's import path. Any thread may `kill` it.

    Attributes:
        links: to the process, which finds their other ends by `links_to_parent`.
    """

    def __init__(self, code: str, environment: Mapping[str, str], links: int = 1) -> None:
        ours, theirs = zip(*(socket.socketpair() for _ in range(links)), strict=True)
        self.links, numbers = [*map(Link, ours)], [end.fileno() for end in theirs]
        self.killed = False
        code = f"import sys; sys.path[:] = sys.argv[2:]\n{code}"
        try:
            self.process = subprocess.Popen(
                [sys.executable, "-c", code, ",".join(map(str, numbers)), *sys.path],
                stdin=subprocess.DEVNULL,
                stdout=subprocess.DEVNULL,
                pass_fds=numbers,
                env=environment,
                process_group=0,  # Ctrl-C is for the parent to handle.
            )
        finally:
            for end in theirs:
                end.close()

    def kill(self) -> None:
        self.killed = True
        self.process.kill()
        for link in self.links:
            with suppress(OSError):
                link.end.shutdown(socket.SHUT_RDWR)

    def ending(self) -> str:
        """Ends the process, and says how it ended."""
        self.kill()
        with suppress(subprocess.TimeoutExpired):  # One that waits on a dead mount cannot be ended.
            self.process.wait(1)
        code = self.process.returncode or 0
        return str(signal.strsignal(-code)).lower() if code < 0 else f"exit status {code}"

    def close(self) -> str:
        """`ending`, once no thread uses the links."""
        ending = self.ending()
        for link in self.links:
            link.end.close()
        return ending


def links_to_parent() -> list[Link]:
    return [Link(socket.socket(fileno=int(number))) for number in sys.argv[1].split(",")]
