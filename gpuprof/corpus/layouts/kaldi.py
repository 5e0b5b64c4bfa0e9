"""A Kaldi data directory: `wav.scp`, and perhaps `segments`, `utt2spk`, `spk2age` and so on."""

import os
from collections import Counter
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gpuprof.audio.storage.access import kind_of
from gpuprof.audio.storage.names import printable
from gpuprof.corpus.annotations import nist_channels
from gpuprof.corpus.columns import BODY_TRAITS, recordings
from gpuprof.corpus.cuts import read_cuts
from gpuprof.corpus.labels import read_labels
from gpuprof.corpus.manifest import likeliest_root, problems, resolve
from gpuprof.corpus.sheets.formats import read_text
from gpuprof.corpus.sheets.sheet import Sheet, complain, mask

LABELS = ("gender", "lang", *BODY_TRAITS)
COMMAND = "unsupported: wav.scp gives a shell command, and commands are never run"


def read_kaldi(folder: str, strict: bool) -> pa.Table:
    listed = _read_fields(folder, "wav.scp", "id", "path")
    names, entries = (column.cells for column in listed.columns)
    is_command = pc.ends_with(entries, "|")
    files = resolve(entries.fill_null(""), likeliest_root(folder, entries.drop_null()))
    paths = pc.if_else(is_command, entries, files)
    faults = problems(listed, pc.if_else(entries.is_null(), "the path is empty", None))
    faults = pc.coalesce(faults, pc.if_else(is_command, COMMAND, None))
    columns = {
        "id": names,
        "path": paths,
        "problem": faults,
        "channel": _sides(folder, names, paths),
    }
    if kind_of(os.path.join(folder, "segments")):
        columns = _segments(folder, listed, columns)
    columns["path"] = columns["path"].fill_null("")
    columns |= _labels(folder, "utt2spk", "speaker", columns["id"], strict)
    for label in LABELS:
        if "speaker" in columns:
            columns |= _labels(folder, f"spk2{label}", label, columns["speaker"], strict)
        columns |= _labels(folder, f"utt2{label}", label, columns["id"], strict)
    return recordings(columns)


def _read_fields(folder: str, name: str, *headers: str) -> Sheet:
    """Fields between white space. The last takes the rest of its line."""
    path = os.path.join(folder, name)
    lines = pc.split_pattern(pa.array([read_text(path)]), "\n").flatten()
    fields = pc.ascii_split_whitespace(pc.utf8_trim_whitespace(lines), max_splits=len(headers) - 1)
    padded = pc.list_slice(fields, 0, len(headers), return_fixed_size_list=True)
    cells = [pc.list_element(padded, index) for index in range(len(headers))]
    return Sheet.of(printable(path), headers, cells, np.arange(len(lines)) + 1)


def _lookup(sheet: Sheet, keys: pa.Array, strict: bool) -> pa.Array:
    """The row of each key. A key that has two different values is a fault."""
    names, values = (column.cells for column in sheet.columns)
    if len(pc.unique(names)) < len(names):
        differing = np.flatnonzero(
            mask(pc.not_equal(values, values.take(pc.index_in(names, names))))
        )
        if len(differing):
            name = names[differing[0]].as_py()
            complain(f"{sheet.where(differing[0])}: {name!r} has another value above", strict)
    return pc.index_in(keys, names, skip_nulls=True)


def _sides(folder: str, names: pa.Array, paths: pa.Array) -> pa.Array:
    """The channel of each recording, unless `wav.scp` gives a file made of that channel alone."""
    if not kind_of(os.path.join(folder, "reco2file_and_channel")):
        return pa.nulls(len(names), pa.int64())
    sheet = _read_fields(folder, "reco2file_and_channel", "key", "file", "side")
    keys, files, sides = (column.cells for column in sheet.columns)
    numbers, rows = nist_channels(sides.drop_null().to_pylist()), pc.index_in(names, keys)
    uses = Counter(paths.to_pylist())
    listed = zip(
        *(own.to_pylist() for own in (paths, files.take(rows), sides.take(rows))), strict=True
    )
    return pa.array(
        [
            numbers.get(side) if path and (uses[path] > 1 or Path(path).stem == file) else None
            for path, file, side in listed
        ],
        pa.int64(),
    )


def _segments(folder: str, listed: Sheet, whole: dict[str, pa.Array]) -> dict[str, pa.Array]:
    sheet = _read_fields(folder, "segments", "id", "recording", "start", "end", "channel")
    names, recording, _, written_end, written_channel = (column.cells for column in sheet.columns)
    rows = _lookup(listed, recording, strict=True)
    start, end, channel, causes, _ = read_cuts(sheet)
    causes = pc.if_else(written_end.is_null(), "a segment needs a recording, start and end", causes)
    unread = pc.and_(written_channel.is_valid(), channel.is_null())
    causes = pc.if_else(unread, "what follows the end is not a channel", causes)
    causes = pc.if_else(rows.is_null(), "its recording is not in wav.scp", causes)
    problem = pc.coalesce(problems(sheet, causes), whole["problem"].take(rows))
    cuts = {
        "start": start,
        "end": end,
        "channel": pc.coalesce(channel, whole["channel"].take(rows)),
    }
    return {"id": names, "path": whole["path"].take(rows), "problem": problem, **cuts}


def _labels(
    folder: str, name: str, label: str, keys: pa.Array, strict: bool
) -> dict[str, pa.Array]:
    if not kind_of(os.path.join(folder, name)):
        return {}
    sheet = _read_fields(folder, name, "key", label)
    rows = _lookup(sheet, keys, strict)
    labels = read_labels(sheet, strict, others=False)
    return {column: values.take(rows) for column, values in labels.items()}
