"""How the labels are spread over speakers."""

import numpy as np
import pandas as pd

from gpuprof.models.dataset import Dataset
from gpuprof.output.charts import Chart, Series, round_steps
from gpuprof.output.page import Block, Cell, Section, Table
from gpuprof.scoring.metrics import Json
from gpuprof.scoring.predictions import gender_labels
from gpuprof.scoring.wording import with_unit

HISTOGRAM_BINS = 20
STATISTICS = {"min": "Least", "max": "Greatest", "mean": "Mean", "std": "Standard deviation"}


def speaker_means(dataset: Dataset, values: dict[str, np.ndarray]) -> dict[str, pd.DataFrame]:
    """For each gender, a table of the mean of these values for each speaker."""
    means = pd.DataFrame(values).groupby([gender_labels(dataset), dataset.groups]).mean()
    return dict(iter(means.groupby(level=0)))


def describe_labels(tested: Dataset, train: Dataset | None) -> tuple[Json, Section]:
    sides = {"all": tested} if train is None else {"training": train, "test": tested}
    data: Json = {}
    rows: list[list[Cell]] = []
    charts: list[Block] = []
    for trait in tested.traits:
        values = np.concatenate([own.traits[trait] for own in sides.values()])
        for side, own in sides.items() if np.isfinite(values).any() else ():
            edges = round_steps(np.nanmin(values), np.nanmax(values), HISTOGRAM_BINS)
            chart = Chart(f"{trait}, {side} speakers", with_unit(trait), "speakers")
            for gender, means in speaker_means(own, {trait: own.traits[trait]}).items():
                if not len(people := means[trait].dropna().to_numpy()):
                    continue
                summary = {"speakers": len(people)}
                summary |= {name: getattr(people, name)().item() for name in STATISTICS}
                data.setdefault(trait, {}).setdefault(side, {})[gender] = summary
                rows.append([f"{with_unit(trait)}, {side}, {gender}", *summary.values()])
                counts = np.histogram(people.clip(edges[0], edges[-1]), edges)[0]
                chart.series.append(Series(gender, "bars", edges, counts, gender))
            charts.append(chart)
    table = Table("Labels over speakers", ["", "Speakers", *STATISTICS.values()], rows)
    return data, Section("The labels", [table, *charts])
