"""A batch's speech, cut into the chunks that an encoder hears one at a time."""

import numpy as np
import torch
from torch import Tensor

from gpuprof.dsp.batch import Batch
from gpuprof.dsp.device import to_device
from gpuprof.dsp.speech import gain
from gpuprof.features.tokens import speech_tokens
from gpuprof.units import Samples

# In tokens of 20 ms.
CHUNK_TOKENS = 256
"""An encoder's values drift with the length that it hears, so no chunk outlasts a sentence."""
LOUD_TOKENS = 176
"""The loud part of a usual sentence, to which longer loud speech is cut if it must be."""


class Chunks:
    """Of the `speech_tokens`. Those of one recording are equally long.

    Attributes:
        start, stop, owner: the tokens and the recording of each chunk.
    """

    def __init__(self, batch: Batch, loud_only: bool) -> None:
        self.batch, tokens = batch, speech_tokens(batch)[0]
        most = np.where(loud_only & (tokens.lengths > CHUNK_TOKENS), LOUD_TOKENS, CHUNK_TOKENS)
        counts = -(-tokens.lengths // most)
        self.owner = owner = np.repeat(np.arange(len(tokens)), counts)
        number = np.arange(len(owner)) - (np.cumsum(counts) - counts)[owner]
        first, length = tokens.host_offsets[owner], tokens.lengths[owner]
        self.start, self.stop = (first + length * n // counts[owner] for n in (number, number + 1))
        self.centres, self.level = speech_tokens(batch)[1], gain(batch)

    def by_length(self, step: int) -> dict[int, np.ndarray]:
        """The chunks that reach each multiple of `step` once they are padded."""
        padded = self.stop - self.start + (self.start - self.stop) % step
        return {length: np.flatnonzero(padded == length) for length in np.unique(padded).tolist()}

    def padded(
        self, chunks: np.ndarray, length: int, window: Samples
    ) -> tuple[Tensor, Tensor, Tensor]:
        """For each chunk and place in it: the window of samples, whether it is valid, its token."""
        bounds = np.stack([self.start[chunks], self.stop[chunks], self.owner[chunks]])
        first, end, recording = to_device(bounds, self.batch.device)[..., None]
        rows = first + torch.arange(length, device=self.batch.device)
        valid, rows = rows < end, torch.minimum(rows, end - 1)
        windows = self.batch.samples.unfold(0, window, 1)[self.centres[rows] - window // 2]
        return windows.mul_(self.level[recording, None]), valid, rows
