"""Checks of the CUDA code that need no GPU. None of them is a run on one."""

import copy
import os
import pickle
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import torch
from torch._subclasses.fake_tensor import FakeTensorMode

import gpuprof
from gpuprof import functional
from gpuprof.audio import transfer
from gpuprof.audio.arrays import from_arrays
from gpuprof.audio.tensors import from_tensors
from gpuprof.auditing.measuring import Auditing
from gpuprof.conf.run import RunSettings
from gpuprof.conf.schema import FeatureSettings
from gpuprof.dsp import device as crossing
from gpuprof.dsp import silero
from gpuprof.dsp.device import CPU
from gpuprof.dsp.resample import resample
from gpuprof.dsp.spectrum import planned_rows
from gpuprof.dsp.synthesis import Voice, utterance
from gpuprof.features.encoders.loading import Checkpoint
from gpuprof.features.encoders.means import CUDA_PADDING_TOKENS
from gpuprof.features.extractor import Extractor
from gpuprof.hearing.quality import assess
from gpuprof.hearing.voices.turns import Turns, find_turns
from gpuprof.kernels import launcher
from gpuprof.kernels.replay import record
from gpuprof.models.store import load_model
from tests.encoders import moved, tiny_whisper
from tests.streams import SIGNAL_STREAMS, babble, batch_of, fitted_extractor

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="numba-cuda installs on Linux")

NEED_FLOAT64 = {
    *("autocorrelation", "levinson", "all_pole_power", "segment_sum"),
    *("glottal_pulses", "cross_correlation", "waveform_matching"),  # Times and running sums.
}


@pytest.fixture(scope="module")
def launches():
    """One launch of each variant of each kernel, with its arguments as they were before it."""
    extractor, clip = fitted_extractor(SIGNAL_STREAMS), utterance(Voice(180), 0.4, seed=1).samples
    return [
        (kernel, count, launcher._as_arrays(arguments), constants)
        for kernel, count, arguments, constants in record(lambda: extractor(batch_of(clip)))
    ]


def test_every_kernel_is_among_those_checked(launches):
    sources = {path.stem: path.read_text() for path in Path(launcher.__file__).parent.glob("*.py")}
    defined = {
        name for name, text in sources.items() if re.search("^@kernel(?!.*cpu_only)", text, re.M)
    }
    assert {kernel.name for kernel, *_ in launches} == defined


def link(launches, card, cache):
    """For each launch: its PTX, the binary given to the driver, and whether the cache had it."""
    jobs = [(kernel.name, arguments, constants) for kernel, _, arguments, constants in launches]
    linked = subprocess.run(
        [sys.executable, "-m", "tests.kernels.link", str(card)],
        input=pickle.dumps(jobs),
        stdout=subprocess.PIPE,
        cwd=Path(__file__).parents[2],
        env={**os.environ, "NUMBA_CACHE_DIR": str(cache)},
        check=True,
    )
    return pickle.loads(linked.stdout)


@pytest.mark.parametrize(
    "card",
    [
        pytest.param(90, marks=pytest.mark.slow),
        *(pytest.param(card, marks=pytest.mark.every_card) for card in (75, 80, 120)),
    ],
)
def test_kernels_link_without_stray_float64_and_come_back_from_the_cache(launches, card, tmp_path):
    wide = set()
    for (kernel, *_, constants), (ptx, binary, cached) in zip(
        launches, link(launches, card, tmp_path), strict=True
    ):
        assert f".target sm_{card}" in ptx
        assert (binary[:4], cached) == (b"\x7fELF", False)
        if re.search(r"\b(add|sub|mul|fma|div|sqrt)\.\S*f64", ptx):
            wide |= set() if "float64" in str(constants) else {kernel.name}
    assert wide <= NEED_FLOAT64
    assert all(cached for *_, cached in link(launches, card, tmp_path))


def test_nvvm_comes_from_the_environment():
    from cuda.pathfinder import load_nvidia_dynamic_lib

    assert Path(load_nvidia_dynamic_lib("nvvm").abs_path).is_relative_to(sys.prefix)


