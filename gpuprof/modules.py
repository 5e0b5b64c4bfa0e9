"""Feature sets and models as torch modules. They pass no gradients.

They are the modules that the engine runs over a corpus, with a `forward` for waveforms.
"""

import copy
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor

from gpuprof.audio.arrays import from_arrays
from gpuprof.audio.tensors import from_tensors
from gpuprof.audio.transfer import waveforms as on_device
from gpuprof.conf.load import configure
from gpuprof.conf.schema import Config
from gpuprof.dsp.device import CPU, is_gpu
from gpuprof.dsp.precision import full_precision
from gpuprof.engine.analysis import Analysis
from gpuprof.engine.devices.choice import resolve_device
from gpuprof.engine.devices.memory import batch_seconds, within_memory
from gpuprof.engine.inputs import Inputs
from gpuprof.engine.loading import ModelName, open_extractor, open_model
from gpuprof.engine.products import Extraction, Profiling
from gpuprof.engine.workers.items import batches, hint_of
from gpuprof.errors import GpuprofError, UsageError
from gpuprof.kernels.threads import spread, torch_threads
from gpuprof.models.model import EVIDENCE, Model

Waveforms = Tensor | np.ndarray | Sequence[Any]
Rated = list[tuple[Any, int]]


class _OnWaveforms(Analysis):
    """Runs where the module is, as `.to(device)` says, and on a GPU on the caller's stream."""

    place: Tensor

    def _settle(self, config: Config, sample_rate: int | None) -> None:
        config.require_whole_recordings("of a module")
        self.compute = copy.deepcopy(self.compute)  # `.to` must not move what other calls share.
        self.config, self.sample_rate = config, sample_rate
        self.register_buffer("place", torch.empty(0), persistent=False)
        self.to(resolve_device(config.device))

    def _apply(self, fn: Any, recurse: bool = True) -> Any:
        """Follows a parent to its device, but not to a precision that would change the values."""
        return super()._apply(lambda tensor: tensor.to(fn(tensor[None][:0]).device), recurse)

    def _values(self, waveforms: Waveforms, lengths: Any) -> dict[str, Tensor]:
        device, recordings = self.place.device, _recordings(waveforms, lengths, self.sample_rate)
        if is_gpu(device):
            resolve_device(str(device))
        seconds = [max(samples.shape, default=0) / (rate or 1) for samples, rate in recordings]
        parts = batches(seconds, self.config.batch_seconds or batch_seconds(self, device))
        found: dict[int, dict[str, Tensor]] = {}

        def analyse(part: slice) -> None:
            attempts = within_memory(lambda at: self._of(recordings[at], device), part, device)
            for rows, values in attempts:
                if values is None:
                    raise GpuprofError(f"{device} has too little memory for recording {rows.start}")
                found[rows.start] = values

        with torch_threads(self.config.workers or torch.get_num_threads()):
            spread(analyse, parts, here=device != CPU)
        blocks = [found[start] for start in sorted(found)]
        return {name: torch.cat([block[name] for block in blocks]) for name in blocks[0]}

    @torch.no_grad()
    @full_precision()
    def _of(self, recordings: Rated, device: torch.device) -> dict[str, Tensor]:
        if device != CPU and all(torch.is_tensor(s) and not s.is_cpu for s, _ in recordings):
            waveforms = from_tensors([(samples.to(device), rate) for samples, rate in recordings])
            return self.analyse(waveforms, device).values
        audio = [*from_arrays(recordings)]
        given = on_device(audio, device)
        return self.analyse(given, device, [*map(hint_of, audio, given)]).values


def _recordings(waveforms: Waveforms, lengths: Any, sample_rate: int | None) -> Rated:
    if isinstance(waveforms, Tensor | np.ndarray) and waveforms.ndim > 1:
        waveforms = list(waveforms)
    pairs = Inputs.of(waveforms, sample_rate).held
    if not pairs or not all(isinstance(pair, tuple) for pair in pairs):
        raise UsageError("a module takes waveforms: for files, call extract or profile")
    if lengths is None:
        return list(pairs)
    counts = torch.as_tensor(lengths).flatten().tolist()
    if len(counts) != len(pairs) or not all(
        isinstance(count, int) and 0 <= count <= samples.shape[-1]
        for (samples, _), count in zip(pairs, counts, strict=True)
    ):
        raise UsageError("lengths must give each waveform's whole number of samples, less padding")
    return [(s[..., :count], rate) for (s, rate), count in zip(pairs, counts, strict=True)]


class Features(_OnWaveforms, Extraction):
    """A feature set, with the arguments of `gpuprof.extract`.

    Attributes:
        columns: the name of each value.
    """

    def __init__(
        self,
        features: str | Sequence[str] = "kalluri",
        sample_rate: int | None = None,
        *,
        model: ModelName | Model | None = None,
        overrides: Sequence[str] = (),
        **settings: Any,
    ) -> None:
        config = configure(["device=cpu", *overrides], settings, features)
        super().__init__(open_extractor(model, config), config)
        self._settle(config, sample_rate)

    def forward(self, waveforms: Waveforms, lengths: Any = None) -> Tensor:
        """Shape (recordings, columns); NaN where a value cannot be measured.

        Args:
            waveforms: shape (samples,), (recordings, samples) or (recordings, channels,
                samples); or a list of recordings of any lengths.
            lengths: the samples of each recording that are not padding.
        """
        return torch.cat(list(self._values(waveforms, lengths).values()), 1)


class Profiler(_OnWaveforms, Profiling):
    """A model, with the arguments of `gpuprof.profile`."""

    def __init__(
        self,
        model: ModelName | Model | None = None,
        sample_rate: int | None = None,
        *,
        overrides: Sequence[str] = (),
        **settings: Any,
    ) -> None:
        config = configure(["device=cpu", *overrides], settings)
        super().__init__(open_model(model, config), config)
        self._settle(config, sample_rate)

    def forward(self, waveforms: Waveforms, lengths: Any = None) -> dict[str, Tensor]:
        """The value columns of `profile`, each of shape (recordings,); `gender` is 1 for female."""
        values = self._values(waveforms, lengths)
        return {name: values[name] for name in values if not name.startswith(EVIDENCE)}
