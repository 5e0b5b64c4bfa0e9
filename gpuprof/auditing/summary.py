"""From an audit's measurements to its table, its manifest and its figures. It opens no audio."""

from collections import Counter
from dataclasses import asdict, dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gpuprof import __version__
from gpuprof.auditing import measuring, signatures, suspects
from gpuprof.auditing.census import Census
from gpuprof.auditing.copies import originals
from gpuprof.auditing.findings import Finding, findings, removers
from gpuprof.auditing.kept import manifest
from gpuprof.auditing.measuring import COUNTS, MEASURES, PRIVATE, unpacked
from gpuprof.conf.schema import Config
from gpuprof.corpus.choosing import all_labels, find_label
from gpuprof.corpus.columns import KEPT, SCHEMA, columns_of
from gpuprof.corpus.sheets.sheet import mask
from gpuprof.engine.cuts import Cutter, recording_ids, speakers_of_cuts
from gpuprof.engine.inputs import Inputs
from gpuprof.models.model import EVIDENCE, Model
from gpuprof.output.columns import FLAG_SEPARATOR, beside
from gpuprof.scoring.metrics import Json

FORMAT_VERSION = 1
USUAL_BREAKDOWNS = ("corpus", "split", "language")
SHOWN_LABELS = ("gender", "age", "split")


@dataclass
class Audit:
    """`recordings.parquet`, `kept.csv` and `summary.json`, and the findings behind them."""

    recordings: pa.Table
    kept: pa.Table
    summary: Json
    findings: list[Finding]


def breakdown_columns(corpus: pa.Table, config: Config) -> dict[str, pa.ChunkedArray]:
    """Raises if `audit.by` names a column that the corpus lacks."""
    given = all_labels(corpus) | {"speaker": corpus["speaker"]}
    if config.audit.by is None:
        return {n: given[n] for n in USUAL_BREAKDOWNS if n in given and len(given[n].unique()) > 1}
    return {(own := find_label("audit.by", name, given)): given[own] for name in config.audit.by}


def summarise(measured: pa.Table, corpus: pa.Table, model: Model, config: Config) -> Audit:
    """Args:
    measured: the table of `Auditing`.
    corpus: the recordings, with every column that is given.
    """
    cuts, own, labels = Cutter.of(config).columns, corpus, corpus
    if cuts:
        sources = pc.index_in(recording_ids(measured), corpus["id"].combine_chunks())
        own, labels = corpus.take(sources), _labels_of_cuts(measured, corpus, cuts)
    census, first = Census.of(measured, labels, model), _originals(measured)
    named = mask(labels["speaker"].is_valid())
    doubts = {
        "gender": suspects.gender_doubt(census),
        "age": suspects.age_doubt(census),
        "speaker": suspects.speaker_doubt(census, measured, named),
    }
    public = [n for n in measured.column_names if not n.startswith((PRIVATE, EVIDENCE))]
    last = [*COUNTS, *MEASURES]
    table = measured.select([name for name in public if name not in last] + last)
    is_copy = first != np.arange(len(first))
    table = table.append_column("duplicate_of", pc.if_else(is_copy, table["id"].take(first), None))
    table = table.append_column("suspect", _joined({n: d > 1 for n, d in doubts.items()}))
    speakers = census.speakers[: len(table)]
    found = [*findings(table, doubts, first, speakers, own["split"], config.audit)]
    removed = removers(found, first)
    names = pa.array([finding.name for finding in found])
    table = table.append_column("removed", names.take(pa.array(removed, mask=removed < 0)))
    carried = {name: own[name] for name in SHOWN_LABELS if name in all_labels(own)}
    for name, column in columns_of(Inputs.with_kept(own, config)).items():
        carried |= {name.removeprefix(KEPT): column} if name.startswith(KEPT) else {}
    table = beside(table, pa.table(carried))

    if cuts == ("voice",):  # A manifest cannot name a voice, so all of a recording's must pass.
        kept = manifest(corpus, np.bincount(sources.to_numpy(), removed >= 0) == 0)
    else:
        places = {name: measured[name] for name in ("id", *cuts) if name != "voice"}
        kept = manifest(pa.table(columns_of(labels) | places), removed < 0)
    hours = table["duration"].fill_null(0).to_numpy() / 3600
    summary = {
        "format": FORMAT_VERSION,
        "version": __version__,
        "rows": config.rows,
        "recordings": len(table),
        "statuses": _tally(table["status"]),
        **census.count(),
        "unnamed_speakers": len(np.unique(speakers[~named & (census.hours[: len(table)] > 0)])),
        "further_voices": len(census.rows) - len(table),
        "by": {name: census.breakdown(c) for name, c in breakdown_columns(own, config).items()},
        **{f"{name.removesuffix('s')}s": _tally(table[name].drop_null()) for name in COUNTS},
        "findings": {
            finding.name: {
                "recordings": len(finding.rows),
                "hours": float(hours[finding.rows].sum()),
                "rule": finding.rule,
                "removed": int((removed == number).sum()),
                "removed_hours": float(hours[removed == number].sum()),
            }
            for number, finding in enumerate(found)
        },
        "kept": {"recordings": int((removed < 0).sum()), **census.count(removed < 0)},
        "settings": asdict(config.audit),
    }
    return Audit(table, kept, summary, found)


def _labels_of_cuts(measured: pa.Table, corpus: pa.Table, cuts: tuple[str, ...]) -> pa.Table:
    """A recording's labels are those of the voice that speaks longest.

    Where it names no speaker, each channel counts as one, like the sides of a call.
    """
    labels = speakers_of_cuts(measured, corpus)
    if "channel" in cuts:
        return pa.table(columns_of(labels) | {"id": measured["id"]})
    if "voice" not in cuts:
        return labels
    is_first = pc.equal(measured["voice"].fill_null(1), 1)
    personal = [
        name for name in labels.column_names if name == "gender" or name not in SCHEMA.names
    ]
    masked = {name: pc.if_else(is_first, labels[name], None) for name in personal}
    return pa.table(columns_of(labels) | masked)


def _originals(measured: pa.Table) -> np.ndarray:
    cells = signatures.CONTOUR_CELLS * signatures.CONTOUR_BANDS
    spreads = unpacked(measured[measuring.SPREAD], np.float32, 1)[:, 0]
    return originals(
        unpacked(measured[measuring.BITS], np.uint8, signatures.BITS // 8),
        unpacked(measured[measuring.CONTOUR], np.uint8, cells),
        np.where(mask(pc.equal(measured["status"], "ok")), spreads, np.nan),
    )


def _joined(raised: dict[str, np.ndarray]) -> pa.Array:
    """For each row, the names that hold; empty where none does."""
    numbers = sum(holds << place for place, holds in enumerate(raised.values()))
    texts = [
        FLAG_SEPARATOR.join(name for place, name in enumerate(raised) if number >> place & 1)
        for number in range(1 << len(raised))
    ]
    return pa.array(texts).take(numbers)


def _tally(column: pa.ChunkedArray) -> dict[str, int]:
    counts = Counter({str(c["values"]): c["counts"] for c in column.value_counts().to_pylist()})
    return dict(counts.most_common())
