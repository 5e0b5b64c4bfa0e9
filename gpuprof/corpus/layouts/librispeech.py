"""LibriSpeech and LibriTTS: files such as `dev-clean/84/121123/84-121123-0000.flac`."""

import pyarrow as pa
import pyarrow.compute as pc

from gpuprof.corpus.columns import filled, parts_of_names
from gpuprof.corpus.sheets import cells

SPEAKER_TABLE = "speakers.txt"
UTTERANCE = (
    r"(?:^|/)(?:(?P<subset>[^/]*)/)?(?P<speaker>\d+)/\d+/"
    r"(?P<reader>\d+)[-_]\d+(?:-\d{4}|_\d{6}_\d{6})\.\w+$"
)


def is_librispeech(table: pa.Table) -> bool:
    return parts_of_names(table, UTTERANCE)["speaker"].null_count < len(table)


def label_librispeech(table: pa.Table, speaker_table: str) -> pa.Table:
    """Args:
    speaker_table: the text of `SPEAKERS.TXT`, or empty.
    """
    parts = parts_of_names(table, UTTERANCE)
    fits = pc.equal(parts["speaker"], parts["reader"])
    speakers, subsets = (pc.if_else(fits, parts[name], None) for name in ("speaker", "subset"))
    lines = (line.lower().split("|") for line in speaker_table.splitlines())
    genders = {line[0].strip(): cells.GENDERS.get(line[1].strip()) for line in lines if line[1:]}
    splits = {name: cells.split_named(name or "") for name in subsets.unique().to_pylist()}
    labels = {
        "speaker": speakers,
        "gender": pa.array(map(genders.get, speakers.to_pylist()), pa.string()),
        "split": pa.array(map(splits.get, subsets.to_pylist()), pa.string()),
    }
    return filled(table, labels)
