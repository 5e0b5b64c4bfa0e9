"""The Python functions. Each command is a thin call of these.

Arguments that they share:
    inputs: a file, folder, manifest or corpus; a data frame, read as a manifest; an array or
        tensor, with channels if it has two axes; an (array, rate) pair; a file's bytes; a
        `datasets.Dataset`; or a list of paths, of such recordings, or of a dataset's rows.
    output: a `.parquet`, `.csv`, `.tsv` or `.jsonl` file. The rows then go to it in bounded
        memory, a failed run resumes, and the function returns the count of recordings by status.
    sample_rate: of arrays and tensors, in Hz.
    overrides: Hydra overrides, such as `features.harmonics.order=60`.
    settings: top-level settings, such as `device="cpu"` or `labels="speakers.csv"`.
"""

import logging
import os
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import is_dataclass
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from gpuprof.conf.load import configure
from gpuprof.conf.schema import Config, FeatureSettings
from gpuprof.engine.inputs import Inputs
from gpuprof.engine.loading import DEFAULT_MODEL, ModelName, open_extractor, open_model
from gpuprof.engine.products import Extraction, Product, Profiling, Tracking
from gpuprof.engine.resume import write
from gpuprof.engine.shards import complete_shards
from gpuprof.engine.tabulation import Tabulation
from gpuprof.errors import UsageError
from gpuprof.features.extractor import Extractor
from gpuprof.models.model import Model
from gpuprof.output.destination import refuse_inputs
from gpuprof.output.tables import check_output, read_csv

if TYPE_CHECKING:
    import pandas as pd

logger = logging.getLogger(__name__)

STDOUT = "-"

type File = str | os.PathLike[str]
type Result = pd.DataFrame | Counter[str]


def profile(
    inputs: Any,
    output: File | None = None,
    *,
    model: ModelName | Model | None = None,
    sample_rate: int | None = None,
    overrides: Sequence[str] = (),
    **settings: Any,
) -> Result:
    """Gender, age and the model's other traits for each recording.

    Args:
        model: `best` (the default), `classic`, a model's folder, or what `train` returned.
    """
    config = configure(overrides, settings)
    return deliver(profiling(Inputs.of(inputs, sample_rate), output, model, config), output)


def profiling(
    inputs: Inputs, output: File | None, model: ModelName | Model | None, config: Config
) -> Tabulation:
    if config.features != FeatureSettings(speech_only=config.features.speech_only):
        logger.warning("A model keeps the feature settings it was trained with: yours are unused.")
    return _job(inputs, output, config, lambda: Profiling(open_model(model, config), config))


def audit(
    inputs: Any,
    output: File,
    *,
    model: ModelName | Model | None = None,
    sample_rate: int | None = None,
    overrides: Sequence[str] = (),
    **settings: Any,
) -> dict[str, Any]:
    """Who is in a corpus, what is wrong with it and what to keep.

    It writes `report.html`, `summary.json`, `recordings.parquet` and `kept.csv` into the folder
    `output`, and returns the summary.
    """
    from gpuprof.auditing.running import run_audit

    config, given = configure(overrides, settings), Inputs.of(inputs, sample_rate)
    return run_audit(given, Path(output).expanduser(), partial(open_model, model, config), config)


def extract(
    inputs: Any,
    output: File | None = None,
    *,
    features: str | Sequence[str] | None = None,
    model: ModelName | Model | None = None,
    sample_rate: int | None = None,
    overrides: Sequence[str] = (),
    **settings: Any,
) -> Result:
    """Acoustic features for each recording.

    Args:
        features: a feature set, by default `kalluri`, or a list of streams.
        model: gives `fstats` its UBM, in place of the one that ships.
    """
    config = configure(overrides, settings, features)
    given = Inputs.of(inputs, sample_rate)
    job = _job(given, output, config, lambda: Extraction(open_extractor(model, config), config))
    _warn_of_unused(config.features, job.product.compute)
    return deliver(job, output)


def tracks(
    inputs: Any,
    output: File | None = None,
    *,
    features: str | Sequence[str] | None = None,
    plot: File | None = None,
    sample_rate: int | None = None,
    overrides: Sequence[str] = (),
    **settings: Any,
) -> Result:
    """Speech, pitch and formants for each 10 ms frame.

    Args:
        features: a feature set whose own frame descriptors are added, such as `egemaps`.
        plot: a picture to write, of the first recordings.
    """
    config = configure(overrides, settings, features)
    return deliver(tracking(Inputs.of(inputs, sample_rate), output, plot, config), output)


