"""FFS-TBE against a plain loop over scikit-learn's SVR: time, and error on held-out speakers.

python -m gpuprof.benchmarks.selection CORPUS... [--trait age] [--splits N] [--device cuda]
"""

import argparse
import time
from collections.abc import Callable

import numpy as np
import torch
from sklearn.impute import SimpleImputer
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import QuantileTransformer
from sklearn.svm import SVR
from threadpoolctl import threadpool_limits

from gpuprof.benchmarks.timing import hardware, print_table
from gpuprof.conf.load import load_config
from gpuprof.conf.system import SelectionSettings
from gpuprof.corpus.read import read_recordings
from gpuprof.models.dataset import Dataset
from gpuprof.models.folds import speaker_folds
from gpuprof.models.selection import FFSTBE
from gpuprof.training.prepare import prepare

OUTER_FOLDS = 4


def normaliser(rows: int) -> Pipeline:
    return make_pipeline(
        SimpleImputer(strategy="median", keep_empty_features=True),
        QuantileTransformer(n_quantiles=min(rows, 1000)),
    )


def plain_ffs_tbe(
    features: np.ndarray, target: np.ndarray, folds: np.ndarray, threshold: float
) -> tuple[list[int], int]:
    """The selected columns and the number of fits. Each fold is normalised once, no set twice."""
    normalised = {
        fold: normaliser((folds != fold).sum()).fit(features[folds != fold]).transform(features)
        for fold in np.unique(folds)
    }
    errors: dict[frozenset[int], float] = {frozenset(): np.inf}

    def error(columns: frozenset[int]) -> float:
        if columns not in errors:
            predicted = np.empty(len(target))
            for fold, values in normalised.items():
                values, own = values[:, sorted(columns)], folds == fold
                predicted[own] = SVR().fit(values[~own], target[~own]).predict(values[own])
            errors[columns] = np.abs(predicted - target).mean()
        return errors[columns]

    best: frozenset[int] = frozenset()
    for candidate in range(features.shape[1]):
        trial = best | {candidate}
        if error(trial) > error(best) * (1 + threshold):
            continue
        while error(smaller := min((trial - {c} for c in trial), key=error)) < error(trial):
            trial = smaller
        if error(trial) < error(best):
            best = trial
    return sorted(best), (len(errors) - 1) * len(normalised)


def held_out_error(features: np.ndarray, target: np.ndarray, test: np.ndarray) -> float:
    """The same judge for both: scikit-learn's SVR on the selected features."""
    model = make_pipeline(normaliser((~test).sum()), SVR()).fit(features[~test], target[~test])
    return float(np.abs(model.predict(features[test]) - target[test]).mean())


def compare(
    features: np.ndarray, target: np.ndarray, speakers: np.ndarray, splits: int, device: str
) -> dict[str, np.ndarray]:
    """For each method, a row per split: seconds, fits, features kept and held-out MAE."""
    settings = SelectionSettings()

    def plain(rows: np.ndarray) -> tuple[list[int], int]:
        folds = speaker_folds(speakers[rows], settings.folds, seed=0)
        return plain_ffs_tbe(features[rows], target[rows], folds, settings.threshold)

    def batched(rows: np.ndarray) -> tuple[list[int], int]:
        selector = FFSTBE(device=device).fit(features[rows], target[rows], speakers[rows])
        return selector.get_support(indices=True), selector.fits_

    def measure(select: Callable[[np.ndarray], tuple[list[int], int]], split: int) -> list[float]:
        seed, fold = divmod(split, OUTER_FOLDS)
        test = speaker_folds(speakers, OUTER_FOLDS, seed) == fold
        start = time.perf_counter()
        columns, fits = select(~test)
        seconds = time.perf_counter() - start
        return [seconds, fits, len(columns), held_out_error(features[:, columns], target, test)]

    FFSTBE(device=device).fit(features[:, :2], target, speakers)  # Starts the device's libraries.
    return {
        name: np.array([measure(select, split) for split in range(splits)])
        for name, select in (("plain loop", plain), ("gpuprof", batched))
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("corpora", nargs="+")
    parser.add_argument("--trait", default="age")
    parser.add_argument("--splits", type=int, default=OUTER_FOLDS)
    parser.add_argument("--device", default="cpu")
    arguments = parser.parse_args()

    config = load_config(["system=jaid", f"device={arguments.device}"])
    _, dataset = prepare(Dataset.of(read_recordings(arguments.corpora)), config)
    dataset = dataset.subset(np.isfinite(dataset.traits[arguments.trait]))
    features, target = np.hstack([*dataset.features.values()]), dataset.traits[arguments.trait]
    torch.set_num_threads(1)
    with threadpool_limits(1):
        results = compare(features, target, dataset.groups, arguments.splits, arguments.device)

    print(f"{len(features)} recordings, {features.shape[1]} features, one core of {hardware()}")
    print(f"Mean (standard deviation) over {arguments.splits} splits by speaker")
    print_table(
        ["", "seconds", "fits", "features", "held-out MAE"],
        [
            [name, *(f"{column.mean():.2f} ({column.std():.2f})" for column in rows.T)]
            for name, rows in results.items()
        ],
    )
    plain_seconds, own_seconds = (rows[:, 0].sum() for rows in results.values())
    print(f"gpuprof on {arguments.device} is {plain_seconds / own_seconds:.1f} times as fast")


if __name__ == "__main__":
    main()
