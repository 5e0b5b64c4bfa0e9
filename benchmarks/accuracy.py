"""Age and gender error on speakers that a system was not trained on, as the model card gives it.

    python -m gpuprof.benchmarks.accuracy CORPUS... system=best [--leave-out NAME] [--by voice]

These are group-bys over the held-out predictions that `train` scores, and over those of a model
trained without the corpus left out.
"""

import argparse
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

from gpuprof.auditing import measuring
from gpuprof.auditing.census import expected_counts
from gpuprof.auditing.suspects import GENDER_CHANCE
from gpuprof.conf.load import load_config
from gpuprof.conf.schema import Config
from gpuprof.corpus.choosing import all_labels
from gpuprof.corpus.read import read_labelled
from gpuprof.corpus.splits import Sides
from gpuprof.evaluation.analyses import MIXED, conditions
from gpuprof.evaluation.protocol import NOBODY, labels_of
from gpuprof.evaluation.trial import Measured, Trial
from gpuprof.models.calibration.weights import TraitRows
from gpuprof.models.dataset import Dataset
from gpuprof.models.folds import even_order
from gpuprof.models.model import Model
from gpuprof.models.systems.children import CHILD_YEARS
from gpuprof.scoring.metrics import pearson, summarise
from gpuprof.scoring.predictions import Predictions, classes, numbers, per_speaker
from gpuprof.training.distil import held_out
from gpuprof.training.prepare import with_hearing

FOLDS, LEFT_OUT, CONDITIONS = "folds", "left out", "conditions"
HEARD = "heard in distillation"
ADULT_YEARS = 18
CONDITION_SPEAKERS = 200
LEAST_LANGUAGE_SPEAKERS = 30
AGE_BANDS = [*measuring.AGE_BANDS, np.inf]
SPEECH_BANDS = [0, 1.5, 2.5, 4, np.inf]
PROBABILITY_BANDS = [0, 0.7, 0.9, 0.97, 1]


def ages(labels: Dataset, config: Config, left_out: Sequence[str]) -> Iterator[Predictions]:
    """Tables with the columns `test` and `variant`."""
    config, everyone = with_hearing(labels, config), labels.numbers
    model, clean, degraded = Trial(labels, Sides(everyone, NOBODY, NOBODY), config, Measured()).fit(
        config.system
    )
    yield _of_age(clean, model).assign(test=FOLDS, variant="clean")
    if len(degraded):
        yield _of_age(degraded, model).assign(test=FOLDS, variant=MIXED)
    for corpus in left_out:
        own = labels.rows["corpus"].to_numpy() == corpus
        tested = everyone[own & ~labels.anonymous()]
        trial = Trial(labels, Sides(everyone[~own], NOBODY, tested), config, Measured())
        model = trial.model
        yield _of_age(trial.test(model), model).assign(test=LEFT_OUT, variant="clean")
        few = tested[even_order(labels.groups[tested], config.seed)[:CONDITION_SPEAKERS]]
        trial = replace(trial, sides=Sides(NOBODY, NOBODY, few), measured=Measured(), stored=model)
        for name, table in conditions(trial).items():
            yield _of_age(table, model).assign(test=CONDITIONS, variant=name)


def _of_age(table: Predictions, model: Model) -> Predictions:
    """With gender beside it, and the shares of the speaker's distribution in each age band."""
    gender = classes(table)["gender"].drop_duplicates("row").set_index("row")
    beside = pd.DataFrame({"right": gender.true_class == gender.predicted_class}, dtype=float)
    rows = numbers(table)["age"].drop_duplicates("row")
    speakers, seconds = pd.factorize(rows.person)[0], rows.speech_duration.to_numpy()
    said = TraitRows(rows.predicted.to_numpy(), np.stack(rows.evidence), seconds, speakers)
    shares = model.predictor.pooled_shares("age", said, measuring.AGE_BANDS[1:])
    rows = rows.drop(columns="evidence").assign(bands=[*shares[speakers]])
    return rows.join(beside.assign(stated=gender.probability), "row")


def figures(rows: Predictions) -> pd.Series:
    """Errors are per recording; coverage and age bands count each speaker once."""
    people = rows.drop_duplicates("person")
    counted = np.histogram(people.true, AGE_BANDS)[0]
    others = {
        "pooled mae": summarise(per_speaker(rows))["mae"],
        "r": pearson(rows.true.to_numpy(), rows.predicted.to_numpy()),
        "wrong band": np.abs(people.bands.sum() - counted).sum() / 2 / len(people),
        "gender": rows.right.mean(),
        "adults' gender": rows.right[rows.true >= ADULT_YEARS].mean(),
        "stated": rows.stated.mean(),
        "as child": (rows.predicted < CHILD_YEARS).mean(),
        "flagged": rows.unlike_training.mean(),
    }
    return pd.Series(summarise(rows) | others, dtype=float)


