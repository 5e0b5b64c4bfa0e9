"""Rows of several recordings packed along one axis."""

from collections.abc import Callable
from functools import cached_property

import numpy as np
import torch
from torch import Tensor

from gpuprof.dsp.device import to_device, to_host
from gpuprof.kernels.segment_sum import segment_sum

SUM_RUN_ROWS = 1024


def _offsets(lengths: np.ndarray) -> np.ndarray:
    return np.concatenate([[0], np.cumsum(lengths)]).astype(np.int64)


class Ragged:
    """Says which rows of a packed tensor belong to which recording.

    Args:
        lengths: rows of each recording, on the host.
    """

    def __init__(self, lengths: np.ndarray, device: torch.device) -> None:
        self.lengths = np.asarray(lengths, dtype=np.int64)
        self.device = device
        self.host_offsets = _offsets(self.lengths)
        self.total = int(self.host_offsets[-1])

    def __len__(self) -> int:
        return len(self.lengths)

    @cached_property
    def offsets(self) -> Tensor:
        """First row of each recording, then the total; shape (recordings + 1,)."""
        return to_device(self.host_offsets, self.device)

    @cached_property
    def counts(self) -> Tensor:
        """`lengths` on the device."""
        return self.offsets.diff()

    @cached_property
    def owner(self) -> Tensor:
        """The recording of each row."""
        return torch.repeat_interleave(self.counts, output_size=self.total)

    @cached_property
    def position(self) -> Tensor:
        """The index of each row within its recording."""
        return self._rows - self.offsets.index_select(0, self.owner)

    def shifted(self, steps: int, rows: Tensor | None = None) -> Tensor:
        """The row `steps` after each row (or each of `rows`), held at its recording's ends."""
        if rows is None:
            return (self._rows + steps).clamp_(*self._ends)
        return (rows + steps).clamp_(*(ends[rows] for ends in self._ends))

    @cached_property
    def _rows(self) -> Tensor:
        return torch.arange(self.total, device=self.device)

    @cached_property
    def _ends(self) -> tuple[Tensor, Tensor]:
        """The first and the last row of each row's recording."""
        first = self._rows - self.position
        return first, first + self.counts.index_select(0, self.owner) - 1

    def around(
        self, values: Tensor, radius: int, outside: float, reduce: Callable[[Tensor], Tensor]
    ) -> Tensor:
        """Reduces each row's neighbourhood, in which `outside` stands beyond its recording.

        Args:
            values: shape (rows, ...).
            reduce: takes neighbourhoods of shape (any, ..., 2 * radius + 1); drops the last axis.
        """
        rows = self._rows.add(self.owner, alpha=radius)
        length = self.total + (len(self) + 2) * radius + 1
        line = values.new_full((length, *values.shape[1:]), outside)
        line[radius:].index_copy_(0, rows, values)
        return reduce(line.unfold(0, 2 * radius + 1, 1)).index_select(0, rows)

    def select(self, mask: Tensor) -> tuple["Ragged", Tensor]:
        """The layout and indices of the rows where `mask` holds. Waits for the device."""
        chosen = Ragged(to_host(self.sum(mask)), self.device)
        return chosen, torch.nonzero_static(mask, size=chosen.total)[:, 0]

    def chunks(self, size: int, overlap: int = 0) -> np.ndarray:
        """Cuts each recording into runs of `size` rows from its beginning, for serial work.

        Returns:
            shape (chunks, 5): `start, keep_start, keep_stop, stop, recording`. Work runs from
            start to stop, which add up to `overlap` rows either side; the kept rows cover every
            row exactly once.
        """
        counts = -(-self.lengths // size)
        owner = np.repeat(np.arange(len(self)), counts)
        first, last = self.host_offsets[owner], self.host_offsets[owner + 1]
        keep_start = first + size * (np.arange(len(owner)) - _offsets(counts)[owner])
        keep_stop = np.minimum(keep_start + size, last)
        start, stop = np.maximum(keep_start - overlap, first), np.minimum(keep_stop + overlap, last)
        return np.stack([start, keep_start, keep_stop, stop, owner], axis=1)

    @cached_property
    def _sum_levels(self) -> list[Tensor]:
        """Offsets of runs within recordings, then of recordings among those runs."""
        if self.lengths.max(initial=0) <= SUM_RUN_ROWS:
            return [self.offsets]
        runs = np.append(self.chunks(SUM_RUN_ROWS)[:, 1], self.total)
        recordings = _offsets(-(-self.lengths // SUM_RUN_ROWS))
        return [to_device(runs, self.device), to_device(recordings, self.device)]

    def sum(self, values: Tensor) -> Tensor:
        """Float64 sums per recording of shape (rows, ...), in a fixed order, skipping NaN."""
        shape = values.shape[1:]
        if values.dtype != torch.float64:
            values = values.float()
        values = values.reshape(len(values), shape.numel()).contiguous()
        for offsets in self._sum_levels:
            sums = values.new_empty((len(offsets) - 1, values.shape[1]), dtype=torch.float64)
            segment_sum.launch(sums.numel(), values, offsets, sums)
            values = sums
        return values.reshape(len(self), *shape)
