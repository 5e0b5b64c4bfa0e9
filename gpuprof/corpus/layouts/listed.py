"""A file that lists recordings, in whichever layout it turns out to be."""

import os
from itertools import chain, islice

import pyarrow as pa

from gpuprof.audio.storage.names import is_parquet, printable
from gpuprof.corpus.layouts.common_voice import read_any_manifest
from gpuprof.corpus.layouts.hugging_face import holds_audio, read_parquet_audio
from gpuprof.corpus.layouts.lhotse import is_lhotse, read_lhotse
from gpuprof.corpus.sheets.formats import from_records, is_json, read_records, read_sheet


def read_listed(path: str, strict: bool) -> pa.Table:
    if is_parquet(path) and holds_audio(path):
        return read_parquet_audio(path, strict)
    if not is_json(path):
        return read_any_manifest(read_sheet(path), os.path.dirname(path), strict)
    following = read_records(path)
    first = [*islice(following, 1)]
    records = chain(first, following)
    if first and is_lhotse(first[0][1]):
        return read_lhotse(path, records, strict)
    return read_any_manifest(from_records(printable(path), records), os.path.dirname(path), strict)
