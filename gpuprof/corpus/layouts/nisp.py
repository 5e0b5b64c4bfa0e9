"""NISP: files such as `Hin_0001_Eng_f_0000.wav`, and their labels in `total_spkrinfo.list`."""

import os

import pyarrow as pa
import pyarrow.compute as pc

from gpuprof.audio.storage.access import kind_of
from gpuprof.audio.storage.names import printable
from gpuprof.corpus.columns import columns_of, recordings
from gpuprof.corpus.labels import read_labels
from gpuprof.corpus.sheets.formats import read_text
from gpuprof.corpus.sheets.sheet import from_rows
from gpuprof.errors import UsageError

SPEAKER_TABLE = "total_spkrinfo.list"
SPLIT_FILES = {"train_spkrID": "train", "test_spkrID": "test"}
UTTERANCE = r"(?:^|/)(?P<speaker>[A-Z][a-z]{2}_\d{4})_(?P<language>[A-Za-z]{3})_[^/]*$"
LABEL_FIELDS = 8
"""The rest are place names, some of several words."""
LANGUAGES = {"eng": "en", "hin": "hi", "kan": "kn", "mal": "ml", "tam": "ta", "tel": "te"}


def is_nisp(table: pa.Table) -> bool:
    return bool(pc.any(pc.match_substring_regex(table["path"], UTTERANCE)).as_py())


def label_nisp(table: pa.Table, speaker_table: str, strict: bool) -> pa.Table:
    header, *lines = (line.split()[:LABEL_FIELDS] for line in read_text(speaker_table).split("\n"))
    name = printable(speaker_table)
    labels = read_labels(from_rows(name, header or [""], enumerate(lines, 2)), strict)
    if "speaker" not in labels:
        raise UsageError(f"{name} does not begin with NISP's header, Speaker_ID Gender ...")
    parts = pc.extract_regex(table["path"], UTTERANCE)
    speakers = pc.struct_field(parts, "speaker")
    found = pc.index_in(speakers, labels["speaker"])
    labelled = {name: values.take(found) for name, values in labels.items()}
    splits = {
        entry.split("___")[0]: split
        for file, split in SPLIT_FILES.items()
        if kind_of(path := os.path.join(os.path.dirname(speaker_table), file))
        for entry in read_text(path).split()
    }
    languages = pc.utf8_lower(pc.struct_field(parts, "language")).to_pylist()
    labelled |= {
        "speaker": speakers,
        "split": list(map(splits.get, speakers.to_pylist())),
        "language": list(map(LANGUAGES.get, languages)),
    }
    return recordings(columns_of(table) | labelled)
