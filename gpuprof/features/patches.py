"""How much a recording's spectrogram resembles each of many patches of the training speech.

After Coates, Lee and Ng (2011): whitened patches, a dictionary of random examples, a soft
threshold and a mean. It learns from no label.
"""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from gpuprof.conf.schema import FeatureSettings
from gpuprof.dsp import statistics
from gpuprof.dsp.batch import Batch
from gpuprof.dsp.device import constant, map_blocks, to_device
from gpuprof.dsp.product import product
from gpuprof.dsp.ragged import Ragged
from gpuprof.dsp.speech import gain
from gpuprof.errors import UsageError
from gpuprof.features.components import principal_components
from gpuprof.features.encoders.whisper import WINDOW, log_mel
from gpuprof.features.loud import NOISE_POWER
from gpuprof.features.sample import even_sample
from gpuprof.features.stream import Stream
from gpuprof.features.tokens import speech_tokens
from gpuprof.units import HOP

BANDS = 80
FLOOR = -0.5
"""Of `log_mel`: above the rounding noise of quiet 16-bit files."""
COMPONENTS = 160
ATOMS = 3072
THRESHOLD = 0.1
"""The cosine with an atom above which a patch counts for it."""
WHITENING_FLOOR = 1e-4
"""Of the largest variance."""
TRAINING_PATCHES = 40_000
TILE_TOKENS = 16


class View(NamedTuple):
    """The frames of a patch, and whether the recording's mean spectrum is taken from them."""

    steps: tuple[int, ...]
    relative: bool


VIEWS = (View((-2, -1, 0, 1, 2), False), View((-12, -8, -5, -2, 0, 2, 5, 8, 12), True))


@constant
def _steps(view: View) -> np.ndarray:
    return np.array(view.steps)


class Spectrogram:
    """Two frames of log mel bands for each of the batch's `speech_tokens`."""

    def __init__(self, batch: Batch, noise: float = 0.0) -> None:
        self.tokens, centres, self.spoken = speech_tokens(batch)
        self.frames = Ragged(2 * self.tokens.lengths, batch.device)
        centres = torch.stack([centres, centres + HOP], 1).flatten()
        # One more, for the window that stands in when there is no speech at all.
        level = functional.pad(gain(batch)[self.frames.owner], (0, 1))[:, None]
        self.bands = batch.map_windows(
            lambda windows, block: log_mel(windows * level[block], BANDS, noise), WINDOW, centres
        ).clamp_(min=FLOOR)
        in_speech = torch.where(self.spoken[:, None], self.bands[::2], torch.nan)
        self.mean = statistics.mean(in_speech, self.tokens)

    def patches(self, view: View, tokens: Tensor) -> Tensor:
        """Shape (*tokens.shape, steps * BANDS)."""
        rows = self.frames.shifted(_steps(tokens.device, view), 2 * tokens[..., None])  # type: ignore[arg-type]
        patches = self.bands[rows]
        if view.relative:
            patches -= self.mean[self.tokens.owner[tokens], None]
        return patches.flatten(-2)


class Dictionary(nn.Module):
    """All is NaN until it is fitted or loaded. The atoms are stored in half precision."""

    centre: Tensor
    whitening: Tensor
    atoms: Tensor

    def __init__(self, width: int) -> None:
        super().__init__()
        self.register_buffer("centre", torch.full((width,), torch.nan))
        self.register_buffer("whitening", torch.full((width, COMPONENTS), torch.nan))
        self.register_buffer("atoms", torch.full((COMPONENTS, ATOMS), torch.nan).half())

    def directions(self, patches: Tensor) -> Tensor:
        return functional.normalize(product(patches - self.centre, self.whitening), dim=-1)

    def fit(self, patches: Tensor, random: torch.Generator) -> None:
        patches = patches.to(self.centre)
        self.centre = patches.mean(0)
        variances, axes = principal_components(patches - self.centre, COMPONENTS, random)
        self.whitening = axes / (variances + WHITENING_FLOOR * variances[0]).sqrt()
        chosen = torch.randperm(max(ATOMS, len(patches)), generator=random)[:ATOMS] % len(patches)
        self.atoms = self.directions(patches[chosen]).T.contiguous().half()


class Patches(Stream):
    """For each view and atom in turn, the mean over speech of a patch's likeness to the atom."""

    name = "patches"

    def __init__(self, settings: FeatureSettings) -> None:
        super().__init__(settings)
        self.dictionaries = nn.ModuleList(Dictionary(len(view.steps) * BANDS) for view in VIEWS)

    @property
    def width(self) -> int:
        return len(VIEWS) * ATOMS

    def _views(self) -> list[tuple[View, Dictionary]]:
        return list(zip(VIEWS, self.dictionaries, strict=True))  # type: ignore[arg-type]

    def fit(self, batches: Iterable[Batch], seed: int) -> None:
        def candidates(batch: Batch) -> Tensor:
            spectrogram = Spectrogram(batch)
            rows = spectrogram.tokens.select(spectrogram.spoken)[1]
            rows = rows[:: len(rows) // TRAINING_PATCHES + 1]
            return torch.cat([spectrogram.patches(view, rows) for view in VIEWS], 1)

        sample = even_sample(map(candidates, batches), TRAINING_PATCHES)
        if len(sample) < COMPONENTS:
            raise UsageError(f"patches needs {COMPONENTS / 50} s of speech or more to learn from")
        random = torch.Generator().manual_seed(seed)
        parts = sample.split([len(view.steps) * BANDS for view in VIEWS], 1)
        for (_, dictionary), patches in zip(self._views(), parts, strict=True):
            dictionary.fit(patches, random)

    def forward(self, batch: Batch) -> Tensor:
        spectrogram = Spectrogram(batch, NOISE_POWER * self.settings.loud_only)
        tokens, spoken = spectrogram.tokens.select(spectrogram.spoken)
        tiles = tokens.chunks(TILE_TOKENS)
        bounds = to_device(tiles[:, 1:3], batch.device)
        places = bounds[:, :1] + torch.arange(TILE_TOKENS, device=batch.device)
        weights = (places < bounds[:, 1:]).float()[:, None]
        rows = spoken[torch.minimum(places, bounds[:, 1:] - 1)]
        by_recording = Ragged(np.bincount(tiles[:, 4], minlength=len(batch)), batch.device)

        def sums(view: View, dictionary: Dictionary) -> Tensor:
            atoms = dictionary.atoms.T.float().contiguous().T

            def of_tiles(block: slice) -> Tensor:
                directions = dictionary.directions(spectrogram.patches(view, rows[block]))
                cosines = product(directions, atoms)
                return (weights[block] @ cosines.clamp_(min=THRESHOLD))[:, 0]

            return by_recording.sum(
                map_blocks(of_tiles, len(tiles), TILE_TOKENS * ATOMS // 2, rows)
            )

        total = torch.cat([sums(*pair) for pair in self._views()], 1)
        return (total / tokens.counts[:, None] - THRESHOLD).float()
