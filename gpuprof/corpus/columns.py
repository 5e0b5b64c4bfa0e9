"""The table of recordings, and the headers under which people write its columns."""

import re
import unicodedata
from collections.abc import Mapping
from functools import lru_cache
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

AGE_SPAN = "age_span"
"""The years of the range whose middle the `age` is: 10 for `twenties`, and 0 for a number."""
SCHEMA = pa.schema(
    [
        *((name, pa.string()) for name in ("id", "path", "member")),
        *((name, pa.float64()) for name in ("start", "end")),
        ("channel", pa.int64()),
        *((name, pa.string()) for name in ("speaker", "gender", "split", "problem")),
        *((name, pa.string()) for name in ("corpus", "language")),
        (AGE_SPAN, pa.float64()),
    ]
)
"""A `problem` reads `status: detail`. Any further column is a numeric trait, or starts as below."""
GIVEN, KEPT, CLASS = "given:", "kept:", "class:"
"""An input's column as it was written, one that goes to the output, and a trait that is text."""

METERED = "metered"
"""A run adds this column where it wants the decoders' `Levels`."""

BODY_TRAITS = ("age", "height", "weight", "shoulder", "waist")

# The best header for a column comes first.
HEADERS = {
    "path": "path filepath audiopath audiofilepath wavpath audiofile wavfile wavfilename filename "
    "file audio wav",
    "id": "id uttid utteranceid clipid",
    "member": "member",
    "start": "start starttime begin",
    "end": "end endtime stop",
    "speaker": "speaker speakerid spk spkid spkr spkrid clientid speakername talker participant "
    "participantid subjectid subject voxceleb1id voxceleb2id",
    "gender": "gender sex speakergender",
    "split": "split subset partition set",
    "corpus": "corpus",
    "language": "language locale lang",
    "age": "age speakerage",
    "height": "height speakerheight",
    "weight": "weight speakerweight",
    "shoulder": "shoulder shouldersize shoulderwidth",
    "waist": "waist waistsize",
}
_KNOWN = {
    header: (column, rank)
    for column, headers in HEADERS.items()
    for rank, header in enumerate(headers.split())
}
_MEASURES = (*BODY_TRAITS, "start", "end")
_BRACKETED = re.compile(r"(.*?)\s*[(\[](.*)[)\]]")
_UNIT_SUFFIX = re.compile(
    r"(.+?)_(?:in_)?(cm|mm|m|met(?:er|re)s|in|inch|inches|ft|feet|ft_in|kg|lbs?|pounds"
    r"|y|yrs|years|months|s|secs?|seconds|ms)"
)

NOT_A_LABEL = re.compile(
    r"(unnamed_)?\d*|.*_(id|idx|no|number|count|bytes|votes|samples|frames)"
    r"|(row|file|clip|audio|utt|utterance|speaker|segment|sentence|word|take|session|channel|shard"
    r"|original|sample|sampling|frame|bit|batch|chunk)_(index|rate|size)"
    r"|(snr|rms|loudness|lufs|peak|wer|cer|confidence)(_db)?"
    r"|(duration|length|num|n|start|end)(_.*)?|index(_level_\d+)?|idx|no|nr|row|number|offset|sr"
    r"|samplerate|rate|channels?|frames|samples|size|bytes|bitrate|fold|session|take|segment|date"
    r"|year|time|timestamp|text|sentence|transcript(ion)?|notes?|comments?"
    r"|status|detail|flags|voices|problem|metered|speech_duration|age_span|.*_(low|high|probability)"
)
"""Bookkeeping, and the names of gpuprof's own output, however numeric their cells."""


def plain_name(header: str) -> str:
    """`Body Mass ` gives `body_mass`."""
    return re.sub(r"[\W_]+", "_", unicodedata.normalize("NFKC", header).casefold()).strip("_")


@lru_cache(maxsize=1 << 15)
def recognise(header: str) -> tuple[str, int, str] | None:
    """The column that a header means, how well it names it (0 is best), and its unit, if any."""
    name, unit = plain_name(header), ""
    if match := _BRACKETED.fullmatch(header.strip()) or _UNIT_SUFFIX.fullmatch(name):
        name, unit = plain_name(match[1]), plain_name(match[2]).removeprefix("in_")
    column, rank = _KNOWN.get(name.replace("_", ""), (None, 0))
    if column is None:
        return None
    return column, rank, unit if column in _MEASURES else ""


def traits(table: pa.Table) -> list[str]:
    further = (name for name in table.column_names if name not in SCHEMA.names)
    return [name for name in further if not name.startswith((GIVEN, KEPT, CLASS))]


def recordings(columns: Mapping[str, Any]) -> pa.Table:
    """A table of recordings from some of its columns, which include `path`."""
    count = len(columns["path"])
    table = {}
    for name in dict.fromkeys([*SCHEMA.names, *columns]):
        kind = SCHEMA.field(name).type if name in SCHEMA.names else pa.float64()
        values = columns.get(name)
        if values is None:
            values = pa.nulls(count, kind)
        table[name] = (
            values if isinstance(values, pa.Array | pa.ChunkedArray) else pa.array(values, kind)
        )
    return pa.table(table)


def columns_of(table: pa.Table) -> dict[str, pa.ChunkedArray]:
    return dict(zip(table.column_names, table.columns, strict=True))


def filled(table: pa.Table, labels: Mapping[str, Any]) -> pa.Table:
    """With these labels wherever it has none."""
    known = columns_of(table)
    return recordings(known | {n: pc.coalesce(known.get(n, v), v) for n, v in labels.items()})


def parts_of_names(table: pa.Table, pattern: str) -> dict[str, pa.Array]:
    """The pattern's groups in each row's member or path; null where it does not match."""
    names = pc.coalesce(table["member"], table["path"]).combine_chunks()
    parts = pc.extract_regex(names, pattern)
    return dict(zip(parts.type.names, parts.flatten(), strict=True))


def join(tables: list[pa.Table]) -> pa.Table:
    """One after another, with the traits of all."""
    return pa.concat_tables(tables, promote_options="default")
