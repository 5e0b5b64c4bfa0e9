"""From a study's predictions to its metrics, page and table of recordings."""

import dataclasses
import json
import logging
import platform
from collections import Counter
from functools import cache
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import yaml

from gpuprof import __version__
from gpuprof.conf.evaluation import ANALYSES
from gpuprof.conf.schema import Config
from gpuprof.corpus.choosing import all_labels, with_kept
from gpuprof.errors import UsageError
from gpuprof.evaluation import report
from gpuprof.evaluation.analyses import comparisons
from gpuprof.evaluation.breakdowns import by_labels, chosen_labels, subgroups, worst_errors
from gpuprof.evaluation.cross_validation import TEST, Study
from gpuprof.evaluation.folder import METRICS
from gpuprof.evaluation.labels import describe_labels
from gpuprof.evaluation.leaks import cautions
from gpuprof.evaluation.papers.correlations import correlate
from gpuprof.evaluation.papers.published import beside_paper, is_full_timit
from gpuprof.evaluation.trial import Measured, Trial
from gpuprof.models.dataset import Dataset
from gpuprof.output.columns import beside, carried_columns
from gpuprof.output.destination import publish
from gpuprof.output.page import Section, render
from gpuprof.scoring.metrics import Json, score
from gpuprof.scoring.predictions import Predictions
from gpuprof.scoring.wording import findings, verdict
from gpuprof.source import digest

logger = logging.getLogger(__name__)

FORMAT = 1
PACKAGES = ("torch", "numba", "numpy", "scipy", "scikit-learn", "soundfile", "hydra-core")
CSV_COLUMNS = {
    "number": {"true": "true", "predicted": "predicted", "with_true_gender": "with_true_gender"}
    | {"mean": "training_mean", "low": "low", "high": "high"},
    "class": {"true_class": "true", "predicted_class": "predicted", "probability": "probability"},
}


def check_results(labels: Dataset, config: Config) -> None:
    """Refuses a column that the corpus lacks, before the work is done."""
    chosen_labels(labels, config.analyses.by)
    with_kept(labels.rows, config.keep)


def write_results(
    study: Study,
    predictions: Predictions,
    config: Config,
    output: Path,
    model: str | None = None,
    extra: Json | None = None,
) -> Json:
    """Writes config.yaml, predictions.csv, report.html and metrics.json, and returns the last.

    Args:
        model: the name of the study's stored model.
        extra: becomes part of the metrics.
    """
    labels, tested = study.labels, predictions[predictions.part == TEST]
    config = dataclasses.replace(config, features=study.features)
    scores = score(tested, config.seed)
    if not any(scores.values()):
        raise UsageError("no usable test recording has a label that the model estimates")
    details = {
        "worst": worst_errors(tested, labels),
        "breakdown": by_labels(tested, chosen_labels(labels, config.analyses.by)),
    }
    analyses = _analyses(study, predictions, config)
    scored = {*scores["traits"], *scores["classes"]}
    metrics = {
        "format": FORMAT,
        "verdict": verdict(scores),
        "cautions": cautions(labels.rows, study.split, study.usable),
        "protocol": _protocol(study, tested),
        "unusable": dict(Counter(study.statuses.filter(~study.usable)["status"].to_pylist())),
        "not_estimated": [name for name in (*labels.traits, *labels.classes) if name not in scored],
        **scores,
        **{name: data for name, (data, _) in details.items()},
        **(extra or {}),
        "analyses": {name: data for name, (data, _) in analyses.items()},
    }
    sections = [*report.sections(scores, tested)]
    sections += [section for data, section in (*details.values(), *analyses.values()) if data]
    if config.analyses.paper and study.split.own and is_full_timit(labels.rows):
        sections.insert(0, beside_paper(config.analyses.paper, metrics["analyses"]))
    settings = _describe_settings(config, model)
    subject = f"The {config.system.name} system" if model is None else f"The model {model}"
    title = f"{subject} on {', '.join(map(str, labels.rows['corpus'].unique().to_pylist()))}"
    files = {
        "config.yaml": settings,
        "predictions.csv": _by_recording(study, tested, config.keep),
        "report.html": render(
            title, report.opening(metrics), [*sections, report.closing(settings)]
        ),
        METRICS: json.dumps(metrics, indent=1, allow_nan=False) + "\n",
    }
    for name, content in files.items():
        publish(output / name, content, config.overwrite)
    return metrics


