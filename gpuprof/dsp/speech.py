"""Speech detection after Tan and Lindberg: energy change weighted by a-posteriori SNR.

Every threshold is relative to the recording's own speech, so gain changes nothing. What lies
outside a recording counts as silence, so added silence changes nothing either.
"""

import numpy as np
import torch
from torch import Tensor

from gpuprof.dsp import statistics
from gpuprof.dsp.batch import Batch, frame_track, shared
from gpuprof.dsp.device import constant
from gpuprof.dsp.mel import band_centres, mel_power
from gpuprof.dsp.ragged import Ragged
from gpuprof.dsp.spectrum import emphasis_gain
from gpuprof.units import HOP, Decibels, Hertz

BAND: tuple[Hertz, Hertz] = (120.0, 6000.0)
SPEECH_RMS = 0.05
SILENCE: Decibels = -300.0

# Radii, in frames.
CLICK_RADIUS = 2
SYLLABLE_RADIUS = 25
NOISE_RADIUS = 50
CHANGE_RADIUS = 12
HANGOVER_RADIUS = 4

SYLLABLE_RISE: Decibels = 10.0
PEAK_PERCENTILE = 95
# Distances below the peak of the speech.
SURELY_SPEECH: Decibels = 8.0
WEAKEST_SPEECH: Decibels = 37.0
NOISE_RANGE: tuple[Decibels, Decibels] = (15.0, 45.0)
DEAD: Decibels = 70.0

LEAST_SNR: Decibels = 5.0
LARGEST_CHANGE: Decibels = 6.0
CHANGE_SHARE = 0.15
"""Of the weighted change in the loud frames."""


@constant
def _band_weights() -> np.ndarray:
    centres = band_centres()
    return ((centres >= BAND[0]) & (centres <= BAND[1])) / emphasis_gain(centres)


def _lowest(level: Tensor, frames: Ragged, radius: int) -> Tensor:
    return frames.around(level, radius, SILENCE, lambda near: near.amin(-1))


def _highest(level: Tensor, frames: Ragged, radius: int) -> Tensor:
    return frames.around(level, radius, SILENCE, lambda near: near.amax(-1))


def background(level: Tensor, frames: Ragged, radius: int) -> Tensor:
    """The level without its bumps of up to twice the radius. Steps stay where they are."""
    return _highest(_lowest(level, frames, radius), frames, radius)


@frame_track
def relative_level(batch: Batch) -> Tensor:
    """Each frame's level in dB against the peaks of its recording's syllables."""
    frames = batch.frames
    power = mel_power(batch) @ _band_weights(batch.device)
    level = power.clamp_(min=10 ** (SILENCE / 10)).log10_().mul_(10)
    lasting = background(level, frames, CLICK_RADIUS)
    loudest = statistics.maximum(lasting, frames)
    in_syllable = lasting > background(level, frames, SYLLABLE_RADIUS) + SYLLABLE_RISE
    in_syllable &= lasting > loudest[frames.owner] - NOISE_RANGE[1]
    syllables = torch.where(in_syllable, lasting, torch.nan)
    peak = statistics.percentiles(syllables, frames, [PEAK_PERCENTILE])[:, 0]
    # A sustained vowel has no syllables.
    peak = torch.where(peak.isnan(), loudest, peak).clamp(min=SILENCE + 2 * DEAD)
    return level - peak[frames.owner]


@frame_track
def speech(batch: Batch) -> Tensor:
    """Whether each frame is speech."""
    frames, level = batch.frames, relative_level(batch)
    noise = background(level, frames, NOISE_RADIUS).clamp(-NOISE_RANGE[1], -NOISE_RANGE[0])
    snr = (level - noise).clamp(min=0)
    floored = level.clamp(min=-NOISE_RANGE[1])
    change = (floored - floored[frames.shifted(-1)]).abs().clamp(max=LARGEST_CHANGE)
    activity = frames.around((change * snr).sqrt(), CHANGE_RADIUS, 0.0, lambda near: near.mean(-1))

    loud = level > -SURELY_SPEECH
    usual = statistics.mean(torch.where(loud, activity, torch.nan), frames)[frames.owner]
    margin = torch.minimum(snr - LEAST_SNR, level + WEAKEST_SPEECH)
    margin = _highest(background(margin, frames, CLICK_RADIUS), frames, HANGOVER_RADIUS)
    return ((activity > CHANGE_SHARE * usual) | loud) & (margin > 0) & (level > -DEAD)


@shared
def speech_frames(batch: Batch) -> tuple[Ragged, Tensor]:
    """The layout of the speech frames alone, and their rows among all frames."""
    return batch.frames.select(speech(batch))


@shared
def energy(batch: Batch) -> Tensor:
    """The mean square of the 10 ms of each frame."""
    hops = batch.samples.view(-1, HOP)
    return torch.linalg.vector_norm(hops, dim=1)[batch.centres // HOP].square() / HOP


@shared
def gain(batch: Batch) -> Tensor:
    """The factor that brings each recording's speech to `SPEECH_RMS`; 1 where there is none."""
    layout, rows = speech_frames(batch)
    factor = SPEECH_RMS * statistics.mean(energy(batch)[rows], layout).rsqrt()
    return factor.nan_to_num(1.0, 1.0)
