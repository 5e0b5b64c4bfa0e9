"""What a recording shares with its copies, whatever their codec, rate or level.

Time is counted from the centre of its sound and in units of that sound's spread, so a codec's
delay or added silence moves nothing. Levels count from its own loud frames.
"""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from gpuprof.dsp.batch import Batch
from gpuprof.dsp.device import constant
from gpuprof.dsp.mel import mel_power
from gpuprof.units import FRAME_RATE

BANDS = slice(7, 25)
"""Of the mel bands: 400 to 2,700 Hz, which every codec and telephone keeps."""
REACH = 1.8
"""Spreads either side of the centre."""
SOUND_FLOOR, PATTERN_FLOOR, CONTOUR_FLOOR = 0.001, 0.01, 0.003
"""Of the power of loud frames. Codecs keep what lies above."""
PATTERN_CELLS, BITS = 20, 512
CONTOUR_CELLS, CONTOUR_BANDS = 96, 3
CONTOUR_STEP = 1 / 28
"""Of the natural logarithm of power, so that it fits a byte."""


class Signatures(NamedTuple):
    """Attributes:
    bits: of a coarse spectrogram, for finding likely copies; bytes of shape (recordings, 64).
    contour: finer in time, for making sure; bytes of shape (recordings, cells * bands).
    spread: in seconds; NaN for silence.
    """

    bits: Tensor
    contour: Tensor
    spread: Tensor


@constant
def _planes() -> np.ndarray:
    """Each gives one bit. A legacy generator's numbers never change."""
    values = (PATTERN_CELLS - 1) * (BANDS.stop - BANDS.start - 1)
    return np.random.RandomState(0).standard_normal((values, BITS))


def signatures(batch: Batch) -> Signatures:
    frames, power = batch.frames, mel_power(batch)[:, BANDS]
    mean = power.mean(1).double()
    loud = (frames.sum(mean**1.5) / frames.sum(mean)).square()
    power = (power / loud.float()[frames.owner, None]).nan_to_num_(0, 0)
    weight = (power.mean(1) / SOUND_FLOOR).log().clamp(min=0).double()
    centre = frames.sum(weight * frames.position) / (total := frames.sum(weight))
    spread = (frames.sum(weight * (frames.position - centre[frames.owner]) ** 2) / total).sqrt()

    def cells(level: Tensor, count: int) -> Tensor:
        """Means from running sums, which also serve for cells of less than a frame."""
        sums = torch.nn.functional.pad(level.cumsum(0, dtype=torch.float64), (0, 0, 1, 1))
        steps = torch.linspace(-REACH, REACH, count + 1, device=batch.device)
        edges = (centre[:, None] + 0.5 + spread[:, None] * steps).nan_to_num(0).clamp(min=0)
        edges = edges.minimum(frames.counts[:, None]) + frames.offsets[:-1, None]
        whole = edges.long()
        passed = torch.lerp(sums[whole], sums[whole + 1], (edges - whole)[..., None])
        return (passed.diff(dim=1) * count / (2 * REACH * spread[:, None, None])).float()

    coarse = cells((power / PATTERN_FLOOR).log1p_(), PATTERN_CELLS)
    pattern = (coarse[:, 1:] + coarse[:, :-1]).diff(dim=2)
    signs = (pattern - pattern.mean(1, keepdim=True)).flatten(1) @ _planes(batch.device) > 0
    bits = (signs.view(len(batch), -1, 8) * 2 ** torch.arange(8, device=batch.device)).sum(2)
    wide = power.unflatten(1, (CONTOUR_BANDS, -1)).mean(2)
    contour = cells((wide / CONTOUR_FLOOR).log1p_(), CONTOUR_CELLS).flatten(1) / CONTOUR_STEP
    contour = contour.nan_to_num(0).round().clamp(0, 255)
    return Signatures(bits.byte(), contour.byte(), (spread / FRAME_RATE).float())
