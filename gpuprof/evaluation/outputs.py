"""The files of one evaluation. `metrics.json` comes last, so it marks a finished folder."""

import dataclasses
import io
import itertools
import json
import logging
import os
import platform
from functools import cache
from importlib.metadata import version
from pathlib import Path

import numpy as np
import pyarrow as pa
import yaml

from gpuprof import __version__
from gpuprof.conf.schema import Config
from gpuprof.errors import UsageError
from gpuprof.evaluation.estimates import Estimates, Truth
from gpuprof.evaluation.metrics import Json
from gpuprof.output.tables import atomic, beyond_ascii, write_tables

logger = logging.getLogger(__name__)

FORMAT = 1
METRICS = "metrics.json"
PACKAGES = ("torch", "numba", "numpy", "scipy", "scikit-learn", "soundfile", "hydra-core")


def make_folder(folder: Path) -> None:
    """Called before the work, so that a wrong `-o` costs none of it."""
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise UsageError(f"cannot make the folder {folder}: {error.strerror}") from None
    if not os.access(folder, os.W_OK | os.X_OK):
        raise UsageError(f"cannot write into {folder}")


def publish(path: Path, content: str | pa.Table, overwrite: bool) -> None:
    """Writes text or a CSV. A different file of that name is kept, unless `overwrite`."""
    if isinstance(content, str):
        data = content.encode(errors="backslashreplace")
    else:
        buffer = io.BytesIO()
        write_tables([content], buffer, ".csv", beyond_ascii(content))
        data = buffer.getvalue()
    if not overwrite and path.exists() and (path.is_dir() or path.read_bytes() != data):
        names = (Path(f"{path}.~{number}~") for number in itertools.count(1))
        kept = path.rename(next(name for name in names if not os.path.lexists(name)))
        logger.info("The earlier %s is kept as %s.", path.name, kept.name)
    with atomic(path) as file:
        file.write(data)


def read_metrics(folder: Path) -> Json | None:
    """None unless the folder holds a finished evaluation."""
    try:
        metrics = json.loads((folder / METRICS).read_bytes())
    except (OSError, ValueError):
        return None
    whole = isinstance(metrics, dict) and "format" in metrics and (folder / "report.html").exists()
    return metrics if whole else None


def exit_status(metrics: Json) -> int:
    return 3 if metrics["unusable"] else 0


def describe_settings(config: Config, model: str | None) -> str:
    """YAML of every setting as resolved, and of the versions that ran."""
    stored = {} if model is None else {"model": model}
    described = stored | dataclasses.asdict(config) | {"versions": _versions()}
    return yaml.safe_dump(described, sort_keys=False, allow_unicode=True)


@cache
def _versions() -> dict[str, str]:
    own = {"gpuprof": __version__, "python": platform.python_version()}
    return own | {name: version(name) for name in PACKAGES}


def predictions_table(
    names: pa.Table, truth: Truth, estimates: Estimates, mean: Estimates
) -> pa.Table:
    """`names`, which has a row for every recording, with labels and estimates beside it."""

    def gender(female: np.ndarray) -> pa.Array:
        return pa.array(np.where(female >= 0.5, "female", "male"), mask=np.isnan(female))

    columns = {
        "gender_true": gender(truth.female),
        "gender_predicted": gender(estimates.female),
        "gender_probability": np.maximum(estimates.female, 1 - estimates.female),
    }
    for trait, values in estimates.predicted_gender.items():
        if trait in truth.traits:
            columns[f"{trait}_true"] = truth.traits[trait]
        columns[f"{trait}_predicted"] = values
        columns[f"{trait}_with_true_gender"] = estimates.true_gender[trait]
        columns[f"{trait}_training_mean"] = mean.predicted_gender[trait]
    for name, column in columns.items():
        names = names.append_column(name, pa.array(column, from_pandas=True))
    return names
