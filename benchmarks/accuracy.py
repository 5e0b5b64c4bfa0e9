"""Age and gender error on speakers that a system was not trained on, as the model card gives it.

    python -m gpuprof.benchmarks.accuracy CORPUS... system=best

Every choice, and the calibration, is made within the training folds. Only the UBM, which learns
from no label, is shared between folds.
"""

import argparse
import sys
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from gpuprof.audio import augment
from gpuprof.conf.load import load_config
from gpuprof.conf.schema import Config
from gpuprof.corpus.read import read_labelled
from gpuprof.engine.devices.choice import resolve_device
from gpuprof.models.children import CHILD_YEARS
from gpuprof.models.dataset import Dataset
from gpuprof.models.folds import even_order, speaker_folds
from gpuprof.models.model import Model
from gpuprof.training.fit import build_dataset, fit_model, prepare

FOLDS = 5
ADULT_YEARS = 18
LEAST_LANGUAGE_SPEAKERS = 30
AGE_BANDS = [0, 12, 19, 29, 39, 49, 59, 120]
SPEECH_BANDS = [0, 1.5, 2.5, 4, np.inf]
PROBABILITY_BANDS = [0, 0.7, 0.9, 0.97, 1]

CONDITIONS: dict[str, Callable[..., np.ndarray]] = {
    "telephone": augment.telephone,
    "white noise, 10 dB": partial(augment.add_noise, snr=10),
    "reverberation, 0.5 s": partial(augment.reverberate, decay=0.5),
    "low-rate codec": augment.compress,
}


@dataclass(frozen=True)
class Condition:
    """One of `CONDITIONS`, as the `transform` of a corpus run."""

    name: str

    def key(self, row: int) -> str:
        return repr(self)

    def __call__(self, waveform: Tensor, row: int) -> Tensor:
        changed = CONDITIONS[self.name](
            waveform.cpu().numpy(), np.random.default_rng(len(waveform))
        )
        return torch.from_numpy(changed.astype(np.float32))


def estimates_of(model: Model, dataset: Dataset, device: torch.device, kind: str) -> pd.DataFrame:
    """One row a recording: its labels, and what the model says."""
    seconds = torch.as_tensor(dataset.speech_duration, device=device)
    outputs = model.estimate(dataset.tensors(device), seconds)
    table = dataset.rows.select(["id", "corpus", "language"]).to_pandas()
    return table.assign(
        condition=kind,
        speaker=dataset.groups,
        speech=dataset.speech_duration,
        true_age=dataset.traits["age"],
        female=dataset.female,
        **{name: values.cpu().numpy() for name, values in outputs.items()},
    )


def cross_validate(corpora: Sequence[str], config: Config, probed: int) -> pd.DataFrame:
    """Estimates for each recording and degraded copy, and for `probed` under each condition."""
    device = resolve_device(config.device)
    extractor, dataset = prepare(read_labelled(corpora, config), config)
    clean = dataset.subset(dataset.copy == 0)
    sample = clean.rows.take(np.sort(even_order(clean.groups, config.seed)[:probed]))
    tests = {"clean": clean, "augmented": dataset.subset(dataset.copy == 1)}
    for name in CONDITIONS if probed else ():
        tests[name] = build_dataset(sample, extractor, config, Condition(name))
    folds = speaker_folds(dataset.groups, FOLDS, config.seed)
    tables = []
    for fold in range(FOLDS):
        model = fit_model(extractor, dataset.subset(folds != fold), config)
        mean = np.nanmean(dataset.traits["age"][(folds != fold) & (dataset.copy == 0)])
        for name, test in tests.items():
            unseen = test.subset(np.isin(test.groups, dataset.groups[folds == fold]))
            if len(unseen):
                tables.append(estimates_of(model, unseen, device, name).assign(mean=mean))
        print(f"fold {fold + 1} of {FOLDS} done", file=sys.stderr)
    return pd.concat(tables, ignore_index=True)


def summarise(rows: pd.DataFrame) -> pd.Series:
    """Errors are per recording; coverage counts each speaker once."""
    error = rows.age - rows.true_age
    covered = rows.true_age.between(rows.age_low, rows.age_high)
    right = (rows.gender == rows.female).where(rows.female.notna()).astype(float)
    return pd.Series(
        {
            "speakers": rows.speaker.nunique(),
            "MAE": error.abs().mean(),
            "MAE of the mean": (rows["mean"] - rows.true_age).abs().mean(),
            "bias": error.mean(),
            "r": rows.age.corr(rows.true_age) if rows.true_age.nunique() > 1 else np.nan,
            "covered %": 100 * covered.groupby(rows.speaker).mean().mean(),
            "width": (rows.age_high - rows.age_low).mean(),
            "gender %": 100 * right.mean(),
            "adults' gender %": 100 * right[rows.true_age >= ADULT_YEARS].mean(),
            "stated %": 100 * rows.gender_probability.mean(),
            "as child %": 100 * (rows.age < CHILD_YEARS).mean(),
            "flagged %": 100 * np.mean(rows.get("unlike_training", np.nan)),
        }
    )


def breakdowns(estimates: pd.DataFrame) -> Iterator[tuple[str, pd.DataFrame]]:
    def by(rows: pd.DataFrame, *keys: object) -> pd.DataFrame:
        return rows.groupby(list(keys), observed=True)[list(rows)].apply(summarise)

    estimates = estimates[estimates.true_age.notna()]
    clean = estimates[estimates.condition == "clean"]
    yield "corpus", by(clean, "corpus")
    yield "age", by(clean, "corpus", pd.cut(clean.true_age, AGE_BANDS))
    yield "gender", by(clean, "corpus", "female")
    yield "seconds of speech", by(clean, "corpus", pd.cut(clean.speech, SPEECH_BANDS))
    yield "gender_probability", by(clean, pd.cut(clean.gender_probability, PROBABILITY_BANDS))
    common = clean.groupby("language").speaker.transform("nunique") >= LEAST_LANGUAGE_SPEAKERS
    if common.any():
        yield "language", by(clean[common], "language")
    # A model that took a microphone for an age would miss these adults, or these children.
    copies = estimates[estimates.condition.isin(["clean", "augmented"])]
    people = pd.cut(copies.true_age, [0, CHILD_YEARS, ADULT_YEARS, np.inf], right=False)
    yield "children and adults, by microphone", by(copies, "corpus", people, "condition")
    for name in CONDITIONS:
        changed = estimates[estimates.condition == name]
        if len(changed):
            yield name, by(pd.concat([clean[clean.id.isin(changed.id)], changed]), "condition")


def main(arguments: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("inputs", nargs="+", help="corpora with ages, then overrides")
    parser.add_argument("--probed", type=int, default=400, help="recordings under each condition")
    parser.add_argument("-o", "--output", type=Path, help="a Parquet file for every estimate")
    options = parser.parse_intermixed_args(arguments)
    overrides = [text for text in options.inputs if "=" in text and not Path(text).exists()]
    corpora = [text for text in options.inputs if text not in overrides]
    estimates = cross_validate(corpora, load_config(overrides), options.probed)
    if options.output:
        estimates.to_parquet(options.output)
    for title, table in breakdowns(estimates):
        print(f"\n{title}\n{table.round(2).to_string()}")


if __name__ == "__main__":
    main()
