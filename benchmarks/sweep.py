"""What a sweep and both papers' presets cost, each from an empty feature cache.

    python -m gpuprof.benchmarks.sweep [sweep] [order] [kalluri] [jaid] [--corpus CORPUS]

The sweeps run on CORPUS. Without it, and for the presets, the corpus is synthetic and of TIMIT's
size. Needs Linux and idle cores. Prints one line a figure, and exits with 1 if any misses.
"""

import argparse
import os
from collections.abc import Iterator
from functools import cached_property
from pathlib import Path
from tempfile import TemporaryDirectory, mkdtemp

import pyarrow as pa
import soundfile

from gpuprof.benchmarks.scale import GPUPROF, Figure, Usage, measure
from gpuprof.dsp.synthesis import population, utterance
from gpuprof.engine.cache_store import stored_rows
from gpuprof.output.tables import write_table
from gpuprof.units import SAMPLE_RATE

TIMIT_SPEAKERS = {
    ("male", "train"): 326,
    ("male", "test"): 112,
    ("female", "train"): 136,
    ("female", "test"): 56,
}
TAKES = 10
TAKE_SECONDS = 5.4 * 3600 / 6300
SVR_GRID = ("system.svr.C=0.1,0.3,1,3", "system.svr.epsilon=0.1,0.5,1")
ONE_POINT = ("system.svr.C=1", "system.svr.epsilon=0.5")
MOST_MINUTES = {"kalluri": 10, "jaid": 20}
CHECKS = ("sweep", "order", "kalluri", "jaid")


def write_timit_sized(folder: Path) -> Path:
    """6,300 synthetic utterances, 5.4 hours, with TIMIT's split. Returns the manifest."""
    people, rows = population(1000), list[dict[str, object]]()
    for (gender, side), count in TIMIT_SPEAKERS.items():
        chosen = [person for person in people if person.gender == gender][:count]
        people = [person for person in people if person not in chosen]
        for person in chosen:
            labels = {"speaker": f"s{len(rows) // TAKES}", "gender": gender, "split": side}
            for _ in range(TAKES):
                name = f"{len(rows)}.wav"
                speech = utterance(person.voice, TAKE_SECONDS, seed=len(rows))
                soundfile.write(folder / name, speech.samples, SAMPLE_RATE)
                rows.append({"path": name, **labels, "age": person.age, "height": person.height})
    write_table(pa.Table.from_pylist(rows), folder / "synthetic.csv")
    return folder / "synthetic.csv"


class ColdRuns:
    def __init__(self, folder: Path, corpus: Path | None) -> None:
        self.folder, self.corpus = folder, corpus

    @cached_property
    def timit_sized(self) -> Path:
        return write_timit_sized(self.folder)

    def cold(self, corpus: Path | None, *words: str) -> Usage:
        """Runs an experiment with nothing cached but the kernels."""
        scratch = Path(mkdtemp(dir=self.folder))
        os.environ["GPUPROF_CACHE"] = str(scratch / "cache")
        corpus = corpus or self.timit_sized
        return measure(*GPUPROF, "experiment", corpus, "-o", scratch / "out", *words)

    def sweep(self) -> Iterator[Figure]:
        # The first run may compile kernels.
        one = min(self.cold(self.corpus, *ONE_POINT).seconds for _ in range(2))
        once = stored_rows().total()
        twelve = self.cold(self.corpus, "-m", *SVR_GRID).seconds
        yield Figure("one cold point, s", one)
        yield Figure("12 points of SVR settings, s", twelve)
        yield Figure("12 points over one cold point", twelve / one, most=2)
        yield Figure(
            "rows extracted, over those of one point", stored_rows().total() / once, most=1
        )

    def order(self) -> Iterator[Figure]:
        self.cold(self.corpus, *ONE_POINT)
        once = stored_rows()
        self.cold(self.corpus, "-m", *ONE_POINT, "features.harmonics.order=60,70,80")
        for stream, count in sorted(stored_rows().items()):
            most = None if stream == "harmonics" else 1
            yield Figure(f"3 harmonic orders: extractions of {stream}", count / once[stream], most)

    def preset(self, paper: str) -> Iterator[Figure]:
        usage = self.cold(None, f"experiment={paper}")
        yield Figure(
            f"experiment={paper} at TIMIT's size, minutes",
            usage.seconds / 60,
            most=MOST_MINUTES[paper],
        )
        yield Figure(f"experiment={paper} at TIMIT's size, GB", usage.gigabytes)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("checks", nargs="*", help=f"any of {', '.join(CHECKS)}; by default all")
    parser.add_argument("--corpus", type=Path)
    arguments = parser.parse_args()
    if unknown := set(arguments.checks) - set(CHECKS):
        parser.error(f"unknown check {min(unknown)}")
    figures = []
    with TemporaryDirectory(prefix="gpuprof-sweep-") as folder:
        bench = ColdRuns(Path(folder), arguments.corpus)
        sweeps = {"sweep": bench.sweep(), "order": bench.order()}
        for check in arguments.checks or CHECKS:
            for figure in sweeps.get(check) or bench.preset(check):
                print(figure, flush=True)
                figures.append(figure)
    return int(not all(figure.met for figure in figures))


if __name__ == "__main__":
    raise SystemExit(main())
