from dataclasses import replace

import numpy as np
import pytest
import torch
from sklearn.kernel_ridge import KernelRidge

from gpuprof.conf.fusion import FusionSettings
from gpuprof.models.dataset import Dataset
from gpuprof.models.novelty import fit_novelty
from gpuprof.models.regressors import ridge
from gpuprof.models.regressors.normalisation import fit_normaliser
from gpuprof.models.regressors.projection import fit_projection
from gpuprof.models.systems.children import AllAges
from gpuprof.models.systems.fusion import stream_shares
from tests.models.helpers import (
    CPU,
    error,
    error_of_the_mean,
    estimate,
    fit,
    learn,
    people,
    train_and_test,
)

WIDTHS = {"fstats": 1200, "formants": 35, "embedding": 64}
SETTINGS = {"name": "fusion", "fusion": FusionSettings(list(WIDTHS))}


def test_fusion_learns_gender_and_age_of_new_speakers(device):
    train, test = train_and_test(WIDTHS)
    system = fit(train, device, **SETTINGS)
    assert error(system, test) < 0.6 * error_of_the_mean(train, test)
    assert (estimate(system, test).female.round().numpy() == test.female).all()


def test_each_part_of_the_embedding_is_weighted_for_what_it_tells(device):
    dataset, random = people(200, {"embedding": 32}, each=1), np.random.default_rng(0)
    values = random.normal(0, 0.3, (200, 32))
    values[:, :8] += dataset.female[:, None]
    values[:, 8:16] += dataset.traits["age"][:, None] / 10
    dataset.features["embedding"] = values.astype(np.float32)
    train, test = dataset.subset(np.arange(150)), dataset.subset(np.arange(150, 200))
    system = fit(train, device, name="fusion", fusion=FusionSettings(["embedding"], parts=2))
    chosen = system.choices["fusion"]
    assert chosen["gender"]["embedding 1"]["weight"] > 0.8
    assert chosen[system.heads[0].female]["embedding 2"]["weight"] > 0.8
    assert error(system, test) < 0.3 * error_of_the_mean(train, test)


def test_gender_is_unsure_for_children_who_all_sound_female_and_sure_for_adults():
    dataset, random = people(200, {"formants": 35}, each=1), np.random.default_rng(0)
    child = np.arange(200) % 10 < 4
    voice = np.stack([child, np.where(child, 1, dataset.female)], 1).repeat(5, 1)
    dataset = replace(
        dataset,
        features={"formants": (voice + random.normal(0, 0.4, voice.shape)).astype(np.float32)},
        traits={"age": np.where(child, 8, 30) + random.random(200)},
    )
    train, test = dataset.subset(np.arange(150)), dataset.subset(np.arange(150, 200))
    system = fit(train, name="fusion", fusion=FusionSettings(["formants"]))
    sureness = np.abs(estimate(system, test).female.numpy() - 0.5) + 0.5
    assert isinstance(system, AllAges)
    assert sureness[child[150:]].mean() < 0.62
    assert sureness[~child[150:]].mean() > 0.9


def test_adults_with_a_childs_pitch_are_not_made_younger():
    dataset, random = people(300, {"formants": 35}, each=1), np.random.default_rng(0)
    child = np.arange(300) % 10 < 4
    pitch = np.where(child, 2, 0) + random.normal(0, 0.35, 300)
    ages = np.where(child, random.uniform(6, 12, 300), random.uniform(28, 32, 300))
    features = np.stack([pitch, dataset.female], 1).astype(np.float32)
    dataset = replace(dataset, features={"formants": features}, traits={"age": ages})
    system = fit(dataset, name="fusion", link=False, fusion=FusionSettings(["formants"]))
    voices = {"formants": torch.tensor([[0.0, 1], [0.6, 1], [2.0, 1]])}
    assert system.traits == ["age"]
    np.testing.assert_allclose(estimate(system, voices).traits["age"], [30, 30, 9], atol=1.5)


def test_large_corpora_are_told_apart_and_are_no_trait():
    dataset = people(260, {"formants": 35}, each=1)
    sites = np.repeat(["north", "south", "few"], [130, 110, 20])
    dataset.features["formants"][:, :10] += 30 * (sites == "south")[:, None]
    rows = dataset.rows.set_column(dataset.rows.column_names.index("corpus"), "corpus", [sites])
    system = fit(replace(dataset, rows=rows), name="fusion", fusion=FusionSettings(["formants"]))
    found = estimate(system, dataset)
    assert (found.evidence["age"][:, -2:].argmax(1).numpy() == (sites == "south")).all()
    assert not found.classes


