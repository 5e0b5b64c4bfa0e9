import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.signal import resample_poly

from gpuprof.audio.levels import Meter
from tests.clips import clip


def levels(samples, rate, block=None, channel=None):
    samples = samples.reshape(len(samples), -1)
    meter = Meter(rate, samples.shape[1], channel)
    for start in range(0, len(samples), block or len(samples)):
        meter.add(samples[start : start + (block or len(samples))])
    return meter.levels()


def tone(rate, seconds=2):
    return np.sin(2 * np.pi * 997 * np.arange(seconds * rate) / rate)


@pytest.mark.parametrize("rate", [8000, 11_025, 44_100, 48_000, 96_000])
def test_the_standards_own_tone_reads_minus_three(rate):
    assert levels(tone(rate), rate).loudness == pytest.approx(-3.01, abs=0.02)


def test_channels_add_up_unless_one_is_chosen():
    both = np.stack([tone(48_000)] * 2, 1) / 10
    assert levels(both, 48_000).loudness == pytest.approx(-20, abs=0.02)
    assert levels(both, 48_000, channel=1).loudness == pytest.approx(-23.01, abs=0.02)


@pytest.mark.parametrize("rate", [16_000, 44_100])
def test_loudness_is_gated_as_pyloudnorm_gates_it(rate):
    pyloudnorm = pytest.importorskip("pyloudnorm")
    parts = [clip(0) / 32768, np.zeros(30_000), clip(1) / 32768 / 30, clip(2) / 32768 / 2]
    samples = resample_poly(np.concatenate(parts), rate, 16_000)
    wanted = pyloudnorm.Meter(rate).integrated_loudness(samples)
    assert levels(samples, rate).loudness == pytest.approx(wanted, abs=0.15)


@given(st.integers(1, 9000))
def test_the_size_of_blocks_does_not_matter(block):
    whole, parts = levels(clip(3), 16_000), levels(clip(3), 16_000, max(block, 200))
    assert parts.loudness == pytest.approx(whole.loudness, abs=1e-3)
    assert parts.length == whole.length == len(clip(3))


@pytest.mark.parametrize(("own", "stored"), [(16_000, 48_000), (8000, 16_000), (8000, 44_100)])
def test_upsampled_sound_shows_its_own_bandwidth(own, stored):
    noise = np.random.default_rng(0).normal(0, 0.1, own)
    assert levels(noise, own).bandwidth == own / 2
    found = levels((32768 * resample_poly(noise, stored, own)).astype("int16"), stored).bandwidth
    assert found == pytest.approx(own / 2, rel=0.1)


@pytest.mark.parametrize("gain", [1, 0.3])
def test_clipping_is_counted_at_any_level_and_in_one_channel_alone(gain):
    clean = clip(4) / np.abs(clip(4)).max()
    clipped = (4 * clean).clip(-1, 1) * gain
    share = np.mean(np.abs(4 * clean) >= 1)
    assert levels(clean, 16_000).clipped_fraction == 0
    both = levels(np.stack([clean, clipped], 1), 16_000)
    assert both.clipped_fraction == pytest.approx(share, rel=0.05)


@pytest.mark.parametrize("length", [1, 700, 5000])
def test_silence_has_no_loudness_or_bandwidth(length):
    found = levels(np.zeros(length), 16_000)
    assert np.isnan([found.loudness, found.bandwidth]).all()
