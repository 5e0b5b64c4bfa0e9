"""Launches recorded on the CPU, to repeat on the same inputs elsewhere."""

from collections.abc import Callable
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode

from gpuprof.kernels.launcher import Kernel, before_launch
from gpuprof.kernels.threads import torch_threads

UNINITIALISED = (torch.empty, torch.empty_like, Tensor.new_empty)


class Launch(NamedTuple):
    """With its arguments as they were before it ran."""

    kernel: Kernel
    items: int
    arguments: tuple[Any, ...]
    constants: dict[str, Any]

    def replay(self, device: torch.device) -> list[Tensor]:
        """Its tensors after it has run on the device, back on the host."""
        arguments = _copies(self.arguments, device)
        self.kernel.launch(self.items, *arguments, **self.constants)
        return [argument.cpu() for argument in arguments if isinstance(argument, Tensor)]


def record(call: Callable[[], object]) -> list[Launch]:
    """The largest launch of each variant of each GPU kernel that a call makes on the CPU."""
    launches: dict[object, Launch] = {}

    def note(kernel: Kernel, items: int, arguments: Any, constants: dict[str, Any]) -> None:
        key = kernel.name, kernel.variant(arguments, constants)
        if not kernel.cpu_only and (key not in launches or items > launches[key].items):
            launches[key] = Launch(kernel, items, _copies(arguments, "cpu"), constants)

    token = before_launch.set(note)
    try:
        with torch_threads(1), _Zeroed():  # Other threads would not be heard.
            call()
    finally:
        before_launch.reset(token)
    return [*launches.values()]


class _Zeroed(TorchFunctionMode):
    """Reused memory may hold a kernel's results already, and then hide that it wrote none."""

    def __torch_function__(self, call: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        result = call(*args, **kwargs or {})
        return result.zero_() if call in UNINITIALISED else result


def _copies(arguments: tuple[Any, ...], device: torch.device | str) -> tuple[Any, ...]:
    return tuple(a.to(device, copy=True) if isinstance(a, Tensor) else a for a in arguments)
