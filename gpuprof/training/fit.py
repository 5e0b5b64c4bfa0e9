"""From labelled recordings to a stored model."""

import logging
from collections import Counter
from collections.abc import Callable, Mapping
from dataclasses import replace
from os import PathLike

import numpy as np
import pyarrow as pa
from torch import Tensor

from gpuprof.conf.schema import Config
from gpuprof.corpus.read import Corpus, read_labelled
from gpuprof.corpus.splits import own_sides
from gpuprof.dsp.precision import full_precision
from gpuprof.engine.cache import cached_collect, cached_fit
from gpuprof.engine.devices.choice import resolve_device
from gpuprof.engine.fingerprint import recording_keys
from gpuprof.errors import UsageError
from gpuprof.features.extractor import Extractor
from gpuprof.models.backends import choose_backend
from gpuprof.models.calibration import Interval
from gpuprof.models.dataset import Dataset
from gpuprof.models.ensemble import LEAST_SPEAKERS, plan_outputs
from gpuprof.models.model import UNLIKE_TRAINING, Model, Predictor, output_columns
from gpuprof.models.novelty import fit_novelty
from gpuprof.models.store import check_destination, save_model
from gpuprof.models.summary import summarise
from gpuprof.models.systems import fit_system, held_out_estimates, streams_of

logger = logging.getLogger(__name__)

ROW_COLUMNS = ("id", "path", "status", "detail", "duration", "speech_duration", "flags")
NAMED_FAILURES = 5
DIGEST_CHARACTERS = 16


def train_model(
    inputs: Corpus | pa.Table,
    output: str | PathLike[str] | None,
    config: Config,
) -> Model:
    """Trains on the training side of corpora, or of a table of recordings, and stores the model.

    `summary["skipped"]` counts the recordings that could not be used.
    """
    if output is not None:
        check_destination(output)
    choose_backend(config.system.svr.backend, resolve_device(config.device))
    if not isinstance(inputs, pa.Table):
        inputs = read_labelled(inputs, config)
    recordings = _labelled(training_side(inputs))
    extractor, dataset = prepare(recordings, config)
    model = fit_model(extractor, dataset, config)
    model.summary["skipped"] = len(recordings) - model.summary["recordings"]
    heard = filter(None, recording_digests(dataset.rows.filter(dataset.copy == 0)))
    model.summary["recording_digests"] = " ".join(sorted(set(heard)))
    _report(model, dataset)
    if output is not None:
        save_model(model, output)
        logger.info("Stored the model in %s", output)
    return model


def training_side(recordings: pa.Table) -> pa.Table:
    rows = own_sides(recordings).train
    if not len(rows):
        raise UsageError("nothing to train on: no recording is on the training side of a split")
    if len(rows) < len(recordings):
        logger.info(
            "Using the %d of %d recordings on the training side", len(rows), len(recordings)
        )
    return recordings.take(rows)


def recording_digests(recordings: pa.Table) -> list[str | None]:
    """By which a stored model recognises its training recordings."""
    return [key and key[:DIGEST_CHARACTERS] for key in recording_keys(recordings)]


def _labelled(recordings: pa.Table) -> pa.Table:
    """The recordings with any label. Refuses labels that teach nothing before any audio is read."""
    labels = Dataset.of(recordings, {}, {}, np.zeros(len(recordings)))
    heads = plan_outputs(labels, by_gender=False).heads
    columns = Counter([*ROW_COLUMNS, UNLIKE_TRAINING, *output_columns(h.trait for h in heads)])
    for name, count in columns.items():
        if count > 1:
            raise UsageError(f"the label {name!r} is also the name of an output column: rename it")
    labelled = np.isfinite([labels.female, *labels.traits.values()]).any(axis=0)
    if unnamed := recordings["speaker"].null_count:
        logger.warning(
            "%d recordings name no speaker. If a person has several, add a speaker column: "
            "held-out errors and intervals depend on keeping each person in one fold",
            unnamed,
        )
    if not labelled.all():
        logger.info("Leaving out %d recordings without labels", (~labelled).sum())
    return recordings.filter(pa.array(labelled))


def fit_extractor(recordings: pa.Table, config: Config) -> Extractor:
    """The streams of `config.system`, with whatever they learn taken from these recordings."""
    settings = replace(config.features, streams=streams_of(config.system), for_model=True)
    extractor = Extractor(settings).to(resolve_device(config.device))
    cached_fit(extractor, recordings, config)
    return extractor


