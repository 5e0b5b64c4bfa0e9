import numpy as np
import pandas as pd
import pytest
import soundfile
from scipy.signal import resample_poly

import gpuprof
from gpuprof.audio.readers.pcm import PcmReader
from gpuprof.dsp.synthesis import Voice, utterance, vowel
from gpuprof.engine import tabulation
from gpuprof.engine.workers.step import Step
from gpuprof.errors import UsageError
from tests.hearing.voices.talks import RATE, says

HIGH, LOW = Voice(230, 14.5), Voice(100, 18)


def extract(inputs, output=None, features="formants", **settings):
    return gpuprof.extract(inputs, output, features=features, device="cpu", **settings)


def values(table):
    return table.filter(like="log_f").to_numpy(float)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """`call.wav` has a voice on each side, and `talk.wav` the same two in one channel."""
    folder = tmp_path_factory.mktemp("cuts")
    high, low, quiet = says(HIGH, 6), says(LOW, 4), np.zeros(RATE)
    sides = np.c_[np.r_[high, quiet, 0 * low], np.r_[0 * high, quiet, low]]
    soundfile.write(folder / "call.wav", sides, RATE)
    soundfile.write(folder / "silent.wav", quiet, RATE)
    soundfile.write(folder / "talk.wav", sides.sum(1), RATE)
    (folder / "text.wav").write_text("not audio, whatever its name says")
    return folder


def test_each_channel_has_the_values_that_a_manifest_gives_it(folder):
    table = extract(folder, rows="channel")
    assert list(zip(table.id, table.status, strict=True)) == [
        *(("call.wav@channel0", "ok"), ("call.wav@channel1", "ok")),
        *(("silent.wav@channel0", "no_speech"), ("talk.wav@channel0", "ok")),
        ("text.wav@all", "unreadable"),
    ]
    manifest = pd.DataFrame({"path": str(folder / "call.wav"), "channel": [0, 1]})
    np.testing.assert_allclose(values(table)[:2], values(extract(manifest)), atol=1e-5)
    assert list(extract(manifest[1:], rows="channel").channel) == [1]
    array = extract([soundfile.read(folder / "call.wav")], rows="channel")
    np.testing.assert_allclose(values(array), values(table)[:2], atol=1e-5)


def test_channels_that_come_in_many_blocks_are_decoded_once(tmp_path, monkeypatch):
    sides = np.c_[says(HIGH, 2), says(LOW, 2), (9 * says(LOW, 2)).clip(-0.5, 0.5)]
    soundfile.write(tmp_path / "a.wav", resample_poly(sides, 3, 1), 3 * RATE, "FLOAT")
    expected, readings, blocks = extract(tmp_path / "a.wav", rows="channel"), [], PcmReader.blocks
    monkeypatch.setattr(PcmReader, "block_frames", 20_000)
    monkeypatch.setattr(PcmReader, "blocks", lambda *given: readings.append(1) or blocks(*given))
    found = extract(tmp_path / "a.wav", rows="channel")
    assert len(readings) == 1
    np.testing.assert_allclose(values(found), values(expected), atol=2e-3)


@pytest.mark.parametrize(
    ("settings", "starts", "last_end"),
    [
        ({}, [0, 3, 6, 9], 11),
        ({"window": 4, "hop": 3}, [0, 3, 6, 9], 11),
        ({"window": 5, "hop": 3}, [0, 3, 6], 11),
        ({"window": 1, "hop": 6}, [0, 6], 7),
        ({"window": 60}, [0], 11),
    ],
)
def test_windows_have_the_values_of_segments(folder, settings, starts, last_end):
    table = extract(folder / "talk.wav", rows="window", batch_seconds=4, **settings)
    assert (list(table.start), table.end.iloc[-1]) == (starts, last_end)
    segments = extract(table[["path", "start", "end"]])
    assert list(table.status) == list(segments.status)
    np.testing.assert_allclose(values(table), values(segments), atol=1e-5)


