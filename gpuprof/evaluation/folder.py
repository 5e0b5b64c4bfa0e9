"""The folder of an evaluation. `metrics.json` is written last, so it marks a finished one."""

import io
import json
import os
from pathlib import Path

import pyarrow as pa

from gpuprof.errors import UsageError
from gpuprof.files import atomic, keep_earlier
from gpuprof.output.tables import beyond_ascii, write_tables
from gpuprof.scoring.metrics import Json

METRICS = "metrics.json"


def make_folder(folder: Path) -> None:
    """Called before the work, so that a wrong `-o` costs none of it."""
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise UsageError(f"cannot make the folder {folder}: {error.strerror}") from None
    if not os.access(folder, os.W_OK | os.X_OK):
        raise UsageError(f"cannot write into {folder}")


def publish(path: Path, content: str | pa.Table, overwrite: bool) -> None:
    """Writes text or a CSV. A different file of that name is kept, unless `overwrite`."""
    if isinstance(content, str):
        data = content.encode(errors="backslashreplace")
    else:
        buffer = io.BytesIO()
        write_tables([content], buffer, ".csv", beyond_ascii(content))
        data = buffer.getvalue()
    if not overwrite and path.exists() and (path.is_dir() or path.read_bytes() != data):
        keep_earlier(path)
    with atomic(path) as file:
        file.write(data)


def read_metrics(folder: Path) -> Json | None:
    """None unless the folder holds a finished evaluation."""
    try:
        metrics = json.loads((folder / METRICS).read_bytes())
    except (OSError, ValueError):
        return None
    whole = isinstance(metrics, dict) and "format" in metrics and (folder / "report.html").exists()
    return metrics if whole else None


def exit_status(metrics: Json) -> int:
    return 3 if metrics["unusable"] else 0
