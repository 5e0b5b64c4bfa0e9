"""A recording that the caller holds in memory, in any of the forms that Python libraries give."""

import os
from collections.abc import Mapping
from typing import Any

import numpy as np
import torch

from gpuprof.audio.arrays import from_array
from gpuprof.audio.decode import Source
from gpuprof.audio.limits import out_of_memory
from gpuprof.audio.storage.urls import is_url
from gpuprof.audio.waveform import Audio, load
from gpuprof.errors import AudioError

type Held = Any
"""An (array, rate) pair, the bytes of a file, or the audio of a row of `datasets`."""

BYTES = bytes | bytearray | memoryview


def is_path(item: Any) -> bool:
    return isinstance(item, str | os.PathLike)


def is_array(item: Any) -> bool:
    return torch.is_tensor(item) or (isinstance(item, np.ndarray) and item.dtype.kind not in "OU")


def is_pair(item: Any) -> bool:
    """What `soundfile.read` and `torchaudio.load` return."""
    is_two = isinstance(item, tuple) and len(item) == 2
    return is_two and is_array(item[0]) and isinstance(item[1], int | float | np.number)


def is_sound(item: Any) -> bool:
    """Whether it is a `Held`."""
    if isinstance(item, Mapping):
        return "bytes" in item or item.keys() >= {"array", "sampling_rate"}
    return is_pair(item) or isinstance(item, BYTES) or hasattr(item, "get_all_samples")


def decode_held(held: Held, source: Source) -> Audio:
    """Args:
    source: which channel to take, and whether to meter it.
    """
    source = source._replace(path="", member=None)
    try:
        if hasattr(held, "get_all_samples"):  # torchcodec's decoder.
            held = (samples := held.get_all_samples()).data, samples.sample_rate
        elif isinstance(held, Mapping) and held.get("array") is not None:
            held = held["array"], held["sampling_rate"]
        elif isinstance(held, Mapping) and held.get("bytes") is None and held.get("path"):
            if is_url(held["path"]):
                raise AudioError("unsupported", "the row holds a URL: give its Parquet file")
            return load(source._replace(path=held["path"]))
        elif isinstance(held, Mapping):
            held = held.get("bytes")
        if isinstance(held, tuple):
            return from_array(held[0], held[1], source)
        return load(source, content=bytes(held or b""))
    except AudioError as error:
        return error
    except MemoryError:
        return out_of_memory()
