import numpy as np
import torch

import gpuprof
from gpuprof.audio.augment import round_faint
from gpuprof.conf.schema import FeatureSettings
from gpuprof.dsp.mel import mel_power, white_noise_power
from gpuprof.dsp.speech import speech
from gpuprof.dsp.synthesis import Voice, utterance
from gpuprof.features.encoders.whisper import WINDOW, log_mel
from gpuprof.features.extractor import Extractor
from gpuprof.features.loud import loud_part
from gpuprof.features.tokens import speech_tokens
from tests.streams import babble, batch_of


def test_the_floor_is_what_white_noise_gives():
    noise = torch.randn(800 * WINDOW, generator=torch.Generator().manual_seed(0))
    bands = mel_power(batch_of(noise)).mean(0)
    np.testing.assert_allclose(white_noise_power()[1:], bands[1:], rtol=0.15)
    power = 1e4 ** log_mel(noise.view(-1, WINDOW), 80)
    floor = 1e4 ** log_mel(torch.zeros(1, WINDOW), 80, noise=1.0)
    np.testing.assert_allclose(floor[0], power.mean(0), rtol=0.2)


def test_a_murmur_before_speech_moves_no_token(device):
    voice = utterance(Voice(120), 2, seed=0).samples[:32_000]
    clips = [np.concatenate([level * voice, voice]) for level in (0, 0.03)]
    quiet, murmured = (batch_of(clip, device=device) for clip in clips)
    assert speech(murmured).sum() > 1.2 * speech(quiet).sum()
    assert torch.equal(*(speech_tokens(loud_part(each))[1] for each in (quiet, murmured)))


def test_the_distilled_encoder_hears_only_loud_speech_whatever_the_setting():
    batch = batch_of(*babble())
    found = [Extractor(FeatureSettings(["distilled"], loud_only=on))(batch) for on in (False, True)]
    assert torch.equal(*(each["distilled"] for each in found))


def test_a_faint_16_bit_file_moves_a_stream_less():
    def moved(loud_only):
        extractor = Extractor(FeatureSettings(["patches"], for_model=True, loud_only=loud_only))
        extractor.streams["patches"].fit([batch_of(*babble())], seed=0)
        faint = [round_faint(samples, -46) for samples in babble()]
        before, after = (extractor(batch_of(*clips))["patches"] for clips in (babble(), faint))
        return (before - after).norm(dim=1).mean() / torch.pdist(before).mean()

    assert moved(True) < moved(False) / 2


def test_neighbours_change_nothing_and_silence_has_no_values(device):
    extractor = Extractor(FeatureSettings(["distilled"], loud_only=True)).to(device)
    together = extractor(batch_of(np.zeros(900), *babble(), np.zeros(0), device=device))[
        "distilled"
    ]
    alone = torch.cat([extractor(batch_of(x, device=device))["distilled"] for x in babble()])
    assert together[[0, -1]].isnan().all()
    torch.testing.assert_close(together[1:-1], alone, atol=1e-3, rtol=0)


def test_tracks_show_the_frames_that_are_heard():
    voice = utterance(Voice(120), 2, seed=0).samples[:32_000]
    clip = np.concatenate([0.03 * voice, voice])
    for loud_only in (False, True):
        found = gpuprof.tracks(clip, sample_rate=16_000, overrides=[f"features.{loud_only=}"])
        assert found.speech[:200].any() != loud_only
        assert found.speech[200:].any()
