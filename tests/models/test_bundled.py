from dataclasses import asdict

import numpy as np
import pandas as pd
import pytest
import soundfile
import torch

import gpuprof
from gpuprof.audio.augment import round_faint
from gpuprof.benchmarks.clips import clips_of
from gpuprof.benchmarks.invariance import movements
from gpuprof.conf.load import load_config
from gpuprof.dsp.synthesis import Voice, utterance
from gpuprof.errors import GpuprofError
from gpuprof.features.encoders.files import KNOWN_REVISIONS
from gpuprof.models.store import BUNDLED, load_model


@pytest.fixture(params=["classic", "best"])
def model(request):
    try:
        load_model(request.param).fetch()
    except GpuprofError as error:
        if "cannot be downloaded" not in str(error):
            raise
        pytest.skip("needs the encoder of `best`, or a network")
    return request.param


def test_classic_is_small_and_needs_no_encoder():
    assert sum(path.stat().st_size for path in (BUNDLED / "classic").iterdir()) <= 10e6
    assert "embedding" not in load_model("classic").extractor.streams


def test_best_records_its_encoders_revision():
    settings = load_model("best").extractor.settings.embedding
    assert settings.revision == KNOWN_REVISIONS[settings.encoder]


@pytest.mark.parametrize("name", ["classic", "best"])
def test_each_was_built_with_the_settings_that_rebuild_it(name):
    stored, rebuilt = (
        load_model(name).summary["system"],
        asdict(load_config([f"system={name}"]).system),
    )
    for key in ("name", "augment", "balance", "fusion"):
        assert stored[key] == rebuilt[key]


def test_each_tells_a_synthetic_man_from_a_woman_and_pools_their_recordings(model, tmp_path):
    voices = {"man": Voice(105, 17.8), "woman": Voice(215, 14.8)}
    rows = [(tmp_path / f"{name}{seed}.wav", name, seed) for name in voices for seed in range(3)]
    for path, name, seed in rows:
        soundfile.write(path, utterance(voices[name], 3, seed, snr=40).samples, 16_000)
    manifest = pd.DataFrame(
        [(str(path), name) for path, name, _ in rows], None, ["path", "speaker"]
    )
    alone, pooled = (gpuprof.profile(manifest, model=model, pool=p) for p in (None, "speaker"))
    female = alone.gender_probability.where(alone.gender == "female", 1 - alone.gender_probability)
    assert female[:3].max() < 0.1
    assert female[3:].min() > 0.3  # One clip may sound like a child, whose gender is a guess.
    assert list(pooled.gender) == ["male", "female"]
    for found in (alone, pooled):
        assert ((found.age_low < found.age) & (found.age < found.age_high)).all()
        assert not [name for name in found if "evidence" in name]


@pytest.mark.parametrize("model", ["best"], indirect=True)
def test_no_token_of_the_encoder_swamps_the_others(model):
    stream = load_model(model).extractor.streams["embedding"]
    encoder = stream.encoder(torch.device("cpu"))
    samples = torch.from_numpy(utterance(Voice(140), 3, seed=1, snr=30).samples)
    windows = samples.unfold(0, encoder.window, 320)[None, :128]
    sizes = [*encoder(windows, torch.ones(1, 128, dtype=bool), stream.thinning_layer)][-1].norm(
        dim=2
    )
    assert sizes.max() < 2 * sizes.median()


@pytest.mark.corpus
def test_each_finds_the_old(model, data):
    """They were among its training speakers, so this shows only that it can say so."""
    people = pd.read_csv(data / "saarbruecken" / "speakers.csv").nlargest(8, "age")
    found = gpuprof.profile([data / "saarbruecken" / path for path in people.path], model=model)
    assert found.age.median() > 60


@pytest.mark.slow
@pytest.mark.corpus
def test_adults_of_a_corpus_that_it_never_heard_get_their_gender_and_age(model, data):
    from gpuprof.corpus.read import read_recordings

    labels = read_recordings([data / "timit-sample"]).to_pandas().groupby("speaker").head(2)
    found = gpuprof.profile(labels.path.tolist(), model=model)
    ages = labels.age.to_numpy()
    assert (found.gender == labels.gender.to_numpy()).mean() >= 0.9
    assert ((found.age_low <= ages) & (ages <= found.age_high)).mean() >= 0.8
    assert found.age.min() > 15
    assert found["flags"].str.contains("unlike_training").mean() <= 0.1


@pytest.mark.slow
@pytest.mark.corpus
@pytest.mark.parametrize("corpus", ["commonvoice", "timit-sample"])
def test_gain_offset_rate_channels_and_silence_hardly_move_estimates(model, data, corpus):
    clips = [clip.numpy() for clip in clips_of(data / corpus, 4, list)]
    moved = movements(clips, model, "FLOAT")
    assert moved.notna().all(axis=None)
    assert moved.mean().max() < 0.5
    # In 8 bits, any change of the samples moves some roundings, and those move the estimate.
    assert moved.max(axis=None) < 1, moved.to_string()


@pytest.mark.corpus
@pytest.mark.parametrize("corpus", ["commonvoice", "timit-sample"])
def test_a_faint_16_bit_file_hardly_moves_estimates(model, data, corpus):
    clips = [clip.numpy() for clip in clips_of(data / corpus, 6, list)]
    faint = [round_faint(clip, -46) for clip in clips]
    ages = gpuprof.profile([*clips, *faint], model=model, sample_rate=16_000).age.to_numpy()
    assert np.abs(ages[:6] - ages[6:]).mean() < 0.5


@pytest.mark.slow
@pytest.mark.corpus
def test_speech_at_twice_its_speed_is_unlike_the_training_data(model, data):
    clips = [torch.cat([clip, clip]) for clip in clips_of(data / "timit-sample", 6, list)]
    any_sound = ["features.speech_only=false"]
    found = gpuprof.profile(clips, model=model, sample_rate=36_000, overrides=any_sound)
    assert found["flags"].str.contains("unlike_training").mean() >= 0.75


@pytest.mark.slow
@pytest.mark.corpus
def test_a_long_recording_is_estimated_like_its_sentences(model, data):
    folder = data / "timit-sample" / "dr1-fvmh0"
    sentences = gpuprof.profile(folder, model=model)
    joined = np.concatenate([soundfile.read(path)[0] for path in sentences.path])
    whole = gpuprof.profile(joined, model=model, sample_rate=16_000).iloc[0]
    assert whole.duration > 20
    assert whole.age == pytest.approx(sentences.age.mean(), abs=2)
    assert whole["flags"] == ""
