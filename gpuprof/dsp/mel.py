"""The power of each frame in 40 mel bands."""

import numpy as np
import torch
from torch import Tensor

from gpuprof.dsp.banks import mel_edges, triangles
from gpuprof.dsp.batch import Batch, frame_track
from gpuprof.dsp.device import to_device
from gpuprof.dsp.spectrum import PRE_EMPHASIS, Analyser, emphasis_gain
from gpuprof.units import HOP, SAMPLE_RATE, Hertz, Samples

BANDS = 40
WINDOW: Samples = 400
FFT_SIZE: Samples = 512
LOWEST: Hertz = 20.0
HIGHEST: Hertz = 7600.0
"""Above this, a recording's content depends on how it was resampled."""


def band_centres() -> np.ndarray:
    """Hz, shape (BANDS,)."""
    return mel_edges(BANDS, LOWEST, HIGHEST)[1:-1]


MEL = Analyser(
    FFT_SIZE,
    np.hamming(WINDOW),
    PRE_EMPHASIS,
    centred=True,  # Whatever offset is left, such as that of silence added to a recording with DC.
    bank=triangles(mel_edges(BANDS, LOWEST, HIGHEST), FFT_SIZE),
)


def white_noise_power() -> np.ndarray:
    """The mean `mel_power` of white noise whose variance is 1; shape (BANDS,)."""
    gains = emphasis_gain(np.fft.rfftfreq(FFT_SIZE, 1 / SAMPLE_RATE))
    return np.square(MEL.taper).sum() * gains @ MEL.bank


@frame_track
def mel_power(batch: Batch) -> Tensor:
    """After pre-emphasis and at the recording's own level; shape (frames, BANDS)."""
    return MEL.at(batch.samples, batch.centres - (WINDOW // 2 + 1))


def mel_power_of_rows(rows: Tensor) -> Tensor:
    """The same of waveforms of one length, without a batch; shape (rows, frames, BANDS)."""
    padded = torch.nn.functional.pad(rows, (WINDOW // 2 + 1 - HOP // 2, WINDOW))
    (count, length), frames = padded.shape, rows.shape[1] // HOP
    starts = np.add.outer(length * np.arange(count), HOP * np.arange(frames)).ravel()
    return MEL.at(padded.reshape(-1), to_device(starts, rows.device)).view(count, frames, BANDS)
