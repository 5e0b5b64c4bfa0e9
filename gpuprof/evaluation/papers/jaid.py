"""The analyses of Jaid et al. (2023). Errors are per speaker."""

from dataclasses import replace
from typing import Any

from gpuprof.conf.system import SystemSettings
from gpuprof.evaluation.papers.comparison import Comparison, Variants
from gpuprof.evaluation.trial import Trial
from gpuprof.features.groups import GROUPS
from gpuprof.training.fit import fit_model

NORMALISATIONS = {"none": "none", "minmax": "min-max", "zscore": "z-score", "quantile": "quantile"}
SELECTORS = {
    "none": "all features",
    "mutual_information": "mutual information",
    "backward": "backward",
    "forward": "forward",
    "ffs_tbe": "FFS-TBE",
}


def _settings(trial: Trial, **selection: Any) -> SystemSettings:
    system = trial.config.system
    return replace(system, name="jaid", selection=replace(system.selection, **selection))


def normalisations(trial: Trial) -> Variants:
    settings = _settings(trial, method="none")
    return trial.compare(
        {name: replace(settings, normalisation=key) for key, name in NORMALISATIONS.items()}
    )


def thresholds(trial: Trial) -> Variants:
    values = sorted({trial.config.system.selection.threshold, *trial.config.analyses.thresholds})
    return trial.compare(
        {f"{v:g}": _settings(trial, method="ffs_tbe", threshold=v) for v in values}
    )


def groups(trial: Trial) -> Variants:
    settings = _settings(trial, method="none")
    chosen = {group.replace("_", " "): [group] for group in GROUPS}
    chosen["all features"] = []
    return trial.compare({name: replace(settings, groups=own) for name, own in chosen.items()})


def selectors(trial: Trial) -> Variants:
    return trial.compare({name: _settings(trial, method=key) for key, name in SELECTORS.items()})


def pooling(trial: Trial) -> Variants:
    kinds = {"one model for both": False, "a model for each gender": True}
    return trial.compare({k: replace(_settings(trial), by_gender=v) for k, v in kinds.items()})


def leaky(trial: Trial) -> Variants:
    settings = _settings(trial, method="ffs_tbe")
    variants = trial.compare({"honest: selected on training speakers": settings})
    extractor, dataset = trial.training(settings)
    if len(test := trial.side(extractor)):
        config = replace(trial.config, system=settings)
        model = fit_model(extractor, dataset, config, whole=False, leak=test).model
        variants["LEAKY: selected on test speakers"] = trial.test(model)
    return variants


COMPARISONS = {
    "normalisations": Comparison(
        "Normalisation",
        "All features, without selection, scaled in four ways. Each scale is learnt from the "
        "training speakers.",
        normalisations,
        "speaker",
        gender=True,
    ),
    "thresholds": Comparison(
        "The selection threshold",
        "FFS-TBE (forward selection with threshold-based backward elimination) tries a feature "
        "when its error exceeds the best so far by at most this fraction. These are test errors: "
        "to choose a threshold, sweep it, since a sweep ranks on validation speakers.",
        thresholds,
        "speaker",
        axis="threshold",
    ),
    "groups": Comparison(
        "Feature groups",
        "Each of the ten groups of features alone, without selection.",
        groups,
        "speaker",
        gender=True,
    ),
    "selectors": Comparison(
        "Feature selectors",
        "Four ways to choose features, each of which sees training speakers only. Features counts "
        "those kept by the model of each gender.",
        selectors,
        "speaker",
        gender=True,
    ),
    "pooling": Comparison(
        "One model, or one for each gender",
        "The same system trained on both genders together, and on each apart. With few speakers "
        "of either gender, both rows are the pooled model.",
        pooling,
        "speaker",
    ),
    "leaky": Comparison(
        "Leaky: selection on the test set",
        "The paper's headline figures come from choosing features by their error on the test "
        "speakers. The gap between the rows is what that adds by chance.",
        leaky,
        "speaker",
        alert="The LEAKY row saw the test labels. It says nothing of how well a model will do on "
        "new speakers: do not quote it as a result.",
    ),
}
