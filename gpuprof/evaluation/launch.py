"""Runs a sweep's points, in this process or through one of Hydra's launchers."""

import dataclasses
import itertools
import logging
import socket
import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import pyarrow as pa
import torch
from filelock import FileLock, Timeout
from hydra._internal.callbacks import Callbacks
from hydra.core.global_hydra import GlobalHydra
from hydra.core.hydra_config import HydraConfig
from hydra.core.plugins import Plugins
from hydra.errors import HydraException
from hydra.types import HydraContext, RunMode

from gpuprof.conf.load import CONFIG_NAME, hydra_session
from gpuprof.conf.schema import Config
from gpuprof.dsp.device import CPU
from gpuprof.engine.devices.choice import resolve_device
from gpuprof.errors import GpuprofError, UsageError, first_line
from gpuprof.evaluation.experiment import run_experiment
from gpuprof.evaluation.outputs import make_folder, read_metrics
from gpuprof.evaluation.trial import side_by_side
from gpuprof.evaluation.validation import Method
from gpuprof.kernels.cards import usable_gpu
from gpuprof.models.systems import streams_of

logger = logging.getLogger(__name__)

ERROR_FILE = "error.txt"
LOCKS = ".locks"
SUBMITIT_LOGS = ".submitit/%j"
# Left to itself, Hydra logs to stdout and makes folders of its own.
QUIET_HYDRA = (
    "hydra.sweep.dir=.",
    "hydra.sweep.subdir=.",
    "hydra.output_subdir=null",
    "hydra/hydra_logging=none",
    "hydra/job_logging=none",
)


@dataclass
class Point:
    """Attributes:
    name: the overrides that differ between points.
    """

    name: str
    folder: Path
    config: Config
    validate: Method

    def is_done(self) -> bool:
        return read_metrics(self.folder) is not None


def run_here(points: list[Point], recordings: pa.Table) -> None:
    """A point with new features has every core. Those that only fit then take a core each."""
    extracting, fitting = _by_work(points)
    for point in extracting:
        _run_point(point, recordings)
    if fitting:
        run = partial(_run_point, recordings=recordings)
        side_by_side(run, fitting, len(recordings), fitting[0].config)


def run_launched(
    points: list[Point], recordings: pa.Table, for_hydra: list[str], output: Path
) -> None:
    extracting, fitting = _by_work(points)
    on_this_cpu = "hydra/launcher=joblib" in for_hydra and not usable_gpu()
    if on_this_cpu and len(extracting) == 1 and len(fitting) > 1:
        # All jobs would wait for the one that extracts, and it has only its share of the cores.
        _run_point(extracting[0], recordings)
        points = fitting
    if points and not _launch(points, recordings, for_hydra, output):
        # A process that dies takes joblib's other jobs with it. Alone, it harms only itself.
        for point in points:
            if not point.is_done() and not (point.folder / ERROR_FILE).exists():
                _launch([point], recordings, for_hydra, output)


def _by_work(points: list[Point]) -> tuple[list[Point], list[Point]]:
    """The points that are the first to need their features, and the others."""
    seen, extracting, fitting = set(), list[Point](), list[Point]()
    for point in points:
        config, system = point.config, point.config.system
        streams = (config.features, streams_of(system), system.augment, config.analyses)
        features = repr((streams, config.seed, config.folds))
        (fitting if features in seen and config.cache else extracting).append(point)
        seen.add(features)
    return extracting, fitting


def _launch(points: list[Point], recordings: pa.Table, for_hydra: list[str], output: Path) -> bool:
    """Hands the points to the launcher that `for_hydra` names. False if a job died."""

    def task(_: object) -> None:
        point = points[HydraConfig.get().job.num]
        with _own_share(point.config, output / LOCKS) as config:
            _run_point(dataclasses.replace(point, config=config), recordings)

    with hydra_session():
        loader = GlobalHydra.instance().config_loader()
        try:
            master = loader.load_configuration(
                CONFIG_NAME, [*QUIET_HYDRA, *for_hydra], RunMode.MULTIRUN
            )
            launcher = Plugins.instance().instantiate_launcher(
                HydraContext(loader, Callbacks(master)), task, master
            )
        except HydraException as error:
            hint = " Slurm needs gpuprof[slurm]." if "submitit" in str(error) else ""
            raise UsageError(f"{' '.join(for_hydra)}: {first_line(error)}.{hint}") from None
        # Not through Hydra, which would read a path as an expression.
        parameters = getattr(launcher, "params", {})
        if parameters.get("submitit_folder") == f"./{SUBMITIT_LOGS}":
            parameters["submitit_folder"] = str(output / SUBMITIT_LOGS)
        try:
            launcher.launch([[] for _ in points], initial_job_idx=0)
        except Exception as error:
            logger.warning("The launcher stopped: %s", first_line(error))
            return False
    return True


@contextmanager
def _own_share(config: Config, locks: Path) -> Iterator[Config]:
    """Gives a job the first seat free on this node; seats go round the GPUs."""
    any_gpu = config.device in ("auto", "cuda", "all") and resolve_device("auto") != CPU
    gpus = torch.cuda.device_count() if any_gpu else 0
    for seat in itertools.count():
        try:
            held = FileLock(locks / f"{socket.gethostname()}-{seat}").acquire(blocking=False)
        except Timeout:
            continue
        with held:
            yield dataclasses.replace(config, device=f"cuda:{seat % gpus}") if gpus else config
        return


def _run_point(point: Point, recordings: pa.Table) -> None:
    """Never raises: a failure is left in the point's folder."""
    with FileLock(point.folder.parent / LOCKS / point.folder.name):
        if point.is_done():  # By a job that outlived its launcher.
            return
        logger.info("Running %s", point.name)
        try:
            run_experiment(recordings, point.folder, point.config, point.validate)
        except Exception as error:
            known = isinstance(error, GpuprofError)
            cause = f"{error}\n" if known else f"{error!r}\n\n{traceback.format_exc()}"
            make_folder(point.folder)
            (point.folder / ERROR_FILE).write_text(cause, encoding="utf-8")
