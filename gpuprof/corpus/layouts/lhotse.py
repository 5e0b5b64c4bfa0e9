"""lhotse's manifests of recordings, supervisions and cuts."""

import os
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from gpuprof.audio.storage.access import kind_of
from gpuprof.audio.storage.names import printable
from gpuprof.corpus.columns import columns_of, recordings
from gpuprof.corpus.cuts import LATEST_TIME, is_cutting
from gpuprof.corpus.labels import places, read_labels
from gpuprof.corpus.manifest import likeliest_root, resolve
from gpuprof.corpus.sheets.formats import from_records, is_json, read_records
from gpuprof.corpus.sheets.sheet import hide_secrets
from gpuprof.errors import UsageError

KINDS = ("cuts", "supervisions", "recordings")
"""As in the files' names. Each holds or refers to all of the next."""
LABELS = ("speaker", "gender", "language", "text")
UNREAD = {
    "command": "the source is a shell command, and commands are never run",
    "memory": "the audio is inside the manifest: save it as files",
    "shar": "the audio is in Shar archives: give the tar files as inputs",
    "MixedCut": "a cut that is mixed or padded when it is loaded: save its audio",
    "PaddingCut": "a cut of padding alone",
}

type Record = dict[str, Any]
type Numbered = Iterable[tuple[int, Any]]


def is_lhotse(record: Any) -> bool:
    """By a manifest's first record."""
    keys = record.keys() if isinstance(record, dict) else set()
    is_supervision = keys >= {"recording_id", "start", "duration"}
    has_own_file = any(re.search("path|file|audio|wav", key) for key in keys)
    is_cut = "supervisions" in keys or keys >= {"tracks", "type"}
    return is_cut or keys >= {"sources", "sampling_rate"} or (is_supervision and not has_own_file)


def recordings_of(path: str) -> str | None:
    """The manifest of recordings that belongs to one of supervisions, going by its name."""
    folder, name = os.path.split(path)
    other = name.replace("supervisions", "recordings")
    return os.path.join(folder, other) if other != name and is_json(name) else None


def without_their_recordings(paths: list[str]) -> list[str]:
    """Recordings that are given beside their supervisions are read through those."""
    given = set(paths)
    pairs = ((path, other) for path in paths if (other := recordings_of(path)) in given)
    used = {other for path, other in pairs if is_lhotse(next(read_records(path), (0, None))[1])}
    return [path for path in paths if path not in used]


def fullest(paths: Sequence[str]) -> list[str]:
    """Of the files in a folder, the manifests of the kind that says most."""
    named = ([p for p in paths if kind in os.path.basename(p) and is_json(p)] for kind in KINDS)
    return next(filter(None, named), [])


def read_lhotse(path: str, records: Numbered, strict: bool) -> pa.Table:
    name = printable(path)
    rows = [*_rows(path, records)]
    sheet = from_records(name, ((number, labels) for number, _, labels in rows))
    sheet = replace(sheet, columns=[c for c in sheet.columns if not is_cutting(c.header)])
    found = places(sheet, rows[-1][0]).take([number - 1 for number, _, _ in rows])
    labels = {label: values.take(found) for label, values in read_labels(sheet, strict).items()}
    fields = ("id", "path", "start", "end", "channel", "problem")
    table = recordings({field: [own.get(field) for _, own, _ in rows] for field in fields})
    ids, files = (hide_secrets(table[field].combine_chunks()) for field in fields[:2])
    files = resolve(files.fill_null(""), likeliest_root(os.path.dirname(path), files.drop_null()))
    located = {"id": ids, "path": pc.if_else(table["path"].is_valid(), files, "")}
    return recordings(columns_of(table) | located | labels)


def _rows(path: str, records: Numbered) -> Iterator[tuple[int, Record, Record]]:
    """For each record: its number, where its audio is, and its labels."""
    known: dict[str, Record] | None = None
    for number, record in records:
        try:
            if "recording_id" in record:
                known = _recordings_beside(path) if known is None else known
                recording, spoken = known.get(record["recording_id"]), [record]
            elif "sources" in record:
                recording, spoken = record, []
            else:
                recording, spoken = record.get("recording"), record.get("supervisions", [])
            located = {"id": str(record["id"])} | _located(record, recording)
            yield number, located, _labels(spoken) | _custom(record)
        except UsageError:
            raise
        except (LookupError, TypeError, ValueError, AttributeError) as error:
            cause = f"it lacks {error}" if isinstance(error, KeyError) else "a field is wrong"
            raise UsageError(f"{printable(path)}, row {number}: not lhotse's: {cause}") from None


def _recordings_beside(path: str) -> dict[str, Record]:
    other = recordings_of(path)
    if other is None or kind_of(other) is None:
        raise UsageError(
            f"{printable(path)} holds lhotse's supervisions, which name no files. Put their "
            "recordings beside it, in a file with `recordings` for `supervisions` in its name"
        )
    return {record["id"]: record for _, record in read_records(other)}


def _located(record: Record, recording: Record | None) -> Record:
    if recording is None:
        return _unread(UNREAD.get(record.get("type", ""), "the manifest gives no recording of it"))
    if changes := {each["name"] for each in recording.get("transforms") or ()} - {"Resample"}:
        return _unread(f"its audio is changed when it is loaded ({min(changes)}): save it")
    sources = recording["sources"]
    wanted = record.get("channel", [c for source in sources for c in source["channels"]])
    wanted = set(wanted) if isinstance(wanted, list) else {wanted}
    source = next((each for each in sources if wanted <= set(each["channels"])), None)
    if source is None or 1 < len(wanted) < len(source["channels"]):
        return _unread("its channels are not one of a file's, nor all: give a row for each")
    if source["type"] not in ("file", "url"):
        return _unread(UNREAD.get(source["type"], "a kind of source that is not read"))
    found: Record = {"path": str(source["source"])}
    if len(wanted) < len(source["channels"]):
        found["channel"] = source["channels"].index(*wanted)
    if record is not recording:
        start, duration = float(record["start"]), float(record["duration"])
        if not (0 <= start < start + duration < LATEST_TIME):
            return found | {"problem": "unreadable: its start or duration makes no sense"}
        found |= {"start": start, "end": round(start + duration, 8)}
    return found


def _unread(cause: str) -> Record:
    return {"problem": f"unsupported: {cause}"}


def _custom(record: Record) -> Record:
    return {
        key: value for key, value in (record.get("custom") or {}).items() if isinstance(value, str)
    }


def _labels(supervisions: list[Record]) -> Record:
    """What all of a cut's supervisions agree on, and their text."""
    each = [_custom(own) | {label: own.get(label) for label in LABELS} for own in supervisions]
    if len(each) < 2:
        return each[0] if each else {}
    agreed = {
        key: value for key, value in each[0].items() if all(o.get(key) == value for o in each)
    }
    return agreed | {"text": " ".join(filter(None, (own["text"] for own in each)))}
