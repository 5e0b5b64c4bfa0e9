"""From a labelled corpus to a stored model, and an account of what it learnt."""

import logging
from os import PathLike

import pyarrow as pa

from gpuprof.conf.schema import Config
from gpuprof.corpus.read import Corpus, read_labelled
from gpuprof.corpus.splits import own_sides
from gpuprof.engine.fingerprint import recording_keys
from gpuprof.errors import UsageError
from gpuprof.models.dataset import Dataset
from gpuprof.models.model import Model
from gpuprof.models.store import check_destination, save_model
from gpuprof.models.systems.outputs import LEAST_SPEAKERS
from gpuprof.models.systems.system import GENDER
from gpuprof.scoring.metrics import Json, score
from gpuprof.scoring.wording import BY_CHANCE, headline, percent, unbeaten
from gpuprof.training.fit import check_fit, fit_model
from gpuprof.training.prepare import prepare, with_hearing
from gpuprof.training.summary import add_scores

logger = logging.getLogger(__name__)

DIGEST_CHARACTERS = 16
NAMES_SHOWN = 8


def train_model(inputs: Corpus, output: str | PathLike[str] | None, config: Config) -> Model:
    """Trains on the training side of corpora, and stores the model.

    `summary["skipped"]` counts the recordings that could not be used.
    """
    if output is not None:
        check_destination(output)
    labels = training_side(Dataset.of(read_labelled(inputs, config)))
    check_fit(labels, config)
    if anonymous := labels.anonymous().sum():
        logger.info("%d recordings name no speaker: they train, but are never held out", anonymous)
    elif unnamed := labels.rows["speaker"].null_count:
        logger.warning(
            "%d recordings name no speaker. If a person has several, add a speaker column: "
            "held-out errors and intervals depend on keeping each person in one fold",
            unnamed,
        )
    extractor, dataset = prepare(labels, with_hearing(labels, config))
    model, held_out, _ = fit_model(extractor, dataset, config)
    scores, summary = score(held_out, config.seed, ["utterance"]), model.summary
    add_scores(summary, scores)
    summary["skipped"] = int(labels.labelled().sum()) - summary["recordings"]
    heard = filter(None, recording_digests(dataset.rows.filter(dataset.copy == 0)))
    summary["recording_digests"] = " ".join(sorted(set(heard)))
    logger.info("Trained on %(recordings)d recordings of %(speakers)d speakers", summary)
    _report_unlearnt(model, labels)
    _report(scores)
    if output is not None:
        save_model(model, output)
        logger.info("Stored the model in %s", output)
    return model


def training_side(labels: Dataset) -> Dataset:
    rows = own_sides(labels.rows).train
    if not len(rows):
        raise UsageError("nothing to train on: no recording is on the training side of a split")
    if len(rows) < len(labels):
        logger.info("Using the %d of %d recordings on the training side", len(rows), len(labels))
    return labels.subset(rows)


def recording_digests(recordings: pa.Table) -> list[str | None]:
    """By which a stored model recognises its training recordings."""
    return [key and key[:DIGEST_CHARACTERS] for key in recording_keys(recordings)]


def _report_unlearnt(model: Model, labels: Dataset) -> None:
    if model.system.gender is None:
        logger.warning("Gender is not learnt: that takes %d speakers of each", LEAST_SPEAKERS)
    for trait in (name for name in labels.traits if name not in model.traits):
        logger.warning("%s is not learnt: that takes %d labelled speakers", trait, LEAST_SPEAKERS)
    for trait, names in labels.classes.items():
        if trait not in model.traits:
            logger.warning(
                "%s is not learnt: that takes two classes of %d speakers", trait, LEAST_SPEAKERS
            )
        elif rare := sorted({*names.tolist()} - {"", *model.classes[trait]}):
            shown = ", ".join(rare[:NAMES_SHOWN]) + ", ..." * (len(rare) > NAMES_SHOWN)
            logger.warning(
                "%s: classes that have only one speaker are not learnt: %s", trait, shown
            )


def _report(scores: Json) -> None:
    for trait, cell in scores["classes"].items():
        figure = f"{percent(cell['accuracy'])} right on held-out speakers"
        if trait != GENDER:
            balanced, chance = percent(cell["balanced_accuracy"]), percent(cell["chance"])
            figure += f"; balanced accuracy {balanced} against {chance} for a guess"
        level, doubt = (logging.INFO, "") if cell["beats_chance"] else (logging.WARNING, BY_CHANCE)
        logger.log(level, "%s: %s%s", trait, figure, doubt)
    for trait, by_mode in scores["traits"].items():
        cell = headline(by_mode)
        rival = unbeaten(cell, ("mean", "median"))
        guess = cell[rival or "mean"]
        logger.log(
            logging.WARNING if rival else logging.INFO,
            "%s: MAE %.3g on held-out speakers, %s than the %.3g of their %s%s",
            *(trait, cell["mae"], "no better" if rival else "better", guess["mae"]),
            *(rival or "mean", " by more than chance" if rival and guess["gain"] > 0 else ""),
        )
