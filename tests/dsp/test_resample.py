import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from gpuprof.dsp.resample import resample, resample_blocks, resample_each

RATES = [8000, 11_025, 22_050, 32_000, 44_100, 48_000, 192_000]


def tone(frequency, rate):
    return torch.sin(2 * np.pi * frequency / rate * torch.arange(rate).double()).float()


@pytest.mark.parametrize("rate", RATES)
def test_a_tone_keeps_its_level_and_phase(device, rate):
    frequency = 0.47 * min(rate, 16_000)
    found = resample(tone(frequency, rate).to(device), rate).cpu()
    np.testing.assert_allclose(found[200:-200], tone(frequency, 16_000)[200:-200], atol=2e-3)


def test_what_would_alias_into_the_mel_bands_is_removed():
    assert resample(tone(8450, 48_000), 48_000)[200:-200].abs().max() < 1e-3


def test_an_offset_stays_flat_to_the_ends():
    np.testing.assert_allclose(resample(torch.full((5000,), 0.3), 44_100), 0.3, rtol=1e-5)


@given(st.sampled_from([*RATES, 16_001]), st.integers(1, 9000), st.integers(50, 3000))
def test_pieces_give_what_the_whole_does(rate, length, piece):
    waveform = torch.randn(length, generator=torch.Generator().manual_seed(length))
    whole = resample(waveform, rate)
    assert len(whole) == pytest.approx(length * 16_000 / rate, abs=1)
    pieces = torch.cat(list(resample_blocks(waveform.split(piece), rate)))
    np.testing.assert_allclose(pieces, whole, atol=1e-5)


@given(st.sampled_from([*RATES, 16_001]), st.lists(st.integers(1, 3000), min_size=1, max_size=6))
def test_waveforms_resampled_together_hear_nothing_of_each_other(rate, lengths):
    signal = torch.randn(sum(lengths), generator=torch.Generator().manual_seed(lengths[0]))
    together = resample_each(signal, lengths, rate)
    for found, waveform in zip(together, signal.split(lengths), strict=True):
        np.testing.assert_allclose(
            found, torch.cat([*resample_blocks([waveform], rate)]), atol=1e-5
        )
