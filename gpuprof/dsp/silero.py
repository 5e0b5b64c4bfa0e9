"""The Silero team's network that tells speech from other sounds, for a whole batch at once.

The weights are those of their package, `silero-vad` (MIT). It is never imported, since that would
set torch's thread count.
"""

from functools import cache
from importlib.metadata import distribution

import numpy as np
import safetensors.torch
import torch
from torch import Tensor, nn

from gpuprof.dsp.batch import Batch, shared
from gpuprof.dsp.device import constant, lasting_weights, to_device
from gpuprof.dsp.product import product
from gpuprof.dsp.ragged import Ragged
from gpuprof.dsp.spectrum import Analyser
from gpuprof.dsp.speech import gain
from gpuprof.units import Samples

WEIGHTS = "silero_vad/data/silero_vad_16k.safetensors"
STEP: Samples = 512
CONTEXT: Samples = 64
FFT_SIZE: Samples = 256
SPECTRA = 4
STRIDES = (1, 2, 2, 1)
STATE = 128
CHUNK_STEPS, SETTLING_STEPS = 224, 32
"""The recurrent layer runs over chunks, each of which first hears some of the one before."""


@cache
def _weights() -> dict[str, Tensor]:
    return safetensors.torch.load_file(str(distribution("silero-vad").locate_file(WEIGHTS)))


@constant
def _weight(name: str) -> Tensor:
    return _weights()[name]


@constant
def _layer(number: int) -> Tensor:
    """A convolution over a step's few positions as one matrix, with its bias as the last row."""
    weight, bias = (_weights()[f"conv{number + 1}.{part}"] for part in ("weight", "bias"))
    positions = SPECTRA // int(np.prod(STRIDES[:number]))
    units = torch.eye(positions * weight.shape[1]).view(-1, positions, weight.shape[1]).mT
    response = nn.functional.conv1d(units, weight, None, STRIDES[number], 1).mT
    return torch.cat([response, bias.expand_as(response[:1])]).flatten(1)


@cache
def _recurrent(device: torch.device) -> nn.LSTM:
    with lasting_weights(device):
        layer = nn.LSTM(STATE, STATE, batch_first=True, device="meta")
        names = ("weight_ih", "weight_hh", "bias_ih", "bias_hh")
        state = {f"{name}_l0": _weights()[f"lstm_cell.{name}"] for name in names}
        layer.load_state_dict(state, assign=True)
        layer.requires_grad_(False).eval().to(device)
    return layer


@cache
def _analyser() -> Analyser:
    return Analyser(FFT_SIZE, _weights()["stft_conv.weight"][0, 0].numpy())


@shared
def speech_probability(batch: Batch) -> tuple[Ragged, Tensor]:
    """The layout of the steps of 32 ms, and the probability that each is speech.

    Recordings are heard at one level, whatever their gain.
    """
    device = batch.device
    steps = Ragged(-(-batch.lengths // STEP), device)
    level = gain(batch)[steps.owner, None]

    def describe(windows: Tensor, block: slice) -> Tensor:
        mirrored = torch.cat([windows, windows[:, -CONTEXT - 1 : -1].flip(1)], 1)
        halves = torch.arange(len(windows) * (SPECTRA + 1), device=device).view(-1, SPECTRA + 1)
        spectra = _analyser().at(mirrored.view(-1), halves[:, :-1].flatten() * (FFT_SIZE // 2))
        values = spectra.view(len(windows), -1).sqrt_().mul_(level[block])
        for layer in (_layer(device, number) for number in range(len(STRIDES))):
            values = product(values, layer[:-1]).add_(layer[-1]).relu_()
        return values

    centres = batch.starts[steps.owner] + steps.position * STEP + (STEP - CONTEXT) // 2
    features = batch.map_windows(describe, STEP + CONTEXT, centres, width=SPECTRA * FFT_SIZE)
    start, first, stop = steps.chunks(CHUNK_STEPS, SETTLING_STEPS)[:, :3].T
    length = int((stop - start).max())
    rows = to_device(start, device)[:, None] + torch.arange(length, device=device)
    states = _recurrent(device)(features[rows.clamp_(max=steps.total - 1)])[0].relu_()
    odds = states @ _weight(device, "final_conv.weight").flatten()
    kept = np.arange(steps.total) + np.repeat(np.arange(len(start)) * length - start, stop - first)
    bias = _weight(device, "final_conv.bias")
    return steps, (odds.flatten()[to_device(kept, device)] + bias).sigmoid()
