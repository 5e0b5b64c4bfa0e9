import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from gpuprof.dsp.ragged import Ragged
from gpuprof.hearing.voices.grouping import voices_of
from gpuprof.hearing.voices.network import DIMENSIONS


def grouped(truths, device="cpu", channels=None, alike=0.0, seed=0):
    """Of voiceprints scattered about one direction for each true voice."""
    random, truth = np.random.default_rng(seed), np.concatenate(truths)
    own, common = random.standard_normal((2, 20, DIMENSIONS))
    prints = (alike**0.5 * common[0] + (1 - alike) ** 0.5 * own)[truth]
    prints = torch.tensor(prints + random.standard_normal(prints.shape), dtype=torch.float32)
    prints = torch.nn.functional.normalize(prints).to(device)
    channels = 0 * truth if channels is None else channels
    return voices_of(prints, Ragged([*map(len, truths)], torch.device(device)), channels)


@given(st.integers(1, 6), st.integers(0, 99))
def test_finds_every_voice_and_numbers_them_by_their_time(count, seed):
    turns = np.tile(np.arange(count), 2)
    truth = np.repeat(turns, 40 - 4 * turns)
    found = grouped([truth], seed=seed).get(0, 0 * truth)
    assert found.max() + 1 == count
    assert (found == truth).mean() > 0.97


def test_recordings_of_a_batch_do_not_meet(device):
    two, one = np.repeat([0, 1, 0], 20), np.ones(50, int)
    found = grouped([one, two, one[:0], one[:5], 1 - two], device)
    assert list(found) == [1, 4]
    for voices in found.values():
        np.testing.assert_array_equal(voices, two)


def test_a_voice_that_seldom_speaks_is_found_in_a_long_recording():
    truth = (np.arange(9000) % 1000 < 30).astype(int)
    assert (grouped([truth])[0] == truth).mean() > 0.995


@pytest.mark.parametrize(("alike", "sided", "several"), [(0.8, 0, 0), (0.8, 1, 1), (1, 1, 0)])
def test_channels_part_similar_voices_but_not_one_voice(alike, sided, several):
    truth = np.repeat([0, 1, 0, 1], 60)
    assert len(grouped([truth], channels=sided * truth, alike=alike)) == several
