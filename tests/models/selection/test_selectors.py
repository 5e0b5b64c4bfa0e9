import numpy as np
import pandas as pd
import pytest
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import QuantileTransformer
from sklearn.svm import SVR
from sklearn.utils.estimator_checks import check_estimator

from gpuprof.benchmarks.selection import plain_ffs_tbe
from gpuprof.errors import UsageError
from gpuprof.models.folds import speaker_folds
from gpuprof.models.selection import FFSTBE, Forward, subsets
from gpuprof.models.selection.selectors import SELECTORS
from gpuprof.models.selection.subsets import FoldRows, Subset, SubsetScorer

RANDOM = np.random.default_rng(0)
SPEAKERS = np.arange(182) // 2
FEATURES = RANDOM.normal(size=(182, 14))
TARGET = 40 + 5 * FEATURES[:, 3] + 4 * FEATURES[:, 9] + RANDOM.normal(size=182)
FOLDS = speaker_folds(SPEAKERS, 3, 0)
SPLITS = [FoldRows(np.flatnonzero(f != FOLDS), np.flatnonzero(f == FOLDS)) for f in range(3)]


def plain_error(features, columns):
    misses = []
    for train, test, _ in SPLITS:
        model = make_pipeline(QuantileTransformer(n_quantiles=len(train)), SVR())
        model.fit(features[train][:, columns], TARGET[train])
        misses += [*np.abs(model.predict(features[test][:, columns]) - TARGET[test])]
    return np.mean(misses)


def test_a_subset_scores_as_scikit_learn_normalised_inside_each_fold(device):
    shifted = FEATURES + 1.5 * (FOLDS == 0)[:, None]  # Normalising all rows at once would differ.
    scorer = SubsetScorer(shifted, TARGET, SPLITS, "quantile", 1, 0.1, 1, 200, device)
    start = scorer.score([0, 3, 5])
    neighbours = list(scorer.neighbours(start, [9, 1, 0, 3]))
    assert [subset.columns for subset in neighbours] == [(0, 3, 5, 9), (0, 1, 3, 5), (3, 5), (0, 5)]
    for subset in (start, *neighbours):
        assert subset.error == pytest.approx(plain_error(shifted, subset.columns), rel=0.005)


@pytest.mark.parametrize("name", SELECTORS)
def test_each_selector_finds_the_informative_features(name, device):
    selector = SELECTORS[name](count=2, device=device).fit(FEATURES, TARGET, SPEAKERS)
    assert selector.get_support(indices=True).tolist() == [3, 9]


def test_ffs_tbe_selects_what_a_plain_loop_does():
    features = np.column_stack([FEATURES[:, 3] + FEATURES[:, 4], FEATURES])
    expected, _ = plain_ffs_tbe(features, TARGET, FOLDS, threshold=0.01)
    assert FFSTBE().fit(features, TARGET, SPEAKERS).get_support(indices=True).tolist() == expected


def test_the_threshold_lets_a_candidate_replace_a_feature_that_it_does_not_help():
    errors = {(0,): 5.0, (0, 1): 5.04, (1,): 4.0}

    class Scorer:
        width = 2

        def score(self, columns):
            return Subset(tuple(columns), errors[tuple(columns)], None)

        def neighbours(self, subset, columns):
            return (self.score(sorted({*subset.columns} ^ {column})) for column in columns)

    def search(threshold):
        return FFSTBE(threshold=threshold)._search(Scorer(), least_gain=0).columns

    assert (search(0.005), search(0.01)) == ((0,), (1,))
    errors[1,] = 5.02
    assert search(0.01) == (0,)


def test_the_batch_size_does_not_change_the_selection(monkeypatch):
    errors = []
    for values in (1, 1 << 24):
        monkeypatch.setitem(subsets.BATCH_VALUES, "cpu", values)
        errors.append(FFSTBE(device="cpu").fit(FEATURES, TARGET, SPEAKERS).error_)
    assert errors[0] == pytest.approx(errors[1], rel=1e-4)


@pytest.mark.parametrize("groups", [np.arange(180) // 6, None])
def test_features_that_only_identify_speakers_gain_nothing(groups):
    random = np.random.default_rng(0)
    features, target = random.normal(size=(30, 6)).repeat(6, 0), random.normal(0, 8, 30).repeat(6)
    selector = Forward(C=100, gamma=10).fit(features, target, groups)
    assert selector.error_ > 0.6 * np.abs(target - target.mean()).mean()


def test_a_sample_of_rows_and_landmarks_finds_the_same_features():
    selector = FFSTBE(rows=60, landmarks=30).fit(FEATURES, TARGET, SPEAKERS)
    assert selector.get_support(indices=True).tolist() == [3, 9]


def test_a_selector_keeps_column_names_and_missing_values():
    table = pd.DataFrame(FEATURES).add_prefix("x").assign(empty=np.nan, constant=1.0)
    table.iloc[::20, 3] = np.nan
    selected = FFSTBE().set_output(transform="pandas").fit_transform(table, TARGET, groups=SPEAKERS)
    assert selected.equals(table[["x3", "x9"]])


def test_one_speaker_or_a_negative_threshold_is_refused():
    with pytest.raises(UsageError, match="two speakers"):
        FFSTBE().fit(FEATURES, TARGET, np.zeros(182))
    with pytest.raises(UsageError, match="threshold"):
        FFSTBE(threshold=-1).fit(FEATURES, TARGET)


def test_ffs_tbe_passes_scikit_learns_checks():
    results = check_estimator(FFSTBE(), on_skip=None)
    assert {result["status"] for result in results} <= {"passed", "skipped"}
