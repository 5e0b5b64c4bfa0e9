"""The ways in which a table of labels may name recordings, and the choice among them."""

import os
import re
import unicodedata
from collections.abc import Callable, Iterator
from functools import cached_property, partial
from pathlib import Path
from typing import NamedTuple

from gpuprof.corpus.columns import recognise
from gpuprof.corpus.people import loose_name
from gpuprof.corpus.sheets.sheet import Column, Sheet
from gpuprof.errors import UsageError

FOLDER_LEVELS = 4
SAMPLED_ROWS = 2000
"""A rule that matches none of so many recordings is dropped, unless none matches any."""
WORD_END = re.compile(r"[-_. ]|$")

Match = tuple[int, str] | None
"""A row of the table, and the name by which a recording has it."""


class Recording(NamedTuple):
    """Its `path` is absolute, and goes on into a shard as into a folder."""

    id: str
    path: str
    speaker: str | None


class Index:
    """The first row of each name in a column."""

    def __init__(self, column: Column) -> None:
        self.column = column
        self.names = [name and table_key(name) for name in column.cells.to_pylist()]
        self.exact = {name: row for row, name in reversed([*enumerate(self.names)]) if name}

    @cached_property
    def loose(self) -> dict[str, int | None]:
        """None where two names differ only in what `loose_name` ignores."""
        rows: dict[str, int | None] = {}
        for name, row in zip(map(loose_name, self.exact), self.exact.values(), strict=True):
            rows[name] = None if name in rows else row
        return rows

    def find(self, names: list[str]) -> Match:
        """The row of the first of these names that has one, and that name."""
        for name in names:
            if (row := self.exact.get(name)) is not None:
                return row, name
        for name in names:
            if (row := self.loose.get(loose_name(name))) is not None:
                return row, name
        return None


class Rule(NamedTuple):
    """Attributes:
    setting: the value of `match=` that means it.
    words: what it goes by, for messages.
    names: that a recording may have in the table's column, best first.
    """

    setting: str
    words: str
    table: Index
    names: Callable[[Recording], list[str]]

    @property
    def by_folder(self) -> bool:
        return self.setting.startswith(("top", "folder"))

    def match(self, among: list[Recording]) -> list[Match]:
        return list(map(self.table.find, map(self.names, among)))


def table_key(name: str) -> str:
    """macOS writes accents apart from their letters, and Windows has its own slash."""
    return unicodedata.normalize("NFC", name).replace("\\", "/").removeprefix("./")


def _path_endings(index: Index, folder: str) -> Callable[[Recording], list[str]]:
    """A recording's id, and the ends of its path that are as deep as some name in the column."""
    depths = sorted({name.count("/") + 1 for name in index.exact}, reverse=True)
    climbs = any(name.startswith("../") for name in index.exact)

    def names(recording: Recording) -> list[str]:
        parts = recording.path.split("/")
        endings = [os.path.relpath(recording.path, folder)] if climbs else []
        endings += ["/".join(parts[-depth:]) for depth in depths]
        return [recording.id, *endings, *[name.rpartition(".")[0] for name in endings]]

    return names


def _speaker(recording: Recording) -> list[str]:
    return [recording.speaker] if recording.speaker else []


def _top_folder(recording: Recording) -> list[str]:
    return recording.id.split("/")[:-1][:1]


def _folder(recording: Recording, level: int) -> list[str]:
    return recording.path.split("/")[-level - 1 : -level]


def _name_starts(recording: Recording) -> list[str]:
    name = os.path.basename(recording.path)
    return [name[: end.start()] for end in WORD_END.finditer(name)][::-1]


def _rules(sheet: Sheet, folder: str) -> Iterator[Rule]:
    """The surest first. A column of ids, or a first one with an odd header, may hold either."""
    files, speakers = sheet.find("path"), sheet.find("speaker")
    either = sheet.find("id")
    if not (files or speakers or either):
        unknown = (column for column in sheet.columns if not recognise(column.header))
        either = next((column for column in unknown if column.header), None)
    if column := files or either:
        index = Index(column)
        yield Rule("file", "the file's name", index, _path_endings(index, folder))
    if not files and (column := speakers or either):
        index = Index(column)
        yield Rule("speaker", "the input's own speaker", index, _speaker)
        yield Rule("name", "the start of the file's name", index, _name_starts)
        yield Rule("folder", "the file's folder", index, partial(_folder, level=1))
        yield Rule("top", "the first folder in the input", index, _top_folder)
        for level in range(2, FOLDER_LEVELS + 1):
            words = f"the folder {level} levels above the file"
            yield Rule(f"folder:{level}", words, index, partial(_folder, level=level))


