"""Tensors to waveforms on the device where they are, by the rules for arrays and files."""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from gpuprof.audio.arrays import check_array
from gpuprof.audio.limits import check_format
from gpuprof.audio.samples import LARGEST_SAMPLE, channel_weights
from gpuprof.dsp.device import to_device, to_host
from gpuprof.dsp.resample import resample_each
from gpuprof.errors import AudioError


def from_tensors(recordings: Sequence[tuple[Tensor, int]]) -> list[Tensor | None]:
    """Float32 at 16 kHz for each (samples, rate), or None where it would not be a recording.

    The host reads only what it must decide: whether samples are finite, and how channels relate.
    """
    rated: dict[int, dict[int, Tensor]] = defaultdict(dict)
    for row, (samples, rate) in enumerate(recordings):
        if (channels := _channels(samples, rate)) is not None:
            rated[int(rate)][row] = channels
    found: dict[int, Tensor] = {}
    for rate, rows in rated.items():
        mono = _finite(_mixed(rows))
        if mono:
            signal, lengths = torch.cat([*mono.values()]), [m.numel() for m in mono.values()]
            found.update(zip(mono, resample_each(signal, lengths, rate), strict=True))
    return [found.get(row) for row in range(len(recordings))]


def _channels(samples: Tensor, rate: int) -> Tensor | None:
    """Float32, of shape (samples,) or (channels, samples)."""
    check_array(samples, not samples.is_complex() and samples.dtype != torch.bool, rate)
    if not samples.numel():
        return None
    if samples.ndim == 2:
        samples = samples if samples.shape[0] < samples.shape[1] else samples.T
        samples = samples[0] if len(samples) == 1 else samples
    try:
        check_format(rate, len(samples) if samples.ndim == 2 else 1)
    except AudioError:
        return None
    if samples.is_floating_point():
        return samples.float()
    bits = 8 * samples.itemsize
    if samples.dtype == torch.int64:  # Python's integers. No audio has 64 bits.
        low, high = to_host(torch.stack(samples.aminmax())).tolist()
        bits = next(size for size in (16, 32, 64) if max(-low - 1, high) < 2 ** (size - 1))
    scaled = samples.float() * 2.0 ** (1 - bits)
    return scaled if samples.is_signed() else scaled - 1


def _mixed(rows: dict[int, Tensor]) -> dict[int, Tensor]:
    several = {row: samples for row, samples in rows.items() if samples.ndim == 2}
    if not several:
        return rows
    centred = (samples - samples.mean(1, keepdim=True) for samples in several.values())
    products = torch.cat([(channels @ channels.T).flatten() for channels in centred])
    counts = np.array([len(samples) for samples in several.values()])
    covariances = np.split(to_host(products).astype(float), np.cumsum(counts**2)[:-1])
    with np.errstate(all="ignore"):  # What is not finite stays so.
        weights = [
            channel_weights(c.reshape(n, n)) for c, n in zip(covariances, counts, strict=True)
        ]
    shares = to_device(np.concatenate(weights), products.device).split(counts.tolist())
    return rows | {row: share @ several[row] for row, share in zip(several, shares, strict=True)}


def _finite(rows: dict[int, Tensor]) -> dict[int, Tensor]:
    if to_host(torch.cat([*rows.values()]).abs_().amax()) <= LARGEST_SAMPLE:
        return rows
    peaks = to_host(torch.stack([samples.abs().amax() for samples in rows.values()]))
    return {row: rows[row] for row, peak in zip(rows, peaks, strict=True) if peak <= LARGEST_SAMPLE}
