import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

import gpuprof
from gpuprof.dsp import synthesis
from gpuprof.dsp.hum import remove_hum
from gpuprof.dsp.mel import mel_power
from gpuprof.dsp.synthesis import Voice, utterance, vowel
from tests.streams import batch_of

SPEECH = utterance(Voice(210), 4, 0).samples


def hum(length, hertz=50.0, harmonics=11, level=-14, drift=0.0):
    wave = synthesis.hum(length, hertz, harmonics, drift)
    return (wave * SPEECH.std() * 10 ** (level / 20)).astype(np.float32)


def samples_of(batch, row=0):
    return batch.samples[batch.host_starts[row] :][: batch.lengths[row]].cpu().numpy()


def left_over(speech, noise, device="cpu"):
    """dB of the noise."""
    batch = batch_of(speech + noise, device=device)
    assert remove_hum(batch).all()
    return 20 * np.log10((samples_of(batch) - speech).std() / noise.std())


@settings(max_examples=12)
@given(st.sampled_from([50, 60, 100, 120]), st.floats(0.99, 1.01), st.floats(-20, -12))
def test_mains_hum_goes_also_when_slightly_off(hertz, error, level):
    assert left_over(SPEECH, hum(len(SPEECH), hertz * error, level=level)) < -15


@pytest.mark.parametrize("hertz", [437, 1000, 3150])
def test_any_steady_tone_goes(hertz, device):
    assert left_over(SPEECH, hum(len(SPEECH), hertz, 1), device) < -20


def test_a_hum_that_drifts_through_a_long_recording_goes():
    speech = np.concatenate([utterance(Voice(), 5, seed).samples for seed in range(8)])
    assert left_over(speech, hum(len(speech), drift=0.002)) < -15


def test_clean_speech_and_steady_vowels_stay_bit_for_bit_beside_a_hum():
    noisy = SPEECH + np.random.default_rng(0).normal(0, SPEECH.std() / 3, len(SPEECH))
    clips = [SPEECH, noisy, vowel(Voice(100), 3).samples, SPEECH[:9], SPEECH + hum(len(SPEECH))]
    batch, before = batch_of(*clips), batch_of(*clips)
    assert remove_hum(batch).tolist() == [False] * 4 + [True]
    assert torch.equal(*(each.samples[: batch.host_starts[4]] for each in (batch, before)))
    fresh = mel_power(batch.only(np.arange(5)))
    assert torch.allclose(mel_power(batch), fresh, rtol=1e-3, atol=1e-9)


def test_no_hum_is_put_into_digital_silence():
    batch = batch_of(np.pad(SPEECH + hum(len(SPEECH)), 20_000))
    assert remove_hum(batch).all()
    assert samples_of(batch)[:19_900].std() < 1e-7


def test_pitch_tracks_ignore_hum_and_the_row_is_flagged():
    clips = [SPEECH, SPEECH + hum(len(SPEECH), 100)]
    frames = gpuprof.tracks(clips, sample_rate=16_000)
    clean, hummed = frames.groupby("id").f0.median()
    assert hummed == pytest.approx(clean, rel=0.01)
    assert gpuprof.extract(clips, sample_rate=16_000, features="voice")["flags"].tolist() == [
        "",
        "hum",
    ]


def test_hum_can_be_left_in():
    clips = [SPEECH, SPEECH + hum(len(SPEECH))]
    found = gpuprof.extract(clips, sample_rate=16_000, features="egemaps", remove_hum=False)
    assert set(found["flags"]) == {""}
    added = 10 * np.log10(1 + 10 ** (-14 / 10))
    assert found.equivalentSoundLevel_dBp.diff()[1] == pytest.approx(added, abs=0.03)
