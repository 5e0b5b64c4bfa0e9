"""Finds mains hum and other steady tones under a voice, and subtracts them."""

from functools import partial
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from gpuprof.dsp import statistics
from gpuprof.dsp.batch import Batch, shared
from gpuprof.dsp.device import constant, map_blocks, to_device, to_host
from gpuprof.dsp.mel import band_centres, mel_power
from gpuprof.dsp.ragged import Ragged
from gpuprof.dsp.spectrum import emphasis_gain
from gpuprof.dsp.speech import SPEECH_RMS, gain, speech_frames
from gpuprof.dsp.tones import HIGHEST, SILENT, SPANS, STEP, TONES, steady_tones
from gpuprof.units import HOP, Decibels, Samples

# In steps of 32 ms.
CHUNK, SPAN, LEAST_STEPS = 128, max(SPANS), 30
"""Each chunk's tones are measured over the span around it."""

# Against the power of the speech.
FAINTEST: Decibels = -28.0
LOUDEST: Decibels = -8.0
"""Louder tones are the sound itself, such as a steady vowel."""
LOWEST_FLOOR: Decibels = -32.0
DEAD: Decibels = -70.0
FLOOR_FRAMES, FLOOR_RANK = 6, 3
"""A band's floor is the third lowest of its means over 60 ms."""
TONE_BANDS = int((band_centres() < HIGHEST).sum())
SILENCE_SAMPLES: Samples = 64
FINE: Samples = 32


class Chunks(NamedTuple):
    """In steps from the start of the recording that is their `owner`."""

    owner: np.ndarray
    first: np.ndarray
    stop: np.ndarray
    span_start: np.ndarray

    def where(self, kept: np.ndarray) -> "Chunks":
        return Chunks(*(values[kept] for values in self))


def remove_hum(batch: Batch) -> np.ndarray:
    """Changes the batch, and returns which recordings had hum. The others stay bit for bit."""
    changed, chunks = np.zeros(len(batch), bool), _chunks(batch)
    for by_band in (False, True):  # The first is cheaper, and never lower.
        if len(chunks.owner):
            chunks = chunks.where(_floors(batch, chunks, by_band) > _ratio(LOWEST_FLOOR))
    if not len(owner := chunks.owner):
        return changed
    tones = _tones(batch, chunks)
    power = to_host(tones[..., 1].square().sum(1) / 2) / SPEECH_RMS**2
    changed[owner[power > _ratio(FAINTEST)]] = True
    changed[owner[power > _ratio(LOUDEST)]] = False
    if changed.any():
        kept = np.flatnonzero(changed[owner])
        _subtract(batch, chunks.where(kept), tones[to_device(kept, batch.device)])
        batch.refresh(changed, mel_power)
    return changed


def _ratio(level: Decibels) -> float:
    return 10 ** (level / 10)