def tracking(given: Inputs, output: File | None, plot: File | None, config: Config) -> Tabulation:
    from gpuprof.features.tracks import FrameTracks
    from gpuprof.output.plot import check_picture, plot_tracks

    config.require_whole_recordings("of tracks")
    config.min_speech = config.min_speech or 0.0  # A frame's values need no more than the frame.
    if plot is not None:
        check_picture(Path(plot))
    job = _job(given, output, config, lambda: Tracking(FrameTracks(config.features), config))
    _warn_of_unused(config.features, job.product.compute.extractor, "pitch", "formants")
    if plot is not None:
        job.preview = partial(plot_tracks, Path(plot).expanduser(), job.samples_of)
    return job


def train(
    inputs: Any,
    output: File | None = None,
    *,
    labels: Any = None,
    sample_rate: int | None = None,
    overrides: Sequence[str] = (),
    **settings: Any,
) -> Model:
    """Trains a model, such as `system="jaid"`, and stores it in the folder `output` if given.

    Args:
        labels: the file of a table of labels by speaker or file; or a data frame or dict of
            columns (`speaker`, `gender`, `age`, ...) with one row for each input.
    """
    from gpuprof.training.train import train_model

    given = Inputs.of(inputs, sample_rate)
    in_memory = labels is not None and not isinstance(labels, str | os.PathLike)
    if given.held and given.sheet is None and not in_memory:
        raise UsageError("training on arrays needs labels=, a table with one row for each")
    if given.sheet is not None and in_memory:
        raise UsageError("a data frame holds its own labels: add them to it as columns")
    if labels is not None and not in_memory:
        settings["labels"] = labels
    config = configure(overrides, settings, training=True)
    if config.keep:
        raise UsageError("keep= carries columns to a table of results, and train writes none")
    if config.features.streams != FeatureSettings().streams:
        logger.warning("system= chooses the streams to train on: features= is unused.")
    folder = None if output is None else Path(output).expanduser()
    return train_model(given.with_labels(labels) if in_memory else given.corpus, folder, config)


def evaluate(
    inputs: Any,
    output: File,
    *,
    model: ModelName | Model | None = None,
    overrides: Sequence[str] = (),
    **settings: Any,
) -> dict[str, Any]:
    """Scores a model on labelled speech, writes a report into `output`, and returns its metrics."""
    from gpuprof.evaluation.evaluate import evaluate

    config = configure(overrides, settings, training=True)
    stored = model if isinstance(model, Model) else os.fspath(model or DEFAULT_MODEL)
    return evaluate(Inputs.of(inputs).corpus, stored, Path(output).expanduser(), config)


def experiment(
    inputs: Any, output: File, *, overrides: Sequence[str] = (), **settings: Any
) -> dict[str, Any]:
    """Splits, trains and scores, writes a report into `output`, and returns its metrics."""
    from gpuprof.evaluation.experiment import experiment

    config = configure(overrides, settings, training=True)
    return experiment(Inputs.of(inputs).corpus, Path(output).expanduser(), config)


def read_shards(folder: File) -> "pd.DataFrame":
    """The one table of a run made with `shard=i/n`. A missing shard is an error."""
    import pandas as pd

    readers: dict[str, Callable[[Path], pd.DataFrame]] = {
        ".parquet": pd.read_parquet,
        ".csv": read_csv,
        ".tsv": read_csv,
        ".jsonl": partial(pd.read_json, lines=True, dtype=False),
    }
    tables = [readers[path.suffix](path) for path in complete_shards(Path(folder))]
    return pd.concat([t for t in tables if len(t)], ignore_index=True).fillna({"flags": ""})


def _job(
    inputs: Inputs, output: File | None, config: Config, product: Callable[[], Product]
) -> Tabulation:
    """Checks the output's name and the inputs before a model is opened or downloaded."""
    if output is not None and output != STDOUT:
        check_output(Path(output), config.rows)
        refuse_inputs(
            Path(output).expanduser(),
            [*inputs.paths, *filter(None, [config.labels, config.segments])],
        )
    recordings = inputs.recordings(config)
    return Tabulation(product(), recordings, config, inputs.audio if inputs.held else None)


def _warn_of_unused(settings: FeatureSettings, extractor: Extractor, *also_used: str) -> None:
    """Of values that were changed in a section that no stream reads."""
    used = {name for stream in extractor.streams.values() for name in stream.depends_on}
    for name, default in vars(FeatureSettings()).items():
        if not is_dataclass(default) or name in (*used, *also_used):
            continue
        for key, value in vars(getattr(settings, name)).items():
            if value != getattr(default, key):
                rivals = (own for own in sorted(used) if hasattr(getattr(settings, own), key))
                hint = "".join(f" Did you mean features.{own}.{key}?" for own in rivals)
                streams = ", ".join(settings.streams)
                logger.warning("features.%s.%s has no effect on %s.%s", name, key, streams, hint)


def deliver(job: Tabulation, output: File | None) -> Result:
    if output is None:
        return job.table()[0].to_pandas()
    return job.print_csv() if output == STDOUT else write(job, output)