def test_a_cut_of_a_segment_has_the_times_of_its_file_and_its_labels(folder):
    manifest = pd.DataFrame({"path": [str(folder / "talk.wav")], "start": 1, "end": 5})
    table = extract(manifest.assign(id="a", speaker="007", note="x"), rows="window", keep="all")
    assert table[["id", "speaker", "start", "end", "note"]].to_numpy().tolist() == [
        ["a@1.000-4.000", "007", 1, 4, "x"],
        ["a@4.000-5.000", "007", 4, 5, "x"],
    ]


@pytest.mark.parametrize("name", ["call.wav", "talk.wav"])
def test_each_voice_has_its_own_pitch_and_the_longest_comes_first(folder, name):
    table = extract(folder / name, rows="voice")
    assert list(table.voice) == [1, 2]
    np.testing.assert_allclose(np.exp(table.log_f0_p50), [HIGH.f0, LOW.f0], rtol=0.1)


def test_a_profile_is_that_of_the_first_voice(folder):
    whole, voices = (
        gpuprof.profile(folder, model="classic", rows=rows) for rows in ("recording", "voice")
    )
    assert list(whole["flags"]) == ["several_voices", "", "several_voices", ""]
    assert list(whole.voices.fillna(0)) == [2, 0, 2, 0]
    assert list(voices.status) == ["ok", "ok", "no_speech", "ok", "ok", "unreadable"]
    np.testing.assert_allclose(whole.age.dropna(), voices.age[voices.voice == 1], atol=0.05)
    module = gpuprof.Profiler("classic", RATE)(soundfile.read(folder / "talk.wav")[0])
    assert (module["voices"], module["age"]) == (2, pytest.approx(whole.age[2], abs=0.05))


def test_turns_as_rttm_come_back_as_segments(folder, tmp_path):
    turns = extract(folder, rows="turn").dropna(subset="voice")
    assert list(turns.voice) == [1, 2, 1, 2]
    np.testing.assert_allclose(turns[["start", "end"]], [[0, 6], [7, 11]] * 2, atol=0.4)
    extract(folder, tmp_path / "turns.rttm", rows="turn")
    again = extract(folder, segments=tmp_path / "turns.rttm").dropna(subset="speaker")
    assert list(again.id) == list(turns.id)
    assert list(again.speaker) == ["voice1", "voice2"] * 2


def test_pooling_keeps_other_voices_from_the_labelled_speaker(folder):
    manifest = pd.DataFrame({"path": [str(folder / n) for n in ("call.wav", "talk.wav")]})
    manifest = manifest.assign(id=["call", "talk"], speaker="host")
    pooled = gpuprof.profile(manifest, model="classic", rows="turn", pool="speaker")
    assert list(pooled.id) == ["host", "call@voice2", "talk@voice2"]
    assert list(pooled.recordings) == [2, 1, 1]


def test_cuts_resume_and_only_a_mended_file_is_done_again(folder, tmp_path, monkeypatch):
    monkeypatch.setattr(tabulation, "PIECE_SECONDS", 0)
    inputs = [folder / "call.wav", tmp_path / "late@1.wav", folder / "talk.wav"]
    output = tmp_path / "table.parquet"
    settings, done, step = {"rows": "window", "batch_seconds": 1, "workers": 1}, [], Step.__call__

    def analyse(self, pack):
        done.extend(pack.rows.tolist())
        if done == [0, 1, 2]:
            raise KeyboardInterrupt
        return step(self, pack)

    inputs[1].write_text("not audio yet")
    monkeypatch.setattr(Step, "__call__", analyse)
    with pytest.raises(KeyboardInterrupt):
        extract(inputs, output, **settings)
    assert extract(inputs, output, **settings) == {"ok": 8, "unreadable": 1}
    assert done.count(0) == 1
    done.clear()
    soundfile.write(inputs[1], says(LOW, 4), RATE)
    assert extract(inputs, output, **settings) == {"ok": 10}
    assert extract(inputs, output, **settings) == {"ok": 10}
    assert done == [1]
    found = pd.read_parquet(output)
    pd.testing.assert_frame_equal(found, extract(inputs, **settings), check_dtype=False)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda f, o: extract(f, rows="speaker"), "use one of recording"),
        (lambda f, o: extract(f, window=2), "of rows=window only"),
        (lambda f, o: extract(f, rows="window", hop=0), "hop is 0"),
        (lambda f, o: extract(f, o), "RTTM needs rows=turn"),
        (lambda f, o: extract([f, f], o, rows="turn"), "could not tell them apart"),
        (lambda f, o: gpuprof.tracks(f, rows="window"), "not of tracks"),
        (lambda f, o: gpuprof.train(f, rows="voice"), "not of training"),
        (lambda f, o: gpuprof.Features(rows="channel"), "not of a module"),
    ],
)
def test_what_cannot_be_meant_is_refused(folder, tmp_path, call, message):
    with pytest.raises(UsageError, match=message):
        call(folder, tmp_path / "turns.rttm")


