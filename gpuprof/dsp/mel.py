"""The power of each frame in 40 mel bands."""

import numpy as np
from torch import Tensor

from gpuprof.dsp.banks import mel_edges, triangles
from gpuprof.dsp.batch import Batch, frame_track
from gpuprof.dsp.device import constant
from gpuprof.dsp.product import product
from gpuprof.dsp.spectrum import PRE_EMPHASIS, hamming, power_spectrum
from gpuprof.units import Hertz, Samples

BANDS = 40
WINDOW: Samples = 400
FFT_SIZE: Samples = 512
LOWEST: Hertz = 20.0
HIGHEST: Hertz = 7600.0
"""Above this, a recording's content depends on how it was resampled."""


def band_centres() -> np.ndarray:
    """Hz, shape (BANDS,)."""
    return mel_edges(BANDS, LOWEST, HIGHEST)[1:-1]


@constant
def _filterbank() -> np.ndarray:
    return triangles(mel_edges(BANDS, LOWEST, HIGHEST), FFT_SIZE)


@frame_track
def mel_power(batch: Batch) -> Tensor:
    """After pre-emphasis and at the recording's own level; shape (frames, BANDS)."""
    taper, filterbank = hamming(batch.device, WINDOW), _filterbank(batch.device)

    def bands(windows: Tensor, _: slice) -> Tensor:
        emphasised = windows[:, 1:].sub(windows[:, :-1], alpha=PRE_EMPHASIS)
        # Whatever offset is left, such as that of silence added to a recording with DC.
        emphasised -= emphasised.mean(1, keepdim=True)
        return product(power_spectrum(emphasised.mul_(taper), FFT_SIZE), filterbank)

    return batch.map_windows(bands, WINDOW + 1, batch.centres - 1, width=2 * FFT_SIZE)
