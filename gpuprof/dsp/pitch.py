"""Pitch: PEFAC's candidates, a voicing decision, and dynamic programming.

PEFAC's 90 ms window resolves harmonics in noise but blurs where voicing starts and stops. So a
short window's autocorrelation at the same periods decides voicing, and sharpens each peak.
"""

import math
from functools import lru_cache

import numpy as np
import torch
from torch import Tensor

from gpuprof.conf.streams import PitchSettings
from gpuprof.dsp import pefac, statistics
from gpuprof.dsp.batch import Batch, frame_track
from gpuprof.dsp.device import constant, map_blocks
from gpuprof.dsp.mel import mel_power
from gpuprof.dsp.product import product
from gpuprof.dsp.spectrum import Analyser, window_energy
from gpuprof.dsp.speech import speech_frames
from gpuprof.dsp.viterbi import viterbi
from gpuprof.units import HOP, Decibels, Hertz

CANDIDATES = 4
EMPTY_BAND = 0.01
"""Of the strongest band. A weaker one, as below the telephone's, is raised no further."""
OCTAVE_BONUS = 0.01
VOICING_THRESHOLD = 0.58
QUIET: Decibels = -18.0
"""Under the loud frames. Below it, voicing needs ever clearer periodicity."""
QUIET_COST = 0.04
HOLLOW: Decibels = -1.0
"""A window whose centre is quieter than this sees the voicing next door."""
HOLLOW_COST = 0.1
LOUD_PERCENTILE = 95
OCTAVE_JUMP_COST = 0.7
SWITCH_COST = 0.25
RANGE_OCTAVES = 0.7
RANGE_COST = 0.4
"""Per octave further than `RANGE_OCTAVES` from the pitch of the surrounding speech."""
RANGE_RADIUS = 100
TINY = 1e-30

design = lru_cache(maxsize=16)(pefac.design)


@constant
def _designed(name: str, floor: Hertz, ceiling: Hertz) -> np.ndarray:
    return getattr(design(floor, ceiling), name)


@constant
def _decimator() -> np.ndarray:
    """One hop and the filter's reach either side, to that hop's decimated samples."""
    taps = pefac.low_pass()
    starts = range(0, HOP, pefac.DECIMATION)
    return np.stack([np.pad(taps, (start, HOP - 1 - start)) for start in starts], 1)


def _decimated(batch: Batch) -> Tensor:
    """`samples` at 4 kHz, from their second hop."""
    matrix = _decimator(batch.device)
    hops = batch.samples[HOP - pefac.LOW_PASS_REACH :].unfold(0, len(matrix), HOP)
    return map_blocks(
        lambda block: product(hops[block].contiguous(), matrix), len(hops), len(matrix), hops
    ).flatten()


@lru_cache(maxsize=16)
def _analysers(floor: Hertz, ceiling: Hertz) -> list[Analyser]:
    """Of the long, the short and the centre window."""
    own = design(floor, ceiling)
    tapers = own.long_taper, own.short_taper, own.centre_taper
    sizes = pefac.LONG_FFT, pefac.short_fft(len(own.short_taper)), pefac.CENTRE_FFT
    return [Analyser(size, taper, centred=True) for size, taper in zip(sizes, tapers, strict=True)]


def _highest_columns(values: Tensor) -> Tensor:
    """As `topk`, which is seven times slower on a CPU: each value's last bits carry its column."""
    width = values.shape[1]
    low_bits = (1 << width.bit_length()) - 1
    numbers = torch.arange(width, dtype=torch.int32, device=values.device)
    keys = (values.view(torch.int32) & ~low_bits).bitwise_or_(numbers).view(torch.float32)
    columns = []
    for _ in range(CANDIDATES):
        columns.append(
            (keys.amax(1, True).view(torch.int32) & low_bits).long().clamp_(max=width - 1)
        )
        keys.scatter_(1, columns[-1], -torch.inf)
    return torch.cat(columns, 1)


