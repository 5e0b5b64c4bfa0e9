import copy
import json
import pickle
from dataclasses import replace

import numpy as np
import pytest
import torch

from gpuprof.conf.system import SelectionSettings
from gpuprof.models.encoding import map_tensors
from tests.models.helpers import (
    CPU,
    JAID,
    estimate,
    fit,
    model_of,
    outputs,
    people,
    small_model,
    with_traits,
)


def test_a_model_gives_gender_and_each_trait_with_its_interval():
    dataset = people(24)
    values = outputs(small_model(), dataset)
    assert small_model().columns == ["gender", "gender_probability", "age", "age_low", "age_high"]
    assert values["gender"].tolist() == dataset.female.tolist()
    assert (values["gender_probability"] >= 0.5).all()
    assert ((values["age_low"] < values["age"]) & (values["age"] < values["age_high"])).all()


@pytest.mark.parametrize("name", ["kalluri", "jaid"])
def test_intervals_hold_nine_in_ten_new_speakers(name):
    dataset = people(500, **({"widths": JAID, "noise": 1} if name == "jaid" else {}), each=1)
    model, test = (
        model_of(dataset.subset(np.arange(150)), name=name),
        dataset.subset(np.arange(150, 500)),
    )
    values, age = outputs(model, test), torch.tensor(test.traits["age"])
    assert 0.84 < ((values["age_low"] <= age) & (age <= values["age_high"])).float().mean() < 0.98


@pytest.mark.parametrize("name", ["kalluri", "jaid"])
def test_the_gender_probability_is_how_often_the_gender_is_right(name):
    widths = {"functionals": 40} if name == "jaid" else {"formants": 35}
    dataset = people(900, widths, each=1, noise=12)
    train, test = (with_traits(dataset.subset(rows)) for rows in np.split(np.arange(900), [200]))
    female = estimate(fit(train, name=name, members=["formants"]), test).female.numpy()
    right = (female.round() == test.female).mean()
    assert right < 0.9
    assert np.maximum(female, 1 - female).mean() == pytest.approx(right, abs=0.06)


@pytest.mark.parametrize("speakers", [2, 3, 4, 9])
@pytest.mark.parametrize("each", [1, 3])
@pytest.mark.parametrize("name", ["kalluri", "jaid"])
def test_a_few_speakers_are_enough_for_a_model(name, each, speakers):
    dataset = people(speakers, **({"widths": JAID} if name == "jaid" else {}), each=each)
    values = outputs(model_of(dataset, name=name), dataset)
    assert all(values[column].isfinite().all() for column in ("age", "age_low", "age_high"))
    assert values["gender"].isnan().all() == (speakers < 4)


def test_a_recordings_estimates_do_not_depend_on_its_neighbours():
    dataset = people(24)
    together, alone = (outputs(small_model(), d) for d in (dataset, dataset.subset([7])))
    for column in small_model().columns:
        assert torch.isclose(alone[column][0], together[column][7], rtol=1e-4)


def test_a_model_knows_its_speakers_without_naming_them():
    dataset = people(12)
    column = dataset.rows.column_names.index("corpus")
    model = model_of(
        replace(dataset, rows=dataset.rows.set_column(column, "corpus", [["ours"] * 36]))
    )
    names = ["speaker3", "stranger", "speaker5", "speaker3"]
    assert model.known_speakers(names) == ["speaker3", "speaker5"]
    assert model.known_speakers(names, ["ours", "ours", "theirs", "ours"]) == ["speaker3"]
    assert "speaker3" not in json.dumps(model.summary)


def test_a_copy_has_the_same_fingerprint_and_another_model_does_not():
    model = small_model()
    for twin in (copy.deepcopy(model).to(CPU), pickle.loads(pickle.dumps(model))):
        assert twin.fingerprint() == model.fingerprint()
    assert model_of(people(12)).fingerprint() != model.fingerprint()


def test_moving_a_model_moves_what_it_learnt():
    moved, devices = copy.deepcopy(small_model()).to("meta"), set()
    map_tensors(moved.predictor, lambda tensor: devices.add(tensor.device.type))
    assert devices == {moved.place.device.type} == {"meta"}


@pytest.mark.parametrize("normalisation", ["quantile", "zscore", "none"])
def test_prediction_leaves_no_tensor_on_the_cpu(normalisation):
    dataset, selection = people(20, JAID), SelectionSettings("mutual_information", count=5)
    system = fit(dataset, name="jaid", normalisation=normalisation, selection=selection)
    estimates = estimate(system, dataset, device=torch.device("meta"))
    assert estimates.traits["age"].is_meta
    assert estimates.female.shape == (60,)
