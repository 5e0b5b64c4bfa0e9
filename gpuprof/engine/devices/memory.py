"""How much audio a device holds, and what to do when it turns out to hold less."""

import os
import re
import resource
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path

import torch

from gpuprof.dsp.device import is_gpu
from gpuprof.engine.analysis import Analysis
from gpuprof.units import Seconds

CPU_BATCH: Seconds = 120.0
CPU_ENCODER_BATCH: Seconds = 20.0
"""On a CPU an encoder is slow enough that a full batch would be seconds of work to lose."""
CUDA_BATCH: tuple[Seconds, Seconds] = (60.0, 3600.0)
STREAMS_PER_GPU = 2
"""While one stream computes, the other's batch is transferred."""
BATCH_BYTES_PER_SECOND = 700_000
"""The most that a batch of 48 kHz clips takes, besides the temporaries of a block."""
FREE_SHARE = 0.5
"""Of a GPU's free memory, for batches. The rest is for blocks, FFT plans and kernels' stacks."""
LONG_BYTES_PER_SECOND = 220_000
"""The most that one long recording takes on the host."""
LOADED_LATER_BYTES = 300 << 20
"""For libraries, kernels and an encoder, which load with the first batch."""

ALLOCATION_FAILURES = (
    *("out of memory", "OUT_OF_MEMORY", "ALLOC_FAILED", "allocate memory", "bad_alloc"),
    # What cuFFT, cuBLAS and oneDNN say when they get no memory for a plan or a handle.
    *("CUFFT_INTERNAL_ERROR", "CUBLAS_STATUS_NOT_INITIALIZED", "could not create a primitive"),
)
LIMITS = {resource.RLIMIT_DATA: "VmData", resource.RLIMIT_AS: "VmSize"}
CONTROL_GROUPS = Path("/sys/fs/cgroup")
OWN_PROCESS = Path("/proc/self")


def batch_seconds(analysis: Analysis, device: torch.device) -> Seconds:
    """The audio in one batch, unless a setting says."""
    if device.type == "cpu":
        encodes = any(getattr(part, "name", None) == "embedding" for part in analysis.modules())
        return CPU_ENCODER_BATCH if encodes else CPU_BATCH
    least, most = CUDA_BATCH
    if not is_gpu(device):
        return most
    free = FREE_SHARE * _gpu_room(device)
    return min(most, max(least, free / STREAMS_PER_GPU / BATCH_BYTES_PER_SECOND))


def room(device: torch.device) -> int:
    """Bytes that are free both on the host and on the device."""
    return min(host_room(), _gpu_room(device)) if is_gpu(device) else host_room()


def _gpu_room(device: torch.device) -> int:
    cached = torch.cuda.memory_reserved(device) - torch.cuda.memory_allocated(device)
    return torch.cuda.mem_get_info(device)[0] + cached


def longest_recording() -> Seconds:
    """A longer one may not fit, and trying would starve other rows or get the process killed."""
    return max(CPU_BATCH, (host_room() - LOADED_LATER_BYTES) / LONG_BYTES_PER_SECOND)


def host_room() -> int:
    """Bytes that this process may still take, within its machine, job, container and `ulimit`."""
    used: dict[str, int] = {}
    with suppress(OSError):
        sizes = re.findall(r"(\w+):\s+(\d+) kB", (OWN_PROCESS / "status").read_text())
        used = {name: 1024 * int(size) for name, size in sizes}
    physical = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    rooms = [min([physical, *_job_limits(CONTROL_GROUPS)]) - used.get("RssAnon", 0)]
    for kind, name in LIMITS.items():
        if (limit := resource.getrlimit(kind)[0]) != resource.RLIM_INFINITY:
            rooms.append(limit - used.get(name, 0))
    return min(rooms)


@cache
def _job_limits(root: Path) -> list[int]:
    """Of this process's control group and those above it, in either version of cgroups."""
    limits = []
    with suppress(OSError):
        listing = (OWN_PROCESS / "cgroup").read_text()
        for controller, name in re.findall(r"^\d+:(memory|):/(.*)", listing, re.MULTILINE):
            file = "memory.limit_in_bytes" if controller else "memory.max"
            for group in (Path(name), *Path(name).parents):
                with suppress(OSError, ValueError):
                    limits.append(int((root / controller / group / file).read_text()))
    return limits


def is_out_of_memory(error: BaseException) -> bool:
    """Goes by the message too, since each library has an error of its own."""
    if isinstance(error, MemoryError | torch.OutOfMemoryError):
        return True
    return any(words in str(error) for words in ALLOCATION_FAILURES)


def within_memory[Result](
    work: Callable[[slice], Result], items: slice, device: torch.device
) -> list[tuple[slice, Result | None]]:
    """Works on the items, by halves where memory runs out. One that fails alone gives None."""
    try:
        return [(items, work(items))]
    except Exception as error:
        if not is_out_of_memory(error):
            raise
    # Outside the handler, whose traceback holds the failed attempt's tensors.
    if is_gpu(device):
        torch.cuda.empty_cache()
    middle = (items.start + items.stop) // 2
    if middle == items.start:
        return [(items, None)]
    halves = slice(items.start, middle), slice(middle, items.stop)
    return [done for half in halves for done in within_memory(work, half, device)]
