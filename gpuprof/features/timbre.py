"""The last hidden units of the network that tells voices apart, averaged over speech."""

import torch
from torch import Tensor

from gpuprof.conf.schema import FeatureSettings
from gpuprof.dsp.batch import Batch
from gpuprof.dsp.ragged import Ragged
from gpuprof.dsp.speech import speech_frames
from gpuprof.features.stream import Stream
from gpuprof.hearing.voices.network import SHAPES, STEP_FRAMES, hear_steps, weights

LAYERS = [name for name in SHAPES if name != "output"]


class Timbre(Stream):
    """The square root of each unit's mean.

    It holds its own copy of the weights, so that a stored model outlives a newer network.
    """

    name = "timbre"

    def __init__(self, settings: FeatureSettings) -> None:
        super().__init__(settings)
        for name in LAYERS:
            self.register_buffer(name, weights()[name].clone())

    @property
    def width(self) -> int:
        return SHAPES["output"][0]

    def forward(self, batch: Batch) -> Tensor:
        frames = speech_frames(batch)[0]
        if not frames.total:
            return torch.full((len(batch), self.width), torch.nan, device=batch.device)
        steps = Ragged(-(-frames.lengths // STEP_FRAMES), batch.device)
        units = hear_steps(batch, steps, {name: self.get_buffer(name).float() for name in LAYERS})
        heard = (frames.counts[steps.owner] - STEP_FRAMES * steps.position).clamp(max=STEP_FRAMES)
        return (steps.sum(units * heard[:, None]) / frames.counts[:, None]).float().sqrt()
