"""VoxCeleb 1 and 2: files such as `id10001/1zcIwhmdeo4/00001.wav`, and `vox1_meta.csv`."""

from collections.abc import Sequence

import pyarrow as pa
import pyarrow.compute as pc

from gpuprof.audio.storage.names import printable
from gpuprof.corpus.columns import filled, parts_of_names
from gpuprof.corpus.labels import read_labels
from gpuprof.corpus.sheets.formats import read_sheet
from gpuprof.errors import UsageError

SPEAKER_TABLES = ("vox1_meta.csv", "vox2_meta.csv")
UTTERANCE = r"(?:^|/)(?P<speaker>id\d{5})/[\w-]{11}/\d{5}\.\w+$"


def is_voxceleb(table: pa.Table) -> bool:
    return parts_of_names(table, UTTERANCE)["speaker"].null_count < len(table)


def label_voxceleb(table: pa.Table, speaker_tables: Sequence[str], strict: bool) -> pa.Table:
    speakers = parts_of_names(table, UTTERANCE)["speaker"]
    table = filled(table, {"speaker": speakers})
    for path in speaker_tables:
        labels = read_labels(read_sheet(path), strict)
        if "speaker" not in labels:
            raise UsageError(f"{printable(path)} has no column VoxCeleb1 ID or VoxCeleb2 ID")
        if "split" in labels:  # Its `dev` set is what models are trained on.
            labels["split"] = pc.replace_substring(labels["split"], "validation", "train")
        found = pc.index_in(speakers, labels.pop("speaker"), skip_nulls=True)
        table = filled(table, {name: values.take(found) for name, values in labels.items()})
    return table
