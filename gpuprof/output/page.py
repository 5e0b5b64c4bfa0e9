"""One self-contained HTML page. The template escapes all text."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cache
from itertools import groupby
from typing import NamedTuple

from jinja2 import Environment, PackageLoader, Template

from gpuprof.output.charts import Chart, svg


class Anchor(NamedTuple):
    """A link to a file, by its path from the page."""

    text: str
    path: str


Cell = str | int | float | Anchor | None
Heading = str | tuple[str, str]


@dataclass
class Table:
    """A heading `("Male", "MAE")` stands as MAE under a Male that its like neighbours share."""

    caption: str
    headings: Sequence[Heading]
    rows: Sequence[Sequence[Cell]]

    @property
    def spans(self) -> list[tuple[str, int]]:
        above = ["" if isinstance(heading, str) else heading[0] for heading in self.headings]
        return [(text, len(list(run))) for text, run in groupby(above)] if any(above) else []


@dataclass
class Alert:
    text: str


@dataclass
class Bullets:
    items: Sequence[str]


@dataclass
class Details:
    """Preformatted text, folded away."""

    summary: str
    text: str


Block = str | Alert | Bullets | Table | Chart | Details


@dataclass
class Section:
    title: str
    blocks: list[Block] = field(default_factory=list)


def show(cell: Cell) -> str:
    match cell:
        case None:
            return "\N{EN DASH}"
        case float():
            return f"{cell:.2f}"
        case int():
            return f"{cell:,}"
    return cell.text if isinstance(cell, Anchor) else cell


def render(title: str, opening: Sequence[Block], sections: Sequence[Section]) -> str:
    return _template().render(title=title, opening=opening, sections=sections)


@cache
def _template() -> Template:
    environment = Environment(
        loader=PackageLoader(__package__, ""), autoescape=True, trim_blocks=True
    )
    for kind in (Alert, Anchor, Bullets, Chart, Details):
        environment.tests[kind.__name__.lower()] = lambda value, kind=kind: isinstance(value, kind)
    return environment.get_template("page.html", globals={"show": show, "svg": svg})
