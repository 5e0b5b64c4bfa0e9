"""Single features against each trait: Kalluri's Figures 1 and 3."""

from dataclasses import replace

import numpy as np
import pandas as pd

from gpuprof.evaluation.labels import speaker_means
from gpuprof.evaluation.trial import Trial
from gpuprof.output.charts import Chart, Series
from gpuprof.output.page import Block, Section, Table
from gpuprof.scoring.metrics import Json, pearson
from gpuprof.scoring.wording import with_unit

STRONGEST = 3
LABEL = "the label"
EXPLANATION = (
    "Pearson's r between a feature and a trait over the training speakers (of the first fold, if "
    "there are folds), within each gender. A feature is averaged over a speaker's recordings. "
    "Rows marked strongest were picked from hundreds for their r, which chance inflates."
)


def correlate(trial: Trial) -> tuple[Json, Section]:
    _, dataset = trial.training(replace(trial.config.system, augment=0))
    columns = {
        name: values.astype(float)
        for stream, names in dataset.columns.items()
        if names
        for name, values in zip(names, dataset.features[stream].T, strict=True)
    }
    published = _published_features(columns)
    data: Json = {}
    blocks: list[Block] = [EXPLANATION]
    for trait, labels in dataset.traits.items():
        genders = speaker_means(dataset, {LABEL: labels} | published | columns)
        found = {
            name: {gender: pearson(*_pairs(own, name)) for gender, own in genders.items()}
            for name in published | columns
        }
        strongest = sorted(
            columns, key=lambda name: -abs(sum(r or 0 for r in found[name].values()))
        )
        data[trait] = {name: found[name] for name in published}
        data[trait] |= {f"{name} (strongest)": found[name] for name in strongest[:STRONGEST]}
        rows = [[name, *by_gender.values()] for name, by_gender in data[trait].items()]
        blocks.append(Table(f"r with {trait}", ["", *map(str.capitalize, genders)], rows))
        blocks += [_scatter(genders, trait, name) for name in published or strongest[:STRONGEST]]
    return data, Section("Features against traits", blocks)


def _published_features(columns: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
    """Those that the paper plots, in Hz; none if the system has other streams."""
    logs = {
        "F0": "log_f0_p50",
        "F2": "log_f2_p50",
        "F4": "log_f4_p50",
        "first harmonic, 25th percentile": "harmonic_frequency_1_p25",
        "first harmonic, median": "harmonic_frequency_1_p50",
    }
    hertz = {name: np.exp(columns[column]) for name, column in logs.items() if column in columns}
    if "F0" in hertz:
        hertz = (
            {"F0": hertz["F0"], "F2": hertz["F2"]}
            | {f"{formant} less F0": hertz[formant] - hertz["F0"] for formant in ("F2", "F4")}
            | hertz
        )
        del hertz["F4"]
    return {f"{name} (Hz)": values for name, values in hertz.items()}


def _pairs(speakers: pd.DataFrame, feature: str) -> np.ndarray:
    pairs = np.stack([speakers[LABEL], speakers[feature]])
    return pairs[:, np.isfinite(pairs).all(0)]


def _scatter(genders: dict[str, pd.DataFrame], trait: str, feature: str) -> Chart:
    chart = Chart(f"{feature} against {trait}", with_unit(trait), feature)
    for group, speakers in genders.items():
        x, y = _pairs(speakers, feature)
        r = pearson(x, y)
        label = group if r is None else f"{group}, r = {r:.2f}"
        chart.series.append(Series(group, "points", x, y, label))
        if r is not None:
            ends = np.array([x.min(), x.max()])
            fit = y.mean() + r * y.std() / x.std() * (ends - x.mean())
            chart.series.append(Series(group, "reference", ends, fit))
    return chart
