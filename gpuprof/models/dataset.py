"""Features and labels of the recordings that a system learns from."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pyarrow as pa
import torch
from torch import Tensor

from gpuprof.corpus.columns import BODY_TRAITS, traits
from gpuprof.corpus.people import people
from gpuprof.corpus.sheets.sheet import mask
from gpuprof.models.folds import groups_by_labels


@dataclass(eq=False)
class Dataset:
    """One row a recording.

    Attributes:
        rows: the recordings as `read_recordings` describes them.
        features: float32 for each stream, shape (rows, width); NaN where not measured.
        columns: the names of each stream's values; none for a supervector.
        speakers: names; the path where a recording has no speaker.
        female: 1, 0 or NaN.
        traits: NaN where a label is missing.
        speech_duration: seconds.
        copy: 0 for a recording as it is, and 1, 2, ... for its degraded copies.
    """

    rows: pa.Table
    features: dict[str, np.ndarray]
    columns: dict[str, Sequence[str]]
    speakers: np.ndarray
    female: np.ndarray
    traits: dict[str, np.ndarray]
    speech_duration: np.ndarray
    copy: np.ndarray

    @classmethod
    def of(
        cls,
        rows: pa.Table,
        features: Mapping[str, np.ndarray],
        columns: Mapping[str, Sequence[str]],
        speech_duration: np.ndarray,
    ) -> "Dataset":
        """Takes the labels from `rows`."""
        codes = {"female": 1.0, "male": 0.0, None: np.nan}
        return cls(
            rows,
            dict(features),
            dict(columns),
            speaker_names(rows),
            np.array([codes[gender] for gender in rows["gender"].to_pylist()]),
            {name: np.array(rows[name].to_pylist(), dtype=np.float64) for name in traits(rows)},
            np.asarray(speech_duration, dtype=np.float64),
            np.zeros(len(rows), dtype=np.int64),
        )

    @classmethod
    def concatenate(cls, parts: Sequence["Dataset"]) -> "Dataset":
        """Joins datasets that have the same streams and traits."""
        first = parts[0]
        if len(parts) == 1:
            return first
        return cls(
            pa.concat_tables([part.rows for part in parts]),
            {name: np.concatenate([p.features[name] for p in parts]) for name in first.features},
            first.columns,
            np.concatenate([part.speakers for part in parts]),
            np.concatenate([part.female for part in parts]),
            {name: np.concatenate([p.traits[name] for p in parts]) for name in first.traits},
            np.concatenate([part.speech_duration for part in parts]),
            np.concatenate([part.copy for part in parts]),
        )

    def __len__(self) -> int:
        return len(self.speakers)

    def subset(self, index: np.ndarray) -> "Dataset":
        """`index` is a mask or row numbers."""
        index = np.arange(len(self))[index]
        if np.array_equal(index, np.arange(len(self))):  # Spares a copy of gigabytes.
            return self
        return replace(
            self,
            rows=self.rows.take(index),
            features={name: values[index] for name, values in self.features.items()},
            speakers=self.speakers[index],
            female=self.female[index],
            traits={name: values[index] for name, values in self.traits.items()},
            speech_duration=self.speech_duration[index],
            copy=self.copy[index],
        )

    def tensors(self, device: torch.device) -> dict[str, Tensor]:
        return {name: torch.as_tensor(values).to(device) for name, values in self.features.items()}

    @cached_property
    def groups(self) -> np.ndarray:
        """The key of each row's person. Where none is named, equal labels stand for one."""
        groups = people(self.rows).to_numpy(zero_copy_only=False).copy()
        unnamed = mask(self.rows["speaker"].is_null())
        labels = np.column_stack([self.female, *self._personal_traits(unnamed)])[unnamed]
        groups[unnamed] = groups_by_labels(labels, self.speakers[unnamed])
        return groups.astype(str)

    def _personal_traits(self, rows: np.ndarray) -> list[np.ndarray]:
        """Those that look the same in all of one person's recordings. Any other would part them."""
        body = [values for name, values in self.traits.items() if name in BODY_TRAITS]
        files = len(np.unique(self.speakers[rows]))
        return body or [v for v in self.traits.values() if 2 * len(np.unique(v[rows])) <= files]


def speaker_names(rows: pa.Table) -> np.ndarray:
    """The speaker of each recording, or else its path: cuts of one file stay together."""
    columns = zip(*(rows[name].to_pylist() for name in ("speaker", "path", "member")), strict=True)
    return np.array(
        [speaker or (f"{path}/{member}" if member else path) for speaker, path, member in columns],
        dtype=str,
    )
