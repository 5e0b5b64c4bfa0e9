import numpy as np
import torch

from gpuprof.models.calibration.link import fit_link

SPEAKERS = np.arange(200)


def children_and_adults(seed):
    random = np.random.default_rng(seed)
    age = random.choice([8, 25], 200) + random.normal(0, 1.5, 200)
    return 16 + 0.4 * (age - 16) + random.normal(0, 2, 200), age


def test_the_link_moves_estimates_out_of_the_gap_between_clusters():
    link = fit_link(*children_and_adults(0), SPEAKERS)
    scores, age = children_and_adults(1)
    linked = link(torch.tensor(scores).float()).numpy()
    assert np.abs(linked - age).mean() < 0.7 * np.abs(scores - age).mean()


def test_the_link_rises_even_where_the_labels_fall():
    scores = np.linspace(0, 10, 200)
    link = fit_link(scores, 10 - scores, SPEAKERS)
    assert (link(torch.linspace(-5, 15, 50)).diff() > 0).all()


def test_scores_that_are_already_medians_get_no_link():
    random = np.random.default_rng(0)
    scores = random.normal(170, 5, 200)
    assert fit_link(scores, scores + random.normal(0, 5, 200), SPEAKERS) is None


def test_few_speakers_or_equal_scores_get_no_link():
    scores, age = children_and_adults(0)
    assert fit_link(scores, age, SPEAKERS % 12) is None
    assert fit_link(np.full(200, 16.0), age, SPEAKERS) is None


def test_balance_favours_rare_labels():
    random = np.random.default_rng(0)
    age = 18 + random.exponential(12, 600)
    scores = 30 + 0.3 * (age - 30) + random.normal(0, 4, 600)
    plain, balanced = (fit_link(scores, age, np.arange(600), balance) for balance in (0, 1))
    assert balanced(torch.tensor([38.0])) > plain(torch.tensor([38.0])) + 3
