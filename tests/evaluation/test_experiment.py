import csv
import re
import shutil

import numpy as np
import pandas as pd
import pytest
import yaml

import gpuprof
from gpuprof import __version__
from gpuprof.conf.load import load_config
from gpuprof.errors import UsageError
from gpuprof.evaluation.evaluate import evaluate
from gpuprof.evaluation.folder import read_metrics
from gpuprof.evaluation.papers import published
from gpuprof.features.groups import GROUPS
from gpuprof.scoring.wording import headline
from gpuprof.training.train import train_model

QUICK_SELECTION = ["system.selection.gender=false", "system.groups=[f0,formants]"]


def predictions(folder):
    with (folder / "predictions.csv").open(encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))


def shuffled(rows, seed):
    """Each speaker takes the height of another of the same side."""
    heights = {}
    for side in ("train", "test"):
        own = {row["speaker"]: row["height"] for row in rows if row["split"] == side}
        order = np.random.default_rng(seed).permutation(list(own.values()))
        heights |= dict(zip(own, order, strict=True))
    return [{**row, "height": heights[row["speaker"]]} for row in rows]


@pytest.fixture
def as_timit(monkeypatch, voices):
    monkeypatch.setattr(published, "TIMIT_RECORDINGS", len(voices))
    monkeypatch.setattr(published, "TIMIT_SPEAKERS", {"train": 26, "test": 14})


def test_the_metrics_are_those_of_the_predictions(voices, manifest, run, tmp_path):
    metrics = run(manifest(voices), "seed=7")
    rows = predictions(tmp_path / "out")
    assert [row["path"] for row in rows] == [r["path"] for r in voices if r["split"] == "test"]
    errors = [abs(float(row["height_true"]) - float(row["height_predicted"])) for row in rows]
    cell = headline(metrics["traits"]["height"])
    assert cell["mae"] == pytest.approx(np.mean(errors))
    assert cell["mean"]["beaten"]
    settings = yaml.safe_load((tmp_path / "out" / "config.yaml").read_text())
    assert (settings["seed"], settings["versions"]["gpuprof"]) == (7, __version__)


@pytest.mark.slow
def test_the_same_seed_gives_the_same_metrics_with_or_without_the_cache(voices, manifest, run):
    corpus = manifest(voices)
    first, again = (run(corpus, "folds=2", "cache=false", output=name) for name in "ab")
    assert first == again
    cold, warm = (run(corpus, "folds=2", output=name) for name in "cd")
    assert cold == warm
    mae = headline(first["traits"]["height"])["mae"]
    assert headline(cold["traits"]["height"])["mae"] == pytest.approx(mae, abs=0.01)
    assert run(corpus, "folds=2", "seed=1", output="e")["traits"] != cold["traits"]


def test_test_speakers_leave_no_trace_in_the_model(voices, manifest, run, tmp_path):
    """Their labels change and half of them go, which a UBM or a scale would notice."""
    run(manifest(voices), output="a")
    fewer = [{**row, "height": 99} if row["split"] == "test" else row for row in voices[:-14]]
    run(manifest(fewer), output="b")
    before, after = (
        [float(row["height_predicted"]) for row in predictions(tmp_path / name)] for name in "ab"
    )
    assert after == pytest.approx(before[:-14], abs=1e-3)


@pytest.mark.parametrize(
    "system",
    [
        ["system=kalluri"],
        ["system=fusion", "system.fusion.streams=[formants,harmonics,fstats]"],
        *(
            ["system=jaid", f"system.selection.method={method}", *QUICK_SELECTION]
            for method in ("none", "ffs_tbe", "forward", "backward", "mutual_information")
        ),
    ],
    ids=lambda system: system[:2][-1],
)
def test_with_shuffled_labels_no_honest_system_beats_the_mean(voices, manifest, run, system):
    real = run(manifest(voices), *system, output="real")
    assert headline(real["traits"]["height"])["mean"]["beaten"]
    metrics = run(manifest(shuffled(voices, 0)), *system)
    assert not headline(metrics["traits"]["height"])["mean"]["beaten"]
    assert metrics["verdict"][0].startswith("The model does not beat the training mean")


