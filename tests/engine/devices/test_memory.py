import struct
import subprocess
import sys
import weakref

import numpy as np
import pandas as pd
import pytest
import soundfile
import torch
from torch.utils._python_dispatch import TorchDispatchMode

import gpuprof
from gpuprof.audio.waveform import Decoded
from gpuprof.corpus.read import read_recordings
from gpuprof.dsp.device import CPU
from gpuprof.engine.analysis import Analysis
from gpuprof.engine.devices import memory
from gpuprof.engine.run import decode_here
from gpuprof.engine.workers import step as steps
from gpuprof.engine.workers.step import Pack, Step
from gpuprof.errors import GpuprofError
from gpuprof.kernels.threads import torch_threads
from tests.clips import clip, write_clips
from tests.runs import collect, lengths, on_cpu

GPU = torch.device("cuda", 0)


@pytest.fixture(scope="module")
def recordings(tmp_path_factory):
    return read_recordings([write_clips(tmp_path_factory.mktemp("clips"), 8, broken=[2])])


EXPECTED = [np.nan if number == 2 else len(clip(number)) for number in range(8)]


def short_of_memory(error, too_much):
    def compute(batch):
        if too_much(batch):
            raise error
        return lengths(batch)

    return compute


def numbas_errors():
    from cuda.core._utils.cuda_utils import CUDAError
    from numba.cuda.cudadrv.driver import CudaAPIError

    return [
        CudaAPIError(2, "Call to cuModuleLoadDataEx results in CUDA_ERROR_OUT_OF_MEMORY"),
        CUDAError("CUDA_ERROR_OUT_OF_MEMORY: The API call failed"),
    ]


@pytest.mark.parametrize(
    "error",
    [
        *(torch.OutOfMemoryError(), MemoryError(), *numbas_errors()),
        *(RuntimeError(f"cuFFT error: CUFFT_{end}") for end in ("ALLOC_FAILED", "INTERNAL_ERROR")),
    ],
    ids=lambda error: type(error).__name__,
)
def test_running_out_of_memory_splits_the_batch_and_later_ones(recordings, error):
    step = Step(Analysis(short_of_memory(error, lambda b: len(b) > 2), on_cpu()), CPU, budget=100)
    outcome = step(Pack(np.arange(8), list(decode_here(recordings))))
    np.testing.assert_array_equal(outcome.values["length"][:, 0], EXPECTED)
    assert outcome.rows.tolist() == list(range(8))
    assert step.budget <= 5


def test_a_recording_too_big_to_convert_on_a_gpu_goes_to_the_cpu(recordings, monkeypatch):
    def on_a_small_gpu(audio, device, real=steps.waveforms):
        if device != CPU:
            raise torch.OutOfMemoryError
        return real(audio, device)

    monkeypatch.setattr(steps, "waveforms", on_a_small_gpu)
    pack = Pack(np.arange(2), list(decode_here(recordings.slice(0, 2))))
    outcome = Step(Analysis(lengths, on_cpu()), GPU, 100)(pack)
    assert outcome.values["length"][:, 0].tolist() == EXPECTED[:2]


@pytest.mark.parametrize("seconds", [0.1, 100])
def test_a_recording_too_big_for_any_memory_costs_its_own_row(recordings, seconds):
    compute = short_of_memory(MemoryError(), lambda batch: len(clip(4)) in batch.lengths)
    rows, values = collect(recordings, compute, on_cpu(batch_seconds=seconds))
    assert rows["status"].to_pylist()[3:6] == ["ok", "out_of_memory", "ok"]
    np.testing.assert_array_equal(values["length"][:, 0], [*EXPECTED[:4], np.nan, *EXPECTED[5:]])


def test_no_memory_at_all_stops_the_run(recordings):
    with pytest.raises(GpuprofError, match="not enough memory"):
        collect(recordings, short_of_memory(MemoryError(), len), on_cpu())


def test_any_other_failure_is_not_taken_for_a_bad_file(recordings):
    compute = short_of_memory(RuntimeError("a fault in a stream"), len)
    with pytest.raises(RuntimeError, match="a fault in a stream"):
        collect(recordings, compute, on_cpu(batch_seconds=1))


