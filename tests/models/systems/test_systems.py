from dataclasses import replace

import numpy as np
import pytest
import torch

from gpuprof.conf.system import SELECTORS, SelectionSettings, SvrSettings, SystemSettings
from gpuprof.errors import UsageError
from gpuprof.models.systems import jaid, kalluri
from gpuprof.models.systems.choice import streams_of
from tests.models.helpers import (
    CPU,
    JAID,
    KALLURI,
    error,
    error_of_the_mean,
    estimate,
    fit,
    learn,
    people,
    train_and_test,
    with_traits,
)

WIDTHS = {"kalluri": KALLURI, "jaid": JAID}
each_system = pytest.mark.parametrize("name", WIDTHS)
ALL_FEATURES = SelectionSettings(method="none")


def data(name):
    return train_and_test(WIDTHS[name])


@each_system
def test_a_system_learns_age_and_gender_of_new_speakers(name, device):
    train, test = data(name)
    system = fit(train, device, name=name)
    female = estimate(system, test, device=device).female.cpu().numpy()
    assert error(system, test) < 0.85 * error_of_the_mean(train, test)
    assert (female.round() == test.female).mean() > 0.9


@each_system
def test_the_same_seed_gives_the_same_system(name):
    train, test = data(name)
    assert error(fit(train, name=name), test) == error(fit(train, name=name), test)


@pytest.mark.parametrize(
    "settings",
    [{"name": "kalluri"}]
    + [{"name": "jaid", "selection": SelectionSettings(method, count=5)} for method in SELECTORS],
    ids=["kalluri", *SELECTORS],
)
def test_labels_shuffled_among_speakers_teach_nothing(settings):
    train, test = data(settings["name"])
    ratios = []
    for seed in range(4):  # One shuffle may agree with the truth by chance.
        ages = np.random.default_rng(seed).permutation(train.traits["age"][::3]).repeat(3)
        shuffled = replace(train, traits={"age": ages}, female=np.full(len(ages), np.nan))
        system, estimates = learn(shuffled, **settings)
        held_out = np.abs(estimates.traits["age"].numpy() - ages).mean()
        ratios.append(
            [
                error(system, test) / error_of_the_mean(train, test),
                held_out / error_of_the_mean(train, train),
            ]
        )
    assert (np.mean(ratios, axis=0) > 0.96).all()


def test_combinations_are_plain_means_of_their_members():
    train, test = train_and_test()
    names = [f"harmonic_{kind}_{n}" for kind in ("frequency", "amplitude") for n in range(210)]
    train = replace(train, columns=train.columns | {"harmonics": names})

    def age(members):
        system = fit(train, members=members, by_gender=False)
        return system.scores(test.tensors(CPU))["age/all"]

    for members in kalluri.COMBINATIONS.values():
        assert torch.allclose(age(members), sum(age([member]) for member in members) / 3)
    (amplitudes,) = fit(train, members=["harmonic_amplitudes"]).members
    assert amplitudes.inputs["harmonics"].tolist() == list(range(210, 420))


def test_only_the_members_streams_are_extracted():
    settings = SystemSettings(members=["harmonic_amplitudes", "harmonics", "formants"])
    assert streams_of(settings) == ["harmonics", "formants"]


def test_a_given_gender_chooses_the_model():
    train, test = train_and_test()
    system = fit(with_traits(train, height=178 - 13 * train.female), link=False)
    given = torch.tensor([0.0, 1.0, torch.nan])
    heights = estimate(system, test.subset([0, 0, 0]).tensors(CPU), given).traits["height"]
    assert test.female[0] == 1
    assert heights.tolist() == pytest.approx([178, 165, 165], abs=0.5)


def test_voices_that_could_be_either_gender_train_both_models():
    train, test = train_and_test()
    train = replace(train, female=np.random.default_rng(0).integers(0, 2, 60).repeat(3) * 1.0)
    assert error(fit(train), test) < error(fit(train, share_ambiguous=False), test)


@each_system
def test_missing_labels_and_values_cost_only_their_own_rows(name):
    train, test = data(name)
    number = np.arange(len(train)) // 3
    train = replace(
        train,
        female=np.where(number % 5 == 0, np.nan, train.female),
        traits={
            "age": np.where(number % 7 == 0, np.nan, train.traits["age"]),
            "waist": number * np.nan,
        },
    )
    for values in (*train.features.values(), *test.features.values()):
        values[::11, 1::3], values[:, 0], values[5], values[7, 2] = np.nan, np.nan, np.nan, np.inf
    system = fit(train, name=name)
    assert system.traits == ["age"]
    assert error(system, test) < 0.9 * error_of_the_mean(train, test)


