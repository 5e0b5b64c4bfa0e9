import csv
import json
import os
import re
import sys
from contextlib import ExitStack
from urllib.parse import unquote

import pytest
import torch

from gpuprof.conf.load import load_config
from gpuprof.engine.cache_store import stored_rows
from gpuprof.errors import UsageError
from gpuprof.evaluation.sweeps import launch
from gpuprof.evaluation.sweeps.plan import sweep
from gpuprof.scoring.wording import headline


@pytest.fixture
def cache(tmp_path, monkeypatch):
    """Counts the rows that were extracted for each stream, in any process."""
    monkeypatch.setenv("GPUPROF_CACHE", str(tmp_path / "cache"))
    return stored_rows


def ranking(folder):
    with (folder / "ranking.csv").open(encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))


def test_each_point_has_its_own_results_and_they_match_a_lone_run(
    voices, manifest, small, run, tmp_path, monkeypatch
):
    monkeypatch.chdir(tmp_path)
    corpus, output = manifest(voices), tmp_path / "sweep"
    assert sweep([corpus], output, [*small, "system.svr.C=0.001,10", "system.svr.epsilon=1,2"]) == 0
    rows = ranking(output)
    scores = [float(row["validation_score"]) for row in rows]
    assert (len(rows), scores) == (4, sorted(scores))
    assert "C=10" in rows[0]["settings"]
    assert all((output / row["folder"] / "report.html").exists() for row in rows)
    assert (output / "ranking.svg").exists()
    links = re.findall(r'<td><a href="(.*?)"', (output / "report.html").read_text())
    assert [*map(unquote, links)] == [f"{row['folder']}/report.html" for row in rows]
    assert {path.name for path in tmp_path.iterdir()} == {"corpus.csv", "sweep"}
    point = json.loads((output / rows[0]["folder"] / "metrics.json").read_text())
    alone = run(corpus, *rows[0]["settings"].split())
    errors = [headline(metrics["traits"]["height"])["mae"] for metrics in (point, alone)]
    assert errors[0] == pytest.approx(errors[1], abs=1e-4)


@pytest.mark.parametrize(
    ("validation", "grid"),
    [
        ((), "system.svr.C=0.001,10"),
        ((), "system.svr.folds=2,3"),
        (("s00", "s01", "s02", "s03"), "system.svr.C=0.001,10"),
    ],
    ids=["inner folds", "hold-out", "the corpus's own"],
)
@pytest.mark.slow
def test_test_labels_do_not_move_the_ranking(voices, manifest, small, tmp_path, validation, grid):
    rows = [
        {**row, "split": "validation"} if row["speaker"] in validation else row for row in voices
    ]
    changed = [{**row, "height": 150} if row["split"] == "test" else row for row in rows]
    tables = []
    for name, corpus in (("a", rows), ("b", changed)):
        sweep([manifest(corpus)], tmp_path / name, [*small, grid])
        tables.append(ranking(tmp_path / name))
    for before, after in zip(*tables, strict=True):
        assert before["test_height_mae"] != after["test_height_mae"]
        for column in ("settings", "validation_score"):
            assert before[column] == after[column]


def test_under_folds_the_search_is_scored_without_its_own_choice(voices, manifest, small, tmp_path):
    sweep([manifest(voices)], tmp_path / "out", [*small, "folds=2", "system.svr.C=0.001,10"])
    best = float(ranking(tmp_path / "out")[0]["test_height_mae"])
    assert f"height MAE (cm) {best:.2f}. Quote" in (tmp_path / "out" / "report.html").read_text()


@pytest.mark.slow
def test_a_sweep_of_the_harmonic_order_recomputes_only_the_harmonics(
    voices, manifest, small, tmp_path, cache
):
    overrides = [*small, "features.harmonics.order=20,24", "system.svr.C=1,3"]
    assert sweep([manifest(voices)], tmp_path / "out", overrides) == 0
    assert cache() == {
        "status": 80,
        "formants": 80,
        "fstats": 80,
        "fstats-fit": 1,
        "harmonics": 160,
    }


