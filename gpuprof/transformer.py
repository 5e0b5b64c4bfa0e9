"""A feature set as a scikit-learn transformer."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator, TransformerMixin

from gpuprof.engine.inputs import Inputs
from gpuprof.engine.loading import ModelName
from gpuprof.engine.run import Run, decode_here
from gpuprof.errors import UsageError
from gpuprof.modules import Features


class FeatureTransformer(TransformerMixin, BaseEstimator):
    """Turns audio files or waveforms into a float32 matrix, with the arguments of `extract`.

    It learns nothing, so it leaks nothing between folds. A value that cannot be measured is NaN.
    """

    def __init__(
        self,
        features: str | Sequence[str] = "kalluri",
        sample_rate: int | None = None,
        *,
        model: ModelName | None = None,
        device: str = "auto",
        overrides: Sequence[str] = (),
    ) -> None:
        self.features = features
        self.sample_rate = sample_rate
        self.model = model
        self.device = device
        self.overrides = overrides

    def fit(self, X: Any, y: Any = None) -> "FeatureTransformer":
        self._module()  # Wrong settings fail here, as scikit-learn's own do.
        return self

    def transform(self, X: Any) -> np.ndarray:
        """One row for each path or waveform of `X`: a list, a column, or (recordings, samples)."""
        if getattr(X, "ndim", 1) == 2:
            X = X.to_numpy() if hasattr(X, "columns") else X
            X = X[:, 0] if X.shape[1] == 1 else X
        items = [X] if isinstance(X, str) else list(X)
        module, inputs = self._module(), Inputs.of(items, self.sample_rate)
        recordings = inputs.recordings(module.config)
        audio = inputs.audio if inputs.held else decode_here if len(recordings) == 1 else None
        streams = Run(module, recordings, module.config, audio=audio).collect()[1]
        values = np.concatenate([*streams.values()], 1)
        if len(values) != len(items):
            raise UsageError(
                f"{len(items)} inputs hold {len(values)} recordings: each must be one audio file"
            )
        return values

    def get_feature_names_out(self, input_features: Any = None) -> np.ndarray:
        return np.array(self._module().columns, dtype=object)

    def _module(self) -> Features:
        overrides = [f"device={self.device}", *self.overrides]
        return Features(self.features, self.sample_rate, model=self.model, overrides=overrides)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.requires_fit = False
        tags.input_tags.string = True
        return tags
