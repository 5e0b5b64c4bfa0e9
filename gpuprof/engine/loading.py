"""Opens the models and extractors that commands ask for, and keeps them for the next call."""

import os
from collections.abc import Callable
from dataclasses import fields, replace
from functools import lru_cache
from pathlib import Path
from typing import Any

import torch

from gpuprof.conf.schema import Config, FeatureSettings
from gpuprof.dsp.device import CPU
from gpuprof.engine.devices.choice import resolve_device
from gpuprof.errors import UsageError
from gpuprof.features.extractor import Extractor
from gpuprof.features.stream import Stream
from gpuprof.models.model import Model
from gpuprof.models.store import BUNDLED, load_extractor, load_model

ModelName = str | os.PathLike[str]

DEFAULT_MODEL = BUNDLED / "best"
DEFAULT_UBM = BUNDLED / "classic"
LEARNT_STREAMS = ("fstats", "patches")
OF_THE_CALL = ("streams", "for_model", "speech_only", "loud_only")
KEPT = 4

_extractors: dict[str, Extractor] = {}


def open_model(model: ModelName | Model | None, config: Config) -> Model:
    """It keeps its own feature settings, but for `speech_only`."""
    if not isinstance(model, Model):
        model = _open(load_model, DEFAULT_MODEL if model is None else model, _home(config))
    if (speech_only := config.features.speech_only) in (None, model.speech_only):
        return model
    extractor = model.extractor.only(model.extractor.streams)
    extractor.settings = replace(extractor.settings, speech_only=speech_only)
    return Model(extractor, model.predictor, model.summary)


def open_extractor(model: ModelName | Model | None, config: Config) -> Extractor:
    """The streams of `config.features`.

    A model gives streams what they learnt, and every section of the settings at its default.
    """
    settings, defaults = config.features, FeatureSettings()
    if not settings.streams:
        raise UsageError("features.streams is empty: name at least one stream")
    source, learnt = None, [name for name in LEARNT_STREAMS if name in settings.streams]
    if isinstance(model, Model):
        source = model.extractor
    elif model is not None or learnt:
        source = _open(load_extractor, DEFAULT_UBM if model is None else model, CPU)
    if source is not None:
        sections = [f.name for f in fields(settings) if f.name not in OF_THE_CALL]
        taken = {
            name: getattr(source.settings, name)
            for name in (sections if model is not None else ["fstats"])
            if getattr(settings, name) == getattr(defaults, name)
        }
        settings = replace(settings, **taken)

    taught = {name: _learnt_stream(name, source, settings) for name in learnt if source}
    device = _home(config)
    key = repr((settings, device, [stream.fingerprint() for stream in taught.values()]))
    if (extractor := _extractors.get(key)) is None:
        extractor = Extractor(settings)
        for name, stream in taught.items():
            extractor.streams[name].load_state_dict(stream.state_dict())
        if len(_extractors) >= KEPT:
            _extractors.clear()
        _extractors[key] = extractor.to(device)
    return extractor


def _learnt_stream(name: str, source: Extractor, settings: FeatureSettings) -> Stream:
    if name not in source.streams:
        raise UsageError(f"this model has not learnt {name}: leave it out, or name another model")
    if name == "fstats" and settings.fstats != source.settings.fstats:
        raise UsageError("features.fstats is set when a UBM is trained: train a model with it")
    return source.streams[name]


def _home(config: Config) -> torch.device:
    """A process that may only send the model on to others needs no GPU for it."""
    sends = config.engine == "ray" or config.device == "all"
    return CPU if sends else resolve_device(config.device)


def _open(load: Callable[..., Any], name: ModelName, device: torch.device) -> Any:
    """A folder whose files have changed is read again."""
    files = sorted(Path(name).glob("*.json")) + sorted(Path(name).glob("*.safetensors"))
    state = tuple((status.st_ino, status.st_ctime_ns) for status in map(os.stat, files))
    return _load(load, os.fspath(name), device, state)


@lru_cache(maxsize=KEPT)
def _load(load: Callable[..., Any], name: str, device: torch.device, state: object) -> Any:
    return load(name, device)
