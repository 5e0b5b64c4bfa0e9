"""A sweep's one table and plot. Only validation speakers decide the order."""

import sys
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pyarrow as pa

from gpuprof.output.charts import Chart, Series, svg
from gpuprof.output.destination import publish
from gpuprof.output.page import Alert, Anchor, Block, Cell, Section, Table, render, show
from gpuprof.output.terminal import print_table
from gpuprof.scoring.metrics import Json
from gpuprof.scoring.wording import dig, headline, percent, with_unit

POINTS_PLOTTED = 40
BALANCED = "balanced_accuracy"
EXPLANATION = (
    "Points are ranked by their score on validation speakers, who neither trained the fit that is "
    "scored nor belong to its test set. The score is the mean absolute error (MAE) divided by that "
    "of the training mean, averaged over traits; under 1 beats the mean. For classes it is the "
    "balanced error over that of a guess. With gender as the only "
    "label, it is the share of wrong genders. Test errors play no part in the order."
)


@dataclass
class Entry:
    """One point. Without `metrics`, `problem` says why it failed."""

    settings: str
    folder: str | None
    metrics: Json | None
    problem: str | None = None


def write_ranking(entries: Sequence[Entry], output: Path, overwrite: bool) -> None:
    """Writes ranking.csv, ranking.svg and report.html, and prints the table."""
    ranked = sorted(
        ((entry, entry.metrics) for entry in entries if entry.metrics),
        key=lambda pair: pair[1]["validation"]["score"],
    )
    failed = [entry for entry in entries if not entry.metrics]
    traits = list(dict.fromkeys(trait for _, metrics in ranked for trait in metrics["traits"]))
    errors = [(side, trait) for side in ("validation", "test") for trait in traits]
    classes = [
        *dict.fromkeys(t for _, metrics in ranked for t in metrics["classes"] if t != "gender")
    ]

    records = [
        {"rank": rank, "settings": entry.settings, "status": "ok"}
        | {"validation_score": metrics["validation"]["score"]}
        | {f"{side}_{trait}_mae": _error(metrics, side, trait) for side, trait in errors}
        | {
            f"test_{trait}_{BALANCED}": dig(metrics, "classes", trait, BALANCED)
            for trait in classes
        }
        | {"folder": entry.folder, "detail": None}
        for rank, (entry, metrics) in enumerate(ranked, start=1)
    ] + [
        {"settings": e.settings, "status": "failed", "folder": e.folder, "detail": e.problem}
        for e in failed
    ]
    publish(output / "ranking.csv", pa.Table.from_pylist(records), overwrite)

    scored = [(f"{side.capitalize()} MAE", with_unit(trait)) for side, trait in errors]
    scored += [("Test balanced accuracy", trait) for trait in classes]
    leading = ["Settings", "Rank", "Score"]
    rows: list[list[Cell]] = [
        [
            Anchor(entry.settings, f"{entry.folder}/report.html"),
            rank,
            f"{metrics['validation']['score']:.4f}",
            *(_error(metrics, side, trait) for side, trait in errors),
            *(percent(dig(metrics, "classes", trait, BALANCED)) for trait in classes),
        ]
        for rank, (entry, metrics) in enumerate(ranked, start=1)
    ]
    shown = ranked[:POINTS_PLOTTED]
    scores = [metrics["validation"]["score"] for _, metrics in shown]
    chart = Chart(
        "Validation score, best first",
        "lower is better",
        series=[Series("male", "points", scores, range(len(shown)))],
        rows=[entry.settings for entry, _ in shown],
    )
    opening: list[Block] = []
    if ranked:
        best, metrics = ranked[0]
        opening += [*map(Alert, metrics["verdict"])]
        opening.append(f"Best on validation speakers: {best.settings}, in {best.folder}.")
        opening += _nested_estimate([metrics for _, metrics in ranked])
        publish(output / "ranking.svg", svg(chart), overwrite)
    opening += [Alert(f"{entry.settings} failed: {entry.problem}") for entry in failed]
    section = Section("Ranking", [EXPLANATION, Table("Points", [*leading, *scored], rows), chart])
    publish(output / "report.html", render("Sweep", opening, [section]), overwrite)
    print_table([*leading, *map(" ".join, scored)], [[*map(show, row)] for row in rows])
    for note in opening:
        print(note.text if isinstance(note, Alert) else note, file=sys.stderr)


def _error(metrics: Json, side: str, trait: str) -> float | None:
    if side == "validation":
        return metrics["validation"]["mae"].get(trait)
    return headline(metrics["traits"][trait])["mae"] if trait in metrics["traits"] else None


def _nested_estimate(points: Sequence[Json]) -> list[str]:
    """Under folds, one fold's validation speakers are tested in another, which flatters the
    winner's test error. Choosing within each fold does not."""
    if len({point["protocol"]["split_digest"] for point in points}) > 1:
        return []
    by_fold = list(zip(*(point["validation"]["folds"] for point in points), strict=True))
    if len(by_fold) < 2:
        return []
    chosen = [min(fold, key=lambda each: each["score"])["test"] for fold in by_fold]
    errors = []
    for trait in dict.fromkeys(trait for fold in chosen for trait in fold):
        cells = [fold[trait] for fold in chosen if trait in fold]
        mae = np.average([c["mae"] for c in cells], weights=[c["utterances"] for c in cells])
        errors.append(f"{with_unit(trait, 'MAE')} {mae:.2f}")
    return [
        "Choosing the settings within each fold, by that fold's validation speakers alone, gives "
        f"on its test speakers: {', '.join(errors)}. Quote this as the result of the search."
    ] * bool(errors)
