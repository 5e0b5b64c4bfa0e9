"""Variants of a system side by side: the form that most of both papers' analyses take."""

from collections.abc import Callable
from dataclasses import dataclass

from gpuprof.evaluation.report import LEVEL_NAMES
from gpuprof.evaluation.trial import Trial
from gpuprof.output.charts import Chart, Series
from gpuprof.output.page import Alert, Block, Cell, Heading, Section, Table
from gpuprof.scoring.metrics import Json, score
from gpuprof.scoring.predictions import Predictions
from gpuprof.scoring.wording import dig, p_value, percent, with_interval, with_unit

Variants = dict[str, Predictions]


@dataclass(frozen=True)
class Comparison:
    """Attributes:
    variants: names and predictions for one fold.
    level: `utterance` or `speaker`, as its paper scores.
    axis: if the variants' names begin with a number, what that number is; it gives a curve.
    gender: whether the variants differ in how they detect gender.
    """

    title: str
    explanation: str
    variants: Callable[[Trial], Variants]
    level: str
    axis: str | None = None
    gender: bool = False
    alert: str | None = None

    def present(self, predictions: Predictions, seed: int) -> tuple[Json, Section]:
        variants = predictions.groupby("variant", sort=False)
        scores = {name: score(own, seed, [self.level]) for name, own in variants}
        blocks: list[Block] = [*([Alert(self.alert)] if self.alert else []), self.explanation]
        charts: list[Block] = []
        for trait in predictions.trait.unique():
            results = {n: s["traits"][trait] for n, s in scores.items() if trait in s["traits"]}
            if results:
                blocks.append(self._table(trait, results))
                charts.append(self._chart(trait, results))
        accuracy = {n: s["gender"][self.level] for n, s in scores.items() if s["gender"]}
        if self.gender and accuracy:
            blocks.append(self._gender_table(accuracy))
        return scores, Section(self.title, blocks + charts)

    def _table(self, trait: str, results: Json) -> Table:
        whole = list(results.values())[-1]["true_gender"][self.level]
        groups = sorted(whole, key=lambda group: group == "all")
        figures = ("MAE", "RMSE", "r", "p")
        headings: list[Heading] = [
            "",
            *((g.capitalize(), name) for g in groups for name in figures),
        ]
        headings += [("All, gender predicted", name) for name in ("MAE", "Gain")]
        means = [whole[group]["mean"] for group in groups]
        first: list[Cell] = [c for m in means for c in (m["mae"], m["rmse"], None, None)]
        rows: list[list[Cell]] = [["Training mean", *first, means[-1]["mae"], None]]
        for name, result in results.items():
            cells = result["true_gender"][self.level]
            row: list[Cell] = [name]
            for group in groups:
                row += [dig(cells, group, key) for key in ("mae", "rmse", "r")]
                row.append(p_value(dig(cells, group, "mean", "p")))
            blind = result["predicted_gender"][self.level]["all"]
            gain = with_interval(blind["mean"]["gain"], blind["mean"]["gain_interval"])
            rows.append([*row, blind["mae"], gain])
        for heading, column in self._extra_columns(results).items():
            headings.append(heading)
            for row, cell in zip(rows, [None, *column], strict=True):
                row.append(cell)
        level = LEVEL_NAMES[self.level].lower()
        return Table(f"Error in {with_unit(trait)} {level}, true gender given", headings, rows)

    def _extra_columns(self, results: Json) -> dict[str, list[Cell]]:
        """Counts that are shown only where they tell the variants apart."""
        columns: dict[str, list[Cell]] = {"Recordings": [], "Features": []}
        for result in results.values():
            columns["Recordings"].append(result["true_gender"][self.level]["all"]["utterances"])
            kept = result.get("features", {}).values()
            columns["Features"].append(" / ".join(f"{count:.0f}" for count in kept) or None)
        return {heading: cells for heading, cells in columns.items() if len(set(cells)) > 1}

    def _chart(self, trait: str, results: Json) -> Chart:
        by_name = {name: result["true_gender"][self.level] for name, result in results.items()}
        whole = list(by_name.values())[-1]
        error = with_unit(trait, "MAE")
        title = f"{error}; dashes mark the training mean"
        if self.axis:
            by_name = {name: cells for name, cells in by_name.items() if name[0].isdigit()}
            places = [float(name.split()[0]) for name in by_name]
            chart, span = Chart(title, self.axis, error), places[:1] + places[-1:]
        else:
            places = list(range(len(by_name)))
            chart, span = Chart(title, error, rows=list(by_name)), [-0.5, len(by_name) - 0.5]
        for group in [group for group in whole if group != "all"] or ["all"]:
            errors = [cells.get(group, {}).get("mae", float("nan")) for cells in by_name.values()]
            mean = [whole[group]["mean"]["mae"]] * len(span)
            if self.axis:
                chart.series.append(Series(group, "line", places, errors, group))
                chart.series.append(Series(group, "reference", span, mean))
            else:
                chart.series.append(Series(group, "points", errors, places, group))
                chart.series.append(Series(group, "reference", mean, span))
        return chart

    def _gender_table(self, accuracy: Json) -> Table:
        groups = list(next(iter(accuracy.values())))
        rows = [
            [name, *(percent(dig(cells, group, "accuracy")) for group in groups)]
            for name, cells in accuracy.items()
        ]
        caption = f"Gender right {LEVEL_NAMES[self.level].lower()}"
        return Table(caption, ["", *map(str.capitalize, groups)], rows)
