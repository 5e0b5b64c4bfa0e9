"""The parts of report.html that every evaluation has."""

from collections.abc import Iterator

from gpuprof.evaluation.protocol import FEW_SPEAKERS
from gpuprof.models.calibration.distribution import COVERAGE
from gpuprof.output.charts import Chart, Series
from gpuprof.output.page import Alert, Block, Cell, Details, Heading, Section, Table
from gpuprof.scoring.metrics import GENDER_MODES, LEVELS, RESAMPLES, Json
from gpuprof.scoring.predictions import Predictions, numbers, per_speaker
from gpuprof.scoring.wording import findings, headline, p_value, percent, with_interval, with_unit

MOST_CLASSES_SHOWN = 40
LEVEL_NAMES = {"utterance": "Per recording", "speaker": "Per speaker"}
MODE_NAMES = {"predicted_gender": "gender predicted", "true_gender": "true gender given"}
GLOSSARY = (
    "MAE is the mean absolute error and RMSE the root mean square error, both in the trait's unit; "
    "lower is better. r is Pearson's correlation of estimate and label.",
    "The training mean hears no speech: it gives everyone the mean label of the training data. "
    "Rows for one gender use the mean of that gender, and rows for all speakers the pooled mean.",
    "Gain is the training mean's MAE less the model's, so a positive gain favours the model. "
    f"Brackets hold 95% intervals from {RESAMPLES:,} resamples of the test speakers. p is from a "
    "two-sided paired t-test on each speaker's absolute error; under 0.05 counts as a difference.",
    "Per recording, each recording is estimated on its own. Per speaker, a speaker's recordings "
    "are pooled first.",
    "Balanced accuracy is the share right within each class, averaged over the classes.",
    "With gender predicted, the model works out the gender from the voice, as it must in use. With "
    "the true gender given it is told, as in the papers. Gender here is a corpus's two labels.",
)


def opening(metrics: Json) -> list[Block]:
    """Bad news comes first."""
    protocol = metrics["protocol"]
    blocks: list[Block] = [*map(Alert, metrics["verdict"]), *findings(metrics)]
    blocks.append(
        f"{protocol['description']} Tested: {protocol['test_recordings']:,} recordings of "
        f"{protocol['test_speakers']:,} speakers."
    )
    if protocol["test_speakers"] < FEW_SPEAKERS:
        blocks.append(
            f"With only {protocol['test_speakers']} test speakers, these figures can neither "
            "confirm nor refute a published one."
        )
    if unusable := metrics["unusable"]:
        causes = ", ".join(f"{count:,} {status}" for status, count in unusable.items())
        blocks.append(f"Recordings that could not be used, and count in no figure: {causes}.")
    if metrics["not_estimated"]:
        blocks.append(
            f"Not scored: {', '.join(metrics['not_estimated'])}. The model did not learn it, or no "
            "test speaker has that label."
        )
    return blocks + [Alert(caution) for caution in metrics["cautions"]]


def sections(scores: Json, tested: Predictions) -> Iterator[Section]:
    for trait, rows in numbers(tested).items():
        yield Section(
            _title(trait), [*_number(trait, scores["traits"][trait]), _scatter(trait, rows)]
        )
    for trait, cell in scores["classes"].items():
        opening = [_gender(scores["gender"])] if trait == "gender" else []
        yield Section(_title(trait), [*opening, *_classes(trait, cell)])


def _title(trait: str) -> str:
    return trait[:1].upper() + trait[1:]


def _number(trait: str, by_mode: Json) -> Iterator[Block]:
    headings: list[Heading] = ["", "Speakers", *(("Model", name) for name in ("MAE", "RMSE", "r"))]
    headings += [("Training mean", name) for name in ("MAE", "RMSE", "Gain", "p")]
    has_genders = len(by_mode["true_gender"]["utterance"]) > 1
    for mode in GENDER_MODES if has_genders else ["predicted_gender"]:
        rows = [
            [f"{LEVEL_NAMES[level]}, {group}", *_cells(cell)]
            for level in LEVELS
            for group, cell in by_mode[mode][level].items()
        ]
        yield Table(f"Error in {with_unit(trait)}, {MODE_NAMES[mode]}", headings, rows)
    cell = headline(by_mode)
    yield (
        f"Interval coverage: the {COVERAGE:.0%} intervals hold the label for "
        f"{percent(cell['coverage'])} of speakers, with a mean width of "
        f"{cell['interval_width']:.2f}."
    )
    guesses = {"median": "the training median", "gender_mean": "the mean of the true gender"}
    if others := [f"{cell[k]['mae']:.2f} for {name}" for k, name in guesses.items() if k in cell]:
        yield f"Other guesses that hear no speech have an MAE of {' and '.join(others)}."


def _cells(cell: Json) -> list[Cell]:
    mean = cell["mean"]
    return [
        cell["speakers"],
        with_interval(cell["mae"], cell["mae_interval"]),
        cell["rmse"],
        cell["r"],
        mean["mae"],
        mean["rmse"],
        with_interval(mean["gain"], mean["gain_interval"]),
        p_value(mean["p"]),
    ]


def _scatter(trait: str, rows: Predictions) -> Chart:
    genders = per_speaker(rows).groupby("gender")
    series = [Series(name, "points", own.true, own.predicted, name) for name, own in genders]
    span = [rows.true.min(), rows.true.max()]
    series.append(Series("all", "reference", span, span, "no error"))
    title = "Estimate against label, one dot a speaker"
    return Chart(title, f"true {with_unit(trait)}", f"estimated {with_unit(trait)}", series)


def _gender(accuracy: Json) -> Table:
    groups = list(accuracy["utterance"])
    rows = [
        [
            LEVEL_NAMES[level],
            *(f"{percent(c['accuracy'])} of {c['count']:,}" for c in cells.values()),
        ]
        for level, cells in accuracy.items()
    ]
    return Table("Share right", ["", *map(str.capitalize, groups)], rows)


def _classes(trait: str, cell: Json) -> Iterator[Block]:
    yield (
        f"Balanced accuracy is {percent(cell['balanced_accuracy'])}, where a guess has "
        f"{percent(cell['chance'])}. {percent(cell['accuracy'])} of recordings are right, and the "
        f"mean stated probability is {percent(cell['mean_probability'])}."
    )
    confusion = cell["confusion"]
    names = list(next(iter(confusion.values())))
    shown = names if len(names) <= MOST_CLASSES_SHOWN else []
    rows = [
        [name, sum(own.values()), percent(own[name] / sum(own.values())), *map(own.get, shown)]
        for name, own in confusion.items()
    ]
    headings: list[Heading] = [
        f"True {trait}",
        "Recordings",
        "Right",
        *(("Predicted", name) for name in shown),
    ]
    yield Table("Confusion matrix" if shown else "By class (metrics.json has more)", headings, rows)


def closing(settings: str) -> Section:
    listing = Details("Settings, seed and versions", settings)
    return Section("How to read this page", [*GLOSSARY, listing])
