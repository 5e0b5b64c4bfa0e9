import subprocess
import sys

import pytest
import torch

from gpuprof.dsp import lpc
from gpuprof.kernels.levinson import levinson

SOLVE = """
import logging, torch
from gpuprof.dsp import lpc
logging.basicConfig(level=logging.INFO)
print(lpc.levinson(torch.tensor([[1.0, 0.5]]).double())[0].item())
"""


@pytest.mark.slow
def test_the_first_run_says_that_it_compiles_and_the_second_does_not(tmp_path, monkeypatch):
    monkeypatch.setenv("NUMBA_CACHE_DIR", str(tmp_path))
    command = [sys.executable, "-c", SOLVE]
    runs = [subprocess.run(command, capture_output=True, text=True, check=True) for _ in range(2)]
    assert [float(run.stdout) for run in runs] == [-0.5, -0.5]
    assert ["Compiling" in run.stderr for run in runs] == [True, False]


def test_threads_change_no_result_and_leave_torchs_count_alone():
    lags = torch.rand(10_001, 5, generator=torch.Generator().manual_seed(0)).double()
    lags[:, 0] += 5
    before, results = torch.get_num_threads(), []
    try:
        for threads in (1, 3):
            torch.set_num_threads(threads)
            results.append(lpc.levinson(lags)[0])
            assert torch.get_num_threads() == threads
    finally:
        torch.set_num_threads(before)
    assert torch.equal(*results)


def test_a_strided_tensor_is_refused():
    lags = torch.ones(3, 4).double()
    with pytest.raises(ValueError, match="contiguous"):
        levinson.launch(4, lags.T, torch.empty(4, 2).double(), torch.empty(4).double())


def test_a_cache_that_cannot_be_written_costs_only_time(tmp_path, monkeypatch):
    (tmp_path / "file").touch()
    monkeypatch.setenv("NUMBA_CACHE_DIR", str(tmp_path / "file" / "cache"))
    monkeypatch.setenv("NUMBA_CACHE_LOCATOR_CLASSES", "UserProvidedCacheLocator")
    run = subprocess.run([sys.executable, "-c", SOLVE], capture_output=True, text=True, check=True)
    assert float(run.stdout) == -0.5
    assert "Set NUMBA_CACHE_DIR" in run.stderr


def test_a_full_disk_under_the_cache_costs_only_time(tmp_path, monkeypatch):
    monkeypatch.setenv("NUMBA_CACHE_DIR", str(tmp_path))
    full = "import resource; resource.setrlimit(resource.RLIMIT_FSIZE, (1000, 1000))"
    command = [sys.executable, "-B", "-c", full + SOLVE]
    run = subprocess.run(command, capture_output=True, text=True, check=True)
    assert float(run.stdout) == -0.5
    assert "Set NUMBA_CACHE_DIR" in run.stderr
