"""A small network whose output points one way for one voice, whatever it says.

`python -m gpuprof.training.voiceprints` trains the weights beside this file.
"""

from functools import cache
from pathlib import Path

import numpy as np
import safetensors.torch
import torch
from torch import Tensor
from torch.nn import functional

from gpuprof.dsp.batch import Batch, shared
from gpuprof.dsp.device import constant, map_blocks, to_device
from gpuprof.dsp.mel import BANDS
from gpuprof.dsp.mfcc import log_mel
from gpuprof.dsp.product import product
from gpuprof.dsp.ragged import Ragged
from gpuprof.dsp.speech import speech_frames

WEIGHTS = Path(__file__).with_name("voiceprints.safetensors")
STEP_FRAMES = 20
"""Of speech, for each voiceprint."""
TILE_STEPS = 6
"""The network hears so many steps at once."""
TOKEN_FRAMES, PATCH_FRAMES = 4, 5
WIDTH, DIMENSIONS = 256, 96
REACHES = (1, 2)
"""Tokens either side that each of the middle layers hears."""
USUAL_LEVEL, USUAL_SPREAD = -4.0, 3.0
"""Of `log_mel`."""
SHAPES = {
    "patch": (PATCH_FRAMES * BANDS, WIDTH),
    "token": (2 * WIDTH, WIDTH),
    **{f"context{reach}": (3 * WIDTH, WIDTH) for reach in REACHES},
    "units": (WIDTH, 2 * WIDTH),
    "output": (2 * WIDTH, DIMENSIONS),
}
"""The inputs and outputs of each layer. Its matrix has one more row, for the bias."""


def network(bands: Tensor, layers: dict[str, Tensor]) -> Tensor:
    """From `log_mel` of shape (tiles, steps * STEP_FRAMES, BANDS) to (tiles, steps, DIMENSIONS)."""
    multiply = torch.matmul if torch.is_grad_enabled() else product

    def layer(name: str, values: Tensor) -> Tensor:
        weighted = multiply(values, layers[name][:-1])
        return weighted + layers[name][-1].to(weighted)

    def norm(values: Tensor) -> Tensor:
        return functional.layer_norm(values, (WIDTH,))

    edges = (0, 0, PATCH_FRAMES // 2, PATCH_FRAMES // 2)
    padded = functional.pad((bands - USUAL_LEVEL) / USUAL_SPREAD, edges, "replicate")
    patches = padded.unfold(1, PATCH_FRAMES, TOKEN_FRAMES // 2).flatten(2)
    pairs = norm(layer("patch", patches).relu_()).reshape(len(bands), -1, 2 * WIDTH)
    hidden, count = layer("token", pairs).relu_(), pairs.shape[1]
    for reach in REACHES:
        line = functional.pad(norm(hidden), (0, 0, reach, reach))
        near = torch.cat([line[:, first : first + count] for first in (0, reach, 2 * reach)], 2)
        hidden = hidden + layer(f"context{reach}", near).relu_()
    units = layer("units", norm(hidden)).relu_().unflatten(1, (-1, STEP_FRAMES // TOKEN_FRAMES))
    return layer("output", units.mean(2))


@cache
def _weights() -> dict[str, Tensor]:
    return safetensors.torch.load_file(WEIGHTS)


@constant
def _layer(name: str) -> Tensor:
    return _weights()[name]


@shared
def voiceprints(batch: Batch, wanted: list[bool]) -> tuple[Ragged, Tensor]:
    """The layout of the wanted recordings' whole steps of speech, and a unit vector for each."""
    frames, device = speech_frames(batch)[0], batch.device
    steps = Ragged(frames.lengths // STEP_FRAMES * np.array(wanted), device)
    _, first, stop, _, owner = steps.chunks(TILE_STEPS).T
    start = frames.host_offsets[owner] + (first - steps.host_offsets[owner]) * STEP_FRAMES
    bounds = to_device(np.stack([start, frames.host_offsets[owner + 1] - 1], 1), device)
    bands, layers = log_mel(batch), {name: _layer(device, name) for name in SHAPES}
    within = torch.arange(TILE_STEPS * STEP_FRAMES, device=device)

    def hear(block: slice) -> Tensor:
        return network(bands[(bounds[block, :1] + within).minimum(bounds[block, 1:])], layers)

    found = map_blocks(hear, len(bounds), len(within) * WIDTH // 2, bands).flatten(0, 1)
    kept = np.flatnonzero(np.arange(TILE_STEPS) < (stop - first)[:, None])
    return steps, functional.normalize(found[to_device(kept, device)], dim=1)
