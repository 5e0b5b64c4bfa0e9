"""Our figures beside the papers', on the one corpus and split where they are comparable."""

from collections.abc import Iterator

import pyarrow as pa

from gpuprof.output.page import Block, Cell, Section, Table
from gpuprof.scoring.metrics import Json
from gpuprof.scoring.wording import dig, with_unit

TIMIT_SPEAKERS = {"train": 462, "test": 168}
TIMIT_RECORDINGS = 6300
MEAN = "training mean"

# Table 4: the MAE and RMSE of male, female and all speakers, per utterance.
KALLURI = {
    "height": {
        MEAN: (5.3, 7.0, 5.2, 6.5, 7.4, 9.0),
        "Comb-1": (5.2, 6.8, 5.0, 6.3, 5.2, 6.8),
        "Comb-2": (5.2, 6.9, 4.8, 6.2, 5.2, 6.7),
        "Comb-3": (5.2, 6.8, 4.8, 6.1, 5.2, 6.7),
    },
    "age": {
        MEAN: (5.7, 8.1, 6.4, 9.2, 5.9, 8.4),
        "Comb-1": (5.3, 8.2, 5.8, 9.2, 5.5, 8.7),
        "Comb-2": (5.3, 8.2, 5.6, 8.8, 5.4, 8.6),
        "Comb-3": (5.2, 8.1, 5.6, 8.7, 5.4, 8.5),
    },
}
# Tables 5 and 6: the MAE of male and of female speakers.
KALLURI_SUBGROUPS: Json = {
    "height": {
        "150 to under 160": (None, 9.3),
        "160 to under 170": (11.9, 2.5),
        "170 to under 180": (4.7, 6.4),
        "180 to under 190": (2.9, 14.9),
        "190 or more": (12.5, None),
    },
    "age": {
        "20 to under 25": (4.6, 2.7),
        "25 to under 30": (1.8, 2.0),
        "30 to under 35": (2.9, 4.7),
        "35 to under 40": (7.8, 8.8),
        "40 to under 45": (13.0, 13.0),
        "45 to under 55": (22.2, 24.9),
        "55 to under 65": (35.5, 21.9),
        "65 or more": (None, 35.0),
    },
}
# Tables 1 to 4, per speaker: the MAE of male and female height, then age; gender accuracy in %.
JAID = {
    ("normalisations", "none"): (5.39, 6.11, 5.85, 6.4, 93.0),
    ("normalisations", "min-max"): (5.35, 6.01, 5.32, 5.68, 98.0),
    ("normalisations", "z-score"): (5.3, 5.95, 5.42, 5.4, 99.0),
    ("normalisations", "quantile"): (5.22, 5.92, 5.42, 5.29, 99.0),
    ("selectors", "all features"): (5.44, 5.31, 5.33, 6.03, None),
    ("selectors", "mutual information"): (5.55, 5.35, 5.41, 5.98, 97.0),
    ("selectors", "backward"): (5.46, 5.14, 5.3, 5.8, 97.5),
    ("selectors", "forward"): (5.45, 5.22, 5.37, 5.75, 98.0),
    ("selectors", "FFS-TBE"): (5.27, 5.06, 5.32, 5.3, 99.0),
    ("leaky", "LEAKY: selected on test speakers"): (4.87, 4.5, 4.82, 4.91, None),
}


def is_full_timit(recordings: pa.Table) -> bool:
    """By its size and standard split, so that a manifest of TIMIT counts too."""
    rows = recordings.select(["split", "speaker"]).to_pylist()
    speakers = {
        side: len({row["speaker"] for row in rows if row["split"] == side})
        for side in TIMIT_SPEAKERS
    }
    return len(rows) == TIMIT_RECORDINGS and speakers == TIMIT_SPEAKERS


def beside_paper(paper: str, analyses: Json) -> Section:
    source, tables = {
        "kalluri": ("Kalluri et al. (2020), per recording", _kalluri),
        "jaid": ("Jaid et al. (2023), per speaker", _jaid),
    }[paper]
    note = f"TIMIT's standard split, with the true gender given, against {source}."
    return Section("Beside the paper", [note, *tables(analyses)])


def _table(caption: str, columns: list[str], rows: Json) -> Table:
    """`rows` holds, by name, our figures and the paper's."""
    headings = [(column, whose) for column in columns for whose in ("Ours", "Paper")]
    cells: list[list[Cell]] = [
        [name, *(figure for pair in zip(*both, strict=True) for figure in pair)]
        for name, both in rows.items()
    ]
    return Table(caption, ["", *headings], cells)


def _kalluri(analyses: Json) -> Iterator[Block]:
    columns = [(group, error) for group in ("male", "female", "all") for error in ("mae", "rmse")]
    for trait, published in KALLURI.items() if "streams" in analyses else ():
        rows = {}
        for name, figures in published.items():
            variant, rival = ("Comb-3", ["mean"]) if name == MEAN else (name, [])
            path = ("streams", variant, "traits", trait, "true_gender", "utterance")
            rows[name] = [dig(analyses, *path, g, *rival, error) for g, error in columns], figures
        names = [f"{group.capitalize()} {error.upper()}" for group, error in columns]
        yield _table(f"Error in {with_unit(trait)}", names, rows)
    for trait, ranges in KALLURI_SUBGROUPS.items() if "subgroups" in analyses else ():
        rows = {
            name: (
                [dig(analyses, "subgroups", trait, name, g, "mae") for g in ("male", "female")],
                v,
            )
            for name, v in ranges.items()
        }
        yield _table(f"MAE by {with_unit(trait)}", ["Male", "Female"], rows)


def _jaid(analyses: Json) -> Iterator[Block]:
    columns = [(trait, group) for trait in ("height", "age") for group in ("male", "female")]
    rows = {}
    for (analysis, name), figures in JAID.items():
        if result := analyses.get(analysis, {}).get(name):
            ours = [
                dig(result, "traits", t, "true_gender", "speaker", g, "mae") for t, g in columns
            ]
            accuracy = dig(result, "gender", "speaker", "all", "accuracy")
            label = f"{name} normalisation" if analysis == "normalisations" else name
            rows[label] = [*ours, accuracy and 100 * accuracy], figures
    names = [f"{group.capitalize()} {with_unit(trait)}" for trait, group in columns]
    yield _table("MAE, and gender accuracy", [*names, "Gender (%)"], rows)
