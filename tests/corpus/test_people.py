import pytest

from gpuprof.corpus.people import people
from gpuprof.corpus.read import read_recordings
from gpuprof.corpus.splits import own_sides
from gpuprof.errors import UsageError
from gpuprof.models.dataset import Dataset
from gpuprof.models.folds import speaker_folds
from gpuprof.output.pooling import speaker_numbers
from tests.corpus.trees import column, tree

HASH = "0123456789abcdef" * 4


def manifests(root, folders, text="path,speaker\na.wav,1\n"):
    tree(root, {f"{folder}/list.csv": text for folder in folders})
    return read_recordings([root / folder / "list.csv" for folder in folders])


def count(table):
    """The same for pooling and for training."""
    groups = Dataset.of(table).groups
    (found,) = {
        len(set(keys)) for keys in (people(table).to_pylist(), speaker_numbers(table), groups)
    }
    return found


def test_two_sites_have_their_own_speakers_whatever_their_folders_are_called(tmp_path, caplog):
    table = manifests(tmp_path, ["north/data", "south/data"])
    assert (count(table), column(table, "corpus")) == (2, ["north/data", "south/data"])
    assert "speaker 1 is in several corpora" in caplog.text


def test_namesakes_share_a_fold_in_case_they_are_one_person(tmp_path):
    text = "path,speaker\n" + "".join(f"{n}.wav,{n}\n" for n in range(20))
    groups = Dataset.of(manifests(tmp_path, ["mon", "tue"], text)).groups
    folds = speaker_folds(groups, 5, seed=0)
    assert (len(set(groups)), folds[:20].tolist()) == (40, folds[20:].tolist())


@pytest.mark.parametrize(
    ("folders", "text"),
    [
        (["x/train", "x/test_clean"], "path,speaker\na.wav,1\n"),
        (["mon", "tue"], "path,speaker,corpus\na.wav,1,ours\n"),
        (["en", "de"], f"path,speaker\na.wav,{HASH}\n"),
    ],
)
def test_parts_of_one_corpus_share_their_speakers(tmp_path, folders, text):
    assert count(manifests(tmp_path, folders, text)) == 1


@pytest.mark.parametrize("labels", ["speaker,age\nann,30", "file,speaker\nann_1,x\nann_2,x"])
def test_a_table_of_labels_names_one_person_in_any_folder(tmp_path, labels):
    tree(tmp_path, {"mon/ann_1.wav": "", "tue/ann_2.wav": "", "labels.csv": labels})
    assert (
        count(read_recordings([tmp_path / "mon", tmp_path / "tue"], tmp_path / "labels.csv")) == 1
    )


def kaldi(root, speakers):
    for folder, speaker in speakers.items():
        tree(
            root, {f"{folder}/wav.scp": f"u {folder}.wav\n", f"{folder}/utt2spk": f"u {speaker}\n"}
        )
    return read_recordings(root)


def test_two_sites_in_one_folder_have_their_own_speakers(tmp_path):
    assert count(kaldi(tmp_path, {"north/data": 1, "south/data": 1})) == 2


def test_kaldis_test_sets_are_held_out_by_any_usual_name(tmp_path):
    table = kaldi(tmp_path, {"dev93": 1, "test_clean": 2, "train_960": 3, "unlabelled": 4})
    assert [side.tolist() for side in own_sides(table)] == [[2, 3], [0], [1]]
    with pytest.raises(UsageError, match="speaker 2 is in both the train and the test"):
        own_sides(kaldi(tmp_path, {"train_960": 2}))


def test_a_speaker_with_two_genders_is_named(tmp_path, caplog):
    manifests(
        tmp_path, ["a"], "path,speaker,sex\na.wav,kim,f\nb.wav,kim,m\nc.wav,jo,f\nd.wav,jo,\n"
    )
    assert "speaker kim is labelled both female and male" in caplog.text