def as_audited(rows: Predictions) -> pd.Series:
    """What `audit` would make of them, given their speakers and adults' labels."""
    people = rows.drop_duplicates("person")
    counted, ones = np.histogram(people.true, AGE_BANDS)[0], np.ones(len(people))
    bands = [expected_counts(shares, ones, -ones, 0) for shares in np.stack(people.bands).T]
    held = [
        b["speakers_low"] <= n <= b["speakers_high"] for b, n in zip(bands, counted, strict=True)
    ]
    adults = rows[rows.true >= ADULT_YEARS].dropna(subset="right")
    own = adults.stated.where(adults.right == 1, 1 - adults.stated)
    pooled = own.groupby(adults.person).transform("mean")
    found = {
        "bands in interval": sum(held),
        "flipped found": ((1 - pooled < GENDER_CHANCE) & (own > 0.5)).mean(),
        "given suspected": ((pooled < GENDER_CHANCE) & (own < 0.5)).mean(),
    }
    return pd.Series(found, dtype=float)


def breakdowns(table: Predictions, label: str | None) -> Iterator[tuple[str, pd.DataFrame]]:
    def by(rows: Predictions, *keys: object) -> pd.DataFrame:
        return rows.groupby(list(keys), observed=True)[list(rows)].apply(figures)

    table = table.assign(band=pd.cut(table.true, AGE_BANDS, right=False))
    clean = table[(table.variant == "clean") & (table.test != CONDITIONS)]
    folds = clean[clean.test == FOLDS]
    yield "all", by(clean, "test")
    yield "corpus", by(clean, "test", "corpus")
    yield HEARD, by(clean, "test", "corpus", HEARD)
    yield "audit", clean.groupby(["test", "corpus"])[list(clean)].apply(as_audited)
    yield "age", by(clean, "test", "band")
    yield "age in each corpus", by(folds, "corpus", "band")
    yield "gender", by(folds, "corpus", "gender")
    yield "seconds of speech", by(folds, "corpus", pd.cut(folds.speech_duration, SPEECH_BANDS))
    yield "gender_probability", by(folds, pd.cut(folds.stated, PROBABILITY_BANDS))
    common = folds.groupby("language").person.transform("nunique") >= LEAST_LANGUAGE_SPEAKERS
    if common.any():
        yield "language", by(folds[common], "language")
    if label:
        yield f"{label}, at one age", by(clean, "test", "band", label)
    if (table.test == CONDITIONS).any():
        yield "condition", by(table[table.test == CONDITIONS], "corpus", "variant")
    # A model that took a microphone for an age would miss these adults, or these children.
    copies = table[table.test == FOLDS]
    who = copies.gender.where(copies.true >= ADULT_YEARS).mask(copies.true < CHILD_YEARS, "child")
    yield "children and adults, by microphone", by(copies, "corpus", who.rename("who"), "variant")


def main(arguments: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("inputs", nargs="+", help="corpora with ages, then overrides")
    parser.add_argument("--leave-out", action="append", default=[], help="a corpus, by its name")
    parser.add_argument("--by", help="a label whose groups are compared at equal ages")
    parser.add_argument("-o", "--output", type=Path, help="a Parquet file for every estimate")
    options = parser.parse_intermixed_args(arguments)
    overrides = [text for text in options.inputs if "=" in text and not Path(text).exists()]
    config = load_config(overrides)
    labels = labels_of(read_labelled([t for t in options.inputs if t not in overrides], config))
    given = {name: values.to_numpy() for name, values in all_labels(labels.rows).items()}
    if unknown := set(options.leave_out) - set(given["corpus"]):
        parser.error(
            f"{min(unknown)} is none of the corpora {', '.join(np.unique(given['corpus']))}"
        )
    if options.by and options.by not in given:
        parser.error(f"the corpora have no label {options.by}")
    known = pd.DataFrame(
        {name: given.get(name) for name in ("corpus", "language", options.by) if name}
    )
    known[HEARD] = ~held_out(labels.rows)
    estimates = pd.concat(ages(labels, config, options.leave_out), ignore_index=True)
    estimates = estimates.join(known, "row")
    if options.output:
        estimates.to_parquet(options.output)
    for title, table in breakdowns(estimates, options.by):
        print(f"\n{title}\n{table.round(3).to_string()}")


if __name__ == "__main__":
    main()
