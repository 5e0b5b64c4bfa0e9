"""Whole recordings packed into one tensor, on a common 10 ms grid."""

import copy
import inspect
from collections.abc import Callable, Mapping, Sequence
from functools import cached_property, wraps
from typing import Any, Concatenate

import numpy as np
import torch
from torch import Tensor

from gpuprof.dsp.device import CPU, is_gpu, map_blocks, to_device
from gpuprof.dsp.ragged import Ragged
from gpuprof.units import HOP, SAMPLE_RATE, Samples

GUARD: Samples = 10 * HOP
"""Zeros either side of every recording, so that no window or filter reaches a neighbour."""
MEAN_STEP = 2.0**-24
"""Taking a multiple of this from a sample rounds nothing, and rounding would move weak poles."""

Change = Callable[[Tensor, slice], Tensor]


class Batch:
    """Mono 16 kHz recordings at their original level, less their mean.

    Frame k of a recording is centred (k + 1/2) hops after its start, and a recording has one
    frame for each whole hop.

    Args:
        waveforms: float32, each of shape (samples,); all on the host, or all on `device`.
        kernels: `fused`, or `torch` for the batched torch forms of Levinson-Durbin and roots.
        dc: the means, if they are already taken from the waveforms.
        margins: samples at the start and end of each that are only its surroundings, shape
            (recordings, 2). Those at the start are whole hops.

    Attributes:
        samples: all recordings and their guards, shape (total,).
        lengths: samples in each recording, on the host.
        host_starts: where each begins in `samples`, a multiple of the hop; `starts` on the device.
        dc: the mean that was taken from each.
        frames: the layout of every frame track.
        context: of a batch that `focused` gave: the whole, and this one's rows among its frames.
    """

    def __init__(
        self,
        waveforms: Sequence[Tensor],
        device: torch.device,
        kernels: str = "fused",
        dc: Tensor | None = None,
        margins: np.ndarray | None = None,
    ) -> None:
        self.kernels = kernels
        self.margins = np.zeros((len(waveforms), 2), np.int64) if margins is None else margins
        self.context: tuple[Batch, Tensor] | None = None
        self.lengths = np.array([waveform.numel() for waveform in waveforms], dtype=np.int64)
        spans = self.lengths + -self.lengths % HOP + GUARD
        self.host_starts = GUARD + np.cumsum(spans) - spans
        self.samples = pack(waveforms, spans - self.lengths, device)
        self.device = self.samples.device
        self.starts = to_device(self.host_starts, self.device)
        self.frames = Ragged(self.lengths // HOP, self.device)
        self.dc = self._remove_mean(Ragged(spans // HOP, self.device)) if dc is None else dc
        self._tracks: dict[tuple[Any, ...], Any] = {}

    def __len__(self) -> int:
        return len(self.lengths)

    @property
    def durations(self) -> np.ndarray:
        """Seconds."""
        return self.lengths / SAMPLE_RATE

    def waveform(self, row: int) -> Tensor:
        start = int(self.host_starts[row])
        return self.samples[start : start + int(self.lengths[row])]

    def only(self, rows: np.ndarray, changed: Mapping[int, Tensor] | None = None) -> "Batch":
        """These recordings, by their numbers, with other waveforms for those that are `changed`."""
        changed = changed or {}
        waveforms = [
            changed[row] if row in changed else self.waveform(row) for row in rows.tolist()
        ]
        dc = self.dc[to_device(rows, self.device)]
        return Batch(waveforms, self.device, self.kernels, dc, self.margins[rows])

    def focused(self) -> "Batch":
        """The recordings less their margins, which windows and each `frame_track` still take in."""
        if not self.margins.any():
            return self
        inner, before = copy.copy(self), self.margins[:, 0]
        vars(inner).pop("centres", None)
        inner.host_starts = self.host_starts + before
        inner.starts = to_device(inner.host_starts, self.device)
        inner.lengths = self.lengths - self.margins.sum(1)
        inner.frames = frames = Ragged(inner.lengths // HOP, self.device)
        firsts = to_device(self.frames.host_offsets[:-1] + before // HOP, self.device)
        inner.context = self, firsts[frames.owner] + frames.position
        inner.margins, inner._tracks = 0 * self.margins, {}
        return inner

    def given(self, tracks: Mapping[Callable[["Batch"], Any], Any]) -> "Batch":
        """The same recordings, with these values of `@shared` tracks. Others follow from them."""
        other = copy.copy(self)
        other._tracks = {_key(compute): values for compute, values in tracks.items()}
        return other

    def rewrite(
        self, starts: np.ndarray, stops: np.ndarray, size: Samples, change: Change, width: int = 0
    ) -> None:
        """Changes stretches of `samples` in place. Call `refresh` afterwards.

        Args:
            starts, stops: of stretches of up to `size` samples that lie apart.
            change: from the stretches of a block, shape (block, size), and that block.
            width: as in `map_windows`.
        """
        bounds = to_device(np.stack([starts, stops]), self.device)

        def work(block: slice) -> Tensor:
            places = bounds[0, block, None] + torch.arange(size, device=self.device)
            inside = places < bounds[1, block, None]
            places *= inside  # The rest go to the first guard, and leave it silent.
            self.samples[places] = change(self.samples[places], block) * inside
            return inside[:, 0]

        map_blocks(work, len(starts), width or size, self.samples)

    def refresh(self, changed: np.ndarray, costly: Callable[["Batch"], Tensor]) -> None:
        """Forgets every track but one `@shared` by frame, which is mended for these recordings."""
        kept = costly(self)
        rows = np.flatnonzero(np.repeat(changed, self.frames.lengths))
        self._tracks.clear()
        if not changed.all():
            kept[to_device(rows, self.device)] = costly(self.only(np.flatnonzero(changed)))
            self._tracks[_key(costly)] = kept

    def _remove_mean(self, hops: Ragged) -> Tensor:
        blocks = self.samples[GUARD:].view(-1, HOP)
        lengths = to_device(self.lengths, self.device)
        mean = hops.sum(blocks.sum(1)) / lengths.clamp(min=1)
        mean = ((mean / MEAN_STEP).round() * MEAN_STEP).float()
        filled = lengths[hops.owner] - hops.position * HOP
        blocks -= torch.where(filled >= HOP, mean[hops.owner], 0.0)[:, None]
        in_last_hop = torch.arange(HOP, device=self.device) < (lengths % HOP)[:, None]
        blocks[hops.offsets[:-1] + lengths // HOP] -= in_last_hop * mean[:, None]
        return mean

    @cached_property
    def centres(self) -> Tensor:
        """The index in `samples` of each frame's centre."""
        return self.starts[self.frames.owner] + self.frames.position * HOP + HOP // 2

    def map_windows(
        self,
        compute: Callable[[Tensor, slice], Tensor],
        length: Samples,
        centres: Tensor | None = None,
        signal: Tensor | None = None,
        width: int | None = None,
    ) -> Tensor:
        """Applies `compute` to windows of the signal, a cache-sized block at a time.

        Args:
            compute: takes a fresh copy of a block's windows, shape (block, length), and the slice
                of `centres` that they are; returns one row for each.
            centres: indices into the signal; by default every frame's.
            signal: by default `samples`.
            width: values per window in the largest temporary; by default `length`.
        """
        signal = self.samples if signal is None else signal
        starts = (self.centres if centres is None else centres) - length // 2
        count = len(starts)
        if count == 0:  # FFT libraries refuse an empty batch.
            starts = starts.new_zeros(1)
        windows = signal.unfold(0, length, 1)
        return map_blocks(
            lambda block: compute(windows.index_select(0, starts[block]), block),
            len(starts),
            width or length,
            signal,
        )[:count]


@torch.no_grad()
def pack(waveforms: Sequence[Tensor], gaps: np.ndarray, device: torch.device) -> Tensor:
    """A guard, then each waveform and its gap of zeros. From the host, that is one transfer."""
    on_host = all(waveform.is_cpu for waveform in waveforms)
    zeros = torch.zeros(GUARD + HOP, device=CPU if on_host else device)
    silences = {gap: zeros[:gap] for gap in np.unique(gaps).tolist()}
    pieces = [zeros[:GUARD]]
    for waveform, gap in zip(waveforms, gaps.tolist(), strict=True):
        pieces += waveform, silences[gap]
    if not (on_host and is_gpu(device)):
        return torch.cat(pieces).to(device, torch.float32)
    pinned = torch.empty(sum(map(len, pieces)), pin_memory=True)
    return torch.cat(pieces, out=pinned).to(device, non_blocking=True)


def _key(compute: Callable[..., Any], /, *settings: object, **named: object) -> tuple[object, ...]:
    return inspect.unwrap(compute), repr(settings), repr(named)


def shared[**Settings, Track](
    compute: Callable[Concatenate[Batch, Settings], Track],
) -> Callable[Concatenate[Batch, Settings], Track]:
    """Computes a track once for a batch and its settings. Callers must not change the result."""

    @wraps(compute)
    def once(batch: Batch, /, *settings: Settings.args, **named: Settings.kwargs) -> Track:
        key = _key(compute, *settings, **named)
        if key not in batch._tracks:
            batch._tracks[key] = compute(batch, *settings, **named)
        return batch._tracks[key]

    return once


def frame_track[**Settings](
    compute: Callable[Concatenate[Batch, Settings], Tensor],
) -> Callable[Concatenate[Batch, Settings], Tensor]:
    """As `shared`, for one row a frame. A focused batch takes its rows from the whole."""

    @shared
    @wraps(compute)
    def track(batch: Batch, /, *settings: Settings.args, **named: Settings.kwargs) -> Tensor:
        if batch.context is None:
            return compute(batch, *settings, **named)
        whole, rows = batch.context
        return track(whole, *settings, **named)[rows]

    return track
