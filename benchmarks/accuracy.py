"""Age and gender error on speakers that a system was not trained on, as the model card gives it.

    python -m gpuprof.benchmarks.accuracy CORPUS... system=best

These are group-bys over the predictions of `experiment` with `folds=5 analyses.run=[conditions]`.
"""

import argparse
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
import pandas as pd

from gpuprof.conf.load import load_config
from gpuprof.conf.schema import Config
from gpuprof.corpus.read import read_labelled
from gpuprof.evaluation.analyses import MIXED
from gpuprof.evaluation.experiment import plan_study
from gpuprof.evaluation.protocol import labels_of
from gpuprof.models.systems.children import CHILD_YEARS
from gpuprof.scoring.metrics import pearson, summarise
from gpuprof.scoring.predictions import Predictions, classes, numbers

ADULT_YEARS = 18
LEAST_LANGUAGE_SPEAKERS = 30
AGE_BANDS = [0, 12, 19, 29, 39, 49, 59, 120]
SPEECH_BANDS = [0, 1.5, 2.5, 4, np.inf]
PROBABILITY_BANDS = [0, 0.7, 0.9, 0.97, 1]


def ages(corpora: Sequence[str], config: Config) -> Predictions:
    """The predictions of age under each condition, with those of gender beside them."""
    labels = labels_of(read_labelled(corpora, config))
    table = plan_study(labels, config).run(config).query("part == 'conditions'")
    gender = classes(table)["gender"].set_index(["row", "variant"])
    beside = pd.DataFrame({"right": gender.true_class == gender.predicted_class}, dtype=float)
    table = numbers(table)["age"].join(beside.assign(stated=gender.probability), ["row", "variant"])
    return table.join(labels.rows.select(["id", "corpus", "language"]).to_pandas(), "row")


def figures(rows: Predictions) -> pd.Series:
    """Errors are per recording; coverage counts each speaker once."""
    others = {
        "r": pearson(rows.true.to_numpy(), rows.predicted.to_numpy()),
        "gender": rows.right.mean(),
        "adults' gender": rows.right[rows.true >= ADULT_YEARS].mean(),
        "stated": rows.stated.mean(),
        "as child": (rows.predicted < CHILD_YEARS).mean(),
        "flagged": rows.unlike_training.mean(),
    }
    return pd.Series(summarise(rows) | others, dtype=float)


def breakdowns(table: Predictions) -> Iterator[tuple[str, pd.DataFrame]]:
    def by(rows: Predictions, *keys: object) -> pd.DataFrame:
        return rows.groupby(list(keys), observed=True)[list(rows)].apply(figures)

    clean = table[table.variant == "clean"]
    yield "corpus", by(clean, "corpus")
    yield "age", by(clean, "corpus", pd.cut(clean.true, AGE_BANDS))
    yield "gender", by(clean, "corpus", "gender")
    yield "seconds of speech", by(clean, "corpus", pd.cut(clean.speech_duration, SPEECH_BANDS))
    yield "gender_probability", by(clean, pd.cut(clean.stated, PROBABILITY_BANDS))
    common = clean.groupby("language").person.transform("nunique") >= LEAST_LANGUAGE_SPEAKERS
    if common.any():
        yield "language", by(clean[common], "language")
    yield "condition", by(table, "variant")
    # A model that took a microphone for an age would miss these adults, or these children.
    copies = table[table.variant.isin(["clean", MIXED])]
    people = pd.cut(copies.true, [0, CHILD_YEARS, ADULT_YEARS, np.inf], right=False)
    yield "children and adults, by microphone", by(copies, "corpus", people, "variant")


def main(arguments: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("inputs", nargs="+", help="corpora with ages, then overrides")
    parser.add_argument("-o", "--output", type=Path, help="a Parquet file for every estimate")
    options = parser.parse_intermixed_args(arguments)
    overrides = [text for text in options.inputs if "=" in text and not Path(text).exists()]
    corpora = [text for text in options.inputs if text not in overrides]
    estimates = ages(corpora, load_config(["folds=5", "analyses.run=[conditions]", *overrides]))
    if options.output:
        estimates.to_parquet(options.output)
    for title, table in breakdowns(estimates):
        print(f"\n{title}\n{table.round(3).to_string()}")


if __name__ == "__main__":
    main()
