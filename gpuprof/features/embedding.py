"""A frozen speech encoder's layers, each averaged over the speech of a recording."""

from collections.abc import Iterator
from functools import cached_property, partial
from typing import Any

import numpy as np
import torch
from torch import Tensor

from gpuprof.dsp.batch import Batch
from gpuprof.dsp.device import CPU_BLOCK_VALUES, map_blocks, to_device
from gpuprof.dsp.ragged import Ragged
from gpuprof.dsp.speech import gain
from gpuprof.features.encoders.loading import Checkpoint, find_checkpoint
from gpuprof.features.loud import NOISE_POWER
from gpuprof.features.stream import Stream
from gpuprof.features.tokens import speech_tokens

# In tokens of 20 ms.
CHUNK_TOKENS = 256
"""An encoder's values drift with the length that it hears, so no chunk outlasts a sentence."""
PADDING_TOKENS = 16
CUDA_PADDING_TOKENS = 32
"""Each padded length is a pass of its own, and a GPU needs thousands of tokens in a pass."""
TURN_TOKENS = 20


class Embedding(Stream):
    """The mean of each layer, lowest first.

    With `for_model`, as many values follow: half the difference between the means of alternate
    0.4 s turns of speech. Both halves have the same speaker, so it shows a model in training how
    the mean varies with what is said.
    """

    name = "embedding"
    depends_on = ("embedding",)

    @cached_property
    def checkpoint(self) -> Checkpoint:
        chosen = self.settings.embedding
        found = find_checkpoint(chosen)
        if found.folder.name != found.revision:  # A stored model is opened from anywhere.
            chosen.encoder = str(found.folder)
        chosen.revision, chosen.layers = found.revision, list(found.layers)
        return found

    def __getstate__(self) -> dict[str, Any]:
        """A copy on another node finds the encoder for itself."""
        return {key: value for key, value in super().__getstate__().items() if key != "checkpoint"}

    def fetch(self) -> None:
        """Downloads the encoder, unless it is here already."""
        _ = self.checkpoint

    @property
    def width(self) -> int:
        parts = 2 if self.settings.for_model else 1
        return parts * len(self.checkpoint.layers) * self.checkpoint.width

    def _identity(self) -> Iterator[Any]:
        yield self.checkpoint.revision, self.checkpoint.layers
        yield self.settings.embedding.precision, self.settings.for_model, self.settings.loud_only
        yield self.settings.embedding.thinning_layer

    def forward(self, batch: Batch) -> Tensor:
        tokens, centres, spoken = speech_tokens(batch)
        so_far = spoken.cumsum(0) - spoken.long()
        odd = (so_far - so_far[tokens.offsets[tokens.owner]]) // TURN_TOKENS % 2 == 1
        turns = torch.stack([spoken & ~odd, spoken & odd], 1).float()
        sums, counts = self._sum_layers(batch, tokens, centres, turns), tokens.sum(turns)[..., None]
        values = sums.sum(1) / counts.sum(1)
        if self.settings.for_model:
            halves = sums / counts
            values = torch.cat([values, (halves[:, 0] - halves[:, 1]) / 2], 1)
        return values.float()

    def _sum_layers(self, batch: Batch, tokens: Ragged, centres: Tensor, turns: Tensor) -> Tensor:
        """The layers summed over the tokens of each turn; shape (recordings, 2, layers * width).

        Chunks of equal padded length run together, so no chunk's padding depends on another.
        """
        checkpoint, device = self.checkpoint, batch.device
        encoder = checkpoint.open(device, self.settings.embedding.precision)
        windows, level = batch.samples.unfold(0, encoder.window, 1), gain(batch)
        noise = NOISE_POWER * self.settings.loud_only
        start, stop, owner = _even_chunks(tokens)
        coarse = device.type == "cuda" and encoder.ignores_padding
        padded = stop - start + (start - stop) % (CUDA_PADDING_TOKENS if coarse else PADDING_TOKENS)

        def encode(alike: np.ndarray, block: slice) -> Tensor:
            chunks = alike[block]
            first, end, recording = to_device(np.stack([start, stop, owner])[:, chunks], device)
            rows = first[:, None] + torch.arange(int(padded[chunks[0]]), device=device)
            valid = rows < end[:, None]
            rows = torch.minimum(rows, end[:, None] - 1)
            heard = windows[centres[rows] - encoder.window // 2] * level[recording, None, None]
            weights = (turns[rows] * valid[..., None]).mT
            layers = enumerate(
                encoder(heard, valid, self.settings.embedding.thinning_layer, noise), 1
            )
            wanted = (out for at, out in layers if at in checkpoint.layers)
            return torch.cat([weights.unflatten(2, (o.shape[1], -1)).sum(3) @ o for o in wanted], 2)

        sums = turns.new_zeros(len(start), 2, len(checkpoint.layers) * checkpoint.width)
        for length in np.unique(padded).tolist():
            alike = np.flatnonzero(padded == length)
            # One chunk at a time on a CPU: there the rounding of a product varies with its shape.
            size = max(CPU_BLOCK_VALUES, length * 4 * checkpoint.width)
            sums[to_device(alike, device)] = map_blocks(
                partial(encode, alike), len(alike), size, sums
            )
        return Ragged(np.bincount(owner, minlength=len(batch)), device).sum(sums)


def _even_chunks(tokens: Ragged) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The start, stop and recording of each chunk. Those of one recording are equally long."""
    counts = -(-tokens.lengths // CHUNK_TOKENS)
    owner = np.repeat(np.arange(len(tokens)), counts)
    number = np.arange(len(owner)) - (np.cumsum(counts) - counts)[owner]
    first, length = tokens.host_offsets[owner], tokens.lengths[owner]
    start, stop = (first + length * at // counts[owner] for at in (number, number + 1))
    return start, stop, owner
