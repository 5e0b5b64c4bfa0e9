"""Compiles a kernel's one source for the CPU or CUDA, and runs it on torch's tensors.

A kernel is a factory that binds compile-time constants and returns the code for one item::

    @kernel(registers=2)
    def scale_rows(scratch: Scratch, width: int) -> Body:
        def body(row: Value, values: Array, gains: Array, scaled: Array) -> None:
            for column in range(width):
                scaled[row, column] = values[row, column] * gains[row]

        return body

    scale_rows.launch(len(values), values, gains, scaled, width=40)

Only this file knows the targets.
"""

import ctypes
import logging
import threading
import warnings
from collections.abc import Callable
from contextlib import suppress
from contextvars import ContextVar
from dataclasses import dataclass
from functools import cache, partial
from importlib import metadata
from typing import Any

import numba
import numpy as np
import torch
from llvmlite import binding
from numba.extending import register_jitable
from torch import Tensor

from gpuprof.kernels import simd
from gpuprof.kernels.lanes import Body
from gpuprof.kernels.threads import spread
from gpuprof.source import code_version, digest

logger = logging.getLogger(__name__)

# Not `nnan` or `ninf`: they would remove tests for NaN on the CPU and keep them on CUDA.
FAST_MATH = {"contract", "nsz", "reassoc"}
CUDA_BLOCK_THREADS = 64
TASKS_PER_THREAD = 4
CUDA_12_COMPILER = "nvidia-cuda-nvcc-cu12", "nvidia/cuda_nvcc/nvvm/lib64/libnvvm.so"

device_function = register_jitable(fastmath=FAST_MATH, error_model="numpy", forceinline=True)
"""Marks a helper that kernels call."""

before_launch: ContextVar[Callable[..., None] | None] = ContextVar("before_launch", default=None)
"""Is shown each launch: the kernel, the count, the arguments and the constants."""

_compiling = threading.Lock()


