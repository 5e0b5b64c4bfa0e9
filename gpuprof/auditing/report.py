"""An audit in words, charts and tables."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pyarrow as pa

from gpuprof.auditing.findings import Finding
from gpuprof.auditing.summary import Audit
from gpuprof.output.charts import Chart, Series, round_steps, shorten
from gpuprof.output.page import Block, Bullets, Cell, Section, Table, render
from gpuprof.scoring.metrics import Json

WORST_ROWS = 10
LONGEST_TEXT = 120
HISTOGRAMS = {
    "duration": ("Duration", "seconds"),
    "snr": ("Speech over noise", "SNR, dB"),
    "loudness": ("Loudness", "LUFS"),
    "bandwidth": ("Bandwidth", "Hz"),
}
LIMITS = (
    "Gender and age are guessed from the sound of a voice. They describe a corpus, and are not fit "
    "for a decision about one person. Gender is one of the two labels that the model was trained "
    "on, and says nothing about identity.",
    "The counts are sums of probabilities, so they are not whole numbers. They lean towards the "
    "ages that the model was trained on: expect too few of the oldest speakers, and a few in bands "
    "that are in truth empty. An unusual microphone or way of speaking can move them beyond their "
    "intervals.",
    "A suspect label is a reason to listen, and no proof. The gender of children is not checked.",
    "A person is recognised in several recordings only by their name in the input. Voices within a "
    "recording are told apart in interviews and calls, but poorly in meetings.",
    "The SNR is right for steady noise. It reads too high where noise comes in bursts, and too low "
    "for clean speech without a pause.",
    "A copy is found if it holds the whole recording. An excerpt of one is not.",
)


def headlines(summary: Json) -> list[str]:
    """Who is in the corpus, and what is kept."""
    unit, usable, kept = summary["rows"], summary["statuses"].get("ok", 0), summary["kept"]
    lines = [
        f"{_counted(summary['recordings'], unit)}, {usable:,} of them usable: "
        f"{_time(summary['hours'])} by {_counted(summary['speakers'], 'speaker')}."
    ]
    if unnamed := summary["unnamed_speakers"] + summary["further_voices"]:
        lines[0] += (
            f" Of those, {unnamed:,} had no name, so a person may count once for each recording."
        )
    if summary["genders"]:
        female, total = summary["genders"][0], summary["speakers"]
        lines.append(
            f"About {female['speakers'] / total:.0%} of the speakers sound female "
            f"({female['speakers_low'] / total:.0%} to {female['speakers_high'] / total:.0%}), "
            f"with {female['hours'] / summary['hours']:.0%} of the time.{_by_labels(summary)}"
        )
    if bands := summary["age_bands"]:
        shares = (f"{b['speakers'] / summary['speakers']:.0%} are {_band(b)}" for b in bands)
        lines.append(f"By their voices, about {', '.join(shares)}.")
    return [*lines, f"kept.csv has {_counted(kept['recordings'], unit)}, {_time(kept['hours'])}."]


def problems(audit: Audit) -> list[str]:
    """A sentence for each finding, the commonest first."""
    total, unit = audit.summary["recordings"], audit.summary["rows"]
    return [
        f"{_counted(count, unit)} ({count / total:.1%}) {'is' if count == 1 else 'are'} "
        f"{finding.words}."
        for finding in _commonest_first(audit)
        if (count := len(finding.rows))
    ] or ["No check found anything wrong."]


def page(audit: Audit, title: str) -> str:
    summary = audit.summary
    worst: list[Block] = [_worst(finding, audit.recordings) for finding in _commonest_first(audit)]
    sections = [
        Section("Who is in it", [*_people(summary)]),
        Section("How it was recorded", [*_recording(audit)]),
        Section("What to keep", [*_rules(audit)]),
        Section("The worst rows", ["recordings.parquet has every row.", *worst] if worst else []),
        Section("What this cannot show", [Bullets(LIMITS)]),
    ]
    opening: list[Block] = [*headlines(summary), Bullets(problems(audit))]
    return render(_short(title), opening, [section for section in sections if section.blocks])


def _commonest_first(audit: Audit) -> list[Finding]:
    return sorted((f for f in audit.findings if len(f.rows)), key=lambda f: -len(f.rows))


def _people(summary: Json) -> Iterator[Block]:
    groups = {
        "gender": {each["gender"]: each for each in summary["genders"]},
        "age": {_band(each): each for each in summary["age_bands"]},
    }
    if bands := groups["age"]:
        yield from (_age_chart(bands, measure) for measure in ("speakers", "hours"))
    for name, counts in groups.items():
        labelled = sum(each.get("labelled_speakers", 0) for each in counts.values())
        if 0 < labelled < summary["speakers"]:
            yield f"Only {labelled:,.0f} of the speakers have a label for {name}."
        if counts:
            yield _counts_table(name, counts)
    for column, parts in summary["by"].items():
        headings = ["female", *groups["age"]] if groups["gender"] else [*groups["age"]]
        rows = [
            [_short(part["value"]), part["speakers"], part["hours"], *_shares(part, len(headings))]
            for part in parts
        ]
        shares = [("Estimated share of speakers", heading) for heading in headings]
        yield Table(f"By {column}", [column, "speakers", "hours", *shares], rows)


def _age_chart(bands: dict[str, Json], measure: str) -> Chart:
    def values(name: str) -> list[float]:
        return [band[name] for band in bands.values() if name in band]

    places, labelled = np.arange(len(bands)), values(f"labelled_{measure}")
    series = [
        Series("", "spans", [values(f"{measure}_low"), values(f"{measure}_high")], places, "90%"),
        Series("", "points", values(measure), places, "estimated"),
        Series("label", "points", labelled, places[: len(labelled)] + 0.25, "labelled"),
    ]
    return Chart(f"{measure.capitalize()} by age", measure, series=series, rows=[*bands])


def _counts_table(name: str, counts: dict[str, Json]) -> Table:
    first, headings = next(iter(counts.values())), list[Any]([name])
    rows: list[list[Cell]] = [[label] for label in counts]
    for measure, form in (("speakers", "{:,.1f}"), ("hours", "{:,.2f}")):
        parts = {"estimated": [measure], "90%": [f"{measure}_low", f"{measure}_high"]}
        parts |= {
            own: [key] for own in ("female", "labelled") if (key := f"{own}_{measure}") in first
        }
        headings += [(measure.capitalize(), heading) for heading in parts]
        for row, own in zip(rows, counts.values(), strict=True):
            row += [" to ".join(form.format(own[key]) for key in keys) for keys in parts.values()]
    return Table(f"By {name}", headings, rows)


def _shares(part: Json, count: int) -> list[Cell]:
    groups = [*part["genders"][:1], *part["age_bands"]]
    return [f"{each['speakers'] / part['speakers']:.0%}" for each in groups] or [None] * count


def _recording(audit: Audit) -> Iterator[Block]:
    rows = audit.summary["rows"] + "s"
    for column, (title, unit) in HISTOGRAMS.items():
        if len(values := audit.recordings[column].drop_null().to_numpy()):
            low, high = np.percentile(values, [0.2, 99.8])
            edges = round_steps(low, high, count=30)
            counts = np.histogram(values.clip(edges[0], edges[-1]), edges)[0]
            yield Chart(title, unit, rows, [Series("", "bars", edges, counts)])
    for name, heading in (("sample_rates", "Sample rate, Hz"), ("channels", "Channels")):
        if commonest := [*audit.summary[name].items()][:WORST_ROWS]:
            yield Table("", [heading, rows], commonest)


def _rules(audit: Audit) -> Iterator[Block]:
    yield (
        "The rules apply from the top, and the first that a row fails removes it. Run the same "
        "command with another setting to change kept.csv: no audio is analysed again."
    )
    fields = ("recordings", "removed", "removed_hours", "rule")
    rows = [
        [name, *(own[field] for field in fields)]
        for name, own in audit.summary["findings"].items()
        if own["rule"]
    ]
    yield Table("", ["finding", "found", "removed", "hours", "setting"], rows)


def _worst(finding: Finding, table: pa.Table) -> Table:
    names = [name for name in ("id", *finding.columns) if name in table.column_names]
    rows = table.select(names).take(finding.rows[:WORST_ROWS]).to_pylist()
    cells = [[_cell(value) for value in row.values()] for row in rows]
    caption = finding.words[0].upper() + finding.words[1:]
    return Table(f"{caption}: {len(rows)} of {len(finding.rows):,}", names, cells)


def _cell(value: Any) -> Cell:
    if isinstance(value, float):
        return f"{value:,.0f}" if abs(value) >= 100 else f"{value:.3g}"
    return _short(value) if isinstance(value, str) else value


def _by_labels(summary: Json) -> str:
    female, male = (each.get("labelled_speakers", 0) for each in summary["genders"])
    return f" The labels say {female / (female + male):.0%} of speakers." if female + male else ""


def _band(band: Json) -> str:
    if band["to"] is None:
        return f"{band['from']} and over"
    return f"{band['from']} to {band['to'] - 1}" if band["from"] else f"under {band['to']}"


def _counted(count: int, unit: str) -> str:
    return f"{count:,} {unit}{'' if count == 1 else 's'}"


def _time(hours: float) -> str:
    return f"{hours:,.1f} hours" if hours >= 1 else f"{60 * hours:.1f} minutes"


def _short(text: str) -> str:
    return shorten(text, LONGEST_TEXT)
