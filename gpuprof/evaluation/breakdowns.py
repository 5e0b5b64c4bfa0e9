"""Where the errors lie: in which recordings, at which ages, and under which other labels."""

from collections.abc import Sequence
from itertools import pairwise

import numpy as np
import pandas as pd

from gpuprof.corpus.choosing import all_labels, find_label, typed
from gpuprof.models.dataset import Dataset
from gpuprof.output.charts import round_steps
from gpuprof.output.page import Block, Cell, Heading, Section, Table
from gpuprof.scoring.metrics import Json, summarise
from gpuprof.scoring.predictions import Predictions, classes, gender_labels, numbers
from gpuprof.scoring.wording import dig, percent, with_unit

# Kalluri's Tables 5 and 6, extended to children.
EDGES = {
    "height": (100, 120, 140, 150, 160, 170, 180, 190),
    "age": (10, 15, 20, 25, 30, 35, 40, 45, 55, 65),
}
WORST = 10
MOST_VALUES, MOST_LABELS, FEW_NUMBERS = 100, 8, 12
NO_LABEL = "(no label)"
FIGURES = {
    "mae": "MAE",
    "mean_mae": "Mean's MAE",
    "bias": "Bias",
    "coverage": "In the interval",
    "accuracy": "Right",
}


def worst_errors(tested: Predictions, labels: Dataset) -> tuple[Json, Section]:
    data: Json = {}
    blocks: list[Block] = [
        "A speaker's worst recording, for the speakers missed furthest or most confidently. A "
        "wrong label shows here first."
    ]
    ranked = {
        trait: (
            rows.assign(miss=(rows.predicted - rows.true).abs()),
            ["true", "predicted", "low", "high"],
        )
        for trait, rows in numbers(tested).items()
    }
    for trait, rows in classes(tested).items():
        wrong = rows[rows.true_class != rows.predicted_class]
        columns = {"true": wrong.true_class, "predicted": wrong.predicted_class}
        ranked[trait] = wrong.assign(miss=wrong.probability, **columns), [*columns, "probability"]
    for trait, (rows, shown) in ranked.items():
        worst = rows.sort_values("miss", ascending=False, kind="stable")
        if len(worst := worst.drop_duplicates("person").head(WORST)):
            names = labels.rows.select(["id", "speaker"]).take(worst.row.to_numpy()).to_pylist()
            records = worst[shown].to_dict("records")
            data[trait] = [name | record for name, record in zip(names, records, strict=True)]
            headings = ["Recording", "Speaker", *map(str.capitalize, shown)]
            blocks.append(Table(with_unit(trait), headings, [[*r.values()] for r in data[trait]]))
    return data, Section("The worst errors", blocks)


def chosen_labels(labels: Dataset, names: Sequence[str] | None) -> dict[str, pd.Series]:
    """Each recording's value of these labels; by default of those that speakers share."""
    available = all_labels(labels.rows)
    if names is None:
        most = min(MOST_VALUES, len(np.unique(labels.groups)) // 2)
        others = [n for n in available if n not in ("gender", "split", *labels.traits)]
        names = [n for n in others if 1 < len(available[n].drop_null().unique()) <= most]
        names = names[:MOST_LABELS]
    available["speaker"], chosen = labels.rows["speaker"], {}
    for name in (find_label("analyses.by", name, available) for name in names):
        values = typed(available[name]).to_pandas()
        if name != "speaker" and values.dtype.kind in "if" and values.nunique() > FEW_NUMBERS:
            chosen[name] = ranges(name, values)
        else:
            chosen[name] = available[name].cast("string").fill_null(NO_LABEL).to_pandas()
    return chosen


def ranges(trait: str, values: pd.Series) -> pd.Series:
    """The name of the range that each value is in, as ordered categories."""
    edges = EDGES.get(trait) or round_steps(values.min(), values.max())
    between = [f"{low:g} to under {high:g}" for low, high in pairwise(edges)]
    names = [f"under {edges[0]:g}", *between, f"{edges[-1]:g} or more"]
    return pd.cut(values, [-np.inf, *edges, np.inf], right=False, labels=names)


def by_labels(tested: Predictions, labels: dict[str, pd.Series]) -> tuple[Json, Section]:
    """`data[label][value][trait]`, for the values that the most speakers have."""
    data: Json = {}
    blocks: list[Block] = ["Errors are per recording, with the gender predicted."]
    for label, values in labels.items():
        keyed = tested.assign(value=values.array[tested.row.to_numpy()])
        sizes = keyed.groupby("value", observed=True).person.nunique()
        sizes = sizes[sizes.index.isin(sizes.nlargest(MOST_VALUES).index)]
        cells: Json = {value: {} for value in sizes.index}
        columns: dict[tuple[str, str], Heading] = {}
        for trait, rows in (numbers(keyed) | classes(keyed)).items():
            for value, own in rows[rows.value.isin(cells)].groupby("value", observed=True):
                cell = cells[value][trait] = summarise(own)
                columns |= {
                    (trait, k): (with_unit(trait), FIGURES[k]) for k in FIGURES if k in cell
                }
        body = [
            [value, int(sizes[value]), *(_shown(own, *column) for column in columns)]
            for value, own in cells.items()
        ]
        data[label] = cells
        blocks.append(Table(f"By {label}", [label, "Speakers", *columns.values()], body))
    return data, Section("Breakdown by label", blocks)


def _shown(cells: Json, trait: str, figure: str) -> Cell:
    value = dig(cells, trait, figure)
    return percent(value) if figure in ("coverage", "accuracy") else value


def subgroups(tested: Predictions, labels: Dataset, train: Dataset | None) -> tuple[Json, Section]:
    """`data[trait][range][gender]`. `train` is the training side, where there is only one."""
    data: Json = {}
    blocks: list[Block] = [
        "Estimates are pulled toward the middle, so the error grows where training speakers are "
        "few. Errors are per recording, with the true gender given."
    ]
    figures = {"test_speakers": "Tested", "mae": "MAE", "rmse": "RMSE", "mean_mae": "Mean's MAE"}
    figures = figures if train is None else {"train_speakers": "Trained on"} | figures
    for trait, rows in numbers(tested).items():
        everyone = pd.DataFrame({"gender": gender_labels(labels), "person": labels.groups})
        everyone["range"] = ranges(trait, pd.Series(labels.traits[trait]))
        data[trait] = {}
        for (name, gender), own in everyone.groupby(["range", "gender"], observed=True):
            inside = rows[rows.row.isin(own.index)]
            cell = summarise(inside, "with_true_gender", "gender_mean") if len(inside) else {}
            cell["test_speakers"] = cell.pop("speakers", 0)
            if train is not None:
                cell["train_speakers"] = own.person[own.index.isin(train.numbers)].nunique()
            data[trait].setdefault(name, {})[gender] = cell
        columns = [(gender, key) for gender in sorted(everyone.gender.unique()) for key in figures]
        headings = [(gender.capitalize(), figures[key]) for gender, key in columns]
        body = [[name, *(dig(cells, *at) for at in columns)] for name, cells in data[trait].items()]
        blocks.append(Table(f"Speakers and error by {with_unit(trait)}", ["", *headings], body))
    return data, Section("Error by subgroup", blocks)
