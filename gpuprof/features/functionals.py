"""Jaid et al.'s nineteen functionals of MFCC 1 to 12, F0 and voicing probability."""

import torch
from torch import Tensor

from gpuprof.dsp import statistics
from gpuprof.dsp.batch import Batch
from gpuprof.dsp.egemaps.contours import smooth, smooth_nonzero
from gpuprof.dsp.egemaps.descriptors import Descriptors, descriptors
from gpuprof.dsp.egemaps.excerpt import Grid
from gpuprof.dsp.egemaps.pitch import RANGE
from gpuprof.dsp.egemaps.spectral import CEPSTRA, MFCC
from gpuprof.dsp.ragged import Ragged
from gpuprof.features.stream import Stream
from gpuprof.units import FRAME_RATE

TRACKS = (*(f"mfcc{number}" for number in range(1, CEPSTRA + 1)), "F0", "voiceProb")
FUNCTIONALS = (
    *("max", "min", "range", "maxPos", "minPos", "amean"),
    *("linregc1", "linregc2", "linregerrA", "linregerrQ", "stddev", "skewness", "kurtosis"),
    *("quartile1", "quartile2", "quartile3", "iqr1-2", "iqr2-3", "iqr1-3"),
)


def functionals(values: Tensor, layout: Ragged) -> Tensor:
    """`FUNCTIONALS` of each column, with time in seconds from the first frame.

    Args:
        values: shape (frames, columns); NaN where a frame does not count.

    Returns:
        shape (recordings, columns, 19).
    """
    counts = statistics.count(values, layout)

    def mean(terms: Tensor) -> Tensor:
        return (layout.sum(terms) / counts).float()

    def per_frame(pooled: Tensor) -> Tensor:
        return pooled.index_select(0, layout.owner)

    times = values * 0 + (layout.position / FRAME_RATE)[:, None]  # NaN where the values are.
    low, *quartiles, high = statistics.percentiles(values, layout, (0, 25, 50, 75, 100)).unbind(-1)
    high_at, low_at = (
        -statistics.maximum(torch.where(values == per_frame(extreme), -times, torch.nan), layout)
        for extreme in (high, low)
    )
    centre, middle = mean(values), mean(times)
    centred, elapsed = values - per_frame(centre), times - per_frame(middle)
    squares = centred.square()
    variance = mean(squares)
    slope = mean(centred * elapsed) / mean(elapsed.square())
    residuals = centred - elapsed * per_frame(slope)
    first, second, third = quartiles
    columns = [
        *(high, low, high - low, high_at, low_at, centre),
        *(slope, centre - slope * middle, mean(residuals.abs()), mean(residuals.square())),
        variance.sqrt(),
        mean(squares * centred) / variance**1.5,
        mean(squares.square()) / variance.square(),
        *(first, second, third, second - first, third - second, third - first),
    ]
    return torch.stack(columns, -1)


def _smoothed(found: Descriptors) -> list[tuple[Tensor, Grid]]:
    """The `TRACKS` of the short frames, and those of the long ones."""
    short, long = found.excerpt.short, found.excerpt.long
    pitch = [smooth_nonzero(found.f0, long.layout), smooth(found.voicing, long.layout)]
    return [(smooth(found.spectral[:, MFCC:], short.layout), short), (torch.stack(pitch, 1), long)]


class Functionals(Stream):
    name = "functionals"
    depends_on = ("for_model",)
    columns = tuple(f"{track}_sma_{pooled}" for track in TRACKS for pooled in FUNCTIONALS)
    pitch_range = RANGE

    def forward(self, batch: Batch) -> Tensor:
        found = descriptors(batch, self.settings.for_model)
        values = [functionals(track, grid.layout) for track, grid in _smoothed(found)]
        pooled = torch.cat(values, 1).flatten(1)
        return pooled.where(pooled.isfinite() & found.level.isfinite()[:, None], torch.nan)

    def tracks(self, batch: Batch) -> dict[str, Tensor]:
        """Row k of a recording is of the windows that begin k hops after its start."""
        found, columns = descriptors(batch, self.settings.for_model), list[Tensor]()
        for track, grid in _smoothed(found):
            spread = track.new_full((batch.frames.total, track.shape[1]), torch.nan)
            columns += spread.index_copy_(0, found.excerpt.rows[grid.hops], track).unbind(1)
        return {f"{name}_sma": column for name, column in zip(TRACKS, columns, strict=True)}
