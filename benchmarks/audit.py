"""How right and how fast `audit` is, on a corpus with speakers.

    python -m gpuprof.benchmarks.audit snr|levels|copies|labels|speed|forms|million CORPUS

`labels` needs a corpus that the model was not trained on.
"""

import argparse
import io
import resource
import shutil
import time
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import torch
from scipy.signal import resample_poly

from gpuprof import api
from gpuprof.audio.augment import add_noise, round_faint, telephone
from gpuprof.audio.decode import Source
from gpuprof.audio.waveform import load
from gpuprof.auditing import measuring, running
from gpuprof.auditing.copies import originals
from gpuprof.auditing.signatures import signatures
from gpuprof.auditing.snr import snr
from gpuprof.benchmarks import material
from gpuprof.benchmarks.clips import clips_of, cpu_batches
from gpuprof.benchmarks.timing import print_table, seconds
from gpuprof.conf.load import configure
from gpuprof.corpus.columns import recordings
from gpuprof.corpus.read import read_recordings
from gpuprof.engine.loading import open_model
from gpuprof.units import SAMPLE_RATE

CLIPS, MOST_CLIPS, TURNS = 160, 1000, 3
RATIOS = (0, 10, 20, 30)
CODECS = {
    "MP3, 64 kbit/s": ("mp3", "libmp3lame", 44_100, 64_000),
    "MP3, 16 kbit/s": ("mp3", "libmp3lame", 16_000, 16_000),
    "AAC, 24 kbit/s": ("adts", "aac", 16_000, 24_000),
    "Opus, 24 kbit/s": ("ogg", "libopus", 48_000, 24_000),
    "Opus, 12 kbit/s": ("ogg", "libopus", 48_000, 12_000),
}

type Rows = Iterator[Sequence[object]]


def _clips(corpus: Path, most: int = CLIPS) -> list[np.ndarray]:
    return [clip.numpy() for clip in clips_of(corpus, most)]


def _batches(clips: Sequence[np.ndarray]) -> Iterator[Any]:
    return cpu_batches([torch.as_tensor(clip, dtype=torch.float32) for clip in clips])


def snr_errors(corpus: Path, model: str, scratch: Path) -> Rows:
    """The median error and the share within 3 dB. Noise is set against the whole clip's power."""
    clips, random = _clips(corpus), np.random.default_rng(0)

    def babble(clip: np.ndarray, ratio: float) -> np.ndarray:
        voices = (clips[n] / clips[n].std() for n in random.choice(len(clips), 8))
        noise = sum(np.resize(np.roll(v, random.integers(len(v))), len(clip)) for v in voices)
        return clip + noise * clip.std() / np.std(noise) * 10 ** (-ratio / 20)

    kinds: dict[str, Callable[[np.ndarray, float], np.ndarray]] = {
        "white": lambda clip, ratio: add_noise(clip, random, ratio),
        "pink": lambda clip, ratio: add_noise(clip, random, ratio, 1),
        "babble": babble,
    }
    yield "noise", *(f"{ratio} dB" for ratio in RATIOS)
    for name, add in kinds.items():
        noisy = ([add(clip, ratio) for clip in clips] for ratio in RATIOS)
        found = np.array([torch.cat([*map(snr, _batches(own))]).numpy() for own in noisy])
        errors = found - np.array(RATIOS)[:, None]
        yield name, *(f"{np.median(e):+.1f}, {np.mean(np.abs(e) <= 3):.0%}" for e in errors)


