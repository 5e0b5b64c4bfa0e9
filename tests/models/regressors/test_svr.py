import sys
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVR

from gpuprof.conf.system import SvrSettings
from gpuprof.errors import UsageError
from gpuprof.models.regressors import backends, svr
from gpuprof.models.regressors.batched_svr import solve, solve_folds
from gpuprof.models.regressors.svr import SvrFitter
from tests.models.helpers import CPU

ROWS, WIDTH = 203, 7
RANDOM = np.random.default_rng(0)
FEATURES = RANDOM.normal(3, 2, (ROWS, WIDTH)).astype(np.float32)
TARGET = 170 + 2 * FEATURES[:, 0] - np.abs(FEATURES[:, 1] - 3) + RANDOM.normal(0, 1, ROWS)
WEIGHTS = RANDOM.choice([0, 0.3, 1, 1], ROWS)
FOLDS = RANDOM.integers(0, 4, ROWS)
SCALED = StandardScaler().fit_transform(FEATURES)
PEERS = {
    "linear": lambda C: SVR(kernel="linear", C=C / WIDTH),
    "poly": lambda C: SVR(kernel="poly", coef0=1, gamma=1 / WIDTH, C=C / 8),
    "rbf": lambda C: SVR(gamma=1 / WIDTH, C=C),
}


def fitter(kernel="rbf", device=CPU, **settings):
    return SvrFitter(FEATURES, FOLDS, SvrSettings(**settings), device, 0, kernel)


def predictions(fitter, *fits):
    return fitter.regressor(fits)(torch.tensor(FEATURES, device=fitter.device)).cpu().numpy()


def peer_predictions(kernel, rows, C=4):
    rows = rows & (WEIGHTS > 0)
    return PEERS[kernel](C).fit(SCALED[rows], TARGET[rows], WEIGHTS[rows]).predict(SCALED)


@pytest.mark.parametrize("kernel", PEERS)
def test_torch_predicts_what_scikit_learn_does(kernel, device):
    ours = fitter(kernel, device, C=4, epsilon=0.1)
    predicted = predictions(ours, ours.fit(TARGET, WEIGHTS))[:, 0]
    assert np.allclose(predicted, peer_predictions(kernel, True), atol=0.03)


@pytest.mark.parametrize("exact_fold_rows", [0, 2048])
@pytest.mark.parametrize("kernel", PEERS)
def test_the_batched_folds_converge_to_scikit_learns(kernel, exact_fold_rows, device, monkeypatch):
    monkeypatch.setattr(svr, "EXACT_FOLD_ROWS", exact_fold_rows)
    expected = np.choose(FOLDS, [peer_predictions(kernel, fold != FOLDS) for fold in range(4)])

    def distance():
        held_out = fitter(kernel, device, C=4, epsilon=0.1).fit(TARGET, WEIGHTS).held_out
        return np.abs(held_out - expected).mean() / TARGET.std()

    assert distance() < 0.02
    monkeypatch.setattr(svr, "FOLD_ITERATIONS", 500)
    assert distance() < 0.002


@pytest.mark.parametrize("kernel", PEERS)
def test_a_held_out_prediction_does_not_depend_on_its_folds_labels(kernel):
    ours, own = fitter(kernel, C=4, epsilon=0.1), FOLDS == 0
    shuffled = TARGET.copy()
    shuffled[own] = TARGET[own][::-1]
    assert np.allclose(ours.fit(TARGET).held_out[own], ours.fit(shuffled).held_out[own], atol=1e-3)


@pytest.mark.parametrize("kernel", PEERS)
def test_a_large_corpus_is_fitted_on_landmarks_with_nearly_the_same_result(kernel, device):
    exact, large = (fitter(kernel, device, C=4, exact_rows=n, landmarks=120) for n in (ROWS, 100))
    difference = predictions(exact, exact.fit(TARGET)) - predictions(large, large.fit(TARGET))
    assert large.gram.shape == (120, ROWS)
    assert np.abs(difference).mean() < 0.1 * TARGET.std()


def test_a_large_mean_costs_unnormalised_features_no_precision():
    features, settings = FEATURES[:, :1] + 3000, SvrSettings(C=4, epsilon=0.1, exact_rows=0)
    ours = SvrFitter(features, FOLDS, settings, CPU, 0, normalisation="none")
    predicted = ours.regressor([ours.fit(TARGET)])(torch.tensor(features))[:, 0]
    assert np.allclose(predicted, SVR(C=4).fit(features, TARGET).predict(features), atol=0.1)


