import subprocess
import sys
import threading
import time
import weakref

import numpy as np
import pytest
import soundfile
import torch

from gpuprof.conf.run import RunSettings
from gpuprof.corpus.read import read_recordings
from gpuprof.engine.analysis import Analysis
from gpuprof.engine.run import Run, decode_here
from gpuprof.engine.workers import worker
from tests.clips import clip, write_clips
from tests.runs import collect, lengths, on_cpu


@pytest.fixture(scope="module")
def recordings(tmp_path_factory):
    """Rows 0 and 7 are no audio, and row 4 is silent."""
    folder = write_clips(tmp_path_factory.mktemp("clips"), 12, broken=(0, 7))
    soundfile.write(folder / "04.wav", np.zeros(16_000), 16_000)
    return read_recordings([folder])


EXPECTED = [np.nan if number in (0, 4, 7) else len(clip(number)) for number in range(12)]


@pytest.mark.parametrize(("workers", "seconds"), [(1, 0.1), (3, 0.1), (2, 5), (2, 500)])
def test_each_row_keeps_its_place_and_its_values(recordings, workers, seconds):
    def unevenly_slow(batch):
        time.sleep(0.05 * (batch.lengths[0] == len(clip(1))))
        return lengths(batch)

    config = on_cpu(workers=workers, batch_seconds=seconds)
    rows, values = collect(recordings, unevenly_slow, config)
    assert rows["id"] == recordings["id"]
    np.testing.assert_array_equal(values["length"][:, 0], EXPECTED)
    statuses = rows["status"].to_pylist()
    assert [statuses[number] for number in (0, 1, 4)] == ["unreadable", "ok", "no_speech"]


def test_a_corpus_with_nothing_usable_still_has_its_columns(recordings):
    _, values = collect(recordings.take([0, 4, 7]), lengths, on_cpu())
    assert values["length"].shape == (3, 1)
    assert np.isnan(values["length"]).all()


def test_a_transform_gets_each_waveform_with_its_row(recordings):
    config = on_cpu(batch_seconds=4)
    rows, values = collect(recordings, lengths, config, lambda waveform, row: waveform[row:])
    np.testing.assert_array_equal(values["length"][:, 0], EXPECTED - np.arange(12))
    assert rows["duration"][3].as_py() == (len(clip(3)) - 3) / 16_000


def test_batches_hold_the_usable_recordings_in_order(recordings):
    run = Run(Analysis(None, on_cpu()), recordings, on_cpu(batch_seconds=4))
    found = [length for batch in run.batches() for length in batch.lengths]
    assert found == [length for length in EXPECTED if length == length]


def test_threads_compute_at_once_on_a_core_each(recordings):
    barrier, threads = threading.Barrier(2, timeout=20), []

    def meet(batch):
        barrier.wait()
        threads.append(torch.get_num_threads())
        return lengths(batch)

    before = torch.get_num_threads()
    collect(recordings.slice(1, 2), meet, on_cpu(workers=2, batch_seconds=1))
    assert (threads, torch.get_num_threads()) == ([1, 1], before)


def test_a_long_recording_runs_alone_on_all_cores(recordings, monkeypatch):
    monkeypatch.setattr(worker, "LONG_SECONDS", 2.4)

    def cores(batch):
        return {"cores": torch.full((len(batch),), float(torch.get_num_threads()))}

    _, values = collect(recordings.slice(8), cores, on_cpu(workers=2, batch_seconds=1))
    assert values["cores"].tolist() == [1, 2, 1, 1]


def test_a_lone_recording_is_held_only_in_its_batch_while_it_is_analysed(recordings):
    decoded = [next(decode_here(recordings.slice(1)))]
    held = weakref.ref(decoded[0].samples)

    def compute(batch):
        return {"held": torch.tensor([float(held() is not None)])}

    audio = (decoded.pop() for _ in range(1))
    _, values = collect(
        recordings.slice(1, 1), compute, on_cpu(batch_seconds=1), audio=lambda _: audio
    )
    assert values["held"].item() == 0


def test_decoding_stays_a_bounded_way_ahead(recordings):
    decoded, taken = next(decode_here(recordings.slice(1))), []
    audio = (taken.append(row) or decoded for row in range(1000))
    config = on_cpu(workers=2, batch_seconds=1)
    many = recordings.take([1] * 1000)
    outcomes = Run(Analysis(lengths, config), many, config, audio=lambda _: audio).outcomes()
    next(outcomes)
    time.sleep(0.1)
    outcomes.close()
    assert len(taken) <= 4


def test_threads_last_from_one_run_to_the_next(recordings):
    threads = set()

    def note(batch):
        threads.add(threading.current_thread())
        return lengths(batch)

    for _ in range(3):
        collect(recordings, note, on_cpu(workers=2, batch_seconds=1))
    assert len(threads) <= 2


def test_the_flags_of_the_decoder_join_those_of_the_analysis(tmp_path):
    soundfile.write(tmp_path / "a.wav", (clip(0)[:14_000] / 3000).clip(-1, 1), 16_000)
    rows, _ = collect(read_recordings([tmp_path]), lengths, on_cpu())
    assert rows["flags"].to_pylist() == ["clipped;little_speech"]


def test_a_module_is_copied_to_another_device_and_not_moved():
    analysis = Analysis(torch.nn.Linear(1, 1), on_cpu())
    assert analysis.on(torch.device("meta")).compute.weight.is_meta
    assert analysis.on(torch.device("cpu")) is analysis
    assert not analysis.compute.weight.is_meta


FORKS = """
import multiprocessing, sys
import gpuprof

def statuses(workers):
    table = gpuprof.profile(sys.argv[1], model="classic", device="cpu", workers=workers)
    gpuprof.extract(sys.argv[1], device="cpu", workers=workers, batch_seconds=1)
    return list(table["status"])

expected = statuses(2)
with multiprocessing.get_context("fork").Pool(2) as pool:
    assert pool.map_async(statuses, [None, 2]).get(60) == [expected] * 2
"""


@pytest.mark.slow
def test_processes_forked_after_a_run_can_run(tmp_path):
    clips = write_clips(tmp_path / "clips", 4)
    assert subprocess.run([sys.executable, "-c", FORKS, clips], check=False).returncode == 0


@pytest.mark.cuda
def test_all_gpus_give_the_rows_of_the_cpu(recordings):
    _, values = collect(recordings, lengths, RunSettings(device="all", batch_seconds=2))
    np.testing.assert_array_equal(values["length"][:, 0], EXPECTED)
