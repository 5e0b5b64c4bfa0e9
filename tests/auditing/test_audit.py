"""A small corpus with a fault of each kind."""

import json
import shutil
import zipfile
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import soundfile
from scipy.signal import resample_poly

import gpuprof
from gpuprof.audio.augment import add_noise
from gpuprof.auditing.measuring import Auditing
from gpuprof.cli import main
from gpuprof.corpus.read import read_recordings
from gpuprof.dsp.synthesis import population, utterance
from tests.audio.files import sndfile_bytes

PEOPLE = population(72, 1)
ADULTS = [person for person in PEOPLE[60:] if person.age > 20]
WOMAN, MAN = (next(p for p in ADULTS if p.gender == gender) for gender in ("female", "male"))
MARKUP = "<script>alert(1)</script>"
FILES = ("report.html", "summary.json", "recordings.parquet", "kept.csv")


def said(person, seed, seconds=2.5):
    return utterance(person.voice, seconds, seed).samples


@pytest.fixture(scope="module")
def manifest(tmp_path_factory):
    folder, rows = tmp_path_factory.mktemp("corpus"), []

    def add(name, samples, person, rate=16_000, **labels):
        soundfile.write(folder / name, samples, rate)
        speaker = f"s{PEOPLE.index(person)}"
        known = {"speaker": speaker, "gender": person.gender, "age": None}
        rows.append({"path": name, **known, "split": "train", "note": MARKUP} | labels)

    for number in range(4):
        add(f"woman{number}.wav", said(WOMAN, 100 + number), WOMAN)
    add("=man.wav", said(MAN, 104), MAN, speaker=MARKUP)
    add("intruder.wav", said(MAN, 105), WOMAN, gender=None)
    add("flipped.wav", said(MAN, 106), MAN, speaker="other", gender="female")
    add("mistyped.wav", said(MAN, 120), MAN, speaker="third", age=86)
    add("noisy.wav", add_noise(said(MAN, 107), np.random.default_rng(0), 5) / 2, MAN)
    add("clipped.wav", (30 * said(MAN, 108)).clip(-1, 1), MAN)
    add("upsampled.flac", np.stack([resample_poly(said(MAN, 109), 3, 1)] * 2, 1), MAN, 48_000)
    add("copy.mp3", said(WOMAN, 101) / 5, WOMAN, split="test")
    talk = [said(person, 110 + n, 4) for n, person in enumerate([MAN, WOMAN, MAN, WOMAN, MAN])]
    add("talk.wav", np.concatenate(talk), MAN)
    add("silence.wav", np.zeros(16_000), MAN)
    rows.append({"path": "lost.wav"})
    pd.DataFrame(rows).to_csv(folder / "list.csv", index=False)
    return folder / "list.csv"


@pytest.fixture(scope="module")
def folder(manifest, tmp_path_factory):
    output = tmp_path_factory.mktemp("audit")
    gpuprof.audit(manifest, output, model="classic", device="cpu", overrides=["audit.by=[note]"])
    return output


@pytest.fixture(scope="module")
def table(folder):
    return pd.read_parquet(folder / "recordings.parquet").set_index("id")


@pytest.fixture(scope="module")
def summary(folder):
    return json.loads((folder / "summary.json").read_text())


def test_each_fault_removes_its_row_and_no_other(table):
    assert table.removed.dropna().to_dict() == {
        "mistyped.wav": "suspect_age",
        "intruder.wav": "suspect_speaker",
        "flipped.wav": "suspect_gender",
        "noisy.wav": "noisy",
        "clipped.wav": "clipped",
        "copy.mp3": "duplicate",
        "talk.wav": "several_voices",
        "silence.wav": "no_speech",
        "lost.wav": "unusable",
    }
    assert table.duplicate_of.dropna().to_dict() == {"copy.mp3": "woman1.wav"}
    assert table.suspect["flipped.wav"] == "gender"


def test_rows_have_the_files_own_format_and_the_values_of_profile(table, manifest):
    upsampled = table.loc["upsampled.flac"]
    assert (upsampled.sample_rate, upsampled.channels) == (48_000, 2)
    assert 6000 < upsampled.bandwidth < 9000
    assert table.loudness["woman1.wav"] - table.loudness["copy.mp3"] == pytest.approx(14, abs=0.7)
    profiles = gpuprof.profile(manifest, model="classic", device="cpu").set_index("id")
    pd.testing.assert_frame_equal(table[profiles.columns], profiles, atol=1e-3)


def test_bands_sum_distributions_over_speakers_and_further_voices(summary, table):
    bands, usable = summary["age_bands"], table[table.status == "ok"]
    assert [band["from"] for band in bands] == [0, 13, 20, 30, 40, 50, 60]
    assert summary["speakers"] == usable.speaker.nunique() + 1
    for groups in (bands, summary["genders"]):
        assert sum(each["speakers"] for each in groups) == pytest.approx(summary["speakers"])
        assert sum(each["hours"] for each in groups) == pytest.approx(usable.duration.sum() / 3600)
    assert any(0.05 < band["speakers"] % 1 < 0.95 for band in bands)
    assert all(b["speakers_low"] <= b["speakers"] <= b["speakers_high"] for b in bands)
    assert sum(band["labelled_speakers"] for band in bands) == 1
    assert summary["findings"]["duplicate_across_splits"]["recordings"] == 2


def test_the_kept_manifest_is_read_from_anywhere_with_its_labels(folder, table, manifest):
    kept, given = (read_recordings([p], given=True) for p in (folder / "kept.csv", manifest))
    assert kept.equals(given.filter(table.removed.isna().to_numpy()).select(kept.column_names))
    assert "=man.wav" in kept["id"].to_pylist()
    assert '"=man' not in (folder / "kept.csv").read_text()


