"""The command line on whole corpora: kills, a million rows, two hours, more cores, start-up.

    python -m gpuprof.benchmarks.scale [CHECK...] [--speech FOLDER] [--features kalluri]

Needs Linux and idle cores. Prints one line a figure, and exits with 1 if any misses its target.
"""

import argparse
import os
import random
import signal
import statistics
import subprocess
import sys
import time
import timeit
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import soundfile

import gpuprof
from gpuprof.benchmarks.material import speech_clips
from gpuprof.engine.parts import NAME
from gpuprof.units import SAMPLE_RATE, Seconds

GPUPROF = (sys.executable, "-m", "gpuprof")
CLIPS = 100
CLIP_SECONDS = 3
LONG_SECONDS = 7200
KILLS = 20
POLL_SECONDS = 0.05


@dataclass(frozen=True)
class Figure:
    name: str
    value: float
    most: float | None = None
    least: float | None = None

    @property
    def met(self) -> bool:
        above = self.most is not None and self.value > self.most
        return not above and (self.least is None or self.value >= self.least)

    def __str__(self) -> str:
        bounds = {"at most": self.most, "at least": self.least}
        target = "".join(f"  ({words} {b:g})" for words, b in bounds.items() if b is not None)
        return f"{self.name:<62}{self.value:>9.3g}{target}{'' if self.met else '  MISSED'}"


@dataclass(frozen=True)
class Usage:
    seconds: Seconds
    gigabytes: float
    killed: bool


def measure(*command: object, kill_when: Callable[[Seconds], bool] = lambda _: False) -> Usage:
    """Runs a command. Memory is the sum of the peaks of it and its decoders."""
    started, peaks, killed = time.perf_counter(), dict[str, int](), False
    quiet = subprocess.DEVNULL
    with subprocess.Popen(list(map(str, command)), stdout=quiet, stderr=subprocess.PIPE) as process:
        while process.returncode is None:
            peaks |= _peak_kilobytes(str(process.pid))
            if killed := kill_when(time.perf_counter() - started):
                process.send_signal(signal.SIGKILL)
            with suppress(subprocess.TimeoutExpired):
                process.wait(None if killed else POLL_SECONDS)
        seconds = time.perf_counter() - started
        if not killed and process.returncode not in (0, 3):
            raise RuntimeError(process.communicate()[1].decode())
    return Usage(seconds, sum(peaks.values()) * 1024 / 1e9, killed)


def _peak_kilobytes(pid: str) -> dict[str, int]:
    peaks = {}
    with suppress(OSError, IndexError):  # It has just ended.
        peaks[pid] = int(Path(f"/proc/{pid}/status").read_text().split("VmHWM:")[1].split()[0])
        for children in Path(f"/proc/{pid}/task").glob("*/children"):
            for child in children.read_text().split():
                peaks |= _peak_kilobytes(child)
    return peaks


def finished_rows(output: Path) -> int:
    """Recordings in the committed parts of an unfinished run."""
    names = (NAME.fullmatch(path.name) for path in Path(f"{output}.parts").glob("*"))
    return sum(int(name["stop"]) - int(name["start"]) for name in names if name)


def rows_that_differ(first: pa.Table, second: pa.Table) -> int:
    """Rows whose text, nulls or values differ by more than rounding."""
    if len(first) != len(second) or first.schema != second.schema:
        return max(len(first), len(second))
    same = np.ones(len(first), bool)
    for one, other in zip(first.columns, second.columns, strict=True):
        if pa.types.is_string(one.type) or pa.types.is_boolean(one.type):
            same &= one.to_numpy() == other.to_numpy()
        elif pa.types.is_list(one.type):
            same &= [
                a is b if a is None or b is None else np.allclose(a, b, 1e-3, 1e-3, True)
                for a, b in zip(one.to_numpy(), other.to_numpy(), strict=True)
            ]
        else:
            same &= np.isclose(one.to_numpy(), other.to_numpy(), 1e-3, 1e-3, True)
    return int((~same).sum())


