"""Workers as the actors of a Ray cluster, sized by the node that each is on."""

import logging
import os
import sys
from collections.abc import Iterable, Iterator, Mapping
from functools import partial
from importlib.util import find_spec
from itertools import chain, zip_longest
from typing import Any, NamedTuple

from gpuprof.conf.run import RunSettings
from gpuprof.engine.fingerprint import file_stamps
from gpuprof.engine.outcome import Outcome
from gpuprof.engine.workers.dispatch import Hire
from gpuprof.engine.workers.remote import SHARES_AT_ONCE, Servant, WorkerLostError
from gpuprof.engine.workers.worker import Share
from gpuprof.errors import GpuprofError, UsageError, first_line

logger = logging.getLogger(__name__)


class Site(NamedTuple):
    """Where one actor goes, and what it takes there."""

    node: str
    cores: int
    gpus: int


def on_cluster(settings: RunSettings) -> bool:
    """Whether the run goes to Ray: one that `RAY_ADDRESS` names, or that the caller has joined."""
    joined = "ray" in sys.modules and sys.modules["ray"].is_initialized()
    return settings.engine == "ray" and bool(joined or os.environ.get("RAY_ADDRESS"))


def cluster_workers(settings: RunSettings, most: int) -> list[Hire]:
    """Ray gets its resources back when the run ends."""
    if find_spec("ray") is None:
        raise UsageError("engine=ray needs Ray: install gpuprof's `ray` extra")
    import ray

    if not ray.is_initialized():
        try:
            ray.init(logging_level=logging.ERROR, log_to_driver=False)
        except ConnectionError as error:
            raise GpuprofError(f"cannot reach the Ray at RAY_ADDRESS: {error}") from None
    nodes = {node["NodeID"]: node["Resources"] for node in ray.nodes() if node["Alive"]}
    chosen = places(nodes, settings)[:most]
    logger.info("Using %d Ray workers on %s.", len(chosen), "GPUs" if chosen[0].gpus else "CPUs")
    return [partial(_Actor, place) for place in chosen]


def places(nodes: Mapping[str, Mapping[str, float]], settings: RunSettings) -> list[Site]:
    """One for each GPU, with its share of its own node's cores; without GPUs, one for each core."""
    sizes = {name: (int(has.get("CPU", 0)), int(has.get("GPU", 0))) for name, has in nodes.items()}
    on_gpus = settings.device != "cpu" and any(gpus for _, gpus in sizes.values())
    if not on_gpus and settings.device not in ("auto", "cpu"):
        raise UsageError(f"device={settings.device} needs a GPU, and the Ray cluster has none")

    def on_node(name: str, cores: int, gpus: int) -> Iterable[Site]:
        if on_gpus and not settings.workers:
            return [Site(name, cores // max(1, gpus), 1)] * gpus
        each = settings.workers or 1
        return [Site(name, each, int(on_gpus))] * min(cores // each, gpus if on_gpus else cores)

    in_turn: Iterator[Site] = chain(*zip_longest(*(on_node(n, *s) for n, s in sizes.items())))
    if found := [place for place in in_turn if place]:
        return found
    kind = "node with a GPU" if on_gpus else "node"
    raise UsageError(f"no {kind} of the Ray cluster has {settings.workers or 1} core(s)")


class _Actor:
    """A `Remote`."""

    def __init__(self, place: Site) -> None:
        import ray
        from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

        options = ray.remote(Servant).options(
            num_cpus=place.cores,
            num_gpus=place.gpus,
            max_concurrency=SHARES_AT_ONCE,
            # Soft, so that one whose node has died may start on another.
            scheduling_strategy=NodeAffinitySchedulingStrategy(place.node, soft=True),
        )
        self.actor: Any = options.remote("cuda" if place.gpus else "cpu", max(1, place.cores))

    def start(self) -> None:
        _get(self.actor.start.remote())

    def analyse(self, name: str, share: Share, work: bytes | None) -> Outcome | None:
        # Resume compares with the files as this node sees them, and others may have copies.
        stamps = file_stamps(share.recordings)
        if outcome := _get(self.actor.analyse.remote(name, share, work)):
            outcome.stamps = stamps
        return outcome

    def kill(self) -> None:
        import ray

        if ray.is_initialized():
            ray.kill(self.actor)

    release = kill


def _get(promise: Any) -> Any:
    import ray
    from ray import exceptions

    try:
        return ray.get(promise)
    except exceptions.RayTaskError as error:
        raise error.cause if isinstance(error.cause, GpuprofError) else error from None
    except exceptions.RayError as error:
        raise WorkerLostError(first_line(error)) from None
