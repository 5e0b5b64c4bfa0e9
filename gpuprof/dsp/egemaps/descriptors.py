"""Every descriptor of a batch, computed once for the streams that pool them."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from gpuprof.dsp import statistics
from gpuprof.dsp.batch import Batch, shared
from gpuprof.dsp.egemaps.excerpt import Excerpt
from gpuprof.dsp.egemaps.formants import FORMANTS, formants
from gpuprof.dsp.egemaps.pitch import BIN, FFT_SIZE, gaussian, pitch
from gpuprof.dsp.egemaps.spectral import spectral_descriptors
from gpuprof.dsp.spectrum import plain
from gpuprof.dsp.voice.runs import runs
from gpuprof.kernels.harmonic_levels import harmonic_levels
from gpuprof.kernels.waveform_matching import LONGEST_RUN, waveform_matching
from gpuprof.units import HOP, SAMPLE_RATE, Hertz

SEMITONE_ZERO: Hertz = 27.5

# Columns of `Descriptors.voice`. The last three begin a column for each formant.
SEMITONE, JITTER, SHIMMER, HNR, H1_H2, H1_A3 = range(6)
FREQUENCY, BANDWIDTH, AMPLITUDE = range(6, 6 + 3 * FORMANTS, FORMANTS)


@dataclass(frozen=True)
class Descriptors:
    """Before smoothing.

    Attributes:
        spectral: of the short frames, in the columns that `spectral.py` names.
        f0: Hz, of the long frames; 0 where unvoiced.
        voicing: probability, of the long frames.
        voice: of the long frames; 0 where unvoiced or not measured.
        level: of each recording, in dB against full scale; not finite if it is silent.
    """

    excerpt: Excerpt
    spectral: Tensor
    f0: Tensor
    voicing: Tensor
    voice: Tensor
    level: Tensor


def _harmonics(excerpt: Excerpt, hops: Tensor, f0: Tensor, frequencies: Tensor) -> Tensor:
    """HNR, H1-H2, H1-A3 and the amplitude of each formant, in dB."""

    def measure(windows: Tensor, block: slice) -> Tensor:
        windows *= gaussian(windows.device)
        ratios = windows.new_ones((len(windows), 3 + FORMANTS))
        harmonic_levels.launch(
            len(f0[block]),
            windows,
            plain(FFT_SIZE)(windows),
            f0[block] / BIN,
            frequencies[block] / BIN,
            ratios,
        )
        return ratios

    ratios = excerpt.map_hops(measure, hops, FFT_SIZE)
    return ratios.log10_().mul_(10)


def _voice(batch: Batch, excerpt: Excerpt, f0: Tensor) -> Tensor:
    layout, voiced = excerpt.long.layout, f0 > 0
    rows = layout.select(voiced)[1]
    hops, place = excerpt.long.hops[rows], runs(voiced, layout)[0][rows]
    voiced_f0 = f0[rows]

    perturbation = f0.new_empty((len(rows), 2))
    waveform_matching.launch(
        len(rows),
        batch.samples,
        excerpt.starts[hops],
        SAMPLE_RATE / voiced_f0,
        place % LONGEST_RUN == 0,
        np.int64(HOP),
        perturbation,
    )
    frequencies, bandwidths = formants(excerpt, hops, batch.kernels)
    harmonics = _harmonics(excerpt, hops, voiced_f0, frequencies.contiguous())
    columns = [
        12 * torch.log2(voiced_f0 / SEMITONE_ZERO),
        perturbation[:, 0],
        20 * torch.log10(1 + perturbation[:, 1]),
        harmonics[:, :3],
        frequencies,
        bandwidths,
        harmonics[:, 3:],
    ]
    values = torch.column_stack(columns).nan_to_num_(0.0, 0.0, 0.0)
    return values.new_zeros((layout.total, values.shape[1])).index_copy_(0, rows, values)


@shared
def descriptors(batch: Batch, for_model: bool) -> Descriptors:
    excerpt = Excerpt(batch, for_model)
    spectral, energy = spectral_descriptors(excerpt)
    f0, voicing = pitch(excerpt)
    level = 10 * statistics.mean(energy, excerpt.short.layout).log10()
    voice = _voice(batch, excerpt, f0)
    excerpt.release()
    return Descriptors(excerpt, spectral, f0, voicing, voice, level)