def _analyses(
    study: Study, predictions: Predictions, config: Config
) -> dict[str, tuple[Json, Section]]:
    labels, first, found = study.labels, study.split.folds[0], {}
    train = labels.subset(first.train) if study.split.own and len(first.train) else None
    for name in (name for name in ANALYSES if name in config.analyses.run):
        if comparison := comparisons(config).get(name):
            found[name] = comparison.present(predictions[predictions.part == name], config.seed)
        elif name == "labels":
            found[name] = describe_labels(labels.subset(study.split.tested), train)
        elif name == "subgroups":
            found[name] = subgroups(predictions[predictions.part == TEST], labels, train)
        else:
            found[name] = correlate(Trial(labels, first, config, Measured()))
    return {name: result for name, result in found.items() if result[0]}


def _protocol(study: Study, tested: Predictions) -> Json:
    split = study.split
    if study.stored:
        description = (
            f"A stored model, trained on {study.stored.summary['speakers']:,} other speakers, on "
            f"{'the test side of the corpus' if split.own else 'the whole corpus'}."
        )
    elif split.own:
        speakers = len(np.unique(study.labels.groups[split.folds[0].train]))
        description = f"The corpus's own split, with {speakers:,} training speakers."
    else:
        description = (
            f"{len(split.folds)} folds by speaker: each speaker is tested once, by a model that "
            "was trained on the other folds."
        )
    return {
        "description": description,
        "split": "corpus" if split.own else "folds",
        "folds": len(split.folds),
        "split_digest": digest([fold.test.tolist() for fold in split.folds]),
        "test_recordings": tested.row.nunique(),
        "test_speakers": tested.person.nunique(),
    }


def _by_recording(study: Study, tested: Predictions, keep: Any) -> pa.Table:
    """Every test recording, and any other that could not be used."""
    labels, folds = study.labels, np.zeros(len(study.labels), dtype=int)
    for number, fold in enumerate(study.split.folds, start=1):
        folds[fold.test] = number
    table = study.statuses.append_column("speaker", labels.rows["speaker"])
    table = table.append_column("fold", pa.array(folds, mask=folds == 0))
    by_trait = sorted(tested.groupby("trait", sort=False), key=lambda pair: pair[0] != "gender")
    known = all_labels(labels.rows)
    for trait, rows in by_trait:
        rows = rows.set_index("row").reindex(labels.numbers)
        for name, ending in CSV_COLUMNS[
            "number" if rows.predicted.notna().any() else "class"
        ].items():
            if ending != "true":
                table = table.append_column(f"{trait}_{ending}", pa.array(rows[name]))
            elif trait in known or trait == "gender":
                table = table.append_column(
                    f"{trait}_true", known.get(trait, labels.rows["gender"])
                )
    kept = with_kept(labels.rows, keep)
    carried = kept.select([name for name in carried_columns(kept) if name != "speaker"])
    return beside(table, carried).filter((folds > 0) | ~study.usable)


def announce(metrics: Json, output: Path) -> Json:
    """Logs the findings."""
    for sentence in (*metrics["verdict"], *metrics["cautions"]):
        logger.warning("%s", sentence)
    for sentence in findings(metrics):
        logger.info("%s", sentence)
    logger.info("Wrote %s", output / "report.html")
    return metrics


def _describe_settings(config: Config, model: str | None) -> str:
    """YAML of every setting as resolved, and of the versions that ran."""
    stored = {} if model is None else {"model": model}
    described = stored | dataclasses.asdict(config) | {"versions": _versions()}
    return yaml.safe_dump(described, sort_keys=False, allow_unicode=True)


@cache
def _versions() -> dict[str, str]:
    own = {"gpuprof": __version__, "python": platform.python_version()}
    return own | {name: version(name) for name in PACKAGES}
