"""The comparison itself, with the CPU on both sides and a fault on one."""

import re
from pathlib import Path

import pytest
import torch

from gpuprof.conf.schema import FeatureSettings
from gpuprof.dsp import silero
from gpuprof.engine.analysis import Analysis
from gpuprof.engine.devices import proof
from gpuprof.engine.devices.choice import obstacle
from gpuprof.features.extractor import Extractor
from gpuprof.kernels import launcher
from gpuprof.kernels.replay import Launch
from tests.runs import on_cpu

KERNELS = sorted(
    path.stem
    for path in Path(launcher.__file__).parent.glob("*.py")
    if re.search("^@kernel(?!.*cpu_only)", path.read_text(), re.M)
)


CARD = torch.device("cpu", 1)


@pytest.fixture(scope="module")
def analysis():
    return Analysis(Extractor(FeatureSettings(), proof.STREAMS), on_cpu())


@pytest.mark.parametrize("seed", range(3))
def test_rounding_does_not_fail_a_card(analysis, monkeypatch, seed):
    random, usable, replay = torch.Generator().manual_seed(seed), Analysis.usable, Launch.replay

    def rounded(values):
        if not (torch.is_tensor(values) and values.is_floating_point()):
            return values
        error = 4 * torch.finfo(values.dtype).eps * torch.randn(values.shape, generator=random)
        return values + values * error

    def rounded_usable(self, waveforms, device, hints):
        return usable(self, [*map(rounded, waveforms)] if device == CARD else waveforms, device)

    def rounded_replay(launch, device):
        on_card = launch._replace(arguments=[*map(rounded, launch.arguments)])
        return replay(on_card if device == CARD else launch, device)

    monkeypatch.setattr(Analysis, "usable", rounded_usable)
    monkeypatch.setattr(Launch, "replay", rounded_replay)
    shares = proof.compare(analysis, CARD)
    assert set(shares) == {*KERNELS, *proof.STREAMS, proof.DETECTOR}
    assert min(shares.values()) > 0.95


def test_each_kernel_whose_results_are_off_by_a_tenth_is_found(analysis, monkeypatch):
    def off(launch, device, replay=Launch.replay):
        given, after = filter(torch.is_tensor, launch.arguments), replay(launch, device)
        return [
            (1.1 * new + 1).to(new.dtype) if device == CARD and not same_bits(old, new) else new
            for old, new in zip(given, after, strict=True)
        ]

    def same_bits(one, other):
        return one.numpy().tobytes() == other.numpy().tobytes()

    monkeypatch.setattr(Launch, "replay", off)
    shares = proof.compare(analysis, CARD)
    assert {name for name in shares if shares[name] < proof.LEAST_AGREEMENT} == set(KERNELS)


def test_a_fault_in_torchs_own_work_is_found(analysis, monkeypatch):
    def garbled(clips, device, real=proof.waveforms):
        return [w.flip(0) * 2 if device == CARD else w for w in real(clips, device)]

    monkeypatch.setattr(proof, "waveforms", garbled)
    assert min(proof.compare(analysis, CARD).values()) < proof.LEAST_AGREEMENT


def test_a_fault_in_the_speech_detector_is_found(analysis, monkeypatch):
    layer = silero._recurrent(torch.device("cpu"))
    layers = iter([lambda steps: (0.9 * layer(steps)[0],), layer])
    monkeypatch.setattr(silero, "_recurrent", lambda _: next(layers))
    shares = proof.compare(analysis, CARD)
    assert [name for name in shares if shares[name] < proof.LEAST_AGREEMENT] == [proof.DETECTOR]


@pytest.mark.cuda
def test_this_gpu_proves_itself():
    assert obstacle(torch.device("cuda", 0)) is None
