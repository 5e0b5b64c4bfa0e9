"""The speech of each recording in steps of 20 ms."""

import torch
from torch import Tensor

from gpuprof.dsp import statistics
from gpuprof.dsp.batch import Batch, shared
from gpuprof.dsp.ragged import Ragged
from gpuprof.dsp.speech import speech

PAUSE_FRAMES = 15
"""This much of a pause is kept after speech, and as much before the next."""


@shared
def speech_tokens(batch: Batch) -> tuple[Ragged, Tensor, Tensor]:
    """The layout of the tokens, the sample at each one's centre, and whether it is speech."""
    tokens, rows = tokens_near(batch.frames, speech(batch), PAUSE_FRAMES)
    return tokens, batch.centres[rows], speech(batch)[rows]


def tokens_near(frames: Ragged, wanted: Tensor, radius: int) -> tuple[Ragged, Tensor]:
    """Every other frame from the first wanted one to the last, without the middle of long gaps."""
    position = torch.where(wanted, frames.position, torch.nan)
    ends = statistics.maximum(torch.stack([-position, position], 1), frames)[frames.owner]
    heard = frames.around(wanted.float(), radius, 0.0, lambda near: near.amax(-1)) > 0
    heard &= (frames.position >= -ends[:, 0]) & (frames.position <= ends[:, 1])
    return frames.select(heard & (frames.position % 2 == 0))
