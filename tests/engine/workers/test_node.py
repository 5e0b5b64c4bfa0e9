"""A process for each GPU, with the CPU in place of each."""

import os
import signal
import time
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch

import gpuprof
from gpuprof.conf.run import RunSettings
from gpuprof.corpus.read import read_recordings
from gpuprof.dsp.device import CPU
from gpuprof.engine import run
from gpuprof.engine.workers import dispatch, node
from gpuprof.errors import GpuprofError, UsageError
from tests.clips import clip, write_clips
from tests.runs import collect, lengths

ALL = RunSettings(device="all", workers=2)
ROWS = 30
EXPECTED = [np.nan if number == 3 else len(clip(number)) for number in range(ROWS)]


@pytest.fixture(scope="module")
def clips(tmp_path_factory):
    yield write_clips(tmp_path_factory.mktemp("clips"), ROWS, broken=[3])
    node.close_workers()


@pytest.fixture(autouse=True)
def two_devices(monkeypatch):
    monkeypatch.setattr(run, "resolve_devices", lambda name: [CPU] * (2 if name == "all" else 1))


def processes():
    """Those of the workers, and their decoders."""
    workers = {each.process.pid for each in node._processes.values()}
    lists = (path for pid in workers for path in Path(f"/proc/{pid}/task").glob("*/children"))
    return workers, {int(pid) for path in lists for pid in path.read_text().split()}


def test_workers_give_the_table_of_one_process(clips, tmp_path, monkeypatch):
    monkeypatch.chdir(clips.parent)
    for call in (gpuprof.extract, gpuprof.tracks):
        call(clips.name, tmp_path / "all.parquet", device="all", workers=2)
        expected = call(clips.name, device="cpu")
        pd.testing.assert_frame_equal(
            pd.read_parquet(tmp_path / "all.parquet"), expected, atol=1e-3
        )


def test_both_work_and_they_and_their_decoders_last(clips):
    def process(batch):
        time.sleep(0.05)
        return {"process": torch.full((len(batch),), os.getpid())}

    seen, deadline = set(), time.monotonic() + 60
    while len(seen) < 2 and time.monotonic() < deadline:
        seen |= set(collect(read_recordings([clips]), process, ALL)[1]["process"].tolist()) - {0}
    workers, decoders = processes()
    collect(read_recordings([clips]), process, ALL)
    assert seen == workers == processes()[0]
    assert decoders
    assert decoders <= processes()[1]


def test_a_worker_that_dies_costs_no_row(clips, tmp_path):
    victim = tmp_path / "victim"

    def die_once(waveform, row):
        if row == 17 and not victim.exists():
            victim.touch()
            os.kill(os.getpid(), signal.SIGKILL)
        return waveform[row:]

    _, values = collect(read_recordings([clips]), lengths, ALL, die_once)
    assert victim.exists()
    np.testing.assert_array_equal(values["length"][:, 0], EXPECTED - np.arange(ROWS))


def test_rows_that_kill_every_worker_are_named(clips, monkeypatch):
    monkeypatch.setattr(dispatch, "ATTEMPTS", 2)
    with pytest.raises(GpuprofError, match=r"2 workers died \(killed\).*00\.wav"):
        collect(read_recordings([clips])[:1], lambda _: os.kill(os.getpid(), signal.SIGKILL), ALL)


def test_a_fault_in_a_worker_reaches_the_caller(clips):
    with pytest.raises(RuntimeError, match="ZeroDivisionError"):
        collect(read_recordings([clips]), lambda _: 1 / 0, ALL)


def test_a_gpu_that_cannot_be_used_stops_the_run(clips, monkeypatch):
    monkeypatch.setattr(run, "resolve_devices", lambda _: [torch.device("cuda", 99)] * 2)
    with pytest.raises(UsageError, match="device=cuda:99 needs a CUDA GPU"):
        collect(read_recordings([clips]), lengths, ALL)
