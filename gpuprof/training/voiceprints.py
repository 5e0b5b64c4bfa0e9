"""Trains the network that tells voices apart.

    python -m gpuprof.training.voiceprints CORPUS... -o WEIGHTS.safetensors

It learns to pair two stretches of one speaker among those of many others. A recording that is
played faster or slower counts as another speaker's, and so a microphone alone is no answer.
"""

import logging
import zlib
from collections import Counter, defaultdict

import numpy as np
import pyarrow as pa
import torch
from scipy.signal import resample_poly
from torch import Tensor
from torch.nn import functional

from gpuprof.audio.augment import degrade
from gpuprof.dsp.banks import cosines
from gpuprof.dsp.batch import Batch
from gpuprof.dsp.device import CPU
from gpuprof.dsp.mel import BANDS
from gpuprof.dsp.mfcc import log_mel
from gpuprof.dsp.speech import speech_frames
from gpuprof.engine.run import decode_here
from gpuprof.errors import AudioError
from gpuprof.features.encoders.linear import half_precision
from gpuprof.hearing.voices.network import SHAPES, STEP_FRAMES, TILE_STEPS, network
from gpuprof.training.networks import train_network

logger = logging.getLogger(__name__)

HELD_OUT_ONE_IN = 4
STRETCHES = (20, 18, 22)
"""Twentieths of its length that each copy of a recording lasts."""
FRAMES, LEAST_FRAMES = TILE_STEPS * STEP_FRAMES, 80
PAIRS, STEPS = 128, 8000
LEARNING_RATE, WEIGHT_DECAY, SHARPNESS = 3e-3, 0.1, 12.0
DEGRADED_SHARE = 0.35
OTHER_CORPUS, OTHER_GENDER = 0.02, 0.25
"""How much less often a step takes such speakers, who are too easy to tell apart."""
CURVES, SHARED_COLOUR, OWN_COLOUR = 5, 0.35, 0.2
"""Smooth changes of the spectrum, in nepers: for both stretches of a pair, and for each."""
MASKED_BANDS = 6

Copies = list[list[np.ndarray]]
"""A recording's `log_mel` at each of `STRETCHES`, clean and degraded."""


def held_out(table: pa.Table) -> np.ndarray:
    """The rows that are kept for `benchmarks.voices`: some of the speakers who have several."""
    names = table["speaker"].to_pylist()
    several = [name for name, count in Counter(filter(None, names)).items() if count > 1]
    kept = {name for name in several if zlib.crc32(name.encode()) % HELD_OUT_ONE_IN == 0}
    return np.array([name in kept for name in names])


def speakers_of(table: pa.Table, random: np.random.Generator) -> dict[tuple, list[Copies]]:
    """By corpus, gender and name. A recording with no speaker counts as one."""
    table = table.filter(~held_out(table))
    speakers = defaultdict(list)
    for row, audio in zip(table.to_pylist(), decode_here(table), strict=True):
        if isinstance(audio, AudioError):
            continue
        samples = audio.waveform().numpy()
        copies = [_copies(resample_poly(samples, n, STRETCHES[0]), random) for n in STRETCHES]
        if min(len(bands) for both in copies for bands in both) >= LEAST_FRAMES:
            speakers[row["corpus"], row["gender"], row["speaker"] or row["id"]].append(copies)
    return speakers


def _copies(samples: np.ndarray, random: np.random.Generator) -> list[np.ndarray]:
    both = samples, degrade(samples - samples.mean(), random, int(random.integers(3)))
    batch = Batch([torch.from_numpy(each).float() for each in both], CPU)
    bands = log_mel(batch).half().split(speech_frames(batch)[0].lengths.tolist())
    return [each.numpy() for each in bands]


def _pair(recordings: list[Copies], stretch: int, random: np.random.Generator) -> list[np.ndarray]:
    """From two recordings, or else from the two ends of one."""
    chosen = np.resize(random.permutation(len(recordings)), 2)
    first, second = (recordings[n][stretch][int(random.random() < DEGRADED_SHARE)] for n in chosen)
    if len(recordings) == 1:
        share = random.uniform(0.35, 0.65)
        first, second = first[: int(share * len(first))], second[int(share * len(second)) :]
    starts = (random.integers(max(1, len(bands) - FRAMES + 1)) for bands in (first, second))
    return [
        bands.take(start + np.arange(FRAMES), 0, mode="wrap")
        for bands, start in zip((first, second), starts, strict=True)
    ]


def _disturbed(pairs: Tensor) -> Tensor:
    """Through other microphones, with a few bands hidden; shape (2 * pairs, FRAMES, BANDS)."""
    curves = torch.from_numpy(cosines(CURVES, BANDS)).float().T
    colours = SHARED_COLOUR * torch.randn(len(pairs), 1, 1, CURVES)
    colours = colours + OWN_COLOUR * torch.randn(len(pairs), 2, 1, CURVES)
    bands = (pairs + colours @ (curves / curves.amax(1, True))).flatten(0, 1)
    centres, widths = torch.rand(2, len(bands), 1, 1)
    hidden = (torch.arange(BANDS) - BANDS * centres).abs() < widths * MASKED_BANDS / 2
    return torch.where(hidden, bands.mean((1, 2), keepdim=True), bands)


def fit(
    speakers: dict[tuple, list[Copies]], steps: int, random: np.random.Generator
) -> dict[str, Tensor]:
    layers = {
        name: ((2 * torch.rand(inputs + 1, outputs) - 1) / inputs**0.5).requires_grad_()
        for name, (inputs, outputs) in SHAPES.items()
    }
    optimiser = torch.optim.AdamW(layers.values(), weight_decay=WEIGHT_DECAY, fused=True)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, LEARNING_RATE, steps, pct_start=0.1)
    corpora, genders, _ = np.array([*speakers], str).T
    recordings = [*speakers.values()]
    weights = np.array([*map(len, recordings)], float)
    count = min(PAIRS, len(speakers))
    for step in range(steps):
        leader = random.choice(len(weights), p=weights / weights.sum())
        chances = weights * np.where(corpora == corpora[leader], 1, OTHER_CORPUS)
        chances *= np.where(genders == genders[leader], 1, OTHER_GENDER)
        chances = np.repeat(chances, len(STRETCHES))
        chosen = random.choice(len(chances), count, False, chances / chances.sum())
        pairs = [_pair(recordings[n // len(STRETCHES)], n % len(STRETCHES), random) for n in chosen]
        with torch.autocast("cpu", torch.bfloat16, half_precision(CPU) == torch.bfloat16):
            prints = network(_disturbed(torch.from_numpy(np.array(pairs)).float()), layers)
        prints = functional.normalize(prints.float().mean(1))
        scores = (SHARPNESS * prints @ prints.T).fill_diagonal_(-torch.inf)
        loss = functional.cross_entropy(scores, torch.arange(2 * count) ^ 1)
        optimiser.zero_grad()
        loss.backward()
        optimiser.step()
        schedule.step()
        if step % 500 == 0:
            logger.info("Step %d of %d: loss %.2f", step, steps, loss.item())
    return {name: matrix.detach().half() for name, matrix in layers.items()}


def train(table: pa.Table, steps: int, random: np.random.Generator) -> dict[str, Tensor]:
    speakers = speakers_of(table, random)
    logger.info("Training on %d speakers", len(speakers))
    return fit(speakers, steps, random)


if __name__ == "__main__":
    train_network(train, __doc__, ("--steps", STEPS))
