"""Sorts voiceprints into voices: groups are halved while their halves differ, then joined up."""

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import normalize

from gpuprof.dsp import statistics
from gpuprof.dsp.device import CPU, to_device, to_host
from gpuprof.dsp.ragged import Ragged
from gpuprof.dsp.viterbi import viterbi

# Lengths are in steps of 0.2 s of speech.
LEAST_STEPS = 10
"""Of a voice. In a long recording, where odd moments add up, it is the root of all steps."""
SMOOTHING_RADIUS = 3
SAME_VOICE = 0.75
"""The least `likeness` of two groups of one voice."""
SAME_VOICE_ACROSS_CHANNELS = 0.9
CHANCE_STEPS = 40
"""In a group of so many, chance weighs as much as the voice."""
SETTLED_STEPS = 60
"""Longer groups are no surer, since one voice also drifts."""
CHANGE_COST = 0.45
"""Of a change of voice, in the cosines that it must gain."""
DIRECTION_ROUNDS, ASSIGNMENT_ROUNDS = 4, 3
MOST_HALVINGS = 12
MOST_VOICES = 16


def likeness(sums: np.ndarray, others: np.ndarray, counts: np.ndarray) -> np.ndarray:
    """The cosine between groups, as it would be if they were long.

    Args:
        sums, others: of the two groups' voiceprints, shape (..., dimensions).
        counts: of both groups' steps, shape (..., 2).
    """
    norms = np.linalg.norm(sums, axis=-1) * np.linalg.norm(others, axis=-1)
    dilution = (1 + CHANCE_STEPS / counts) / (1 + CHANCE_STEPS / SETTLED_STEPS)
    return (sums * others).sum(-1) / norms * np.sqrt(dilution.clip(min=1)).prod(-1)


def voices_of(prints: Tensor, steps: Ragged, channels: np.ndarray) -> dict[int, np.ndarray]:
    """For each recording with several voices, the voice of each step. Voice 0 has the most.

    Args:
        channels: for each step, the channel that it is heard in; all alike if none stands out.
    """
    owner = np.repeat(np.arange(len(steps)), steps.lengths)
    sides = np.unique(owner * (channels.max() + 1) + channels, return_inverse=True)[1]
    groups = _halved(prints, sides)
    owners = owner[np.unique(groups, return_index=True)[1]]
    divided = np.bincount(owners, minlength=len(steps)) > 1
    if not divided.any():
        return {}
    rows = np.flatnonzero(divided[owner])
    values = to_host(prints[to_device(rows, prints.device)])
    cuts = np.cumsum(steps.lengths[divided])[:-1]
    parts = (np.split(each, cuts) for each in (values, groups[rows], channels[rows]))
    found = zip(np.flatnonzero(divided).tolist(), map(_voices, *parts), strict=True)
    return {recording: voices for recording, voices in found if voices.any()}


def _halved(prints: Tensor, groups: np.ndarray) -> np.ndarray:
    """Numbers the groups again, after halving each until it holds one voice."""
    rows = np.arange(len(groups))
    for _ in range(MOST_HALVINGS):
        rows = rows[np.bincount(groups)[groups[rows]] >= 2 * LEAST_STEPS]
        if not len(rows):
            break
        rows = rows[np.argsort(groups[rows], kind="stable")]
        _, group, lengths = np.unique(groups[rows], return_inverse=True, return_counts=True)
        layout, own = Ragged(lengths, prints.device), prints[to_device(rows, prints.device)]
        halves = _halves(own, layout)
        sums, half = to_host(_sums(own, halves, layout)), to_host(halves)
        counts = np.bincount(2 * group + half, minlength=2 * len(lengths)).reshape(-1, 2)
        with np.errstate(divide="ignore", invalid="ignore"):
            differ = likeness(sums[:, 0], sums[:, 1], counts) < SAME_VOICE
        parted = (differ & (counts.min(1) >= LEAST_STEPS))[group]
        moved = parted & (half == 1)
        groups[rows[moved]] = groups.max() + 1 + group[moved]
        rows = rows[parted]
    return groups


def _halves(prints: Tensor, layout: Ragged) -> Tensor:
    """0 or 1 for each step: the two parts of each group that differ most."""
    smooth = normalize(layout.around(prints, SMOOTHING_RADIUS, 0.0, lambda near: near.sum(-1)))
    smooth -= statistics.mean(smooth, layout)[layout.owner]
    # Power iteration from the oddest step, which finds even a voice that seldom speaks.
    oddness = smooth.square().sum(1)
    along = (oddness == statistics.maximum(oddness, layout)[layout.owner]).float()
    for _ in range(DIRECTION_ROUNDS):
        direction = normalize(layout.sum(smooth * along[:, None]).float())
        along = (smooth * direction[layout.owner]).sum(1)
    highest, lowest = (statistics.maximum(each, layout)[layout.owner] for each in (along, -along))
    half = (2 * along > highest - lowest).long()
    for _ in range(ASSIGNMENT_ROUNDS):
        centres = normalize(_sums(prints, half, layout), dim=2)
        half = _assign((centres[layout.owner] * prints[:, None]).sum(2), layout)
    return half


def _sums(prints: Tensor, half: Tensor, layout: Ragged) -> Tensor:
    """Shape (groups, 2, dimensions)."""
    return layout.sum(torch.stack([1 - half, half], 1)[..., None] * prints[:, None]).float()


def _assign(cosines: Tensor, layout: Ragged) -> Tensor:
    """The voice of each step, given its cosine with each."""
    apart = CHANGE_COST * torch.arange(cosines.shape[1], device=cosines.device)
    return viterbi(-cosines, apart.expand_as(cosines), layout, cap=CHANGE_COST)


def _voices(prints: np.ndarray, groups: np.ndarray, channels: np.ndarray) -> np.ndarray:
    """Joins one recording's groups that are alike, and gives each step to the likeliest."""
    members = np.unique(groups)[:, None] == groups
    while len(members) > 1 and (pair := _most_alike(prints, members, channels)):
        members[pair[0]] |= members[pair[1]]
        members = np.delete(members, pair[1], 0)
    voices, layout = np.zeros(len(groups), np.int64), Ragged(np.array([len(groups)]), CPU)
    for _ in range(ASSIGNMENT_ROUNDS):
        members = members[np.argsort(-members.sum(1), kind="stable")[:MOST_VOICES]]
        members = members[members.sum(1) >= max(LEAST_STEPS, len(groups) ** 0.5)]
        if len(members) < 2:
            return 0 * voices
        heard = members @ (channels[:, None] == np.arange(channels.max() + 1)).astype(np.float32)
        shares = (heard / heard.sum(1, keepdims=True)).T[channels]
        cosines = torch.from_numpy(prints) @ normalize(torch.from_numpy(members @ prints)).T
        voices = _assign(cosines + torch.from_numpy(shares), layout).numpy()
        members = np.arange(len(members))[:, None] == voices
    return np.argsort(np.argsort(-members.sum(1), kind="stable"))[voices]


def _most_alike(
    prints: np.ndarray, members: np.ndarray, channels: np.ndarray
) -> tuple[int, int] | None:
    sums, counts = members @ prints, members.sum(1)
    sides = np.array([np.bincount(channels[own]).argmax() for own in members])
    pairs = np.stack(np.triu_indices(len(members), 1), 1)
    first, second = pairs.T
    least = np.where(sides[first] == sides[second], SAME_VOICE, SAME_VOICE_ACROSS_CHANNELS)
    excess = likeness(sums[first], sums[second], counts[pairs]) - least
    return tuple(pairs[excess.argmax()]) if excess.max() >= 0 else None
