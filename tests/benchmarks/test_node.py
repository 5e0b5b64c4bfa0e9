import json
import os
import socket
import threading
import time
from datetime import UTC, datetime

import pytest

from gpuprof.benchmarks import ceiling, material, node, node_report, stages
from gpuprof.cli import main
from gpuprof.dsp import lpc
from tests.clips import write_clips
from tests.encoders import tiny_whisper


@pytest.fixture(autouse=True)
def brief(monkeypatch):
    clips = material.speech_clips(None, 3)
    real = material.speech_clips
    monkeypatch.setattr(material, "speech_clips", lambda corpus: real(corpus) if corpus else clips)
    monkeypatch.setattr(node, "CHECKED_SECONDS", 1)
    monkeypatch.setattr(node, "DECODED_SECONDS_PER_CORE", 5)
    monkeypatch.setattr(node, "CEILING_SECONDS", 20)
    monkeypatch.setattr(ceiling, "LEAST_RUNS", 1)
    monkeypatch.setattr(node, "is_here", lambda encoder, _: os.path.isdir(encoder))
    monkeypatch.setitem(node.CORPUS_SECONDS, "cpu", 5)
    monkeypatch.setitem(stages.STAGE_SECONDS, "cpu", 5)
    monkeypatch.setitem(stages.BATCH_SECONDS, "cpu", (2, 8))


@pytest.mark.slow
def test_checks_times_writes_and_compares(tmp_path, capsys):
    output, earlier = tmp_path / "node.json", tmp_path / "earlier.json"
    fast = dict.fromkeys(("median", "lowest", "highest"), 1e12)
    row = {"group": "stage", "device": "cpu", "name": "pitch", **fast}
    earlier.write_text(json.dumps({"format": 1, "rates": [row]}))
    corpus = write_clips(tmp_path / "clips", 3, broken=[1])
    words = ["bench", corpus, "-o", output, "--compare", earlier, "device=cpu"]
    words.append(f"features.embedding.encoder={tiny_whisper(tmp_path / 'encoder').encoder}")
    assert main(list(map(str, words))) == 0
    result = json.loads(output.read_text())
    assert {row["group"] for row in result["rates"]} == set(node_report.TITLES)
    assert all(0 < row["lowest"] <= row["median"] <= row["highest"] for row in result["rates"])
    assert result["host"] == socket.gethostname()
    assert (datetime.now(UTC) - datetime.fromisoformat(result["date"])).seconds < 600
    assert result["host_ceiling"] in [
        r["median"] for r in result["rates"] if "busiest" in r["name"]
    ]
    assert any("encoder" in check["name"] for check in result["checks"])
    assert output.with_suffix(".png").read_bytes().startswith(b"\x89PNG")
    assert capsys.readouterr().out.count("-100% slower") == 1


def test_a_device_that_computes_wrongly_fails_the_check(tmp_path, monkeypatch, capsys):
    roots = lpc.roots
    monkeypatch.setattr(lpc, "roots", lambda *arguments: roots(*arguments) * (1 + 0.001j))
    assert main(["bench", "-o", str(tmp_path / "node.json")]) == 1
    assert "MISMATCH" in capsys.readouterr().out
    assert json.loads((tmp_path / "node.json").read_text())["passed"] is False


@pytest.mark.parametrize("text", ["", "[]", '{"format": 1}', '{"format": 2, "rates": []}'])
def test_a_bad_earlier_result_is_refused_first(tmp_path, text, capsys):
    (tmp_path / "old.json").write_text(text)
    assert main(["bench", "--compare", str(tmp_path / "old.json")]) == 2
    assert "old.json" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("decoding", "from_files", "cause"),
    [(50, 45, "decoding"), (500, 30, "reading files and writing rows"), (500, 90, "pitch")],
)
def test_names_what_limits_the_node(decoding, from_files, cause):
    rows = [("stage", "mel", 900), ("stage", "pitch", 200), ("decode", "flac", decoding)]
    rows += [("whole", "memory", 100), ("whole", "files", from_files)]
    assert node_report.limit([{"group": g, "name": n, "median": m} for g, n, m in rows]) == cause


@pytest.mark.parametrize(("wide", "busy"), [(1, False), (5, True)])
def test_a_wide_spread_in_many_timings_means_a_busy_machine(wide, busy):
    rows = [{"lowest": 60 if row < wide else 98} for row in range(10)]
    rows = [{"group": "stage", "median": 100, "highest": 102} | row for row in rows]
    assert node_report.is_busy(rows) is busy


def test_a_threads_time_counts_though_it_has_ended_and_not_while_it_waits():
    def work():
        while time.thread_time() < 0.2:
            pass
        time.sleep(0.1)

    def call():
        thread = threading.Thread(target=work)
        thread.start()
        thread.join()

    *_, second, busiest = sorted(ceiling.thread_seconds(call))
    assert 0.2 <= busiest < 0.25
    assert second < 0.1