@pytest.mark.parametrize(("suffix", "rate"), [("wav", RATE), ("flac", 44_100), ("mp3", 48_000)])
def test_a_brief_vowel_has_the_values_of_its_frames_in_the_whole_recording(tmp_path, suffix, rate):
    speech, path = utterance(HIGH, 3, seed=2), str(tmp_path / f"a.{suffix}")
    soundfile.write(path, resample_poly(speech.samples, rate, RATE), rate)
    voiced = np.flatnonzero(np.convolve(np.isfinite(speech.f0), np.ones(8), "valid") == 8)
    firsts = voiced[:: len(voiced) // 5]
    manifest = pd.DataFrame({"path": path, "start": firsts / 100, "end": (firsts + 8) / 100})
    table = extract(manifest, features=["formants", "voice", "egemaps", "harmonics", "fstats"])
    assert set(table.status) == {"ok"}
    np.testing.assert_allclose(table.duration, 0.08, atol=1e-4)
    whole = gpuprof.tracks(path)[["f0", "f1", "f2"]].to_numpy()
    expected = [np.nanmedian(whole[first : first + 8], 0) for first in firsts]
    np.testing.assert_allclose(table[["f0_median", "f1_median", "f2_median"]], expected, rtol=0.04)
    semitones = table["F0semitoneFrom27.5Hz_sma3nz_amean"]
    np.testing.assert_allclose(27.5 * 2 ** (semitones / 12), table.f0_median, rtol=0.04)
    assert len(gpuprof.tracks(manifest)) == 8 * len(firsts)


def test_a_brief_segment_measures_nothing_of_its_surroundings(tmp_path):
    parts = [vowel(voice, 0.12).samples for voice in (LOW, HIGH, LOW)]
    soundfile.write(tmp_path / "a.wav", np.concatenate(parts), RATE)
    bounds = {"start": [0, 0.14, 0.28, 0], "end": [0.08, 0.22, 0.5, 0.6]}
    manifest = pd.DataFrame({"path": str(tmp_path / "a.wav"), **bounds})
    table = extract(manifest, features="voice")
    np.testing.assert_allclose(table.f0_mean[:3], [LOW.f0, HIGH.f0, LOW.f0], rtol=0.02)
    alone = extract(manifest[3:], features="voice")
    np.testing.assert_allclose(table.filter(like="f0")[3:], alone.filter(like="f0"), rtol=1e-5)
    windows = extract(tmp_path / "a.wav", features="voice", rows="window", window=0.06)
    np.testing.assert_allclose(windows.f0_median[::2], [LOW.f0, HIGH.f0, LOW.f0], rtol=0.02)


@pytest.mark.parametrize(
    ("f0", "features", "overrides", "flagged"),
    [
        *((f0, "formants", [], f0 in (48, 800)) for f0 in (48, 68, 500, 800)),
        (68, "voice", [], True),
        (800, "egemaps", [], False),
        (800, "formants", ["features.pitch.ceiling=1000"], False),
    ],
)
def test_a_pitch_outside_the_range_searched_is_flagged(f0, features, overrides, flagged):
    row = extract((says(Voice(f0), 2), RATE), None, features, overrides=overrides)
    assert row["flags"][0] == ("pitch_out_of_range" if flagged else "")
