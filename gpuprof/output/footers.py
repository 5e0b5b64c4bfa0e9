"""Parquet footers for row groups that have moved, which no library writes.

A footer is a Thrift structure in the compact protocol. Only the places of a few of its fields are
found here; all else is copied as it stands.
"""

from collections.abc import Sequence
from typing import NamedTuple

TRUE, FALSE, BYTE, I16, I32, I64, DOUBLE, BINARY, LIST, SET, MAP, STRUCT = range(1, 13)
LONG_LIST = 15

# Fields, by their numbers from the outermost structure inward.
Field = tuple[int, ...]
ROWS, GROUPS = (3,), (4,)
ORDINAL = (4, 7)
OFFSETS = {(4, 5), (4, 1, 2), (4, 1, 3, 9), (4, 1, 3, 10), (4, 1, 3, 11)}
"""Of a row group, a column chunk, and the chunk's data, index and dictionary pages."""
WANTED = {ROWS, GROUPS, ORDINAL, *OFFSETS}


class RowGroups(NamedTuple):
    """Their descriptions end to end, how many there are, and their rows."""

    text: bytes
    groups: int
    rows: int


def moved_groups(footer: bytes, distance: int, earlier: int) -> RowGroups:
    """A footer's row groups, now `distance` bytes further on and behind `earlier` others."""
    spans = _spans(footer)
    fields = {field: (start, stop) for field, start, stop in spans}
    count, _, at = _list_header(footer, fields[GROUPS][0])
    pieces: list[bytes] = []
    for field, start, stop in spans:
        if field == ORDINAL or field in OFFSETS:
            value = _varint(footer, start)[0] >> 1
            # An offset of 0 means that there is none.
            value += earlier if field == ORDINAL else distance if value else 0
            pieces += footer[at:start], _as_varint(value << 1)
            at = stop
    pieces.append(footer[at : fields[GROUPS][1]])
    return RowGroups(b"".join(pieces), count, _varint(footer, fields[ROWS][0])[0] >> 1)


def with_groups(footer: bytes, groups: Sequence[RowGroups]) -> list[bytes]:
    """The pieces of a footer that has these row groups in place of its own."""
    fields = {field: (start, stop) for field, start, stop in _spans(footer)}
    count = sum(each.groups for each in groups)
    header = bytes([min(count, LONG_LIST) << 4 | STRUCT])
    return [
        footer[: fields[ROWS][0]],
        _as_varint(sum(each.rows for each in groups) << 1),
        footer[fields[ROWS][1] : fields[GROUPS][0]],
        header + (_as_varint(count) if count >= LONG_LIST else b""),
        *(each.text for each in groups),
        footer[fields[GROUPS][1] :],
    ]


def _spans(footer: bytes) -> list[tuple[Field, int, int]]:
    """Where the value of each wanted field starts and stops."""
    spans: list[tuple[Field, int, int]] = []

    def skip(kind: int, at: int, field: Field) -> int:
        if kind in (I16, I32, I64):
            while footer[at] & 0x80:
                at += 1
            return at + 1
        if kind == STRUCT:
            number = 0
            while head := footer[at]:
                at, number = at + 1, number + (head >> 4)
                if not head >> 4:
                    number, at = _varint(footer, at)
                    number >>= 1
                if head & 15 > FALSE:  # A truth value is in the head itself.
                    start, at = at, skip(head & 15, at, inner := (*field, number))
                    if inner in WANTED:
                        spans.append((inner, start, at))
            return at + 1
        if kind in (LIST, SET):
            count, kind, at = _list_header(footer, at)
            for _ in range(count):
                at = skip(kind, at, field)
            return at
        if kind == BINARY:
            return sum(_varint(footer, at))
        return at + {TRUE: 1, FALSE: 1, BYTE: 1, DOUBLE: 8}[kind]  # Parquet has no maps.

    skip(STRUCT, 0, ())
    return spans


def _list_header(data: bytes, at: int) -> tuple[int, int, int]:
    """The count and kind of the items, and where they start."""
    count, kind = divmod(data[at], 16)
    count, at = _varint(data, at + 1) if count == LONG_LIST else (count, at + 1)
    return count, kind, at


def _varint(data: bytes, at: int) -> tuple[int, int]:
    """The value, and where it stops. A signed integer that is not negative is stored doubled."""
    value = shift = 0
    while data[at] & 0x80:
        value, shift, at = value | (data[at] & 0x7F) << shift, shift + 7, at + 1
    return value | data[at] << shift, at + 1


def _as_varint(value: int) -> bytes:
    septets = [value >> shift & 0x7F for shift in range(0, value.bit_length() or 1, 7)]
    return bytes([*(septet | 0x80 for septet in septets[:-1]), septets[-1]])
