"""Streams that average an encoder's layers over the speech of a recording."""

from collections.abc import Sequence
from functools import partial

import numpy as np
import torch
from torch import Tensor

from gpuprof.dsp.batch import Batch
from gpuprof.dsp.device import CPU_BLOCK_VALUES, map_blocks, to_device
from gpuprof.dsp.ragged import Ragged
from gpuprof.features.encoders.chunks import Chunks
from gpuprof.features.encoders.loading import Encoder
from gpuprof.features.loud import NOISE_POWER
from gpuprof.features.stream import Stream
from gpuprof.features.tokens import speech_tokens

ENCODED = ("embedding", "distilled")
"""The names of such streams."""

# In tokens of 20 ms.
PADDING_TOKENS = 16
CUDA_PADDING_TOKENS = 32
"""Each padded length is a pass of its own, and a GPU needs thousands of tokens in a pass."""
TURN_TOKENS = 20


class LayerMeans(Stream):
    """The mean of each layer, lowest first.

    With `for_model`, as many values follow: half the difference between the means of alternate
    0.4 s turns of speech. Both halves have the same speaker, so it shows a model in training how
    the mean varies with what is said.
    """

    @property
    def layers(self) -> Sequence[int]:
        """Those that are averaged, counted from 1."""
        raise NotImplementedError

    @property
    def layer_width(self) -> int:
        raise NotImplementedError

    def encoder(self, device: torch.device) -> Encoder:
        raise NotImplementedError

    @property
    def thinning_layer(self) -> int | None:
        return None

    @property
    def loud_only(self) -> bool:
        return self.settings.loud_only

    @property
    def width(self) -> int:
        parts = 2 if self.settings.for_model else 1
        return parts * len(self.layers) * self.layer_width

    def forward(self, batch: Batch) -> Tensor:
        tokens, _, spoken = speech_tokens(batch)
        so_far = spoken.cumsum(0) - spoken.long()
        odd = (so_far - so_far[tokens.offsets[tokens.owner]]) // TURN_TOKENS % 2 == 1
        turns = torch.stack([spoken & ~odd, spoken & odd], 1).float()
        sums, counts = self._sum_layers(batch, turns), tokens.sum(turns)[..., None]
        values = sums.sum(1) / counts.sum(1)
        if self.settings.for_model:
            halves = sums / counts
            values = torch.cat([values, (halves[:, 0] - halves[:, 1]) / 2], 1)
        return values.float()

    def _sum_layers(self, batch: Batch, turns: Tensor) -> Tensor:
        """The layers summed over the tokens of each turn; shape (recordings, 2, layers * width).

        Chunks of equal padded length run together, so no chunk's padding depends on another.
        """
        device, chunks = batch.device, Chunks(batch, self.loud_only)
        encoder, noise = self.encoder(device), NOISE_POWER * self.loud_only

        def encode(alike: np.ndarray, length: int, block: slice) -> Tensor:
            windows, valid, rows = chunks.padded(alike[block], length, encoder.window)
            weights = (turns[rows] * valid[..., None]).mT
            layers = enumerate(encoder(windows, valid, self.thinning_layer, noise), 1)
            wanted = (out for at, out in layers if at in self.layers)
            return torch.cat([weights.unflatten(2, (o.shape[1], -1)).sum(3) @ o for o in wanted], 2)

        sums = turns.new_zeros(len(chunks.owner), 2, len(self.layers) * self.layer_width)
        coarse = device.type == "cuda" and encoder.ignores_padding
        step = CUDA_PADDING_TOKENS if coarse else PADDING_TOKENS
        for length, alike in chunks.by_length(step).items():
            size = length * self.layer_width
            if not encoder.ignores_neighbours:  # Then a CPU takes one chunk at a time.
                size = max(CPU_BLOCK_VALUES, 4 * size)
            sums[to_device(alike, device)] = map_blocks(
                partial(encode, alike, length), len(alike), size, sums
            )
        return Ragged(np.bincount(chunks.owner, minlength=len(batch)), device).sum(sums)