def _peaks(score: Tensor) -> tuple[Tensor, Tensor]:
    """The height and fractional grid step of the highest local maxima of `score`."""
    inner = score[:, 1:-1]
    lowest_rise = torch.minimum(inner - score[:, :-2], inner - score[:, 2:])
    heights = inner.add(lowest_rise.clamp_(max=0), alpha=1e9)
    step = _highest_columns(heights)
    height = heights.gather(1, step)
    left, middle, right = (score.gather(1, step + shift) for shift in range(3))
    offset = 0.5 * (left - right) / (left - 2 * middle + right).clamp(max=-TINY)
    return height.clamp_(min=-1e3), step + 1 + offset.clamp_(-0.5, 0.5)


def _candidates(batch: Batch, settings: PitchSettings) -> tuple[Tensor, Tensor, Tensor]:
    """For each speech frame: its candidates' scores and log2 pitches, and two levels in dB.

    They are those of the short window, and of its centre against the whole of it.
    """
    layout, rows = speech_frames(batch)
    grid, comb, lags, smoothing, speech = (
        _designed(batch.device, name, settings.floor, settings.ceiling)
        for name in ("grid", "comb", "lags", "smoothing", "speech")
    )
    average = statistics.mean(mel_power(batch)[rows], layout) @ smoothing
    strongest = (average / speech.clamp(min=EMPTY_BAND)).amax(1, keepdim=True)
    normaliser = speech / (average + EMPTY_BAND * strongest * speech + TINY)
    bonus = OCTAVE_BONUS * grid.log2().sub(math.log2(settings.floor))
    analysers, signal = _analysers(settings.floor, settings.ceiling), _decimated(batch)
    taper_ratio = float(np.divide(*(np.square(each.taper).sum() for each in analysers[1:])))
    centres = (batch.centres[rows] - HOP) // pefac.DECIMATION

    def analyse(block: slice) -> Tensor:
        power, short, centre = (a.at(signal, centres[block] - len(a.taper) // 2) for a in analysers)
        combed = product(power.mul_(normaliser.index_select(0, layout.owner[block])).sqrt_(), comb)
        correlation = product(short, lags)
        energy = correlation[:, -1:] + TINY
        near, far = (window_energy(each) + TINY for each in (centre, short))
        score = (correlation[:, :-1] / energy).clamp_(max=1).add_(bonus)
        score.addcdiv_(combed[:, :-1], combed[:, -1:] + TINY)
        return torch.cat([*_peaks(score), energy, near / far * taper_ratio], 1)

    found = map_blocks(analyse, layout.total, pefac.LONG_FFT // 2, signal)
    score, step, energy = found.split(CANDIDATES, 1)
    octaves = (step - 1) / pefac.STEPS_PER_OCTAVE + math.log2(settings.floor)
    return score, octaves, 10 * energy.log10()


@frame_track
def pitch(batch: Batch, settings: PitchSettings) -> Tensor:
    """Hz for each frame; NaN where it is unvoiced."""
    layout, rows = speech_frames(batch)
    score, octaves, levels = _candidates(batch, settings)
    level, centre = levels.unbind(1)
    level = level - statistics.percentiles(level, layout, [LOUD_PERCENTILE])[layout.owner, 0]
    threshold = VOICING_THRESHOLD + QUIET_COST * (QUIET - level).clamp(min=0)
    threshold += HOLLOW_COST * (HOLLOW - centre).clamp(min=0)

    sureness = (score[:, 0] - threshold).clamp(min=0).square()
    terms = torch.stack([sureness * octaves[:, 0], sureness], 1)
    sums = layout.around(terms, RANGE_RADIUS, 0.0, lambda near: near.sum(-1))
    astray = ((octaves - sums[:, :1] / sums[:, 1:]).abs() - RANGE_OCTAVES).clamp(min=0)
    costs = torch.cat([-threshold[:, None], RANGE_COST * astray.nan_to_num() - score], 1)

    octaves = torch.nn.functional.pad(octaves, (1, 0), value=torch.nan)
    path = viterbi(costs, OCTAVE_JUMP_COST * octaves, layout, SWITCH_COST)
    f0 = octaves.gather(1, path[:, None])[:, 0].exp2().clamp(settings.floor, settings.ceiling)
    return f0.new_full((batch.frames.total,), torch.nan).index_copy_(0, rows, f0)
