import csv
import json

import pytest
import soundfile

from gpuprof.conf.load import load_config
from gpuprof.dsp.synthesis import population, utterance
from gpuprof.evaluation.experiment import experiment

SPEAKERS, TEST_SPEAKERS, TAKES = 40, 14, 2


@pytest.fixture(scope="session")
def voices(tmp_path_factory):
    """Manifest rows of synthetic speakers, the last of them on the test side."""
    folder, rows = tmp_path_factory.mktemp("voices"), []
    for number, person in enumerate(population(SPEAKERS, seed=3)):
        for take in range(TAKES):
            path = folder / f"{number}-{take}.wav"
            soundfile.write(path, utterance(person.voice, 1.5, 10 * number + take).samples, 16_000)
            rows.append(
                {
                    "path": str(path),
                    "speaker": f"s{number:02}",
                    "gender": person.gender,
                    "split": "test" if number >= SPEAKERS - TEST_SPEAKERS else "train",
                    "height": round(person.height, 1),
                }
            )
    return rows


@pytest.fixture
def manifest(tmp_path):
    def write(rows, name="corpus.csv", without=()):
        with (tmp_path / name).open("w", newline="", encoding="utf-8") as file:
            columns = [column for column in rows[0] if column not in without]
            writer = csv.DictWriter(file, columns, extrasaction="ignore")
            writer.writeheader()
            writer.writerows(rows)
        return tmp_path / name

    return write


@pytest.fixture(scope="session")
def small():
    """Overrides for a UBM that trains in a moment."""
    return ["features.fstats.components=4", "features.fstats.iterations=3", "device=cpu"]


@pytest.fixture
def run(tmp_path, small):
    """Runs an experiment and returns its metrics."""

    def run(corpus, *overrides, output="out", status=0):
        config = load_config([*small, *overrides])
        metrics = experiment([corpus], tmp_path / output, config)
        assert metrics == json.loads((tmp_path / output / "metrics.json").read_text())
        assert bool(metrics["unusable"]) == (status == 3)
        return metrics

    return run
