import numpy as np
import pandas as pd
import pytest
from scipy import stats
from sklearn.metrics import balanced_accuracy_score, confusion_matrix

from gpuprof.scoring.metrics import bootstrap, score
from gpuprof.scoring.predictions import COLUMNS
from gpuprof.scoring.wording import headline, verdict

SPEAKERS = np.repeat(np.arange(200), np.arange(200) % 3 + 1)
FEMALE = (SPEAKERS % 2).astype(float)
TRAIN, TEST = np.flatnonzero(SPEAKERS < 100), np.flatnonzero(SPEAKERS >= 100)
NOISE = np.random.default_rng(0).standard_normal(len(SPEAKERS))
HEIGHT = 180 - 14 * FEMALE + 6 * np.random.default_rng(1).standard_normal(200)[SPEAKERS]


def table(trait, **columns):
    genders = np.where(FEMALE == 1, "female", "male")
    given = {"person": SPEAKERS, "gender": genders, "trait": trait, **columns}
    return pd.DataFrame(dict.fromkeys(COLUMNS, np.nan) | given)


def scores(labels, guesses, **columns):
    training = pd.Series(labels[TRAIN])
    for centre in ("mean", "median"):
        columns[centre] = training.agg(centre)
        columns[f"gender_{centre}"] = training.groupby(FEMALE[TRAIN]).agg(centre)[FEMALE].to_numpy()
    pooled = pd.Series(guesses).groupby(SPEAKERS).transform("mean")
    columns |= {"pooled_predicted": pooled, "pooled_with_true_gender": pooled}
    rows = table("height", true=labels, predicted=guesses, with_true_gender=guesses, **columns)
    return score(rows.iloc[TEST], seed=0)


def scored(labels, guesses):
    return scores(labels, guesses)["traits"]


def speaker_means(values):
    return np.array([values[speaker == SPEAKERS].mean() for speaker in range(100, 200)])


def test_errors_per_utterance_agree_with_scipy():
    guesses = HEIGHT + 9 * NOISE
    cell = headline(scored(HEIGHT, guesses)["height"])
    errors, of_mean = np.abs(guesses - HEIGHT), np.abs(HEIGHT[TRAIN].mean() - HEIGHT)
    assert cell["mae"] == pytest.approx(errors[TEST].mean())
    assert cell["rmse"] == pytest.approx(np.sqrt(np.mean(errors[TEST] ** 2)))
    assert cell["r"] == pytest.approx(stats.pearsonr(guesses[TEST], HEIGHT[TEST])[0])
    assert cell["mean"]["mae"] == pytest.approx(of_mean[TEST].mean())
    paired = stats.ttest_rel(speaker_means(errors), speaker_means(of_mean))
    assert cell["mean"]["p"] == pytest.approx(paired.pvalue)


def test_a_speakers_estimates_are_pooled_before_the_error_is_taken():
    cell = scored(HEIGHT, HEIGHT + NOISE)["height"]["true_gender"]["speaker"]["all"]
    assert cell["mae"] == pytest.approx(np.abs(speaker_means(NOISE)).mean())


def test_each_gender_is_held_against_its_own_training_mean():
    cell = scored(HEIGHT, HEIGHT + NOISE)["height"]["true_gender"]["utterance"]["female"]
    mean = HEIGHT[TRAIN][FEMALE[TRAIN] == 1].mean()
    assert cell["mean"]["mae"] == pytest.approx(
        np.abs(HEIGHT[TEST][FEMALE[TEST] == 1] - mean).mean()
    )


def test_the_interval_agrees_with_scipys_bootstrap():
    values = np.abs(NOISE[:150])
    theirs = stats.bootstrap((values,), np.mean, method="percentile", random_state=0)
    ours = bootstrap(values[None], np.ones(150), seed=0)[0]
    assert ours == pytest.approx(list(theirs.confidence_interval), abs=0.01)


def test_more_recordings_of_the_same_speakers_do_not_narrow_the_interval():
    values = np.abs(NOISE[None, :50])
    assert bootstrap(values, np.full(50, 20.0), 0)[0] == pytest.approx(
        bootstrap(values, np.ones(50), 0)[0]
    )


def test_a_good_model_draws_no_verdict_and_a_bad_one_does():
    assert verdict(scores(HEIGHT, HEIGHT + NOISE)) == []
    assert "does not beat the training mean for" in verdict(scores(HEIGHT, HEIGHT + 30 * NOISE))[0]


def test_knowing_only_the_gender_is_called_out():
    (sentence,) = verdict(scores(HEIGHT, 180 - 14 * FEMALE + NOISE))
    assert "mean of each gender" in sentence


def test_a_constant_that_beats_the_mean_of_skewed_labels_is_called_out():
    skewed = np.where(SPEAKERS % 7 == 0, 70.0, 20.0)
    found = scores(skewed, np.full(len(skewed), 20.0))
    assert headline(found["traits"]["height"])["r"] is None
    assert "training median" in verdict(found)[0]


def test_a_speakers_gender_follows_the_mean_probability():
    truth, said = ["female"] * 3 + ["male", None], ["female", "male", "male", "male", "female"]
    rows = (
        table("gender")
        .head(5)
        .assign(
            person=[0, 0, 0, 1, 2],
            gender=truth,
            true_class=truth,
            predicted_class=said,
            probability=[0.99, 0.6, 0.6, 0.9, 0.9],
        )
    )
    accuracy = score(rows, 0)["gender"]
    assert accuracy["utterance"]["all"] == {"accuracy": 0.5, "count": 4}
    assert accuracy["speaker"]["all"] == {"accuracy": 1.0, "count": 2}


def test_coverage_counts_each_speaker_once():
    alone = SPEAKERS % 3 == 0  # These have one recording, and the others two or three.
    found = scores(HEIGHT, HEIGHT, low=np.where(alone, HEIGHT + 1, HEIGHT - 1), high=HEIGHT + 2)
    assert headline(found["traits"]["height"])["coverage"] == pytest.approx(0.67)


def test_balanced_accuracy_and_the_confusion_matrix_agree_with_scikit_learn():
    truth = np.array(list("aaaabbc"))[SPEAKERS % 7]
    said = np.where(NOISE > 0.5, "a", truth)
    rows = table("accent", true_class=truth, predicted_class=said, probability=0.8)
    cell = score(rows, 0)["classes"]["accent"]
    assert cell["balanced_accuracy"] == pytest.approx(balanced_accuracy_score(truth, said))
    counts = [[*row.values()] for row in cell["confusion"].values()]
    assert counts == confusion_matrix(truth, said).tolist()
    assert cell["beats_chance"]


def test_always_naming_the_commonest_class_is_called_out():
    truth = np.where(SPEAKERS % 10, "healthy", "ill")
    rows = table("diagnosis", true_class=truth, predicted_class="healthy", probability=0.9)
    assert "does not clearly beat a guess" in verdict(score(rows, 0))[0]
