"""How closely a device's results follow the CPU reference."""

import copy
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import torch

from gpuprof.audio.arrays import from_array
from gpuprof.conf.run import RunSettings
from gpuprof.conf.schema import FeatureSettings
from gpuprof.dsp import lpc
from gpuprof.dsp.batch import Batch
from gpuprof.dsp.device import CPU, to_host
from gpuprof.dsp.formants import formants
from gpuprof.dsp.pitch import pitch
from gpuprof.dsp.speech import speech
from gpuprof.engine.analysis import Analysis
from gpuprof.engine.devices import proof
from gpuprof.features.extractor import Extractor
from gpuprof.reference import kalluri
from gpuprof.units import SAMPLE_RATE

POLE_TOLERANCE_HZ = 0.1
TRACK_TOLERANCE_HZ = 1.0
ENCODER_TOLERANCE = 0.05
# The streams are logarithms, so these are relative errors.
STREAM_TOLERANCES = {"formants": 5e-3, "harmonics": 5e-3, "fstats": 1e-3}


@dataclass(frozen=True)
class Check:
    """`share` of the frames or values agree, and at least `required` must."""

    name: str
    share: float
    required: float

    @property
    def passed(self) -> bool:
        return self.share >= self.required


def _share(found: np.ndarray, expected: Sequence[np.ndarray], tolerance: float) -> float:
    """Of the rows that agree in every column."""
    close = np.isclose(found, np.concatenate(expected), rtol=0, atol=tolerance, equal_nan=True)
    return float(close.reshape(len(close), -1).all(1).mean())


def agreement(
    waveforms: Sequence[np.ndarray],
    expected: Sequence[kalluri.Analysis],
    extractor: Extractor,
    device: torch.device,
    kernels: str = "fused",
) -> list[Check]:
    """Compares every stage of the `kalluri` features with the reference's analyses."""
    settings = extractor.settings
    batch = Batch([torch.from_numpy(waveform) for waveform in waveforms], device, kernels)
    decisions = [analysis.speech for analysis in expected]
    frames = torch.from_numpy(np.flatnonzero(np.concatenate(decisions))).to(device)
    checks = [Check("speech frames", _share(to_host(speech(batch)), decisions, 0), 0.999)]

    for model in (settings.formants, settings.harmonics):
        length = round(model.window * SAMPLE_RATE)
        lags = lpc.autocorrelation(batch.samples, batch.centres[frames], length, model.order)
        found = lpc.pole_frequencies(lpc.roots(lpc.levinson(lags, kernels)[0], kernels))
        poles = [analysis.poles[model.order] for analysis in expected]
        share = _share(to_host(found)[:, : poles[0].shape[1]], poles, POLE_TOLERANCE_HZ)
        checks.append(
            Check(f"order-{model.order} poles within {POLE_TOLERANCE_HZ} Hz", share, 0.999)
        )

    for name, track in [
        ("f0", pitch(batch, settings.pitch)),
        ("formants", formants(batch, settings.formants)),
    ]:
        tracks = [getattr(analysis, name) for analysis in expected]
        share = _share(to_host(track[frames]), tracks, TRACK_TOLERANCE_HZ)
        checks.append(Check(f"{name} within {TRACK_TOLERANCE_HZ:g} Hz", share, 0.98))

    for name, values in copy.deepcopy(extractor).to(device)(batch).items():
        tolerance, streams = STREAM_TOLERANCES[name], [a.streams[name] for a in expected]
        share = _share(to_host(values).ravel(), streams, tolerance)
        checks.append(Check(f"{name} stream within {tolerance:g}", share, 0.99))
    return checks


def agreement_with_cpu(
    waveforms: Sequence[np.ndarray], extractor: Extractor, device: torch.device
) -> list[Check]:
    """For streams that have no reference: the same kernels, run on the CPU."""
    clips = [from_array(waveform, SAMPLE_RATE) for waveform in waveforms]
    shares = proof.agreement(Analysis(extractor, RunSettings()), clips, device)
    return [Check(f"{name} stream within 1% of the CPU's", s, 0.95) for name, s in shares.items()]


def encoder_agreement(
    waveforms: Sequence[np.ndarray], settings: FeatureSettings, device: torch.device
) -> Check:
    """The encoder as a run uses it, against float32 on the CPU."""
    exact = replace(settings, embedding=replace(settings.embedding, precision="float32"))
    tensors = [torch.from_numpy(waveform) for waveform in waveforms]
    found, expected = (
        to_host(Extractor(chosen, ["embedding"])(Batch(tensors, place))["embedding"])
        for chosen, place in ((settings, device), (exact, CPU))
    )
    close = np.abs(found - expected) <= ENCODER_TOLERANCE * expected.std(1, keepdims=True)
    return Check(f"encoder within {ENCODER_TOLERANCE} SD of float32", float(close.mean()), 0.99)
