import copy
import pickle

import numpy as np
import torch

import gpuprof
from gpuprof.conf.schema import FeatureSettings
from gpuprof.dsp.synthesis import Voice, utterance
from gpuprof.features.distilled import Distilled, small_whisper, unpacked
from tests.streams import babble, batch_of


def test_values_follow_the_voice_and_not_its_words_or_gain(device):
    stream = Distilled(FeatureSettings()).to(device)
    low, again = (utterance(Voice(100, 18), 15, seed).samples for seed in (0, 1))
    high = utterance(Voice(230, 14.5), 15, 0).samples
    found = stream(batch_of(low, again, high, low / 50, np.zeros(900), device=device))
    words, voice, gain = (found[1:4] - found[0]).norm(dim=1)
    assert words < 0.7 * voice
    assert gain < 0.05 * voice
    assert found[4].isnan().all()


def test_on_a_cpu_neighbours_of_the_same_length_move_no_rounding():
    stream, clip = Distilled(FeatureSettings(for_model=True)), babble()[3]
    clips = [clip + 0.1 * np.roll(clip, 7 * shift) for shift in range(5)]
    alone = torch.cat([stream(batch_of(each)) for each in clips])
    torch.testing.assert_close(stream(batch_of(*clips)), alone, atol=1e-5, rtol=1e-5)


def test_bytes_give_nearly_what_floats_give(monkeypatch):
    stream = Distilled(FeatureSettings())
    fast = stream(batch_of(*babble()))
    exact = small_whisper(*unpacked(stream.state_dict()), torch.float32)
    monkeypatch.setattr(stream, "encoder", lambda _: exact)
    assert (stream(batch_of(*babble())) - fast).norm(dim=1).max() < 0.1 * torch.pdist(fast).min()


def test_stored_weights_replace_the_shipped_ones_also_after_use():
    stream, batch = Distilled(FeatureSettings()), batch_of(babble()[0])
    before, name = stream(batch), stream.fingerprint()
    for other in (pickle.loads(pickle.dumps(stream)), copy.deepcopy(stream)):
        assert torch.equal(other(batch), before)
    stream.load_state_dict(stream.state_dict() | {"bias1": stream.bias1 + 1})
    assert (stream(batch) - before).abs().mean() > 0.05
    assert stream.fingerprint() != name


def test_it_is_extracted_as_one_column():
    found = gpuprof.extract(babble()[0], sample_rate=16_000, features="distilled")
    assert np.isfinite(found.distilled[0]).sum() == 1152
