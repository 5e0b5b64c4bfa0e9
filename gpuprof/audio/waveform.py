"""Decoded recordings, and their waveforms at the rate of analysis. Imports torch on first use."""

import math
from collections.abc import Iterable, Iterator
from contextlib import closing
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import numpy as np

from gpuprof.audio.decode import Block, Decoder, Notes, Source
from gpuprof.audio.limits import out_of_memory
from gpuprof.audio.samples import to_float
from gpuprof.errors import AudioError
from gpuprof.units import SAMPLE_RATE, Seconds

if TYPE_CHECKING:
    import torch


@dataclass(eq=False, slots=True)
class Decoded:
    """One recording.

    Attributes:
        samples: mono, int16 or float32, at `rate`. That is the file's own rate unless the
            recording is long, when it was resampled as it was read.
        stamp, notes, place: as in its `Block`.
        others: the further channels, where each was asked for.
    """

    samples: np.ndarray
    rate: int
    duration: Seconds
    flags: tuple[str, ...] = ()
    stamp: int = 0
    notes: Notes | None = None
    place: tuple[np.ndarray, int] | None = None
    others: tuple["Decoded", ...] = ()

    def surrounded(self) -> "Decoded":
        """A brief segment with the samples around it, and any other recording as it is."""
        if self.notes is None or self.notes.surroundings is None:
            return self
        return replace(self, samples=self.notes.surroundings, place=None)

    def waveform(self) -> "torch.Tensor":
        """Float32 at 16 kHz, on the host."""
        from gpuprof.dsp.resample import resample

        return resample(_tensor(self.samples), self.rate)


def _tensor(samples: np.ndarray) -> "torch.Tensor":
    import torch

    return torch.from_numpy(np.require(to_float(samples), None, "W"))  # No tensor is read-only.


type Audio = Decoded | AudioError
"""A recording, or why there is none."""


def assemble(blocks: Iterator[Block]) -> Decoded:
    """Takes the blocks of one recording. A long one is never held whole at its own rate."""
    block, decoded = _channel(blocks)
    while block.more:
        block, other = _channel(blocks)
        decoded.others += (other,)
    return decoded


def _channel(blocks: Iterator[Block]) -> tuple[Block, Decoded]:
    """Takes blocks up to a `last` one, and returns that too."""
    block = next(blocks)
    while not block.last:
        block, decoded = _resample_run(block, blocks)
        if decoded:
            return block, decoded
    samples, rate, _, _, flags, stamp, notes, _, place = block
    return block, Decoded(samples, rate, len(samples) / rate, flags, stamp, notes, place)


def _resample_run(block: Block, blocks: Iterator[Block]) -> tuple[Block, Decoded | None]:
    """Returns the block that ended the run, and the recording unless that block withdrew it."""
    from gpuprof.dsp.resample import resample_blocks

    rate, length = block.rate, 0

    def run() -> Iterator[np.ndarray]:
        nonlocal block, length
        while True:
            length += len(block.samples)
            yield block.samples
            if block.last or (block := next(blocks)).first:
                return

    kind, parts = block.samples.dtype, run()
    if rate != SAMPLE_RATE:
        resampled = resample_blocks(map(_tensor, run()), rate)
        kind, parts = np.dtype(np.float32), (part.numpy() for part in resampled)
    joined = bytearray()  # Grows in place, where concatenation would hold everything twice.
    for part in parts:
        joined += np.ascontiguousarray(part).data
    if block.first:
        return block, None
    samples = np.frombuffer(joined, kind)
    return block, Decoded(
        samples, SAMPLE_RATE, length / rate, block.flags, block.stamp, block.notes
    )


def load(source: Source, longest: Seconds = math.inf, content: bytes | None = None) -> Decoded:
    """Decodes in this process. A corpus goes through `DecoderPool`, which survives a crash.

    Args:
        content: the bytes of the file, for a source with an empty path.
    """
    with closing(Decoder(longest)) as decoder:
        if content is not None:
            decoder.hold(content)
        return assemble(decoder.blocks(source))


def load_each(items: Iterable[Source | AudioError], longest: Seconds = math.inf) -> Iterator[Audio]:
    """As `DecoderPool.map`, in this process."""
    for item in items:
        try:
            yield item if isinstance(item, AudioError) else load(item, longest)
        except AudioError as error:
            yield error
        except MemoryError:
            yield out_of_memory()
