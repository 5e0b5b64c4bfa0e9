import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from gpuprof.dsp.banks import mel_edges, triangles
from gpuprof.dsp.spectrum import Analyser, window_energy


@given(st.integers(3, 12), st.data(), st.sampled_from([0, 0.97]), st.booleans())
@pytest.mark.parametrize("wanted", ["power", "bank", "lags"])
def test_the_kernel_and_the_gpus_way_both_give_numpys_values(
    device, wanted, bits, data, emphasis, centred
):
    size, random = 1 << bits, np.random.default_rng(bits)
    length, count = data.draw(st.integers(3, size)), data.draw(st.integers(0, 37))
    signal, taper = random.normal(0.3, 1, 3 * size).astype(np.float32), random.random(length)
    starts, bank = random.integers(0, size, count), triangles(mel_edges(7, 20, 7000), size)
    options = {"power": {}, "bank": {"bank": bank}, "lags": {"lags": size // 3}}[wanted]
    analyser = Analyser(size, taper, emphasis, centred, **options)
    raw = signal[starts[:, None] + np.arange(length + 1)]
    windows = raw[:, 1:] - emphasis * raw[:, :-1] if emphasis else raw[:, :-1]
    windows = (windows - centred * windows.mean(1, keepdims=True)) * taper
    power = np.abs(np.fft.rfft(windows, size)) ** 2
    values = {"power": power, "bank": power @ bank, "lags": np.fft.irfft(power)[:, : size // 3]}
    given = [torch.from_numpy(each).to(device) for each in (signal, starts, raw)]
    for found in (analyser.at(*given[:2]), analyser(given[2]), analyser.by_torch(given[2])):
        reach = 1e-5 * (1 + values[wanted].max(initial=0))
        np.testing.assert_allclose(found.cpu(), values[wanted], atol=reach)
    energy = window_energy(torch.from_numpy(power))[:, 0]
    np.testing.assert_allclose(energy, np.square(windows).sum(1), rtol=1e-6)
