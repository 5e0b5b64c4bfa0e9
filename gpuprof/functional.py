"""The engine's building blocks, on tensors with any leading axes and on the caller's device.

Nothing here records gradients. Waveforms are real, with time on the last axis; integers are
refused, since their scale is not known. They are resampled to 16 kHz, and frame k is then centred
(k + 1/2) hundredths of a second after the start, with silence beyond the ends.
"""

import math
from collections.abc import Callable

import torch
from torch import Tensor
from torch.nn.functional import pad

from gpuprof.audio.limits import MAX_RATE, MIN_RATE
from gpuprof.conf.streams import FormantSettings, HarmonicSettings, PitchSettings, require
from gpuprof.dsp import formants as _formants
from gpuprof.dsp import harmonics as _harmonics
from gpuprof.dsp import lpc as _lpc
from gpuprof.dsp import mfcc as _mfcc
from gpuprof.dsp import pitch as _pitch
from gpuprof.dsp import resample as _resample
from gpuprof.dsp.batch import Batch
from gpuprof.dsp.mel import BANDS, WINDOW, mel_power_of_rows
from gpuprof.dsp.polynomials import all_roots
from gpuprof.dsp.precision import full_precision
from gpuprof.dsp.speech import speech_frames
from gpuprof.features.ubm import expand, natural_parameters, posteriors
from gpuprof.units import HOP, SAMPLE_RATE, Hertz, Samples, Seconds

__all__ = [
    "autocorrelation",
    "formants",
    "frame",
    "gmm_statistics",
    "harmonics",
    "levinson_durbin",
    "log_mel",
    "lpc",
    "mfcc",
    "pitch",
    "resample",
    "roots",
]

POWER_FLOOR = 1e-10


def _exact[**Given, Result](function: Callable[Given, Result]) -> Callable[Given, Result]:
    return full_precision()(function)


def _rows(values: Tensor, name: str) -> Tensor:
    """With its leading axes as one."""
    if not (isinstance(values, Tensor) and values.is_floating_point() and values.ndim):
        kind = f"{values.dtype} of shape {(*values.shape,)}" if torch.is_tensor(values) else None
        require(False, f"{name} must be a tensor of floats, not {kind or type(values).__name__}")
    return values.detach().reshape(math.prod(values.shape[:-1]), values.shape[-1])


def _like(given: Tensor, rows: Tensor) -> Tensor:
    """With the leading axes of what was given."""
    return rows.reshape(given.shape[:-1] + rows.shape[1:])


def _at_16_khz(waveform: Tensor, sample_rate: int) -> Tensor:
    is_rate = float(sample_rate).is_integer() and MIN_RATE <= sample_rate <= MAX_RATE
    require(is_rate, f"sample_rate is {sample_rate}: use whole Hz from {MIN_RATE} to {MAX_RATE}")
    return _resample.resample(_rows(waveform, "waveform").float(), int(sample_rate))


@_exact
def resample(waveform: Tensor, sample_rate: int) -> Tensor:
    """To 16 kHz: flat to 7.6 kHz, and aliases 70 dB down there. Float32, shape (..., samples)."""
    return _like(waveform, _at_16_khz(waveform, sample_rate))


