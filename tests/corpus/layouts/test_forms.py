"""Corpora as `datasets`, lhotse and archivers write them give the plain files' samples."""

import gzip
import json
import shutil
import zipfile

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import soundfile

import gpuprof
from gpuprof.audio.containers import container
from gpuprof.audio.decode import Source
from gpuprof.audio.pool import DecoderPool
from gpuprof.audio.waveform import load
from gpuprof.corpus.read import read_recordings, sources
from gpuprof.corpus.sheets import sheet
from gpuprof.errors import AudioError, UsageError
from tests.clips import clip, write_clips
from tests.corpus.trees import column, rows, tree


def decoded(table):
    with DecoderPool(1) as pool:
        return [*pool.map(sources(table))]


def assert_clips(table, numbers):
    for found, number in zip(decoded(table), numbers, strict=True):
        np.testing.assert_array_equal(found.samples, clip(number))


@pytest.fixture(scope="module")
def clips(tmp_path_factory):
    return sorted(write_clips(tmp_path_factory.mktemp("forms") / "clips", 12).iterdir())


@pytest.fixture(scope="module")
def dataset(clips):
    datasets = pytest.importorskip("datasets")
    columns = {
        "audio": [{"bytes": path.read_bytes(), "path": path.name} for path in clips],
        "path": ["/on/another/machine.wav"] * 12,
        "speaker_id": [number // 3 for number in range(12)],
        "gender": [0, 1, -1] * 4,
        "begin_time": [100.0] * 12,
    }
    table = datasets.Dataset.from_dict(columns).cast_column("audio", datasets.Audio())
    return table.cast_column("gender", datasets.ClassLabel(names=["male", "female"]))


def test_parquet_gives_its_bytes_in_any_order_and_names_its_classes(dataset, tmp_path):
    dataset.to_parquet(tmp_path / "data" / "test-00000-of-00001.parquet", batch_size=5)
    pd.DataFrame({"id": ["an earlier output"]}).to_parquet(tmp_path / "out.parquet")
    table = read_recordings([tmp_path])
    assert rows(table, "id", "speaker", "gender", "split")[1:4] == [
        ("01.wav", "0", "female", "test"),
        ("02.wav", "0", None, "test"),
        ("03.wav", "1", "male", "test"),
    ]
    order = [0, 1, 11, 7, 6, 6, 9]
    assert_clips(table.take(order), order)


def test_parquet_rows_without_bytes_are_files_beside_it(clips, tmp_path):
    shutil.copy(clips[1], tmp_path)
    cells = [{"bytes": clips[0].read_bytes(), "path": None}, {"bytes": None, "path": "01.wav"}]
    pq.write_table(pa.table({"audio": [*cells, None]}), tmp_path / "a.parquet")
    table = read_recordings([tmp_path / "a.parquet"])
    assert_clips(table.slice(0, 2), [0, 1])
    assert decoded(table)[2].status == "empty"


def test_a_manifest_with_other_bytes_is_still_read_by_its_paths(tmp_path):
    others = {"audio_hash": [b"\xff"], "face": [{"bytes": b"PNG", "path": "a.png"}]}
    pq.write_table(pa.table({"path": ["a.wav"], **others}), tmp_path / "list.parquet")
    table = read_recordings([tmp_path / "list.parquet"])
    assert rows(table, "path", "member") == [(f"{tmp_path}/a.wav", None)]


def test_a_shard_that_is_cut_off_keeps_a_row(dataset, tmp_path):
    dataset.to_parquet(whole := tmp_path / "train-00000-of-00002.parquet")
    (tmp_path / "train-00001-of-00002.parquet").write_bytes(whole.read_bytes()[:9000])
    assert "cannot be read as Parquet" in column(read_recordings([tmp_path]), "problem")[-1]


def test_rows_and_bytes_in_memory_give_the_files_values(dataset, clips, tmp_path):
    def values(inputs, **settings):
        return gpuprof.extract(inputs, features="formants", device="cpu", **settings)

    wanted, order = values(clips[:4]), [3, 1, 0, 2]
    dataset.select(range(4)).to_parquet(tmp_path / "a.parquet")
    arrays = [{"audio": {"array": clip(n) / 32768, "sampling_rate": 16_000}} for n in range(4)]
    for inputs in (
        dataset.select(order).select(np.argsort(order)),
        pd.read_parquet(tmp_path / "a.parquet"),
        [path.read_bytes() for path in clips[:4]],
        arrays,
        pd.DataFrame({"path": [*map(str, clips[:4])], "checksum": b"\xff"}),
    ):
        found = values(inputs)[wanted.columns[2:]]
        pd.testing.assert_frame_equal(found, wanted[found.columns], atol=1e-4)
    labelled = values(dataset.select([1, 3]), keep=["gender"])
    assert labelled[["speaker", "gender"]].values.tolist() == [["0", "female"], ["1", "male"]]
    assert values(b"no audio").status.tolist() == ["unreadable"]


def test_a_dataset_is_scored_by_its_own_labels(dataset, tmp_path):
    metrics = gpuprof.evaluate(dataset, tmp_path, model="classic", device="cpu")
    assert not metrics["unusable"]
    assert len(pd.read_csv(tmp_path / "predictions.csv")) == 12


@pytest.fixture
def manifests(clips, tmp_path):
    lhotse = pytest.importorskip("lhotse")
    soundfile.write(tmp_path / "call.wav", np.stack([clip(0), clip(5)], 1), 16_000)
    files = [clips[1], tmp_path / "call.wav"]
    recordings = lhotse.RecordingSet.from_recordings(map(lhotse.Recording.from_file, files))
    labels = {"speaker": "007", "gender": "f", "custom": {"age": 31}, "text": "hello"}
    supervisions = lhotse.SupervisionSet.from_segments(
        [
            lhotse.SupervisionSegment("one", "01", 0.25, 1.0, **labels),
            lhotse.SupervisionSegment("two", "call", 0.5, 0.75, channel=1, speaker="b"),
        ]
    )
    (folder := tmp_path / "manifests").mkdir()
    recordings.to_file(folder / "x_recordings_dev.jsonl.gz")
    supervisions.to_file(folder / "x_supervisions_dev.jsonl.gz")
    return folder, lhotse.CutSet.from_manifests(recordings, supervisions)


def test_lhotse_supervisions_and_cuts_give_the_samples_that_lhotse_loads(manifests, tmp_path):
    folder, cuts = manifests
    (trimmed := cuts.trim_to_supervisions().to_eager()).to_file(tmp_path / "cuts.jsonl")
    both = sorted(folder.iterdir())
    for inputs in ([folder], both, both[1:], [tmp_path / "cuts.jsonl"]):
        table = read_recordings(inputs)
        assert rows(table, "id", "speaker", "gender", "age") == [
            ("one", "007", "female", 31),
            ("two", "b", None, None),
        ]
        for found, cut in zip(decoded(table), trimmed, strict=True):
            np.testing.assert_array_equal(found.samples / 32768, cut.load_audio()[0])
    assert rows(read_recordings(both[:1]), "id", "end") == [("01", None), ("call", None)]
    both[0].unlink()
    with pytest.raises(UsageError, match="name no files"):
        read_recordings(both[1:])


def test_lhotse_audio_that_is_made_on_loading_is_named_and_no_command_runs(manifests, tmp_path):
    cut = manifests[1].to_eager()[0]
    command = cut.to_dict()
    command["recording"]["sources"][0] |= {"type": "command", "source": f"touch {tmp_path}/ran"}
    records = [command, cut.perturb_speed(1.1).to_dict(), cut.pad(9).to_dict()]
    (tmp_path / "cuts.jsonl").write_text("\n".join(map(json.dumps, records)))
    found = decoded(read_recordings([tmp_path / "cuts.jsonl"]))
    for error, word in zip(found, ["never run", "Speed", "padded"], strict=True):
        assert (error.status, word in error.detail) == ("unsupported", True)
    assert not (tmp_path / "ran").exists()


def test_a_zip_gives_its_members_unless_they_are_unpacked_beside_it(clips, tmp_path, monkeypatch):
    with zipfile.ZipFile(path := tmp_path / "a.zip", "w", zipfile.ZIP_DEFLATED) as archive:
        for name, number in (("zoë/a.wav", 0), ("__MACOSX/._a.wav", 1), ("b.wav", 2)):
            archive.write(clips[number], name)
    table = read_recordings([tmp_path])
    assert column(table, "id") == ["zoë/a.wav", "b.wav"]
    assert_clips(table, [0, 2])
    shutil.unpack_archive(path, tmp_path / "a")
    assert column(read_recordings([tmp_path]), "member") == [None, None]
    monkeypatch.setattr(container, "MAX_MEMBER_BYTES", 1000)
    with pytest.raises(AudioError, match="unsupported: the member is over"):
        load(Source(str(path), "b.wav"))
    path.write_bytes(path.read_bytes()[:5000])
    assert column(read_recordings([path]), "problem")[0].startswith("truncated")


def test_a_gzipped_manifest_is_read_and_keeps_the_limit_unpacked(tmp_path, monkeypatch):
    text = "path;speaker\n" + "a.wav;Zoë\n" * 1000
    (path := tmp_path / "list.csv.gz").write_bytes(gzip.compress(text.encode("cp1252")))
    assert rows(read_recordings([path]), "path", "speaker")[999] == (f"{tmp_path}/a.wav", "Zoë")
    monkeypatch.setattr(sheet, "MAX_BYTES", 5000)
    with pytest.raises(UsageError, match="unpacked, holds over"):
        read_recordings([path])


def test_librispeech_has_its_speakers_in_a_part_and_in_an_archive(tmp_path):
    table = ";ID |SEX| SUBSET |MINUTES| NAME\n84 | F | dev-clean | 8.0 | A\n60 | M | x | 1 | |B|\n"
    files = ["dev-clean/84/121123/84-121123-0000.flac", "train-clean-100/60/7/60-7-0001.flac"]
    root = tree(tmp_path / "LibriSpeech", {"SPEAKERS.TXT": table} | dict.fromkeys(files, ""))
    wanted = [("84", "female", "validation"), ("60", "male", "train")]
    packed = shutil.make_archive(tmp_path / "all", "gztar", tmp_path, "LibriSpeech")
    for given, count in ((root, 2), (root / "dev-clean", 1), (packed, 2)):
        assert rows(read_recordings([given]), "speaker", "gender", "split") == wanted[:count]


def test_voxceleb_has_its_speakers_from_either_table(tmp_path):
    files = {
        "vox1_meta.csv": "VoxCeleb1 ID\tVGGFace1 ID\tGender\tNationality\tSet\n"
        "id10001\tA_B\tm\tIreland\tdev\n",
        "vox2_meta.csv": "VoxCeleb2 ID ,VGGFace2 ID ,Gender ,Set \nid00017 ,n000017 ,f ,test \n",
        "aac/id00017/01dfn2spqyE/00001.m4a": "",
        "wav/id10001/1zcIwh-deo4/00001.wav": "",
        "wav/id10002/1zcIwh_deo4/00001.wav": "",
    }
    assert rows(read_recordings([tree(tmp_path, files)]), "speaker", "gender", "split") == [
        ("id00017", "female", "test"),
        ("id10001", "male", "train"),
        ("id10002", None, None),
    ]


@pytest.mark.parametrize(
    ("name", "form"), [("a.7z", "7-Zip"), ("data-0.arrow", "Arrow"), ("a.tar.zst", "Zstandard")]
)
def test_a_form_that_is_not_read_is_named(name, form, tmp_path):
    for given in (tree(tmp_path, [name]), tmp_path / name):
        with pytest.raises(UsageError, match=form):
            read_recordings([given])


def test_an_archive_under_an_audio_name_is_no_damaged_audio(tmp_path):
    (tmp_path / "a.wav").write_bytes(b"Rar!\x1a\x07\x00" + bytes(99))
    with pytest.raises(AudioError, match="unsupported: a RAR archive"):
        load(Source(str(tmp_path / "a.wav")))
