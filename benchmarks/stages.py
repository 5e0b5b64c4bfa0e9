"""Throughput of each stage of analysis on one device, in seconds of audio a second."""

import copy
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np
import torch

from gpuprof.benchmarks.material import duration, filled
from gpuprof.benchmarks.timing import LEAST_RUNS, Rate, rate, seconds
from gpuprof.conf.run import RunSettings
from gpuprof.conf.schema import FeatureSettings
from gpuprof.conf.streams import HarmonicSettings
from gpuprof.dsp import lpc
from gpuprof.dsp.batch import Batch
from gpuprof.dsp.formants import formants
from gpuprof.dsp.mel import mel_power
from gpuprof.dsp.pitch import pitch
from gpuprof.dsp.speech import gain, speech_frames
from gpuprof.engine.analysis import Analysis
from gpuprof.engine.devices.memory import batch_seconds, is_out_of_memory
from gpuprof.features.extractor import Extractor
from gpuprof.hearing.quality import assess
from gpuprof.units import FRAME_RATE, SAMPLE_RATE, Seconds

STAGE_SECONDS = {"cpu": 120.0, "cuda": 3600.0}
BATCH_SECONDS = {"cpu": (5, 30, 120, 480), "cuda": (60, 600, 3600, 7200)}
EIGENVALUE_FRAMES = 128
"""The torch form of root finding takes about a millisecond a frame."""


def pack(clips: Sequence[np.ndarray], device: torch.device, kernels: str = "fused") -> Batch:
    return Batch([torch.from_numpy(clip) for clip in clips], device, kernels)


def stage_rates(
    clips: Sequence[np.ndarray], extractor: Extractor, device: torch.device
) -> dict[str, Rate]:
    """Tracks are shared, so each stage's figure leaves out the stages before it."""
    clips, settings = filled(clips, STAGE_SECONDS[device.type]), extractor.settings
    extractor, batch = copy.deepcopy(extractor).to(device), [pack(clips[:1], device)]
    stages: dict[str, Callable[[Batch], Any]] = {
        "packing and transfer": lambda _: batch.append(pack(clips, device)),
        "mel bands": mel_power,
        "speech detection": gain,
        "quality checks": assess,
    }
    if "formants" in extractor.streams:
        stages["pitch"] = lambda batch: pitch(batch, settings.pitch)
        stages["formant tracking"] = lambda batch: formants(batch, settings.formants)
    stages |= {f"{name} stream": stream for name, stream in extractor.streams.items()}
    runs = []
    for _ in range(1 + LEAST_RUNS):
        runs.append([seconds(partial(stage, batch[-1]), device) for stage in stages.values()])
        del batch[:-1]
    times = zip(stages, zip(*runs[1:], strict=True), strict=True)
    return {name: Rate.of(duration(clips), spent) for name, spent in times}


def kernel_rates(
    clips: Sequence[np.ndarray], settings: HarmonicSettings, device: torch.device
) -> dict[str, Rate]:
    """Both forms of Levinson-Durbin and root finding, as if every frame were speech."""
    batch = pack(filled(clips, STAGE_SECONDS[device.type]), device)
    centres, length = batch.centres[speech_frames(batch)[1]], round(settings.window * SAMPLE_RATE)
    lags = lpc.autocorrelation(batch.samples, centres, length, settings.order)
    coefficients = lpc.levinson(lags)[0]
    jobs = {
        "levinson, fused": (lpc.levinson, lags, "fused"),
        "levinson, torch": (lpc.levinson, lags, "torch"),
        "roots, fused": (lpc.roots, coefficients, "fused"),
        "roots, torch": (lpc.roots, coefficients[:EIGENVALUE_FRAMES], "torch"),
    }
    return {
        name: rate(partial(solve, rows, form), len(rows) / FRAME_RATE, device, budget=0.2)
        for name, (solve, rows, form) in jobs.items()
    }


def batch_rates(
    clips: Sequence[np.ndarray], extractor: Extractor, device: torch.device
) -> dict[Seconds, tuple[Rate, int | None]]:
    """For each size of batch: the whole extractor's rate, and on a GPU its peak bytes."""
    extractor, found = copy.deepcopy(extractor).to(device), {}
    for size in BATCH_SECONDS[device.type]:
        chosen, on_gpu = filled(clips, size), device.type == "cuda"
        if on_gpu:
            torch.cuda.reset_peak_memory_stats(device)
        try:
            speed = rate(partial(_extract, extractor, chosen, device), duration(chosen), device)
        except Exception as error:
            if not is_out_of_memory(error):
                raise
            break
        found[float(size)] = speed, torch.cuda.max_memory_allocated(device) if on_gpu else None
    return found


def encoder_rate(
    clips: Sequence[np.ndarray], settings: FeatureSettings, device: torch.device
) -> Rate:
    """On as much audio as a run's batch holds."""
    extractor = Extractor(settings, ["embedding"])
    chosen = filled(clips, batch_seconds(Analysis(extractor, RunSettings()), device))
    return rate(partial(_extract, extractor, chosen, device), duration(chosen), device)


def _extract(extractor: Extractor, clips: Sequence[np.ndarray], device: torch.device) -> None:
    extractor(pack(clips, device))
