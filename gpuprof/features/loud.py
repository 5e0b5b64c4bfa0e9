"""The loud part of speech, which is the same in a faint file and in a quiet room.

Whether a breath counts as speech depends on the noise under it, and so does the spectrum of a weak
sound. Either moves an age by a year.
"""

import numpy as np
import torch

from gpuprof.dsp.batch import Batch, shared
from gpuprof.dsp.device import constant
from gpuprof.dsp.mel import mel_power, white_noise_power
from gpuprof.dsp.speech import CLICK_RADIUS, SPEECH_RMS, background, gain, relative_level, speech
from gpuprof.features.tokens import speech_tokens, tokens_near
from gpuprof.units import Decibels

LOUD: Decibels = 22.0
"""Under the peaks of the syllables."""
NOISE: Decibels = 34.0
"""Under the loud speech. A 16-bit file that peaks at -46 dBFS has a little less."""
NOISE_POWER = SPEECH_RMS**2 * 10 ** (-NOISE / 10)
EDGE_FRAMES = 8
"""Tokens go on this far, to take in the consonants."""


@constant
def _noise_bands() -> np.ndarray:
    return NOISE_POWER * white_noise_power()


@shared
def loud_part(batch: Batch) -> Batch:
    """The same recordings, where only loud frames are speech and white noise is under the bands."""
    frames, spoken = batch.frames, speech(batch)
    loud = spoken & (background(relative_level(batch), frames, CLICK_RADIUS) > -LOUD)
    loud = torch.where(frames.sum(loud)[frames.owner] > 0, loud, spoken)
    tokens, rows = tokens_near(frames, loud, EDGE_FRAMES)
    noise = _noise_bands(batch.device) / gain(batch.given({speech: loud}))[frames.owner, None] ** 2
    return batch.given(
        {
            speech: loud,
            relative_level: relative_level(batch),
            mel_power: noise.add_(mel_power(batch)),
            speech_tokens: (tokens, batch.centres[rows], torch.ones_like(rows, dtype=torch.bool)),
        }
    )
