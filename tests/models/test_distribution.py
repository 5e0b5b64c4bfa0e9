import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from gpuprof.models.calibration.fitting import Sample, fit_distribution


def people(count, seed, each=1):
    """Mostly young adults, whose scores err more with age and with shorter speech."""
    random = np.random.default_rng(seed)
    ages = (15 + random.gamma(2, 9, count)).clip(max=90).repeat(each)
    speech = random.uniform(0.5, 10, count * each)
    errors = (
        random.normal(size=count).repeat(each) + random.normal(size=len(ages)) * (2 / speech) ** 0.5
    )
    scores = 15 + ages / 2 + errors * (2 + ages / 30)
    return Sample(
        scores[:, None],
        np.ones((len(ages), 1)),
        ages,
        0 * ages,
        speech,
        np.arange(count).repeat(each),
    )


def quantiles(distribution, scores, speech, alike=1):
    given = (
        torch.tensor(each).float()
        for each in (np.c_[scores, alike * np.ones((len(speech), 1))], speech)
    )
    return distribution.quantiles(*given).numpy().T


@pytest.fixture(scope="module")
def fitted():
    return fit_distribution(people(2000, 0, each=3))


def test_intervals_cover_nine_in_ten_new_speakers_of_every_kind(fitted):
    scores, _, truth, _, speech, _ = people(20_000, 1)
    low, median, high = quantiles(fitted, scores, speech)
    covered = (low <= truth) & (truth <= high)
    assert covered.mean() == pytest.approx(0.9, abs=0.015)
    for kind in (median < 25, median > 45, speech < 2, speech > 7):
        assert covered[kind].mean() == pytest.approx(0.9, abs=0.035)
        assert (truth < median)[kind].mean() == pytest.approx(0.5, abs=0.06)


def test_summed_distributions_count_the_old_whom_medians_miss(fitted):
    scores, _, truth, _, speech, _ = people(20_000, 1)
    given = (
        torch.tensor(each).float()
        for each in (scores * [1, 0] + [0, 1], speech, 0 * scores + [20, 60])
    )
    expected = (truth[:, None] < [20, 60]).mean(0)
    assert fitted.below(*given).mean(0).numpy() == pytest.approx(expected, abs=0.01)
    assert (quantiles(fitted, scores, speech)[1] < 20).mean() < expected[0] / 2


@pytest.mark.parametrize("whole", [True, False])
def test_a_crowd_at_the_edge_of_a_band_is_counted_on_its_own_side(whole):
    sample = people(3000, 0)
    ages = np.where(np.arange(3000) % 2, sample.labels.round(), 20) + (0 if whole else 0.5)
    sample = sample._replace(
        labels=ages, scores=sample.scores + (ages - sample.labels)[:, None] / 2
    )
    given = np.hstack([sample.scores, sample.alike]), sample.speech_duration, [20]
    under = fit_distribution(sample).labelled_below(*(torch.tensor(x).float() for x in given))
    assert float(under.mean()) == pytest.approx((ages < 20).mean(), abs=0.1)


def test_a_small_corpus_of_other_ages_gets_a_curve_of_its_own():
    adults, random = people(3000, 0), np.random.default_rng(1)
    ages = random.uniform(2, 14, 200)
    scores = np.minimum(4 * ages, 20 + ages) + random.normal(0, 0.3, 200)
    young = Sample(
        scores[:, None],
        np.tile([0, 1.0], (200, 1)),
        ages,
        0 * ages,
        0 * ages + 4,
        np.arange(3000, 3200),
    )
    both = Sample(
        *map(np.concatenate, zip(adults._replace(alike=adults.alike * [1, 0]), young, strict=True))
    )
    found = quantiles(fit_distribution(both), young.scores, young.speech_duration, young.alike)[1]
    assert np.abs(found - ages).mean() < 0.3


def test_more_speech_narrows_the_interval_but_not_past_the_error_of_the_voice(fitted):
    low, _, high = quantiles(fitted, [35] * 4, [0.5, 3, 300, 30_000])
    assert (np.diff(high - low) < 0).all()
    assert (high - low)[3] > 0.98 * (high - low)[2]
    assert 1.5 < fitted.short_speech < 5


