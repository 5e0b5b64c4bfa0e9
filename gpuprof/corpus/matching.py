"""Joins a table of labels to recordings, by file or by speaker."""

import logging
import os

import pyarrow as pa
import pyarrow.compute as pc

from gpuprof.audio.storage.names import printable
from gpuprof.corpus.columns import GIVEN, columns_of, recordings
from gpuprof.corpus.cuts import channel_column, time_columns
from gpuprof.corpus.labels import read_labels
from gpuprof.corpus.people import NAMES_SHOWN, folder_corpus
from gpuprof.corpus.rules import Choice, Recording, Rule, choose, table_key
from gpuprof.corpus.sheets.sheet import Sheet, complain
from gpuprof.errors import UsageError

log = logging.getLogger(__name__)


def _recordings(table: pa.Table) -> list[Recording]:
    here = printable(os.path.join(os.getcwd(), ""))
    columns = (table[name].to_pylist() for name in ("id", "path", "member", "speaker"))
    return [
        Recording(
            table_key(name),
            table_key(
                os.path.normpath(f"{'' if path.startswith('/') else here}{path}/{member or ''}")
            ),
            speaker,
        )
        for name, path, member, speaker in zip(*columns, strict=True)
    ]


def apply_labels(table: pa.Table, sheet: Sheet, folder: str, match: str, strict: bool) -> pa.Table:
    """One rule serves for all recordings, so that none matches by chance.

    Args:
        folder: of the sheet's file.
    """
    everyone = _recordings(table)
    choice = choose(sheet, printable(os.path.join(os.path.abspath(folder), "")), everyone, match)
    rule, _, rows = choice
    labels = read_labels(sheet.without([rule.table.column]), strict)
    if rule.setting == "file":
        _refuse_cuts(sheet, table)
        _check_one_file_a_row(sheet, everyone, rows)
    labels = _agreeing(sheet, rule, labels, strict)
    given = {name: values.take(pa.array(rows, pa.int64())) for name, values in labels.items()}
    speakers = _speakers(choice, everyone)
    _report(sheet, choice, everyone, speakers)
    if rule.setting != "file":
        given["speaker"] = pa.array(speakers, pa.string())
    if "speaker" in given and "corpus" not in given:
        # The table names these people, so the folders that their files are in do not part them.
        named = given["speaker"].is_valid()
        if len(table["corpus"].filter(named).unique()) > 1:
            given["corpus"] = pc.if_else(named, folder_corpus(folder), None)
    known = columns_of(table)
    merged = {name: pc.coalesce(values, known.get(name, values)) for name, values in given.items()}
    return recordings(known | merged)


def _speakers(choice: Choice, everyone: list[Recording]) -> list[str | None]:
    """As the recordings spell them. A folder beside those of speakers is one too, row or no row."""
    rule, matches, _ = choice
    pairs = [*zip(everyone, matches, strict=True)]
    depths = {each.path.count("/") for each, match in pairs if match and rule.by_folder}

    def unlisted(recording: Recording) -> str | None:
        is_beside = recording.speaker is None and recording.path.count("/") in depths
        return next(iter(rule.names(recording)), None) if is_beside else None

    return [match[1] if match else unlisted(each) for each, match in pairs]


def _report(
    sheet: Sheet, choice: Choice, everyone: list[Recording], speakers: list[str | None]
) -> None:
    rule, _, rows = choice
    left = [number for number, row in enumerate(rows) if row is None]
    log.info(
        "%s labels %d of %d recordings by %s (match=%s).",
        *(sheet.name, len(rows) - len(left), len(rows), rule.words, rule.setting),
    )
    if left:
        folders = [*dict.fromkeys(filter(None, (speakers[number] for number in left)))]
        log.warning(
            "%s has no row for %d recordings, such as %s%s",
            *(sheet.name, len(left), everyone[left[0]].id),
            "".join(f"; folder {name} has no labels" for name in folders[:NAMES_SHOWN]),
        )


def _refuse_cuts(sheet: Sheet, table: pa.Table) -> None:
    """Labels of a stretch or a channel must not pass for those of its whole file."""
    times = time_columns(sheet)
    starts = [*times["start"], *(times["onset"] if times["offset"] or times["end"] else ())]
    for name, column in (("start", next(iter(starts), None)), ("channel", channel_column(sheet))):
        cuts = column and not pc.all(pc.match_substring_regex(column.cells, r"^[0.,:]*$")).as_py()
        if column and cuts and table[name].null_count == len(table):
            raise UsageError(
                f"{sheet.name}: {column.header!r} picks a part of each file, which labels= cannot "
                "do. Give the table as the input, or remove the column"
            )


def _agreeing(
    sheet: Sheet, rule: Rule, labels: dict[str, pa.Array], strict: bool
) -> dict[str, pa.Array]:
    """Rows of one name must have one label. Any other column in which they differ is left out."""
    agreeing = dict(labels)
    names, firsts = rule.table.names, rule.table.exact
    repeats = [
        (row, firsts[name]) for row, name in enumerate(names) if name and firsts[name] != row
    ]
    for label, values in labels.items() if repeats else ():
        cells = values.to_pylist()
        for row, first in repeats:
            if cells[row] not in (None, cells[first]):
                message = f"{names[row]!r} has another {label} in row {sheet.rows[first]}"
                if label.startswith(GIVEN):
                    del agreeing[label]
                else:
                    complain(f"{sheet.where(row)}: {message}", strict)
                break
    return agreeing


def _check_one_file_a_row(sheet: Sheet, everyone: list[Recording], rows: list[int | None]) -> None:
    """`a.wav` must not label both `anna/a.wav` and `ben/a.wav`."""
    owners: dict[int, str] = {}
    for recording, row in zip(everyone, rows, strict=True):
        if row is not None:
            other = owners.setdefault(row, recording.path)
            if other != recording.path and os.path.dirname(other) != os.path.dirname(
                recording.path
            ):
                raise UsageError(
                    f"{sheet.where(row)} fits both {other} and {recording.path}: add the folder"
                )
