"""The contract of a stream: one block of values for each recording."""

import hashlib
from collections.abc import Iterator, Sequence
from typing import Any, ClassVar

import torch
from torch import Tensor, nn

from gpuprof.conf.schema import FeatureSettings
from gpuprof.conf.streams import PitchSettings
from gpuprof.dsp.batch import Batch
from gpuprof.units import ANY_PITCH, Hertz


class Stream(nn.Module):
    """Turns a batch into values. It keeps no state between calls, so threads can share it.

    Attributes:
        columns: the name of each value; empty for a supervector or embedding, which is written as
            one list column called `name`.
        depends_on: the fields of `FeatureSettings` that affect the values.
    """

    name: ClassVar[str]
    depends_on: ClassVar[tuple[str, ...]] = ()
    columns: Sequence[str] = ()

    def __init__(self, settings: FeatureSettings) -> None:
        super().__init__()
        self.settings = settings

    @property
    def width(self) -> int:
        return len(self.columns)

    @property
    def pitch_range(self) -> tuple[Hertz, Hertz]:
        """What it searches."""
        ranges = (getattr(self.settings, field) for field in self.depends_on)
        own = next((each for each in ranges if isinstance(each, PitchSettings)), None)
        return ANY_PITCH if own is None else (own.floor, own.ceiling)

    def forward(self, batch: Batch) -> Tensor:
        """Float32, shape (recordings, width); NaN where a value cannot be measured."""
        raise NotImplementedError

    def tracks(self, batch: Batch) -> dict[str, Tensor]:
        """The stream's own frame descriptors, each of shape (batch.frames.total,)."""
        return {}

    def fingerprint(self) -> str:
        """Changes whenever settings or learnt parameters would change the values."""
        digest = hashlib.sha256(self.name.encode())
        for part in (self.settings.for_model, self.settings.loud_only, *self._identity()):
            digest.update(repr(part).encode() if not torch.is_tensor(part) else _bytes(part))
        return digest.hexdigest()

    def _identity(self) -> Iterator[Any]:
        yield from (getattr(self.settings, field) for field in self.depends_on)
        yield from self.state_dict().values()


def _bytes(tensor: Tensor) -> bytes:
    return tensor.detach().cpu().numpy().tobytes()
