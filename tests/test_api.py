import numpy as np
import pandas as pd
import pytest
import soundfile
import torch

import gpuprof
from gpuprof.dsp.synthesis import utterance
from tests.clips import PEOPLE, clip, write_clips

ROW = ["id", "path", "status", "detail", "duration", "speech_duration", "flags"]
SMALL_UBM = ["features.fstats.components=4", "features.fstats.iterations=2"]


@pytest.fixture(scope="module")
def clips(tmp_path_factory):
    return write_clips(tmp_path_factory.mktemp("clips"), 4, broken=[2])


def train_small(folder, offset=0):
    labels = {
        "speaker": [f"{number:03}" for number in range(len(PEOPLE))],
        "gender": [person.gender for person in PEOPLE],
        "height": [person.height + offset for person in PEOPLE],
    }
    arrays = [clip(number) for number in range(len(PEOPLE))]
    return gpuprof.train(arrays, folder, labels=labels, sample_rate=16_000, overrides=SMALL_UBM)


def test_profile_has_the_promised_columns_and_nulls_for_a_bad_file(clips):
    table = gpuprof.profile(clips, model="classic")
    values = ["gender", "gender_probability", "age", "age_low", "age_high"]
    assert list(table) == [*ROW, *values, "voices"]
    assert list(table["status"]) == ["ok", "ok", "unreadable", "ok"]
    assert table[values].isna().all(axis=1).tolist() == [False, False, True, False]
    assert set(table["gender"].dropna()) <= {"female", "male"}


def test_extract_has_named_columns_and_one_list_for_the_supervector(clips):
    table = gpuprof.extract(clips)
    assert list(table)[:7] == ROW
    assert [None if row is None else len(row) for row in table["fstats"]] == [
        10240,
        10240,
        None,
        10240,
    ]
    assert table.iloc[2, 7:].isna().all()
    assert table.iloc[0, 7:].notna().all()


def test_what_is_returned_is_what_is_written(clips, tmp_path):
    gpuprof.extract(clips, tmp_path / "table.parquet")
    pd.testing.assert_frame_equal(
        pd.read_parquet(tmp_path / "table.parquet"), gpuprof.extract(clips)
    )


def test_arrays_tensors_and_pairs_give_the_values_of_their_file(clips):
    samples = clip(0)
    stereo = torch.from_numpy(np.stack([samples, samples]) / 32768)
    forms = [samples, torch.from_numpy(samples), stereo, soundfile.read(clips / "00.wav")]
    table = gpuprof.extract(forms, features="formants", sample_rate=16_000)
    expected = gpuprof.extract(clips / "00.wav", features="formants")
    assert list(table["id"]) == ["0", "1", "2", "3"]
    np.testing.assert_allclose(table.iloc[:, 7:], expected.iloc[[0] * 4, 7:], atol=1e-4)


def test_a_bad_array_is_a_row():
    arrays = [np.full(16_000, np.nan), np.zeros(0), clip(0)]
    table = gpuprof.extract(arrays, features="formants", sample_rate=16_000)
    assert list(table["status"]) == ["invalid_samples", "empty", "ok"]


@pytest.mark.parametrize(
    ("inputs", "options", "message"),
    [
        (np.zeros(100), {}, "need sample_rate"),
        ([], {}, "no inputs"),
        (None, {}, "NoneType"),
        (["a.wav", np.zeros(100)], {}, "all paths"),
        (pd.DataFrame({"name": ["a.wav"]}), {}, "no column 'path'"),
        ({"path": ["a.wav"]}, {}, "column of paths"),
        (pd.DataFrame({"path": ["a.wav"], "text": ["a"]}), {"keep": ["txt"]}, "Did you mean text"),
        ("a.wav", {"devise": "cpu"}, "Did you mean device"),
        ("a.wav", {"output": "table.txt"}, "must end in"),
        ((clip(0), 16_000), {"features": ["formant"]}, "unknown stream"),
        ((clip(0), 16_000), {"overrides": ["features.fstats.components=8"]}, "train a model"),
    ],
)
def test_a_wrong_call_is_explained(inputs, options, message):
    with pytest.raises(gpuprof.UsageError, match=message):
        gpuprof.extract(inputs, **options)


