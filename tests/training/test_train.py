import logging

import numpy as np
import pytest

from gpuprof.conf.load import load_config
from gpuprof.corpus.columns import recordings
from gpuprof.corpus.read import read_recordings
from gpuprof.errors import UsageError
from gpuprof.evaluation.experiment import experiment
from gpuprof.models.dataset import Dataset
from gpuprof.models.store import load_model
from gpuprof.scoring.wording import headline
from gpuprof.training.fit import fit_model
from gpuprof.training.prepare import prepare
from gpuprof.training.train import train_model, training_side
from tests.clips import PEOPLE, write_clips
from tests.runs import collect

SMALL = ["device=cpu", "features.fstats.components=8", "features.fstats.iterations=3"]


@pytest.fixture(scope="module")
def clips(tmp_path_factory):
    return write_clips(tmp_path_factory.mktemp("clips"), 24, broken={22})


def manifest(clips, folder, **columns):
    """Each column is a function of the clip's number, and replaces the usual one."""
    columns = {
        "path": lambda n: clips / f"{n:02}.wav",
        "speaker": lambda n: f"person{n % 12}",
        "gender": lambda n: PEOPLE[n % 12].gender,
        "height": lambda n: round(PEOPLE[n % 12].height, 1),
    } | columns
    columns = {name: cell for name, cell in columns.items() if cell}
    rows = [columns, *([cell(number) for cell in columns.values()] for number in range(24))]
    (folder / "corpus.csv").write_text("\n".join(",".join(map(str, row)) for row in rows))
    return [folder / "corpus.csv"]


@pytest.mark.parametrize("system", ["kalluri", "jaid"])
def test_a_trained_model_profiles_speech_after_loading(system, clips, tmp_path, caplog):
    config, corpus = load_config([*SMALL, f"system={system}"]), manifest(clips, tmp_path)
    trained = train_model(corpus, tmp_path / "model", config)
    _, values = collect(
        read_recordings(corpus).slice(0, 12), load_model(tmp_path / "model"), config
    )
    heights = np.array([person.height for person in PEOPLE])
    assert (trained.summary["recordings"], trained.summary["skipped"]) == (23, 1)
    assert "22.wav: unreadable" in caplog.text
    assert np.abs(values["height"] - heights).mean() < np.abs(heights.mean() - heights).mean()
    assert (values["gender"] == [person.gender == "female" for person in PEOPLE]).mean() > 0.9


def test_the_test_side_has_no_effect_on_the_model(clips, tmp_path):
    config = load_config([*SMALL, "cache=false"])
    corpus = manifest(clips, tmp_path, split=lambda n: "train" if n % 12 < 8 else "test")
    model = train_model(corpus, None, config)
    lines = corpus[0].read_text().splitlines()
    corpus[0].write_text("\n".join(line for line in lines if not line.endswith("test")))
    assert model.fingerprint() == train_model(corpus, None, config).fingerprint()
    assert model.known_speakers(["person7", "person8"]) == ["person7"]


def sides(*rows):
    columns = dict(
        zip(("corpus", "speaker", "split"), map(list, zip(*rows, strict=True)), strict=True)
    )
    names = [str(number) for number in range(len(rows))]
    return (
        training_side(Dataset.of(recordings({"id": names, "path": names, **columns})))
        .rows["id"]
        .to_pylist()
    )


def test_a_row_with_no_split_trains_unless_its_speaker_is_held_out():
    divided = [("a", "1", "train"), ("a", "2", "validation"), ("a", "3", "test")]
    unsplit = [("a", "4", None), ("a", "3", None), ("b", "3", None)]
    assert sides(*divided, *unsplit) == ["0", "3", "5"]


def test_a_speaker_on_both_sides_or_no_training_side_is_refused():
    with pytest.raises(UsageError, match="ann is in both the train and the test split"):
        sides(("a", "ann", "train"), ("a", "ann", "test"))
    with pytest.raises(UsageError, match="no recording is on the training side"):
        sides(("a", "ann", "test"))


def test_a_manifest_of_paths_and_one_label_is_enough(clips, tmp_path, caplog):
    corpus = manifest(clips, tmp_path, speaker=None, gender=None)
    model = train_model(corpus, None, load_config(SMALL))
    assert model.traits == ["height"]
    assert "name no speaker" in caplog.text
    assert "Gender is not learnt" in caplog.text