def test_a_stream_of_noise_gets_little_weight():
    train, _ = train_and_test(WIDTHS)
    train.features["formants"] = np.random.default_rng(0).random((len(train), 35), np.float32)
    for output, streams in fit(train, **SETTINGS).choices["fusion"].items():
        assert streams["formants"]["weight"] < streams["fstats"]["weight"] / 2, output


def test_held_out_error_is_not_flattered_by_knowing_the_speaker():
    dataset, random = people(60, WIDTHS), np.random.default_rng(0)
    own = np.unique(dataset.groups, return_inverse=True)[1]
    voices = {name: random.random((60, width), np.float32)[own] for name, width in WIDTHS.items()}
    dataset = replace(dataset, features=voices)
    held_out = learn(dataset, **SETTINGS).held_out.traits["age"].numpy()
    assert np.abs(held_out - dataset.traits["age"]).mean() > 0.8 * error_of_the_mean(*[dataset] * 2)


@pytest.mark.parametrize("speakers", [2, 5])
def test_a_few_speakers_with_missing_values_and_negative_labels_give_estimates(speakers):
    dataset = people(speakers, WIDTHS)
    dataset.features["embedding"][:, 32:] = np.nan
    dataset.features["formants"][0] = np.nan
    dataset = replace(dataset, traits={"shift": -dataset.traits["age"]})
    copies = Dataset.concatenate([dataset, replace(dataset, copy=dataset.copy + 1)])
    assert (estimate(fit(copies, **SETTINGS), dataset).traits["shift"] < 0).all()


@pytest.mark.parametrize("kernel", ["linear", "rbf"])
def test_ridge_agrees_with_scikit_learn_where_every_row_is_a_landmark(kernel):
    random = np.random.default_rng(0)
    features = random.normal(size=(100, 150)).astype(np.float32)
    target, weights = features[:80, :40].sum(1), random.uniform(0.5, 1, 80)
    normaliser = fit_normaliser(torch.tensor(features), "none")
    rows = np.arange(80)
    fitter = ridge.RidgeFitter(features[:80], normaliser, kernel, rows, rows % 4, CPU)
    fitted = fitter.fit(target[:, None], weights)

    mean = np.average(target, weights=weights)
    gram = 1 + fitter.kernel(*[torch.tensor(features)] * 2).numpy()[:, :80]
    peer = KernelRidge(alpha=fitted.penalty, kernel="precomputed")
    expected = mean + peer.fit(gram[:80], target - mean, weights).predict(gram[80:])
    found = fitter.regressor([fitted])(torch.tensor(features[80:]))[:, 0]
    np.testing.assert_allclose(found, expected, atol=0.03)


def test_shares_favour_the_less_noisy_of_two_streams():
    random = np.random.default_rng(0)
    truth = random.normal(size=4000)
    held_out = truth[:, None] + random.normal(size=(4000, 2)) * [0.5, 1]
    shares = stream_shares(held_out[:, None], truth[:, None], np.ones(4000), np.arange(4000))
    assert shares == pytest.approx([0.8, 0.2], abs=0.03)


def test_the_embeddings_projection_damps_what_varies_within_a_recording():
    dataset, random = people(100, {"embedding": 16}), np.random.default_rng(0)
    within = np.where(np.arange(8) == 0, 1, 0.05)
    values = random.normal(size=(len(dataset), 2, 8)) * np.stack([np.ones(8), within])
    dataset.features["embedding"] = values.reshape(-1, 16).astype(np.float32)
    reach = fit_projection(dataset, "embedding", 8, CPU, 0).basis.float().norm(dim=1)
    assert reach[0] < 0.2 * reach[1:].min()


def test_new_speakers_are_rarely_flagged_and_strange_voices_are():
    train, test = train_and_test(WIDTHS)
    novelty, features = fit_novelty(train, CPU, 0), test.tensors(CPU)
    assert novelty(features).float().mean() < 0.05
    features["formants"] = features["formants"] + 5 * features["formants"].std(0)
    assert novelty(features).float().mean() > 0.9


def test_too_few_speakers_give_no_flag():
    assert fit_novelty(people(6, WIDTHS), CPU, 0) is None
