"""A corpus split over the jobs of an array, each of which writes one file of a folder."""

import hashlib
import re
from pathlib import Path

import numpy as np
import pyarrow as pa

from gpuprof.conf.run import RunSettings, parse_shard
from gpuprof.errors import UsageError
from gpuprof.output.destination import Output
from gpuprof.output.pooling import speaker_numbers

NAME = re.compile(r"shard-(?P<index>\d+)-(?P<run>of-(?P<count>\d+)-[0-9a-f]+\.\w+)")


def select_shard(recordings: pa.Table, settings: RunSettings) -> pa.Table:
    """A run of consecutive rows, or of speakers where they are pooled."""
    if settings.shard is None:
        return recordings
    index, count = parse_shard(settings.shard)
    units = speaker_numbers(recordings) if settings.pool else np.arange(len(recordings))
    return recordings.filter(units.astype(np.int64) * count // (units.max() + 1) == index)


def shard_output(folder: Path, recordings: pa.Table, job: str, settings: RunSettings) -> Output:
    """The shard's file. Its name tells the run, so that two runs never share a folder unseen."""
    assert settings.shard is not None
    index, count = parse_shard(settings.shard)
    if folder.exists() and not folder.is_dir():
        raise UsageError(f"{folder} is a file, and shards are written to a folder of that name")
    digest = hashlib.sha256(job.encode())
    for names in recordings.select(["id"]).to_batches(max_chunksize=1 << 16):
        digest.update("".join(f"{name}\0" for name in names["id"].to_pylist()).encode())
    run = f"of-{count:05}-{digest.hexdigest()[:8]}{folder.suffix.lower()}"
    for other in _shards(folder):
        if other["run"] == run:
            continue
        if not settings.overwrite:
            raise UsageError(
                f"{folder} holds shards of a run with other inputs, settings or shard count: "
                "choose another output, or replace them with overwrite=true"
            )
        (folder / other[0]).unlink(missing_ok=True)
    # Work stays beside the folder, so that whatever reads the folder sees only finished shards.
    stem = Path(f"{folder.resolve()}.{index}-of-{count}")
    return Output(folder / f"shard-{index:05}-{run}", settings.overwrite, stem)


def complete_shards(folder: Path) -> list[Path]:
    """The files of a finished run, in order."""
    shards = _shards(folder)
    if len({shard["run"] for shard in shards}) != 1:
        raise UsageError(f"{folder} holds {'shards of several runs' if shards else 'no shards'}")
    count = int(shards[0]["count"])
    missing = sorted(set(range(count)) - {int(shard["index"]) for shard in shards})
    if missing:
        raise UsageError(f"{folder} lacks shard {', '.join(f'{i}/{count}' for i in missing)}")
    return [folder / shard[0] for shard in shards]


def shard_count(folder: Path) -> int:
    """Of the run that has begun there, or 0."""
    return next((int(shard["count"]) for shard in _shards(folder)), 0)


def _shards(folder: Path) -> list[re.Match[str]]:
    return [match for path in sorted(folder.glob("*")) if (match := NAME.fullmatch(path.name))]