def test_a_failed_point_loses_no_other_and_only_it_runs_again(
    voices, manifest, small, tmp_path, monkeypatch
):
    ran, broken, real = [], {2.0}, launch.write_results

    def spy(study, predictions, config, folder, extra):
        ran.append(config.system.svr.C)
        if ran[-1] in broken:
            raise MemoryError("no room")
        return real(study, predictions, config, folder, extra=extra)

    monkeypatch.setattr(launch, "write_results", spy)
    corpus, output = manifest(voices), tmp_path / "out"
    assert sweep([corpus], output, [*small, "system.svr.C=-1,2,3"]) == 1
    done, failed, invalid = ranking(output)
    assert (done["status"], invalid["status"], failed["status"]) == ("ok", "failed", "failed")
    assert "svr.C is -1" in invalid["detail"]
    assert "no room" in failed["detail"]

    broken.clear()
    assert sweep([corpus], output, [*small, "system.svr.C=4,3,2", "workers=1"]) == 0
    assert ran == [2, 3, 4, 2]
    manifest([{**voices[0], "height": 100}, *voices[1:]])
    sweep([corpus], output, [*small, "system.svr.C=3"])
    assert ran[4:] == [3]


@pytest.mark.parametrize("launcher", ["joblib", "submitit_local"])
@pytest.mark.slow
def test_parallel_jobs_extract_nothing_twice(
    voices, manifest, small, tmp_path, cache, capfd, launcher, monkeypatch
):
    pytest.importorskip(f"hydra_plugins.hydra_{launcher.partition('_')[0]}_launcher")
    monkeypatch.chdir(tmp_path)
    output = tmp_path / "a=b, ${c} [é]"
    overrides = [*small, f"hydra/launcher={launcher}", "system.svr.C=1,3"]
    assert sweep([manifest(voices)], output, overrides) == 0
    assert [row["status"] for row in ranking(output)] == ["ok", "ok"]
    assert cache() == {"status": 80, "formants": 80, "fstats": 80, "fstats-fit": 1, "harmonics": 80}
    assert len(capfd.readouterr().out.splitlines()) == 3
    assert set(os.listdir(tmp_path)) == {"corpus.csv", "cache", output.name}


def test_points_that_a_dead_launcher_left_are_launched_alone(
    voices, manifest, small, tmp_path, monkeypatch
):
    real = launch._launch

    def fragile(points, *rest):
        return all(point.config.system.svr.C != 2 for point in points) and real(points, *rest)

    monkeypatch.setattr(launch, "_launch", fragile)
    overrides = [*small, "hydra/launcher=basic", "system.svr.C=2,3"]
    assert sweep([manifest(voices)], tmp_path / "out", overrides) == 1
    assert [row["detail"] for row in ranking(tmp_path / "out")] == ["", "its process died"]


def test_jobs_that_run_together_take_different_gpus(tmp_path, monkeypatch):
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 2)
    config = load_config()
    monkeypatch.setattr(launch, "resolve_device", lambda _: torch.device("cpu"))
    with launch._own_share(config, tmp_path) as seat:
        assert seat.device == "auto"  # The GPUs failed their proof.
    monkeypatch.setattr(launch, "resolve_device", lambda _: torch.device("cuda", 0))
    with ExitStack() as jobs:
        seats = [jobs.enter_context(launch._own_share(config, tmp_path)) for _ in range(3)]
    assert [seat.device for seat in seats] == ["cuda:0", "cuda:1", "cuda:0"]
    with launch._own_share(load_config(["device=cpu"]), tmp_path) as seat:
        assert seat.device == "cpu"


@pytest.mark.parametrize(
    ("override", "message"),
    [
        ("system.svr.c=1,2", r"Did you mean system\.svr\.C"),
        ("seed=range(100000000)", "10,000 points"),
        ("seed=interval(0,1)", "cannot read"),
        ("folds=0,1", "folds is 0"),
        ("hydra/launcher=jobib", "jobib"),
        ("hydra/sweeper=optuna", "basic sweeper"),
        ("allow_urls=true,false", "allow_urls= cannot be swept"),
    ],
)
def test_a_wrong_sweep_is_refused_before_it_runs(voices, manifest, tmp_path, override, message):
    with pytest.raises(UsageError, match=message):
        sweep([manifest(voices)], tmp_path / "out", [override])


def test_a_hydra_without_its_private_callbacks_is_named(voices, manifest, tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "hydra._internal.callbacks", None)
    with pytest.raises(UsageError, match=r"install hydra-core 1\.3"):
        launch._launch([], None, ["hydra/launcher=basic"], tmp_path)
