"""Files in object stores, through fsspec.

A store's own messages may quote a key or a signed address, so none is passed on.
"""

import io
import os
import tempfile
import time
from collections.abc import Callable
from typing import Any, BinaryIO, cast

from gpuprof.audio.storage.urls import HIDDEN, without_secrets
from gpuprof.errors import AudioError
from gpuprof.units import Seconds

EXTRAS = {"s3": "s3", "gs": "gcs", "gcs": "gcs", "hf": None}
"""The stores that are read, and the extra of gpuprof that installs each one's client."""
PAUSES: tuple[Seconds, ...] = (0.25, 1, 4)
"""Before each further attempt."""
BLOCK_BYTES = 1 << 23
HELD_BYTES = 1 << 24
"""A larger file is downloaded to a temporary one."""
REQUESTS_AT_ONCE = 16
VERSIONS = ("ETag", "etag", "generation", "blob_id", "LastModified", "mtime")
NO_ACCESS = "the store refused access: check the credentials in the environment"


def _client(scheme: str) -> Any:
    """fsspec keeps one for each process."""
    import fsspec

    if scheme not in EXTRAS:
        raise AudioError("unsupported", "only s3://, gs://, hf:// and file:// URLs are read")
    try:
        return fsspec.filesystem(scheme, use_listings_cache=False)
    except ImportError:
        remedy = f"pip install 'gpuprof[{EXTRAS[scheme]}]'"
        raise AudioError("unsupported", f"{scheme}:// URLs need {remedy}") from None


def ask[Answer](url: str, request: Callable[[Any], Answer]) -> Answer:
    """Makes a request of the URL's client, and again if the failure may pass."""
    if HIDDEN in without_secrets(url):
        raise AudioError("unsupported", "the URL holds a credential: put it in the environment")
    pauses = [*PAUSES]
    while True:
        try:
            return request(_client(url.partition("://")[0]))
        except AudioError:
            raise
        except FileNotFoundError:
            raise AudioError("missing", "no such file") from None
        except Exception as error:  # Each store has errors of its own.
            kind = type(error).__name__
            if isinstance(error, PermissionError) or "Credentials" in kind:
                raise AudioError("unreadable", NO_ACCESS) from None
            if not pauses:
                raise AudioError("unreadable", f"the store keeps failing ({kind})") from None
        time.sleep(pauses.pop(0))


def describe(url: str) -> dict[str, Any]:
    """Its `type` and `size`, and more."""
    return ask(url, lambda client: client.info(url))


def version(description: dict[str, Any]) -> tuple[int, str]:
    """Changes when the file does."""
    return description["size"], str(next(filter(None, map(description.get, VERSIONS)), ""))


def names_under(url: str) -> list[str]:
    """The files at any depth in a folder, by their paths from it."""
    above = ask(url, lambda client: client.info(url))["name"].rstrip("/")
    found = ask(url, lambda client: client.find(url))
    return [name[len(above) + 1 :] for name in found if not name.endswith("/")]


def matching(pattern: str) -> list[str]:
    scheme = pattern.partition("://")[0]
    return [f"{scheme}://{name}" for name in sorted(ask(pattern, lambda c: c.glob(pattern)))]


class _Ranges(io.RawIOBase):
    """Each read is one request."""

    def __init__(self, url: str, size: int) -> None:
        self.url, self.size, self.position = url, size, 0

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        self.position = max(0, offset + (0, self.position, self.size)[whence])
        return self.position

    def readinto(self, buffer: Any) -> int:
        start, stop = self.position, min(self.size, self.position + len(buffer))
        if stop <= start:
            return 0
        data = ask(self.url, lambda client: client.cat_file(self.url, start=start, end=stop))
        buffer[: len(data)] = data
        self.position += len(data)
        return len(data)

    def readall(self) -> bytes:
        return b"".join(iter(lambda: self.read(min(BLOCK_BYTES, self.size)), b""))


def open_url(url: str, whole: bool) -> tuple[BinaryIO, tuple[int, str]]:
    """The file and its `version`. Unless it is wanted `whole`, it is read a block at a time."""
    description = describe(url)
    if description["type"] != "file":
        raise AudioError("unreadable", "a folder, not a file")
    ranges = _Ranges(url, size := description["size"])
    if not whole:
        return cast(BinaryIO, io.BufferedReader(ranges, BLOCK_BYTES)), version(description)
    if size <= HELD_BYTES:
        return io.BytesIO(ranges.readall()), version(description)
    try:
        copy = tempfile.TemporaryFile(buffering=0)  # noqa: SIM115
        copy.writelines(iter(lambda: ranges.read(BLOCK_BYTES), b""))
    except OSError as error:
        raise AudioError("unreadable", f"it cannot be kept in TMPDIR: {error.strerror}") from None
    return copy, version(description)
