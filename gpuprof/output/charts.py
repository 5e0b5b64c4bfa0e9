"""Charts described as data, and drawn by matplotlib as SVG that a page can hold."""

import io
import threading
import warnings
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

import numpy as np
from matplotlib import style
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

# Okabe and Ito's colours, which colour-blind readers can tell apart.
COLOURS = {"female": "#D55E00", "male": "#0072B2", "label": "#009E73"}
STYLE = {
    "font.size": 8,
    "text.parse_math": False,
    "svg.fonttype": "none",
    "svg.hashsalt": "gpuprof",
    "axes.grid": True,
    "axes.axisbelow": True,
    "axes.edgecolor": "0.8",
    "grid.color": "0.9",
    "legend.frameon": False,
}
WIDTH, HEIGHT, ROW_HEIGHT, CHARACTER_WIDTH = 3.9, 2.3, 0.23, 0.068
TOP, BOTTOM, RIGHT = 0.5, 0.45, 0.15
"""Inches. Fixed margins spare the second drawing that a layout engine takes."""
LONGEST_LABEL = 60
MOST_POINTS = 1500

_drawing = threading.Lock()  # matplotlib's settings belong to the process.


@dataclass
class Series:
    """`reference` is a dashed line. `bars` takes one more edge in `x` than counts in `y`, and
    `spans` takes their low ends and their high ends.
    """

    group: str
    kind: Literal["points", "line", "reference", "bars", "spans"]
    x: Any
    y: Any
    label: str = ""


@dataclass
class Chart:
    """With `rows`, the vertical axis lists those names from the top, at y = 0, 1, 2 and so on."""

    title: str
    x_label: str
    y_label: str = ""
    series: list[Series] = field(default_factory=list)
    rows: Sequence[str] = ()


def round_steps(low: float, high: float, count: int = 6) -> np.ndarray:
    """Up to about `count` steps of 1, 2 or 5 times a power of ten that span the range."""
    locator, margin = MaxNLocator(count, steps=[1, 2, 5, 10]), 0.5 * (high - low < 1e-9)
    return np.round(locator.tick_values(low - margin, high + margin), 12) + 0.0


def svg(chart: Chart) -> str:
    """Empty if there is nothing to draw."""
    if not (drawn := [series for series in chart.series if len(series.y)]):
        return ""
    names = [shorten(name, LONGEST_LABEL) for name in chart.rows]
    left = 0.2 + CHARACTER_WIDTH * max(map(len, names)) if names else 0.6
    height = ROW_HEIGHT * len(names) or HEIGHT
    size = np.array([left + WIDTH + RIGHT, BOTTOM + height + TOP])
    with _drawing, style.context(["default", STYLE]), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph")  # The reader's browser has the fonts.
        figure, text = Figure(tuple(size)), io.StringIO()
        axes = figure.add_axes(tuple(np.array([left, BOTTOM, WIDTH, height]) / np.tile(size, 2)))
        for series in drawn:
            _draw(axes, series)
        axes.set(xlabel=chart.x_label, ylabel=chart.y_label)
        if names:
            axes.set(yticks=range(len(names)), yticklabels=names, ylim=(len(names) - 0.5, -0.5))
        if any(series.label for series in drawn):
            axes.legend(loc="lower left", bbox_to_anchor=(0, 1), ncols=4, borderaxespad=0)
        figure.text(
            0, 1 - 0.15 / size[1], shorten(chart.title, LONGEST_LABEL), fontsize=9.5, weight="bold"
        )
        unsaid = dict.fromkeys(["Date", "Creator", "Format", "Type"])
        figure.savefig(text, format="svg", metadata={"Title": chart.title, **unsaid})
    return "<svg" + text.getvalue().partition("<svg")[2]


def _draw(axes: Any, series: Series) -> None:
    look = {"color": COLOURS.get(series.group, "0.2"), "label": series.label}
    if series.kind == "bars":
        axes.stairs(series.y, series.x, fill=True, alpha=0.4, **look)
        return
    if series.kind == "spans":
        axes.hlines(series.y, *series.x, lw=5, alpha=0.25, **look)
        return
    x, y = (np.asarray(own, float)[:: 1 + len(own) // MOST_POINTS] for own in (series.x, series.y))
    marks = {"points": "o", "line": "o-", "reference": "--"}[series.kind]
    size, alpha = (5, 1) if len(x) <= 25 else (3.5, 0.55)
    axes.plot(x, y, marks, ms=size, mew=0, alpha=alpha, lw=1.2, **look)


def shorten(text: str, longest: int) -> str:
    return text if len(text) <= longest else f"…{text[1 - longest :]}"
