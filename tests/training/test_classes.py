"""Labels that are text, from the manifest to the profile and the report."""

import logging
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import soundfile

import gpuprof
from gpuprof.conf.fusion import FusionSettings
from gpuprof.dsp.synthesis import population, utterance
from gpuprof.errors import UsageError
from gpuprof.models.store import load_model
from tests.models.helpers import estimate, fit, people

FUSION = ["device=cpu", "system=fusion", "system.fusion.streams=[formants]"]
BUILDS = ["=short", "none", "<b>tall</b>"]


@pytest.fixture(scope="module")
def corpus(tmp_path_factory):
    """`build` is a third of the heights each, and `luck` is noise."""
    folder, voices = tmp_path_factory.mktemp("classes"), population(60, seed=5)
    ranks = np.argsort(np.argsort([person.height for person in voices]))
    luck, rows = np.random.default_rng(0).choice(["good", "bad"], 60), []
    for number in range(120):
        own = number % 60
        path = folder / f"{number}.wav"
        soundfile.write(path, utterance(voices[own].voice, 2, number).samples, 16_000)
        rows.append([str(path), f"s{own}", BUILDS[ranks[own] // 20], luck[own]])
    table = pd.DataFrame(rows, columns=["path", "speaker", "build", "luck"])
    return table.assign(split=np.where(table.index % 3 == 0, "test", "train"))


@pytest.fixture(scope="module")
def stored(corpus, tmp_path_factory):
    folder = tmp_path_factory.mktemp("model")
    gpuprof.train(corpus, folder, traits=["build"], overrides=FUSION)
    return folder


def test_a_stored_model_names_the_class_and_its_probability(corpus, stored):
    tested = corpus[corpus.split == "test"]
    found = gpuprof.profile(tested, model=stored, keep=["build"])
    assert load_model(stored).traits == ["build"]
    assert (found.build == found.build_given).mean() > 0.6
    assert found.build_probability.between(1 / 3, 1).all()
    pooled = gpuprof.profile(tested, model=stored, keep=["build"], pool="speaker")
    assert len(pooled) == 20
    assert (pooled.build == pooled.build_given).mean() > 0.6


def test_a_recording_that_is_not_ok_has_no_class(stored):
    found = gpuprof.profile(np.zeros(16_000), model=stored, sample_rate=16_000)
    assert found[["build", "build_probability"]].isna().all(axis=None)


def test_evaluate_finds_the_models_classes_however_they_are_spelt(corpus, stored, tmp_path):
    shouted = corpus.assign(build=corpus.build.str.upper())
    cell = gpuprof.evaluate(shouted, tmp_path, model=stored)["classes"]["build"]
    assert set(cell["confusion"]) == set(BUILDS)
    assert cell["balanced_accuracy"] > 0.6
    page = (tmp_path / "report.html").read_text()
    assert "Confusion matrix" in page
    assert "<b>" not in page
    rows = pd.read_csv(tmp_path / "predictions.csv", keep_default_na=False)
    assert (rows.build_true == rows.build_predicted).mean() == cell["accuracy"]


def test_an_experiment_tells_a_class_that_is_heard_from_one_that_is_not(corpus, tmp_path):
    metrics = gpuprof.experiment(
        corpus, tmp_path, traits=["build", "luck"], overrides=[*FUSION, "folds=3"]
    )
    assert metrics["classes"]["build"]["beats_chance"]
    (sentence,) = metrics["verdict"]
    assert sentence.startswith("For luck the model does not clearly beat a guess")


def test_a_class_of_one_speaker_is_named_and_left_out(corpus, caplog):
    corpus = corpus.assign(language=corpus.build.mask(corpus.speaker == "s1", "cy"))
    with caplog.at_level(logging.INFO):
        model = gpuprof.train(corpus, traits=["language"], overrides=FUSION)
    assert model.classes["language"] == sorted(BUILDS)
    assert "only one speaker are not learnt: cy" in caplog.text
    assert "balanced accuracy" in caplog.text


@pytest.mark.parametrize(
    ("trait", "settings", "cause"),
    [("build", [], "add system=fusion"), ("sentence", FUSION, "nothing to learn")],
)
def test_text_that_cannot_be_learnt_is_refused(corpus, trait, settings, cause):
    with pytest.raises(UsageError, match=cause):
        gpuprof.train(corpus.assign(sentence=corpus.path), traits=[trait], overrides=settings)


def test_the_probability_of_a_class_is_how_often_it_is_right():
    dataset = people(1500, {"formants": 35}, each=1, noise=5)
    names = np.array(["young", "middle", "old"])[np.digitize(dataset.traits["age"], [30, 42])]
    dataset = replace(dataset, traits={}, classes={"band": names})
    train, test = (dataset.subset(rows) for rows in np.split(np.arange(1500), [400]))
    system = fit(train, name="fusion", fusion=FusionSettings(["formants"]))
    sure, chosen = (each.numpy() for each in estimate(system, test).classes["band"].max(1))
    right = np.array(system.class_heads[0].classes)[chosen] == test.classes["band"]
    assert 0.5 < right.mean() < 0.9
    for half in (sure < np.median(sure), sure >= np.median(sure)):
        assert sure[half].mean() == pytest.approx(right[half].mean(), abs=0.06)