def test_the_batched_solvers_leave_no_tensor_on_the_cpu():
    def meta(*shape, dtype=torch.float32):
        return torch.empty(shape, dtype=dtype, device="meta")

    rows, costs = meta(9), meta(2)
    one = solve(meta(3, 4, 9), meta(3, 4, 4), rows[None], meta(3, 9), costs, 0.1, 2)
    other = solve_folds(meta(9, 9), rows, rows, meta(3, 4, dtype=torch.int64), costs, 0.1, 2)
    assert one.predict(meta(3, 4, 5)).shape == other.predict(meta(9, 5)).shape == (3, 2, 5)


def test_large_folds_are_solved_after_the_thread_count_was_set():
    features = np.random.default_rng(0).standard_normal((1000, 20), np.float32)
    before = torch.get_num_threads()
    torch.set_num_threads(max(2, before))
    try:
        fitted = SvrFitter(features, np.arange(1000) % 3, SvrSettings(C=1), CPU, 0)
        held_out = fitted.fit(features[:, 0].astype(float)).held_out
    finally:
        torch.set_num_threads(before)
    assert np.corrcoef(held_out, features[:, 0])[0, 1] > 0.9


def test_a_linear_svr_is_kept_as_weights():
    ours = fitter("linear")
    regressor = ours.regressor([ours.fit(TARGET), ours.fit(-TARGET)])
    assert regressor.support is None
    assert regressor.coefficients.shape == (WIDTH, 2)


def test_folds_choose_more_regularisation_for_noise():
    ours, noise = fitter(), np.random.default_rng(1).normal(0, TARGET.std(), ROWS)
    assert ours.fit(noise).C < ours.fit(TARGET).C / 5


@pytest.mark.parametrize("kernel", PEERS)
def test_a_fit_without_support_vectors_predicts_its_constant(kernel):
    ours = fitter(kernel)
    assert np.allclose(predictions(ours, ours.fit(np.full(ROWS, 21.0))), 21)


def test_cuml_is_taken_only_when_installed_and_on_a_gpu(monkeypatch):
    gpu = torch.device("cuda")
    monkeypatch.setattr(backends, "find_spec", lambda name: True)
    assert [backends.choose_backend("auto", d) for d in (gpu, CPU)] == ["cuml", "sklearn"]
    with pytest.raises(UsageError, match="needs a GPU"):
        backends.choose_backend("cuml", CPU)
    monkeypatch.setattr(backends, "find_spec", lambda name: None)
    assert backends.choose_backend("auto", gpu) == "sklearn"
    with pytest.raises(UsageError, match=r"gpuprof\[cuml\]"):
        backends.choose_backend("cuml", gpu)


class StandInForCuml:
    """The signature, dtypes and attribute shapes of cuML 26.10's SVR, solved by scikit-learn."""

    def __init__(self, *, C, kernel, epsilon, cache_size, output_type):
        assert 0 < cache_size < 10
        assert (kernel, output_type) == ("precomputed", "numpy")
        self.solver = SVR(kernel=kernel, C=C, epsilon=epsilon)

    def fit(self, X, y, sample_weight):
        assert (X.dtype, y.dtype, sample_weight.dtype) == (torch.float32, np.float32, np.float32)
        self.solver.fit(X.numpy(), y, sample_weight)
        self.support_ = self.solver.support_[::-1].astype(np.int32)
        self.dual_coef_ = self.solver.dual_coef_[:, ::-1].astype(np.float32)
        self.intercept_ = self.solver.intercept_.astype(np.float32)


def test_cumls_results_are_read_by_its_support_indices(monkeypatch):
    monkeypatch.setitem(sys.modules, "cuml.svm", SimpleNamespace(SVR=StandInForCuml))
    ours = fitter(C=4, epsilon=0.1)
    ours.backend = "cuml"
    predicted = predictions(ours, ours.fit(TARGET, WEIGHTS))[:, 0]
    assert np.allclose(predicted, peer_predictions("rbf", True), atol=0.03)


@pytest.mark.cuda
@pytest.mark.parametrize("kernel", PEERS)
def test_cuml_and_scikit_learn_fit_the_same_svr(kernel):
    pytest.importorskip("cuml")
    both = [fitter(kernel, torch.device("cuda"), C=4, backend=b) for b in ("cuml", "sklearn")]
    cuml, sklearn = (predictions(ours, ours.fit(TARGET, WEIGHTS)) for ours in both)
    assert np.allclose(cuml, sklearn, atol=0.05)


def test_a_fold_that_has_no_label_is_still_predicted(monkeypatch):
    monkeypatch.setattr(svr, "EXACT_FOLD_ROWS", 0)
    held_out = fitter(C=4).fit(np.where(FOLDS == 1, np.nan, TARGET)).held_out
    assert np.corrcoef(held_out[FOLDS == 1], TARGET[FOLDS == 1])[0, 1] > 0.8
