import logging
from importlib.metadata import distribution

import numpy as np
import onnxruntime
import pandas as pd
import pytest
import soundfile

import gpuprof
from gpuprof.dsp.silero import speech_probability
from gpuprof.dsp.speech import gain
from gpuprof.dsp.synthesis import Voice, population, utterance, vowel
from gpuprof.hearing.listening import keep_speech
from tests.streams import batch_of

WOMAN = utterance(Voice(215, 14.5), 4, 0).samples


def tune(seconds):
    """Plucked low notes."""
    time = np.arange(8000) / 16_000
    notes = 110 * 2 ** (np.random.default_rng(0).integers(0, 8, 2 * seconds) / 12)
    plucks = [
        sum(np.sin(2 * np.pi * k * f * time) * np.exp(-3 * k * time) / k for k in range(1, 15))
        for f in notes
    ]
    return (0.2 * np.concatenate(plucks)).astype(np.float32)


def theirs(samples):
    """Silero's own export of the network, a step at a time."""
    file = distribution("silero-vad").locate_file("silero_vad/data/silero_vad.onnx")
    session, state = onnxruntime.InferenceSession(str(file)), np.zeros((2, 1, 128), np.float32)
    padded = np.pad(samples, (64, -len(samples) % 512))
    for start in range(0, len(samples), 512):
        given = {"input": padded[None, start : start + 576], "sr": np.array(16_000)}
        probability, state = session.run(None, given | {"state": state})
        yield probability.item()


def test_the_probabilities_are_those_of_sileros_own_module(device):
    clips = [WOMAN[:30_001], tune(2), WOMAN]
    batch = batch_of(*clips, device=device)
    steps, ours = speech_probability(batch)
    for clip, level, own in zip(
        clips, gain(batch).cpu(), ours.split([*steps.lengths]), strict=True
    ):
        expected = [*theirs(level.item() * (clip - clip.mean()))]
        np.testing.assert_allclose(own.cpu(), expected, atol=2e-3)


def test_music_is_silenced_and_speech_stays_as_it_is(device):
    clips = [WOMAN, np.concatenate([tune(20), WOMAN, tune(3)]), tune(5)]
    batch, before = (batch_of(*clips, device=device) for _ in range(2))
    assert keep_speech(batch).tolist() == [True, True, False]
    changed = (batch.samples != before.samples).cpu().numpy()
    start = batch.host_starts[1]
    assert not changed[:start].any()
    assert changed[start : start + 20 * 16_000].mean() > 0.97
    assert changed[start + 20 * 16_000 :][: len(WOMAN)].mean() < 0.15


def test_a_profile_is_of_the_speech_alone_and_extract_measures_any_sound():
    beep = 0.2 * np.sin(np.arange(480_000) * 2 * np.pi / 16)
    clips = [WOMAN, np.concatenate([tune(30), WOMAN]), np.concatenate([beep, WOMAN]), tune(5)]
    found = gpuprof.profile(clips, sample_rate=16_000, model="classic")
    assert found.status.tolist() == ["ok", "ok", "ok", "no_speech"]
    assert found.gender[:3].nunique() == 1
    assert np.ptp(found.speech_duration[:3]) < 0.4
    measured = gpuprof.extract(clips, sample_rate=16_000, model="classic", features=["formants"])
    assert set(measured.status) == {"ok"}


def test_a_model_can_be_told_to_hear_any_sound(caplog):
    settings = {"model": "classic", "overrides": ["features.speech_only=false"]}
    assert gpuprof.profile(tune(5), sample_rate=16_000, **settings).status[0] == "ok"
    assert gpuprof.Profiler(sample_rate=16_000, **settings)(tune(5))["age"].isfinite().all()
    assert "unused" not in caplog.text


@pytest.mark.parametrize("on_vowels", [False, True])
def test_a_model_hears_what_it_was_trained_on(tmp_path, caplog, on_vowels):
    rows = []
    for number, person in enumerate(population(10)):
        sound = vowel(person.voice, 2, 0.005) if on_vowels else utterance(person.voice, 2, number)
        soundfile.write(tmp_path / f"{number}.wav", sound.samples, 16_000)
        rows.append({"path": str(tmp_path / f"{number}.wav"), "speaker": number, "age": person.age})
    with caplog.at_level(logging.WARNING):
        model = gpuprof.train(pd.DataFrame(rows), overrides=["system.members=[formants]"])
    assert model.summary["recordings"] == 10
    assert ("take any sound for a voice" in caplog.text) == on_vowels
    found = gpuprof.profile(tune(3), model=model, sample_rate=16_000)
    assert found.status[0] == ("ok" if on_vowels else "no_speech")


@pytest.mark.corpus
def test_few_real_sounds_get_a_profile(data):
    found = gpuprof.profile(data / "sounds", model="classic")
    assert (found.status == "ok").mean() <= 0.025