@dataclass(eq=False)
class Kernel:
    """One operation over independent items.

    Attributes:
        factory: takes `scratch` and the constants, and returns the body.
        registers: SIMD registers that each float32 value fills on the CPU; more of them hide
            the latency of a recurrence. With 0 the CPU runs one item at a time, and the body may
            branch on its data.
        crowded: whether its values need 32 registers. With the 16 of AVX2 it gets half the lanes.
        grain: fewest items worth a CPU thread of their own.
        cpu_only: whether its callers give a GPU another way.
    """

    factory: Callable[..., Body]
    registers: int = 0
    grain: int = 512
    crowded: bool = False
    cpu_only: bool = False

    def __post_init__(self) -> None:
        self.name = self.factory.__name__
        # Read now: by the first launch, an upgrade may have replaced the file.
        self._source = code_version(self.factory.__module__)
        self._compiled: dict[tuple[Any, ...], Any] = {}

    def launch(self, count: int, *arguments: Any, **constants: Any) -> None:
        """Runs items 0 to `count` - 1 where the tensors are, on torch's current stream.

        Args:
            arguments: contiguous tensors on one device, and numbers. A Python float arrives as
                float64; pass `np.float32` to stay in single precision.
            constants: for the factory. Each combination compiles once and is kept on disk.
        """
        tensors = [argument for argument in arguments if isinstance(argument, Tensor)]
        device = tensors[0].device
        if not all(tensor.device == device and tensor.is_contiguous() for tensor in tensors):
            raise ValueError(f"{self.name} takes contiguous tensors on one device")
        if count:
            if show := before_launch.get():
                show(self, count, arguments, constants)
            run = self._run_on_cuda if device.type == "cuda" else self._run_on_cpu
            run(device, count, arguments, constants)

    @staticmethod
    def variant(arguments: Any, constants: dict[str, Any]) -> tuple[Any, ...]:
        """Launches of one variant share their compiled code."""
        kinds = tuple((a.dtype, a.ndim) if isinstance(a, Tensor) else type(a) for a in arguments)
        return kinds, *sorted(constants.items())

    def _once(self, build: Callable[..., Any], arguments: Any, constants: dict[str, Any]) -> Any:
        key = (build.__name__, *self.variant(arguments, constants))
        if key not in self._compiled:
            with _compiling:
                if key not in self._compiled:
                    # Numba's own cache misses edits in other files, and mixes up the variants
                    # of one function that two processes store at once: give each its own name.
                    name = f"{self.name}_{digest(key, self._source)[:16]}"
                    self._compiled[key] = build(name, arguments, constants)
        return self._compiled[key]

    @property
    def cpu_lanes(self) -> int:
        lanes = _register_lanes()
        return max(1, self.registers * (4 if self.crowded and lanes == 8 else lanes))

    def _build_for_cpu(self, name: str, arguments: Any, constants: dict[str, Any]) -> Any:
        width = self.cpu_lanes
        body = device_function(self.factory(simd.stack_scratch(width), **constants))
        run = _entry_point(_cpu_loop, name, body=body, items=simd.items(width), width=width)
        jit = partial(numba.njit, run, nogil=True, error_model="numpy", fastmath=FAST_MATH)
        signature = (numba.intp, numba.intp, numba.typeof(_as_arrays(arguments)))
        with numba.core.event.install_listener("numba:compile", _Announcer()):
            return _compile(jit, signature)

    def _run_on_cpu(self, _: torch.device, count: int, arguments: Any, constants: Any) -> None:
        run, arrays = self._once(self._build_for_cpu, arguments, constants), _as_arrays(arguments)
        size = max(self.grain, count // (TASKS_PER_THREAD * torch.get_num_threads()))
        size += -size % self.cpu_lanes
        spread(lambda first: run(first, min(first + size, count), arrays), range(0, count, size))

    def cuda_source(self, name: str, arity: int, constants: dict[str, Any]) -> Any:
        """The Python function that CUDA compiles: `(count, *arguments)`, one item a thread."""
        cuda = numba_cuda()
        simulated = numba.config.ENABLE_CUDASIM  # type: ignore[attr-defined]
        # Inlined before typing, since a local array's size must be a literal.
        local = cuda.jit(device=True, inline="always")(lambda n, dtype: cuda.local.array(n, dtype))
        body = self.factory(np.empty if simulated else local, **constants)
        # A CUDA kernel cannot take *arguments.
        names = ", ".join(f"argument{index}" for index in range(arity))
        scope = {"cuda": cuda, "body": body if simulated else cuda.jit(device=True)(body)}
        scope["__name__"] = __name__
        source = (
            f"def {name}(count, {names}):\n"
            f"    item = cuda.grid(1)\n"
            f"    if item < count:\n"
            f"        body(item, {names})\n"
        )
        exec(compile(source, __file__, "exec"), scope)
        return scope[name]

    def _build_for_cuda(self, name: str, arguments: Any, constants: dict[str, Any]) -> Any:
        """Compiles and links for the current GPU."""
        cuda = numba_cuda()
        warnings.filterwarnings("ignore", message=".*Grid size")  # A short clip is no fault.
        alike = (
            torch.empty([1] * a.ndim, dtype=a.dtype).numpy() if isinstance(a, Tensor) else a
            for a in arguments
        )
        jit = partial(cuda.jit, self.cuda_source(name, len(arguments), constants))
        return _compile(jit, tuple(map(numba.typeof, (1, *alike))))

    def _run_on_cuda(
        self, device: torch.device, count: int, arguments: Any, constants: Any
    ) -> None:
        cuda = numba_cuda()
        with torch.cuda.device(device), cuda.gpus[device.index]:
            run = self._once(self._build_for_cuda, arguments, constants)
            stream = cuda.external_stream(torch.cuda.current_stream().cuda_stream)
            arrays = [
                cuda.as_cuda_array(a.detach(), sync=False) if isinstance(a, Tensor) else a
                for a in arguments
            ]
            run[-(-count // CUDA_BLOCK_THREADS), CUDA_BLOCK_THREADS, stream](count, *arrays)


def kernel(**options: Any) -> Callable[[Callable[..., Body]], Kernel]:
    """Makes a `Kernel` of a factory."""
    return lambda factory: Kernel(factory, **options)


@cache
def numba_cuda() -> Any:
    """`numba.cuda`, with the compiler that the linker of torch's CUDA understands."""
    if (torch.version.cuda or "").startswith("12."):
        # That of CUDA 13 is installed too, and would be found first. One that is loaded wins.
        package, library = CUDA_12_COMPILER
        with suppress(metadata.PackageNotFoundError):
            ctypes.CDLL(str(metadata.distribution(package).locate_file(library)))
    from numba import cuda

    return cuda


def _compile(jit: Callable[..., Any], signature: tuple[Any, ...]) -> Any:
    """Through the cache on disk, unless that is read-only or full."""
    try:
        compiled = jit(cache=True)
    except RuntimeError:  # Numba found no folder to write to.
        pass
    else:
        with suppress(OSError):
            compiled.compile(signature)
            return compiled
    _announce_no_cache()
    compiled = jit(cache=False)
    compiled.compile(signature)
    return compiled


def _cpu_loop(first: int, stop: int, arguments: tuple[Any, ...]) -> None:
    for start in range(first, stop, width):  # type: ignore[name-defined]  # noqa: F821
        body(items(start, stop - 1), *arguments)  # type: ignore[name-defined]  # noqa: F821


def _entry_point(template: Any, name: str, **names: Any) -> Any:
    """A copy of `template` with `names` as its globals, which Numba caches without pickling."""
    function = type(template)(template.__code__, {"__name__": __name__, **names}, name)
    function.__qualname__ = name
    return function


def _as_arrays(arguments: tuple[Any, ...]) -> tuple[Any, ...]:
    return tuple(a.detach().numpy() if isinstance(a, Tensor) else a for a in arguments)


@cache
def _register_lanes() -> int:
    """Float32 values in one SIMD register of this processor."""
    features = binding.get_host_cpu_features()
    return 16 if features.get("avx512f") else 8 if features.get("avx") else 4


class _Announcer(numba.core.event.Listener):
    """Explains the wait when a kernel is not yet in the cache."""

    def on_start(self, event: Any) -> None:
        _announce_compilation()

    def on_end(self, event: Any) -> None:
        pass


@cache
def _announce_compilation() -> None:
    logger.info("Compiling kernels for this machine.")


@cache
def _announce_no_cache() -> None:
    logger.warning(
        "Compiled kernels cannot be stored, so each run compiles them again. "
        "Set NUMBA_CACHE_DIR to a folder that can be written."
    )
