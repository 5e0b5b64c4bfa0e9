"""Any sample rate to 16 kHz: a windowed sinc."""

from collections.abc import Iterable, Iterator, Sequence
from fractions import Fraction
from functools import lru_cache
from itertools import chain
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from gpuprof.dsp.banks import kaiser_sincs
from gpuprof.dsp.device import CPU, constant, map_blocks, to_device
from gpuprof.dsp.product import product
from gpuprof.dsp.spectrum import fft_places, fft_turns
from gpuprof.kernels.decimation import POINTS, decimation
from gpuprof.units import SAMPLE_RATE, Samples

# Flat to 7.6 kHz, the top of the mel bands, and 70 dB down where aliases would reach them.
ZERO_CROSSINGS = 48
ROLLOFF = 0.99
KAISER_BETA = 7.0
LONGEST_PERIOD: Samples = 2000
"""Every usual rate is exact. An odd one such as 44,101 Hz is rounded, by under 0.03%."""
ROW_OUTPUTS = 32
KEPT = 408
"""Outputs of each of the kernel's transforms. The filter's length takes up the rest."""
LARGEST_FACTOR = 6


class _Plan(NamedTuple):
    """Each `span` of inputs gives `outputs`, and begins `step` after the last."""

    span: Samples
    step: Samples
    outputs: Samples
    reach: Samples


@lru_cache(maxsize=16)
def _design(rate: int) -> tuple[np.ndarray, Samples, Samples]:
    """The filter of shape (inputs, outputs), the inputs between its uses, and its reach."""
    ratio = Fraction(SAMPLE_RATE, rate).limit_denominator(LONGEST_PERIOD)
    outputs, step = ratio.numerator, ratio.denominator
    if ratio == 1:
        return np.eye(ROW_OUTPUTS), ROW_OUTPUTS, 0
    phases, reach = kaiser_sincs(step, outputs, ZERO_CROSSINGS, ROLLOFF, KAISER_BETA)
    periods = -(-ROW_OUTPUTS // outputs)
    shifted = [
        np.pad(phases, [(0, 0), (period * step, (periods - 1 - period) * step)])
        for period in range(periods)
    ]
    return np.concatenate(shifted).T, periods * step, reach


def _factor(rate: int, samples: Tensor) -> int:
    """For a whole multiple of 16 kHz on a CPU, where transforms beat the product; else 0."""
    factor, rest = divmod(rate, SAMPLE_RATE)
    return factor if samples.is_cpu and not rest and factor <= LARGEST_FACTOR else 0


def _plan(rate: int, samples: Tensor) -> _Plan:
    matrix, step, reach = _design(rate)
    if factor := _factor(rate, samples):
        return _Plan(factor * (KEPT + POINTS), 2 * KEPT * factor, 2 * KEPT, reach)
    return _Plan(len(matrix), step, matrix.shape[1], reach)


@constant
def _filter(rate: int) -> np.ndarray:
    return _design(rate)[0]


@constant
def _responses(rate: int) -> np.ndarray:
    taps, factor = _design(rate)[0][:, 0], rate // SAMPLE_RATE
    phases = [np.fft.ifft(taps[phase::factor], POINTS) for phase in range(factor)]
    return np.stack(phases).view(np.float64)


def _convolve(samples: Tensor, rate: int) -> Tensor:
    span, step, outputs, _ = _plan(rate, samples)
    rows = samples.unfold(0, span, step)
    if factor := _factor(rate, samples):
        tables = _responses(CPU, rate), fft_turns(CPU, POINTS), fft_places(CPU, POINTS)
        result = samples.new_empty(len(rows) * outputs)
        decimation.launch(len(rows), samples, *tables, KEPT, result, factor=factor)
        return result
    matrix = _filter(samples.device, rate)
    return map_blocks(
        lambda block: product(rows[block].contiguous(), matrix), len(rows), span, samples
    ).flatten()


def resample(waveforms: Tensor, rate: int) -> Tensor:
    """Float32 of shape (..., samples) at 16 kHz, on the device where it is."""
    if rate == SAMPLE_RATE:
        return waveforms
    span, step, outputs, reach = _plan(rate, waveforms)
    *leading, length = waveforms.shape
    if not waveforms.numel():
        return waveforms[..., : -(-length * outputs // step)]
    rows, more = -(-length // step), -(-span // step)
    first, last = waveforms[..., :1], waveforms[..., -1:]
    after = (rows + more) * step - reach - length
    padded = torch.cat([first.expand(*leading, reach), waveforms, last.expand(*leading, after)], -1)
    resampled = _convolve(padded.view(-1), rate)
    kept, stride = -(-length * outputs // step), (rows + more) * outputs
    return resampled.unfold(0, kept, stride).reshape(*leading, kept)


def resample_each(signal: Tensor, lengths: Sequence[int], rate: int) -> Sequence[Tensor]:
    """`resample` of the waveforms that lie end to end in `signal`, none empty, in one product."""
    waveforms = signal.split(list(lengths))
    if rate == SAMPLE_RATE:
        return waveforms
    span, step, outputs, reach = _plan(rate, signal)
    counts = np.array(lengths)
    rows = -(-counts // step) + -(-span // step)
    # The ends are held, since a step down to zero would ring.
    stops = np.cumsum(counts)
    ends = np.stack([stops - counts, stops - 1], 1).ravel()
    held = np.stack([np.full_like(counts, reach), rows * step - reach - counts], 1).ravel()
    edges, repeats = to_device(np.stack([ends, held]), signal.device)
    margins = signal[edges].repeat_interleave(repeats, output_size=int(held.sum()))
    around = margins.split(held.tolist())
    padded = torch.cat([*chain(*zip(around[::2], waveforms, around[1::2], strict=True))])
    resampled = _convolve(padded, rate)
    kept = -(-counts * outputs // step)
    sizes = np.stack([kept, rows * outputs - kept], 1).ravel()
    sizes[-1] -= sizes.sum() - len(resampled)
    return resampled.split(sizes.tolist())[::2]


def resample_blocks(blocks: Iterable[Tensor], rate: int) -> Iterator[Tensor]:
    """`resample` of a waveform that arrives in pieces of any length."""
    if rate == SAMPLE_RATE:
        yield from blocks
        return
    pieces = (block for block in blocks if len(block))
    block = next(pieces, None)
    if block is None:
        return
    span, step, outputs, reach = _plan(rate, block)
    pending, received, sent = block[:1].expand(reach), 0, 0
    while (following := next(pieces, None)) is not None:
        pending, received, block = torch.cat([pending, block]), received + len(block), following
        if len(pending) >= span:
            done = _convolve(pending, rate)
            pending, sent = pending[len(done) // outputs * step :], sent + len(done)
            yield done
    total = -(-(received + len(block)) * outputs // step)
    yield _convolve(torch.cat([pending, block, block[-1:].expand(span)]), rate)[: total - sent]
