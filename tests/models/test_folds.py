import numpy as np
import pyarrow as pa
from hypothesis import given
from hypothesis import strategies as st

from gpuprof.models.dataset import Dataset
from gpuprof.models.folds import choose_apart, even_order, speaker_folds
from tests.models.helpers import people

SPEAKERS = st.lists(st.sampled_from("abcdefghij"), min_size=1, max_size=40).map(np.array)


@given(SPEAKERS, st.integers(2, 6), st.integers(0, 9))
def test_a_speaker_is_in_one_fold_and_folds_are_even(speakers, count, seed):
    folds = speaker_folds(speakers, count, seed)
    assert len(set(zip(speakers, folds, strict=True))) == len(set(speakers))
    sizes = [len(set(speakers[folds == fold])) for fold in set(folds)]
    assert len(sizes) == min(count, len(set(speakers)))
    assert max(sizes) - min(sizes) <= 1
    assert (speaker_folds(speakers[::-1], count, seed)[::-1] == folds).all()


@given(SPEAKERS)
def test_an_even_order_has_everyone_before_anyone_twice(speakers):
    order = even_order(speakers, seed=0)
    assert sorted(order) == list(range(len(speakers)))
    assert set(speakers[order][: len(set(speakers))]) == set(speakers)


def without_speakers(dataset, *others):
    column = dataset.rows.column_names.index("speaker")
    rows = dataset.rows.set_column(column, "speaker", pa.nulls(len(dataset), pa.string()))
    return Dataset.of(rows.drop_columns(others))


def test_without_a_speaker_column_one_persons_recordings_still_stay_together():
    named = people(20)
    groups = without_speakers(named).groups
    assert len(set(zip(named.groups, groups, strict=True))) == len(set(groups)) == 20


def test_classes_do_not_stand_in_for_speakers():
    only_gender = without_speakers(people(20), "age")
    assert len(set(only_gender.groups)) == len(only_gender)


@given(st.integers(0, 100))
def test_each_class_is_spread_evenly_over_the_folds(seed):
    labels = np.repeat(list("abc"), [2, 7, 11])
    folds = speaker_folds(np.arange(20), 5, seed, [labels])
    assert all(np.ptp(np.bincount(folds[labels == name], minlength=5)) <= 1 for name in "abc")
    assert np.bincount(folds).tolist() == [4] * 5


def test_a_fold_does_not_choose_its_own_candidate():
    best, apart = choose_apart(np.array([[0, 2, 2, np.nan], [9, 1, 1, 0]]), np.array([0, 1, 2, 2]))
    assert (best, apart.tolist()) == (0, [1, 0, 0, 0])
