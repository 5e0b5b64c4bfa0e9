import numpy as np
import pytest
import torch
from sklearn.preprocessing import MinMaxScaler, QuantileTransformer, StandardScaler

from gpuprof.conf.system import NORMALISATIONS
from gpuprof.models.regressors.normalisation import fit_normaliser


def values(rows, seed):
    random = np.random.default_rng(seed)
    columns = [random.normal(900, 5, rows), random.uniform(size=rows), random.integers(0, 6, rows)]
    return np.stack(columns, axis=1).astype(np.float32)


@pytest.mark.parametrize(
    ("kind", "peer"),
    [
        ("quantile", QuantileTransformer(n_quantiles=129)),
        ("zscore", StandardScaler()),
        ("minmax", MinMaxScaler()),
    ],
)
def test_normalisers_agree_with_scikit_learn(kind, peer, device):
    train, test = values(129, 0), values(50, 1)
    ours = fit_normaliser(torch.tensor(train, device=device), kind)
    expected = peer.fit(train.astype(float)).transform(test.astype(float))
    # scikit-learn's own rounding can move the edge of a run of ties by one rank.
    assert np.allclose(ours(torch.tensor(test, device=device)).cpu(), expected, atol=0.005)


@pytest.mark.parametrize("kind", NORMALISATIONS)
def test_a_missing_value_becomes_a_typical_one(kind):
    train = torch.tensor(values(101, 0))
    train[::7, 0], train[3, 0], train[:, 2] = torch.nan, torch.inf, torch.nan
    normaliser = fit_normaliser(train, kind)
    missing = normaliser(torch.tensor([[torch.nan] * 3, [torch.inf] * 3, [-torch.inf] * 3]))
    normalised = normaliser(train)
    assert normalised.isfinite().all()
    assert ((missing - normalised.mean(0)).abs() <= 0.1 * normalised.std(0) + 1e-6).all()


@pytest.mark.parametrize("kind", ["quantile", "zscore", "minmax"])
def test_a_column_that_never_varied_is_ignored(kind):
    normaliser = fit_normaliser(torch.full((77, 1), 0.3), kind)
    assert len(normaliser(torch.tensor([[-5.0], [0.3], [1e6]])).unique()) == 1