@each_system
@pytest.mark.parametrize("female", [np.nan, 0.0, 1.0])
def test_without_both_genders_gender_is_not_guessed(name, female):
    train, test = data(name)
    system = fit(replace(train, female=np.full(len(train), female)), name=name)
    assert estimate(system, test).female.isnan().all()
    assert error(system, test) < 0.85 * error_of_the_mean(train, test)


def test_gender_alone_is_enough_to_train():
    train, test = train_and_test()
    estimates = estimate(fit(with_traits(train)), test.tensors(CPU))
    assert estimates.traits == {}
    assert (estimates.female.round().numpy() == test.female).all()


def test_a_label_that_only_two_speakers_have_is_still_held_out():
    dataset, number = people(12), np.arange(36) // 3
    for other in range(1, 12):
        weight = np.where((number == 0) | (number == other), 60.0 + number, np.nan)
        learnt = learn(with_traits(dataset, weight=weight), members=["formants"])
        assert learnt.held_out.traits["weight"].isfinite().all()


def test_one_speaker_is_refused():
    with pytest.raises(UsageError, match="nothing to learn from 3 usable recordings"):
        fit(people(1))


@each_system
def test_a_labels_unit_does_not_change_the_estimates(name):
    train, test = data(name)
    errors = [
        error(
            fit(
                with_traits(train, age=scale * train.traits["age"]),
                name=name,
                selection=ALL_FEATURES,
            ),
            with_traits(test, age=scale * test.traits["age"]),
        )
        / scale
        for scale in (1, 0.01)
    ]
    assert errors[1] == pytest.approx(errors[0], rel=0.01)


def test_estimates_stay_within_the_labels_seen():
    train, test = train_and_test()
    wild = {stream: 1e6 * values for stream, values in test.tensors(CPU).items()}
    ages, seen = estimate(fit(train), wild).traits["age"].numpy(), train.traits["age"]
    assert seen.min() - 1e-4 <= ages.min() <= ages.max() <= seen.max() + 1e-4


def test_jaid_selects_for_each_trait_and_gender_or_pooled():
    train, _ = data("jaid")
    apart, pooled = (fit(train, name="jaid", by_gender=b).choices["jaid"] for b in (True, False))
    assert list(apart) == ["gender", "age/male", "age/female"]
    assert list(pooled) == ["gender", "age/all"]
    assert apart["age/male"]["C"] == 1
    assert 0 < len(apart["age/male"]["columns"]) < 20


def test_without_selection_jaid_comes_with_its_held_out_estimates():
    train, _ = data("jaid")
    ages = learn(train, name="jaid", selection=ALL_FEATURES).held_out.traits["age"].numpy()
    assert np.abs(ages - train.traits["age"]).mean() < error_of_the_mean(train, train)


def test_jaid_keeps_to_the_chosen_groups():
    columns = {"egemaps": ["mfcc1", "F0semitone"], "functionals": ["mfcc2"], "voice": ["hnr"]}
    train = replace(people(20, {s: len(names) for s, names in columns.items()}), columns=columns)
    system = fit(train, name="jaid", groups=["mfcc", "voice_quality"], selection=ALL_FEATURES)
    assert system.choices["jaid"]["gender"]["columns"] == ["mfcc1", "mfcc2", "hnr"]
    with pytest.raises(UsageError, match="choose from f0"):
        streams_of(SystemSettings("jaid", groups=["pitch"]))


def test_selecting_on_the_test_set_flatters_its_error():
    train, test = train_and_test({"functionals": 30}, noise=100)
    test = test.subset(np.arange(24))
    settings = SystemSettings(
        "jaid", by_gender=False, svr=SvrSettings(C=10), selection=SelectionSettings(gender=False)
    )
    leaky, honest = (jaid.fit(train, settings, CPU, 0, False, leak).system for leak in (test, None))
    assert error(leaky, test) < 0.9 * error(honest, test)


@pytest.mark.parametrize(
    ("kind", "setting", "message"),
    [
        (SystemSettings, {"name": "kaluri"}, "choose from kalluri"),
        (SystemSettings, {"members": []}, "members is empty"),
        (SystemSettings, {"normalisation": "z"}, "choose from quantile"),
        (SvrSettings, {"C": 0}, "svr.C is 0"),
        (SvrSettings, {"epsilon": float("nan")}, "svr.epsilon is nan"),
        (SelectionSettings, {"threshold": -1}, "threshold is -1"),
    ],
)
def test_a_wrong_setting_is_named(kind, setting, message):
    with pytest.raises(UsageError, match=message):
        kind(**setting)