def test_the_page_keeps_users_text_as_text_and_loads_nothing(folder):
    page = (folder / "report.html").read_text()
    assert "&lt;script&gt;" in page
    assert not any(mark in page for mark in ("<script", "<audio", "<img", "src=", "<link"))
    assert page.index("is noisy") < page.index("<svg") < page.index("noisy.wav")


def test_another_threshold_analyses_nothing(folder, manifest, tmp_path, monkeypatch):
    shutil.copytree(folder, tmp_path / "again")
    monkeypatch.setattr(Auditing, "analyse", None)
    overrides = ["audit.min_snr=null", "audit.remove=[upsampled]", "keep=[note]"]
    again = gpuprof.audit(manifest, tmp_path / "again", model="classic", overrides=overrides)
    removed = {name for name, own in again["findings"].items() if own["removed"]}
    assert removed == {"unusable", "no_speech", "clipped", "upsampled"}
    assert (tmp_path / "again/kept.csv.~1~").read_bytes() == (folder / "kept.csv").read_bytes()


def test_the_last_shard_writes_the_same_audit(table, manifest, tmp_path, monkeypatch):
    for index in (2, 0, 1):
        assert not (tmp_path / "report.html").exists()
        gpuprof.audit(manifest, tmp_path, model="classic", device="cpu", shard=f"{index}/3")
    joined = pd.read_parquet(tmp_path / "recordings.parquet").set_index("id")
    pd.testing.assert_frame_equal(joined, table, atol=1e-2)
    monkeypatch.setattr(Auditing, "analyse", None)
    assert gpuprof.audit(manifest, tmp_path, model="classic")["recordings"] == len(table)


@pytest.mark.parametrize("rows", ["window", "channel", "voice", "turn"])
def test_cuts_are_audited_and_their_manifest_gives_them_again(rows, manifest, tmp_path):
    files = [manifest.with_name(name) for name in ("talk.wav", "upsampled.flac", "silence.wav")]
    found = gpuprof.audit(files, tmp_path, model="classic", device="cpu", rows=rows)
    table = pd.read_parquet(tmp_path / "recordings.parquet")
    assert found["hours"] * 3600 == pytest.approx(table.duration[table.status == "ok"].sum())
    assert table.sample_rate.notna().all()
    again = gpuprof.profile(tmp_path / "kept.csv", model="classic", device="cpu")
    assert again.duration.sum() == pytest.approx(table.duration[table.removed.isna()].sum())


def test_the_sides_of_a_call_are_two_speakers(tmp_path):
    soundfile.write(tmp_path / "call.wav", np.stack([said(MAN, 1), said(WOMAN, 2)], 1), 16_000)
    found = gpuprof.audit(tmp_path / "call.wav", tmp_path, model="classic", rows="channel")
    assert [round(gender["speakers"]) for gender in found["genders"]] == [1, 1]


def test_a_recordings_labels_go_to_its_main_voice_alone(manifest, tmp_path):
    given = {"path": [manifest.with_name("talk.wav")], "gender": ["m"], "height": [180]}
    gpuprof.audit(pd.DataFrame(given), tmp_path, model="classic", device="cpu", rows="turn")
    kept = pd.read_csv(tmp_path / "kept.csv")
    assert (
        kept.height.notna().tolist() == kept.gender.notna().tolist() == [True, False] * 2 + [True]
    )


def test_decades_stay_ranges_and_no_kept_column_cuts_the_recordings(tmp_path):
    record = {"age": "forties", "begin_time": "12", "channel": "telephone"}
    with zipfile.ZipFile(tmp_path / "a.zip", "w") as archive:
        archive.writestr("-a.wav", sndfile_bytes(said(MAN, 1)))
        archive.writestr("-a.json", json.dumps(record))
    options = {"model": "classic", "overrides": ["audit.remove=[]"]}
    gpuprof.audit(tmp_path / "a.zip", tmp_path / "out", **options)
    (row,) = read_recordings([tmp_path / "out" / "kept.csv"]).to_pylist()
    assert (row["member"], row["start"], row["age"], row["age_span"]) == ("-a.wav", None, 45, 10)


def test_arrays_and_a_model_of_the_first_release_are_audited(tmp_path):
    old = Path(__file__).parents[1] / "models" / "format-1" / "kalluri"
    clips = [said(WOMAN, 1), said(MAN, 2), said(WOMAN, 1) / 2, np.zeros(50)]
    found = gpuprof.audit(clips, tmp_path, model=old, sample_rate=16_000, device="cpu")
    assert sum(band["speakers"] for band in found["age_bands"]) == pytest.approx(3)
    assert pd.read_csv(tmp_path / "kept.csv")["id"].tolist() == [0, 1]


def test_a_corpus_with_nothing_usable_still_gets_its_report(tmp_path, capsys):
    (tmp_path / "a.wav").write_text("no audio")
    assert main(["audit", str(tmp_path), "-o", str(tmp_path / "out"), "--model", "classic"]) == 3
    assert "1 recording (100.0%) is missing, unreadable" in capsys.readouterr().out
    assert all((tmp_path / "out" / name).exists() for name in FILES)


def test_an_input_is_never_written_over_and_a_wrong_column_costs_no_work(folder, tmp_path):
    with pytest.raises(gpuprof.UsageError, match="also an input"):
        gpuprof.audit(folder / "kept.csv", folder)
    with pytest.raises(gpuprof.UsageError, match="Did you mean note"):
        gpuprof.audit(folder / "kept.csv", tmp_path / "out", overrides=["audit.by=[nots]"])
    assert not (tmp_path / "out").exists()
