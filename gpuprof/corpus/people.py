"""Who a recording is of: a speaker's name within a corpus. All counts of people use this."""

import logging
import os
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gpuprof.audio.storage.names import printable
from gpuprof.corpus.sheets.cells import split_named

log = logging.getLogger(__name__)

SEPARATOR = "\x1f"
FOLDER_MARK = "\0"
"""Starts a `corpus` that is still the path of a folder."""
WORLDWIDE = r"^[0-9a-fA-F-]{32,}$"
"""A hash or UUID names the same person in any corpus."""
NAMES_SHOWN = 5


def people(recordings: pa.Table) -> pa.Array:
    """The key of each recording's speaker; null where none is named."""
    names, corpora = recordings["speaker"], recordings["corpus"].fill_null("")
    within = pc.if_else(pc.match_substring_regex(names, WORLDWIDE), "", corpora)
    return pc.binary_join_element_wise(names, within, SEPARATOR).combine_chunks()


def name_of(person: str) -> str:
    return person.partition(SEPARATOR)[0]


def loose_name(name: str) -> str:
    """Spreadsheets turn 007 into 7 or 7.0, and people mix cases."""
    digits = name.removesuffix(".0")
    return digits.lstrip("0") if digits.isdigit() else name.casefold()


def namesakes(keys: np.ndarray) -> np.ndarray:
    """One name for all people whose names are alike. They may be one, so folds go by this."""
    distinct, index = np.unique(keys, return_inverse=True)
    first: dict[str, str] = {}
    names = [first.setdefault(loose_name(name), name) for name in map(name_of, distinct.tolist())]
    return np.array(names, str)[index]


def folder_corpus(folder: str) -> str:
    """The `corpus` of what a folder holds, until `corpus_names` has seen every folder."""
    return FOLDER_MARK + printable(os.path.abspath(folder))


def corpus_names(corpora: pa.ChunkedArray) -> pa.Array:
    """Each folder gets its own name, with as many of those above as tell it from the others.

    Folders such as `train` beside `test` are parts of the corpus in the folder above them.
    """
    encoded = corpora.combine_chunks().dictionary_encode()
    given = encoded.dictionary.to_pylist()
    homes = {name: name[1:] for name in given if name.startswith(FOLDER_MARK)}
    wholes = _wholes(homes.values())
    homes = {name: wholes.get(folder, folder) for name, folder in homes.items()}
    endings = _shortest_endings(set(homes.values()))
    names = [endings[homes[name]] if name in homes else name for name in given]
    return pa.array(names, pa.string()).take(encoded.indices)


def _wholes(folders: Iterable[str]) -> dict[str, str]:
    """The folder above each one that is named as a split, and lies beside another split."""
    parts: dict[str, dict[str, str]] = defaultdict(dict)
    for folder in folders:
        if side := split_named(os.path.basename(folder)):
            parts[os.path.dirname(folder)][folder] = side
    return {part: above for above, own in parts.items() if len({*own.values()}) > 1 for part in own}


def _shortest_endings(folders: Collection[str]) -> dict[str, str]:
    endings, depth = dict[str, str](), 0
    while waiting := [folder for folder in folders if folder not in endings]:
        depth += 1
        tried = {folder: "/".join(folder.split("/")[-depth:]) for folder in waiting}
        counts = Counter(tried.values())
        endings |= {folder: ending for folder, ending in tried.items() if counts[ending] == 1}
    return endings


def warn_of_doubts(recordings: pa.Table) -> None:
    """Names that may stand for more people than they seem to, or for fewer."""
    if recordings["speaker"].null_count == len(recordings):
        return
    table = pa.table({"person": people(recordings), "gender": recordings["gender"]})
    genders = table.group_by("person", use_threads=False).aggregate([("gender", "count_distinct")])
    genders = genders.filter(genders["person"].is_valid())
    if both := genders["person"].filter(pc.greater(genders["gender_count_distinct"], 1)):
        log.warning(
            "%s labelled both female and male: a label is wrong, or two people share the name",
            name_speakers(map(name_of, both.to_pylist())),
        )
    counts = Counter(map(name_of, genders["person"].to_pylist()))
    if shared := [name for name, count in counts.items() if count > 1]:
        log.warning(
            "%s in several corpora, and taken for another person in each. If it is the same "
            "person, give the inputs one value in a `corpus` column",
            name_speakers(shared),
        )


def name_speakers(names: Iterable[str]) -> str:
    """The subject and verb of a sentence, such as `speakers a, b are`."""
    names = sorted(set(names))
    shown = ", ".join(names[:NAMES_SHOWN])
    more = f" and {len(names) - NAMES_SHOWN:,} more" if len(names) > NAMES_SHOWN else ""
    return f"speaker {shown} is" if len(names) == 1 else f"speakers {shown}{more} are"
