"""TIMIT: a folder for each speaker, such as `FCJF0`, and their labels in `SPKRINFO.TXT`."""

import re
from datetime import date

import pyarrow as pa
import pyarrow.compute as pc

from gpuprof.audio.storage.names import printable
from gpuprof.corpus.columns import columns_of, recordings
from gpuprof.corpus.labels import read_labels
from gpuprof.corpus.sheets.formats import read_text
from gpuprof.corpus.sheets.sheet import from_rows, mask

SPEAKER_TABLE = "spkrinfo.txt"
UTTERANCE = r"(?i)(?:^|[/_-])(?P<speaker>[fm][a-z]{3}\d)/s[aix]\d+(?:\.wav)?\.\w+$"
DATE = re.compile(r"(\d\d)/(\d\d)/(\d\d)")
DAYS_A_YEAR = 365.25


def is_timit(table: pa.Table) -> bool:
    return bool(pc.any(pc.match_substring_regex(table["path"], UTTERANCE)).as_py())


def without_copies(table: pa.Table) -> pa.Table:
    """One common copy of the corpus has each file twice, as `SA1.WAV` and `SA1.WAV.wav`."""
    paths = table["path"].combine_chunks()
    converted = mask(pc.match_substring_regex(paths, r"(?i)(^|/)s[aix]\d+\.wav\.wav$"))
    has_original = mask(pc.is_in(pc.utf8_slice_codeunits(paths, 0, -4), paths))
    return table.filter(~(converted & has_original))


def _age(recorded: str, born: str) -> str:
    try:
        days = [
            date(1900 + int(year), int(month), int(day)).toordinal()
            for month, day, year in DATE.findall(f"{recorded} {born}")
        ]
        return repr((days[0] - days[1]) / DAYS_A_YEAR)
    except (ValueError, IndexError):
        return ""


def label_timit(table: pa.Table, speaker_table: str, strict: bool) -> pa.Table:
    rows = []
    for number, line in enumerate(read_text(speaker_table).split("\n"), 1):
        if len(fields := line.split()) >= 7 and not line.startswith(";"):
            initials, sex, _, use, recorded, born, height = fields[:7]
            rows.append((number, [initials.upper(), sex, use, _age(recorded, born), height]))
    headers = ["speaker", "gender", "split", "age", "height"]
    labels = read_labels(from_rows(printable(speaker_table), headers, rows), strict)
    folders = pc.struct_field(pc.extract_regex(table["path"], UTTERANCE), "speaker")
    speakers = pc.utf8_upper(folders)
    found = pc.index_in(pc.utf8_slice_codeunits(speakers, 1), labels["speaker"])
    labelled = {name: values.take(found) for name, values in labels.items()}
    english = pc.if_else(speakers.is_valid(), "en", None)
    return recordings(columns_of(table) | labelled | {"speaker": speakers, "language": english})
