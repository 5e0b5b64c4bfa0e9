"""Acoustic features and speaker profiles for speech corpora, in batches on a GPU or CPU."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from gpuprof.errors import GpuprofError, UsageError

if TYPE_CHECKING:
    from gpuprof.api import (
        audit,
        evaluate,
        experiment,
        extract,
        profile,
        read_shards,
        tracks,
        train,
    )
    from gpuprof.modules import Features, Profiler
    from gpuprof.transformer import FeatureTransformer

__version__ = "0.1.0"
__all__ = [
    "FeatureTransformer",
    "Features",
    "GpuprofError",
    "Profiler",
    "UsageError",
    "audit",
    "evaluate",
    "experiment",
    "extract",
    "profile",
    "read_shards",
    "tracks",
    "train",
]

_HOMES = {"Features": "modules", "Profiler": "modules", "FeatureTransformer": "transformer"}


def __getattr__(name: str) -> Any:
    """Imports on first use, so that `--help` and the decoder processes never load torch."""
    if name == "functional":
        return import_module("gpuprof.functional")
    if name not in __all__:
        raise AttributeError(f"module 'gpuprof' has no attribute {name!r}")
    return getattr(import_module(f"gpuprof.{_HOMES.get(name, 'api')}"), name)


def __dir__() -> list[str]:
    return [*__all__, "functional", "__version__"]
