"""F1 to F4 from the poles of a low-order all-pole model."""

from itertools import combinations

import numpy as np
import torch
from torch import Tensor

from gpuprof.conf.streams import FormantSettings, PitchSettings
from gpuprof.dsp import lpc
from gpuprof.dsp.batch import Batch, frame_track
from gpuprof.dsp.device import constant, map_blocks
from gpuprof.dsp.mel import band_centres, mel_power
from gpuprof.dsp.pitch import pitch
from gpuprof.dsp.product import product
from gpuprof.dsp.ragged import Ragged
from gpuprof.dsp.speech import relative_level, speech_frames
from gpuprof.dsp.viterbi import viterbi
from gpuprof.units import SAMPLE_RATE, Hertz

FORMANTS = 4
CANDIDATE_POLES = 7
"""Of the lowest poles within `WIDEST`."""
WIDEST: Hertz = 1500.0
LOWEST: Hertz = 150.0
READINGS = 6
"""Ways to read formants into a frame's poles that are kept for tracking."""

# A broad log-normal prior, which moves a little with the pitch of the surrounding speech.
USUAL_PITCH: Hertz = 165.0
PITCH_EXPONENT = 0.26
SHIFT_RANGE = (-0.15, 0.2)
PITCH_RADIUS = 100
USUAL = np.array([520.0, 1600.0, 2750.0, 3900.0])
SPREAD = np.array([0.45, 0.38, 0.2, 0.17])

# Costs, in units of log-likelihood.
NEUTRAL_BANDWIDTH: Hertz = 700.0
SHARPEST: Hertz = 150.0
BANDWIDTH_COST = 1.3
SKIP_COST = 4.0
MISSING_COST = 3.5
STEP_COSTS = np.array([3.0, 6.0, 9.0, 9.0])
"""Per unit of log frequency."""
STEP_CAP = 1.5
SWITCH_COST = 0.8
IMPOSSIBLE = 1e4

SONORANT_BAND: Hertz = 2000.0
SONORANT_SHARE = 0.1
"""Of a frame's pre-emphasised power within that band; fricatives have less."""
HALF_WEIGHT_BANDWIDTH: Hertz = 250.0
SMOOTHING_RADIUS = 15


def readings(poles: int) -> np.ndarray:
    """Every ordered choice of a pole for each formant, with at most one formant missing.

    Returns:
        shape (readings, FORMANTS); `poles` stands for none.
    """
    partial = [
        (*chosen[:gap], poles, *chosen[gap:])
        for chosen in combinations(range(min(poles, FORMANTS + 1)), FORMANTS - 1)
        for gap in range(FORMANTS)
    ]
    return np.array([*combinations(range(poles), FORMANTS), *partial])


def passed_over(reading: np.ndarray, poles: int) -> list[int]:
    """The unused poles below a reading's F4 or, if that is missing, up to where it would be."""
    stop = reading[-1] if reading[-1] < poles else min(reading[-2] + 2, poles)
    return [pole for pole in range(stop) if pole not in reading]


def smoothing_window() -> np.ndarray:
    """Narrow, with wide tails that carry a vowel's formants across the consonant beside it."""
    steps = np.arange(-SMOOTHING_RADIUS, SMOOTHING_RADIUS + 1)
    return (1 + (steps / 2.2) ** 2) ** -2.0


_readings, _window = constant(readings), constant(smoothing_window)


@constant
def _prior() -> np.ndarray:
    return np.stack([np.log(USUAL), SPREAD, STEP_COSTS])[:, :, None]


@constant
def _cost_terms(poles: int) -> np.ndarray:
    """Which costs each reading sums: one for each formant's pole, and one a pole passed over."""
    terms = np.zeros((FORMANTS + 1, poles + 1, len(readings(poles))))
    for index, reading in enumerate(readings(poles)):
        terms[range(FORMANTS), reading, index] = 1
        terms[FORMANTS, passed_over(reading, poles), index] = 1
    return terms.reshape(-1, terms.shape[-1])


@constant
def _sonorant_bands() -> np.ndarray:
    return (band_centres() < SONORANT_BAND).astype(float)


def _candidates(poles: Tensor) -> tuple[Tensor, Tensor]:
    """Log frequency and bandwidth of the poles that may be formants, then NaN."""
    frequency, bandwidth = lpc.pole_frequencies(poles), lpc.pole_bandwidths(poles)
    usable = (bandwidth < WIDEST) & (frequency > LOWEST)
    place = torch.where(usable, usable.cumsum(1) - 1, CANDIDATE_POLES).clamp(max=CANDIDATE_POLES)
    packed = frequency.new_full((2, len(poles), CANDIDATE_POLES + 1), torch.nan)
    packed.scatter_(2, place.expand(2, -1, -1), torch.stack([frequency.log(), bandwidth]))
    packed[:, :, CANDIDATE_POLES] = torch.nan
    return packed[0], packed[1]


