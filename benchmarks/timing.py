"""Repeated timings with their spread, and the hardware that they were taken on."""

import os
import platform
import re
import statistics
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path
from typing import Any

import torch
from rich import box

from gpuprof import __version__
from gpuprof.output import terminal
from gpuprof.units import Seconds

LEAST_RUNS, MOST_RUNS = 3, 25


@dataclass(frozen=True)
class Rate:
    """Work done in a second, by default seconds of audio: the median run, and the extremes."""

    median: float
    lowest: float
    highest: float

    @classmethod
    def of(cls, work: float, runs: Sequence[Seconds]) -> "Rate":
        return cls(work / statistics.median(runs), work / max(runs), work / min(runs))

    @property
    def spread(self) -> float:
        """Half the range of the runs, relative to the median."""
        return (self.highest - self.lowest) / 2 / self.median

    def __str__(self) -> str:
        digits = 0 if self.median >= 20 else 1
        return f"{self.median:,.{digits}f} ±{self.spread:.0%}"


def seconds(call: Callable[[], object], device: torch.device | None = None) -> Seconds:
    """Wall-clock time, until the device has finished too."""
    started = time.perf_counter()
    call()
    if device is not None and device.type == "cuda":
        torch.cuda.synchronize(device)
    return time.perf_counter() - started


def rate(
    call: Callable[[], object],
    work: float,
    device: torch.device | None = None,
    budget: Seconds = 0.5,
) -> Rate:
    """After one run that does not count, at least three, and more while the budget lasts."""
    seconds(call, device)
    runs: list[Seconds] = []
    while len(runs) < LEAST_RUNS or (sum(runs) < budget and len(runs) < MOST_RUNS):
        runs.append(seconds(call, device))
    return Rate.of(work, runs)


def cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def hardware() -> dict[str, Any]:
    listing = Path("/proc/cpuinfo")
    named = re.search(r"model name\s*: (.*)", listing.read_text()) if listing.exists() else None
    return {
        "cpu": named[1] if named else platform.processor(),
        "simd": torch.backends.cpu.get_cpu_capability(),
        "cores": cores(),
        "gpus": [torch.cuda.get_device_name(n) for n in range(torch.cuda.device_count())],
        "python": platform.python_version(),
        "gpuprof": __version__,
        **{package: version(package) for package in ("torch", "numba", "numpy")},
    }


def print_table(header: Sequence[str], rows: Sequence[Sequence[object]]) -> None:
    """Aligned Markdown."""
    terminal.print_table(header, rows, box.MARKDOWN)
    print()
