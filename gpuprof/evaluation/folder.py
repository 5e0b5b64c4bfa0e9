"""The folder of an evaluation. `metrics.json` is written last, so it marks a finished one."""

import json
from pathlib import Path

from gpuprof.scoring.metrics import Json

METRICS = "metrics.json"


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
