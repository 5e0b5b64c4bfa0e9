"""Every job through every interface, on small and large inputs, on all cores.

python -m gpuprof.benchmarks.matrix [JOB...] [--speech CORPUS] [--device NAME] [--scale SHARE]
"""

import argparse
import subprocess
import sys
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import pandas as pd
import soundfile

import gpuprof
from gpuprof.benchmarks import material
from gpuprof.benchmarks.timing import hardware, print_table, rate, seconds
from gpuprof.engine.devices.choice import resolve_device
from gpuprof.units import SAMPLE_RATE, Seconds

FEATURE_SETS = (
    "formants harmonics fstats kalluri egemaps functionals voice phonetics jaid embedding"
)
MODELS = ("classic", "best")
CUTS = ("rows=window", "rows=voice")
JOBS = (*FEATURE_SETS.split(), *MODELS, *CUTS, "audit", "tracks", "train-kalluri", "train-jaid")
ENCODER_JOBS, ENCODER_SCALE = ("embedding", "best"), 0.05
SHORT_CLIPS, SHORT_SECONDS = 2000, 2.5
MIXED_SECONDS = (1, 3, 8, 20, 60, 2, 5, 240)
LONG_SECONDS = 7200
CLIPS_PER_SPEAKER = 10


@dataclass(frozen=True)
class Input:
    path: Path
    seconds: Seconds


def write_inputs(clips: Sequence[np.ndarray], folder: Path, scale: float) -> dict[str, Input]:
    """Cuts of the clips joined end to end, so that their lengths do not depend on the corpus."""
    joined = np.concatenate(clips)

    def cuts(lengths: Sequence[Seconds]) -> list[np.ndarray]:
        sizes = (np.array(lengths) * SAMPLE_RATE).astype(int)
        return np.split(np.resize(joined, sizes.sum()), sizes.cumsum()[:-1])

    short, short_total = cuts([SHORT_SECONDS] * len(clips)), scale * SHORT_CLIPS * SHORT_SECONDS
    wanted = {
        "one clip": ([np.resize(max(clips, key=len), 3 * SAMPLE_RATE)], "wav", 3),
        **{kind: (short, kind, short_total) for kind in material.FORMATS},
        "mixed": (cuts(MIXED_SECONDS), "wav", short_total),
        "long": (cuts([scale * LONG_SECONDS]), "wav", 1),
    }
    inputs = {
        name: Input(folder / name, material.write_files(parts, folder / name, kind, total))
        for name, (parts, kind, total) in wanted.items()
    }
    packed = material.pack(folder / "wav")
    return inputs | {path.suffix: Input(path, inputs["wav"].seconds) for path in packed}


def _labelled(corpus: Path) -> Path:
    """A manifest with arbitrary labels, which cost a fit as much as true ones."""
    files = sorted(corpus.iterdir())
    speakers = np.arange(len(files)) // CLIPS_PER_SPEAKER
    labels = {"gender": np.where(speakers % 2, "f", "m"), "age": 20 + speakers * 7 % 50}
    manifest = corpus.with_suffix(".csv")
    pd.DataFrame({"path": files, "speaker": speakers, **labels}).to_csv(manifest, index=False)
    return manifest


