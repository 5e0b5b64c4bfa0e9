"""The columns of a manifest that say which stretch and channel of a file a row is.

Ignoring one would analyse other audio than was meant, so each is used or refused.
"""

import re
from functools import partial
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gpuprof.corpus.columns import plain_name
from gpuprof.corpus.labels import parse, parse_numbers
from gpuprof.corpus.sheets import cells
from gpuprof.corpus.sheets.sheet import Column, Sheet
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
    r"(?:time|timestamp|ts|pos|position|point|offset)?(?:in)?"
    rf"(?P<unit>{'|'.join(cells.TIMES)}|samples?|frames?|idx|index|bytes?|us|ns|hms|hhmmss|mmss)?"
    r"(?:idx|index|number|no)?"
)
CHANNEL_HEADER = re.compile(r"(?:audio)?(?:channel|chan|ch)(?:id|idx|index|no|nr|num|number)?")
EVERYDAY_WORDS = ("from", "to", "finish")
"""They mean times only in digits, and where a manifest has both a start and an end."""
SEPARATE_UNITS = ("s", "us", "ns", "min")
"""Only as a word of their own: `stops` is no time."""
UNSTATED = "unstated"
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


def is_cutting(header: str) -> bool:
    """Whether a manifest's column of this name could pick a stretch or a channel."""
    name = plain_name(header).removesuffix("_t").replace("_", "")
    return bool(TIME_HEADER.fullmatch(name) or CHANNEL_HEADER.fullmatch(name))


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
    used = [*_moments(found), *([duration] if duration else [])]
    channels = pa.nulls(len(sheet), pa.int64())
    if column := channel_column(sheet):
        channels, bad = _channels(sheet, column)
        causes, used = pc.coalesce(causes, bad), [*used, column]
    times = (pa.array(values, mask=np.isnan(values)) for values in (starts, ends))
    return Cuts(next(times), next(times), channels, causes, used)


def time_columns(sheet: Sheet) -> dict[str, list[Column]]:
    """By role, each with its unit. Those in seconds come first, and then the plainest header."""
    matches = [(column, match) for column in sheet.columns if (match := _as_time(column))]
    roles = {_ROLE_OF[match["word"]] for _, match in matches}
    found: dict[str, list[Column]] = {role: [] for role in ROLES}
    for column, match in sorted(matches, key=lambda pair: len(pair[1][0])):
        if match["word"] not in EVERYDAY_WORDS or {"start", "end"} <= roles:
            unit = "" if match["unit"] in CLOCKS else match["counted"] or match["unit"] or ""
            # Alone it may as well count samples or words.
            unit = unit or (UNSTATED if match["word"] == "length" else "")
            found[_ROLE_OF[match["word"]]].append(Column(column.header, column.cells, unit))
    for columns in found.values():
        columns.sort(key=lambda column: column.unit not in ("", *cells.TIMES))
    return found


def _as_time(column: Column) -> re.Match[str] | None:
    name = plain_name(column.header).removesuffix("_t")
    match = TIME_HEADER.fullmatch(name.replace("_", ""))
    if match is None or column.cells.null_count == len(column.cells):
        return None
    if match["unit"] in SEPARATE_UNITS and not name.endswith(f"_{match['unit']}"):
        return None
    if match["word"] in EVERYDAY_WORDS:
        return match if pc.any(pc.match_substring_regex(column.cells, r"^\d")).as_py() else None
    return match


def _choose(
    sheet: Sheet, found: dict[str, list[Column]]
) -> tuple[Column | None, Column | None, Column | None]:
    """The start, and the end or else the duration."""
    start, onset, end, offset, duration = (next(iter(found[role]), None) for role in ROLES)
    if onset and not start:
        start, end = onset, end or offset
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
    # The same time may stand twice, also in two units, but not with two values.
    for other in _moments(found):
        alike = [column for column in (start, end) if column and column.unit == other.unit]
        if alike and not any(column.cells == other.cells for column in alike):
            raise _rivals(sheet, alike[-1 if other in found["end"] else 0], other)
    return start, end, duration if start and not end else None


def _moments(found: dict[str, list[Column]]) -> list[Column]:
    return [column for role in ROLES if role != "duration" for column in found[role]]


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
            f"{sheet.name}: {column.header!r} may not be a time in seconds. Give seconds under "
            f"the header start, end or duration{remedy}"
        )
    values, bad = parse_numbers(sheet, column, partial(cells.seconds, unit=column.unit))
    return values.to_numpy(zero_copy_only=False), bad


def channel_column(sheet: Sheet) -> Column | None:
    """Not one that holds mostly words such as `telephone`."""
    for column in sheet.columns:
        if CHANNEL_HEADER.fullmatch(plain_name(column.header).replace("_", "")):
            values = parse(column, cells.channel, pa.int64()).values
            if 2 * len(values.drop_null()) > len(column.cells.drop_null()):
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
