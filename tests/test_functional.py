import numpy as np
import pytest
import scipy.fft
import scipy.linalg
import scipy.signal
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy.optimize import linear_sum_assignment
from sklearn.mixture import GaussianMixture

import gpuprof
from gpuprof import functional
from gpuprof.dsp import polynomials
from gpuprof.dsp.synthesis import Voice, utterance

SPEECH = [utterance(Voice(f0), 1.0, seed) for seed, f0 in enumerate([110, 220, 150, 300])]
WAVES = torch.from_numpy(np.stack([each.samples for each in SPEECH])).view(2, 2, -1)
TRACKS = [functional.log_mel, functional.mfcc, functional.pitch, functional.formants]


def distance(found, wanted):
    """The largest, once each root has its own partner."""
    apart = np.abs(np.asarray(found)[:, None] - wanted)
    return apart[linear_sum_assignment(apart)].max()


def tapered(length):
    return functional.frame(WAVES, length)[..., 20:80:6, :] * torch.hamming_window(length)


def test_log_mel_and_mfcc_are_their_textbook_forms(device):
    emphasised = scipy.signal.lfilter([1, -0.97], 1, WAVES.double())
    frames = functional.frame(torch.from_numpy(emphasised)).numpy()
    power = np.abs(np.fft.rfft((frames - frames.mean(-1)[..., None]) * np.hamming(400), 512)) ** 2
    edges = np.geomspace(720, 8300, 42) - 700
    bank = [np.interp(np.arange(257) * 31.25, edges[n : n + 3], [0, 1, 0]) for n in range(40)]
    wanted = np.log(power @ np.transpose(bank) + 1e-10)[..., :-2, :]
    found = functional.log_mel(WAVES.to(device))
    assert (found.shape, found.device.type) == ((2, 2, 100, 40), device.type)
    np.testing.assert_allclose(found.cpu()[..., :-2, :], wanted, atol=2e-3)
    cepstra = functional.mfcc(WAVES.to(device), cepstra=13).cpu()[..., :-2, :]
    np.testing.assert_allclose(cepstra, scipy.fft.dct(wanted, norm="ortho")[..., :13], atol=2e-3)


def test_pitch_and_formants_are_those_of_tracks_at_any_rate(device):
    table = gpuprof.tracks(SPEECH[2].samples, sample_rate=16_000, device="cpu")
    np.testing.assert_allclose(functional.pitch(WAVES.to(device)).cpu()[1, 0], table.f0, rtol=1e-3)
    found = functional.formants(WAVES.to(device)).cpu()[1, 0]
    np.testing.assert_allclose(found, table[["f1", "f2", "f3", "f4"]], rtol=1e-2)
    faster = torch.from_numpy(scipy.signal.resample_poly(WAVES, 3, 1, axis=-1)).to(device)
    error = functional.pitch(faster, 48_000).cpu()[0, 1].numpy() / SPEECH[1].f0 - 1
    assert np.nanmedian(np.abs(error)) < 0.01


def test_the_strong_harmonics_are_multiples_of_the_pitch(device):
    frequencies, amplitudes = functional.harmonics(WAVES.to(device), peaks=6)
    assert frequencies.shape == amplitudes.shape == (2, 2, 100, 6)
    strongest = frequencies.gather(-1, amplitudes.nan_to_num().argmax(-1, True)).cpu()[1, 1, :, 0]
    multiples = strongest.numpy() / SPEECH[3].f0
    assert np.nanmedian(np.abs(multiples - multiples.round())) < 0.05


