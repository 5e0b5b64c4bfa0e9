"""Nodes as torch and the driver describe them. The CPU stands in where a card must compute."""

import logging
import re
import warnings
from contextlib import nullcontext
from types import SimpleNamespace

import pytest
import torch

from gpuprof.dsp.device import CPU
from gpuprof.engine.devices import choice, proof
from gpuprof.engine.devices.choice import resolve_device, resolve_devices
from gpuprof.errors import UsageError
from gpuprof.kernels import cards

BUILT = ["sm_75", "sm_80", "sm_86", "sm_90", "sm_100", "sm_120"]


def new_process():
    choice._proven.clear()
    choice._automatic.cache_clear()


@pytest.fixture
def node(monkeypatch, tmp_path):
    """Three sound H100s, until a test says otherwise."""
    node = SimpleNamespace(driver=(13, 0), available=True, comparisons=0, fault=None)
    node.card = SimpleNamespace(name="H100", major=9, minor=0, uuid="a")

    def compare(*_):
        node.comparisons += 1
        if isinstance(node.fault, Exception):
            raise node.fault
        return {"formants": 1.0, "voice": node.fault or 1.0}

    for name, answer in {
        "is_available": lambda: node.available,
        "device": nullcontext,
        "is_initialized": lambda: True,
        "device_count": lambda: 3,
        "current_device": lambda: 1,
        "get_device_name": lambda _: node.card.name,
        "get_device_properties": lambda _: node.card,
        "get_arch_list": lambda: BUILT,
    }.items():
        monkeypatch.setattr(torch.cuda, name, answer)
    monkeypatch.setattr(torch.version, "cuda", "13.0")
    for module in (cards, proof):
        monkeypatch.setattr(module, "driver_cuda", lambda: node.driver)
    monkeypatch.setattr(proof, "compare", compare)
    monkeypatch.setenv("GPUPROF_CACHE", str(tmp_path))
    new_process()
    yield node
    new_process()


def assert_refused(caplog, cause):
    with pytest.raises(UsageError, match=cause):
        resolve_device("cuda")
    with caplog.at_level(logging.WARNING):
        assert resolve_device("auto") == CPU
    assert re.search(cause, caplog.text)


def test_device_names_on_a_node_of_three_gpus(node):
    names = {"all": [0, 1, 2], "auto": [1], "cuda": [1], "cuda:2": [2], "cpu": [None]}
    assert {name: [d.index for d in resolve_devices(name)] for name in names} == names
    with pytest.raises(UsageError, match="cuda:0 to cuda:2"):
        resolve_devices("cuda:3")


@pytest.mark.parametrize("name", ["cuda", "cuda:0", "all"])
def test_without_a_gpu_only_asking_for_one_is_an_error(node, caplog, name):
    node.available, node.driver = False, None
    with pytest.raises(UsageError, match="needs a CUDA GPU"):
        resolve_devices(name)
    with caplog.at_level(logging.WARNING):
        assert resolve_device("auto") == CPU
    assert not caplog.text


def test_an_old_driver_is_named(node, caplog):
    node.available, node.driver = False, (12, 4)
    assert_refused(caplog, r"driver is too old.*12\.4.*13\.0.*Upgrade.*cu12")


def test_a_torch_without_cuda_is_named(node, caplog, monkeypatch):
    node.available = False
    monkeypatch.setattr(torch.version, "cuda", None)
    assert_refused(caplog, "built for the CPU only")


def test_any_other_complaint_of_torch_is_passed_on(node, caplog, monkeypatch):
    complaint = "Error 803: system has unsupported display driver"
    monkeypatch.setattr(torch.cuda, "is_available", lambda: warnings.warn(complaint, stacklevel=1))
    assert_refused(caplog, complaint)


def test_a_card_that_torch_has_no_code_for_is_named(node, caplog):
    node.card = SimpleNamespace(name="V100", major=7, minor=0)
    assert_refused(caplog, r"no code for the V100.*7\.0.*CUDA 12")


def test_code_for_an_earlier_card_of_the_generation_will_do(node):
    node.card.major, node.card.minor = 8, 9
    assert resolve_device("cuda").type == "cuda"


def test_a_card_proves_itself_once_for_each_driver(node):
    counts = []
    for driver, card in [((13, 0), "a"), ((13, 0), "a"), ((13, 2), "a"), ((13, 2), "b")]:
        new_process()
        node.driver, node.card.uuid = driver, card
        resolve_device("cuda")
        counts.append(node.comparisons)
    assert counts == [1, 1, 2, 3]


def test_a_card_that_computes_wrongly_is_refused_and_remembered(node, caplog):
    node.fault = 0.4
    assert_refused(caplog, r"disagrees with the CPU.*voice.*delete .*\.json")
    assert node.comparisons == 1


def test_a_card_that_was_full_gets_another_chance(node, caplog):
    node.fault = torch.OutOfMemoryError("CUDA out of memory")
    assert_refused(caplog, "cannot run.*out of memory.*free it")
    node.fault = None
    assert resolve_device("cuda").type == "cuda"


def test_a_verdict_that_cannot_be_stored_still_counts(node, tmp_path):
    (tmp_path / "gpus").touch()
    assert resolve_device("cuda").type == "cuda"