class Bench:
    """Corpora of any size, made of links to a hundred clips."""

    def __init__(self, folder: Path, speech: Path | None, features: str) -> None:
        self.folder, self.features = folder, features
        self.clips = [np.resize(c, CLIP_SECONDS * SAMPLE_RATE) for c in speech_clips(speech, CLIPS)]
        (folder / "clips").mkdir()
        for number, clip in enumerate(self.clips):
            soundfile.write(folder / f"clips/{number}.wav", clip, SAMPLE_RATE, "PCM_16")
        self.output = folder / "out.parquet"
        self.extract(self.manifest(2))  # Compiles the kernels.
        self.start_up = self.extract(self.manifest(2)).seconds

    def manifest(self, rows: int) -> Path:
        count = len(self.clips)
        for copy in range(-(-rows // count)):
            with suppress(FileExistsError):
                (self.folder / f"copy{copy}").symlink_to("clips")
        path = self.folder / f"{rows}.csv"
        lines = (f"copy{row // count}/{row % count}.wav,s{row // 20}\n" for row in range(rows))
        path.write_text("path,speaker\n" + "".join(lines))
        return path

    def command(self, corpus: Path, output: Path, *settings: str) -> tuple[object, ...]:
        return *GPUPROF, "extract", corpus, "-o", output, f"features={self.features}", *settings

    def extract(self, corpus: Path, *settings: str) -> Usage:
        self.output.unlink(missing_ok=True)
        return measure(*self.command(corpus, self.output, *settings))

    def work(self, corpus: Path, *settings: str) -> Seconds:
        return self.extract(corpus, *settings).seconds - self.start_up

    def kills(self) -> Iterator[Figure]:
        """Work redone is a run's time, less start-up and the unbroken time of what it saved."""
        rows = int(1000 * 2.2 * KILLS / self.work(self.manifest(1000)))
        corpus, broken = self.manifest(rows), self.folder / "broken.parquet"
        per_row = self.work(corpus) / rows
        draw, redone = random.Random(0), []
        for _ in range(KILLS):
            before, moment = finished_rows(broken), self.start_up + draw.uniform(-0.5, 4)
            usage = measure(*self.command(corpus, broken), kill_when=moment.__le__)
            if usage.killed:
                saved = (finished_rows(broken) - before) * per_row
                redone.append(usage.seconds - self.start_up - saved)
        measure(*self.command(corpus, broken))
        different = rows_that_differ(pq.read_table(broken), pq.read_table(self.output))
        yield Figure("kills", len(redone), least=KILLS)
        yield Figure(f"rows lost, doubled or different, of {rows:,}", different, most=0)
        yield Figure("most work redone after a kill, s", max(redone), most=3)

    def million(self) -> Iterator[Figure]:
        output = self.folder / "million.parquet"
        command = self.command(self.manifest(1_000_000), output)
        usage = measure(*command, kill_when=lambda _: finished_rows(output) > 0)
        yield Figure("a million rows: first part on disk, s", usage.seconds, most=10)
        yield Figure("a million rows: memory, GB", usage.gigabytes, most=2)

    def flat(self) -> Iterator[Figure]:
        few, many = (self.extract(self.manifest(rows)) for rows in (10_000, 100_000))
        ratio = (many.seconds - self.start_up) / (few.seconds - self.start_up) / 10
        yield Figure("10,000 files: memory, GB", few.gigabytes, most=2)
        yield Figure("100,000 files: memory, GB", many.gigabytes, most=2)
        yield Figure("memory, 100,000 files over 10,000", many.gigabytes / few.gigabytes, most=1.2)
        yield Figure("time per file, 100,000 files over 10,000", ratio, most=1.2)

    def long(self) -> Iterator[Figure]:
        rows, path = LONG_SECONDS // CLIP_SECONDS, self.folder / "long.wav"
        with soundfile.SoundFile(path, "w", SAMPLE_RATE, 1, "PCM_16") as file:
            for row in range(rows):
                file.write(self.clips[row % len(self.clips)])
        usage, short = self.extract(path), self.work(self.manifest(rows))
        ratio = (usage.seconds - self.start_up) / short
        yield Figure("two hours in one file: memory, GB", usage.gigabytes, most=2.5)
        yield Figure("two hours: time in one file over time in short ones", ratio, most=1.2)

    def cores(self) -> Iterator[Figure]:
        """Decoders share the cores that the run is held to."""
        corpus, allowed, seconds = self.manifest(3000), sorted(os.sched_getaffinity(0)), []
        try:
            for count in (1, 2):
                os.sched_setaffinity(0, allowed[:count])
                start_up = self.extract(self.manifest(2), f"workers={count}").seconds
                seconds.append(self.extract(corpus, f"workers={count}").seconds - start_up)
        finally:
            os.sched_setaffinity(0, allowed)
        yield Figure("one core, times real time", 3000 * CLIP_SECONDS / seconds[0])
        yield Figure("two cores over one", seconds[0] / seconds[1], least=1.7)

    def start(self) -> Iterator[Figure]:
        def median(*command: object) -> Seconds:
            words = list(map(str, command))
            return _median_seconds(lambda: subprocess.run(words, capture_output=True, check=True))

        clip = self.folder / "clips/0.wav"
        lone = median(*GPUPROF, "profile", clip, "--model", "classic")
        beyond = lone - median(sys.executable, "-c", "import torch")
        warm = _median_seconds(lambda: gpuprof.profile(clip, model="classic"), 21)
        yield Figure("--help, s", median(*GPUPROF, "--help"), most=0.3)
        yield Figure("profile of one clip beyond `import torch`, s", beyond, most=1.5)
        yield Figure("gpuprof.profile of one clip, warm, ms", 1000 * warm, most=50)


def _median_seconds(call: Callable[[], object], runs: int = 5) -> Seconds:
    call()
    return statistics.median(timeit.repeat(call, number=1, repeat=runs))


def main() -> int:
    checks = ("start", "cores", "long", "million", "kills", "flat")
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("checks", nargs="*", help=f"any of {', '.join(checks)}; by default all")
    parser.add_argument("--speech", type=Path, help="real speech; by default it is synthetic")
    parser.add_argument("--features", default="kalluri")
    arguments = parser.parse_args()
    if unknown := set(arguments.checks) - set(checks):
        parser.error(f"unknown check {min(unknown)}")
    met = True
    with TemporaryDirectory(prefix="gpuprof-scale-") as folder:
        bench = Bench(Path(folder), arguments.speech, arguments.features)
        for check in arguments.checks or checks:
            for figure in getattr(bench, check)():
                print(figure, flush=True)
                met &= figure.met
    return int(not met)


if __name__ == "__main__":
    raise SystemExit(main())
