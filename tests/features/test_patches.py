import numpy as np
import pytest
import torch

from gpuprof.conf.schema import FeatureSettings
from gpuprof.errors import UsageError
from gpuprof.features.alignment import aligned
from gpuprof.features.patches import THRESHOLD, VIEWS, Patches, Spectrogram
from gpuprof.features.sample import even_sample
from tests.streams import babble, batch_of


@pytest.fixture(scope="module")
def stream():
    stream = Patches(FeatureSettings())
    stream.fit([batch_of(*babble())], seed=0)
    return stream


def test_values_are_the_mean_thresholded_cosine_over_speech(stream):
    batch = batch_of(babble()[3])
    spectrogram = Spectrogram(batch)
    spoken = spectrogram.spoken.nonzero()[:, 0]
    expected = [
        (each.directions(spectrogram.patches(view, spoken)) @ each.atoms.float() - THRESHOLD).relu()
        for view, each in zip(VIEWS, stream.dictionaries, strict=True)
    ]
    torch.testing.assert_close(stream(batch)[0], torch.cat(expected, 1).mean(0))


def test_neighbours_change_nothing(stream):
    together = stream(batch_of(np.zeros(900), *babble()))
    assert together[0].isnan().all()
    torch.testing.assert_close(together[1:], torch.cat([stream(batch_of(x)) for x in babble()]))


def test_gain_and_surrounding_silence_change_nothing(stream):
    before = stream(aligned(batch_of(*babble())))
    after = stream(aligned(batch_of(*(np.pad(x / 30, (7777, 20_000)) for x in babble()))))
    assert (before - after).norm(dim=1).max() < 0.01 * torch.pdist(before).min()


def test_a_batch_without_speech_gives_nulls(stream):
    assert stream(batch_of(np.zeros(8000), np.zeros(0))).isnan().all()


def test_too_little_speech_to_learn_from_is_refused():
    with pytest.raises(UsageError, match="speech"):
        Patches(FeatureSettings()).fit([batch_of(babble()[0])], seed=0)


@pytest.mark.parametrize("size", [1, 7, 1000])
def test_the_training_sample_does_not_depend_on_the_blocks(size):
    rows = torch.arange(1000)[:, None]
    assert even_sample(rows.split(size), 300).equal(rows[::4])
