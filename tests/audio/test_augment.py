import numpy as np
import pytest
import torch
from scipy.signal import welch

from gpuprof.audio.augment import (
    Augmentation,
    add_hum,
    add_music,
    add_noise,
    compress,
    reverberate,
    round_faint,
    telephone,
)
from tests.streams import babble


def band_power(samples, low, high):
    hertz, power = welch(samples, 16_000, nperseg=1024)
    return 10 * np.log10(power[(hertz >= low) & (hertz <= high)].mean())


@pytest.mark.parametrize("slope", [0, 1])
def test_noise_has_the_stated_snr(slope):
    clean = babble()[1]
    noise = add_noise(clean, np.random.default_rng(0), 10, slope) - clean
    assert 10 * np.log10(clean.var() / noise.var()) == pytest.approx(10, abs=0.1)
    fall = band_power(noise, 400, 600) - band_power(noise, 4000, 6000)
    assert fall == pytest.approx(10 * slope, abs=1.5)


@pytest.mark.parametrize("seed", range(4))
def test_a_telephone_keeps_only_its_band(seed):
    noise = np.random.default_rng(9).standard_normal(32_000, dtype=np.float32)
    heard = telephone(noise, np.random.default_rng(seed))
    passed = band_power(heard, 500, 3000)
    assert passed == pytest.approx(band_power(noise, 500, 3000), abs=0.5)
    assert band_power(heard, 20, 120) < passed - 25
    assert band_power(heard, 4200, 8000) < passed - 60


def test_echoes_fall_by_60_db_in_the_decay_time():
    response = reverberate(np.eye(1, 16_000, dtype=np.float32)[0], np.random.default_rng(0), 0.5)
    fall = 10 * np.log10(response[800:1600].var() / response[4800:5600].var())
    assert fall == pytest.approx(30, abs=1.5)


@pytest.mark.parametrize("seed", range(3))
def test_a_codec_loses_detail_and_keeps_the_voice(seed):
    clean = babble()[2]
    heard = compress(clean, np.random.default_rng(seed))
    assert not np.allclose(heard, clean, atol=1e-3)
    assert band_power(heard, 200, 2000) == pytest.approx(band_power(clean, 200, 2000), abs=1.5)


@pytest.mark.parametrize("add", [add_music, add_hum])
def test_music_and_hum_lie_at_their_level(add):
    clean = babble()[0]
    added = add(clean, np.random.default_rng(0), 20) - clean
    assert added.std() == pytest.approx(clean.std() / 10, rel=0.01)


def test_a_faint_copy_has_the_steps_of_a_16_bit_file_at_that_level():
    steps = np.unique(round_faint(np.linspace(-0.5, 0.5, 9999), -60))
    assert len(steps) == 2 * round(2**15 / 1000) + 1


def test_a_copy_depends_on_its_recording_and_number_and_not_on_its_row():
    clean = torch.tensor(babble()[0])
    copies = [Augmentation(number)(clean, 0) for number in (1, 2, 3, 4)]
    assert all(each.shape == clean.shape and each.dtype == torch.float32 for each in copies)
    assert Augmentation(1)(clean, 5).equal(copies[0])
    assert torch.pdist(torch.stack([clean, *copies])).min() > 0
    assert sum(band_power(each.numpy(), 4500, 7000) < -130 for each in copies) == 1


@pytest.mark.parametrize("length", [0, 1, 2, 100, 5000])
def test_silence_of_any_length_stays_silent(length):
    for number in range(1, 9):
        assert Augmentation(number)(torch.zeros(length), 0).equal(torch.zeros(length))
