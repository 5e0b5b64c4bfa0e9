"""Signs that a model has heard the speakers on whom it is tested."""

from collections.abc import Iterable

import numpy as np
import pyarrow as pa

from gpuprof.corpus.people import name_speakers
from gpuprof.engine.fingerprint import recording_keys
from gpuprof.errors import UsageError
from gpuprof.evaluation.protocol import Split
from gpuprof.models.dataset import speaker_names
from gpuprof.models.model import Model, speaker_digest
from gpuprof.training.train import recording_digests

WIDEST_NUMBER = 12
DISTINCTIVE_NAME = 16
"""A speaker's name of this many characters does not recur in another corpus by chance."""


def refuse_training_data(model: Model, name: str, bundled: bool, recordings: pa.Table) -> None:
    if heard := training_speakers(model, bundled, recordings):
        raise UsageError(
            f"{name_speakers(heard)} in the training data of the model {name}: evaluate it on "
            "other speakers, or rename them if they are other people"
        )
    trained = set(model.summary.get("recording_digests", "").split())
    digests = recording_digests(recordings) if trained else []
    if copies := [row for row, own in enumerate(digests) if own in trained]:
        raise UsageError(
            f"the model {name} was trained on {len(copies):,} of these recordings, such as "
            f"{recordings['id'][copies[0]]}: evaluate it on other speakers"
        )


def cautions(recordings: pa.Table, split: Split, usable: np.ndarray) -> list[str]:
    """What the names of speakers cannot show."""
    found = []
    if unnamed := recordings["speaker"].null_count:
        found.append(
            f"{unnamed:,} recordings name no speaker, so nothing can confirm that their "
            "speakers were unheard in training. Add a speaker column."
        )
    keys, copies = np.array(recording_keys(recordings), dtype=object), 0
    for fold in split.folds:
        heard = set(keys[fold.train[usable[fold.train]]]) - {None}
        copies += sum(key in heard for key in keys[fold.test])
    if copies:
        found.append(
            f"{copies:,} test recordings are exact copies of training recordings under "
            "another speaker's name, so these errors are too low."
        )
    return found


def training_speakers(model: Model, bundled: bool, recordings: pa.Table) -> list[str]:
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

    if not bundled:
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
