"""Opens the models and extractors that commands ask for, and keeps them for the next call."""

import os
from collections.abc import Callable
from dataclasses import fields, replace
from functools import cache, lru_cache
from pathlib import Path
from typing import Any

import torch

from gpuprof.conf.schema import Config, FeatureSettings
from gpuprof.dsp.device import CPU
from gpuprof.engine.devices.choice import resolve_device
from gpuprof.errors import UsageError
from gpuprof.features.extractor import Extractor, build_stream
from gpuprof.features.shipped import shipped_weights
from gpuprof.features.stream import Stream
from gpuprof.models.model import Model
from gpuprof.models.store import BUNDLED, is_bundled, load_extractor, load_model

ModelName = str | os.PathLike[str]

DEFAULT_MODEL = BUNDLED / "best"
LEARNT_STREAMS = ("fstats", "patches", "distilled")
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
    Without one, or with a bundled one that lacks a stream, that stream takes its shipped weights.
    """
    settings, defaults = config.features, FeatureSettings()
    if not settings.streams:
        raise UsageError("features.streams is empty: name at least one stream")
    source = None
    if model is not None:
        source = model.extractor if isinstance(model, Model) else _open(load_extractor, model, CPU)
        sections = [f.name for f in fields(settings) if f.name not in OF_THE_CALL]
        taken = {
            name: getattr(source.settings, name)
            for name in sections
            if getattr(settings, name) == getattr(defaults, name)
        }
        settings = replace(settings, **taken)

    taught = {}
    for name in (name for name in LEARNT_STREAMS if name in settings.streams):
        if source is not None and name in source.streams:
            taught[name] = source.streams[name]
        elif model is None or (not isinstance(model, Model) and is_bundled(model)):
            taught[name] = shipped_stream(name)
        else:
            raise UsageError(
                f"this model has not learnt {name}: leave the model or the stream out, "
                "or name another model"
            )
    if "fstats" in taught and settings.fstats != taught["fstats"].settings.fstats:
        raise UsageError("features.fstats is set when a UBM is trained: train a model with it")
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


@cache
def shipped_stream(name: str) -> Stream:
    """One of `LEARNT_STREAMS`, as it is without a model."""
    stream = build_stream(name, FeatureSettings())
    stream.load_state_dict(shipped_weights(name))
    return stream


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
