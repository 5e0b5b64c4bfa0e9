"""Which devices a run uses."""

import logging
import os
from functools import cache

import torch

from gpuprof.dsp.device import CPU
from gpuprof.engine.devices.proof import disproof
from gpuprof.errors import UsageError
from gpuprof.kernels.cards import NO_GPU, card_obstacle, node_obstacle

logger = logging.getLogger(__name__)

_proven: set[torch.device] = set()
os.register_at_fork(after_in_child=_proven.clear)  # A forked process cannot use its parent's GPU.


def resolve_device(name: str) -> torch.device:
    """The one device meant by `auto`, `cpu`, `cuda` or `cuda:N`, or the first of `all`.

    A GPU has proved itself. Where none can, `auto` says why and takes the CPU.
    """
    if name == "cpu":
        return CPU
    device = named_gpus(name)[0]
    if name == "auto":
        return _automatic(device, os.getpid())
    if found := obstacle(device):
        raise UsageError(f"device={name} needs a CUDA GPU, but {found}. device=cpu needs none")
    return device


def resolve_devices(name: str) -> list[torch.device]:
    """As `resolve_device`, but for `all` every GPU. Several prove themselves where they work."""
    several = name == "all" and not node_obstacle() and torch.cuda.device_count() > 1
    return named_gpus(name) if several else [resolve_device(name)]


def named_gpus(name: str) -> list[torch.device]:
    """At least one, whether or not they exist and work."""
    if name == "all":
        return [torch.device("cuda", n) for n in range(max(1, torch.cuda.device_count()))]
    current = torch.cuda.current_device() if torch.cuda.is_initialized() else 0
    return [torch.device("cuda", int(name.partition(":")[2] or current))]


def obstacle(device: torch.device) -> str | None:
    """Why a GPU is not to be used, and the remedy."""
    if device in _proven:
        return None
    if found := node_obstacle():
        return found
    if device.index >= (count := torch.cuda.device_count()):
        return f"{device} does not exist: this node has cuda:0 to cuda:{count - 1}"
    if found := card_obstacle(device) or disproof(device):
        return found
    _proven.add(device)
    return None


@cache
def _automatic(device: torch.device, process: int) -> torch.device:
    """Chosen and announced once in each process."""
    if found := obstacle(device):
        level = logging.INFO if found == NO_GPU else logging.WARNING
        logger.log(level, "Using the CPU, since %s.", found)
        return CPU
    logger.info("Using %s (%s).", device, torch.cuda.get_device_name(device))
    return device
