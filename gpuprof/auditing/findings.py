"""What is wrong with a corpus, and which recordings that removes."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gpuprof.conf.audit import AuditSettings
from gpuprof.corpus.sheets.sheet import mask

UPSAMPLED = 0.28
"""Of the sample rate. A bandwidth of less would fit in about half of it."""
THRESHOLDS = {
    "too_brief": ("min_duration", "duration", "shorter than {:g} s"),
    "too_long": ("max_duration", "duration", "longer than {:g} s"),
    "noisy": ("min_snr", "snr", "noisy: the SNR is under {:g} dB"),
    "quiet": ("min_loudness", "loudness", "quieter than {:g} LUFS"),
    "clipped": ("max_clipped", "clipped_fraction", "clipped in over {:.2%} of samples"),
    "narrow": ("min_bandwidth", "bandwidth", "cut off below {:,g} Hz"),
}
"""The setting, the column that it bounds, and the finding in words."""
FLAGS = {
    "damaged": ("damaged, with audio lost in the middle", "duration"),
    "several_voices": ("spoken by more than one voice", "voices"),
    "hum": ("recorded with mains hum or another steady tone", "snr"),
    "unlike_training": ("unlike the model's training data, and so estimated less surely", "snr"),
}
SUSPECTS = {
    "gender": ("labelled with a gender that the voice contradicts", ("gender", "gender_given")),
    "age": ("labelled with an age that the voice contradicts", ("age", "age_given")),
    "speaker": ("unlike the other recordings of the same speaker", ("gender", "age")),
}


@dataclass
class Finding:
    """Attributes:
    words: follow "12 recordings are".
    rows: the numbers of those that it holds for, the worst first.
    columns: that show it.
    rule: the setting by which it removes them, `always`, or None if it does not.
    """

    name: str
    words: str
    rows: np.ndarray
    columns: tuple[str, ...]
    rule: str | None


def findings(
    table: pa.Table,
    doubts: Mapping[str, np.ndarray],
    originals: np.ndarray,
    speakers: np.ndarray,
    splits: pa.ChunkedArray,
    settings: AuditSettings,
) -> Iterator[Finding]:
    """In the order in which they remove recordings.

    Args:
        originals, speakers: for each row, the first with its sound and the number of its speaker.
    """
    ok, silent = (mask(pc.equal(table["status"], status)) for status in ("ok", "no_speech"))

    def found(
        name: str, words: str, holds: np.ndarray, *columns: str, by: np.ndarray | None = None
    ) -> Finding:
        rows = np.flatnonzero(holds)
        rows = rows if by is None else rows[np.argsort(-by[rows], kind="stable")]
        rule = "audit.remove" if name in settings.remove else None
        return Finding(name, words, rows, columns, rule)

    for name, words, holds in (
        ("unusable", "missing, unreadable or too short to use", ~ok & ~silent),
        ("no_speech", "without speech", silent),
    ):
        yield Finding(name, words, np.flatnonzero(holds), ("status", "detail"), "always")
    for name, (setting, column, words) in THRESHOLDS.items():
        if (bound := getattr(settings, setting)) is not None:
            excess = (table[column].to_numpy() - bound) * (-1 if setting.startswith("min") else 1)
            finding = found(name, words.format(bound), ok & (excess > 0), column, by=excess)
            finding.rule = f"audit.{setting}={bound:g}"
            yield finding
    for flag, (words, column) in FLAGS.items():
        yield found(flag, words, mask(pc.match_substring(table["flags"], flag)), column)
    for label, (words, columns) in SUSPECTS.items():
        doubt = doubts[label]
        yield found(f"suspect_{label}", words, doubt > 1, "speaker", *columns, by=doubt)
    used = table["bandwidth"].to_numpy() / table["sample_rate"].to_numpy()
    words = "stored at about twice the sample rate that the sound needs, or more"
    yield found("upsampled", words, ok & (used < UPSAMPLED), "sample_rate", "bandwidth", by=-used)
    is_copy = originals != np.arange(len(table))
    sides = splits.combine_chunks().dictionary_encode().indices.fill_null(-1).to_numpy()
    for name, words, groups, column in (
        ("duplicate_across_splits", "also in another split, as a copy", originals, "duplicate_of"),
        ("speaker_across_splits", "by a speaker who is in several splits", speakers, "speaker"),
    ):
        yield found(name, words, _in_several(groups, sides), column, "split")
    yield found("duplicate", "the same sound as an earlier recording", is_copy, "duplicate_of")


def _in_several(groups: np.ndarray, sides: np.ndarray) -> np.ndarray:
    """The rows that have a side, of the groups that have more than one."""
    seen = sum(np.bincount(groups, sides == side) > 0 for side in range(sides.max() + 1))
    return (sides >= 0) & (np.broadcast_to(seen, groups.max() + 1) > 1)[groups]


def removers(found: list[Finding], originals: np.ndarray) -> np.ndarray:
    """For each row, the number of the first finding that removes it, or -1.

    Of the copies of one sound, the first that no other finding removes stays.
    """
    removed = np.full(len(originals), -1)
    for number, finding in enumerate(found):
        rows = finding.rows[removed[finding.rows] < 0]
        if finding.name == "duplicate":
            left = np.flatnonzero(removed < 0)
            rows = np.delete(left, np.unique(originals[left], return_index=True)[1])
        if finding.rule:
            removed[rows] = number
    return removed