SIMULATE = """
import importlib, pickle, sys
import numpy as np
from numba import cuda
np.seterr(all="ignore")
results = []
for name, count, arguments, constants in pickle.load(sys.stdin.buffer):
    kernel = getattr(importlib.import_module("gpuprof.kernels." + name), name)
    run = cuda.jit(kernel.cuda_source(name, len(arguments), constants))
    run[-(-count // 2), 2](count, *arguments)
    results.append(arguments)
pickle.dump(results, sys.stdout.buffer)
"""


def test_the_cuda_simulator_computes_what_the_cpu_does(launches):
    jobs, expected = [], []
    for kernel, count, before, constants in launches:
        few, on_cpu = min(count, 3), copy.deepcopy(before)
        tensors = [torch.from_numpy(a) if isinstance(a, np.ndarray) else a for a in on_cpu]
        kernel.launch(few, *tensors, **constants)
        jobs.append((kernel.name, few, before, constants))
        expected.append(on_cpu)
    simulated = subprocess.run(
        [sys.executable, "-c", SIMULATE],
        input=pickle.dumps(jobs),
        stdout=subprocess.PIPE,
        env={**os.environ, "NUMBA_ENABLE_CUDASIM": "1"},
        check=True,
    )
    for (name, *_), found, wanted in zip(
        jobs, pickle.loads(simulated.stdout), expected, strict=True
    ):
        for result, truth in zip(found, wanted, strict=True):
            np.testing.assert_allclose(result, truth, rtol=2e-3, atol=2e-4, err_msg=name)


class _AuditAndFunctional(Auditing):
    def forward(self, batch):
        turns = Turns(np.array([0, 9000]), np.array([8000, 18_000]), np.array([1, 2]))
        values = self.as_recorded(batch) | self.estimate(batch)
        values |= self.of_voices(batch, np.ones(len(batch), bool), {len(batch) - 1: turns})
        values["lpc"] = functional.lpc(functional.frame(batch.samples), 12)
        return values | {"mfcc": functional.mfcc(batch.samples[None], 48_000)}


def _subject(name, folder):
    if name == "audit":
        return _AuditAndFunctional(load_model("classic"), RunSettings(), True)
    if name == "classic":
        return load_model(name)
    if name == "embedding":
        encoder = tiny_whisper(folder, thinning_layer=1, padded=True)
        return Extractor(FeatureSettings([name], True, loud_only=True, embedding=encoder))
    return fitted_extractor(SIGNAL_STREAMS, for_model=name == "streams for a model")


