"""What voice researchers report: CPPS, H1-H2, intensity and the length of the vocal tract."""

import numpy as np
import torch
from torch import Tensor

from gpuprof.conf.schema import FeatureSettings
from gpuprof.dsp import statistics
from gpuprof.dsp.batch import Batch
from gpuprof.dsp.device import constant, map_blocks
from gpuprof.dsp.formants import FORMANTS, formants
from gpuprof.dsp.pitch import pitch
from gpuprof.dsp.speech import energy, gain
from gpuprof.dsp.voice.cepstrum import POWER, RATE, SIZE, cepstral_prominence, power_spectra
from gpuprof.dsp.voice.frames import scope
from gpuprof.features.stream import Stream

HEARING_THRESHOLD = 2e-5
"""In pascals. As in Praat, a sample of 1 counts as one."""
INTENSITY_RADIUS = 3
HARMONIC_REACH = 0.35
"""Of F0, either side of a harmonic. Its power is summed, so a glide does not lower it."""
BINS = 256
"""Enough for the second harmonic of the highest pitch."""
SOUND_SPEED = 35_000.0
"""In the vocal tract, in cm a second."""


@constant
def _bins() -> np.ndarray:
    """Their frequencies, and what undoes the pre-emphasis there."""
    hertz = np.arange(BINS) * RATE / SIZE
    return np.stack([hertz, np.abs(1 - POWER.emphasis * np.exp(2j * np.pi * hertz / RATE)) ** -2])


@constant
def _quarter_waves() -> np.ndarray:
    return 2.0 * np.arange(FORMANTS) + 1


@constant
def _intensity_window() -> np.ndarray:
    window = np.hanning(2 * INTENSITY_RADIUS + 3)[1:-1] ** 2
    return window / window.sum()


def h1_h2(batch: Batch, f0: Tensor) -> Tensor:
    """The first harmonic over the second in dB, for each frame; NaN where it is unvoiced."""
    rows, (hertz, restored) = batch.frames.select(f0 == f0)[1], _bins(batch.device)

    def measure(block: slice) -> Tensor:
        power = power_spectra(batch, rows[block])[:, :BINS] * restored
        numbers = hertz / f0[rows[block], None]
        first, second = ((power * ((numbers - n).abs() < HARMONIC_REACH)).sum(1) for n in (1, 2))
        return 10 * (first / second).log10()

    found = map_blocks(measure, len(rows), SIZE, f0)
    return torch.full_like(f0, torch.nan).index_copy_(0, rows, found)


def tract_length(resonances: Tensor) -> Tensor:
    """In cm, of the tube closed at one end that best fits formants of shape (any, 4).

    Higher formants count for far more, since they move less from vowel to vowel.
    """
    waves = _quarter_waves(resonances.device)
    weights = waves**4 * resonances.isfinite()
    return SOUND_SPEED / 4 * weights.sum(1) / (weights * resonances / waves).nansum(1)


def _decibels(power: Tensor) -> Tensor:
    return torch.where(power > 0, 10 * (power / HEARING_THRESHOLD**2).log10(), torch.nan)


def _voiced_formants(batch: Batch, settings: FeatureSettings) -> Tensor:
    unvoiced = pitch(batch, settings.pitch).isnan()[:, None]
    return formants(batch, settings.formants).masked_fill(unvoiced, torch.nan)


class Phonetics(Stream):
    """`for_model` leaves out the recording's level, and what surrounds its speech."""

    name = "phonetics"
    depends_on = ("pitch", "formants", "for_model")
    columns = ("cpps", "h1_h2", "intensity_mean", "tract_length")

    def forward(self, batch: Batch) -> Tensor:
        frames, for_model = batch.frames, self.settings.for_model
        tilt = h1_h2(batch, pitch(batch, self.settings.pitch))
        tracks = torch.stack([cepstral_prominence(batch), tilt, energy(batch)], 1)
        tracks.masked_fill_(~scope(batch, for_model).frames[:, None], torch.nan)
        cpps, tilt, power = statistics.mean(tracks, frames).unbind(1)
        intensity = _decibels(power * gain(batch).square() if for_model else power)
        usual = statistics.percentiles(_voiced_formants(batch, self.settings), frames, [50])[..., 0]
        return torch.stack([cpps, tilt, intensity, tract_length(usual)], 1)

    def tracks(self, batch: Batch) -> dict[str, Tensor]:
        window = _intensity_window(batch.device)
        power = batch.frames.around(
            energy(batch), INTENSITY_RADIUS, 0.0, lambda near: near @ window
        )
        return {
            "cpps": cepstral_prominence(batch),
            "h1_h2": h1_h2(batch, pitch(batch, self.settings.pitch)),
            "intensity": _decibels(power),
            "tract_length": tract_length(_voiced_formants(batch, self.settings)),
        }
