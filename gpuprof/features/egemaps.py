"""The 88 functionals of eGeMAPS v02, under openSMILE's names and in its order."""

import torch
from torch import Tensor

from gpuprof.dsp import statistics
from gpuprof.dsp.batch import Batch
from gpuprof.dsp.egemaps import descriptors as voice
from gpuprof.dsp.egemaps import spectral
from gpuprof.dsp.egemaps.contours import segment_lengths, slopes, smooth, smooth_nonzero
from gpuprof.dsp.egemaps.descriptors import Descriptors, descriptors
from gpuprof.dsp.egemaps.excerpt import shortened
from gpuprof.dsp.egemaps.formants import FORMANTS, formants
from gpuprof.dsp.egemaps.pitch import RANGE
from gpuprof.dsp.ragged import Ragged
from gpuprof.features.stream import Stream
from gpuprof.units import FRAME_RATE, Decibels

UNVOICED_AMPLITUDE: Decibels = -201.0
"""What openSMILE averages into a formant's amplitude for each unvoiced frame."""
PERCENTILES = (20, 50, 80)

SPECTRAL_NAMES = (
    *("Loudness", "alphaRatio", "hammarbergIndex", "slope0-500", "slope500-1500", "spectralFlux"),
    *("mfcc1", "mfcc2", "mfcc3", "mfcc4"),
)
SOURCE_NAMES = (
    *("F0semitoneFrom27.5Hz", "jitterLocal", "shimmerLocaldB"),
    *("HNRdBACF", "logRelF0-H1-H2", "logRelF0-H1-A3"),
)
FORMANT_NAMES = tuple(
    f"F{number}{measure}"
    for number in range(1, FORMANTS + 1)
    for measure in ("frequency", "bandwidth", "amplitudeLogRelF0")
)
VOICING_NAMES = (
    *("alphaRatio{}", "hammarbergIndex{}", "slope{}0-500", "slope{}500-1500", "spectralFlux{}"),
    *("mfcc1{}", "mfcc2{}", "mfcc3{}", "mfcc4{}"),
)
MOMENTS = ("amean", "stddevNorm")
CONTOUR = (
    *MOMENTS,
    *(f"percentile{percent}.0" for percent in PERCENTILES),
    "pctlrange0-2",
    *("meanRisingSlope", "stddevRisingSlope", "meanFallingSlope", "stddevFallingSlope"),
)
UNVOICED_COUNT = spectral.MFCC - spectral.ALPHA_RATIO

TRACKS = (
    *(f"{name}_sma3" for name in SPECTRAL_NAMES),
    *(f"{name}_sma3nz" for name in SOURCE_NAMES + FORMANT_NAMES),
)
COLUMNS = (
    *(f"{SOURCE_NAMES[0]}_sma3nz_{pooled}" for pooled in CONTOUR),
    *(f"loudness_sma3_{pooled}" for pooled in CONTOUR),
    *(f"{name}_sma3_{pooled}" for name in SPECTRAL_NAMES[spectral.FLUX :] for pooled in MOMENTS),
    *(f"{name}_sma3nz_{pooled}" for name in SOURCE_NAMES[1:] + FORMANT_NAMES for pooled in MOMENTS),
    *(f"{name.format('V')}_sma3nz_{pooled}" for name in VOICING_NAMES for pooled in MOMENTS),
    *(f"{name.format('UV')}_sma3nz_amean" for name in VOICING_NAMES[:UNVOICED_COUNT]),
    "loudnessPeaksPerSec",
    *("VoicedSegmentsPerSec", "MeanVoicedSegmentLengthSec", "StddevVoicedSegmentLengthSec"),
    *("MeanUnvoicedSegmentLength", "StddevUnvoicedSegmentLength"),
    "equivalentSoundLevel_dBp",
)


def _moments(values: Tensor, layout: Ragged) -> Tensor:
    """Each column's mean, then its deviation over that mean."""
    mean, deviation = statistics.moments(values, layout)
    return torch.stack([mean, deviation / mean], -1).flatten(1)


def _contour(values: Tensor, layout: Ragged) -> tuple[Tensor, Tensor]:
    """`CONTOUR` of a track without gaps, and the count of its peaks."""
    levels = statistics.percentiles(values, layout, PERCENTILES)
    steepness, peaks = slopes(values, layout)
    columns = [_moments(values, layout), levels, levels[:, -1] - levels[:, 0], steepness]
    return torch.column_stack(columns), peaks


