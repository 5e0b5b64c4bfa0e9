"""The columns of a manifest that say which stretch and channel of a file a row is.

Ignoring one would analyse other audio than was meant, so each is used or refused.
"""

import re
from functools import partial
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gpuprof.corpus import cells
from gpuprof.corpus.columns import plain_name
from gpuprof.corpus.labels import parse, parse_numbers
from gpuprof.corpus.sheet import Column, Sheet
from gpuprof.errors import UsageError

LATEST_TIME = 1e9
ROLES = {
    "start": "start begin xmin tmin tbeg from",
    "onset": "onset",
    "end": "end stop finish xmax tmax to",
    "offset": "offset",
    "duration": "duration dur tdur length",
}
_ROLE_OF = {word: role for role, words in ROLES.items() for word in words.split()}
# Matched against a header's letters and digits alone, so `Begin Time (s)` is `begintimes`.
TIME_HEADER = re.compile(
    r"(?:seg|segment|utt|utterance|clip|cut|audio|speech|turn|word|vowel)?"
    rf"(?:t|time|(?P<counted>sample|frame))?(?P<word>{'|'.join(_ROLE_OF)})"
    r"(?:time|timestamp|ts|t|pos|position|point|offset)?(?:in)?"
    rf"(?P<unit>{'|'.join(cells.TIMES)}|samples?|frames?|idx|index|bytes?|us|ns|hms|hhmmss|mmss)?"
    r"(?:idx|index|number|no)?"
)
CHANNEL_HEADER = re.compile(r"(?:audio)?(?:channel|chan|ch)(?:id|idx|index|no|nr|num|number)?")
CLOCKS = ("hms", "hhmmss", "mmss")
RATE_HEADERS = ("sample_rate", "sampling_rate", "samplerate", "sr")


class Cuts(NamedTuple):
    """Attributes:
    start, end: seconds.
    causes: for each row whose cut makes no sense, why.
    columns: of the sheet, which are therefore no labels.
    """

    start: pa.Array
    end: pa.Array
    channel: pa.Array
    causes: pa.Array
    columns: list[Column]


def read_cuts(sheet: Sheet) -> Cuts:
    found = time_columns(sheet)
    causes = pa.nulls(len(sheet), pa.string())

    def seconds(column: Column | None) -> np.ndarray:
        nonlocal causes
        if column is None:
            return np.full(len(sheet), np.nan)
        values, bad = _seconds(sheet, column)
        causes = pc.coalesce(causes, bad)
        return values

    start, end, duration = _choose(sheet, found)
    starts = seconds(start)
    ends = np.nan_to_num(starts) + seconds(duration) if duration else seconds(end)
    ends = np.where(ends == -1, np.nan, ends)  # Kaldi's "to the end".
    wrong = (starts < 0) | (ends <= np.nan_to_num(starts)) | (np.fmax(starts, ends) > LATEST_TIME)
    causes = pc.if_else(wrong, "start and end must be seconds with 0 <= start < end", causes)
    used = [column for role in [*ROLES][:4] for column in found[role]]
    used += [duration] if duration else []
    channels = pa.nulls(len(sheet), pa.int64())
    if column := channel_column(sheet):
        channels, bad = _channels(sheet, column)
        causes, used = pc.coalesce(causes, bad), [*used, column]
    times = (pa.array(values, mask=np.isnan(values)) for values in (starts, ends))
    return Cuts(next(times), next(times), channels, causes, used)


def time_columns(sheet: Sheet) -> dict[str, list[Column]]:
    """By role, the plainest header first, each with its unit."""
    found: dict[str, list[Column]] = {role: [] for role in ROLES}
    for column in sorted(sheet.columns, key=lambda column: len(_letters(column))):
        match = TIME_HEADER.fullmatch(_letters(column))
        if match is None or not _holds_times(column, match["word"]):
            continue
        unit = "" if match["unit"] in CLOCKS else match["counted"] or match["unit"] or ""
        found[_ROLE_OF[match["word"]]].append(Column(column.header, column.cells, unit))
    for columns in found.values():
        columns.sort(key=lambda column: column.unit not in ("", *cells.TIMES))
    return found