def test_folds_do_not_beat_the_mean_on_shuffled_labels_either(voices, manifest, run, tmp_path):
    metrics = run(manifest(shuffled(voices, 1)), "folds=2")
    assert not headline(metrics["traits"]["height"])["mean"]["beaten"]
    page = (tmp_path / "out" / "report.html").read_text()
    assert re.search(r'</h1><p class="alert">The model does not beat the training mean', page)


def test_with_skewed_shuffled_labels_the_report_claims_no_success(voices, manifest, run, tmp_path):
    """Here a constant beats the mean's absolute error, though not its squared error."""
    skewed = [{**row, "height": 200 if row["speaker"][-1] in "05" else 160} for row in voices]
    metrics = run(manifest(shuffled(skewed, 3)), "folds=2")
    cell = headline(metrics["traits"]["height"])
    assert cell["rmse"] >= cell["mean"]["rmse"]
    assert not cell["median"]["beaten"]
    assert "beats the training mean" not in (tmp_path / "out" / "report.html").read_text()


@pytest.mark.slow
def test_kalluris_preset_gives_each_analysis(voices, manifest, run, small, tmp_path, as_timit):
    other = manifest(voices[:16], "other.csv")
    train_model([other], tmp_path / "other", load_config(small))
    ubm = f"analyses.ubm='{tmp_path / 'other'}'"
    metrics = run(manifest(voices), "experiment=kalluri", "analyses.durations=[0.25,1]", ubm)
    analyses = metrics["analyses"]
    cells = {
        name: {key: headline(found["traits"]["height"]) for key, found in analyses[name].items()}
        for name in ("streams", "duration", "foreign_ubm")
    }
    main = headline(metrics["traits"]["height"])["mae"]
    assert len({cell["mae"] for cell in cells["streams"].values()}) == 8
    assert cells["streams"]["Comb-3"]["mae"] == main
    assert cells["duration"]["0.25 s"]["utterances"] == 28
    assert cells["duration"]["0.25 s"]["mae"] > cells["duration"]["whole"]["mae"] == main
    own, foreign = (cell["mae"] for cell in cells["foreign_ubm"].values())
    assert own == cells["streams"]["fstats"]["mae"] != foreign
    assert list(cells["foreign_ubm"])[1].endswith("heard speakers of this corpus")
    assert analyses["correlations"]["height"]["F4 less F0 (Hz)"]["male"] < -0.5
    assert analyses["labels"]["height"]["test"]["female"]["speakers"] == 7
    subgroups = analyses["subgroups"]["height"].values()
    assert sum(cell["train_speakers"] for row in subgroups for cell in row.values()) == 26
    page = (tmp_path / "out" / "report.html").read_text()
    ours = analyses["streams"]["Comb-3"]["traits"]["height"]["true_gender"]["utterance"]["male"]
    assert f"<td>Comb-3</td><td>{ours['mae']:.2f}</td><td>5.20</td>" in page


@pytest.mark.slow
def test_jaids_preset_gives_each_analysis(voices, manifest, run, tmp_path, as_timit):
    corpus = manifest(shuffled(voices, 2))
    metrics = run(corpus, "experiment=jaid", "analyses.thresholds=[0]", *QUICK_SELECTION)
    analyses = metrics["analyses"]
    sizes = {name: len(variants) for name, variants in analyses.items() if name != "labels"}
    assert sizes == {
        "normalisations": 4,
        "thresholds": 2,
        "groups": len(GROUPS) + 1,
        "selectors": 5,
        "pooling": 2,
        "leaky": 2,
    }
    honest, leaky = (
        variant["traits"]["height"]["true_gender"]["speaker"]["all"]["mae"]
        for variant in analyses["leaky"].values()
    )
    assert leaky < honest == metrics["traits"]["height"]["true_gender"]["speaker"]["all"]["mae"]
    page = (tmp_path / "out" / "report.html").read_text()
    assert "saw the test labels" in page
    assert "Beside the paper" in page