def _voice_tracks(found: Descriptors) -> Tensor:
    """Smoothed, in the order of `SOURCE_NAMES` and `FORMANT_NAMES`."""
    values = found.voice.clone()
    values[:, voice.AMPLITUDE :].masked_fill_((found.f0 == 0)[:, None], UNVOICED_AMPLITUDE)
    by_formant = values[:, voice.FREQUENCY :].unflatten(1, (3, FORMANTS)).mT.flatten(1)
    values[:, voice.FREQUENCY :] = by_formant
    return smooth_nonzero(values, found.excerpt.long.layout)


def _segments(voiced: Tensor, layout: Ragged) -> Tensor:
    lengths = torch.stack([segment_lengths(mask, layout) for mask in (voiced, ~voiced)], 1)
    rate = statistics.count(lengths[:, 0], layout) * FRAME_RATE / layout.counts
    return torch.column_stack(
        [rate, torch.stack(statistics.moments(lengths, layout), 2).flatten(1)]
    )


class Egemaps(Stream):
    name = "egemaps"
    depends_on = ("for_model",)
    columns = COLUMNS
    pitch_range = RANGE

    def forward(self, batch: Batch) -> Tensor:
        found = descriptors(batch, self.settings.for_model)
        short, long = found.excerpt.short.layout, found.excerpt.long.layout
        standard = found.spectral[:, : len(SPECTRAL_NAMES)]
        everywhere = smooth(standard, short)
        loudness, peaks = _contour(everywhere[:, spectral.LOUDNESS], short)

        # openSMILE pools all long frames but the last.
        pooled, rows = shortened(long, 1)
        voiced = found.f0 > 0
        balance = standard[short.offsets[long.owner] + long.position, spectral.ALPHA_RATIO :]
        by_voicing = [balance * voiced[:, None], balance[:, :UNVOICED_COUNT] * ~voiced[:, None]]
        in_voiced, in_unvoiced = (smooth_nonzero(part, long)[rows] for part in by_voicing)
        tracks = _voice_tracks(found)[rows]
        voiced_layout, voiced_rows = pooled.select(voiced[rows])
        has_voice = voiced_layout.counts > 0

        values = torch.column_stack(
            [
                _contour(tracks[voiced_rows, voice.SEMITONE], voiced_layout)[0],
                loudness,
                _moments(everywhere[:, spectral.FLUX :], short),
                _moments(tracks[:, voice.JITTER :], pooled).where(has_voice[:, None], torch.nan),
                _moments(in_voiced, pooled),
                statistics.mean(in_unvoiced, pooled),
                peaks * FRAME_RATE / short.counts,
                _segments(voiced[rows], pooled),
                found.level,
            ]
        )
        return values.where(values.isfinite() & found.level.isfinite()[:, None], torch.nan)

    def tracks(self, batch: Batch) -> dict[str, Tensor]:
        """Row k of a recording is openSMILE's: its windows begin k hops after the start."""
        found = descriptors(batch, self.settings.for_model)
        part = found.excerpt
        standard = found.spectral[:, : len(SPECTRAL_NAMES)]
        spectra = smooth(standard, part.short.layout)
        silent = standard[:, spectral.HAMMARBERG, None] == 0
        spectra[:, spectral.ALPHA_RATIO : spectral.FLUX].masked_fill_(silent, torch.nan)
        spectra[:, spectral.MFCC :].masked_fill_(silent, torch.nan)

        voices = _voice_tracks(found).masked_fill_((found.f0 == 0)[:, None], torch.nan)
        for offset, measure in enumerate(formants(part, part.long.hops, batch.kernels)):
            smoothed = smooth_nonzero(measure.nan_to_num(0.0), part.long.layout)
            voices[:, voice.FREQUENCY + offset :: 3] = smoothed

        table = spectra.new_full((batch.frames.total, len(TRACKS)), torch.nan)
        table[part.rows[part.short.hops], : len(SPECTRAL_NAMES)] = spectra
        table[part.rows[part.long.hops], len(SPECTRAL_NAMES) :] = voices
        return dict(zip(TRACKS, table.unbind(1), strict=True))
