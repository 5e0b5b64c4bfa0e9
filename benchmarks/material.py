"""Speech to time: synthetic or from a corpus, in memory or written as files."""

from collections.abc import Sequence
from itertools import cycle
from pathlib import Path

import numpy as np
import soundfile

from gpuprof.conf.run import RunSettings
from gpuprof.corpus.read import read_recordings
from gpuprof.dsp.synthesis import population, utterance
from gpuprof.engine.analysis import Analysis
from gpuprof.engine.run import Run
from gpuprof.errors import UsageError
from gpuprof.units import SAMPLE_RATE, Seconds

LONGEST_CLIP: Seconds = 10.0
CLIPS = 48
FORMATS = {"wav": SAMPLE_RATE, "flac": SAMPLE_RATE, "mp3": 48_000}


def duration(clips: Sequence[np.ndarray]) -> Seconds:
    return sum(map(len, clips)) / SAMPLE_RATE


def synthetic_clips(count: int = CLIPS) -> list[np.ndarray]:
    people = enumerate(population(count))
    return [utterance(person.voice, 2 + n % 4, n, snr=35).samples for n, person in people]


def corpus_clips(corpus: Path, count: int = CLIPS) -> list[np.ndarray]:
    """Usable recordings spread evenly over the corpus; of a long one, its loudest stretch."""
    recordings = read_recordings([corpus], strict=False)
    rows = np.unique(np.linspace(0, len(recordings) - 1, count).astype(int))
    longest, clips = int(LONGEST_CLIP * SAMPLE_RATE), []
    settings = RunSettings(device="cpu")
    for batch in Run(Analysis(None, settings), recordings.take(rows), settings).batches():
        for start, length in zip(batch.host_starts, batch.lengths, strict=True):
            stretches = batch.samples[start : start + length].split(longest)
            clips.append(max(stretches, key=lambda part: part.norm().item()).numpy().copy())
    if not clips:
        raise UsageError(f"{corpus} has no usable speech to time")
    return clips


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
