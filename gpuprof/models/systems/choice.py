"""Systems by name. System `x` is `fit` and `streams` of `x.py` here, imported when asked for."""

from importlib import import_module
from types import ModuleType

import torch

from gpuprof.conf.system import SYSTEMS, SystemSettings, require_one_of
from gpuprof.models.dataset import Dataset
from gpuprof.models.systems.ensemble import Learnt


def _module(settings: SystemSettings) -> ModuleType:
    require_one_of("system.name", settings.name, SYSTEMS)
    return import_module(f"{__package__}.{settings.name}")


def streams_of(settings: SystemSettings) -> list[str]:
    """The streams that the system learns from."""
    return _module(settings).streams(settings)


def selects(settings: SystemSettings) -> bool:
    """Whether it chooses among features, which it must do afresh for any held-out speaker."""
    return settings.name == "jaid" and settings.selection.method != "none"


def reports_medians(settings: SystemSettings) -> bool:
    """Or else the regression's own value, as the papers do."""
    return settings.link and settings.name != "jaid"


def fit_system(
    dataset: Dataset,
    settings: SystemSettings,
    device: torch.device,
    seed: int,
    hold_out: bool = True,
    leak: Dataset | None = None,
) -> Learnt:
    """The same dataset, settings and seed give the same system. The rest is as in `jaid.fit`."""
    options = (hold_out, leak) if selects(settings) else ()
    return _module(settings).fit(dataset, settings, device, seed, *options)