def levels(corpus: Path, model: str, scratch: Path) -> Rows:
    import pyloudnorm
    import soundfile

    differences, widths = [], []
    for path in read_recordings([corpus], strict=False)["path"].to_pylist()[:MOST_CLIPS]:
        samples, rate = soundfile.read(path)
        ours = load(Source(path, metered=True)).notes.levels.loudness  # type: ignore[union-attr]
        differences.append(abs(ours - pyloudnorm.Meter(rate).integrated_loudness(samples)))
        copy = resample_poly(resample_poly(samples, SAMPLE_RATE, rate), 3, 1)
        soundfile.write(file := io.BytesIO(), copy, 48_000, format="WAV")
        stored = load(Source("", metered=True), content=file.getvalue())
        widths.append(stored.notes.levels.bandwidth)  # type: ignore[union-attr]
    yield "clips", "LU from pyloudnorm, median", "most", "16 kHz at 48 kHz reads under 9 kHz"
    middle, most = (f"{value:.2f}" for value in np.percentile(differences, [50, 100]))
    yield len(widths), middle, most, f"{np.mean(np.array(widths) < 9000):.1%}"


def _recoded(clip: np.ndarray, container: str, codec: str, rate: int, bits: int) -> np.ndarray:
    import av

    samples = resample_poly(clip / np.abs(clip).max() / 2, rate, SAMPLE_RATE).astype(np.float32)
    with av.open(file := io.BytesIO(), "w", container) as output:
        stream: Any = output.add_stream(codec, rate, {"b": str(bits)}, layout="mono")
        frame = av.AudioFrame.from_ndarray(samples[None], "flt", "mono")
        frame.sample_rate = rate
        output.mux([*stream.encode(frame), *stream.encode(None)])
    return load(Source(""), content=file.getvalue()).waveform().numpy()


