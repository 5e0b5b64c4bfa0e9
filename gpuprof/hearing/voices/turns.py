"""The turns that the voices of each recording take."""

from collections.abc import Mapping
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from torch import Tensor
from torch.nn.functional import normalize

from gpuprof.dsp.batch import Batch
from gpuprof.dsp.device import to_host
from gpuprof.dsp.speech import speech_frames
from gpuprof.hearing.voices.grouping import LEAST_STEPS, voices_of
from gpuprof.hearing.voices.network import DIMENSIONS, STEP_FRAMES, voiceprints
from gpuprof.units import FRAME_RATE, HOP, SIDE_RATE, Samples

PAUSE_REACH = 30
"""Frames of speech. A change of voice moves so far to lie in a pause."""
PAUSE_PER_FRAME = 0.3
"""The frames by which that pause must be longer, for each frame that it is further off."""
LONGEST_PAUSE = 2 * FRAME_RATE
"""Frames. A longer one ends a turn."""
LEAST_SIDED = 0.5
"""The share of speech that must stand out in some channel, for channels to count."""


class Turns(NamedTuple):
    """Of one recording, in order. Times are samples from its start, and voice 1 speaks longest."""

    starts: np.ndarray
    stops: np.ndarray
    voices: np.ndarray

    @property
    def speakers(self) -> int:
        return int(self.voices.max())

    def spans(self, voice: int, length: Samples) -> list[tuple[Samples, Samples]]:
        """Where a voice is heard, each stretch up to the middle of the pause before another."""
        changes = np.flatnonzero(np.diff(self.voices)) + 1
        middles = (self.stops[changes - 1] + self.starts[changes]) // 2
        bounds = pairwise([0, *middles.tolist(), length])
        speakers = self.voices[np.append(0, changes)]
        return [span for span, own in zip(bounds, speakers, strict=True) if own == voice]


def find_turns(
    batch: Batch, wanted: np.ndarray, sides: Mapping[int, np.ndarray], lone: bool = False
) -> dict[int, Turns]:
    """For the wanted recordings that have several voices, and with `lone` for the others too.

    Args:
        wanted: whether each recording is; it must have speech.
        sides: of the recordings that have any, as a `Mixer` gives them.
    """
    layout, rows = speech_frames(batch)
    enough = wanted & _has_room_for_two(batch)
    if not (wanted if lone else enough).any():
        return {}
    positions = to_host(batch.frames.position[rows].int())

    def spoken(recording: int) -> np.ndarray:
        return positions[layout.host_offsets[recording] : layout.host_offsets[recording + 1]]

    voices = {}
    if enough.any():
        steps, prints = voiceprints(batch, enough.tolist())
        channels = np.zeros(steps.total, np.int64)
        for row, own in sides.items():
            if enough[row]:
                channels[slice(*steps.host_offsets[row : row + 2])] = _channels(own, spoken(row))
        voices = voices_of(prints, steps, channels)
    chosen = np.flatnonzero(wanted).tolist() if lone else voices
    return {row: _turns(spoken(row), voices.get(row, np.zeros(1, int))) for row in chosen}


def _has_room_for_two(batch: Batch) -> np.ndarray:
    return speech_frames(batch)[0].lengths >= 2 * LEAST_STEPS * STEP_FRAMES


def mean_voiceprints(batch: Batch, wanted: np.ndarray) -> Tensor:
    """A unit vector for each wanted recording, and zeros for the others.

    Those that `find_turns` has heard are not heard again.
    """
    sums, long = batch.samples.new_zeros(len(batch), DIMENSIONS), _has_room_for_two(batch)
    for own in (wanted & long, wanted & ~long & (speech_frames(batch)[0].lengths >= STEP_FRAMES)):
        if own.any():
            steps, prints = voiceprints(batch, own.tolist())
            sums += steps.sum(prints)
    return normalize(sums, dim=1)


def _channels(sides: np.ndarray, spoken: np.ndarray) -> np.ndarray | int:
    """The channel of each step. One that stands out in none takes that of its neighbours."""
    steps = spoken[: len(spoken) - len(spoken) % STEP_FRAMES].reshape(-1, STEP_FRAMES)
    leaders = sides.take(steps.astype(np.int64) * SIDE_RATE // FRAME_RATE, mode="clip")
    votes = (leaders[..., None] == np.arange(sides.max() + 1)).sum(1)
    clear = np.flatnonzero(2 * votes.max(1) > STEP_FRAMES)
    if len(clear) < LEAST_SIDED * len(steps):
        return 0
    nearest = np.interp(np.arange(len(steps)), clear, np.arange(len(clear))).round().astype(int)
    return votes.argmax(1)[clear[nearest]]


def _turns(spoken: np.ndarray, voices: np.ndarray) -> Turns:
    """From the positions of a recording's frames of speech, and the voice of each step."""
    pauses = np.diff(spoken, prepend=spoken[0] - 1) - 1
    changes = np.flatnonzero(np.diff(voices)) + 1
    shifts = np.arange(-PAUSE_REACH, PAUSE_REACH + 1)
    near = (changes[:, None] * STEP_FRAMES + shifts).clip(1, len(spoken) - 1)
    best = (pauses[near] - PAUSE_PER_FRAME * np.abs(shifts)).argmax(1)
    firsts = np.maximum.accumulate(np.append(0, near[np.arange(len(near)), best]))
    own = np.repeat(voices[np.append(0, changes)], np.diff(firsts, append=len(spoken)))
    _, own, counts = np.unique(own, return_inverse=True, return_counts=True)
    own = 1 + np.argsort(np.argsort(-counts, kind="stable"))[own]
    begins = np.flatnonzero((np.diff(own, prepend=0) != 0) | (pauses > LONGEST_PAUSE))
    lasts = np.append(begins[1:], len(spoken)) - 1
    hop = np.int64(HOP)
    return Turns(spoken[begins] * hop, (spoken[lasts] + 1) * hop, own[begins])