def _letters(column: Column) -> str:
    return plain_name(column.header).replace("_", "")


def _holds_times(column: Column, word: str) -> bool:
    """`from` and `to` may as well hold places or languages."""
    filled = column.cells.drop_null()
    is_clear = (
        word not in ("from", "to") or pc.any(pc.match_substring_regex(filled, r"^\d")).as_py()
    )
    return len(filled) > 0 and bool(is_clear)


def _choose(
    sheet: Sheet, found: dict[str, list[Column]]
) -> tuple[Column | None, Column | None, Column | None]:
    """The start, and the end or else the duration."""
    start, onset, end, offset = (_one(sheet, found[role]) for role in [*ROLES][:4])
    duration = next(iter(found["duration"]), None)
    if start and onset and not (end and offset) and start.cells != onset.cells:
        raise _rivals(sheet, start, onset)
    if onset and not start:
        start, end, offset = onset, end or offset, None
        if not (end or duration):
            raise UsageError(
                f"{sheet.name}: {onset.header!r} may be a time or a label. Rename it to start, or "
                "to a name such as age_at_onset"
            )
    if start and offset and not end:
        raise UsageError(
            f"{sheet.name}: {offset.header!r} beside {start.header!r} may be a start or an end. "
            "Rename it to end, or remove it"
        )
    start = start or offset
    if start and not end and duration and _letters(duration).endswith("length"):
        raise UsageError(
            f"{sheet.name}: {duration.header!r} states no unit. Rename it to duration if it holds "
            "seconds"
        )
    return start, end, duration if start and not end else None


def _one(sheet: Sheet, columns: list[Column]) -> Column | None:
    """The same time may stand twice in two units, but not with two values."""
    for other in columns[1:]:
        if other.unit == columns[0].unit and other.cells != columns[0].cells:
            raise _rivals(sheet, columns[0], other)
    return columns[0] if columns else None


def _rivals(sheet: Sheet, one: Column, other: Column) -> UsageError:
    return UsageError(
        f"{sheet.name}: both {one.header!r} and {other.header!r} could cut the recordings. Keep one"
    )


def _seconds(sheet: Sheet, column: Column) -> tuple[np.ndarray, pa.Array]:
    rate = next(filter(None, map(sheet.named, RATE_HEADERS)), None)
    if column.unit.startswith("sample") and rate:
        (samples, bad), (rates, _) = (parse_numbers(sheet, c, cells.number) for c in (column, rate))
        hertz = rates.to_numpy(zero_copy_only=False)
        unknown = pc.if_else(hertz > 0, None, f"{column.header} needs the row's {rate.header}")
        values = samples.to_numpy(zero_copy_only=False) / np.where(hertz > 0, hertz, np.nan)
        return values, pc.coalesce(bad, unknown)
    if column.unit not in ("", *cells.TIMES):
        remedy = ", or add a column sample_rate" if column.unit.startswith("sample") else ""
        raise UsageError(
            f"{sheet.name}: {column.header!r} is not a time in seconds. Convert it{remedy}"
        )
    values, bad = parse_numbers(sheet, column, partial(cells.seconds, unit=column.unit))
    return values.to_numpy(zero_copy_only=False), bad


def channel_column(sheet: Sheet) -> Column | None:
    """Not one that holds only words such as `telephone`."""
    for column in sheet.columns:
        if CHANNEL_HEADER.fullmatch(_letters(column)):
            values = parse(column, cells.channel, pa.int64()).values
            if values.null_count < len(values):
                return column
    return None


def _channels(sheet: Sheet, column: Column) -> tuple[pa.Array, pa.Array]:
    values, causes = parse(column, cells.channel, pa.int64())
    if set(values.drop_null().unique().to_pylist()) == {1, 2}:
        raise UsageError(
            f"{sheet.name}: {column.header!r} holds 1 and 2, but channels count from 0. Write 0 "
            "and 1, or A and B"
        )
    return values, causes
