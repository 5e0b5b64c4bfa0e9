"""Runs a sweep's points, in this process or through one of Hydra's launchers."""

import dataclasses
import itertools
import logging
import socket
import traceback
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import torch
from filelock import FileLock, Timeout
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
from gpuprof.evaluation.cross_validation import Study
from gpuprof.evaluation.experiment import plan_study
from gpuprof.evaluation.folder import read_metrics
from gpuprof.evaluation.results import write_results
from gpuprof.evaluation.sweeps.validation import Method, summarise_validation, validate
from gpuprof.evaluation.trial import side_by_side
from gpuprof.kernels.cards import usable_gpu
from gpuprof.messages import about, messages_on_stderr
from gpuprof.models.dataset import Dataset
from gpuprof.models.systems.choice import streams_of
from gpuprof.output.destination import make_folder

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
    method: Method

    def is_done(self) -> bool:
        return read_metrics(self.folder) is not None


def run_here(points: list[Point], labels: Dataset) -> None:
    """The first point to need some features has every core. The others then take a core each."""
    for first, *others in _by_features(points):
        study = dataclasses.replace(plan_study(labels, first.config), reused=bool(others))
        _run_point(first, study)
        side_by_side(partial(_run_point, study=study), others, len(labels), first.config)


def run_launched(points: list[Point], labels: Dataset, for_hydra: list[str], output: Path) -> None:
    on_this_cpu = "hydra/launcher=joblib" in for_hydra and not usable_gpu()
    if (
        on_this_cpu
        and len(points) > 2
        and len(_by_features(points)) == 1
        and points[0].config.cache
    ):
        # All jobs would wait for the one that extracts, and it has only its share of the cores.
        run_here(points[:1], labels)
        points = points[1:]
    if points and not _launch(points, labels, for_hydra, output):
        # A process that dies takes joblib's other jobs with it. Alone, it harms only itself.
        for point in points:
            if not point.is_done() and not (point.folder / ERROR_FILE).exists():
                _launch([point], labels, for_hydra, output)


def _by_features(points: list[Point]) -> list[list[Point]]:
    """Points together that differ only in how they fit and report."""
    groups = defaultdict(list)
    for point in points:
        system = point.config.system
        rest = {k: v for k, v in vars(point.config).items() if k not in ("system", "analyses")}
        groups[repr((rest, streams_of(system), system.augment))].append(point)
    return list(groups.values())


def _launch(points: list[Point], labels: Dataset, for_hydra: list[str], output: Path) -> bool:
    """Hands the points to the launcher that `for_hydra` names. False if a job died."""

    def task(_: object) -> None:
        point = points[HydraConfig.get().job.num]
        with _own_share(point.config, output / LOCKS) as config, messages_on_stderr():
            run_here([dataclasses.replace(point, config=config)], labels)

    try:  # Hydra has no public way to call a launcher.
        from hydra._internal.callbacks import Callbacks
    except ImportError:
        raise UsageError("this Hydra's launchers cannot be used: install hydra-core 1.3") from None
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


def _run_point(point: Point, study: Study) -> None:
    """Never raises: a failure is left in the point's folder."""
    with FileLock(point.folder.parent / LOCKS / point.folder.name), about(point.name):
        if point.is_done():  # By a job that outlived its launcher.
            return
        logger.info("Running, into %s", point.folder.name)
        make_folder(point.folder)
        try:
            predictions = study.run(point.config, partial(validate, method=point.method))
            extra = {"validation": summarise_validation(predictions)}
            write_results(study, predictions, point.config, point.folder, extra=extra)
            logger.info("Done.")
        except Exception as error:
            known = isinstance(error, GpuprofError)
            cause = f"{error}\n" if known else f"{error!r}\n\n{traceback.format_exc()}"
            logger.warning("Failed: %s", first_line(cause))
            (point.folder / ERROR_FILE).write_text(cause, encoding="utf-8")