@pytest.mark.parametrize("track", TRACKS)
@pytest.mark.parametrize("shape", [(0, 1600), (3, 0), (159,), (2, 1, 161)])
def test_any_shape_has_a_frame_for_each_whole_hop(track, shape):
    assert track(torch.zeros(shape)).shape[: len(shape)] == (*shape[:-1], shape[-1] // 160)


@pytest.mark.parametrize(
    ("waveform", "cause"),
    [(torch.zeros(800, dtype=torch.int16), "floats"), (torch.full((800,), torch.nan), "NaN")],
)
def test_what_is_no_waveform_is_refused(waveform, cause):
    with pytest.raises(gpuprof.UsageError, match=cause):
        functional.pitch(waveform)


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
@pytest.mark.parametrize(("length", "order"), [(320, 18), (961, 80), (5000, 140), (5, 7)])
def test_lpc_solves_the_normal_equations_of_the_frames_as_given(device, dtype, length, order):
    frames = tapered(length).to(dtype)
    found = functional.lpc(frames.to(device), order).cpu()
    assert found.shape == (*frames.shape[:-1], order + 1)
    for own, row in zip(found.flatten(0, -2), frames.flatten(0, -2).double().numpy(), strict=True):
        lags = np.correlate(np.pad(row, (0, order)), row)
        wanted = scipy.linalg.solve_toeplitz(lags[:-1], -lags[1:])
        np.testing.assert_allclose(own, [1, *wanted], atol=1e-5)


def test_silence_is_predicted_by_nothing():
    coefficients, energy = functional.levinson_durbin(torch.zeros(3))
    assert (coefficients.tolist(), energy.item()) == ([1, 0, 0], 0)


@pytest.mark.parametrize("order", [3, 18, 21, 80])
def test_the_kernel_alone_finds_every_pole_of_speech(device, order, monkeypatch):
    coefficients = functional.lpc(tapered(960).to(device), order)
    monkeypatch.setattr(polynomials, "companion_eigenvalues", None)
    found = functional.roots(coefficients).cpu()
    assert (found.angle().diff() >= 0).all()
    for own, row in zip(found.flatten(0, -2), coefficients.cpu().flatten(0, -2), strict=True):
        assert distance(own, np.roots(row)) < 1e-7


@given(st.integers(1, 140), st.sampled_from([1e-6, 0.5, 1, 1.2, 3, 50]), st.integers(0, 99))
def test_unstable_and_badly_scaled_polynomials_get_numpys_roots(order, radius, seed):
    order = order if 0.1 < radius < 2 else order % 24 + 1
    plain = np.random.default_rng(seed).normal(size=(3, order + 1))
    scaled = plain * radius ** np.arange(order + 1)
    for found, row, own in zip(functional.roots(torch.tensor(scaled)), plain, scaled, strict=True):
        wanted = radius * np.roots(row)
        assert distance(found, wanted) < 1e-7 * radius + 100 * distance(np.roots(own), wanted)


def test_repeated_and_zero_roots_are_found_and_no_polynomial_gives_nan():
    known = [[0.5, 0.5, -0.2, 0.9], [0, 0, 0, 0], [0, 0, 0.3, 1]]
    rows = [*map(np.poly, known), [0, 1, 2, 3, 4], [1, np.nan, 0, 0, 1], [1, np.inf, 0, 0, 1]]
    found = functional.roots(torch.tensor(np.array(rows)))
    assert max(map(distance, found[:3], np.array(known))) < 1e-6
    assert found[3:].isnan().all()
    assert functional.roots(torch.ones(4, 1)).shape == (4, 0)


def test_gmm_statistics_are_scikit_learns(device):
    features = functional.mfcc(WAVES) + 500
    model = GaussianMixture(5, covariance_type="diag", random_state=0)
    shares = model.fit(flat := features.flatten(0, -2).double()).predict_proba(flat)[:100]
    parts = (torch.tensor(p) for p in (model.weights_, model.means_, model.covariances_))
    counts, sums = functional.gmm_statistics(features.to(device), *parts)
    np.testing.assert_allclose(counts.cpu()[0, 0], shares.sum(0), atol=0.01)
    np.testing.assert_allclose(sums.cpu()[0, 0], shares.T @ flat[:100].numpy(), atol=5, rtol=1e-3)
