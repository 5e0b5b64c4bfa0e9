"""What a dataset's labels allow a system to learn, and the folds in which it is checked."""

import numpy as np

from gpuprof.corpus.people import namesakes
from gpuprof.errors import UsageError
from gpuprof.models.calibration.probabilities import Logistic, Softmax
from gpuprof.models.dataset import Dataset
from gpuprof.models.folds import speaker_folds
from gpuprof.models.systems.children import GROWTH
from gpuprof.models.systems.system import ClassHead, Head, System

LEAST_SPEAKERS = 2
"""To learn a label or a class at all: one must be left to hold out."""
LEAST_SPEAKERS_BY_GENDER = 10
"""With fewer labelled speakers of either gender, a trait gets one model for both."""
MOST_CLASSES = 256
MOST_DEALS = 1000


def plan_outputs(dataset: Dataset, by_gender: bool) -> System:
    """A system that has its heads, but no members and no calibration yet."""
    names = np.unique(namesakes(dataset.groups), return_inverse=True)[1]

    def speakers(rows: np.ndarray) -> int:
        return len(np.unique(names[rows]))

    def rarer_gender(rows: np.ndarray) -> int:
        return min(speakers(rows & (dataset.female == code)) for code in (0, 1))

    gender = rarer_gender(np.isfinite(dataset.female)) >= LEAST_SPEAKERS
    heads = []
    for trait, values in dataset.traits.items():
        labelled = np.isfinite(values)
        if speakers(labelled) < LEAST_SPEAKERS:
            continue
        apart = by_gender and gender and rarer_gender(labelled) >= LEAST_SPEAKERS_BY_GENDER
        apart = apart and trait != GROWTH  # A child's gender is a guess.
        male, female = (f"{trait}/male", f"{trait}/female") if apart else (f"{trait}/all",) * 2
        least, most = values[labelled].min(), values[labelled].max()
        heads.append(Head(trait, male, female, float(least), float(most)))
    class_heads = [
        ClassHead(trait, classes, Softmax(0, []))
        for trait, labels in dataset.classes.items()
        if len(classes := _learnable(trait, labels, names)) > 1
    ]
    if not (gender or heads or class_heads):
        raise UsageError(
            f"nothing to learn from {len(dataset)} usable recordings: training needs a numeric "
            f"label such as age for {LEAST_SPEAKERS} or more speakers, or {LEAST_SPEAKERS} "
            "speakers of each gender or of two classes"
        )
    return System([], Logistic(0, 0) if gender else None, heads, {}, class_heads)


def _learnable(trait: str, labels: np.ndarray, speakers: np.ndarray) -> list[str]:
    pairs = set(zip(labels.tolist(), speakers.tolist(), strict=True))
    names, counts = np.unique([label for label, _ in pairs if label], return_counts=True)
    if len(classes := names[counts >= LEAST_SPEAKERS].tolist()) > MOST_CLASSES:
        raise UsageError(f"{trait} has {len(classes):,} classes, and {MOST_CLASSES} is the limit")
    return classes


def inner_folds(dataset: Dataset, count: int, seed: int) -> np.ndarray:
    """Folds by speaker, dealt again if one holds every speaker who has some rare label."""
    named = np.where(dataset.anonymous(), "", dataset.groups)
    speakers = np.unique(namesakes(named), return_inverse=True)[1]
    genders = [np.ones(len(dataset), dtype=bool), dataset.female == 0, dataset.female == 1]
    labels = [dataset.female, *dataset.traits.values()]
    kinds = [np.isfinite(values) & gender for values in labels for gender in genders]
    kinds += [names != "" for names in dataset.classes.values()]
    kinds = [rows for rows in kinds if len(np.unique(speakers[rows])) > 1]
    for deal in range(MOST_DEALS):
        folds = speaker_folds(speakers, count, seed + deal, [*dataset.classes.values()])
        if all(np.ptp(folds[rows]) for rows in kinds):
            return np.where(named == "", folds.max() + 1, folds)
    raise UsageError("too few speakers have each label to hold some out: raise system.svr.folds")


def class_numbers(labels: np.ndarray, classes: list[str]) -> np.ndarray:
    """NaN for a label that is none of the classes."""
    numbers = {name: number for number, name in enumerate(classes)}
    return np.array([numbers.get(label, np.nan) for label in labels.tolist()], float)
