"""Log mel bands, and MFCCs with their deltas, of the speech frames."""

import torch
from torch import Tensor

from gpuprof.dsp.banks import cosines
from gpuprof.dsp.batch import Batch, shared
from gpuprof.dsp.device import constant
from gpuprof.dsp.mel import BANDS, mel_power
from gpuprof.dsp.speech import gain, speech_frames

CEPSTRA = 20
DELTA_RADIUS = 2
POWER_FLOOR = 1e-5
"""About 50 dB under the bands of speech at the standard level."""


_cosines = constant(cosines)


@shared
def log_mel(batch: Batch) -> Tensor:
    """Natural logarithms at the standard level of speech; shape (speech frames, BANDS)."""
    layout, rows = speech_frames(batch)
    power = mel_power(batch).index_select(0, rows)
    return power.mul_(gain(batch).square()[layout.owner, None]).add_(POWER_FLOOR).log_()


def to_cepstra(bands: Tensor, count: int = CEPSTRA) -> Tensor:
    return bands @ _cosines(bands.device, count, BANDS)


def mfcc(batch: Batch) -> Tensor:
    """Cepstra, deltas and double deltas; shape (speech frames, 3 * CEPSTRA).

    Deltas run over the speech frames joined end to end, since silence is removed first.
    """
    layout, _ = speech_frames(batch)
    steps = range(1, DELTA_RADIUS + 1)
    neighbours = [(step, layout.shifted(step), layout.shifted(-step)) for step in steps]
    scale = 2 * sum(step**2 for step in steps)
    parts = [to_cepstra(log_mel(batch))]
    for _ in range(2):
        track, delta = parts[-1], torch.zeros_like(parts[-1])
        for step, later, earlier in neighbours:
            delta.add_(
                track.index_select(0, later) - track.index_select(0, earlier), alpha=step / scale
            )
        parts.append(delta)
    return torch.cat(parts, 1)