class Choice(NamedTuple):
    """A rule, with the match and the table's row that it gives each recording."""

    rule: Rule
    matches: list[Match]
    rows: list[int | None]

    @property
    def used(self) -> set[int | None]:
        return set(self.rows) - {None}

    def includes(self, other: "Choice") -> bool:
        return all(
            theirs in (None, ours) for ours, theirs in zip(self.rows, other.rows, strict=True)
        )

    def keeps_folders_whole(self, everyone: list[Recording]) -> bool:
        found: dict[str, int | None] = {}
        pairs = zip(everyone, self.rows, strict=True)
        return all(found.setdefault(os.path.dirname(r.path), row) == row for r, row in pairs)


def choose(sheet: Sheet, folder: str, everyone: list[Recording], setting: str) -> Choice:
    """The rule that `match=` names, or for `auto` the only one that can be meant.

    Args:
        folder: of the sheet's file.
    """
    rules = list(_rules(sheet, folder))
    if not (rules and rules[0].table.exact):
        raise UsageError(f"{sheet.name} needs rows under a column 'path' or 'speaker'")
    named = [rule for rule in rules if setting.removesuffix(":1") in ("auto", rule.setting)]
    if not named:
        column = rules[0].table.column.header
        raise UsageError(f"match={setting} does not suit {sheet.name}, which goes by {column!r}")
    sample = everyone[:: len(everyone) // SAMPLED_ROWS + 1]
    choices: list[Choice] = []
    for rule in [rule for rule in named if any(rule.match(sample))] or named:
        matches = rule.match(everyone)
        choice = Choice(rule, matches, [None if m is None else m[0] for m in matches])
        if choice.used and rule.setting == "speaker" and all(each.speaker for each in everyone):
            return choice
        if choice.used and not any(earlier.includes(choice) for earlier in choices):
            choices = [*(earlier for earlier in choices if not choice.includes(earlier)), choice]
    if not choices:
        tried = "the name of a file, its start, its folder or its speaker"
        raise UsageError(
            f"{sheet.name} matches no recording, such as {everyone[0].id!r}: "
            f"{min(rules[0].table.exact)!r} is not {tried if setting == 'auto' else named[0].words}"
        )
    return choices[0] if setting != "auto" else _beyond_doubt(sheet, choices, everyone)


def _beyond_doubt(sheet: Sheet, choices: list[Choice], everyone: list[Recording]) -> Choice:
    if len(choices) == 1 and not _may_be_takes(choices[0], everyone):
        return choices[0]
    if len(choices) == 1:
        raise UsageError(
            f"{sheet.name} fits only the numbers of the files, which recur from folder to folder "
            "as takes do. If they are speakers, give match=name; otherwise name the speakers as "
            "their folders are named"
        )
    fitting = [c for c in choices if c.keeps_folders_whole(everyone)]
    if len(fitting) > 1:
        whole_table = len(choices[0].rule.table.exact)
        fitting = [c for c in fitting if None not in c.rows and len(c.used) == whole_table]
    # Numbered sessions keep folders whole too, but leave out speakers that another rule finds.
    if len(fitting) == 1 and len(fitting[0].used) == max(len(c.used) for c in choices):
        return fitting[0]
    options = "; ".join(
        f"match={rule.setting} goes by {rule.words} ({len(rows) - rows.count(None):,} recordings)"
        for rule, _, rows in choices
    )
    raise UsageError(f"{sheet.name} fits the recordings in several ways. Choose one: {options}")


def _may_be_takes(choice: Choice, everyone: list[Recording]) -> bool:
    """Whether files are named by a bare number that comes again in other folders."""
    if choice.rule.setting != "name":
        return False
    found = [(r.path, m) for r, m in zip(everyone, choice.matches, strict=True) if m]
    bare = all(m[1].isdigit() and m[1] == Path(path).stem for path, m in found)
    return bare and len({(os.path.dirname(path), m[0]) for path, m in found}) > len(choice.used)