def test_a_model_trained_on_arrays_profiles_and_lends_its_ubm(clips, tmp_path):
    model = train_small(tmp_path / "model")
    stored = gpuprof.profile(clips, model=tmp_path / "model")
    pd.testing.assert_frame_equal(stored, gpuprof.profile(clips, model=model))
    assert list(stored)[-4:] == ["height", "height_low", "height_high", "voices"]
    assert len(gpuprof.extract(clips, features="fstats", model=tmp_path / "model").fstats[0]) == 160


def test_a_retrained_model_is_noticed_by_memory_and_by_a_finished_output(clips, tmp_path):
    heights = []
    for offset in (0, 20):
        train_small(tmp_path / "model", offset)
        gpuprof.profile(clips, tmp_path / "table.parquet", model=tmp_path / "model")
        heights.append(pd.read_parquet(tmp_path / "table.parquet")["height"].mean())
    assert heights[1] - heights[0] == pytest.approx(20, abs=1)


def test_profile_pools_by_speaker_also_over_shards(clips, tmp_path):
    manifest = tmp_path / "list.csv"
    rows = zip(range(4), ["007", "b", "b", "007"], strict=True)
    manifest.write_text("path,speaker\n" + "".join(f"{clips}/0{n}.wav,{s}\n" for n, s in rows))
    each = gpuprof.profile(manifest, model="classic").iloc[[0, 3]]
    pooled = gpuprof.profile(manifest, model="classic", pool="speaker")
    assert list(zip(pooled.speaker, pooled.recordings, strict=True)) == [("007", 2), ("b", 1)]
    assert each.age_low.min() < pooled.age[0] < each.age_high.max()
    assert pooled.age[0] not in list(each.age)
    assert pooled.speech_duration[0] == pytest.approx(each.speech_duration.sum())
    output = tmp_path / "speakers.parquet"
    for shard in ("0/3", "1/3", "2/3"):
        gpuprof.profile(manifest, output, model="classic", pool="speaker", shard=shard)
    pd.testing.assert_frame_equal(gpuprof.read_shards(output), pooled, atol=1e-3)


def test_pooling_needs_speakers(clips):
    with pytest.raises(gpuprof.UsageError, match="needs speakers"):
        gpuprof.profile(clips, model="classic", pool="speaker")