def _chunks(batch: Batch) -> Chunks:
    counts = -(-batch.lengths // STEP)
    is_short = counts <= SPAN
    steps = Ragged(np.where(is_short, counts >= LEAST_STEPS, counts), batch.device)
    _, first, stop, _, owner = steps.chunks(CHUNK).T
    first, stop = (rows - steps.host_offsets[owner] for rows in (first, stop))
    stop, latest = np.where(is_short[owner], counts[owner], stop), (counts[owner] - SPAN).clip(0)
    return Chunks(owner, first, stop, (first - (SPAN - CHUNK) // 2).clip(0, latest))


def _tones(batch: Batch, chunks: Chunks) -> Tensor:
    """A short recording is searched in the shortest span that holds it."""
    owner, device = chunks.owner, batch.device
    origins, lengths = batch.host_starts[owner], batch.lengths[owner]
    bounds = np.stack([origins + chunks.span_start * STEP, origins + lengths, owner])
    spans = np.take(SPANS, np.searchsorted(SPANS[:-1], lengths / STEP))
    tones = torch.empty(len(owner), TONES, 3, device=device)

    def search(span: int, given: Tensor, block: slice) -> Tensor:
        starts, ends, owners = given[:, block]
        return steady_tones(batch, starts, ends, owners, span)

    for span in np.unique(spans).tolist():
        alike = np.flatnonzero(spans == span)
        work = partial(search, span, to_device(bounds[:, alike], device))
        tones[to_device(alike, device)] = map_blocks(work, len(alike), span * STEP, tones)
    return tones


@constant
def _band_weights() -> np.ndarray:
    return 1 / emphasis_gain(band_centres())


@shared
def _relative_power(batch: Batch) -> tuple[Tensor, Tensor]:
    """Each frame's power against the mean of its recording's speech, and that mean."""
    layout, rows = speech_frames(batch)
    power = mel_power(batch) @ _band_weights(batch.device)
    speech = statistics.mean(power[rows], layout)
    return power / speech[batch.frames.owner], speech


def _floors(batch: Batch, chunks: Chunks, by_band: bool) -> np.ndarray:
    """The power that never leaves a span, digital silence aside. Hum can be no louder."""
    frames, device, owner = batch.frames, batch.device, chunks.owner
    (relative, speech), weights = _relative_power(batch), _band_weights(device)[:TONE_BANDS]
    first = frames.host_offsets[owner] + chunks.span_start * STEP // HOP
    given = to_device(np.stack([first, frames.host_offsets[owner + 1], owner]), device)
    count = SPAN * STEP // HOP // FLOOR_FRAMES * FLOOR_FRAMES

    def floor(block: slice) -> Tensor:
        start, stop, recording = given[:, block]
        rows = (start[:, None] + torch.arange(count, device=device)).unflatten(
            1, (-1, FLOOR_FRAMES)
        )
        inside, rows = rows[..., -1] < stop[:, None], rows.clamp(max=frames.total - 1)
        power = relative[rows, None]
        dead = (power.amin(2) <= _ratio(DEAD)) | ~inside[..., None]
        means = (mel_power(batch)[rows, :TONE_BANDS] if by_band else power).mean(2)
        lowest = means.masked_fill_(dead, torch.inf).topk(FLOOR_RANK, 1, False).values[:, -1]
        lowest = lowest.nan_to_num_(posinf=0)
        return lowest @ weights / speech[recording] if by_band else lowest[:, 0]

    return to_host(map_blocks(floor, len(owner), count * (TONE_BANDS if by_band else 1), given))


def _subtract(batch: Batch, chunks: Chunks, tones: Tensor) -> None:
    steps = Ragged(chunks.stop - chunks.first, batch.device)
    chunk = np.repeat(np.arange(len(steps)), steps.lengths)
    position = np.arange(steps.total) + (chunks.first - steps.host_offsets[:-1])[chunk]
    owner = chunks.owner[chunk]
    elapsed = to_device((position - chunks.span_start[chunk]) * STEP, batch.device)
    level, times = (
        gain(batch)[to_device(owner, batch.device), None],
        torch.arange(STEP, device=batch.device),
    )
    turn, amplitude, phase = tones.unbind(2)
    own = steps.owner

    def subtract(samples: Tensor, block: slice) -> Tensor:
        turns = turn[own[block]]
        phases = phase[own[block]] + (turns.double() * elapsed[block, None] % (2 * np.pi)).float()
        # The cosine of a sum, so that each stretch of `FINE` samples shares one set of waves.
        coarse = torch.addcmul(phases[:, None], turns[:, None], times[::FINE, None])
        fine, sizes = turns[..., None] * times[:FINE], amplitude[own[block], None]
        hum = (sizes * coarse.cos()) @ fine.cos() - (sizes * coarse.sin()) @ fine.sin()
        hum = hum.flatten(1) / level[block]
        live = samples.unflatten(1, (-1, SILENCE_SAMPLES)).std(2) * level[block] > SILENT
        return samples - hum * live.repeat_interleave(SILENCE_SAMPLES, 1)

    starts = batch.host_starts[owner] + position * STEP
    stops = np.minimum(starts + STEP, (batch.host_starts + batch.lengths)[owner])
    batch.rewrite(starts, stops, STEP, subtract, 2 * STEP)
