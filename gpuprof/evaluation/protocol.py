"""Who trains and who is tested. A speaker is always on one side."""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from gpuprof.conf.schema import Config
from gpuprof.conf.streams import require
from gpuprof.corpus.people import namesakes
from gpuprof.corpus.splits import Sides, own_sides
from gpuprof.errors import UsageError
from gpuprof.models.dataset import Dataset
from gpuprof.models.folds import speaker_folds

DEFAULT_FOLDS = 5
FEW_SPEAKERS = 30
NOBODY = np.zeros(0, dtype=int)


@dataclass(frozen=True)
class Split:
    """`own` says whether this is the corpus's own split."""

    folds: list[Sides]
    own: bool

    @property
    def tested(self) -> np.ndarray:
        return np.sort(np.concatenate([fold.test for fold in self.folds]))


def labels_of(recordings: pa.Table) -> Dataset:
    """A corpus with nothing to estimate is an error."""
    if not (labels := Dataset.of(recordings)).labelled().any():
        raise UsageError(
            "the corpus has no labels: give a manifest with `gender` or a numeric column such as "
            "`age`, or labels=FILE"
        )
    return labels


def make_split(labels: Dataset, config: Config) -> Split:
    """The corpus's own split, unless it has none or `config.folds` overrides it."""
    require(config.folds is None or config.folds >= 2, f"folds is {config.folds}: use 2 or more")
    if config.folds is None and (fold := own_fold(labels.rows)) and len(fold.train):
        return Split([fold], own=True)
    count, named = config.folds or DEFAULT_FOLDS, ~labels.anonymous()
    speakers = len(np.unique(namesakes(labels.groups[named])))
    if speakers < max(3, config.folds or 0):
        raise UsageError(
            f"{count} folds by speaker need at least {max(3, count)} speakers, and the corpus has "
            f"{speakers}"
        )
    # Among few speakers, a fold of women would leave a training side that leans toward men.
    strata = [*labels.classes.values(), *([labels.female] if speakers < FEW_SPEAKERS else [])]
    numbers = np.full(len(labels), -1)
    numbers[named] = speaker_folds(
        labels.groups[named], count, config.seed, [each[named] for each in strata]
    )
    folds = [
        Sides(np.flatnonzero(numbers != number), NOBODY, np.flatnonzero(numbers == number))
        for number in np.unique(numbers[named])
    ]
    return Split(folds, own=False)


def own_fold(recordings: pa.Table) -> Sides | None:
    """The corpus's split, if it holds anyone out. Without a test side, validation is tested."""
    sides = own_sides(recordings)
    if len(sides.test):
        return sides
    return Sides(sides.train, sides.test, sides.validation) if len(sides.validation) else None
