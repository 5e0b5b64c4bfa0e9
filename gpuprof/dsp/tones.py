"""The frequency, amplitude and phase of the tones that last through a few seconds of sound.

A tone keeps its phase for seconds, and a voice does not. So each band of a spectrogram is searched
for one sinusoid, with each moment weighted by how quiet that band then is.
"""

import numpy as np
import torch
from torch import Tensor

from gpuprof.dsp.batch import Batch
from gpuprof.dsp.device import constant
from gpuprof.dsp.spectrum import padded_rows
from gpuprof.dsp.speech import SPEECH_RMS, gain
from gpuprof.units import SAMPLE_RATE, Hertz, Samples

WINDOW: Samples = 1024
STEP: Samples = WINDOW // 2
SPANS = (40, 80, 160)
"""The steps that can be searched at once."""
HIGHEST: Hertz = 4000.0
BANDS = int(HIGHEST * WINDOW / SAMPLE_RATE)
TONES = 24
PADDING = 1.6
FINE_TRIALS = 33
LEAST_EVIDENCE = 12.0
"""About the number of steps in which a tone must stand out in its band."""
FURTHEST_OFFSET = 0.75
"""In bands. A tone further from a band's centre is its neighbour's."""
SILENT = 3e-4 * SPEECH_RMS
"""Digital silence, which would outweigh all else."""
TINY = 1e-14


@constant
def _taper() -> np.ndarray:
    """A sinusoid at a band's centre gives its own amplitude."""
    return np.hanning(WINDOW + 1)[:-1] * 4 / WINDOW


def _power(values: Tensor) -> Tensor:
    return values.real.square().addcmul_(values.imag, values.imag)


def _phasors(angles: Tensor) -> Tensor:
    return torch.complex(angles.cos(), angles.sin())


def _weights(values: Tensor, live: Tensor) -> Tensor:
    """The inverse of the power around each step, which is the last axis."""
    power = torch.nn.functional.pad(_power(values), (1, 1), "replicate")
    return 3 * live / (power[..., 2:] + power[..., 1:-1]).add_(power[..., :-2]).add_(TINY)


def steady_tones(batch: Batch, starts: Tensor, ends: Tensor, owners: Tensor, span: int) -> Tensor:
    """The strongest tones in spans of `batch.samples`, whose recordings stop at `ends`.

    Returns:
        shape (spans, TONES, 3): radians a sample; amplitude at the speech's `gain`, which is 0
        where there is no tone; and the phase of a cosine at the span's start.
    """
    places = starts[:, None] + STEP * torch.arange(span, device=batch.device)
    live = places + WINDOW <= ends[:, None]
    windows = batch.samples.unfold(0, WINDOW, 1).index_select(0, (places * live).flatten())
    level = gain(batch)[owners, None]
    quietest = windows[:, ::16].unflatten(1, (4, -1)).diff(dim=2).abs_().amax(2).amin(1)
    live = (live & (quietest.view_as(live) * level > SILENT))[:, None]
    spectra = torch.fft.rfft(padded_rows(windows.mul_(_taper(batch.device)), WINDOW))
    bands = spectra[: len(windows), :BANDS].unflatten(0, places.shape).mT.contiguous()
    torch.view_as_real(bands).mul_(level[..., None, None])
    weights = _weights(bands, live)
    found, chosen, offsets = _search(bands, weights)
    bands, weights = (each.take_along_dim(chosen[..., None], 1) for each in (bands, weights))
    fit, offsets = _refine(bands, weights, live, chosen, offsets)
    response = torch.sinc(offsets) / (1 - offsets.clamp(-0.9, 0.9) ** 2)  # The taper's.
    amplitude = torch.where(found, fit.abs() / response, 0.0)
    turn = 2 * np.pi / WINDOW * (chosen + offsets)
    return torch.stack([turn, amplitude, fit.angle() - np.pi * offsets], 2)


def _search(bands: Tensor, weights: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """For each tone: whether there is one, its band, and its offset from the centre in bands."""
    size = round(PADDING * bands.shape[2])
    rows = bands.new_zeros(*bands.shape[:2], size)
    torch.mul(bands, weights, out=rows[..., : bands.shape[2]])
    rows, total = rows.flatten(0, 1), weights.sum(2) + TINY
    turning = _power(torch.fft.fft(padded_rows(rows, size))[: len(rows)])
    turning = turning.view(*total.shape, size)
    evidence = turning.amax(2) / total
    power = evidence / total
    highest = power >= torch.nn.functional.max_pool1d(power, 3, 1, 1)
    strength, chosen = (power * (highest & (evidence > LEAST_EVIDENCE))).topk(TONES)
    cycles = turning.take_along_dim(chosen[..., None], 1).argmax(2) / size
    # A band's own frequency turns half a cycle a step for each band below it.
    offsets = (2 * cycles - chosen + 1) % 2 - 1
    return (strength > 0) & (offsets.abs() < FURTHEST_OFFSET) & (chosen > 1), chosen, offsets


def _refine(
    bands: Tensor, weights: Tensor, live: Tensor, chosen: Tensor, offsets: Tensor
) -> tuple[Tensor, Tensor]:
    """Each tone's complex amplitude in its band, and a finer offset."""
    times, reach = torch.arange(bands.shape[2], device=bands.device), 2 / PADDING / bands.shape[2]
    bands = bands * _phasors(-np.pi * (chosen % 2 + offsets)[..., None] * times)
    shifts = torch.linspace(-reach, reach, FINE_TRIALS, device=bands.device)
    trials = _phasors(-np.pi * times[:, None] * shifts)

    def best_fit(weights: Tensor) -> tuple[Tensor, Tensor]:
        fits = (bands * weights) @ trials / (weights.sum(2, keepdim=True) + TINY)
        best = _power(fits).argmax(2)
        return fits.take_along_dim(best[..., None], 2), best

    fit, best = best_fit(weights)
    # Again, by how quiet each band is without its tone.
    fit, best = best_fit(_weights(bands - fit * trials.T[best].conj(), live))
    return fit[..., 0], offsets + shifts[best]
