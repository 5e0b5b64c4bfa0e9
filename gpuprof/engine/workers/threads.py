"""The threads that analyse, kept for the life of the process.

torch keeps freed GPU memory for the stream that used it, and cuBLAS a handle for each thread. New
threads and streams for each run would leave both behind.
"""

import os
import threading
from concurrent.futures import ThreadPoolExecutor

import torch

from gpuprof.dsp.device import is_gpu
from gpuprof.kernels.threads import keep_to_one_core, torch_threads

_pools: dict[tuple[int, torch.device, int], ThreadPoolExecutor] = {}


def lasting_threads(device: torch.device, count: int) -> ThreadPoolExecutor:
    """Each keeps to one core, and on a GPU has a stream of its own."""
    key = os.getpid(), device, count  # A forked process has none of its parent's.
    if key not in _pools:
        pool, started = ThreadPoolExecutor(count, "analysis"), threading.Barrier(count)

        def settle(_: int) -> None:
            started.wait()  # So that each call has a thread to itself.
            keep_to_one_core()
            if is_gpu(device):
                torch.cuda.set_device(device)
                torch.cuda.set_stream(torch.cuda.Stream(device))

        try:
            with torch_threads(1):
                list(pool.map(settle, range(count)))
        finally:
            started.abort()
        _pools.setdefault(key, pool)
    return _pools[key]
