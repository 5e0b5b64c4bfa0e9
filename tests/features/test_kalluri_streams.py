import numpy as np
import pytest
import torch

from gpuprof.benchmarks.agreement import agreement
from gpuprof.benchmarks.clips import clips_of
from gpuprof.conf.streams import FormantSettings, HarmonicSettings, PitchSettings
from gpuprof.dsp import device as blocks
from gpuprof.features import fstats
from gpuprof.reference.kalluri import analyse, mixture
from tests.streams import babble, batch_of, fitted_extractor


@pytest.fixture(scope="module")
def extractor():
    return fitted_extractor()


def disagreements(waveforms, extractor, device, kernels="fused"):
    ubm = mixture(extractor.streams["fstats"].ubm)
    expected = [analyse(waveform, extractor.settings, ubm) for waveform in waveforms]
    return [c for c in agreement(waveforms, expected, extractor, device, kernels) if not c.passed]


@pytest.mark.parametrize("kernels", ["fused", "torch"])
def test_agrees_with_the_reference(extractor, device, kernels):
    assert disagreements(babble()[:2], extractor, device, kernels) == []


def test_agrees_with_the_reference_under_other_settings():
    extractor = fitted_extractor(
        pitch=PitchSettings(80, 400),
        formants=FormantSettings(14, 0.025, tracking=False),
        harmonics=HarmonicSettings(41, 0.05),
    )
    assert extractor.streams["harmonics"].width == 2 * 20 * 7
    assert disagreements(babble()[:2], extractor, torch.device("cpu")) == []


@pytest.mark.corpus
@pytest.mark.slow
def test_agrees_with_the_reference_on_real_speech(extractor, device, data):
    corpora = ["commonvoice", "speechocean762", "timit-sample"]
    waveforms = [clip.numpy() for name in corpora for clip in clips_of(data / name, 4, list)]
    assert disagreements(waveforms, extractor, device) == []


def test_a_recording_is_the_same_alone_and_among_loud_or_empty_neighbours(extractor):
    first, second = babble()[:2]
    alone = extractor(batch_of(second))
    crowded = extractor(batch_of(1e3 * first, np.zeros(5), second, np.zeros(9000), 1e3 * first))
    for name, values in crowded.items():
        assert values.shape == (5, extractor.streams[name].width)
        np.testing.assert_allclose(values[2], alone[name][0], atol=1e-5)
        assert values[[1, 3]].isnan().all()


def test_blocks_lose_and_double_no_frame(extractor, monkeypatch):
    batch = [np.concatenate(babble() * 2), babble()[0]]
    whole = extractor(batch_of(*batch))
    monkeypatch.setattr(blocks, "CPU_BLOCK_VALUES", 37_000)
    monkeypatch.setitem(fstats.TILES_AT_ONCE, "cpu", 3)
    for name, values in extractor(batch_of(*batch)).items():
        np.testing.assert_allclose(values, whole[name], atol=1e-4)


def test_gain_offset_and_silence_change_nothing(extractor):
    samples = babble()[1]
    for values in extractor(
        batch_of(samples, samples / 100, samples + 0.2, np.pad(samples, 48_000))
    ).values():
        np.testing.assert_allclose(values[1:], values[:1].expand(3, -1), atol=5e-3)
