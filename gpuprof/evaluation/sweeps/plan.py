"""Many experiments from Hydra's sweep syntax, on any of its launchers."""

import dataclasses
import itertools
import logging
import math
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from hydra.core.global_hydra import GlobalHydra
from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.errors import HydraException

from gpuprof import __version__
from gpuprof.conf.load import check_keys, hydra_session, load_config, split_paths
from gpuprof.conf.schema import Config
from gpuprof.corpus.read import read_labelled
from gpuprof.engine.fingerprint import recording_keys
from gpuprof.errors import UsageError, first_line
from gpuprof.evaluation.experiment import plan_study
from gpuprof.evaluation.folder import METRICS, exit_status, read_metrics
from gpuprof.evaluation.protocol import labels_of
from gpuprof.evaluation.sweeps.launch import ERROR_FILE, LOCKS, Point, run_here, run_launched
from gpuprof.evaluation.sweeps.ranking import Entry, write_ranking
from gpuprof.evaluation.sweeps.validation import choose_method
from gpuprof.models.dataset import Dataset
from gpuprof.models.systems.choice import streams_of
from gpuprof.output.destination import make_folder
from gpuprof.source import digest

logger = logging.getLogger(__name__)

MOST_POINTS = 10_000
LONGEST_NAME = 120
READING = ("traits=", "allow_urls=")
# These change how a point runs and not what it finds.
INCIDENTAL = (
    "allow_urls",
    "device",
    "workers",
    "batch_seconds",
    "cache",
    "cache_gigabytes",
    "overwrite",
    "labels",
)


def sweep(inputs: Sequence[str | Path], output: str | Path, overrides: Sequence[str]) -> int:
    """Runs the points that `output` lacks and ranks them all.

    Returns:
        The exit status: 1 if a point failed, 3 if some recordings were not usable.
    """
    output = Path(output).absolute()
    overrides, paths = split_paths(overrides)
    for_hydra = [override for override in overrides if override.lstrip("+~").startswith("hydra")]
    if any("sweeper" in override.partition("=")[0] for override in for_hydra):
        raise UsageError("only Hydra's basic sweeper is supported: list the values, as in a=1,2,3")
    grid = _expand([override for override in overrides if override not in for_hydra])
    reading, *others = {tuple(w for w in words if w.startswith(READING)) for words in grid}
    if others:
        swept = min({*reading} ^ {*others[0]}).partition("=")[0]
        raise UsageError(f"{swept}= cannot be swept: all points are ranked on the same labels")
    labels = labels_of(read_labelled(inputs, dataclasses.replace(load_config(reading), **paths)))
    configs, invalid = _compose(grid, paths, labels)
    points = _plan(configs, labels, output)
    make_folder(output / LOCKS)

    waiting = [point for point in points if point.config.overwrite or not point.is_done()]
    logger.info("%d of the sweep's %d points need to run.", len(waiting), len(points))
    for point in waiting:
        for stale in (ERROR_FILE, METRICS):
            (point.folder / stale).unlink(missing_ok=True)
    if for_hydra:
        run_launched(waiting, labels, for_hydra, output)
    else:
        run_here(waiting, labels)

    entries = [*map(_entry, points), *invalid]
    write_ranking(entries, output, points[0].config.overwrite)
    statuses = {exit_status(entry.metrics) if entry.metrics else 1 for entry in entries}
    return 1 if 1 in statuses else max(statuses)


def _expand(overrides: Sequence[str]) -> list[list[str]]:
    """The overrides of each point, in Hydra's order."""
    try:
        with hydra_session():
            loader = GlobalHydra.instance().config_loader()
            parsed = OverridesParser.create(loader).parse_overrides(list(overrides))
            choices = [*map(_choices, parsed)]
    except HydraException as error:
        raise UsageError(f"cannot read {' '.join(overrides)}: {first_line(error)}") from None
    if not 1 <= math.prod(map(len, choices)) <= MOST_POINTS:
        raise UsageError(f"a sweep takes from 1 to {MOST_POINTS:,} points")
    return [list(point) for point in itertools.product(*choices)]


def _choices(override: Any) -> list[str]:
    key = override.get_key_element()
    if override.is_discrete_sweep():
        values = itertools.islice(override.sweep_string_iterator(), MOST_POINTS + 1)
        return [f"{key}={value}" for value in values]
    if override.is_sweep_override():
        raise UsageError(f"cannot read {override.input_line}: list the values, as in a=1,2,3")
    return [f"{key}={override.get_value_element_as_str()}"]


def _compose(
    grid: list[list[str]], paths: dict[str, Any], labels: Dataset
) -> tuple[dict[str, Config], list[Entry]]:
    """The settings of each point by its name, and the points whose settings are wrong."""
    shared = set(grid[0]).intersection(*grid)
    configs, invalid = {}, []
    for overrides in grid:
        check_keys(overrides)
        name = " ".join(override for override in overrides if override not in shared) or "defaults"
        try:
            config = dataclasses.replace(load_config(overrides), **paths)
            plan_study(labels, config)
            streams_of(config.system)
            configs[name] = config
        except UsageError as error:
            invalid.append(Entry(name, None, None, str(error)))
    if not configs:
        raise UsageError(invalid[0].problem)
    return configs, invalid


def _plan(configs: dict[str, Config], labels: Dataset, output: Path) -> list[Point]:
    """Names each folder for its settings and its data, so that a result is never stale."""
    method = choose_method([config.system for config in configs.values()])
    given = labels.rows.drop(["id", "path"]).to_pydict()
    data = digest(__version__, method, given, recording_keys(labels.rows))
    unswept = [key for key in INCIDENTAL if len({getattr(c, key) for c in configs.values()}) == 1]
    points: dict[str, Point] = {}
    for name, config in configs.items():
        identity = digest(data, {k: v for k, v in vars(config).items() if k not in unswept})[:10]
        plain = re.sub(r"[^\w=,.+-]", "_", name.replace(" ", ","), flags=re.ASCII)[:LONGEST_NAME]
        folder = next(output.glob(f"*-{identity}"), output / f"{plain}-{identity}")
        points.setdefault(identity, Point(name, folder, config, method))
    return list(points.values())


def _entry(point: Point) -> Entry:
    metrics, error = read_metrics(point.folder), point.folder / ERROR_FILE
    if metrics is not None:
        return Entry(point.name, point.folder.name, metrics)
    cause = error.read_text(encoding="utf-8") if error.exists() else "its process died"
    return Entry(point.name, point.folder.name, None, first_line(cause))