class Interfaces:
    """Each method prepares one call, or returns None where the job has no such interface."""

    def __init__(self, job: str, device: str, scratch: Path) -> None:
        self.job, self.device = job, device
        self.settings: dict[str, Any] = {"device": device, "overwrite": True}
        self.output = scratch / "out.parquet"
        if job in MODELS:
            self.command, self.settings["model"] = "profile", job
        elif job in CUTS:
            self.command = "profile"
            self.settings |= {"model": "classic", "rows": job.removeprefix("rows=")}
        elif job == "audit":
            self.command, self.output, self.settings["model"] = job, scratch / job, "classic"
        elif job.startswith("train-"):
            self.command, self.output = "train", scratch / "model"
            self.settings |= {"system": job.removeprefix("train-"), "cache": False}
        elif job == "tracks":
            self.command = job
        else:
            self.command, self.settings["features"] = "extract", job

    def _corpus(self, path: Path) -> Path:
        return _labelled(path) if self.command == "train" else path

    def api(self, path: Path) -> Callable[[], object]:
        files = list(path.glob("*"))
        if len(files) == 1 and files[0].stat().st_size < 1e6 and self.command != "audit":
            return partial(getattr(gpuprof, self.command), files[0], **self.settings)
        function = getattr(gpuprof, self.command)
        return partial(function, self._corpus(path), self.output, **self.settings)

    def cli(self, path: Path) -> Callable[[], object]:
        options = [f"{key}={value}" for key, value in self.settings.items()]
        words = ["-m", "gpuprof", self.command, self._corpus(path), "-o", self.output, *options]

        def run() -> None:
            done = subprocess.run([sys.executable, *map(str, words)], capture_output=True)
            if done.returncode not in (0, 3):
                raise RuntimeError(done.stderr.decode())

        return run

    def module(self, path: Path) -> Callable[[], object] | None:
        if self.command not in ("extract", "profile") or self.job in CUTS:
            return None
        kind = gpuprof.Features if self.command == "extract" else gpuprof.Profiler
        waveforms = [soundfile.read(file, dtype="float32")[0] for file in sorted(path.iterdir())]
        return partial(kind(self.job, SAMPLE_RATE).to(resolve_device(self.device)), waveforms)

    def transformer(self, path: Path) -> Callable[[], object] | None:
        if self.command != "extract":
            return None
        transformer = gpuprof.FeatureTransformer(self.job, device=self.device)
        return partial(transformer.transform, sorted(path.iterdir()))


def time_job(job: Interfaces, inputs: dict[str, Input]) -> tuple[list[str], list[str]]:
    """Milliseconds for one clip through each interface; then times real time for corpora."""
    interfaces, trains = (job.api, job.module, job.transformer, job.cli), job.command == "train"
    calls = [None if trains else prepare(inputs["one clip"].path) for prepare in interfaces]
    latencies = [f"{1000 / rate(call, 1).median:,.0f}" if call else "" for call in calls]
    cells: list[tuple[Any, str]] = [(job.api, name) for name in inputs if name != "one clip"]
    cells += [(prepare, "wav") for prepare in interfaces[1:]]
    speeds = []
    for prepare, name in cells:
        call = None if trains and name != "wav" else prepare(inputs[name].path)
        speeds.append(f"{inputs[name].seconds / seconds(call):,.0f}" if call else "")
    return latencies, speeds


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("jobs", nargs="*", help=f"any of: {' '.join(JOBS)}; by default all")
    parser.add_argument("--speech", type=Path, help="real speech; by default it is synthetic")
    parser.add_argument("--device", default="auto")
    parser.add_argument("--scale", type=float, default=1.0, help="shrinks or grows the corpora")
    arguments = parser.parse_args()
    if unknown := set(arguments.jobs) - set(JOBS):
        parser.error(f"unknown job {min(unknown)}")
    print(hardware())
    speech, on_cpu = arguments.speech, resolve_device(arguments.device).type == "cpu"
    clips = material.speech_clips(speech, 200 if speech else material.CLIPS)
    small, large, written = [], [], {}
    with TemporaryDirectory(prefix="gpuprof-") as scratch:
        for job in arguments.jobs or JOBS:
            scale = arguments.scale * (ENCODER_SCALE if on_cpu and job in ENCODER_JOBS else 1)
            if scale not in written:
                written[scale] = write_inputs(clips, Path(scratch, str(scale)), scale)
            interfaces = Interfaces(job, arguments.device, Path(scratch))
            latencies, speeds = time_job(interfaces, written[scale])
            print(job, *latencies, *speeds, file=sys.stderr)
            small += [[job, *latencies]] * any(latencies)
            large.append([job, *speeds])
    others = ["Module", "Transformer", "Command"]
    print_table(["One 3 s clip, ms", "API", *others], small)
    inputs = ["WAV", "FLAC", "MP3", "Mixed", "Long", "Parquet", "Zip"]
    print_table(["Times real time", *inputs, *others], large)


if __name__ == "__main__":
    main()
