"""What stored rows were made from, and whether the same files would give them now."""

import base64
import hashlib
import zlib
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, fields
from typing import Any, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gpuprof.audio.pool import DecoderPool, new_reading
from gpuprof.audio.storage.access import stamp_of
from gpuprof.corpus.columns import KEPT
from gpuprof.corpus.read import sources
from gpuprof.engine.devices.memory import longest_recording
from gpuprof.engine.fingerprint import file_stamps, lasting
from gpuprof.errors import AudioError

IDENTITY = ("path", "id", "member", "start", "end", "channel", "speaker", "corpus", "problem")
ROWS_AT_ONCE = 1 << 16
MOST_DECODERS = 4


@dataclass(frozen=True)
class Evidence:
    """One entry for each recording.

    Attributes:
        failed: whether its status may pass.
        stamps: if so, of its status and cause; otherwise of its file.
    """

    failed: np.ndarray
    stamps: np.ndarray

    @classmethod
    def blank(cls, count: int) -> Self:
        return cls(np.zeros(count, bool), np.zeros(count, np.uint64))

    @classmethod
    def of(cls, verdicts: pa.Table, file_stamps: np.ndarray) -> Self:
        failed, stamps = ~lasting(verdicts), file_stamps.copy()
        causes = verdicts.filter(failed).select(["status", "detail"]).to_pylist()
        stamps[failed] = [stamp_of(cause["status"], cause["detail"]) for cause in causes]
        return cls(failed, stamps)


@dataclass(frozen=True)
class Receipt:
    """`Evidence` in a form short enough to store beside the rows.

    Attributes:
        files: a digest of the recordings, and of the stamps of those that did not fail.
        failed: which did, packed.
        failures: a digest of their stamps.
    """

    files: str
    failed: str
    failures: str

    @classmethod
    def of(cls, recordings: pa.Table, evidence: Evidence) -> Self:
        failed, stamps = evidence.failed, evidence.stamps
        files = hashlib.sha256(stamps[~failed].tobytes())
        kept = [name for name in recordings.column_names if name.startswith(KEPT)]
        for block in recordings.select([*IDENTITY, *kept]).to_batches(ROWS_AT_ONCE):
            texts = (column.cast(pa.string()).fill_null("\1") for column in block.columns)
            lines = pc.binary_join_element_wise(*texts, "", "\0")
            files.update(lines.buffers()[2][: pc.sum(pc.binary_length(lines)).as_py() or 0])
        return cls(
            files.hexdigest()[:32],
            base64.b64encode(zlib.compress(np.packbits(failed).tobytes())).decode(),
            hashlib.sha256(stamps[failed].tobytes()).hexdigest()[:32],
        )

    @classmethod
    def read(cls, note: Mapping[str, Any]) -> Self:
        return cls(*(note[field.name] for field in fields(cls)))

    def failed_among(self, count: int) -> np.ndarray:
        bits = np.frombuffer(zlib.decompress(base64.b64decode(self.failed)), np.uint8)
        return np.unpackbits(bits, count=count).astype(bool)


def survey(recordings: pa.Table, claims: Iterable[tuple[int, int, Receipt]]) -> list[Evidence]:
    """The evidence now, for each run of rows from a start to a stop that has a receipt.

    Recordings that had failed are decoded again. Of the others, only the stamps are read.
    """
    runs = [(slice(start, stop), kept.failed_among(stop - start)) for start, stop, kept in claims]
    sound, doubtful = np.zeros((2, len(recordings)), bool)
    for rows, failed in runs:
        sound[rows] |= ~failed
        doubtful[rows] |= failed
    files, causes = np.zeros((2, len(recordings)), np.uint64)
    if sound.any():
        files[sound] = file_stamps(recordings.select(["path", "problem"]).filter(sound))
    if doubtful.any():
        with DecoderPool(min(MOST_DECODERS, pa.cpu_count())) as pool:
            again = pool.map(sources(recordings.filter(doubtful)), new_reading(longest_recording()))
            causes[doubtful] = [
                stamp_of(each.status, each.detail) if isinstance(each, AudioError) else 0
                for each in again
            ]
    return [Evidence(failed, np.where(failed, causes[rows], files[rows])) for rows, failed in runs]