def build_dataset(
    recordings: pa.Table,
    extractor: Extractor,
    config: Config,
    transform: Callable[[Tensor, int], Tensor] | None = None,
) -> Dataset:
    """Features and labels of the recordings whose status is `ok`."""
    statuses, features = cached_collect(recordings, extractor, config, transform)
    if transform is None:
        _name_failures(statuses)
    return to_dataset(recordings, statuses, features, extractor)


def to_dataset(
    recordings: pa.Table,
    statuses: pa.Table,
    features: Mapping[str, np.ndarray],
    extractor: Extractor,
) -> Dataset:
    """Joins what `collect` returned with the labels, and keeps the rows that are `ok`."""
    columns = {name: list(extractor.streams[name].columns) for name in features}
    speech_duration = np.array(statuses["speech_duration"].to_pylist(), dtype=np.float64)
    ok = np.array([status == "ok" for status in statuses["status"].to_pylist()], dtype=bool)
    return Dataset.of(recordings, features, columns, speech_duration).subset(ok)


def _name_failures(statuses: pa.Table) -> None:
    rows = statuses.select(["path", "status", "detail"]).to_pylist()
    failures = [row for row in rows if row["status"] != "ok"]
    for row in failures[:NAMED_FAILURES]:
        logger.warning("Skipping %(path)s: %(status)s: %(detail)s", row)
    if len(failures) > NAMED_FAILURES:
        causes = Counter(row["status"] for row in failures).most_common()
        listed = ", ".join(f"{count} {status}" for status, count in causes)
        logger.warning("Skipping %d recordings in all: %s", len(failures), listed)


def prepare(recordings: pa.Table, config: Config) -> tuple[Extractor, Dataset]:
    """The fitted extractor, and the recordings with `system.augment` degraded copies of each."""
    try:
        extractor = fit_extractor(recordings, config)
    except UsageError:  # Too little speech for a UBM: the cause may be in the files.
        build_dataset(recordings, Extractor(config.features, []), config)
        raise
    parts = [build_dataset(recordings, extractor, config)]
    for copy in range(1, config.system.augment + 1):
        from gpuprof.audio.augment import Augmentation

        part = build_dataset(parts[0].rows, extractor, config, Augmentation(copy, config.seed))
        parts.append(replace(part, copy=np.full(len(part), copy)))
    return extractor, Dataset.concatenate(parts)


@full_precision()
def fit_model(extractor: Extractor, dataset: Dataset, config: Config) -> Model:
    """Fits the system, and calibrates it on speakers held out within `dataset`."""
    device = resolve_device(config.device)
    system = fit_system(dataset, config.system, device, config.seed)
    held_out = held_out_estimates(system, dataset, config.system, device, config.seed)
    clean = dataset.copy == 0
    intervals = {
        trait: Interval.fit(
            estimates.numpy()[clean],
            dataset.traits[trait][clean],
            dataset.speech_duration[clean],
            dataset.groups[clean],
        )
        for trait, estimates in held_out.traits.items()
    }
    novelty = fit_novelty(dataset, device, config.seed)
    summary = summarise(dataset, system, held_out, config.system, config.seed)
    return Model(extractor, Predictor(system, intervals, novelty), summary)


def _report(model: Model, dataset: Dataset) -> None:
    summary = model.summary
    logger.info("Trained on %(recordings)d recordings of %(speakers)d speakers", summary)
    if model.system.gender is None:
        logger.warning("Gender is not learnt: that takes %d speakers of each", LEAST_SPEAKERS)
    else:
        beats, accuracy = summary["gender_beats_a_guess"], summary["held_out_gender_accuracy"]
        logger.log(
            logging.INFO if beats else logging.WARNING,
            "gender: %.1f%% right on held-out speakers%s",
            *(100 * accuracy, "" if beats else ", which may be no better than chance"),
        )
    for trait in dataset.traits:
        if trait not in summary["traits"]:
            logger.warning(
                "%s is not learnt: that takes %d labelled speakers", trait, LEAST_SPEAKERS
            )
            continue
        own = summary["traits"][trait]
        error, baseline, beats = own["held_out_mae"], own["mae_of_the_mean"], own["beats_the_mean"]
        logger.log(
            logging.INFO if beats else logging.WARNING,
            "%s: MAE %.3g on held-out speakers, %s than the %.3g of their mean%s",
            *(trait, error, "better" if beats else "no better", baseline),
            " by more than chance" if error < baseline and not beats else "",
        )
