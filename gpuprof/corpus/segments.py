"""Cuts recordings into the stretches that annotations of the same file name give (`segments=`)."""

import logging
import os
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gpuprof.audio.storage.names import is_audio, printable
from gpuprof.audio.storage.urls import is_url, plain_path
from gpuprof.corpus.annotations import Stretch, read_rttm, read_textgrid
from gpuprof.corpus.columns import GIVEN, columns_of, recordings
from gpuprof.errors import UsageError

log = logging.getLogger(__name__)

LABEL, WITHIN = GIVEN + "label", "within"
"""A TextGrid's text; and the recording within which a speaker's name holds."""
UNLISTED = "missing: segments= gives no segment of this recording"
NO_STRETCH = (None,)

Name = tuple[str, ...]
"""A file's name without its suffix, then the folders above it, from the inside out."""


def cut_by_segments(table: pa.Table, source: str, tier: str | None) -> pa.Table:
    """A row for each stretch, with its recording's labels. A recording with none keeps its row."""
    if min(table["start"].null_count, table["end"].null_count) < len(table):
        raise UsageError("segments= cuts whole recordings, and the input has times of its own")
    annotated: dict[Name, list[Stretch]] = defaultdict(list)
    for name, stretches in _annotations(source, tier):
        annotated[name] += stretches
    beginning: dict[Name, list[Name]] = defaultdict(list)
    for name in annotated:
        for depth in range(len(name)):
            beginning[name[: depth + 1]].append(name)
    files = pc.coalesce(table["member"], table["path"]).to_pylist()
    matched = [_nearest(_name(os.path.abspath(file)), beginning, file) for file in files]
    _check_matches(files, matched, len(annotated), source)
    found = [annotated[own] if own else [] for own in matched]
    rows = np.repeat(np.arange(len(table)), [len(own) or 1 for own in found])
    cuts: list[Stretch | None] = [cut for own in found for cut in own or NO_STRETCH]
    columns = columns_of(table.take(rows))

    def field(name: str, kind: pa.DataType) -> pa.Array:
        return pa.array([cut and getattr(cut, name) for cut in cuts], kind)

    ids, speakers = columns["id"].to_pylist(), field("speaker", pa.string())
    columns[WITHIN] = pc.if_else(speakers.is_valid(), columns["id"], None)
    columns["id"] = [
        f"{name}@{own.start:.3f}-{own.end:.3f}" if own else name
        for name, own in zip(ids, cuts, strict=True)
    ]
    columns |= {name: field(name, pa.float64()) for name in ("start", "end")}
    columns["speaker"] = pc.coalesce(speakers, columns["speaker"])
    columns["channel"] = pc.coalesce(field("channel", pa.int64()), columns["channel"])
    unlisted = pc.if_else(columns["start"].is_null(), UNLISTED, None)
    columns["problem"] = pc.coalesce(columns["problem"], unlisted)
    if (labels := field("label", pa.string())).null_count < len(labels):
        columns[LABEL] = labels
    return recordings(columns)


def _name(path: str) -> Name:
    parts = Path(path).parts
    return Path(path).stem, *reversed(parts[:-1])


def _annotations(source: str, tier: str | None) -> Iterator[tuple[Name, list[Stretch]]]:
    if is_url(source := plain_path(source)):
        raise UsageError("segments= takes files on this machine, and no URL: download them first")
    root = Path(source).expanduser()
    if not root.exists():
        raise UsageError(f"segments={printable(source)} does not exist")
    files = [root]
    if root.is_dir():
        files = [
            p for p in sorted(root.rglob("[!.]*")) if p.suffix.lower() in (".rttm", ".textgrid")
        ]
    if len({path.suffix.lower() for path in files}) > 1:
        raise UsageError(f"{printable(source)} holds both RTTM and TextGrid files: part them")
    for path in files:
        own = _name(printable(os.path.abspath(path)))
        if path.suffix.lower() == ".textgrid":
            yield own, read_textgrid(str(path), tier)
            continue
        for file, stretches in read_rttm(str(path)).items():
            yield (*_name(file if is_audio(file) else f"{file}.wav"), *own[1:]), stretches


def _nearest(name: Name, beginning: dict[Name, list[Name]], file: str) -> Name | None:
    """Among annotations of one name, the one that shares the most folders' names with the file.

    Args:
        beginning: the annotations whose names begin in each way.
    """
    starts = (name[:depth] for depth in range(len(name), 0, -1))
    best = next((beginning[start] for start in starts if start in beginning), [])
    if len(best) > 1:
        folders = " and ".join("/".join(reversed(own[1:3])) for own in best[:2])
        raise UsageError(f"segments= has {name[0]} in both {folders}: which is of {file}?")
    return best[0] if best else None


def _check_matches(files: list[str], matched: list[Name | None], count: int, source: str) -> None:
    owners: dict[Name, str] = {}
    for file, name in zip(files, matched, strict=True):
        if name and owners.setdefault(name, file) != file:
            raise UsageError(
                f"segments= has one {name[0]} for both {owners[name]} and {file}: give the files "
                "names of their own, or lay the annotations out in the same folders"
            )
    if not owners:
        raise UsageError(f"no RTTM or TextGrid in {printable(source)} names any of the recordings")
    if count > len(owners):
        log.warning("segments= also names %d recording(s) that are no input.", count - len(owners))
