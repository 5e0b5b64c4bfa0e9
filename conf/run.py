"""Top-level settings of how a corpus is run."""

import re
from dataclasses import dataclass
from typing import Any

from gpuprof.conf.streams import require

LONGEST_BATCH_SECONDS = 36_000
MOST_WORKERS = 1024
ROWS = ("recording", "channel", "window", "voice", "turn")
WINDOW_SECONDS = (0.01, 86_400)


@dataclass
class RunSettings:
    # Where to compute: auto, cpu, cuda, cuda:N, or all for every GPU of the node.
    device: str = "auto"
    # fused, or torch to run Levinson-Durbin and root finding as plain batched torch.
    kernels: str = "fused"
    # Decides the folds and every random choice of training.
    seed: int = 0
    # Cores to use; by default as many as torch does.
    workers: int | None = None
    # Audio in one batch; by default what suits the device.
    batch_seconds: float | None = None
    # Seconds of speech under which a recording is `too_short`; by default the quality check's own.
    min_speech: float | None = None
    # Subtracts mains hum and other steady tones from under a voice.
    remove_hum: bool = True
    # A table of labels by speaker or file.
    labels: str | None = None
    # How that table names recordings: auto, file, speaker, name, top, folder, or folder:N.
    match: str = "auto"
    # Lets a manifest name files outside its own store, such as s3:// URLs in a local one.
    allow_urls: bool = False
    # An RTTM or TextGrid file, or a folder of them, that cuts the recordings.
    segments: str | None = None
    # The TextGrid tier that cuts the recordings.
    tier: str | None = None
    # What one row of the output is: a recording, channel, window, voice or turn.
    rows: str = "recording"
    # With rows=window: seconds in each, by default 3.
    window: float | None = None
    # With rows=window: seconds from one start to the next; by default the window.
    hop: float | None = None
    # The labels to learn besides gender; by default every numeric column that is no bookkeeping.
    # One that holds text is a set of classes.
    traits: list[str] | None = None
    # Columns of the input to carry to the output: a list, or `all`.
    keep: Any = None
    # `speaker` makes `profile` give one row for each speaker.
    pool: str | None = None
    # i/n runs the i-th of n runs of consecutive rows, counting from 0.
    shard: str | None = None
    # local, or ray to run on the Ray cluster that RAY_ADDRESS names.
    engine: str = "local"
    # Computes a finished output again, and keeps no copy of the one it replaces.
    overwrite: bool = False

    def __post_init__(self) -> None:
        require(
            re.fullmatch(r"auto|all|cpu|cuda(:\d+)?", self.device) is not None,
            f"device is {self.device!r}: use auto, cpu, cuda, cuda:N or all",
        )
        require(
            self.kernels in ("fused", "torch"), f"kernels is {self.kernels!r}: use fused or torch"
        )
        require(self.engine in ("local", "ray"), f"engine is {self.engine!r}: use local or ray")
        require(
            re.fullmatch(r"auto|file|speaker|name|top|folder(:[1-4])?", str(self.match))
            is not None,
            f"match is {self.match!r}: use auto, file, speaker, name, top, folder or folder:2 to 4",
        )
        require(
            self.keep is None or all(isinstance(name, str) for name in _listed(self.keep)),
            f"keep is {self.keep!r}: use all, or a list of columns such as [text,accent]",
        )
        require(self.pool in (None, "speaker"), f"pool is {self.pool!r}: use speaker or null")
        require(0 <= self.seed < 2**32, f"seed is {self.seed}: use 0 to {2**32 - 1}")
        require(
            self.workers is None or 1 <= self.workers <= MOST_WORKERS,
            f"workers is {self.workers}: use 1 to {MOST_WORKERS}",
        )
        require(
            self.batch_seconds is None or 0 < self.batch_seconds <= LONGEST_BATCH_SECONDS,
            f"batch_seconds is {self.batch_seconds}: use over 0, up to {LONGEST_BATCH_SECONDS}",
        )
        require(
            self.min_speech is None or self.min_speech >= 0,
            f"min_speech is {self.min_speech}: use 0 or more seconds",
        )
        require(self.rows in ROWS, f"rows is {self.rows!r}: use one of {', '.join(ROWS)}")
        least, most = WINDOW_SECONDS
        for name, seconds in {"window": self.window, "hop": self.hop}.items():
            if seconds is not None:
                require(self.rows == "window", f"{name}= is a setting of rows=window only")
                require(least <= seconds <= most, f"{name} is {seconds}: use {least} to {most} s")
        if self.shard is not None:
            parse_shard(self.shard)

    def require_whole_recordings(self, user: str) -> None:
        require(
            self.rows == "recording",
            f"rows= is a setting of profile, extract and audit, not {user}",
        )


def _listed(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [value]


def parse_shard(shard: str) -> tuple[int, int]:
    """The index and the count of `i/n`."""
    match = re.fullmatch(r"(\d{1,5})/(\d{1,5})", shard)
    index, count = map(int, match.groups()) if match else (0, 0)
    require(index < count, f"shard is {shard!r}: use i/n with i from 0 to n - 1, such as 0/8")
    return index, count
