"""Real speech for comparisons with peers."""

from collections.abc import Callable, Iterator, Sequence
from itertools import islice, zip_longest
from pathlib import Path

import torch
from torch import Tensor

from gpuprof.corpus.read import read_recordings
from gpuprof.dsp.batch import Batch
from gpuprof.engine.run import decode_here
from gpuprof.errors import AudioError
from gpuprof.models.dataset import speaker_names

CLIPS_PER_BATCH = 32


def clips_of(
    corpus: str | Path, most: int, choose: Callable[[list[str]], Sequence[str]] = list
) -> list[Tensor]:
    """The first clip of each speaker, then the second, and so on, less any that cannot be read.

    Args:
        choose: picks the speakers from their sorted names.
    """
    table = read_recordings([corpus], strict=False)
    spoken: dict[str, list[int]] = {}
    for row, speaker in enumerate(speaker_names(table).tolist()):
        spoken.setdefault(speaker, []).append(row)
    turns = zip_longest(*(spoken[speaker] for speaker in choose(sorted(spoken))))
    rows = [row for turn in turns for row in turn if row is not None]
    readable = (
        audio for audio in decode_here(table.take(rows)) if not isinstance(audio, AudioError)
    )
    return [audio.waveform() for audio in islice(readable, most)]


def cpu_batches(waveforms: Sequence[Tensor]) -> Iterator[Batch]:
    for first in range(0, len(waveforms), CLIPS_PER_BATCH):
        yield Batch(waveforms[first : first + CLIPS_PER_BATCH], torch.device("cpu"))
