"""The manifest of the recordings that an audit keeps."""

import os

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gpuprof.audio.storage.names import printable
from gpuprof.audio.storage.urls import URL
from gpuprof.corpus.choosing import all_labels
from gpuprof.corpus.columns import AGE_SPAN, recognise
from gpuprof.corpus.cuts import is_cutting
from gpuprof.corpus.sheets.cells import AGE_WORDS

PLACES = ("id", "path", "member", "start", "end", "channel", "speaker")
RANGES = {years: word for word, years in reversed(AGE_WORDS.items()) if word != "fourties"}


def manifest(recordings: pa.Table, kept: np.ndarray) -> pa.Table:
    """Of a table of recordings with all its columns. It reads the same from any folder."""
    filled = [name for name in PLACES if recordings[name].null_count < len(recordings)]
    columns = {name: recordings[name] for name in PLACES if name in ("path", *filled)}
    paths, here = recordings["path"], printable(os.path.join(os.getcwd(), ""))
    is_whole = pc.match_substring_regex(paths, f"^/|{URL}")
    columns["path"] = pc.if_else(is_whole, paths, pc.binary_join_element_wise(here, paths, ""))
    for name, values in all_labels(recordings).items():
        # Read again, such a name would cut the recordings, or stand for a label that it is not.
        known = name not in recordings.column_names and recognise(name)
        misleads = name in columns or known or (is_cutting(name) and name != "duration")
        columns[f"{name}_given" if misleads else name] = values
    if "age" in recordings.column_names:
        ranges = pc.index_in(recordings["age"], pa.array([*RANGES], pa.float64()))
        words, is_range = (
            pa.array(RANGES.values()).take(ranges),
            pc.greater(recordings[AGE_SPAN], 0),
        )
        if pc.any(is_range).as_py():
            columns["age"] = pc.if_else(
                is_range.fill_null(False), words, recordings["age"].cast("str")
            )
    return pa.table(columns).filter(kept)