def test_a_long_file_under_a_limit_costs_its_own_row(tmp_path):
    clips, output = write_clips(tmp_path / "clips", 3), tmp_path / "out.parquet"
    soundfile.write(clips / "01.wav", np.zeros(0), 16_000, "PCM_16")
    with (clips / "01.wav").open("r+b") as file:  # Twenty hours, and sparse.
        file.seek(40)
        file.write(struct.pack("<I", size := 20 * 3600 * 32_000))
        file.truncate(44 + size)
    words = [sys.executable, "-m", "gpuprof", "extract", clips, "-o", output, "device=cpu"]
    limited = ["bash", "-c", 'ulimit -d 2500000; exec "$@"', "-", *words, "workers=2"]
    assert subprocess.run(limited, check=False).returncode == 3
    assert list(pd.read_parquet(output)["status"]) == ["ok", "out_of_memory", "ok"]


@pytest.mark.parametrize(
    ("listing", "file"),
    [
        ("0::/job/step", "job/memory.max"),
        ("4:memory:/job/step", "memory/job/memory.limit_in_bytes"),
    ],
)
def test_a_jobs_limit_counts(tmp_path, monkeypatch, listing, file):
    (tmp_path / "cgroup").write_text(f"3:cpuset:/\n{listing}\n")
    (tmp_path / "status").write_text("RssAnon:\t  1000 kB\n")
    (tmp_path / file).parent.mkdir(parents=True)
    (tmp_path / file).write_text("500000000\n")
    (tmp_path / "memory.max").write_text("max\n")
    monkeypatch.setattr(memory, "CONTROL_GROUPS", tmp_path)
    monkeypatch.setattr(memory, "OWN_PROCESS", tmp_path)
    assert memory.host_room() == 500_000_000 - 1_024_000


def test_a_gpus_batch_follows_its_free_memory(monkeypatch):
    def seconds(free):
        monkeypatch.setattr(torch.cuda, "mem_get_info", lambda _: (free, 80e9))
        return memory.batch_seconds(Analysis(lengths, on_cpu()), GPU)

    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    for name in ("memory_reserved", "memory_allocated"):
        monkeypatch.setattr(torch.cuda, name, lambda _: 0)
    assert (seconds(1e8), seconds(78e9)) == (60, 3600)
    assert 2 * seconds(7e9) * memory.BATCH_BYTES_PER_SECOND == pytest.approx(3.5e9)


class LiveBytes(TorchDispatchMode):
    """The most that tensors made inside held at once."""

    def __init__(self):
        super().__init__()
        self.live, self.peak = {}, 0

    def __torch_dispatch__(self, operation, types, args=(), kwargs=None):
        result = operation(*args, **kwargs or {})
        for tensor in filter(torch.is_tensor, result if isinstance(result, tuple) else [result]):
            if tensor.is_mkldnn:  # An encoder's packed weights, which show no storage.
                continue
            storage = tensor.untyped_storage()
            if id(storage) not in self.live:
                self.live[id(storage)] = storage.nbytes()
                weakref.finalize(storage, self.live.pop, id(storage))
        self.peak = max(self.peak, sum(self.live.values()))
        return result


@pytest.mark.parametrize("name", ["kalluri", "jaid", "classic"])
def test_a_batch_takes_no_more_than_is_allowed_for(name):
    module = gpuprof.Profiler(name) if name == "classic" else gpuprof.Features(name)
    samples, peaks = np.repeat(clip(4), 3).astype(np.float32), []
    for count in (1, 8, 24):  # The first also opens the weights.
        audio = [Decoded(samples.copy(), 48_000, 2.5) for _ in range(count)]
        with torch_threads(1), LiveBytes() as held:
            Step(module, CPU, 100)(Pack(np.arange(count), audio))
        peaks.append(held.peak)
    assert 0.3 < (peaks[2] - peaks[1]) / 40 / memory.BATCH_BYTES_PER_SECOND < 1
