"""One profile for each speaker, from the profiles of their recordings."""

from collections.abc import Mapping, Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gpuprof.corpus.people import people
from gpuprof.output.columns import FLAG_SEPARATOR, class_names, nullable, whole_numbers


def speaker_numbers(recordings: pa.Table) -> np.ndarray:
    """Numbers speakers in order of appearance. A recording with no speaker counts as one."""
    alone = pc.binary_join_element_wise("\0", recordings["id"], "").combine_chunks()
    return pc.coalesce(people(recordings), alone).dictionary_encode().indices.to_numpy()


def pool_by_speaker(
    profiles: pa.Table, recordings: pa.Table, classes: Mapping[str, Sequence[str]]
) -> pa.Table:
    """Means over each speaker's usable recordings, weighted by their seconds of speech.

    Interval bounds are averaged and not narrowed, since one speaker's errors are much alike.

    Args:
        profiles: the table of `profile`, row for row with `recordings`.
        classes: of each column that holds a class.
    """
    speaker = speaker_numbers(recordings)
    _, first = np.unique(speaker, return_index=True)
    ok = pc.equal(profiles["status"], "ok").to_numpy()
    weights = np.nan_to_num(profiles["speech_duration"].to_numpy()) * ok

    def total(values: np.ndarray) -> np.ndarray:
        return np.bincount(speaker, np.nan_to_num(values), len(first))

    def mean(values: np.ndarray) -> np.ndarray:
        with np.errstate(invalid="ignore"):
            return (total(values * weights) / total(np.isfinite(values) * weights)).astype("f4")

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
        if name in columns or name == "path":
            continue
        if name == "voices":
            most = np.full(len(first), np.nan)
            np.fmax.at(most, speaker, profiles[name].to_numpy())
            columns[name] = whole_numbers(most)
            continue
        if name not in classes:
            columns[name] = nullable(mean(profiles[name].to_numpy()))
            continue
        # What a recording's own class leaves over is shared evenly by the others.
        own = pc.index_in(profiles[name], pa.array(classes[name])).to_numpy()
        sure, count = profiles[f"{name}_probability"].to_numpy(), len(classes[name])
        means = [mean(np.where(own == k, sure, (1 - sure) / (count - 1))) for k in range(count)]
        highest = np.max(means, axis=0)
        columns[name] = class_names(np.argmax(means, axis=0) + 0 * highest, classes[name])
        columns[f"{name}_probability"] = nullable(highest)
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