def test_other_corpora_are_not_set_beside_the_paper(voices, manifest, run, tmp_path):
    run(manifest(voices), "analyses.paper=kalluri")
    assert "Beside the paper" not in (tmp_path / "out" / "report.html").read_text()


def test_users_text_stays_text_and_the_page_needs_no_other_file(voices, manifest, run, tmp_path):
    rows = [{**row, "speaker": f"={row['speaker']}"} for row in voices]
    run(manifest(rows), "analyses.ubm='<b>'")
    page = (tmp_path / "out" / "report.html").read_text()
    assert "&lt;b&gt;" in page
    assert not re.search(r'<[bi]>|<script|src=|href="[^#]|url\([^#]', page)
    assert predictions(tmp_path / "out")[0]["speaker"] == "'=s26"


def test_bad_files_and_missing_labels_cost_only_their_rows(voices, manifest, run, tmp_path):
    (tmp_path / "broken.wav").write_text("not audio")
    rows = [dict(row) for row in voices]
    rows[0]["path"], rows[-1]["path"] = tmp_path / "broken.wav", tmp_path / "gone.wav"
    rows[-3]["height"] = rows[-5]["gender"] = ""
    metrics = run(manifest(rows), status=3)
    assert metrics["unusable"] == {"unreadable": 1, "missing": 1}
    assert headline(metrics["traits"]["height"])["utterances"] == 26
    assert predictions(tmp_path / "out")[-1]["height_predicted"] == ""


@pytest.mark.parametrize("without", ["gender", "height"])
def test_one_kind_of_label_is_enough(voices, manifest, run, without):
    metrics = run(manifest(voices, without=[without]))
    assert (bool(metrics["gender"]), bool(metrics["traits"])) == (
        without != "gender",
        without != "height",
    )


def test_the_same_audio_under_two_names_is_pointed_out(voices, manifest, run, tmp_path):
    shutil.copy(voices[0]["path"], tmp_path / "copy.wav")
    metrics = run(manifest([*voices, {**voices[-1], "path": tmp_path / "copy.wav"}]))
    assert metrics["cautions"][0].startswith("1 test recordings are exact copies")


def test_an_earlier_result_is_kept(voices, manifest, run, tmp_path):
    run(manifest(voices))
    earlier = (tmp_path / "out" / "metrics.json").read_bytes()
    run(manifest(voices), "system.svr.C=0.1")
    assert (tmp_path / "out" / "metrics.json.~1~").read_bytes() == earlier


def test_a_stored_model_scores_as_in_the_experiment(voices, manifest, run, small, tmp_path):
    corpus, config = manifest(voices), load_config(small)
    train_model([corpus], tmp_path / "model", config)
    evaluate([corpus], tmp_path / "model", tmp_path / "stored", config)
    stored, direct = (
        headline(metrics["traits"]["height"])
        for metrics in (read_metrics(tmp_path / "stored"), run(corpus))
    )
    assert stored["mae"] == pytest.approx(direct["mae"], abs=1e-3)
    assert stored["coverage"] == direct["coverage"]
    for rival in ("mean", "median", "gender_mean"):
        assert stored[rival]["mae"] == pytest.approx(direct[rival]["mae"])

    ages = manifest([{**row, "age": 30} for row in voices], "ages.csv", without=["height"])
    evaluate([ages], tmp_path / "model", tmp_path / "ages", config)
    metrics = read_metrics(tmp_path / "ages")
    assert (metrics["not_estimated"], metrics["traits"]) == (["age"], {})

    heard = manifest(voices[50:], "other.csv", without=["split"])
    with pytest.raises(UsageError, match="speaker s25 is in the training data"):
        evaluate([heard], tmp_path / "model", tmp_path / "leak", config)
    assert not (tmp_path / "leak").exists()


