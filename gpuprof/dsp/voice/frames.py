"""Which part of each recording is analysed, and where its frames lie."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from gpuprof.dsp import statistics
from gpuprof.dsp.batch import Batch, shared
from gpuprof.dsp.device import map_blocks, to_device
from gpuprof.dsp.speech import speech
from gpuprof.units import FRAME_RATE, HOP, SAMPLE_RATE, Seconds

SPEECH_PEAK_PERCENTILE = 98
"""Against the very largest amplitude, one click would make all speech count as silent."""
CLICK = 2.5
"""Times that percentile. A higher peak is no part of the speech."""


@dataclass(frozen=True)
class Scope:
    """The part of each recording that counts.

    Attributes:
        frames: whether each frame is in it.
        seconds: its length in each recording.
        peak: for each frame, the amplitude against which silence is judged.
    """

    frames: Tensor
    seconds: Tensor
    peak: Tensor


@shared
def scope(batch: Batch, trimmed: bool) -> Scope:
    """Whole recordings or, if `trimmed`, each from its first speech to its last."""
    layout = batch.frames
    hops = batch.samples.view(-1, HOP)
    peaks = map_blocks(lambda block: hops[block].abs().amax(1), len(hops), HOP, hops)
    peaks = peaks[batch.centres // HOP]
    spoken = torch.where(speech(batch), peaks, torch.nan)
    usual = statistics.percentiles(spoken, layout, [SPEECH_PEAK_PERCENTILE])[:, 0]
    if trimmed:
        position = torch.where(speech(batch), layout.position.float(), torch.nan)
        first, last = -statistics.maximum(-position, layout), statistics.maximum(position, layout)
        frames = (layout.position >= first[layout.owner]) & (layout.position <= last[layout.owner])
        seconds = layout.sum(frames) / FRAME_RATE
        peak = usual
    else:
        frames = torch.ones(layout.total, dtype=torch.bool, device=batch.device)
        seconds = to_device(batch.durations, batch.device)
        peak = statistics.maximum(peaks.masked_fill(peaks > CLICK * usual[layout.owner], 0), layout)
    return Scope(frames, seconds.float(), peak[layout.owner])


def frame_centres(batch: Batch, window: Seconds, trimmed: bool) -> tuple[Tensor, Tensor]:
    """Each frame's centre in `batch.samples`, and whether the frame is analysed.

    Praat fits as many whole windows as it can and centres them in the recording, so these frames
    lie up to half a hop from the batch's. Trimmed frames are the batch's own, since they must not
    move with the length of the silence around them.

    Args:
        window: what a frame needs.
    """
    if batch.context is not None:
        whole, rows = batch.context
        centres, analysed = frame_centres(whole, window, trimmed)
        return centres[rows], analysed[rows]
    if trimmed:
        return batch.centres, scope(batch, trimmed).frames
    # In seconds, so that a recording of whole hops rounds to the count that Praat gives.
    spare = batch.lengths * (1 / SAMPLE_RATE) - window
    count = np.floor(spare / (1 / FRAME_RATE)).astype(np.int64) + 1
    first, offset = np.divmod((batch.lengths - (count - 1) * HOP) // 2, HOP)
    grid = to_device(np.stack([offset - HOP // 2, first, first + count]), batch.device)
    shift, start, stop = grid[:, batch.frames.owner]
    position = batch.frames.position
    audible = scope(batch, trimmed).peak > 0
    return batch.centres + shift, (position >= start) & (position < stop) & audible