def test_tracks_have_a_row_a_frame_and_one_for_a_bad_file(clips):
    table = gpuprof.tracks(clips)
    assert list(table) == [*ROW[:4], "time", "speech", "f0", "f1", "f2", "f3", "f4"]
    sizes = [len(clip(number)) // 160 for number in range(4)]
    assert list(table.groupby("id", sort=False).size()) == [*sizes[:2], 1, sizes[3]]
    assert table[table.status != "ok"].iloc[:, 4:].isna().all(axis=None)
    last = table[table.path.str.endswith("03.wav")]
    np.testing.assert_allclose(last.time, np.arange(sizes[3]) / 100 + 0.005)
    truth = utterance(PEOPLE[3].voice, sizes[3] / 100, 3).f0
    assert np.nanmedian(np.abs(last.f0 / truth - 1)) < 0.03
    assert last.f0[:10].isna().all()


def test_a_segments_times_are_those_of_its_file(clips, tmp_path):
    (tmp_path / "list.csv").write_text(f"path,start,end\n{clips}/03.wav,0.5,1.5\n")
    table = gpuprof.tracks(tmp_path / "list.csv")
    assert (table.time.iloc[0], table.time.iloc[-1]) == (0.505, 1.495)
    assert set(zip(table.start, table.end, strict=True)) == {(0.5, 1.5)}


def test_tracks_add_the_descriptors_of_a_feature_set():
    plain, more = (gpuprof.tracks((clip(0), 16_000), features=f) for f in (None, "egemaps"))
    assert len(list(more)) > len(list(plain)) + 20
    pd.testing.assert_frame_equal(more[list(plain)], plain)


def test_patches_needs_no_model():
    vector = gpuprof.extract(clip(0), sample_rate=16_000, features="patches")["patches"][0]
    assert np.isfinite(vector).all()


@pytest.fixture
def frame(clips):
    return pd.DataFrame(
        {
            "id": ["-x1Yz", "'=a", "c"],
            "path": [clips / f"0{number}.wav" for number in (0, 1, 3)],
            "speaker": ["007", "007", None],
            "Age": [30, 30, np.nan],
            "text": ["=1+1", "Zoë", None],
            "code": ["01", "01", "03"],
            "duration": [1.5, 1.75, 2.25],
        }
    )


def test_rows_carry_their_speaker_and_the_columns_to_keep(frame):
    assert list(gpuprof.profile(frame, model="classic"))[12:] == ["voices", "speaker"]
    table = gpuprof.profile(frame, model="classic", keep="all")
    assert table.iloc[1, 13:].to_dict() == {
        **{"speaker": "007", "age_given": 30, "text": "Zoë", "code": "01"},
        "duration_given": 1.75,
    }
    pooled = gpuprof.profile(frame, model="classic", keep=["age", "text"], pool="speaker")
    assert (pooled.age_given[0], pooled.text.isna()[0]) == (30, True)


@pytest.mark.parametrize("suffix", [".csv", ".jsonl", ".parquet"])
def test_ids_and_text_come_back_whole_from_shards(frame, tmp_path, suffix):
    output = tmp_path / f"table{suffix}"
    for shard in ("0/2", "1/2"):
        gpuprof.extract(frame, output, features="formants", keep=["text"], shard=shard)
    columns = ["id", "speaker", "text"]
    assert (
        gpuprof.read_shards(output)[columns].fillna("").values.tolist()
        == frame[columns].fillna("").values.tolist()
    )


def test_a_kept_column_that_has_changed_is_written_again(frame, tmp_path):
    for text in ("old", "new"):
        gpuprof.extract(
            frame.assign(text=text), tmp_path / "t.parquet", features="formants", keep="text"
        )
    assert set(pd.read_parquet(tmp_path / "t.parquet").text) == {"new"}


def test_a_manifests_channel_is_the_one_analysed(tmp_path):
    one, other = clip(0), clip(5)
    soundfile.write(tmp_path / "call.wav", np.stack([one, other], 1), 16_000)
    (tmp_path / "list.csv").write_text("path,channel\ncall.wav,0\ncall.wav,B\ncall.wav,2\n")
    table = gpuprof.extract(tmp_path / "list.csv", features="formants")
    alone = gpuprof.extract([one, other], features="formants", sample_rate=16_000)
    np.testing.assert_allclose(table.iloc[:2, 7:-1], alone.iloc[:, 7:], atol=1e-4)
    assert (list(table.channel), table.status[2]) == ([0, 1, 2], "missing")


def test_a_row_that_is_mostly_null_is_flagged():
    clips = [clip(0), clip(0).astype(np.int32)]
    found = gpuprof.extract(clips, sample_rate=16_000, features="egemaps")
    assert ["mostly_null" in flags for flags in found["flags"]] == [False, True]


def test_one_click_leaves_the_voice_measures():
    faint = clip(0) / 3e6
    clicked = np.where(np.arange(len(faint)) == 100, 1, faint)
    found = gpuprof.extract([faint, clicked], sample_rate=16_000, features="voice")
    assert found.f0_median[1] == pytest.approx(found.f0_median[0], rel=0.01)


def test_an_array_that_may_be_a_batch_or_channels_is_refused():
    rows = np.stack([clip(0)] * 5)
    with pytest.raises(gpuprof.UsageError, match=r"list\(array\) for a batch, or \[array\]"):
        gpuprof.extract(rows, sample_rate=16_000)
    for given, count in ((list(rows), 5), ([rows], 1), (rows.T, 1), (rows[:2], 1)):
        assert len(gpuprof.extract(given, sample_rate=16_000, features=["formants"])) == count
