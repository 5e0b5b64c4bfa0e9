import os
import signal
from contextlib import contextmanager
from unittest import mock

import numpy as np
import pytest

import gpuprof
from gpuprof.conf.run import RunSettings
from gpuprof.conf.schema import FeatureSettings
from gpuprof.corpus.read import read_recordings
from gpuprof.engine import run
from gpuprof.engine.workers.cluster import places
from gpuprof.errors import UsageError
from gpuprof.features.extractor import Extractor
from tests.clips import write_clips
from tests.runs import collect, lengths

NODES = {
    "head": {"CPU": 256.0},
    "big": {"CPU": 64.0, "GPU": 4.0},
    "small": {"CPU": 8.0, "GPU": 1.0},
}


@contextmanager
def confined_to_this_machine():
    """A Ray started inside listens on loopback and contacts no other host.

    Even with the dashboard and usage statistics off, Ray's API server asks the cloud providers'
    metadata addresses where it is running. No option stops that, so the server is not started.
    """
    environment = {"RAY_USAGE_STATS_ENABLED": "0", "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0"}
    with (
        mock.patch.dict(os.environ, environment),
        mock.patch("ray._private.ray_constants.ENABLE_RAY_CLUSTER", False),
        mock.patch("ray._private.node.Node.start_api_server"),
    ):
        yield


@pytest.fixture
def two_nodes(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))  # Ray keeps its token there.
    ray = pytest.importorskip("ray")
    from ray.cluster_utils import Cluster

    with confined_to_this_machine():
        cluster = Cluster()
        try:
            for _ in range(2):
                cluster.add_node(num_cpus=1, object_store_memory=80 << 20, include_dashboard=False)
            ray.init(cluster.address, log_to_driver=False)
            yield ray
        finally:
            ray.shutdown()
            cluster.shutdown()


@pytest.mark.slow
def test_two_nodes_give_the_local_table_though_a_worker_is_killed(two_nodes, tmp_path):
    recordings = read_recordings([write_clips(tmp_path / "clips", 16, broken=[3])])
    extractor, victim = Extractor(FeatureSettings(), ["formants"]), tmp_path / "victim"

    def die_once(waveform, row):
        if row == 9 and not victim.exists():
            victim.write_text(str(os.getpid()))
            os.kill(os.getpid(), signal.SIGKILL)
        return waveform

    rows, values = collect(recordings, extractor, RunSettings(engine="ray"), die_once)
    local_rows, local_values = collect(recordings, extractor, RunSettings(device="cpu"))
    assert victim.exists()
    assert [node["NodeManagerAddress"] for node in two_nodes.nodes()] == ["127.0.0.1"] * 2
    assert rows == local_rows
    np.testing.assert_allclose(values["formants"], local_values["formants"], atol=1e-4)

    summary = gpuprof.audit(tmp_path / "clips", tmp_path / "audit", model="classic", engine="ray")
    assert (summary["speakers"], summary["sample_rates"]) == (15, {"16000": 15})

    @two_nodes.remote
    def callers_own_task():
        return "it found a free core"

    assert two_nodes.get(callers_own_task.remote(), timeout=60)


def test_each_gpu_gets_a_share_of_its_own_nodes_cores():
    assert sorted(places(NODES, RunSettings())) == [("big", 16, 1)] * 4 + [("small", 8, 1)]


def test_workers_sets_the_cores_of_an_actor():
    assert places(NODES, RunSettings(workers=32)) == [("big", 32, 1)] * 2
    found = places(NODES, RunSettings(device="cpu", workers=64))
    assert sorted(found) == [("big", 64, 0)] + [("head", 64, 0)] * 4


@pytest.mark.parametrize(
    ("nodes", "settings", "cause"),
    [
        (NODES, {"workers": 100}, "no node with a GPU .* 100 core"),
        ({"head": {"CPU": 4.0}}, {"device": "cuda"}, "has none"),
        ({"head": {}}, {}, "no node"),
    ],
)
def test_what_no_node_can_hold_is_refused_and_not_waited_for(nodes, settings, cause):
    with pytest.raises(UsageError, match=cause):
        places(nodes, RunSettings(**settings))


def test_without_an_address_this_machine_does_the_work(tmp_path, monkeypatch, caplog):
    monkeypatch.delenv("RAY_ADDRESS", raising=False)
    run._announce_no_cluster.cache_clear()
    recordings = read_recordings([write_clips(tmp_path / "clips", 2)])
    rows, _ = collect(recordings, lengths, RunSettings(engine="ray"))
    assert rows["status"].to_pylist() == ["ok", "ok"]
    assert "RAY_ADDRESS is not set" in caplog.text
