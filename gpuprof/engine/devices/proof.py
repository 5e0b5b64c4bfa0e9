"""A GPU must give the CPU's values for a short clip before it is used."""

import json
import logging
import sys
from collections.abc import Sequence
from contextlib import suppress
from importlib import metadata
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from gpuprof.audio.transfer import waveforms
from gpuprof.audio.waveform import Decoded
from gpuprof.conf.run import RunSettings
from gpuprof.conf.schema import FeatureSettings
from gpuprof.dsp.batch import Batch
from gpuprof.dsp.device import CPU, to_host
from gpuprof.dsp.precision import full_precision
from gpuprof.dsp.silero import speech_probability
from gpuprof.engine.analysis import Analysis
from gpuprof.engine.cache_store import cache_home
from gpuprof.engine.devices.memory import is_out_of_memory
from gpuprof.engine.fingerprint import fingerprint
from gpuprof.errors import first_line
from gpuprof.features.extractor import Extractor
from gpuprof.files import atomic
from gpuprof.kernels.cards import driver_cuda
from gpuprof.kernels.replay import record
from gpuprof.source import digest

logger = logging.getLogger(__name__)

STREAMS = ("formants", "harmonics", "egemaps", "functionals", "voice", "phonetics")
"""Between them they launch every kernel."""
DETECTOR = "speech detector"
PACKAGES = ("torch", "numba", "numba-cuda", "numpy", "nvidia-nvvm", "nvidia-cuda-nvcc-cu12")
DRIVER_RELEASE = Path("/proc/driver/nvidia/version")
CLIP_RATE = 24_000
TOLERANCES = 1e-2, 1e-4
"""Relative, and absolute."""
LEAST_AGREEMENT = 0.75
"""Of a kernel's or stream's values. Rounding may tip a frame's decision, and some with it."""


def disproof(device: torch.device) -> str | None:
    """Why the GPU's results cannot be trusted, with the remedy; None if they can.

    The verdict of a comparison is kept for this card, driver and code. A failure to run is not,
    since its cause may pass.
    """
    card = torch.cuda.get_device_properties(device)
    analysis = Analysis(Extractor(FeatureSettings(), STREAMS), RunSettings())
    key = digest(card.name, str(card.uuid), _versions(), fingerprint(analysis))
    file = cache_home() / "gpus" / f"{key}.json"
    try:
        wrong = json.loads(file.read_bytes())["wrong"]
    except (OSError, ValueError, LookupError, TypeError):
        logger.info("Comparing %s (%s) with the CPU, this once.", device, card.name)
        try:
            with torch.cuda.device(device):  # Or pinning memory would open the first GPU too.
                shares = compare(analysis, device)
        except Exception as error:  # Compiler, linker and driver each have errors of their own.
            return f"the {card.name} cannot run a short clip ({_cause(error)}): {_remedy(error)}"
        wrong = [name for name, share in shares.items() if share < LEAST_AGREEMENT]
        with suppress(OSError):
            file.parent.mkdir(parents=True, exist_ok=True)
            with atomic(file) as stored:
                stored.write(json.dumps({"card": card.name, "wrong": wrong}).encode())
    if not wrong:
        return None
    return (
        f"the {card.name} disagrees with the CPU on a short clip ({', '.join(wrong)}): use "
        f"another card or driver. To compare again, delete {file}"
    )


def compare(analysis: Analysis, device: torch.device) -> dict[str, float]:
    """The share of values that are the CPU's: for each stream, and for each kernel on its own."""
    clips = [_clip()]
    shares = agreement(analysis, clips, device)
    shares[DETECTOR] = float(_same(_heard(clips, device), _heard(clips, CPU)).mean())
    # A kernel may decide too few of a stream's values to show in them.
    for launch in record(lambda: analysis.analyse(waveforms(clips, CPU), CPU)):
        name, tensors = launch.kernel.name, filter(torch.is_tensor, launch.arguments)
        for before, found, expected in zip(
            tensors, launch.replay(device), launch.replay(CPU), strict=True
        ):
            written = ~(_same(before, found) & _same(before, expected))
            if written.any():
                share = float(_same(found, expected)[written].mean())
                shares[name] = min(share, shares.get(name, 1))
    return shares


@full_precision()
def _heard(clips: Sequence[Decoded], device: torch.device) -> Tensor:
    given = [waveform for waveform in waveforms(clips, device) if waveform is not None]
    return speech_probability(Batch(given, device))[1].logit(1e-6)


def _same(found: Tensor, expected: Tensor) -> np.ndarray:
    return np.isclose(to_host(found), to_host(expected), *TOLERANCES, equal_nan=True)


def agreement(
    analysis: Analysis, clips: Sequence[Decoded], device: torch.device
) -> dict[str, float]:
    """The share of each stream's values that are the same on the device as on the CPU."""
    found, expected = (
        analysis.on(place).analyse(waveforms(clips, place), place).values for place in (device, CPU)
    )
    return {name: float(_same(found[name], expected[name]).mean()) for name in found}


def _clip() -> Decoded:
    """Played fast, so that it is converted and resampled on the way like a file."""
    from gpuprof.dsp.synthesis import Voice, utterance

    samples = (utterance(Voice(110), 4.5, seed=1, snr=35).samples * 32767).astype(np.int16)
    return Decoded(samples, CLIP_RATE, len(samples) / CLIP_RATE)


def _versions() -> list[object]:
    found: list[object] = [torch.version.cuda, driver_cuda()]
    with suppress(OSError):
        found.append(DRIVER_RELEASE.read_text())
    for package in PACKAGES:
        with suppress(metadata.PackageNotFoundError):
            found.append((package, metadata.version(package)))
    return found


def _cause(error: Exception) -> str:
    return f"{type(error).__name__}: {first_line(error)}"


def _remedy(error: Exception) -> str:
    if is_out_of_memory(error) or "busy or unavailable" in str(error):
        return "it is full or taken, so free it or choose another"
    if sys.version_info >= (3, 15):
        return "numba-cuda has no build for this Python, so install gpuprof under Python 3.14"
    if np.lib.NumpyVersion(np.__version__) >= "2.5.0":
        return "numba-cuda needs an older NumPy, so run pip install 'numpy<2.5'"
    if (torch.version.cuda or "").startswith("12."):
        return "beside a torch built for CUDA 12, install gpuprof's `cu12` extra"
    return "run `pip check`, and install gpuprof again if that finds a fault"
