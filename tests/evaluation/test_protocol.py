import numpy as np
import pytest

from gpuprof.conf.load import load_config
from gpuprof.corpus.read import read_recordings
from gpuprof.errors import UsageError
from gpuprof.evaluation.leaks import training_speakers
from gpuprof.evaluation.protocol import labels_of, make_split
from gpuprof.models.model import speaker_digest
from gpuprof.models.store import load_model


def split_of(path, *overrides):
    return make_split(labels_of(read_recordings([path])), load_config(overrides))


def test_the_corpus_split_is_used(voices, manifest):
    (fold,) = split_of(manifest(voices)).folds
    assert {voices[row]["split"] for row in fold.train} == {"train"}
    assert {voices[row]["split"] for row in fold.test} == {"test"}
    assert len(fold.train) + len(fold.test) == len(voices)


@pytest.mark.parametrize(
    ("without", "overrides", "count"), [(["split"], [], 5), ([], ["folds=3"], 3)]
)
def test_folds_test_everyone_once_and_part_no_speaker(voices, manifest, without, overrides, count):
    split = split_of(manifest(voices, without=without), *overrides)
    speakers = np.array([row["speaker"] for row in voices])
    assert len(split.folds) == count
    assert split.tested.tolist() == list(range(len(voices)))
    assert not any(set(speakers[fold.train]) & set(speakers[fold.test]) for fold in split.folds)


@pytest.mark.parametrize("side", ["test", "validation"])
def test_a_speaker_on_two_sides_is_named(voices, manifest, side):
    rows = [{**voices[0], "split": side}, *voices[1:]]
    with pytest.raises(UsageError, match=f"speaker s00 is in both the train and the {side}"):
        split_of(manifest(rows))
    assert len(split_of(manifest(rows), "folds=2").folds) == 2


def test_a_row_without_a_side_trains_unless_its_speaker_is_tested(voices, manifest):
    rows = [{**voices[0], "split": ""}, *voices[1:-1], {**voices[-1], "split": ""}]
    (fold,) = split_of(manifest(rows)).folds
    assert 0 in fold.train
    assert len(rows) - 1 not in fold.train


@pytest.mark.parametrize(
    ("corpus", "names", "expected"),
    [
        ("theirs", ["0001", "a", "b"], ["0001"]),
        ("mine", ["0001", "a", "b"], []),
        ("mine", ["0001", "0002", "a"], ["0001", "0002"]),
        ("mine", ["0001", "f" * 32, "a", "b"], ["f" * 32]),
    ],
)
def test_a_bundled_model_tells_its_speakers_from_namesakes(manifest, corpus, names, expected):
    trained = ("0001", "0002", "f" * 32)
    digests = [speaker_digest(name, within) for name in trained for within in (None, "theirs")]
    model = load_model("classic")
    model.summary["speaker_digests"] = digests
    rows = [{"path": f"{name}.wav", "speaker": name, "corpus": corpus} for name in names]
    assert training_speakers(model, True, read_recordings([manifest(rows)])) == expected


def test_impossible_splits_say_why(voices, manifest):
    with pytest.raises(UsageError, match="at least 41 speakers, and the corpus has 40"):
        split_of(manifest(voices), "folds=41")
    with pytest.raises(UsageError, match="folds is 1"):
        split_of(manifest(voices), "folds=1")
    with pytest.raises(UsageError, match="no labels"):
        split_of(manifest(voices, without=["gender", "height"]))
