"""What a few frames, spread over the speech of each recording, say about its kind of sound."""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from gpuprof.dsp.batch import Batch
from gpuprof.dsp.device import constant
from gpuprof.dsp.mel import mel_power
from gpuprof.dsp.rough_pitch import frame_pitch, usual_pitch
from gpuprof.dsp.spectrum import Analyser
from gpuprof.dsp.speech import gain, speech_frames
from gpuprof.units import SAMPLE_RATE, Hertz, Samples

PROBES = 24
WINDOW: Samples = 1024
BIN: Hertz = SAMPLE_RATE / WINDOW
POWER = Analyser(WINDOW, np.hanning(WINDOW), centred=True)
TINY = 1e-12

LINES = 2
"""A telephone's dial and key tones have two."""
LINE_RADIUS = 3
LOUD_SHARE = 0.03
HARMONIC_BINS = 192
"""Up to 3 kHz."""
ENVELOPE_BINS = 33
SMOOTHED_FRAMES = (-4, -2, 0, 2, 4)
COARSE_BANDS = 10
SHAPE_RANGE = 1e-4
TELEPHONE_BAND: tuple[Hertz, Hertz] = (300.0, 3400.0)
UPPER_BAND: tuple[Hertz, Hertz] = (4500.0, 7500.0)


class Character(NamedTuple):
    """One value for each recording, meaningless where it has no speech.

    Attributes:
        beyond_lines: dB of the power outside the two strongest spectral lines, in a loud frame.
        periodicity: of what lies outside them, at a pitch that lasts; under 1 for noise.
        variation: dB by which the shape of the spectrum changes over time.
        upper_band: dB of the power above the telephone band against that within it.
        pitch: Hz, roughly; NaN where there is none.
    """

    beyond_lines: Tensor
    periodicity: Tensor
    variation: Tensor
    upper_band: Tensor
    pitch: Tensor


@constant
def _envelope() -> np.ndarray:
    """A moving average over bins, as a matrix."""
    bins = np.arange(HARMONIC_BINS)
    near = np.abs(bins[:, None] - bins) <= ENVELOPE_BINS // 2
    return near / near.sum(0)


@constant
def _combs() -> np.ndarray:
    """A cosine over the bins for each period from 65 to 400 Hz. Higher voices fit a multiple."""
    periods = np.arange(1 / 400, 1 / 65, 1 / 12_000)
    return np.cos(2 * np.pi * BIN * np.arange(HARMONIC_BINS)[:, None] * periods)


def _decibels(ratio: Tensor) -> Tensor:
    return 10 * ratio.clamp(min=TINY).log10()


def _band(power: Tensor, edges: tuple[Hertz, Hertz]) -> Tensor:
    return power[:, int(edges[0] / BIN) : int(edges[1] / BIN)].sum(1)


def _rows(batch: Batch) -> Tensor:
    """The frames to probe, shape (recordings, PROBES)."""
    layout, rows = speech_frames(batch)
    steps = 2 * torch.arange(PROBES, device=batch.device) + 1
    ranks = layout.offsets[:-1, None] + layout.counts[:, None] * steps // (2 * PROBES)
    return torch.cat([rows, rows.new_zeros(1)])[ranks]


def _spectral_measures(windows: Tensor) -> Tensor:
    """Each window's power in two bands and in all, share beyond the lines, pitch and fits."""
    device = windows.device
    power = POWER(windows)
    pitch = frame_pitch(power)
    bands = [_band(power, TELEPHONE_BAND), _band(power, UPPER_BAND)]
    total, kept = power.sum(1) + TINY, torch.ones_like(power)
    around = torch.arange(-LINE_RADIUS, LINE_RADIUS + 1, device=device)
    for _ in range(LINES):
        line = (power * kept).max(1, keepdim=True).indices + around
        kept.scatter_(1, line.clamp_(0, WINDOW // 2), 0.0)
    rest = power.mul_(kept)
    # Magnitudes less their local mean, so that neither tilt nor one peak passes for a comb.
    magnitude, kept = rest[:, :HARMONIC_BINS].sqrt(), kept[:, :HARMONIC_BINS]
    envelope = magnitude @ _envelope(device) / (kept @ _envelope(device))
    ripple = (magnitude - envelope) * kept / (envelope + TINY).sqrt_()
    scale = envelope.sum(1) + total.sqrt()  # The second term keeps an empty band from counting.
    fits = ripple @ _combs(device) / scale.sqrt_()[:, None]
    return torch.cat([torch.stack([*bands, total, rest.sum(1) / total, pitch], 1), fits], 1)


def _variation(batch: Batch, rows: Tensor) -> Tensor:
    near = [batch.frames.shifted(steps, rows.flatten()) for steps in SMOOTHED_FRAMES]
    bands = mel_power(batch)[torch.stack(near)].sum(0).view(*rows.shape, COARSE_BANDS, -1).sum(-1)
    level = _decibels((bands / bands.amax(-1, keepdim=True)).nan_to_num_(1.0) + SHAPE_RANGE)
    shape = level - level.mean(-1, keepdim=True)
    distance = (shape - _ranked(shape, 0.5)[:, None]).square_().mean(-1).sqrt_()
    return _ranked(distance, 0.8)


def _ranked(values: Tensor, fraction: float) -> Tensor:
    """A quantile over the probes."""
    return values.sort(1).values[:, int(fraction * PROBES)]


def character(batch: Batch) -> Character:
    """The batch must have a frame."""
    rows = _rows(batch)
    gains = gain(batch)[:, None].expand(-1, PROBES).reshape(-1, 1)
    measures = batch.map_windows(
        lambda windows, block: _spectral_measures(windows.mul_(gains[block])),
        WINDOW,
        batch.centres[rows.flatten()],
    ).view(len(batch), PROBES, -1)
    mean, total, share = measures.mean(1), measures[..., 2], measures[..., 3]
    # At least a quarter of the probes count as loud, or one thump would speak for them all.
    loud = total >= torch.minimum(LOUD_SHARE * total.amax(1), _ranked(total, 0.75))[:, None]
    middle = loud.sum(1, keepdim=True) // 2
    usual_share = torch.where(loud, share, 1.0).sort(1).values.gather(1, middle)[:, 0]
    return Character(
        beyond_lines=_decibels(usual_share),
        periodicity=mean[:, 5:].amax(1),
        variation=_variation(batch, rows),
        upper_band=_decibels(mean[:, 1] / (mean[:, 0] + TINY)),
        pitch=usual_pitch(measures[..., 4]),
    )
