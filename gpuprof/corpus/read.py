"""Files, folders, manifests, layouts and shards to one table of recordings."""

import os
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from itertools import groupby
from operator import itemgetter

import pyarrow as pa
import pyarrow.compute as pc

from gpuprof.audio.decode import Source
from gpuprof.audio.storage.access import kind_of
from gpuprof.audio.storage.forms import unread_form
from gpuprof.audio.storage.names import is_archive, is_audio, printable
from gpuprof.audio.storage.remote import matching
from gpuprof.audio.storage.urls import is_url, plain_path, without_secrets
from gpuprof.conf.run import RunSettings
from gpuprof.corpus.choosing import with_traits
from gpuprof.corpus.columns import METERED, SCHEMA, columns_of, join, recordings, traits
from gpuprof.corpus.folder import in_corpus, read_folder
from gpuprof.corpus.layouts.kaldi import read_kaldi
from gpuprof.corpus.layouts.lhotse import without_their_recordings
from gpuprof.corpus.layouts.listed import read_listed
from gpuprof.corpus.layouts.shards import list_shards
from gpuprof.corpus.manifest import read_manifest, within_reach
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
    allowed: bool = False,
) -> pa.Table:
    """One row for each recording, in input order: `columns.SCHEMA`, then a column for each trait.

    No audio is opened. Ids are unique; speakers are so within a corpus.

    Args:
        labels: a table of labels by file or speaker, which replace those of the inputs.
        match: how that table names the recordings, as the setting of this name says.
        strict: refuse a label that cannot be read. Otherwise it is null, with a warning.
        given: also return the input's other columns, for `with_traits` or `with_kept`.
        segments: the RTTM or TextGrid files that cut the recordings, and the tier to take.
        allowed: as the setting `allow_urls`.
    """
    if isinstance(inputs, Sheet):
        table = in_corpus(within_reach(read_manifest(inputs, "", strict), "", allowed), "")
    else:
        paths = [inputs] if isinstance(inputs, str | os.PathLike) else inputs
        table = _read_paths(paths, strict, allowed)
    within = None
    if segments:
        table = cut_by_segments(table, *segments)
        table, within = table.drop_columns(WITHIN), table[WITHIN]
    if labels is not None:
        path = plain_path(os.fsdecode(labels))
        table = apply_labels(table, read_sheet(path), os.path.dirname(path), match, strict)
    named = {"id": unique_ids(table["id"]), "corpus": corpus_names(table["corpus"])}
    table = recordings(columns_of(table) | named)
    warn_of_doubts(table)
    if within is not None:
        own = pc.binary_join_element_wise(table["corpus"], within, "/")
        table = recordings(columns_of(table) | {"corpus": pc.coalesce(own, table["corpus"])})
    return table if given else table.select([*SCHEMA.names, *traits(table)])


def _read_paths(inputs: Sequence[PathLike], strict: bool, allowed: bool) -> pa.Table:
    paths = [path for given in inputs for path in _expanded(os.fsdecode(given))]
    if not paths:
        raise UsageError("no input: give audio files, folders or manifests")
    kinds = [(_kind(path, len(paths) > 1), path) for path in without_their_recordings(paths)]
    # A lost file among others is a row. Anything else that is missing is a slip of the hand.
    missing = [path for kind, path in kinds if kind == "missing"]
    for path in missing:
        if len(missing) == len(kinds) or not is_audio(path):
            raise UsageError(f"{printable(path)} does not exist")
    return join(
        [
            table
            for kind, run in groupby(kinds, itemgetter(0))
            for table in _read(kind, [path for _, path in run], strict, allowed)
        ]
    )


def _expanded(path: str) -> list[str]:
    """No shell can fill in the `*` of a URL."""
    if not is_url(path := plain_path(path)):
        return [path]
    if without_secrets(path) != path:
        raise UsageError(f"{without_secrets(path)} holds a credential: put it in the environment")
    with _naming(path):
        return (matching(path) if "*" in path else []) or [path]


@contextmanager
def _naming(path: str) -> Iterator[None]:
    """A store that fails while its files are listed stops the run."""
    try:
        yield
    except AudioError as error:
        raise UsageError(f"{path}: {error.detail}") from None


def read_labelled(
    inputs: Corpus, settings: RunSettings, learnt: Mapping[str, Sequence[str]] | None = None
) -> pa.Table:
    """The recordings with the traits to learn, or with those that a model has `learnt`."""
    return with_traits(read_as_set(inputs, settings, strict=True), settings.traits, learnt)


def read_as_set(inputs: Corpus, settings: RunSettings, strict: bool) -> pa.Table:
    """With the labels and segments that the settings name, and every column that is given."""
    segments = (settings.segments, settings.tier) if settings.segments else None
    labels, match, allowed = settings.labels, settings.match, settings.allow_urls
    return read_recordings(
        inputs, labels, match, strict=strict, given=True, segments=segments, allowed=allowed
    )


def _kind(path: str, among_others: bool) -> str:
    if among_others and is_url(path) and is_audio(path):  # Asking about each would take long.
        return "file"
    with _naming(path):
        found = kind_of(path)
    if found != "file":
        return "folder" if found else "missing"
    if os.path.basename(path) == "wav.scp":
        return "kaldi"
    if is_archive(path) or is_table(path):
        return "shard" if is_archive(path) else "manifest"
    if not is_audio(path) and (form := unread_form(path)):
        raise UsageError(f"{printable(path)} is {form}")
    return "file"


def _read(kind: str, paths: list[str], strict: bool, allowed: bool) -> Iterator[pa.Table]:
    """A corpus is named for the folder that was given, or that holds what was given."""
    if kind in ("file", "missing"):
        names = [printable(path) for path in paths]
        corpora = [folder_corpus(os.path.dirname(path)) for path in paths]
        yield recordings({"id": names, "path": names, "corpus": corpora})
        return
    shards = iter(list_shards(paths, strict) if kind == "shard" else ())
    for path in paths:
        folder = path if kind == "folder" else os.path.dirname(path)
        with _naming(path):
            if kind in ("folder", "kaldi"):
                table = (read_folder if kind == "folder" else read_kaldi)(folder, strict)
            else:
                table = next(shards) if kind == "shard" else read_listed(path, strict)
        if len(table) == 0:
            raise UsageError(f"found no recordings in {printable(path)}")
        yield in_corpus(within_reach(table, path, allowed), folder)


def unique_ids(ids: pa.ChunkedArray) -> pa.ChunkedArray | list[str]:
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


def for_decoders(table: pa.Table) -> pa.Table:
    """The columns that `sources` reads."""
    fields = [name for name in Source._fields if name != METERED or name in table.column_names]
    return table.select([*fields, "problem"])


def sources(table: pa.Table) -> Iterator[Source | AudioError]:
    """What to decode for each row, or why there is nothing."""
    for part in for_decoders(table).to_batches(ROWS_AT_ONCE):
        for *source, problem in zip(*(column.to_pylist() for column in part.columns), strict=True):
            yield Source(*source) if problem is None else AudioError(*problem.split(": ", 1))