def copies(corpus: Path, model: str, scratch: Path) -> Rows:
    clips, random = _clips(corpus, MOST_CLIPS), np.random.default_rng(0)
    kinds: dict[str, Callable[[np.ndarray], np.ndarray]] = {
        name: lambda clip, how=how: _recoded(clip, *how)  # type: ignore[misc]
        for name, how in CODECS.items()
    }
    kinds["telephone"] = lambda clip: telephone(clip, random)
    kinds["40 dB fainter, 16 bits"] = lambda clip: round_faint(clip, -40)
    kinds["0.1 s cut off each end"] = lambda clip: clip[1600:-1600]
    known, count = [*map(signatures, _batches(clips))], len(clips)
    yield "copy", "found", f"false pairs among {count} clips and their copies"
    for name, change in kinds.items():
        copied = np.arange(0, count, -(-count // CLIPS))
        parts = [*known, *map(signatures, _batches([change(clips[row]) for row in copied]))]
        first = originals(*(torch.cat(own).numpy() for own in zip(*parts, strict=True)))
        false = (first != np.arange(len(first))) & (first != np.append(np.arange(count), copied))
        yield name, f"{np.mean(first[count:] == copied):.1%}", false.sum()


def labels(corpus: Path, model: str, scratch: Path) -> Rows:
    """Suspects as labelled, with every gender flipped, and with a stranger for each speaker."""
    rows = read_recordings([corpus]).select(["path", "speaker", "gender", "age"]).to_pandas()
    flipped = rows.assign(gender=rows.gender.map({"female": "male", "male": "female"}))
    moved = rows.drop_duplicates("speaker").sort_values("gender")
    others = moved.groupby("gender").speaker.transform(lambda names: np.roll(names, 1))
    yield "labels", "rows", "suspect gender", "age", "speaker"
    for name, table, counted in (
        ("as given", rows, rows.index),
        ("as given, no speakers", rows.drop(columns="speaker"), rows.index),
        ("flipped", flipped, rows.index),
        ("flipped, no speakers", flipped.drop(columns="speaker"), rows.index),
        (
            "another speaker of that gender",
            rows.assign(speaker=others.combine_first(rows.speaker)),
            moved.index,
        ),
    ):
        api.audit(table, scratch, model=model, overwrite=True)
        said = pd.read_parquet(scratch / running.TABLE).suspect[counted].str
        yield (
            name,
            len(counted),
            *(f"{said.contains(n).mean():.1%}" for n in ("gender", "age", "speaker")),
        )


def _fastest(calls: dict[str, Callable[[], object]]) -> Rows:
    """They take turns, so that a machine's drift falls on all alike."""
    times = np.array([[seconds(call) for call in calls.values()] for _ in range(TURNS)]).min(0)
    yield "what", "seconds", "against the first"
    for name, took in zip(calls, times, strict=True):
        yield name, f"{took:.2f}", f"{took / times[0]:.2f}"


def speed(corpus: Path, model: str, scratch: Path) -> Rows:
    options: dict[str, Any] = {"model": model, "overwrite": True}
    return _fastest(
        {
            "profile": lambda: api.profile(corpus, scratch / "profiles.parquet", **options),
            "audit": lambda: api.audit(corpus, scratch / "audit", **options),
        }
    )


def forms(corpus: Path, model: str, scratch: Path) -> Rows:
    """With `features=formants`, which is quick enough for reading to show."""
    import lhotse

    (scratch / "files").mkdir()
    listed = read_recordings([corpus], strict=False)["path"].to_pylist()
    files = [
        Path(shutil.copy(p, scratch / "files" / f"{n}{Path(p).suffix}"))
        for n, p in enumerate(listed)
    ]
    material.pack(scratch / "files")
    cuts = lhotse.CutSet.from_cuts(lhotse.Recording.from_file(file).to_cut() for file in files)
    cuts.to_file(scratch / "cuts.jsonl.gz")
    return _fastest(
        {
            name: lambda name=name: api.extract(scratch / name, features="formants")  # type: ignore[misc]
            for name in ("files", "files.parquet", "files.zip", "cuts.jsonl.gz")
        }
    )


def million(corpus: Path, model: str, scratch: Path) -> Rows:
    """The corpus's measurements over and over, with four rows to a speaker and a tenth copies."""
    count, random, config = 1_000_000, np.random.default_rng(0), configure([])
    api.audit(corpus, scratch, model=model)
    path, names = scratch / running.WORK / running.WHOLE, pa.array(np.arange(count)).cast("str")
    real, labelled = pq.read_table(path), read_recordings([corpus], strict=False)
    rows = np.arange(count) % len(real)
    with pq.ParquetWriter(path, real.schema) as writer:
        for start in range(0, count, count // 20):
            part = real.take(rows[start : start + count // 20])
            bits = measuring.unpacked(part[measuring.BITS], np.uint8, 64)
            bits[len(bits) // 10 :] = random.integers(0, 256, bits[len(bits) // 10 :].shape)
            own = {
                "id": names[start : start + len(part)],
                measuring.BITS: pa.array(map(bytes, bits), "large_binary"),
            }
            writer.write_table(pa.table({n: own.get(n, part[n]) for n in part.column_names}))
    given = {name: labelled[name].take(rows) for name in ("path", "gender", "age")}
    made = {"speaker": names.take(np.arange(count) // 4), "language": names.take(rows % 80)}
    table, opened = recordings({"id": names} | given | made), open_model(model, config)
    started = time.perf_counter()
    running.conclude([path], table, opened, config, scratch, "a million rows")
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20
    yield "seconds", "peak GiB", "page, kB"
    yield (
        f"{time.perf_counter() - started:.1f}",
        f"{peak:.2f}",
        (scratch / running.REPORT).stat().st_size // 1000,
    )


def main(arguments: Sequence[str] | None = None) -> None:
    checks = {"snr": snr_errors} | {
        check.__name__: check for check in (levels, copies, labels, speed, forms, million)
    }
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("check", choices=checks)
    parser.add_argument("corpus", type=Path)
    parser.add_argument("--model", default="classic")
    options = parser.parse_args(arguments)
    with TemporaryDirectory(prefix="gpuprof-") as scratch:
        rows = checks[options.check](options.corpus, options.model, Path(scratch))
        print_table([*map(str, next(rows))], [*rows])


if __name__ == "__main__":
    main()
