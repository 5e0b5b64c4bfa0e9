"""One profile for each speaker, from the profiles of their recordings."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gpuprof.corpus.people import people
from gpuprof.models.calibration.weights import TraitRows, pooled
from gpuprof.models.model import EVIDENCE
from gpuprof.models.predictor import Predictor
from gpuprof.output.columns import FLAG_SEPARATOR, class_names, nullable, whole_numbers


def speaker_numbers(recordings: pa.Table) -> np.ndarray:
    """Numbers speakers in order of appearance. A recording with no speaker counts as one."""
    alone = pc.binary_join_element_wise("\0", recordings["id"], "").combine_chunks()
    return pc.coalesce(people(recordings), alone).dictionary_encode().indices.to_numpy()


def pool_by_speaker(profiles: pa.Table, recordings: pa.Table, predictor: Predictor) -> pa.Table:
    """Each speaker's usable recordings count by their seconds of speech.

    Args:
        profiles: the table of `profile` with its `EVIDENCE`, row for row with `recordings`.
    """
    speaker = speaker_numbers(recordings)
    _, first = np.unique(speaker, return_index=True)
    ok = pc.equal(profiles["status"], "ok").to_numpy()
    weights = np.nan_to_num(profiles["speech_duration"].to_numpy()) * ok

    def total(values: np.ndarray) -> np.ndarray:
        return np.bincount(speaker, np.nan_to_num(values), len(first))

    usable, counts = total(ok).astype(np.int64), np.bincount(speaker, minlength=len(first))
    details = [
        f"{count - used} of {count} recordings are not ok" if used < count else None
        for used, count in zip(usable, counts, strict=True)
    ]
    flags: list[set[str]] = [set() for _ in first]
    for number, text, counted in zip(speaker, profiles["flags"].to_pylist(), ok, strict=True):
        flags[number].update(text.split(FLAG_SEPARATOR) if text and counted else ())
    names = recordings["speaker"].take(first)
    columns = {
        "id": pc.coalesce(names, recordings["id"].take(first)),
        "speaker": names,
        "corpus": recordings["corpus"].take(first),
        "status": pc.if_else(usable > 0, "ok", profiles["status"].take(first)),
        "detail": pa.array(details, pa.string()),
        "recordings": usable,
        "duration": total(profiles["duration"].to_numpy() * ok),
        "speech_duration": total(weights),
        "flags": pa.array([FLAG_SEPARATOR.join(sorted(f)) for f in flags], pa.string()),
    }
    for name in profiles.column_names:
        if name == "voices":
            most = np.full(len(first), np.nan)
            np.fmax.at(most, speaker, profiles[name].to_numpy())
            columns[name] = whole_numbers(most)
        elif classes := predictor.classes.get(name):
            # What a recording's own class leaves over is shared evenly by the others.
            own = pc.index_in(profiles[name], pa.array(classes)).to_numpy()
            sure, count = profiles[f"{name}_probability"].to_numpy(), len(classes)
            shares = (np.where(own == k, sure, (1 - sure) / (count - 1)) for k in range(count))
            means = [pooled(each, weights, speaker) for each in shares]
            highest = np.max(means, axis=0)
            columns[name] = class_names(np.argmax(means, axis=0) + 0 * highest, classes)
            columns[f"{name}_probability"] = nullable(highest)
        elif scores := [
            n for n in profiles.column_names if n.rpartition(":")[0] == EVIDENCE + name
        ]:
            evidence = np.stack([profiles[score].to_numpy() for score in scores], 1)
            said = TraitRows(profiles[name].to_numpy(), evidence, weights, speaker)
            found = predictor.pooled(name, said)
            columns |= {column: nullable(values) for column, values in found.items()}
    return pa.table(columns)


def agreed(recordings: pa.Table, names: list[str]) -> pa.Table:
    """For each speaker and column, the value that their recordings have; null where they differ."""
    table = recordings.select(names).append_column("person", [speaker_numbers(recordings)])
    summaries = [(name, summary) for name in names for summary in ("min", "count_distinct")]
    found = table.group_by("person").aggregate(summaries).sort_by("person")
    return pa.table(
        {
            name: pc.if_else(
                pc.equal(found[f"{name}_count_distinct"], 1), found[f"{name}_min"], None
            )
            for name in names
        }
    )
