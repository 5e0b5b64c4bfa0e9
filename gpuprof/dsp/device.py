"""Crossing between host and device, and working through frames in blocks that fit a cache."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache, lru_cache, wraps
from typing import Any

import numpy as np
import torch
from torch import Tensor

from gpuprof.kernels.threads import spread

CPU = torch.device("cpu")

CPU_BLOCK_VALUES = 1 << 19
CUDA_BLOCK_VALUES = 1 << 27
CARD_BYTES_PER_BLOCK_VALUE = 256
"""A smaller card gets smaller blocks, so that temporaries take a like share of it."""
BLOCK_STEP = 32
"""Blocks of many rows are a multiple of this, which fills a kernel's lanes."""


def is_gpu(device: torch.device) -> bool:
    """False also for the CUDA device of a trace with fake tensors, which has no card behind it."""
    return device.type == "cuda" and torch.cuda.is_available()


def to_device(values: np.ndarray, device: torch.device) -> Tensor:
    """Uploads without making the host wait for the device."""
    tensor = torch.from_numpy(np.ascontiguousarray(values))
    if is_gpu(device):
        tensor = tensor.pin_memory()
    return tensor.to(device, non_blocking=True)


def to_host(values: Tensor) -> np.ndarray:
    """The one place where analysis waits for the device. Call it rarely."""
    return _read_back(values)


def _read_back(values: Tensor) -> np.ndarray:
    return values.cpu().numpy()


def constant(build: Callable[..., Any]) -> Callable[..., Tensor]:
    """Turns `build(*settings)` into `(device, *settings)`, kept on each device once built.

    Floating-point values arrive as float32 unless `dtype=` says otherwise.
    """
    on_host = lru_cache(maxsize=64)(build)

    @wraps(build)
    @lru_cache(maxsize=64)
    def on_device(device: torch.device, *settings: Any, dtype: Any = torch.float32) -> Tensor:
        with torch.inference_mode(False):
            values = torch.as_tensor(on_host(*settings))
            values = (values.to(dtype) if values.is_floating_point() else values).contiguous()
            return values.to(device)  # Blocking and last, since other streams will read it.

    return on_device


@contextmanager
def lasting_weights(device: torch.device) -> Iterator[None]:
    """What is built inside outlasts inference mode, and any stream of the device may read it."""
    with torch.inference_mode(False):
        yield
    if is_gpu(device):
        torch.cuda.synchronize(device)


@cache
def block_values(device: torch.device) -> int:
    """The most values in one temporary."""
    if not is_gpu(device):
        return CUDA_BLOCK_VALUES if device.type != "cpu" else CPU_BLOCK_VALUES
    fitting = torch.cuda.get_device_properties(device).total_memory // CARD_BYTES_PER_BLOCK_VALUE
    return min(CUDA_BLOCK_VALUES, 1 << fitting.bit_length() - 1)


def map_blocks(compute: Callable[[slice], Tensor], count: int, width: int, like: Tensor) -> Tensor:
    """Concatenates `compute(block)` over `count` rows, so that no temporary outgrows a block.

    Args:
        width: values per row in the largest temporary of `compute`.
        like: any tensor on the device.
    """
    size = max(1, block_values(like.device) // width)
    size -= size % BLOCK_STEP if size > BLOCK_STEP else 0
    first = compute(slice(0, min(size, count)))
    if count <= size:
        return first
    result = first.new_empty((count, *first.shape[1:]))
    result[:size] = first

    def fill(start: int) -> None:
        block = slice(start, min(start + size, count))
        result[block] = compute(block)

    spread(fill, range(size, count, size), here=like.is_cuda)
    return result
