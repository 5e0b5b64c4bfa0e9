import numpy as np
import pytest

from gpuprof.dsp import banks

torchaudio = pytest.importorskip("torchaudio")


def test_mel_filters_are_torchaudios():
    ours = banks.triangles(banks.mel_edges(40, 20, 7600), 512)
    theirs = torchaudio.functional.melscale_fbanks(257, 20, 7600, 40, 16_000)
    np.testing.assert_allclose(ours, theirs, atol=2e-5)


@pytest.mark.parametrize("bands", [80, 128])
def test_slaneys_filters_are_torchaudios(bands):
    theirs = torchaudio.functional.melscale_fbanks(201, 0, 8000, bands, 16_000, "slaney", "slaney")
    np.testing.assert_allclose(banks.slaney_filters(bands, 400), theirs, atol=5e-7)


def test_cosines_are_torchaudios():
    theirs = torchaudio.functional.create_dct(20, 40, "ortho")
    np.testing.assert_allclose(banks.cosines(20, 40), theirs, atol=2e-6)


@pytest.mark.parametrize(("inputs", "outputs"), [(3, 1), (441, 160), (1, 2)])
def test_sincs_are_torchaudios(inputs, outputs):
    ours, reach = banks.kaiser_sincs(inputs, outputs, 48, 0.99, 7.0)
    theirs = torchaudio.transforms.Resample(inputs, outputs, "sinc_interp_kaiser", 48, 0.99, 7.0)
    assert reach == theirs.width
    np.testing.assert_allclose(ours, theirs.kernel[:, 0] / theirs.kernel.sum(-1), atol=5e-6)