def test_training_recordings_are_known_by_any_name(voices, manifest, tmp_path, small):
    rows = [{**row, "speaker": f"0{row['speaker'][1:]}"} for row in voices[:24]]
    gpuprof.train(manifest(rows, without=["split"]), tmp_path / "model", overrides=small)
    unpadded = [{**row, "speaker": "3", "path": voices[-1]["path"]} for row in rows[:2]]
    copied = [
        {**rows[0], "speaker": "new", "path": shutil.copy(rows[0]["path"], tmp_path / "b.wav")}
    ]
    for tested, cause in (
        (unpadded, "speaker 3 is in the training data"),
        (copied, "trained on 1 of"),
    ):
        with pytest.raises(UsageError, match=cause):
            gpuprof.evaluate(pd.DataFrame(tested), tmp_path / "out", model=tmp_path / "model")


def test_the_commands_work_from_python_on_a_data_frame(voices, tmp_path, small):
    frame = pd.DataFrame(voices)
    direct = gpuprof.experiment(frame, tmp_path / "a", overrides=small, traits=["height"])
    model = gpuprof.train(frame, overrides=small)
    stored = gpuprof.evaluate(frame, tmp_path / "b", model=model, overrides=small)
    errors = [
        m["traits"]["height"]["predicted_gender"]["speaker"]["all"]["mae"] for m in (direct, stored)
    ]
    assert errors[0] == pytest.approx(errors[1], abs=1e-3)
    assert (tmp_path / "b" / "report.html").exists()


def test_the_report_has_coverage_the_worst_errors_and_a_breakdown(voices, manifest, run, tmp_path):
    rows = [{**row, "site": "ab"[n // 2 % 2], "take": n} for n, row in enumerate(voices)]
    rows[-1]["height"] = 240
    metrics = run(manifest(rows), "keep=[site]")
    table = pd.read_csv(tmp_path / "out" / "predictions.csv")
    inside = table.height_true.between(table.height_low, table.height_high)
    assert headline(metrics["traits"]["height"])["coverage"] == pytest.approx(inside.mean())
    assert metrics["worst"]["height"][0]["id"] == table.id.iloc[-1]
    assert len({row["speaker"] for row in metrics["worst"]["height"]}) == 10
    misses = (table.height_predicted - table.height_true).abs()
    assert list(metrics["breakdown"]) == ["site"]
    assert metrics["breakdown"]["site"]["b"]["height"]["mae"] == pytest.approx(
        misses[table.site == "b"].mean()
    )
    chosen = run(manifest(rows), "analyses.by=[take,gender]", output="other")["breakdown"]
    assert list(chosen["take"]) == ["40 to under 60", "60 to under 80"]
    assert chosen["gender"]["female"]["height"]["speakers"] == 7
    with pytest.raises(UsageError, match="Did you mean site"):
        run(manifest(rows), "analyses.by=[sites]")


def test_evaluate_scores_a_trait_that_is_learnt_only_by_name(voices, manifest, small, tmp_path):
    corpus = manifest([{**row, "snr": row["height"]} for row in voices], without=["height"])
    model = gpuprof.train(corpus, traits=["snr"], overrides=small)
    assert list(gpuprof.evaluate(corpus, tmp_path / "out", model=model)["traits"]) == ["snr"]


def test_recordings_without_labels_are_left_out_as_in_train(voices, manifest, run, small, tmp_path):
    rows = [{**row, "gender": "", "height": ""} for row in voices[:12]] + voices[12:]
    model = gpuprof.train(manifest(rows), overrides=small)
    stored = gpuprof.evaluate(manifest(rows), tmp_path / "stored", model=model, overrides=small)
    direct, stored = (headline(m["traits"]["height"]) for m in (run(manifest(rows)), stored))
    assert stored["mae"] == pytest.approx(direct["mae"], abs=1e-3)
