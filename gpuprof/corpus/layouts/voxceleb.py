"""VoxCeleb 1 and 2: files such as `id10001/1zcIwhmdeo4/00001.wav`, and `vox1_meta.csv`."""

import re
from collections.abc import Sequence

import pyarrow as pa
import pyarrow.compute as pc

from gpuprof.audio.storage.names import printable
from gpuprof.corpus.columns import filled, parts_of_names
from gpuprof.corpus.labels import read_labels
from gpuprof.corpus.sheets.formats import read_text
from gpuprof.corpus.sheets.sheet import from_rows

SPEAKER_TABLES = ("vox1_meta.csv", "vox2_meta.csv")
UTTERANCE = r"(?:^|/)(?P<speaker>id\d{5})/[\w-]{11}/\d{5}\.\w+$"
WANTED = ("gender", "nationality", "set")


def is_voxceleb(table: pa.Table) -> bool:
    return parts_of_names(table, UTTERANCE)["speaker"].null_count < len(table)


def label_voxceleb(table: pa.Table, speaker_tables: Sequence[str], strict: bool) -> pa.Table:
    speakers = parts_of_names(table, UTTERANCE)["speaker"]
    table = filled(table, {"speaker": speakers})
    for path in speaker_tables:
        header, *lines = (re.split(r" *[\t,] *", line) for line in read_text(path).split("\n"))
        taken = [at for at, name in enumerate(header) if at and name.strip().lower() in WANTED]
        rows = [
            # Its `dev` set is what models are trained on.
            (number, [line[0], *(re.sub(r"^dev\b", "train", line[at]) for at in taken)])
            for number, line in enumerate(lines, 2)
            if len(line) >= len(header)
        ]
        sheet = from_rows(printable(path), ["speaker", *(header[at] for at in taken)], rows)
        labels = read_labels(sheet, strict)
        found = pc.index_in(speakers, labels.pop("speaker"), skip_nulls=True)
        table = filled(table, {name: values.take(found) for name, values in labels.items()})
    return table
