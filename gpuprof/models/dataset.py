"""Labels and features of the recordings that a system learns from, or is tested on."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pyarrow as pa
import torch
from torch import Tensor

from gpuprof.corpus.columns import AGE_SPAN, BODY_TRAITS, CLASS, traits
from gpuprof.corpus.people import people
from gpuprof.corpus.sheets.sheet import mask
from gpuprof.models.folds import groups_by_labels

GENDERS = ["male", "female"]
"""By their value in `female`."""
ANONYMOUS = "\x1e"
LEAST_NAMED = 30
"""Speakers. With so many, and most labels theirs, the other rows need not be held out."""


@dataclass(eq=False)
class Dataset:
    """One row a recording.

    Attributes:
        rows: the recordings as `read_recordings` describes them.
        numbers: where each is in the corpus.
        groups: the key of each row's person. Where few are named, equal labels stand for one.
        female: 1, 0 or NaN.
        traits: NaN where a label is missing.
        classes: the labels that are text; empty where one is missing.
        speech_duration: seconds.
        copy: 0 for a recording as it is, and 1, 2, ... for its degraded copies.
        features: float32 for each stream, shape (rows, width); NaN where not measured.
        columns: the names of each stream's values; none for a supervector.
        memo: where it is not None, fits keep here what another fit can use.
    """

    rows: pa.Table
    numbers: np.ndarray
    groups: np.ndarray
    female: np.ndarray
    traits: dict[str, np.ndarray]
    classes: dict[str, np.ndarray]
    speech_duration: np.ndarray
    copy: np.ndarray
    features: dict[str, np.ndarray] = field(default_factory=dict)
    columns: dict[str, Sequence[str]] = field(default_factory=dict)
    memo: dict[str, tuple[object, Any]] | None = field(default=None, init=False)

    @classmethod
    def of(cls, rows: pa.Table) -> "Dataset":
        """The labels of a corpus, with nothing measured yet."""
        codes = {"female": 1.0, "male": 0.0, None: np.nan}
        female = np.array([codes[gender] for gender in rows["gender"].to_pylist()])
        numeric = {name: np.array(rows[name].to_pylist(), np.float64) for name in traits(rows)}
        classes = {
            name.removeprefix(CLASS): np.array(rows[name].fill_null("").to_pylist(), str)
            for name in rows.column_names
            if name.startswith(CLASS)
        }
        numbers, groups = np.arange(len(rows)), _groups(rows, female, numeric)
        return cls(rows, numbers, groups, female, numeric, classes, 0.0 * numbers, 0 * numbers)

    @staticmethod
    def concatenate(parts: Sequence["Dataset"]) -> "Dataset":
        """Joins datasets that have the same streams and labels."""
        if len(parts) == 1:
            return parts[0]
        rows = pa.concat_tables([part.rows for part in parts])
        return _rebuilt(parts, rows, lambda *arrays: np.concatenate(arrays))

    def __len__(self) -> int:
        return len(self.numbers)

    def subset(self, index: np.ndarray) -> "Dataset":
        """`index` is a mask or row numbers."""
        index = np.arange(len(self))[index]
        if np.array_equal(index, np.arange(len(self))):  # Spares a copy of gigabytes.
            return self
        return _rebuilt([self], self.rows.take(index), lambda values: values[index])

    def tensors(self, device: torch.device) -> dict[str, Tensor]:
        return {name: torch.as_tensor(values).to(device) for name, values in self.features.items()}

    def labelled(self) -> np.ndarray:
        """Which rows have any label."""
        numeric = np.isfinite([self.female, *self.traits.values()])
        return np.any([*numeric, *(labels != "" for labels in self.classes.values())], axis=0)

    def anonymous(self) -> np.ndarray:
        """The few rows without a speaker. They are learnt from, but never held out."""
        return np.char.startswith(self.groups, ANONYMOUS)

    def named_labels(self) -> "Dataset":
        """The rows that can be held out, without their features."""
        return replace(self, features={}).subset(~self.anonymous())

    def spans(self, trait: str) -> np.ndarray:
        """The width of the range that each label is the middle of."""
        return self.rows[AGE_SPAN].fill_null(0).to_numpy() * (trait == "age")

    def remembered(self, name: str, settings: object, make: Callable[[], Any]) -> Any:
        """What `make` gives, or gave when `name` was last asked for with equal settings."""
        if self.memo is None:
            return make()
        kept = self.memo.get(name)
        if kept is None or kept[0] != settings:
            kept = self.memo[name] = settings, make()
        return kept[1]


def _rebuilt(parts: Sequence[Dataset], rows: pa.Table, join: Callable[..., np.ndarray]) -> Dataset:
    """Each array is `join` of that array of every part."""
    changed: dict[str, Any] = {}
    for name in ("numbers", "groups", "female", "speech_duration", "copy"):
        changed[name] = join(*(getattr(part, name) for part in parts))
    for name in ("traits", "classes", "features"):
        own = [getattr(part, name) for part in parts]
        changed[name] = {key: join(*(arrays[key] for arrays in own)) for key in own[0]}
    return replace(parts[0], rows=rows, **changed)


def _groups(rows: pa.Table, female: np.ndarray, numeric: dict[str, np.ndarray]) -> np.ndarray:
    groups = people(rows).to_numpy(zero_copy_only=False).copy()
    unnamed = mask(rows["speaker"].is_null())
    files = speaker_names(rows.filter(unnamed))
    labelled = np.isfinite([female, *numeric.values()])
    mostly_named = (2 * (labelled & unnamed).sum(1) <= labelled.sum(1)).all()
    if mostly_named and len(set(groups[~unnamed])) >= LEAST_NAMED:
        groups[unnamed] = np.char.add(ANONYMOUS, files)
        return groups.astype(str)
    # Only labels that are the same in all of one person's recordings. Any other would part them.
    personal = [values for name, values in numeric.items() if name in BODY_TRAITS] or [
        values
        for values in numeric.values()
        if 2 * len(np.unique(values[unnamed])) <= len({*files})
    ]
    groups[unnamed] = groups_by_labels(np.column_stack([female, *personal])[unnamed], files)
    return groups.astype(str)


def speaker_names(rows: pa.Table) -> np.ndarray:
    """The speaker of each recording, or else its path: cuts of one file stay together."""
    columns = zip(*(rows[name].to_pylist() for name in ("speaker", "path", "member")), strict=True)
    return np.array(
        [speaker or (f"{path}/{member}" if member else path) for speaker, path, member in columns],
        dtype=str,
    )
