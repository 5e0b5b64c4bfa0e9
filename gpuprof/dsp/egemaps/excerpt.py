"""The samples that eGeMAPS sees, and its two grids of frames."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np
import torch
from torch import Tensor

from gpuprof.dsp import statistics
from gpuprof.dsp.batch import Batch
from gpuprof.dsp.device import map_blocks
from gpuprof.dsp.ragged import Ragged
from gpuprof.dsp.speech import gain
from gpuprof.dsp.voice.frames import scope
from gpuprof.units import HOP, Samples

SHORT_WINDOW: Samples = 2 * HOP
LONG_WINDOW: Samples = 6 * HOP
FULL_SCALE = 32768
STEP_TOLERANCE = 0.01
"""Of a 16-bit step: more than taking the mean away and adding it back can move a sample."""
SPARE_HOPS = 7
"""After the last recording, so that a padded window can start at any hop."""


@dataclass(frozen=True)
class Grid:
    """Frames that start at consecutive hops and end within their recording.

    Attributes:
        hops: the hop of the excerpt at which each frame starts.
    """

    layout: Ragged
    hops: Tensor


def shortened(layout: Ragged, rows: int) -> tuple[Ragged, Tensor]:
    """The layout without each recording's last `rows`, and the indices of the rows that stay."""
    kept = Ragged(np.maximum(layout.lengths - rows, 0), layout.device)
    return kept, layout.offsets[kept.owner] + kept.position


class Excerpt:
    """The hops of each recording that are analysed, end to end.

    A model's run from the first speech to the last, free of DC and at a standard level. Otherwise
    they are the whole recording, cut to 16 bits as openSMILE cuts it, which decides the spectrum
    of near silence.

    Attributes:
        rows: the batch's frame for each hop.
        starts: where each hop begins in the batch's samples.
        short, long: the 20 ms and the 60 ms frames.
    """

    def __init__(self, batch: Batch, for_model: bool) -> None:
        if for_model:
            layout, self.rows = batch.frames.select(scope(batch, True).frames)
        else:
            layout, self.rows = batch.frames, torch.arange(batch.frames.total, device=batch.device)
        self.short, self.long = (
            Grid(*shortened(layout, size // HOP - 1)) for size in (SHORT_WINDOW, LONG_WINDOW)
        )
        starts = batch.centres[self.rows] - HOP // 2
        offsets, scales = batch.dc, torch.full_like(batch.dc, FULL_SCALE)
        if for_model:
            means = batch.samples.view(-1, HOP).mean(1)[starts // HOP]
            offsets, scales = -statistics.mean(means, layout), gain(batch)
        self.starts, offsets, scales = (
            torch.nn.functional.pad(values, (0, SPARE_HOPS))
            for values in (starts, offsets[layout.owner], scales[layout.owner])
        )

        # Not through the batch, which holds this: the cycle would keep both in memory.
        source, hops = batch.samples.view(-1, HOP), self.starts // HOP

        def read(block: slice) -> Tensor:
            samples = source.index_select(0, hops[block])
            samples.add_(offsets[block, None]).mul_(scales[block, None])
            if not for_model:
                # Toward zero. Torch's `trunc` takes twenty times as long as its `round`.
                samples.sub_(samples.sign(), alpha=0.5 - STEP_TOLERANCE).round_()
                samples *= 1 / (FULL_SCALE - 1)
            return samples

        self._read = partial(map_blocks, read, len(self.starts), 2 * HOP, source)

    @cached_property
    def _samples(self) -> Tensor:
        return self._read().view(-1)

    def release(self) -> None:
        """Frees its copy of the samples, until they are next needed."""
        vars(self).pop("_samples", None)

    def map_grid(
        self, compute: Callable[[Tensor], Tensor], grid: Grid, length: Samples, history: int = 0
    ) -> Tensor:
        """Applies `compute` to blocks of consecutive windows, which it must not change.

        Args:
            length: of a window, which may run on into the next recording.
            history: windows that precede each block but the first; their rows are dropped.
        """

        def of_block(block: slice) -> Tensor:
            before = min(block.start, history)
            return compute(windows[block.start - before : block.stop])[before:]

        windows, count = self._samples.unfold(0, length, HOP), len(self.rows) + 1
        return map_blocks(of_block, count, length // 2, windows).index_select(0, grid.hops)

    def map_hops(
        self, compute: Callable[[Tensor, slice], Tensor], hops: Tensor, length: Samples
    ) -> Tensor:
        """As `Batch.map_windows`, for the windows that start at `hops`."""
        some = hops if len(hops) else hops.new_zeros(1)
        windows = self._samples.unfold(0, length, HOP)
        return map_blocks(
            lambda block: compute(windows.index_select(0, some[block]), block),
            len(some),
            length,
            self._samples,
        )[: len(hops)]
