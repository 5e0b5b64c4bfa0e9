"""Pitch and harmonicity by Boersma (1993), with the standard settings of Praat.

The exact spans of windows, which neither paper nor manual gives, were found by comparing outputs.
"""

from functools import lru_cache

import numpy as np
import torch
from torch import Tensor

from gpuprof.conf.voice import VoiceSettings
from gpuprof.dsp.batch import Batch, frame_track
from gpuprof.dsp.device import constant
from gpuprof.dsp.spectrum import Analyser
from gpuprof.dsp.viterbi import viterbi
from gpuprof.dsp.voice.frames import frame_centres, scope
from gpuprof.kernels.correlation_peaks import (
    SINC_DEPTH,
    SINC_STEPS,
    SINC_TAPS,
    correlation_peaks,
)
from gpuprof.kernels.cross_correlation import cross_correlation
from gpuprof.units import SAMPLE_RATE, Samples

PERIODS_PER_WINDOW = 3
VOICED_CANDIDATES = 14
SILENCE_THRESHOLD, VOICING_THRESHOLD = 0.03, 0.45
OCTAVE_COST, OCTAVE_JUMP_COST, VOICING_CHANGE_COST = 0.01, 0.35, 0.14

HARMONICITY_SILENCE_THRESHOLD = 0.1
LEAST_NOISE = 1e-6
"""Share of a frame's power; float32 resolves no less. Caps the HNR at 60 dB."""


@constant
def _sinc() -> np.ndarray:
    """Hann-windowed sinc filters, in the rows that `correlation_peaks` expects."""
    offsets = np.arange(-1, SINC_STEPS + 1)[:, None] / SINC_STEPS - 0.5
    distance = np.arange(SINC_TAPS) - SINC_DEPTH - offsets
    taper = np.cos(np.pi / 2 * np.minimum(np.abs(distance) / SINC_DEPTH, 1)) ** 2
    return np.sinc(distance) * taper


def _hann(length: Samples) -> np.ndarray:
    return np.hanning(length + 2)[1:-1]


_window = constant(_hann)


@constant
def _window_correction(length: Samples, lags: int) -> np.ndarray:
    """One over the window's own normalised autocorrelation (Boersma's equation 9)."""
    own = np.correlate(_hann(length), _hann(length), "full")[length - 1 :]
    return own[0] / own[:lags]


@lru_cache(maxsize=16)
def _analyser(length: Samples, lags: int) -> Analyser:
    return Analyser(1 << (length + lags).bit_length(), _hann(length), lags=lags)


def best_peaks(correlations: Tensor, count: int, threshold: float, octave_cost: float) -> Tensor:
    """Lags and heights of the best peaks in each frame; shape (2, frames, count)."""
    peaks = correlations.new_empty((2, len(correlations), count))
    settings = _sinc(correlations.device), np.float32(threshold), np.float32(octave_cost)
    correlation_peaks.launch(len(correlations), correlations, *settings, *peaks)
    return peaks


def _middle(windows: Tensor, reach: Samples) -> Tensor:
    centre = windows.shape[1] // 2
    return windows[:, centre - reach : centre + reach]


def _unvoiced_strength(level: Tensor, silence: float, voicing: float) -> Tensor:
    """Boersma's equation 23; `level` is the frame's peak over the recording's."""
    return voicing + (2 - level.nan_to_num() * ((1 + voicing) / silence)).clamp(min=0)


def pitch_centres(batch: Batch, settings: VoiceSettings, trimmed: bool) -> tuple[Tensor, Tensor]:
    """`frame_centres` of `autocorrelation_pitch`."""
    return frame_centres(batch, PERIODS_PER_WINDOW / settings.floor, trimmed)


@frame_track
def autocorrelation_pitch(batch: Batch, settings: VoiceSettings, trimmed: bool = False) -> Tensor:
    """To Pitch (raw autocorrelation): Hz in each frame, NaN where unvoiced."""
    longest = int(SAMPLE_RATE / settings.floor)
    length = 2 * (int(PERIODS_PER_WINDOW * SAMPLE_RATE / settings.floor) // 2 - 1)
    lags = length // PERIODS_PER_WINDOW + 2 + SINC_DEPTH
    analyser, inner = _analyser(length, lags), longest // 2 + 1
    window = _middle(_window(batch.device, length)[None], inner)
    correction = _window_correction(batch.device, length, lags)

    def candidates(frames: Tensor, _: slice) -> Tensor:
        frames -= _middle(frames, longest).mean(1, keepdim=True)
        peak = (_middle(frames, inner) * window).abs_().amax(1, keepdim=True)
        correlations = analyser(frames)
        correlations = (correlations * correction).div_(correlations[:, :1])
        found = best_peaks(correlations, VOICED_CANDIDATES, VOICING_THRESHOLD / 2, OCTAVE_COST)
        return torch.cat([*found, peak], 1)

    centres, analysed = pitch_centres(batch, settings, trimmed)
    found = batch.map_windows(candidates, length, centres)
    periods, heights, peak = found.split(VOICED_CANDIDATES, 1)
    level = peak / scope(batch, trimmed).peak[:, None]
    unvoiced = _unvoiced_strength(level, SILENCE_THRESHOLD, VOICING_THRESHOLD)

    hertz = SAMPLE_RATE / periods
    possible = (hertz < settings.ceiling) & analysed[:, None]
    octaves = (hertz.nan_to_num(1) / settings.ceiling).log2_()
    voiced = torch.where(possible, heights + OCTAVE_COST * octaves, -torch.inf)
    nothing = torch.full_like(unvoiced, torch.nan)
    costs, positions = -torch.cat([unvoiced, voiced], 1), torch.cat([nothing, octaves], 1)
    path = viterbi(costs, OCTAVE_JUMP_COST * positions, batch.frames, VOICING_CHANGE_COST)
    return torch.cat([nothing, hertz], 1).gather(1, path[:, None])[:, 0]


@frame_track
def harmonicity(batch: Batch, settings: VoiceSettings, trimmed: bool = False) -> Tensor:
    """To Harmonicity (cc): the harmonics-to-noise ratio in dB in each frame, NaN where silent."""
    longest = int(SAMPLE_RATE / settings.floor)
    length, lags = 2 * (longest // 2 - 1), longest - 1 + SINC_DEPTH
    centres, analysed = frame_centres(batch, 2 / settings.floor, trimmed)
    loudest = scope(batch, trimmed).peak

    def periodic_share(frames: Tensor, block: slice) -> Tensor:
        mean = frames.mean(1)
        peak = (_middle(frames, length // 2) - mean[:, None]).abs_().amax(1)
        unvoiced = _unvoiced_strength(peak / loudest[block], HARMONICITY_SILENCE_THRESHOLD, 0)
        # No correlation exceeds 1, so the quietest frames need none.
        starts = torch.where(analysed[block] & (unvoiced < 1), centres[block] - longest - 1, -1)
        correlations = frames.new_empty((len(frames), lags))
        cross_correlation.launch(len(frames), batch.samples, starts, mean, length, correlations)
        best = best_peaks(correlations, 1, 0, 0)[1, :, 0]
        return torch.where(best > unvoiced, best, torch.nan)

    if not batch.frames.total:
        return loudest
    share = batch.map_windows(periodic_share, 2 * longest, centres)
    return 10 * (share / (1 - share).clamp_(min=LEAST_NOISE)).log10_()
