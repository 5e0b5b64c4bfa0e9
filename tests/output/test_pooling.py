import pyarrow as pa
import pytest

from gpuprof.models.predictor import Predictor
from gpuprof.models.systems.system import System
from gpuprof.output.pooling import pool_by_speaker

COLUMNS = [
    "speaker",
    "corpus",
    "status",
    "speech_duration",
    "flags",
    "gender",
    "gender_probability",
    "age",
]
ROWS = [
    ("007", "a", "ok", 3.0, "clipped", "female", 0.9, 20.0),
    ("7", "a", "no_speech", 0.0, None, None, None, None),
    ("007", "a", "ok", 1.0, None, "male", 0.7, 40.0),
    ("007", "a", "too_short", 0.1, "narrow_band", None, None, None),
    ("007", "b", "ok", 1.0, None, "male", 0.8, 60.0),
    (None, "a", "ok", 1.0, None, "male", 0.6, 50.0),
    (None, "a", "ok", 1.0, None, "male", 0.6, 55.0),
]


@pytest.fixture(scope="module")
def pooled():
    rows = [
        dict(zip(COLUMNS, row, strict=True), id=f"r{n}", duration=4.0) for n, row in enumerate(ROWS)
    ]
    table = pa.Table.from_pylist(rows)
    profiles = table.drop_columns(["speaker", "corpus"]).append_column(
        "evidence:age:0", table["age"]
    )
    return pool_by_speaker(
        profiles, table, Predictor(System([], None, [], {}), {}, None)
    ).to_pylist()


def test_usable_recordings_count_by_their_speech(pooled):
    first = pooled[0]
    assert (first["age"], first["gender"], first["recordings"]) == (25, "female", 2)
    assert first["gender_probability"] == pytest.approx(0.75)
    assert (first["flags"], first["detail"]) == ("clipped", "1 of 3 recordings are not ok")


def test_a_speaker_with_nothing_usable_has_a_cause_and_no_values(pooled):
    assert [pooled[1][name] for name in ("status", "age", "gender")] == ["no_speech", None, None]


def test_namesakes_in_two_corpora_and_unnamed_speakers_stay_apart(pooled):
    assert [(row["id"], row["age"]) for row in pooled[2:]] == [("007", 60), ("r5", 50), ("r6", 55)]
