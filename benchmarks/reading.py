"""Decoding against plain soundfile, and what the check for speech makes of real clips.

python -m gpuprof.benchmarks.reading speed|verdicts|hum CORPUS...
"""

import argparse
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence
from itertools import chain, islice, product

import numpy as np
import pandas as pd
import soundfile
import torch
from torch import Tensor

import gpuprof
from gpuprof.audio.decode import Source
from gpuprof.audio.pool import DecoderPool
from gpuprof.audio.waveform import Decoded, load
from gpuprof.benchmarks.clips import CLIPS_PER_BATCH, cpu_batches
from gpuprof.benchmarks.timing import rate
from gpuprof.corpus.read import read_recordings, sources
from gpuprof.dsp.synthesis import hum
from gpuprof.hearing.quality import assess
from gpuprof.units import SAMPLE_RATE, Decibels, Hertz

TIMED_FILES = 300
HUM: Decibels = -14.0


def _with_noise(waveform: Tensor, snr: float) -> Tensor:
    noise = torch.randn(len(waveform), generator=torch.Generator().manual_seed(len(waveform)))
    return waveform + noise * waveform.std() * 10 ** (-snr / 20)


CONDITIONS: dict[str, Callable[[Tensor], Tensor]] = {
    "as recorded": lambda waveform: waveform,
    "-40 dB, 16 bits": lambda waveform: (waveform * 327.68).round() / 32768,
    "white noise, 10 dB SNR": lambda waveform: _with_noise(waveform, 10),
    "white noise, 0 dB SNR": lambda waveform: _with_noise(waveform, 0),
}


def _with_hum(waveform: Tensor, mains: Hertz) -> Tensor:
    """A little off pitch."""
    added = torch.from_numpy(hum(len(waveform), 1.004 * mains)).float()
    return waveform + added * waveform.std() * 10 ** (HUM / 20)


def _waveforms(files: list[Source]) -> Iterator[list[Tensor]]:
    remaining = map(load, files)
    while decoded := list(islice(remaining, CLIPS_PER_BATCH)):
        yield [recording.waveform() for recording in decoded]


def report_verdicts(corpus: str, files: list[Source]) -> None:
    counts: dict[tuple[str, bool], Counter[str]] = defaultdict(Counter)
    for waveforms in _waveforms(files):
        for name, speech_only in product(CONDITIONS, (False, True)):
            (batch,) = cpu_batches([*map(CONDITIONS[name], waveforms)])
            result = assess(batch, speech_only=speech_only)
            counts[name, speech_only].update(chain(result.status, *result.flags))
    for (name, speech_only), count in counts.items():
        heard = "for a model" if speech_only else "any sound"
        print(f"{corpus}, {len(files)} clips, {name}, {heard}: {dict(count.most_common())}")


def report_hum(corpus: str, files: list[Source]) -> None:
    """How often the median F0 stays within 5% of the clean clip's."""

    def medians(waveforms: list[Tensor], remove_hum: bool = True) -> np.ndarray:
        frames = gpuprof.tracks(waveforms, sample_rate=SAMPLE_RATE, remove_hum=remove_hum)
        return pd.DataFrame(frames).groupby("id").f0.median().to_numpy()

    clips = [*chain(*_waveforms(files[:: -(-len(files) // TIMED_FILES)]))]
    clean = medians(clips)
    for mains, removed in product((50, 60), (False, True)):
        found = medians([_with_hum(clip, mains) for clip in clips], removed)
        share = np.mean(abs(found / clean - 1) < 0.05)
        print(f"{corpus}, {len(clips)} clips, {mains} Hz, remove_hum={removed}: {share:.1%}")


def report_speed(corpus: str, files: list[Source]) -> None:
    """Times real time, from file to mono samples at the file's own rate."""
    files = files[:TIMED_FILES]
    audio = sum(load(source).duration for source in files)
    with DecoderPool(1) as one, DecoderPool(2) as two:
        ways: dict[str, Callable[[], object]] = {
            "soundfile": lambda: [len(soundfile.read(f.file, dtype="float32")[0]) for f in files],
            "in this process": lambda: [load(source).rate for source in files],
            "pool of one": lambda: [isinstance(result, Decoded) for result in one.map(files)],
            "pool of two": lambda: [isinstance(result, Decoded) for result in two.map(files)],
        }
        for name, run in ways.items():
            print(f"{corpus}, {name}: {rate(run, audio, budget=2)}")


@torch.inference_mode()
def main(arguments: Sequence[str] | None = None) -> None:
    reports = {"speed": report_speed, "verdicts": report_verdicts, "hum": report_hum}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("report", choices=reports)
    parser.add_argument("corpora", nargs="+")
    options = parser.parse_args(arguments)
    for corpus in options.corpora:
        listed = sources(read_recordings(corpus, strict=False))
        reports[options.report](corpus, [source for source in listed if isinstance(source, Source)])


if __name__ == "__main__":
    main()
