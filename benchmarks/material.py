"""Speech to time: synthetic or from a corpus, in memory or written as files."""

import shutil
from collections.abc import Sequence
from itertools import cycle
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import soundfile

from gpuprof.benchmarks.clips import clips_of, cpu_batches
from gpuprof.dsp.synthesis import population, utterance
from gpuprof.errors import UsageError
from gpuprof.hearing.quality import assess
from gpuprof.units import SAMPLE_RATE, Seconds

LONGEST_CLIP: Seconds = 10.0
CLIPS = 48
FORMATS = {"wav": SAMPLE_RATE, "flac": SAMPLE_RATE, "mp3": 48_000}


def duration(clips: Sequence[np.ndarray]) -> Seconds:
    return sum(map(len, clips)) / SAMPLE_RATE


def speech_clips(corpus: Path | None = None, count: int = CLIPS) -> list[np.ndarray]:
    """Synthetic voices; or usable recordings from all over a corpus, a long one's loudest part."""
    if corpus is None:
        people = enumerate(population(count))
        return [utterance(person.voice, 2 + n % 4, n, snr=35).samples for n, person in people]
    longest = int(LONGEST_CLIP * SAMPLE_RATE)
    whole = clips_of(corpus, count, lambda names: names[:: max(1, len(names) // count)])
    clips = [max(clip.split(longest), key=lambda part: part.norm().item()) for clip in whole]
    statuses = [status for batch in cpu_batches(clips) for status in assess(batch).status]
    if "ok" not in statuses:
        raise UsageError(f"{corpus} has no usable speech to time")
    return [c.numpy().copy() for c, status in zip(clips, statuses, strict=True) if status == "ok"]


def filled(clips: Sequence[np.ndarray], seconds: Seconds) -> list[np.ndarray]:
    """The clips, repeated until they last that long."""
    chosen, samples = [], 0
    for clip in cycle(clips):
        if samples >= seconds * SAMPLE_RATE:
            break
        chosen.append(clip)
        samples += len(clip)
    return chosen


def write_files(clips: Sequence[np.ndarray], folder: Path, kind: str, seconds: Seconds) -> Seconds:
    """Fills a new folder with files of one of `FORMATS`, and returns their exact duration."""
    from scipy.signal import resample_poly

    folder.mkdir(parents=True)
    chosen, rate = filled(clips, seconds), FORMATS[kind]
    for number, clip in enumerate(chosen):
        path = folder / f"{number:06}.{kind}"
        if number < len(clips):
            soundfile.write(path, resample_poly(clip, rate, SAMPLE_RATE).clip(-1, 1), rate)
        else:
            path.hardlink_to(folder / f"{number % len(clips):06}.{kind}")
    return duration(chosen)


def pack(folder: Path) -> tuple[Path, Path]:
    """Its files as Parquet and as a zip archive, beside it."""
    cells = [{"bytes": file.read_bytes(), "path": file.name} for file in sorted(folder.iterdir())]
    pq.write_table(pa.table({"audio": cells}), table := folder.with_suffix(".parquet"), 100)
    return table, Path(shutil.make_archive(str(folder), "zip", folder))
