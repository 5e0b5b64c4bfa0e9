"""How an MP3 or Ogg file hangs together: where files were joined, bytes lost, or the end cut off.

Neither has to state its length, and decoders pass over all three in silence. But both are framed.
"""

import mmap
import re
from functools import cache
from itertools import pairwise
from typing import NamedTuple

from gpuprof.errors import AudioError

Content = bytes | mmap.mmap

MP3_KILOBITS = {
    True: (0, 32, 40, 48, 56, 64, 80, 96, 112, 128, 160, 192, 224, 256, 320, 0),
    False: (0, 8, 16, 24, 32, 40, 48, 56, 64, 80, 96, 112, 128, 144, 160, 0),
}
MP3_RATES = (44_100, 48_000, 32_000, 0)
MP3_SYNC = re.compile(rb"\xff[\xe2\xe3\xf2\xf3\xfa\xfb]")
XING = re.compile(rb"(?s)\xff.{11,37}?(?:Xing|Info)...(.)(....)")
"""In a file's first frame. If the flags are odd, the count of the other frames follows."""
LEAST_FRAMES = 4
"""Fewer in a row may be chance, in audio data or a picture."""
LEADING_BYTES = 4096
"""Of padding that may come before the first frame."""
MP3_TAG_BYTES = 128
TAG_STARTS = (b"TAG", b"ID3", b"APETAGEX", b"LYRICS")
OGG_PAGE_BYTES = 27 + 255 + 255 * 255
OGG_FIRST_PAGE = b"OggS\0\2" + bytes(8)


class Framing(NamedTuple):
    """Attributes:
    links: where each of the files that were joined starts and stops, in bytes.
    has_hole: whether something other than a tag interrupts the frames.
    """

    links: list[tuple[int, int]]
    has_hole: bool = False


def framing(content: Content) -> Framing:
    """No links if it is neither format. Raises if it ends inside a frame or page."""
    return _ogg_framing(content) if content[:4] == b"OggS" else _mp3_framing(content)


def is_framed(opening: bytes) -> bool:
    return opening.startswith((b"OggS", b"ID3", b"\xff"))


def mp3_states_length(content: Content) -> bool:
    return bool(XING.match(content, _after_id3(content, 0)))


def _after_id3(content: Content, position: int) -> int:
    while (tag := content[position : position + 10]).startswith(b"ID3"):
        position += 10 + sum(byte << 7 * place for place, byte in enumerate(reversed(tag[6:])))
    return position


@cache
def _frames() -> dict[bytes, tuple[int, int]]:
    """The size and sample rate of a Layer III frame, by its first three bytes."""
    frames = {}
    for second, divisor in {0xE2: 4, 0xE3: 4, 0xF2: 2, 0xF3: 2, 0xFA: 1, 0xFB: 1}.items():
        for third in range(256):
            kilobits, rate = MP3_KILOBITS[divisor == 1][third >> 4], MP3_RATES[third >> 2 & 3]
            if kilobits and (rate := rate // divisor):
                size = (144_000 if divisor == 1 else 72_000) * kilobits // rate + (third >> 1 & 1)
                frames[bytes([0xFF, second, third])] = size, rate
    return frames


def _run(content: Content, position: int, most: int) -> tuple[int, int]:
    """The count of the frames of one rate that follow each other from here, and their end."""
    frames, count = _frames(), 0
    size, rate = first = frames.get(content[position : position + 3], (0, 0))
    while size and rate == first[1] and count < most:
        position, count = position + size, count + 1
        size, rate = frames.get(content[position : position + 3], (0, 0))
    return count, position


def _next_run(content: Content, position: int, limit: int) -> int | None:
    starts = (match.start() for match in MP3_SYNC.finditer(content, position, limit))
    return next((at for at in starts if _run(content, at, LEAST_FRAMES)[0] == LEAST_FRAMES), None)


def _mp3_framing(content: Content) -> Framing:
    links: list[tuple[int, int]] = []
    stop, has_hole = _after_id3(content, 0), False
    limit = stop + LEADING_BYTES
    while (start := _next_run(content, _after_id3(content, stop), limit)) is not None:
        xing, limit = XING.match(content, start), len(content)
        stated = xing and xing[1][0] & 1 and int.from_bytes(xing[2])
        is_new = (
            not links or xing or start == stop or content[stop : stop + 8].startswith(TAG_STARTS)
        )
        stop = _run(content, start, 1 + stated if stated else len(content))[1]
        links.append((start if is_new else links.pop()[0], stop))
        has_hole |= not is_new
    if links and stop > len(content):
        raise AudioError("truncated", "the file ends inside an MP3 frame")
    return Framing(links, has_hole)


def _ogg_framing(content: Content) -> Framing:
    last = content.rfind(b"OggS\0", max(0, len(content) - OGG_PAGE_BYTES))
    if last >= 0 and _page_end(content, last) > len(content):
        raise AudioError("truncated", "the file ends inside an Ogg page")
    starts, position = [0], 0
    while (found := content.find(OGG_FIRST_PAGE, position + 1)) > 0:
        if found != _page_end(content, position):  # Else another stream of the same link.
            starts.append(found)
        position = found
    return Framing([*pairwise([*starts, len(content)])])


def _page_end(content: Content, start: int) -> int:
    lacing = start + 27 + sum(content[start + 26 : start + 27])
    return lacing + sum(content[start + 27 : lacing])
