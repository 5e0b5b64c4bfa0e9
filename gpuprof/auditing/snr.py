"""The ratio of speech to noise, from the quietest moments of each band."""

import numpy as np
import torch
from torch import Tensor

from gpuprof.dsp import statistics
from gpuprof.dsp.batch import Batch
from gpuprof.dsp.device import constant
from gpuprof.dsp.mel import BANDS, band_centres, mel_power
from gpuprof.dsp.spectrum import emphasis_gain
from gpuprof.dsp.speech import DEAD, relative_level, speech
from gpuprof.units import Decibels

GROUPS = 4
"""Of mel bands."""
SMOOTHING_RADIUS = 2
PAUSE_RADIUS = 40
"""Frames. A pause of up to twice this counts as part of the speech."""
QUIET_PERCENTILES = (2, 6, 15)
BIAS, USUAL_SWING = 1.3, 1.25
"""In steady noise, the mean over the middle percentile, and the last over the first."""
MOST_SWING, SWING_POWER = 3.0, 0.35
"""Babble swings more, and lies that much further over its percentile. So does speech without
pauses, so this counts only as far as the noise is loud."""
RANGE: tuple[Decibels, Decibels] = (-20.0, 80.0)


@constant
def _groups() -> np.ndarray:
    """From mel bands to the power of each group without pre-emphasis."""
    members = np.arange(BANDS)[:, None] * GROUPS // BANDS == np.arange(GROUPS)
    return members / emphasis_gain(band_centres())[:, None]


def snr(batch: Batch) -> Tensor:
    """In dB, up to 7.6 kHz; NaN without speech. Digital silence is neither speech nor noise."""
    frames, power = batch.frames, mel_power(batch) @ _groups(batch.device)
    alive = relative_level(batch) > -DEAD
    steady = frames.around(
        torch.where(alive[:, None], power, torch.nan),
        SMOOTHING_RADIUS,
        torch.nan,
        lambda near: near.mean(-1),
    )
    talking = frames.around(speech(batch).float(), PAUSE_RADIUS, 0.0, lambda near: near.amax(-1))
    total = statistics.mean(torch.where(alive & (talking > 0), power.sum(1), torch.nan), frames)
    quiet = statistics.percentiles(steady, frames, QUIET_PERCENTILES).sum(1) / total[:, None]
    lowest, middle, highest = quiet.unbind(1)
    swing = (highest / lowest / USUAL_SWING).minimum(1 + MOST_SWING * middle**SWING_POWER)
    noise = BIAS * middle * swing.clamp(min=1)
    return (1 / noise - 1).clamp(min=0).log10().mul(10).clamp(*RANGE)
