import numpy as np
import torch

from gpuprof.conf.schema import FeatureSettings
from gpuprof.dsp.synthesis import Voice, utterance
from gpuprof.features.timbre import Timbre
from gpuprof.hearing.voices import network
from tests.streams import babble, batch_of


def test_values_follow_the_voice_and_not_its_words_gain_or_neighbours(device):
    stream = Timbre(FeatureSettings()).to(device)
    low, again = (utterance(Voice(100, 18), 4, seed).samples for seed in (0, 1))
    high = utterance(Voice(230, 14.5), 4, 0).samples
    found = stream(batch_of(low, np.zeros(900), again, high, device=device))
    assert (found[0] - found[2]).norm() < 0.6 * (found[0] - found[3]).norm()
    assert found[1].isnan().all()
    torch.testing.assert_close(
        stream(batch_of(low / 50, device=device))[0], found[0], atol=1e-3, rtol=0
    )


def test_stored_weights_outlive_a_newer_network(monkeypatch):
    stored = Timbre(FeatureSettings())
    newer = {name: -values for name, values in network.weights().items()}
    monkeypatch.setattr("gpuprof.features.timbre.weights", lambda: newer)
    opened = Timbre(FeatureSettings())
    opened.load_state_dict(stored.state_dict())
    assert torch.equal(opened(batch_of(*babble())), stored(batch_of(*babble())))