@pytest.mark.skipif(torch.cuda.is_available(), reason="fake constants would outlive the test")
@pytest.mark.parametrize(
    "name", ["streams", "streams for a model", "classic", "embedding", "audit"]
)
def test_no_tensor_is_left_on_the_cpu(monkeypatch, tmp_path, name):
    module, answers = _subject(name, tmp_path), []

    def analyse(device):
        clips = [resample(torch.from_numpy(clip).to(device), 22_050) for clip in babble()]
        hum = 0.01 * (torch.arange(len(clips[0]), device=device) / 20).sin()
        long_beep = torch.cat([clips[0], 9 * hum, 9 * hum])
        batch = batch_of(*clips, clips[0] + hum, long_beep, device=device)
        assess(batch, speech_only=module.speech_only)
        talk = batch_of(torch.cat([clips[0]] * 12), clips[1], device=device)
        assert not find_turns(talk, np.ones(2, bool), {})
        return module.to(device)(batch)

    def launch(kernel, count, *arguments, **constants):
        assert all(a.is_cuda and a.is_contiguous() for a in arguments if torch.is_tensor(a))

    monkeypatch.setattr(crossing, "_read_back", lambda v: answers.append(v.numpy()) or v.numpy())
    expected = analyse("cpu")
    monkeypatch.setattr(crossing, "_read_back", lambda _: answers.pop(0))
    monkeypatch.setattr(launcher.Kernel, "launch", launch)
    # Reading the encoder's weights needs real tensors.
    monkeypatch.setattr(Checkpoint, "open", _moved_from_the_cpu(Checkpoint.open))
    heard, attend = set(), torch.nn.functional.scaled_dot_product_attention

    def attention(query, *rest):
        heard.add(query.shape[2])
        assert not torch.backends.cuda.cudnn_sdp_enabled()
        return attend(query, *rest)

    monkeypatch.setattr(torch.nn.functional, "scaled_dot_product_attention", attention)
    # torch's recurrent layers ask the driver which library to use.
    monkeypatch.setattr(silero, "_recurrent", lambda device: lambda steps: (steps.clone(),))
    with FakeTensorMode(allow_non_fake_inputs=True):
        found = analyse("cuda")
    assert not answers
    assert bool(heard) == (not name.startswith("streams"))
    if name == "embedding":  # One layer hears the padded tokens, and the next every other one.
        padded = {tokens for tokens in heard if tokens % CUDA_PADDING_TOKENS == 0}
        assert heard - padded <= {tokens // 2 for tokens in padded}
    else:  # A token of the distilled encoder stands for two.
        assert all(2 * tokens % CUDA_PADDING_TOKENS == 0 for tokens in heard)
    for column, values in found.items():
        assert values.is_cuda
        assert values.shape == expected[column].shape


@pytest.mark.skipif(torch.cuda.is_available(), reason="fake constants would outlive the test")
@pytest.mark.parametrize("on", ["cpu", "cuda"])
def test_a_module_keeps_samples_on_the_gpu_and_its_ffts_to_few_sizes(monkeypatch, on):
    clips = [torch.from_numpy(clip) for clip in babble()]
    given = [torch.stack([clips[0], -clips[0]]), 0 * clips[1], *clips[1:]]
    module, answers, transformed = gpuprof.Features("jaid", 22_050), [], set()
    monkeypatch.setattr(crossing, "_read_back", lambda v: answers.append(v.numpy()) or v.numpy())
    rated = [(samples, 22_050) for samples in given]
    waveforms = (
        from_tensors(rated) if on == "cuda" else transfer.waveforms([*from_arrays(rated)], CPU)
    )
    module.analyse(waveforms, CPU)
    assert max(answer.size for answer in answers) < 100

    def rfft(windows, size, real=torch.fft.rfft):
        transformed.add(len(windows))
        return real(windows, size)

    monkeypatch.setattr(crossing, "_read_back", lambda _: answers.pop(0))
    monkeypatch.setattr(launcher.Kernel, "launch", lambda *_, **__: None)
    monkeypatch.setattr(torch.fft, "rfft", rfft)
    arrays = [samples.numpy() for samples in given]
    with FakeTensorMode(allow_non_fake_inputs=True):
        values = module.to("cuda")([each.to(on) for each in given] if on == "cuda" else arrays)
    assert (values.is_cuda, values.shape, answers) == (True, (5, len(module.columns)), [])
    assert transformed == {planned_rows(1)}


def test_fft_sizes_are_two_to_an_octave():
    sizes = {planned_rows(rows) for rows in range(1, 1 << 17, 7)}
    assert len(sizes) == 14
    assert all(rows <= planned_rows(rows) <= 1.5 * rows for rows in range(2048, 1 << 17, 7))


def _moved_from_the_cpu(open_encoder):
    def opened(checkpoint, device, precision):
        return moved(open_encoder(checkpoint, torch.device("cpu"), precision), device)

    return opened


@pytest.mark.cuda
def test_a_gpu_waits_only_where_the_host_reads_back(monkeypatch):
    extractor = fitted_extractor(SIGNAL_STREAMS).to("cuda")
    expected = fitted_extractor(SIGNAL_STREAMS)(batch_of(*babble()))
    extractor(batch_of(*babble(), device="cuda"))

    def read_back(values):
        torch.cuda.set_sync_debug_mode("default")
        answer = values.cpu().numpy()
        torch.cuda.set_sync_debug_mode("error")
        return answer

    monkeypatch.setattr(crossing, "_read_back", read_back)
    torch.cuda.set_sync_debug_mode("error")
    try:
        found = extractor(batch_of(*babble(), device="cuda"))
    finally:
        torch.cuda.set_sync_debug_mode("default")
    for name, values in found.items():
        close = values.cpu().isclose(expected[name], rtol=1e-2, atol=1e-3, equal_nan=True)
        assert close.float().mean() > 0.98, name
