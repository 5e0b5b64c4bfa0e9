import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from gpuprof.models.calibration.curves import interpolate
from gpuprof.models.calibration.intervals import Interval
from gpuprof.models.calibration.probabilities import Logistic
from gpuprof.models.calibration.weights import rarity


def people(count, seed):
    """Errors that grow with the estimate and with shorter speech, and lean upward."""
    random = np.random.default_rng(seed)
    estimates, speech = random.uniform(6, 60, count), random.uniform(0.5, 10, count)
    errors = estimates / 8 * np.sqrt(1 + 2 / speech) * random.gumbel(size=count)
    return estimates, estimates + errors, speech


def ends(interval, estimates, speech):
    given = (torch.tensor(values, dtype=torch.float32) for values in (estimates, speech))
    return [end.numpy() for end in interval(*given)]


def test_intervals_cover_nine_in_ten_new_speakers_of_every_kind():
    interval = Interval.fit(*people(3000, 0), np.arange(3000))
    estimates, truth, speech = people(40_000, 1)
    low, high = ends(interval, estimates, speech)
    covered = (low <= truth) & (truth <= high)
    assert covered.mean() == pytest.approx(0.9, abs=0.015)
    for kind in (estimates < 20, estimates > 45, speech < 2, speech > 7):
        assert covered[kind].mean() == pytest.approx(0.9, abs=0.035)


def test_short_speech_gets_a_wider_interval_even_if_training_showed_no_need():
    estimates, truth, _ = people(200, 0)
    interval = Interval.fit(estimates, truth, np.full(200, 3.0), np.arange(200))
    low, high = ends(interval, [30, 30, 30], [0.5, 3, 60])
    assert (np.diff(high - low) < 0).all()


def test_a_speaker_counts_once_however_many_recordings_they_have():
    estimates, truth, speech = people(50, 0)
    truth[0] = estimates[0]
    rows = np.concatenate([np.arange(50), np.zeros(1000, dtype=int)])
    once = Interval.fit(estimates, truth, speech, np.arange(50))
    often = Interval.fit(estimates[rows], truth[rows], speech[rows], rows)
    assert often.above == pytest.approx(once.above, rel=0.05)


@given(st.integers(2, 40), st.integers(0, 100), st.booleans())
def test_any_few_speakers_give_an_interval_around_the_estimate(count, seed, exact):
    estimates, truth, speech = people(count, seed)
    interval = Interval.fit(estimates, estimates if exact else abs(truth), speech, np.arange(count))
    low, high = ends(interval, [1, 30, 200, np.nan], [0, 3, 3, 3])
    assert ((low[:3] >= 0) & (low[:3] <= [1, 30, 200]) & (high[:3] >= [1, 30, 200])).all()
    assert np.isnan([low[3], high[3]]).all()


def test_gender_probabilities_match_the_true_odds():
    random = np.random.default_rng(0)
    scores = random.normal(size=5000)
    female = (random.random(5000) < 1 / (1 + np.exp(1 - 3 * scores))).astype(float)
    female[::10] = np.nan
    fitted = Logistic.fit(scores, female, np.arange(5000))
    assert (fitted.slope, fitted.intercept) == pytest.approx((3, -1), abs=0.25)


def test_four_speakers_told_apart_do_not_prove_certainty():
    fitted = Logistic.fit(np.array([-1.0, -1, 1, 1]), np.array([0.0, 0, 1, 1]), np.arange(4))
    assert float(fitted(torch.tensor(1.0))) == pytest.approx(0.75, abs=0.01)


@given(st.lists(st.integers(-50, 50), min_size=1, max_size=6, unique=True))
def test_interpolation_is_numpys(knots):
    knots, values = sorted(map(float, knots)), np.linspace(-60, 60, 41)
    found = interpolate(torch.tensor(values).float(), knots, np.sin(knots).tolist())
    np.testing.assert_allclose(found, np.interp(values, knots, np.sin(knots)), atol=1e-5)


def test_a_label_that_a_tenth_as_many_speakers_have_is_ten_times_as_rare():
    found = rarity(np.repeat([25.0, 65.0], [100, 10]), np.arange(110))
    assert found[-1] / found[0] == pytest.approx(10, rel=0.01)
    assert found.mean() == pytest.approx(1)


def test_scores_that_lean_the_wrong_way_are_not_turned_over():
    female = np.arange(20.0) % 2
    fitted = Logistic.fit(0.5 - female, female, np.arange(20))
    assert fitted(torch.tensor([-1.0, 1.0])).tolist() == pytest.approx([0.5, 0.5], abs=1e-3)
