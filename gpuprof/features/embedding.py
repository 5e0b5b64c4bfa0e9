"""A frozen speech encoder's layers, each averaged over the speech of a recording."""

from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import Any

import torch

from gpuprof.features.encoders.loading import Checkpoint, Encoder, find_checkpoint
from gpuprof.features.encoders.means import LayerMeans


class Embedding(LayerMeans):
    """Its weights stay in a folder or in the hub's cache. A model records only which they are."""

    name = "embedding"
    depends_on = ("embedding",)

    @cached_property
    def checkpoint(self) -> Checkpoint:
        chosen = self.settings.embedding
        found = find_checkpoint(chosen)
        if found.folder.name != found.revision:  # A stored model is opened from anywhere.
            chosen.encoder = str(found.folder)
        chosen.revision, chosen.layers = found.revision, list(found.layers)
        return found

    def __getstate__(self) -> dict[str, Any]:
        """A copy on another node finds the encoder for itself."""
        return {key: value for key, value in super().__getstate__().items() if key != "checkpoint"}

    def fetch(self) -> None:
        """Downloads the encoder, unless it is here already."""
        _ = self.checkpoint

    @property
    def layers(self) -> Sequence[int]:
        return self.checkpoint.layers

    @property
    def layer_width(self) -> int:
        return self.checkpoint.width

    @property
    def thinning_layer(self) -> int | None:
        return self.settings.embedding.thinning_layer

    def encoder(self, device: torch.device) -> Encoder:
        return self.checkpoint.open(device, self.settings.embedding.precision)

    def _identity(self) -> Iterator[Any]:
        yield self.checkpoint.revision, self.layers, self.checkpoint.padded
        yield self.settings.embedding.precision, self.thinning_layer
