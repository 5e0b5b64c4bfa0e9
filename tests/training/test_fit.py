from dataclasses import replace

import numpy as np
import pytest
import torch

from gpuprof.conf.fusion import FusionSettings
from gpuprof.conf.schema import Config, FeatureSettings
from gpuprof.conf.system import SelectionSettings, SvrSettings, SystemSettings
from gpuprof.features.extractor import Extractor
from gpuprof.models.systems.calibrating import calibrated_apart
from gpuprof.models.systems.outputs import plan_outputs
from gpuprof.scoring.metrics import score
from gpuprof.scoring.predictions import numbers, predict
from gpuprof.scoring.wording import headline, unbeaten
from gpuprof.training.fit import fit_model
from tests.models.helpers import JAID, outputs, people, train_and_test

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


def test_a_speakers_own_label_does_not_calibrate_their_held_out_estimate():
    dataset = people(80, WIDTHS)
    ages = dataset.traits["age"]
    scores = {"age/all": torch.tensor(40 + (ages - 40) / 3).float()}
    dataset = replace(dataset, female=dataset.female * np.nan)
    plan, own = plan_outputs(dataset, False), dataset.groups == dataset.groups[0]
    before, after = (
        calibrated_apart(plan, scores, replace(dataset, traits={"age": a}), SystemSettings(), 0)
        for a in (ages, np.where(own, 90, ages))
    )
    moved = (before.traits["age"] != after.traits["age"]).numpy()
    assert moved[~own].any()
    assert not moved[own].any()


@pytest.mark.parametrize("name", SYSTEMS)
def test_the_table_of_predictions_holds_what_a_profile_would(name):
    train, test = train_and_test(WIDTHS)
    model, _ = fitted(train, SYSTEMS[name])
    rows, profile = numbers(predict(model, test))["age"], outputs(model, test)
    for column, output in {"predicted": "age", "low": "age_low", "high": "age_high"}.items():
        assert rows[column].tolist() == profile[output].tolist()
    assert rows.unlike_training.tolist() == profile["unlike_training"].tolist()


@pytest.mark.parametrize("name", ["kalluri", "jaid"])
def test_an_epsilon_in_years_leaves_gender_learnt(name):
    train, test = train_and_test(WIDTHS)
    model, _ = fitted(train, replace(SYSTEMS[name], svr=SvrSettings(epsilon=2)))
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
