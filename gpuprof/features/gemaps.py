"""The 62 functionals of GeMAPS v01b, which eGeMAPS extends."""

import re

import numpy as np
from torch import Tensor

from gpuprof.dsp.batch import Batch
from gpuprof.dsp.device import constant
from gpuprof.features.egemaps import COLUMNS, Egemaps

EXTENSION = re.compile("spectralFlux|mfcc|F[23]bandwidth|equivalentSoundLevel")


@constant
def _places() -> np.ndarray:
    return np.array([COLUMNS.index(name) for name in Gemaps.columns])


class Gemaps(Egemaps):
    name = "gemaps"
    columns = tuple(name for name in COLUMNS if not EXTENSION.match(name))

    def forward(self, batch: Batch) -> Tensor:
        return super().forward(batch).index_select(1, _places(batch.device))

    def tracks(self, batch: Batch) -> dict[str, Tensor]:
        return {n: track for n, track in super().tracks(batch).items() if not EXTENSION.match(n)}
