"""What the containers have in common."""

import io
from abc import ABC, abstractmethod
from collections.abc import Iterator
from typing import NamedTuple

from gpuprof.audio.limits import MAX_MEMBER_BYTES
from gpuprof.audio.storage.names import printable
from gpuprof.errors import AudioError

REPEAT_MARK = "#"
NO_MEMBER = "the archive has no such member"


class Packed(NamedTuple):
    """Attributes:
    key: reads it. A name that comes again has the keys `name#2` and so on.
    size: in bytes, unpacked.
    """

    key: str
    name: str
    size: int


class Container(ABC):
    """It raises `AudioError` for damage, and is quickest when read in order."""

    @abstractmethod
    def read(self, key: str) -> io.BytesIO: ...


class Archive[Entry](Container):
    """Attributes:
    passed: the library's entry for each key so far.
    """

    def __init__(self) -> None:
        self.passed: dict[str, Entry] = {}
        self._repeats: dict[str, int] = {}

    @abstractmethod
    def members(self) -> Iterator[Packed]:
        """The files that have not been passed yet."""

    def _pass(self, entry: Entry, name: str, size: int) -> Packed:
        key = printable(name)
        if key in self.passed:
            self._repeats[key] = self._repeats.get(key, 1) + 1
            key += f"{REPEAT_MARK}{self._repeats[key]}"
        self.passed[key] = entry
        return Packed(key, name, size)

    def _entry(self, key: str) -> Entry:
        if key not in self.passed and not any(member.key == key for member in self.members()):
            raise AudioError("missing", NO_MEMBER)
        return self.passed[key]


def check_member(size: int) -> None:
    if size > MAX_MEMBER_BYTES:
        raise AudioError(
            "unsupported", f"the member is over {MAX_MEMBER_BYTES >> 30} GiB: unpack it"
        )
