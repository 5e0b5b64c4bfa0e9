"""Who trains and who is tested. A speaker is always on one side."""

from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pyarrow as pa

from gpuprof.conf.schema import Config
from gpuprof.conf.streams import require
from gpuprof.corpus.people import namesakes
from gpuprof.corpus.splits import Sides, own_sides
from gpuprof.errors import UsageError
from gpuprof.evaluation.estimates import Truth
from gpuprof.models.dataset import Dataset, speaker_names
from gpuprof.models.folds import speaker_folds
from gpuprof.models.model import Model, speaker_digest
from gpuprof.models.store import BUNDLED, locate
from gpuprof.training.fit import recording_digests

DEFAULT_FOLDS = 5
VALIDATION_FOLDS = 4
WIDEST_NUMBER = 12
DISTINCTIVE_NAME = 16
"""A speaker's name of this many characters does not recur in another corpus by chance."""


@dataclass(frozen=True)
class Split:
    """Attributes:
    people: for each row, the name that keeps it with the same person's other rows.
    own: whether this is the corpus's own split.
    """

    folds: list[Sides]
    people: np.ndarray
    own: bool

    @property
    def tested(self) -> np.ndarray:
        return np.sort(np.concatenate([fold.test for fold in self.folds]))


def labels_of(recordings: pa.Table) -> Dataset:
    """A dataset without features. A corpus with nothing to estimate is an error."""
    labels = Dataset.of(recordings, {}, {}, np.zeros(len(recordings)))
    if not any(np.isfinite(values).any() for values in (labels.female, *labels.traits.values())):
        raise UsageError(
            "the corpus has no labels: give a manifest with `gender` or a numeric column such as "
            "`age`, or labels=FILE"
        )
    return labels


def truth_of(recordings: pa.Table) -> Truth:
    labels = labels_of(recordings)
    speakers = pa.array(labels.groups.tolist()).dictionary_encode().indices.to_numpy()
    return Truth(speakers, labels.female, labels.traits)


def make_split(recordings: pa.Table, config: Config) -> Split:
    """The corpus's own split, unless it has none or `config.folds` overrides it."""
    require(config.folds is None or config.folds >= 2, f"folds is {config.folds}: use 2 or more")
    people = labels_of(recordings).groups
    if config.folds is None and (fold := own_fold(recordings)) and len(fold.train):
        return Split([fold], people, own=True)
    count, speakers = config.folds or DEFAULT_FOLDS, len(np.unique(namesakes(people)))
    if speakers < max(3, config.folds or 0):
        raise UsageError(
            f"{count} folds by speaker need at least {max(3, count)} speakers, and the corpus has "
            f"{speakers}"
        )
    numbers = speaker_folds(people, count, config.seed)
    none = np.zeros(0, dtype=int)
    folds = [
        Sides(np.flatnonzero(numbers != number), none, np.flatnonzero(numbers == number))
        for number in np.unique(numbers)
    ]
    return Split(folds, people, own=False)


def own_fold(recordings: pa.Table) -> Sides | None:
    """The corpus's split, if it holds anyone out. Without a test side, validation is tested."""
    sides = own_sides(recordings)
    if len(sides.test):
        return sides
    return Sides(sides.train, sides.test, sides.validation) if len(sides.validation) else None


def hold_out_validation(people: np.ndarray, seed: int) -> np.ndarray:
    """Marks the rows of a quarter of these speakers."""
    if len(np.unique(people)) < 3:
        raise UsageError("ranking needs at least 3 training speakers, to validate on one of them")
    return speaker_folds(people, VALIDATION_FOLDS, seed) == 0


def is_bundled(location: str | Path) -> bool:
    return locate(location).resolve().parent == BUNDLED.resolve()


def training_speakers(model: Model, location: str | Path, recordings: pa.Table) -> list[str]:
    """The speakers of `recordings` on whom the model was trained.

    Names such as 0001 recur between corpora. Users did not choose those of a bundled model,
    so there a short name counts only if its corpus matches, or most of the other names do.
    """
    names, corpora = speaker_names(recordings).tolist(), recordings["corpus"].to_pylist()
    trained = set(model.summary["speaker_digests"])

    def known(pairs: Iterable[tuple[str, str | None]]) -> set[str]:
        return {
            name
            for name, corpus in set(pairs)
            if any(speaker_digest(spelling, corpus) in trained for spelling in _spellings(name))
        }

    if not is_bundled(location):
        return sorted(known((name, None) for name in names))
    alike = set(model.known_speakers(names))
    if 2 * len(alike) <= len(set(names)):
        alike = {name for name in alike if len(name) >= DISTINCTIVE_NAME}
    return sorted(alike | known(zip(names, corpora, strict=True)))


def _spellings(name: str) -> set[str]:
    """What a name may have been before a spreadsheet, or a person, had it."""
    digits = name.removesuffix(".0")
    if digits.isdigit():
        return {name, *(digits.lstrip("0").zfill(width) for width in range(1, WIDEST_NUMBER))}
    return {name, name.lower(), name.upper(), name.title()}


def training_recordings(model: Model, recordings: pa.Table) -> list[str]:
    """The ids of those whose bytes the model was trained on, whatever they are called now."""
    trained = set(model.summary.get("recording_digests", "").split())
    digests = recording_digests(recordings) if trained else []
    return [recordings["id"][row].as_py() for row, own in enumerate(digests) if own in trained]
