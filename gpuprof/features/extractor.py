"""Several streams over one batch, sharing its tracks."""

from collections.abc import Iterable, Sequence
from importlib import import_module

import torch
from torch import Tensor, nn

from gpuprof.conf.schema import FeatureSettings
from gpuprof.dsp.batch import Batch
from gpuprof.dsp.precision import full_precision
from gpuprof.errors import UsageError
from gpuprof.features.alignment import aligned
from gpuprof.features.loud import loud_part
from gpuprof.features.stream import Stream
from gpuprof.units import ANY_PITCH, Hertz

STREAMS = (
    "formants",
    "harmonics",
    "fstats",
    "egemaps",
    "gemaps",
    "functionals",
    "voice",
    "phonetics",
    "embedding",
    "patches",
    "distilled",
)


def build_stream(name: str, settings: FeatureSettings) -> Stream:
    """Stream `x` is the class `X` of `features/x.py`, imported only when asked for."""
    if name not in STREAMS:
        raise UsageError(f"unknown stream {name!r}: choose from {', '.join(STREAMS)}")
    return getattr(import_module(f"gpuprof.features.{name}"), name.capitalize())(settings)


class Extractor(nn.Module):
    """Computes streams by name; by default those of `settings.streams`.

    `state_dict()` holds what was learnt, such as the UBM of `fstats`.
    """

    def __init__(self, settings: FeatureSettings, names: Sequence[str] | None = None) -> None:
        super().__init__()
        self.settings = settings
        names = settings.streams if names is None else names
        self.streams: dict[str, Stream] = {name: build_stream(name, settings) for name in names}
        for name, stream in self.streams.items():
            self.add_module(name, stream)

    @property
    def speech_only(self) -> bool:
        return bool(self.settings.speech_only)

    @property
    def pitch_range(self) -> tuple[Hertz, Hertz]:
        """What every stream searches."""
        ranges = (stream.pitch_range for stream in self.streams.values())
        floors, ceilings = zip(ANY_PITCH, *ranges, strict=True)
        return max(floors), min(ceilings)

    @torch.no_grad()
    @full_precision()
    def forward(self, batch: Batch) -> dict[str, Tensor]:
        batch = aligned(batch) if self.settings.for_model else batch
        batch = loud_part(batch) if self.settings.loud_only else batch
        return {name: stream(batch) for name, stream in self.streams.items()}

    def fingerprint(self) -> str:
        """Changes whenever settings or learnt parameters would change the values."""
        return " ".join(stream.fingerprint() for stream in self.streams.values())

    def fetch(self) -> None:
        """Downloads whatever the streams need and do not hold."""
        for stream in self.streams.values():
            if fetch := getattr(stream, "fetch", None):
                fetch()

    def only(self, names: Iterable[str]) -> "Extractor":
        """An extractor that shares these streams, and what they have learnt, with this one."""
        subset = Extractor(self.settings, [])
        for name in names:
            subset.streams[name] = self.streams[name]
            subset.add_module(name, self.streams[name])
        return subset
