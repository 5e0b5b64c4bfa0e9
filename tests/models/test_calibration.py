import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from gpuprof.models.calibration.curves import interpolate
from gpuprof.models.calibration.probabilities import Logistic
from gpuprof.models.calibration.weights import rarity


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
    found = rarity(np.repeat([25.0, 65.0], [100, 10]), np.ones(110))
    assert found[-1] / found[0] == pytest.approx(10, rel=0.01)
    assert found.mean() == pytest.approx(1)


def test_scores_that_lean_the_wrong_way_are_not_turned_over():
    female = np.arange(20.0) % 2
    fitted = Logistic.fit(0.5 - female, female, np.arange(20))
    assert fitted(torch.tensor([-1.0, 1.0])).tolist() == pytest.approx([0.5, 0.5], abs=1e-3)
