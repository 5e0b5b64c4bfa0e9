"""Decoding against plain soundfile, and what the check for speech makes of real clips.

python -m gpuprof.benchmarks.reading speed|verdicts CORPUS...
"""

import argparse
from collections import Counter
from collections.abc import Callable, Sequence
from itertools import islice

import soundfile
import torch
from torch import Tensor

from gpuprof.audio.decode import Source
from gpuprof.audio.pool import DecoderPool
from gpuprof.audio.quality import assess
from gpuprof.audio.waveform import Decoded, load
from gpuprof.benchmarks.clips import CLIPS_PER_BATCH, cpu_batches
from gpuprof.benchmarks.timing import rate
from gpuprof.corpus.read import read_recordings, sources

TIMED_FILES = 300


def _with_noise(waveform: Tensor, snr: float) -> Tensor:
    noise = torch.randn(len(waveform), generator=torch.Generator().manual_seed(len(waveform)))
    return waveform + noise * waveform.std() * 10 ** (-snr / 20)


CONDITIONS: dict[str, Callable[[Tensor], Tensor]] = {
    "as recorded": lambda waveform: waveform,
    "-40 dB, 16 bits": lambda waveform: (waveform * 327.68).round() / 32768,
    "white noise, 10 dB SNR": lambda waveform: _with_noise(waveform, 10),
    "white noise, 0 dB SNR": lambda waveform: _with_noise(waveform, 0),
}


def report_verdicts(corpus: str, files: list[Source]) -> None:
    counts: dict[str, Counter[str]] = {name: Counter() for name in CONDITIONS}
    remaining = map(load, files)
    while decoded := list(islice(remaining, CLIPS_PER_BATCH)):
        waveforms = [recording.waveform() for recording in decoded]
        for name, change in CONDITIONS.items():
            (batch,) = cpu_batches([*map(change, waveforms)])
            result = assess(batch)
            counts[name].update([*result.status, *(f for flags in result.flags for f in flags)])
    for name, count in counts.items():
        print(f"{corpus}, {len(files)} clips, {name}: {dict(count.most_common())}")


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
    reports = {"speed": report_speed, "verdicts": report_verdicts}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("report", choices=reports)
    parser.add_argument("corpora", nargs="+")
    options = parser.parse_args(arguments)
    for corpus in options.corpora:
        listed = sources(read_recordings(corpus, strict=False))
        reports[options.report](corpus, [source for source in listed if isinstance(source, Source)])


if __name__ == "__main__":
    main()
