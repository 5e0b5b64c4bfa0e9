from dataclasses import replace

import numpy as np
import pytest

from gpuprof.conf.fusion import FusionSettings
from gpuprof.conf.schema import Config, FeatureSettings
from gpuprof.conf.system import SelectionSettings, SvrSettings, SystemSettings
from gpuprof.evaluation.protocol import make_split
from gpuprof.features.extractor import Extractor
from gpuprof.models.dataset import Dataset
from gpuprof.scoring.metrics import score, summarise
from gpuprof.scoring.predictions import numbers, per_speaker, predict
from gpuprof.scoring.wording import headline, unbeaten
from gpuprof.training.fit import fit_model
from tests.models.helpers import JAID, learn, outputs, people, train_and_test

WIDTHS = {"formants": 35, **JAID}
SYSTEMS = {
    "kalluri": SystemSettings(members=["formants"]),
    "jaid": SystemSettings("jaid", selection=SelectionSettings("mutual_information", count=4)),
    "fusion": SystemSettings("fusion", fusion=FusionSettings(["formants"])),
}


def fitted(dataset, system):
    config = Config(device="cpu", system=system)
    return fit_model(Extractor(FeatureSettings(["formants"])), dataset, config)


@pytest.mark.parametrize("name", SYSTEMS)
def test_labels_of_noise_score_near_chance_and_are_rarely_called_learnt(name):
    dataset, right, claims = people(10, WIDTHS), [], 0
    for seed in range(12):
        random = np.random.default_rng(seed)
        female, age = random.permutation(10) % 2 * 1.0, random.normal(40, 10, 10)
        noise = replace(dataset, female=female.repeat(3), traits={"age": age.repeat(3)})
        scores = score(fitted(noise, SYSTEMS[name]).held_out, 0, ["utterance"])
        right.append(scores["classes"]["gender"]["accuracy"])
        claims += scores["classes"]["gender"]["beats_chance"]
        claims += not unbeaten(headline(scores["traits"]["age"]), ("mean", "median"))
    assert 0.38 < np.mean(right) < 0.62
    assert claims <= 1


def test_a_speakers_own_label_does_not_calibrate_their_held_out_estimate(monkeypatch):
    dataset = people(80, WIDTHS)
    learnt = learn(dataset, members=["formants"])
    monkeypatch.setattr("gpuprof.training.fit.fit_system", lambda *_: learnt)
    ages = dataset.traits["age"]
    before, after = (
        numbers(fitted(replace(dataset, traits={"age": a}), SYSTEMS["kalluri"]).held_out)["age"]
        for a in (ages, np.where(dataset.groups == dataset.groups[0], 90, ages))
    )
    moved, own = before.predicted != after.predicted, before.person == dataset.groups[0]
    assert moved[~own].any()
    assert not moved[own].any()


def test_a_few_rows_without_a_speaker_are_learnt_from_and_never_scored():
    dataset = people(80, WIDTHS)
    names = [None if row < 60 else str(name) for row, name in enumerate(dataset.groups)]
    rows = dataset.rows.set_column(dataset.rows.column_names.index("speaker"), "speaker", [names])
    dataset = replace(dataset, rows=rows, groups=Dataset.of(rows).groups)
    unnamed = set(dataset.numbers[:60])
    assert unnamed.isdisjoint(dataset.numbers[make_split(dataset, Config()).tested])
    for name in SYSTEMS:
        model, held_out, _ = fitted(dataset, SYSTEMS[name])
        assert set(held_out.row) == set(dataset.numbers) - unnamed
        assert model.summary["recordings"] == len(dataset)


def test_a_median_follows_an_exact_score_and_keeps_to_the_range_of_the_labels():
    dataset = people(60, {"formants": 35}, each=1)
    ages = dataset.traits["age"]
    dataset.features["formants"] = np.float32(ages[:, None].repeat(35, 1))
    model = fitted(dataset, SYSTEMS["kalluri"]).model
    assert np.abs(outputs(model, dataset)["age"].numpy() - ages).mean() < 0.1 * ages.std()
    dataset.features["formants"] = 9 * (dataset.features["formants"] - np.float32(ages.mean()))
    found = outputs(model, dataset)["age"].numpy()
    assert ages.min() - 1e-4 <= found.min() < found.max() <= ages.max() + 1e-4


def test_pooled_recordings_give_a_better_estimate_and_a_narrower_interval_that_holds():
    dataset = people(300, {"formants": 35}, each=4)
    noise = np.random.default_rng(0).normal(size=(len(dataset), 35))
    dataset.features["formants"] += (dataset.features["formants"].std(0) * noise).astype("f4")
    rows = numbers(fitted(dataset, SYSTEMS["fusion"]).held_out)["age"]
    alone, together = summarise(rows), summarise(per_speaker(rows))
    assert together["mae"] < 0.9 * alone["mae"]
    assert together["interval_width"] < 0.9 * alone["interval_width"]
    assert together["coverage"] == pytest.approx(0.9, abs=0.05)


@pytest.mark.parametrize("name", SYSTEMS)
def test_the_table_of_predictions_holds_what_a_profile_would(name):
    train, test = train_and_test(WIDTHS)
    model = fitted(train, SYSTEMS[name]).model
    rows, profile = numbers(predict(model, test))["age"], outputs(model, test)
    for column, output in {"predicted": "age", "low": "age_low", "high": "age_high"}.items():
        assert rows[column].tolist() == profile[output].tolist()
    assert rows.unlike_training.tolist() == profile["unlike_training"].tolist()


@pytest.mark.parametrize("name", ["kalluri", "jaid"])
def test_an_epsilon_in_years_leaves_gender_learnt(name):
    train, test = train_and_test(WIDTHS)
    model = fitted(train, replace(SYSTEMS[name], svr=SvrSettings(epsilon=2))).model
    assert (outputs(model, test)["gender"].numpy() == test.female).mean() > 0.9


def test_a_tube_that_holds_every_label_gives_a_constant_in_the_folds_too():
    wide = replace(SYSTEMS["kalluri"], svr=SvrSettings(epsilon=99), by_gender=False, link=False)
    assert numbers(fitted(people(30, WIDTHS), wide).held_out)["age"].predicted.nunique() == 1


def test_kept_kernel_matrices_serve_other_costs_but_not_another_gamma():
    plain, kept = people(30, WIDTHS), people(30, WIDTHS)
    kept.memo, fitters = {}, []
    for svr in (SvrSettings(C=1), SvrSettings(C=9, epsilon=0.3), SvrSettings(gamma=5)):
        models = [fitted(d, replace(SYSTEMS["kalluri"], svr=svr)).model for d in (plain, kept)]
        assert models[0].fingerprint() == models[1].fingerprint()
        fitters.append(kept.memo["kernel of formants"][1])
    assert fitters[0] is fitters[1] is not fitters[2]
