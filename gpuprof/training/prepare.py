"""From labels to a dataset with features."""

import logging
from collections import Counter
from dataclasses import replace

import numpy as np
import pyarrow as pa

from gpuprof.conf.schema import Config
from gpuprof.engine.cache import cached_collect, cached_fit
from gpuprof.engine.devices.choice import resolve_device
from gpuprof.engine.workers.step import Transform
from gpuprof.errors import UsageError
from gpuprof.features.extractor import Extractor
from gpuprof.models.dataset import Dataset
from gpuprof.models.folds import even_order
from gpuprof.models.systems.choice import streams_of

logger = logging.getLogger(__name__)

NAMED_FAILURES = 5
SAMPLED, LEAST_SPEECH_SHARE = 100, 0.85


def with_hearing(labels: Dataset, config: Config) -> Config:
    """Settles `features.speech_only` by a sample of the training recordings."""
    if config.features.speech_only is not None:
        return config

    def hearing(speech_only: bool) -> Config:
        return replace(config, features=replace(config.features, speech_only=speech_only))

    def usable(speech_only: bool) -> int:
        extractor = Extractor(hearing(speech_only).features, [])
        return cached_collect(sample, extractor, config)[0]["status"].to_pylist().count("ok")

    sample = labels.rows.take(even_order(labels.groups, config.seed)[:SAMPLED])
    speech = usable(True)
    sounds = speech if speech >= LEAST_SPEECH_SHARE * len(sample) else usable(False)
    if speech + 1 >= LEAST_SPEECH_SHARE * sounds:
        return hearing(True)
    logger.warning(
        "%d of %d recordings sampled are sounds other than running speech, such as held vowels. "
        "So the model will take any sound for a voice (features.speech_only=true skips them).",
        *(sounds - speech, sounds),
    )
    return hearing(False)


def extractor_of(config: Config) -> Extractor:
    """The streams of `config.system`, before they have learnt anything."""
    settings = replace(config.features, streams=streams_of(config.system), for_model=True)
    if settings.embedding.padded is None:
        settings.embedding = replace(settings.embedding, padded=True)
    return Extractor(settings).to(resolve_device(config.device))


def prepare(labels: Dataset, config: Config) -> tuple[Extractor, Dataset]:
    """The fitted extractor, and the labelled rows with `system.augment` degraded copies of each."""
    if not (labelled := labels.labelled()).all():
        logger.info("Leaving out %d recordings without labels", (~labelled).sum())
    labels, extractor = labels.subset(labelled), extractor_of(config)
    try:
        cached_fit(extractor, labels.rows, config)
    except UsageError:  # Too little speech for a UBM: the cause may be in the files.
        measure(labels, extractor.only([]), config)
        raise
    parts = [measure(labels, extractor, config)]
    for copy in range(1, config.system.augment + 1):
        from gpuprof.audio.augment import Augmentation

        part = measure(parts[0], extractor, config, Augmentation(copy, config.seed))
        parts.append(replace(part, copy=np.full(len(part), copy)))
    return extractor, Dataset.concatenate(parts)


def measure(
    labels: Dataset, extractor: Extractor, config: Config, transform: Transform | None = None
) -> Dataset:
    """The recordings whose status is `ok`, with their features."""
    statuses, features = cached_collect(labels.rows, extractor, config, transform)
    if transform is None:
        _name_failures(statuses)
    measured = replace(
        labels,
        features=features,
        columns={name: list(extractor.streams[name].columns) for name in features},
        speech_duration=statuses["speech_duration"].to_numpy().astype(np.float64),
    )
    return measured.subset(statuses["status"].to_numpy() == "ok")


def _name_failures(statuses: pa.Table) -> None:
    rows = statuses.select(["path", "status", "detail"]).to_pylist()
    failures = [row for row in rows if row["status"] != "ok"]
    for row in failures[:NAMED_FAILURES]:
        logger.warning("Skipping %(path)s: %(status)s: %(detail)s", row)
    if len(failures) > NAMED_FAILURES:
        causes = Counter(row["status"] for row in failures).most_common()
        listed = ", ".join(f"{count} {status}" for status, count in causes)
        logger.warning("Skipping %d recordings in all: %s", len(failures), listed)
