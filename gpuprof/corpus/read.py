"""Files, folders, manifests, layouts and shards to one table of recordings."""

import os
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from itertools import groupby

import pyarrow as pa
import pyarrow.compute as pc

from gpuprof.audio.decode import Source
from gpuprof.audio.names import is_audio, is_tar, printable
from gpuprof.conf.run import RunSettings
from gpuprof.corpus.choosing import with_traits
from gpuprof.corpus.columns import SCHEMA, columns_of, join, recordings, traits
from gpuprof.corpus.folder import in_corpus, read_folder
from gpuprof.corpus.layouts.common_voice import read_any_manifest
from gpuprof.corpus.layouts.kaldi import read_kaldi
from gpuprof.corpus.layouts.shards import list_shards
from gpuprof.corpus.manifest import read_manifest
from gpuprof.corpus.matching import apply_labels
from gpuprof.corpus.people import corpus_names, folder_corpus, warn_of_doubts
from gpuprof.corpus.segments import WITHIN, cut_by_segments
from gpuprof.corpus.sheets.formats import is_table, read_sheet
from gpuprof.corpus.sheets.sheet import Sheet
from gpuprof.errors import AudioError, UsageError

type PathLike = str | os.PathLike[str]
type Corpus = PathLike | Sequence[PathLike] | Sheet
"""Files, folders and manifests; or a manifest in memory, with paths from the current folder."""

ROWS_AT_ONCE = 4096


def read_recordings(
    inputs: Corpus,
    labels: PathLike | None = None,
    match: str = "auto",
    *,
    strict: bool = True,
    given: bool = False,
    segments: tuple[str, str | None] | None = None,
) -> pa.Table:
    """One row for each recording, in input order: `columns.SCHEMA`, then a column for each trait.

    No audio is opened. Ids are unique; speakers are so within a corpus.

    Args:
        labels: a table of labels by file or speaker, which replace those of the inputs.
        match: how that table names the recordings, as the setting of this name says.
        strict: refuse a label that cannot be read. Otherwise it is null, with a warning.
        given: also return the input's other columns, for `with_traits` or `with_kept`.
        segments: the RTTM or TextGrid files that cut the recordings, and the tier to take.
    """
    if isinstance(inputs, Sheet):
        table = in_corpus(read_manifest(inputs, "", strict), "")
    else:
        table = _read_paths([inputs] if isinstance(inputs, str | os.PathLike) else inputs, strict)
    within = None
    if segments:
        table = cut_by_segments(table, *segments)
        table, within = table.drop_columns(WITHIN), table[WITHIN]
    if labels is not None:
        path = os.fsdecode(labels)
        table = apply_labels(table, read_sheet(path), os.path.dirname(path), match, strict)
    named = {"id": _unique(table["id"]), "corpus": corpus_names(table["corpus"])}
    table = recordings(columns_of(table) | named)
    warn_of_doubts(table)
    if within is not None:
        own = pc.binary_join_element_wise(table["corpus"], within, "/")
        table = recordings(columns_of(table) | {"corpus": pc.coalesce(own, table["corpus"])})
    return table if given else table.select([*SCHEMA.names, *traits(table)])


def _read_paths(inputs: Sequence[PathLike], strict: bool) -> pa.Table:
    paths = [os.fsdecode(path) for path in inputs]
    if not paths:
        raise UsageError("no input: give audio files, folders or manifests")
    # A lost file among others is a row. Anything else that is missing is a slip of the hand.
    missing = [path for path in paths if not os.path.lexists(path)]
    for path in missing:
        if len(missing) == len(paths) or not is_audio(path):
            raise UsageError(f"{printable(path)} does not exist")
    return join(
        [part for kind, run in groupby(paths, _kind) for part in _read(kind, [*run], strict)]
    )


def read_labelled(
    inputs: Corpus, settings: RunSettings, learnt: Mapping[str, Sequence[str]] | None = None
) -> pa.Table:
    """The recordings with the traits to learn, or with those that a model has `learnt`."""
    return with_traits(read_as_set(inputs, settings, strict=True), settings.traits, learnt)


def read_as_set(inputs: Corpus, settings: RunSettings, strict: bool) -> pa.Table:
    """With the labels and segments that the settings name, and every column that is given."""
    segments = (settings.segments, settings.tier) if settings.segments else None
    labels, match = settings.labels, settings.match
    return read_recordings(inputs, labels, match, strict=strict, given=True, segments=segments)


def _kind(path: str) -> str:
    if os.path.isdir(path):
        return "folder"
    if os.path.basename(path) == "wav.scp":
        return "kaldi"
    return "shard" if is_tar(path) else "manifest" if is_table(path) else "file"


def _read(kind: str, paths: list[str], strict: bool) -> Iterator[pa.Table]:
    """A corpus is named for the folder that was given, or that holds what was given."""
    if kind == "file":
        names = [printable(path) for path in paths]
        corpora = [folder_corpus(os.path.dirname(path)) for path in paths]
        yield recordings({"id": names, "path": names, "corpus": corpora})
        return
    folders = paths if kind == "folder" else [os.path.dirname(path) for path in paths]
    if kind == "shard":
        tables = list_shards(paths, strict)
    elif kind == "manifest":
        tables = [read_any_manifest(path, strict) for path in paths]
    else:
        read = read_folder if kind == "folder" else read_kaldi
        tables = [read(folder, strict) for folder in folders]
    for path, folder, table in zip(paths, folders, tables, strict=True):
        if len(table) == 0:
            hint = " (audio files are known by a suffix such as .wav)" if kind == "folder" else ""
            raise UsageError(f"found no recordings in {printable(path)}{hint}")
        yield in_corpus(table, folder)


def _unique(ids: pa.ChunkedArray) -> pa.ChunkedArray | list[str]:
    """An id that comes again becomes `id#2`, `id#3` and so on."""
    if len(ids) == 1 or len(pc.unique(ids)) == len(ids):
        return ids
    names = ids.to_pylist()
    taken = set(names)
    counts: Counter[str] = Counter()
    for row, name in enumerate(names):
        counts[name] += 1
        if counts[name] > 1:
            while (numbered := f"{name}#{counts[name]}") in taken:
                counts[name] += 1
            names[row] = numbered
    return names


def sources(table: pa.Table) -> Iterator[Source | AudioError]:
    """What to decode for each row, or why there is nothing."""
    for part in table.select([*Source._fields, "problem"]).to_batches(ROWS_AT_ONCE):
        for *source, problem in zip(*(column.to_pylist() for column in part.columns), strict=True):
            yield Source(*source) if problem is None else AudioError(*problem.split(": ", 1))
