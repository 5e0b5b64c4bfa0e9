"""Whether a recording holds speech that can be measured, and what to know about it if so."""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from gpuprof.dsp import statistics
from gpuprof.dsp.batch import Batch
from gpuprof.dsp.device import to_host
from gpuprof.dsp.hum import remove_hum
from gpuprof.dsp.speech import energy, speech_frames
from gpuprof.hearing.listening import has_speech, keep_speech
from gpuprof.hearing.probes import character
from gpuprof.units import ANY_PITCH, FRAME_RATE, Decibels, Hertz, Seconds

MIN_SPEECH: Seconds = 0.25
LITTLE_SPEECH: Seconds = 1.0
ROUNDING = 1e-5
"""What resampling and float32 leave of a constant, relative to it."""
EDGE: Seconds = 0.25
RIPPLE = 0.02
"""A lossy codec leaves a click at each end of a constant, and this much between them."""
PURE_TONE: Decibels = -27.0
SOFTEST_VOWEL: Decibels = -45.0
OVERTONES = 0.9
"""A soft [i] is nearly two tones, but what is left is more harmonics and not noise."""
STEADY: Decibels = 1.6
VOICED = 0.7
NARROW_BAND: Decibels = -55.0


class Assessment(NamedTuple):
    """One entry for each recording.

    Attributes:
        detail: None where the status is `ok`.
        voices: NaN until they are counted.
    """

    status: list[str]
    detail: list[str | None]
    speech_duration: np.ndarray
    flags: list[tuple[str, ...]]
    voices: np.ndarray


class _Measures(NamedTuple):
    peak: float
    inner_peak: float
    dc: float
    beyond_lines: Decibels
    periodicity: float
    variation: Decibels
    upper_band: Decibels
    pitch: Hertz


def assess(
    batch: Batch,
    min_speech: Seconds | np.ndarray = MIN_SPEECH,
    speech_only: bool = False,
    dehum: bool = True,
    pitch_range: tuple[Hertz, Hertz] = ANY_PITCH,
) -> Assessment:
    """Takes out hum, and judges each recording whatever its gain and the silence around it.

    Args:
        min_speech: less is `too_short`; for all recordings, or for each.
        speech_only: also silences sounds that are not speech, and accepts no other sound.
        dehum: false leaves hum where it is.
        pitch_range: a voice outside it is flagged.
    """
    least = np.broadcast_to(min_speech, len(batch)).tolist()
    heard = keep_speech(batch) if speech_only else np.ones(len(batch), bool)
    hummed = remove_hum(batch) if dehum else np.zeros(len(batch), bool)
    focus = batch.focused()
    if batch.frames.total:
        speech = speech_frames(focus)[0].lengths / FRAME_RATE
        values = to_host(torch.stack([*_peaks(batch), batch.dc, *character(batch)], 1))
    else:
        speech, values = np.zeros(len(batch)), np.zeros((len(batch), len(_Measures._fields)))
    measured = [_Measures(*row) for row in values.tolist()]
    steady = np.flatnonzero([_steady_sound(measures) is not None for measures in measured])
    excused = np.zeros(len(batch), bool)
    if len(steady):  # A long beep may have outvoted the speech beside it.
        excused[steady] = heard[steady] if speech_only else has_speech(batch.only(steady))
    floor, ceiling = pitch_range
    result = Assessment([], [], speech, [], np.full(len(batch), np.nan, np.float32))
    for row, (measures, duration) in enumerate(
        zip(measured, focus.durations.tolist(), strict=True)
    ):
        other = None if excused[row] else _steady_sound(measures)
        status, detail = _verdict(measures, duration, speech[row], least[row], other)
        if status == "ok" and not heard[row]:
            status, detail = "no_speech", "a sound other than speech"
        found = {
            "narrow_band": measures.upper_band < NARROW_BAND,
            "little_speech": speech[row] < LITTLE_SPEECH,
            "hum": hummed[row],
            "pitch_out_of_range": measures.pitch < floor or measures.pitch > ceiling,
        }
        flags = tuple(flag for flag, raised in found.items() if raised)
        result.status.append(status)
        result.detail.append(detail)
        result.flags.append(flags if status == "ok" else ())
        if status == "no_speech":
            speech[row] = 0
    return result


def _steady_sound(measures: _Measures) -> str | None:
    if measures.beyond_lines < (PURE_TONE if measures.periodicity < OVERTONES else SOFTEST_VOWEL):
        return "a pure tone"
    if measures.variation < STEADY and measures.periodicity < VOICED:
        return "steady noise, or a tone in noise"
    return None


def _peaks(batch: Batch) -> list[Tensor]:
    """The highest RMS of a frame, and the same away from the ends (NaN where there is none)."""
    frames, power = batch.frames, energy(batch)
    to_the_end = frames.counts[frames.owner] - 1 - frames.position
    inner = torch.minimum(frames.position, to_the_end) >= EDGE * FRAME_RATE
    tracks = power, torch.where(inner, power, torch.nan)
    return [statistics.maximum(track, frames).sqrt() for track in tracks]


def _verdict(
    measures: _Measures, duration: Seconds, speech: Seconds, least: Seconds, other: str | None
) -> tuple[str, str | None]:
    if duration < max(least, 1 / FRAME_RATE):
        return (
            "too_short",
            f"{duration:.3f} s long; {max(least, 1 / FRAME_RATE):g} s of speech needed",
        )
    edges_only = speech <= 2 * EDGE and measures.inner_peak < RIPPLE * abs(measures.dc)
    if measures.peak <= ROUNDING * abs(measures.dc) or edges_only:
        return "no_speech", "a constant level (DC)" if measures.dc else "digital silence"
    if speech == 0:
        return "no_speech", "no speech was found"
    if other:
        return "no_speech", other
    if speech < least:
        return "too_short", f"{speech:.2f} s of speech; {least:g} s needed"
    return "ok", None
