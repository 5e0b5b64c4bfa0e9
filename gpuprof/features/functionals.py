"""Jaid et al.'s nineteen functionals of MFCC 1 to 12, F0 and voicing probability."""

import torch
from torch import Tensor

from gpuprof.dsp import statistics
from gpuprof.dsp.batch import Batch
from gpuprof.dsp.egemaps.contours import smooth, smooth_nonzero
from gpuprof.dsp.egemaps.descriptors import descriptors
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


class Functionals(Stream):
    name = "functionals"
    depends_on = ("for_model",)
    columns = tuple(f"{track}_sma_{pooled}" for track in TRACKS for pooled in FUNCTIONALS)
    pitch_range = RANGE

    def forward(self, batch: Batch) -> Tensor:
        found = descriptors(batch, self.settings.for_model)
        short, long = found.excerpt.short.layout, found.excerpt.long.layout
        cepstra = smooth(found.spectral[:, MFCC:], short)
        pitch = torch.stack([smooth_nonzero(found.f0, long), smooth(found.voicing, long)], 1)
        values = torch.cat([functionals(cepstra, short), functionals(pitch, long)], 1).flatten(1)
        return values.where(values.isfinite() & found.level.isfinite()[:, None], torch.nan)