def test_degraded_copies_stay_with_their_speaker(clips, tmp_path):
    config = load_config([*SMALL, "system.augment=1", "system.members=[formants]"])
    extractor, dataset = prepare(Dataset.of(read_recordings(manifest(clips, tmp_path))), config)
    clean, degraded = (dataset.subset(dataset.copy == copy) for copy in (0, 1))
    assert degraded.groups.tolist() == clean.groups.tolist()
    assert not np.allclose(degraded.features["formants"], clean.features["formants"])
    assert fit_model(extractor, dataset, config).model.summary["recordings"] == 23


@pytest.mark.parametrize(
    ("columns", "output", "message"),
    [
        ({"gender": None, "height": None}, "model", "nothing to learn"),
        ({"unlike_training": lambda n: n % 12}, "model", "is also the name of an output column"),
        ({}, ".", "is not a model"),
    ],
)
def test_a_hopeless_run_is_refused_before_any_audio_is_read(
    columns, output, message, clips, tmp_path, monkeypatch
):
    monkeypatch.delattr("gpuprof.training.train.prepare")
    with pytest.raises(UsageError, match=message):
        train_model(manifest(clips, tmp_path, **columns), tmp_path / output, load_config(SMALL))
    assert [path.name for path in tmp_path.iterdir()] == ["corpus.csv"]


def test_a_corpus_whose_audio_is_gone_says_so(tmp_path, caplog):
    with pytest.raises(UsageError):
        train_model(manifest(tmp_path / "gone", tmp_path), None, load_config(SMALL))
    assert "24 missing" in caplog.text


@pytest.mark.corpus
@pytest.mark.slow
def test_kalluri_estimates_the_age_of_new_speakers_within_four_and_a_half_years(data, tmp_path):
    config = load_config(
        ["device=cpu", "features.fstats.components=32", "features.fstats.iterations=5"]
    )
    metrics = experiment(data / "speechocean762", tmp_path, config)
    assert headline(metrics["traits"]["age"])["mae"] < 4.5


def test_traits_chooses_what_is_learnt_and_the_rest_is_named(clips, tmp_path, caplog):
    columns = {"heart_rate": lambda n: 60 + n % 12, "snr": lambda n: n, "text": lambda n: "hello"}
    corpus, settings = manifest(clips, tmp_path, **columns), [*SMALL, "system.members=[formants]"]
    with caplog.at_level(logging.INFO):
        assert train_model(corpus, None, load_config(settings)).traits == ["height", "heart_rate"]
    assert "Labels: gender, height, heart_rate. Left out: snr, text" in caplog.text
    assert train_model(corpus, None, load_config([*settings, "traits=[SNR]"])).traits == ["snr"]
    for name, cause in (("hieght", "Did you mean height"), ("text", "learns only numbers")):
        with pytest.raises(UsageError, match=cause):
            train_model(corpus, None, load_config([*settings, f"traits=[{name}]"]))


@pytest.mark.parametrize("personal", ["height", "grip"])
def test_a_measure_of_each_file_parts_no_unnamed_speaker(clips, tmp_path, personal):
    columns = {"height": None, personal: lambda n: 150 + n % 12, "noise": lambda n: n}
    table = read_recordings(manifest(clips, tmp_path, speaker=None, **columns))
    groups = Dataset.of(table).groups
    assert groups[:12].tolist() == groups[12:].tolist()


def test_random_labels_are_not_said_to_be_learnt(clips, tmp_path, caplog):
    people = np.random.default_rng(2).permutation(24) % 8
    columns = {"speaker": people.__getitem__, "gender": lambda n: "fm"[people[n] % 2]}
    corpus = manifest(clips, tmp_path, height=lambda n: 150 + people[n], **columns)
    model = train_model(corpus, None, load_config([*SMALL, "system.members=[formants]"]))
    assert model.system.gender.slope >= 0
    assert model.summary["held_out_gender_accuracy"] < 0.7
    assert "may be no better than chance" in caplog.text
    assert "no better than the" in caplog.text