def frame(waveform: Tensor, length: Samples = WINDOW, hop: Samples = HOP) -> Tensor:
    """Windows on the engine's grid, at any rate: one for each whole hop, centred on it.

    Returns:
        shape (..., samples // hop, length). They overlap in memory, and have no taper.
    """
    require(min(length, hop) >= 1, f"length and hop are {length} and {hop}: use 1 or more")
    padded = pad(waveform, (length // 2, length + hop))[..., hop // 2 :]
    return padded.unfold(-1, length, hop)[..., : waveform.shape[-1] // hop, :]


def _by_frame(waveform: Tensor, sample_rate: int, track: Callable[[Batch], Tensor]) -> Tensor:
    rows = _at_16_khz(waveform, sample_rate)
    require(bool(rows.sum().isfinite()), "the waveform has samples that are NaN or infinite")
    count, frames = len(rows), rows.shape[1] // HOP
    # With no frame at all, silence tells the shape of one.
    found = track(Batch([*rows] if count * frames else [rows.new_zeros(HOP)], rows.device))
    return _like(waveform, found[: count * frames].unflatten(0, (count, frames)))


def _log_mel(waveform: Tensor, sample_rate: int) -> Tensor:
    power = mel_power_of_rows(_at_16_khz(waveform, sample_rate))
    return _like(waveform, power.add_(POWER_FLOOR).log_())


@_exact
def log_mel(waveform: Tensor, sample_rate: int = SAMPLE_RATE) -> Tensor:
    """Natural logarithms of the power in 40 mel bands from 20 to 7,600 Hz, at its own level.

    Windows are 25 ms Hamming ones, after a pre-emphasis of 0.97. Shape (..., frames, 40).
    """
    return _log_mel(waveform, sample_rate)


@_exact
def mfcc(waveform: Tensor, sample_rate: int = SAMPLE_RATE, cepstra: int = _mfcc.CEPSTRA) -> Tensor:
    """The orthonormal DCT-II of `log_mel`, from coefficient 0; shape (..., frames, cepstra)."""
    require(1 <= cepstra <= BANDS, f"cepstra is {cepstra}: use 1 to {BANDS}")
    return _mfcc.to_cepstra(_log_mel(waveform, sample_rate), cepstra)


@_exact
def autocorrelation(frames: Tensor, order: int) -> Tensor:
    """Lags 0 to `order` of each frame as it is: taper it first.

    Returns:
        float64, shape (..., order + 1): plain sums of products.
    """
    require(order >= 0, f"order is {order}: use 0 or more")
    return _like(frames, _lpc.row_autocorrelation(_rows(frames, "frames"), order))


@_exact
def levinson_durbin(lags: Tensor) -> tuple[Tensor, Tensor]:
    """The predictor of an autocorrelation of shape (..., order + 1).

    Returns:
        1, a1, ..., ap of A(z) = 1 + a1/z + ..., shape (..., order + 1); and the residual energy,
        shape (...). Both are float64. A silent frame gives A(z) = 1.
    """
    rows = _rows(lags, "lags").double()
    require(rows.shape[1] >= 1, "lags must begin with lag 0")
    coefficients, energy = _lpc.levinson(rows)
    silent = rows[:, 0] == 0
    coefficients = pad(coefficients.masked_fill_(silent[:, None], 0), (1, 0), value=1.0)
    return _like(lags, coefficients), _like(lags, energy.masked_fill_(silent, 0))


def lpc(frames: Tensor, order: int) -> Tensor:
    """Linear prediction of each frame as it is, by the autocorrelation method.

    Returns:
        shape (..., order + 1), with a leading 1. It is float64, since rounding the coefficients of
        a high order to float32 would move their poles by many Hz.
    """
    return levinson_durbin(autocorrelation(frames, order))[0]


@_exact
def roots(coefficients: Tensor) -> Tensor:
    """All roots of real polynomials, highest power first, as `lpc` and `np.roots` have them.

    Stable all-pole models up to order 128 take the fast way. Any other polynomial, and any whose
    roots fail a check, gets the eigenvalues of its companion matrix: as right as `np.roots`, and
    as slow. One with a leading 0, a NaN or an infinity gives NaN.

    Returns:
        complex128, shape (..., order), by ascending angle.
    """
    rows = _rows(coefficients, "coefficients").double()
    require(rows.shape[1] >= 1, "coefficients must begin with that of the highest power")
    return _like(coefficients, all_roots(rows[:, 1:] / rows[:, :1]))


@_exact
def pitch(
    waveform: Tensor,
    sample_rate: int = SAMPLE_RATE,
    floor: Hertz = PitchSettings.floor,
    ceiling: Hertz = PitchSettings.ceiling,
) -> Tensor:
    """F0 in Hz by PEFAC, and NaN where there is no voice; shape (..., frames)."""
    settings = PitchSettings(floor, ceiling)
    return _by_frame(waveform, sample_rate, lambda batch: _pitch.pitch(batch, settings))


@_exact
def formants(
    waveform: Tensor,
    sample_rate: int = SAMPLE_RATE,
    order: int = FormantSettings.order,
    window: Seconds = FormantSettings.window,
) -> Tensor:
    """F1 to F4 in Hz, tracked over time, and NaN outside speech; shape (..., frames, 4)."""
    settings = FormantSettings(order, window)
    return _by_frame(waveform, sample_rate, lambda batch: _formants.formants(batch, settings))


@_exact
def harmonics(
    waveform: Tensor,
    sample_rate: int = SAMPLE_RATE,
    order: int = HarmonicSettings.order,
    window: Seconds = HarmonicSettings.window,
    peaks: int = HarmonicSettings.peaks,
) -> tuple[Tensor, Tensor]:
    """The lowest peaks of a high-order all-pole model; NaN outside speech or where it has fewer.

    Returns:
        frequencies in Hz, and the model's amplitudes there with the speech at an RMS of 0.05. Each
        has shape (..., frames, peaks), with at most order // 2 peaks.
    """
    settings = HarmonicSettings(order, window, peaks)

    def track(batch: Batch) -> Tensor:
        found = _harmonics.harmonics(batch, settings)
        spread = found.new_full((batch.frames.total, *found.shape[1:]), torch.nan)
        return spread.index_copy_(0, speech_frames(batch)[1], found)

    frequencies, amplitudes = _by_frame(waveform, sample_rate, track).unbind(-2)
    return frequencies, amplitudes


@_exact
def gmm_statistics(
    features: Tensor, weights: Tensor, means: Tensor, variances: Tensor
) -> tuple[Tensor, Tensor]:
    """Posterior statistics under a mixture of Gaussians with diagonal covariances.

    Args:
        features: shape (..., frames, dimensions).
        weights: shape (components,); `means` and `variances` have (components, dimensions).

    Returns:
        each component's sum of posteriors, shape (..., components); and its sum of posterior times
        features, shape (..., components, dimensions).
    """
    _rows(features, "features")
    features, weights, means, variances = (
        t.detach() for t in (features, weights, means, variances)
    )
    shape = (len(weights), features.shape[-1])
    require(
        features.ndim >= 2 and weights.ndim == 1 and means.shape == variances.shape == shape,
        f"features need an axis of frames, and means and variances the shape {shape}",
    )
    # The likelihood squares the features, which loses precision far from the origin.
    centre = means.mean(0).to(features)
    model = (weights.to(features), means.to(features) - centre, variances.to(features))
    shares = posteriors(expand(features - centre), natural_parameters(*model))
    return shares.sum(-2), shares.mT @ features
