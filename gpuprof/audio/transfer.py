"""Recordings to waveforms on a device, a batch at a time."""

from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress

import numpy as np
import torch
from torch import Tensor

from gpuprof.audio.waveform import Audio, Decoded
from gpuprof.dsp.device import is_gpu
from gpuprof.dsp.resample import resample_each
from gpuprof.processes import plain_bytes

INT16_STEP = 2.0**-15


def pinned_bytes(count: int) -> np.ndarray:
    """Memory that a GPU reads by itself. torch keeps it for reuse once the array is dropped."""
    with suppress(RuntimeError):  # Out of such memory: a transfer from any other is only slower.
        return torch.empty(count, dtype=torch.uint8, pin_memory=True).numpy()
    return plain_bytes(count)


def waveforms(audio: Sequence[Audio], device: torch.device) -> list[Tensor | None]:
    """Float32 at 16 kHz, or None for a failure.

    Samples cross as they were decoded, and are converted on the device. A GPU reads them later,
    so keep the recordings until the host has next waited for it.
    """
    alike: dict[tuple[np.dtype, int], dict[int, Decoded]] = defaultdict(dict)
    for row, each in enumerate(audio):
        if isinstance(each, Decoded):
            alike[each.samples.dtype, each.rate][row] = each
    found: dict[int, Tensor] = {}
    for (kind, rate), members in alike.items():
        signal = _cross([*members.values()], device)
        signal = signal.float().mul_(INT16_STEP) if kind == np.int16 else signal
        lengths = [len(member.samples) for member in members.values()]
        found.update(zip(members, resample_each(signal, lengths, rate), strict=True))
    return [found.get(row) for row in range(len(audio))]


def _cross(recordings: Sequence[Decoded], device: torch.device) -> Tensor:
    """Their samples end to end."""
    arrays = _stretches(recordings)
    if len(arrays) > 1 and is_gpu(device) and not any(each.place for each in recordings):
        # Users' own arrays would each make the host wait for their transfer.
        like = torch.from_numpy(np.empty(0, arrays[0].dtype))
        pinned = torch.empty(sum(map(len, arrays)), dtype=like.dtype, pin_memory=True)
        np.concatenate(arrays, out=pinned.numpy())
        return pinned.to(device, non_blocking=True)
    writable = (np.require(array, None, "W") for array in arrays)  # torch has no read-only tensors.
    tensors = [torch.from_numpy(array).to(device, non_blocking=True) for array in writable]
    return torch.cat(tensors) if len(tensors) > 1 else tensors[0]


def _stretches(recordings: Sequence[Decoded]) -> list[np.ndarray]:
    """Their samples in the fewest arrays: neighbours in a decoder's reply stay together."""
    stretches: list[tuple[np.ndarray, int, int]] = []
    for recording in recordings:
        array, start = recording.place or (recording.samples, 0)
        stop = start + len(recording.samples)
        if stretches and stretches[-1][0] is array and stretches[-1][2] == start:
            start = stretches.pop()[1]
        stretches.append((array, start, stop))
    return [array[start:stop] for array, start, stop in stretches]