def _prior_shift(batch: Batch) -> Tensor:
    """What to add to the prior's log frequencies, shape (speech frames, 1)."""
    layout, rows = speech_frames(batch)
    relative = (pitch(batch, PitchSettings())[rows] / USUAL_PITCH).log()
    terms = torch.stack([relative.nan_to_num(), relative.isfinite().float()], 1)
    sums = layout.around(terms, PITCH_RADIUS, 0.0, lambda near: near.sum(-1))
    return (PITCH_EXPONENT * sums[:, :1] / (sums[:, 1:] + 1)).clamp(*SHIFT_RANGE)


def _best_readings(poles: Tensor, shift: Tensor) -> Tensor:
    """Shape (frames, 1 + 2 * FORMANTS, READINGS): cost, log frequencies and bandwidths."""
    frequency, bandwidth = _candidates(poles)
    centre, spread, _ = _prior(poles.device)
    broadness = (bandwidth.clamp(min=SHARPEST) / NEUTRAL_BANDWIDTH).nan_to_num_(1.0).log_()
    taken = 0.5 * (((frequency - shift)[:, None] - centre) / spread).square()
    taken = (taken + BANDWIDTH_COST * broadness[:, None]).nan_to_num_(IMPOSSIBLE)
    taken[:, :, CANDIDATE_POLES] = MISSING_COST
    skipped = SKIP_COST * (-broadness).clamp_(min=0)
    terms = torch.cat([taken, skipped[:, None]], 1).flatten(1)
    costs = product(terms, _cost_terms(poles.device, CANDIDATE_POLES))
    costs, best = costs.topk(READINGS, largest=False)
    chosen = _readings(poles.device, CANDIDATE_POLES)[best].mT.flatten(1)
    picked = [
        track.gather(1, chosen).view(-1, FORMANTS, READINGS) for track in (frequency, bandwidth)
    ]
    return torch.cat([costs[:, None], *picked], 1)


def _track(options: Tensor, layout: Ragged, sonority: Tensor) -> Tensor:
    centre, _, step_costs = _prior(options.device)
    positions = options[:, 1 : 1 + FORMANTS] * step_costs
    path = viterbi(options[:, 0], positions, layout, SWITCH_COST, STEP_CAP)
    chosen = options.gather(2, path[:, None, None].expand(-1, options.shape[1], 1))[:, :, 0]
    frequency, bandwidth = chosen[:, 1:].split(FORMANTS, 1)

    # A weighted moving average: sharp poles in loud vowels count most.
    weight = sonority[:, None] / (1 + (bandwidth / HALF_WEIGHT_BANDWIDTH).square())
    weight *= (chosen[:, :1] < IMPOSSIBLE / 2).float()
    terms = torch.cat([weight * (frequency - centre.T), weight], 1).nan_to_num_()
    window = _window(options.device)
    sums = layout.around(terms, SMOOTHING_RADIUS, 0.0, lambda near: _weigh(near, window))
    offsets = sums[:, :FORMANTS] / sums[:, FORMANTS:]
    ordered = (offsets.nan_to_num() + centre.T).exp().sort(1).values
    return ordered.masked_fill_(offsets.isnan(), torch.nan)


def _weigh(near: Tensor, window: Tensor) -> Tensor:
    return map_blocks(lambda block: near[block] @ window, len(near), near[0].numel(), near)


def _sonority(batch: Batch) -> Tensor:
    """How much each speech frame is like a loud vowel, from 0 to 1."""
    power = mel_power(batch)
    share = power @ _sonorant_bands(batch.device) / power.sum(1)
    amplitude = 10 ** (relative_level(batch).clamp(max=0) / 20)
    return (amplitude * (share / SONORANT_SHARE).clamp(max=1))[speech_frames(batch)[1]]


@frame_track
def formants(batch: Batch, settings: FormantSettings) -> Tensor:
    """Hz, shape (frames, 4); NaN outside speech."""
    layout, rows = speech_frames(batch)
    length = round(settings.window * SAMPLE_RATE)
    lags = lpc.autocorrelation(batch.samples, batch.centres[rows], length, settings.order)
    poles = lpc.roots(lpc.levinson(lags, batch.kernels)[0], batch.kernels)
    if settings.tracking:
        shift = _prior_shift(batch)
        options = map_blocks(
            lambda block: _best_readings(poles[block], shift[block]), layout.total, 128, poles
        )
        found = _track(options, layout, _sonority(batch))
    else:
        found = lpc.pole_frequencies(poles[:, :FORMANTS])
    return found.new_full((batch.frames.total, FORMANTS), torch.nan).index_copy_(0, rows, found)