def test_decades_are_ranges_and_not_points():
    exact = people(3000, 0)
    decades = exact._replace(labels=exact.labels // 10 * 10 + 5, spans=exact.spans + 10)
    scores, speech = np.linspace(26, 42, 9), np.full(9, 4.0)
    found, expected = (quantiles(fit_distribution(s), scores, speech)[1] for s in (decades, exact))
    assert found == pytest.approx(expected, abs=1.2)


def test_nobody_is_put_in_the_gap_between_children_and_adults():
    random = np.random.default_rng(0)
    ages = np.where(np.arange(300) % 2, random.uniform(6, 12, 300), random.uniform(25, 40, 300))
    scores = (15 + ages / 4 + random.normal(0, 1, 300))[:, None]
    sample = Sample(scores, np.ones((300, 1)), ages, 0 * ages, 0 * ages + 3, np.arange(300))
    median = quantiles(fit_distribution(sample), scores, sample.speech_duration)[1]
    assert ((median > 14) & (median < 23)).mean() < 0.03


def test_scores_that_lean_the_wrong_way_give_everyone_the_prior():
    sample = people(25, 0)
    distribution = fit_distribution(sample._replace(scores=-sample.scores))
    median = quantiles(distribution, [-40, -25], [3, 3])[1]
    assert median == pytest.approx(np.median(sample.labels), abs=4)


def test_balance_favours_rare_labels():
    plain, balanced = (fit_distribution(people(600, 0), balance) for balance in (0, 1))
    assert quantiles(balanced, [45], [3])[1] > quantiles(plain, [45], [3])[1] + 3


def test_a_speaker_counts_once_however_many_recordings_they_have():
    sample = people(50, 0)
    often = sample.take(np.concatenate([np.arange(50), np.zeros(1000, dtype=int)]))
    once, often = (quantiles(fit_distribution(s), [35], [99])[1] for s in (sample, often))
    assert often == pytest.approx(once, rel=0.05)


@given(st.integers(1, 40), st.integers(0, 100), st.sampled_from(["noisy", "exact", "constant"]))
def test_any_few_speakers_give_ordered_quantiles(count, seed, kind):
    sample = people(count, seed)
    labels = {"noisy": sample.labels, "exact": sample.scores[:, 0], "constant": 0 * sample.labels}
    distribution = fit_distribution(sample._replace(labels=labels[kind]))
    found = quantiles(distribution, [1, 30, 2e9, np.nan], [0, 3, 3, 3])
    assert (np.diff(found[:, :3], axis=0, prepend=0) >= 0).all()
    assert np.isnan(found[:, 3]).all()


def test_a_dozen_speakers_give_intervals_that_hold():
    scores, _, truth, _, speech, _ = people(2000, 99)
    ends = [quantiles(fit_distribution(people(12, s)), scores, speech) for s in range(20)]
    assert np.mean([(low <= truth) & (truth <= high) for low, _, high in ends]) > 0.87


def test_a_voice_gets_the_calibration_of_the_corpus_that_it_resembles():
    sample, studio = people(1000, 0), np.arange(1000) % 2 == 1
    exact = 5 + sample.labels / 2 + np.random.default_rng(0).normal(0, 1, 1000)
    scores = np.where(studio[:, None], exact[:, None], sample.scores)
    both = fit_distribution(sample._replace(scores=scores, alike=np.eye(2)[1 * studio]))
    wide, narrow = (quantiles(both, [25], [3], alike)[:, 0] for alike in np.eye(2))
    assert narrow[1] == pytest.approx(40, abs=1.5)
    assert wide[1] < 30
    assert np.ptp(narrow) < 0.75 * np.ptp(wide)


def test_an_adults_odd_score_for_childhood_hardly_moves_their_age():
    sample = people(3000, 0)
    growth = np.minimum(12 + sample.labels / 5, 16) + np.random.default_rng(1).normal(0, 0.3, 3000)
    both = fit_distribution(sample._replace(scores=np.c_[growth, sample.scores]))
    usual, odd = quantiles(both, [[16, 46], [13.5, 46]], [3, 3]).T
    assert odd == pytest.approx(usual, abs=2.5)
