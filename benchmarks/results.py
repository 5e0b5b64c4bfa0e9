"""Runs both papers' systems on three corpora, and writes the results page.

    python -m gpuprof.benchmarks.results DATA PAGE [--reports FOLDER]

DATA holds `speechocean762`, `commonvoice` and `timit-sample`.
"""

import argparse
from collections.abc import Iterator, Sequence
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

from gpuprof import __version__
from gpuprof.conf.load import load_config
from gpuprof.evaluation.analyses import COMPARISONS
from gpuprof.evaluation.experiment import experiment
from gpuprof.output.page import Cell, show
from gpuprof.scoring.metrics import Json
from gpuprof.scoring.wording import dig, headline, p_value, percent, with_interval, with_unit


class Runs(NamedTuple):
    """`runs` holds the overrides of each system."""

    description: str
    runs: dict[str, list[str]]


CORPORA = {
    "speechocean762": Runs(
        "Learners of English, half of them children, whose gender is hard to hear.",
        {
            "kalluri": ["analyses.run=[streams,duration]", "analyses.durations=[0.25,0.5,1,2]"],
            "jaid": ["system=jaid", "analyses.run=[normalisations,groups]"],
        },
    ),
    "commonvoice": Runs(
        "Dozens of languages, each speaker on their own microphone. Age is a self-reported decade. "
        "The UBM sees fewer frames than by default, to keep this page quick to make.",
        {"kalluri": ["features.fstats.training_frames=100000"], "jaid": ["system=jaid"]},
    ),
    "timit-sample": Runs(
        "**16 speakers cannot confirm the papers' height figures**, or their age figures. The "
        "papers train on 462 speakers and test on 168; each model here trains on 12 or 13, too "
        "few for a model of each gender. Most of any lead over the pooled mean in height comes "
        "from telling men from women. To compare with the papers, run their presets on full TIMIT.",
        {"kalluri": [], "jaid": ["system=jaid", "analyses.run=[leaky]"]},
    ),
}
OPENING = """\
# Results

Both papers' systems on three public corpora, in five folds by speaker with seed 0. `make results`
writes this page from the commands shown; these figures are from gpuprof {version} on a CPU.

MAE is the mean absolute error per recording, with the gender predicted, unless a table says
otherwise. Brackets hold 95% bootstrap intervals over speakers, and p is from a paired t-test over
speakers against the training mean. [Experiments](experiments.md) defines each measure.
"""


def table(headings: Sequence[str], rows: Sequence[Sequence[Cell]]) -> str:
    lines = [headings, ["---"] * len(headings), *([show(cell) for cell in row] for row in rows)]
    return "".join(f"| {' | '.join(line)} |\n" for line in lines)


def section(name: str, results: dict[str, Json]) -> Iterator[str]:
    """The paragraphs about one corpus, from the metrics of each system."""
    corpus, protocol = CORPORA[name], next(iter(results.values()))["protocol"]
    yield f"## {name}\n"
    size = f"{protocol['test_recordings']:,} recordings of {protocol['test_speakers']:,} speakers."
    yield f"{size} {corpus.description}\n"
    commands = "".join(
        " ".join(["gpuprof experiment", name, "-o", system, *map(_quoted, corpus.runs[system])])
        + "\n"
        for system in results
    )
    yield f"```sh\n{commands}```\n"
    if verdicts := [f"- `{s}`: {line}\n" for s, m in results.items() for line in m["verdict"]]:
        yield "".join(verdicts)
    headings = ["System", "Trait", "MAE", "Training mean", "p", "Training median", "r"]
    headings += ["MAE per speaker", "Gender right"]
    rows = [
        [f"`{system}`", with_unit(trait), *_summary(by_mode), _gender(metrics, "utterance")]
        for system, metrics in results.items()
        for trait, by_mode in metrics["traits"].items()
    ]
    yield table(headings, rows)
    for system, metrics in results.items():
        for analysis in COMPARISONS:
            if analysis in metrics["analyses"]:
                yield from _comparison(system, analysis, metrics["analyses"][analysis])


def _quoted(override: str) -> str:
    return f"'{override}'" if "[" in override else override


def _summary(by_mode: Json) -> list[Cell]:
    cell = headline(by_mode)
    return [
        with_interval(cell["mae"], cell["mae_interval"]),
        cell["mean"]["mae"],
        p_value(cell["mean"]["p"]),
        cell["median"]["mae"],
        cell["r"],
        by_mode["predicted_gender"]["speaker"]["all"]["mae"],
    ]


def _gender(scores: Json, level: str) -> str | None:
    return percent(dig(scores, "gender", level, "all", "accuracy"))


def _comparison(system: str, analysis: str, variants: Json) -> Iterator[str]:
    comparison = COMPARISONS[analysis]
    level, traits = comparison.level, list(next(iter(variants.values()))["traits"])
    yield f"### {comparison.title} (`{system}`)\n"
    yield " ".join(filter(None, [comparison.explanation, comparison.alert])) + "\n"
    unit = "recording" if level == "utterance" else level
    headings = ["", *(with_unit(trait, f"MAE per {unit}") for trait in traits)]
    headings.append(f"Gender right per {unit}")
    rows = [
        [
            name,
            *(dig(scores, "traits", t, "predicted_gender", level, "all", "mae") for t in traits),
            _gender(scores, level),
        ]
        for name, scores in variants.items()
    ]
    yield table(headings, rows)


def run(corpus: Path, output: Path, overrides: Sequence[str]) -> Json:
    return experiment([corpus], output, load_config(["device=cpu", "overwrite=true", *overrides]))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("page", type=Path)
    parser.add_argument("--reports", type=Path, help="where to keep each run's report")
    arguments = parser.parse_args()
    if missing := [name for name in CORPORA if not (arguments.data / name).is_dir()]:
        parser.error(f"{arguments.data} lacks {', '.join(missing)}")
    paragraphs = [OPENING.format(version=__version__)]
    with TemporaryDirectory(prefix="gpuprof-results-") as scratch:
        for name, corpus in CORPORA.items():
            reports = (arguments.reports or Path(scratch)) / name
            results = {
                system: run(arguments.data / name, reports / system, overrides)
                for system, overrides in corpus.runs.items()
            }
            paragraphs += section(name, results)
    arguments.page.write_text("\n".join(paragraphs), encoding="utf-8")


if __name__ == "__main__":
    main()
