"""Hydra overrides to a checked `Config`."""

import copy
import dataclasses
import difflib
import threading
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import cache, lru_cache
from pathlib import Path
from typing import TYPE_CHECKING, Any, cast

from gpuprof.conf.schema import Config
from gpuprof.errors import UsageError, first_line

if TYPE_CHECKING:
    from omegaconf import DictConfig

FOLDER = Path(__file__).parent
CONFIG_MODULE = "gpuprof.conf"
CONFIG_NAME = "config"
GROUPS = ("features", "system", "experiment")
PATH_KEYS = ("labels", "match", "segments", "tier")
"""Keys that say how the corpus is read, once for a whole sweep. Their values are taken as typed,
since Hydra's grammar rejects or splits many file names."""

_hydra_in_use = threading.RLock()


def load_config(overrides: Sequence[str] = ()) -> Config:
    """The default configuration with `overrides`, such as `features.harmonics.order=60`."""
    return copy.deepcopy(_load(tuple(overrides)))


def configure(
    overrides: Sequence[str],
    settings: Mapping[str, Any] | None = None,
    features: str | Sequence[str] | None = None,
    training: bool = False,
) -> Config:
    """`load_config` with Python values too. `features` is a feature set or a list of streams."""
    words = [overrides] if isinstance(overrides, str) else list(overrides)
    words += [f"{key}={as_word(value)}" for key, value in (settings or {}).items()]
    if features is not None:
        key = "features" if isinstance(features, str) else "features.streams"
        words.append(f"{key}={as_word(features)}")
    # Hydra is slow to import, and its files add nothing to the defaults but the system's.
    config = load_config(words) if words or training else Config()
    if config.tier is not None and not config.segments:
        raise UsageError("tier= names a tier of the TextGrids that segments= gives")
    if training and (config.shard or config.pool):
        raise UsageError("shard= is for profile, extract and tracks, and pool= for profile")
    if training:
        config.require_whole_recordings("of training or evaluation")
    if config.traits is not None and not training:
        raise UsageError("traits= is for train, evaluate and experiment")
    return config


def as_word(value: Any) -> str:
    if isinstance(value, list | tuple):
        return f"[{','.join(map(as_word, value))}]"
    return "null" if value is None else str(value).lower() if type(value) is bool else str(value)


@lru_cache(maxsize=64)
def _load(overrides: tuple[str, ...]) -> Config:
    from hydra import compose
    from hydra.errors import HydraException

    overrides, paths = split_paths(overrides)
    check_keys(overrides)
    with hydra_session():
        try:
            composed = compose(CONFIG_NAME, list(overrides))
        except HydraException as error:
            raise UsageError(_explain(error, overrides)) from None
    return dataclasses.replace(to_config(composed), **paths)


def split_paths(overrides: Sequence[str]) -> tuple[tuple[str, ...], dict[str, Any]]:
    """The overrides for Hydra, and the values of `PATH_KEYS`."""
    pairs = [override.partition("=") for override in overrides]
    paths = {key: None if path == "null" else path for key, _, path in pairs if key in PATH_KEYS}
    return tuple("".join(pair) for pair in pairs if pair[0] not in PATH_KEYS), paths


def register_schema() -> None:
    from hydra.core.config_store import ConfigStore

    ConfigStore.instance().store("gpuprof_schema", Config)


@contextmanager
def hydra_session() -> Iterator[None]:
    """Points Hydra at these groups, then gives it back to an application that also uses it."""
    from hydra import initialize_config_module, version
    from hydra.core.global_hydra import GlobalHydra

    with _hydra_in_use:
        register_schema()
        state, base = GlobalHydra.instance().hydra, version.getbase()
        GlobalHydra.instance().clear()
        try:
            with initialize_config_module(CONFIG_MODULE, version_base="1.3"):
                yield
        finally:
            GlobalHydra.instance().hydra = state
            version.VersionBase.instance().version_base = base


def to_config(composed: "DictConfig") -> Config:
    """Plain dataclasses, whose `__post_init__` checks each value."""
    from omegaconf import OmegaConf
    from omegaconf.errors import OmegaConfBaseException

    try:
        return cast(Config, OmegaConf.to_object(composed))
    except OmegaConfBaseException as error:
        raise UsageError(f"{error.full_key}: {first_line(error)}") from None


def check_keys(overrides: Sequence[str]) -> None:
    """Refuses a key or a group's option that does not exist, and suggests the nearest."""
    keys = all_keys()
    for override in overrides:
        key, _, value = override.lstrip("+~").partition("=")
        if key in GROUPS:
            options = sorted(path.stem for path in (FOLDER / key).glob("*.yaml"))
            for option in value.split(","):
                if option not in options:
                    raise UsageError(
                        f"unknown {key} {option!r}{suggest(option, options)} "
                        f"Choose from {', '.join(options)}."
                    )
        elif key not in keys and not key.startswith("hydra"):
            # A key may be right but for its section, as in `order=60`.
            ending = [known for known in keys if known.endswith(f".{key}")]
            hint = f". Did you mean {' or '.join(ending)}?" if ending else suggest(key, keys)
            raise UsageError(f"unknown setting {key!r}{hint}")


@cache
def all_keys() -> list[str]:
    """Of groups, sections and settings."""

    def within(section: Any, prefix: str) -> Iterator[str]:
        for name, value in vars(section).items():
            yield prefix + name
            if dataclasses.is_dataclass(value):
                yield from within(value, f"{prefix}{name}.")

    return [*GROUPS, *within(Config(), "")]


def suggest(word: str, known: Sequence[str]) -> str:
    """The end of a sentence about an unknown word."""
    nearest = difflib.get_close_matches(word.lower(), known, n=1)
    return f". Did you mean {nearest[0]}?" if nearest else "."


def _explain(error: Exception, overrides: Sequence[str]) -> str:
    message = first_line(error)
    if message.startswith("Ambiguous value"):
        return (
            f"{message}: several values need `experiment -m`, or brackets where the setting is "
            "a list, as in features.streams=[formants,voice]"
        )
    if error.__cause__ is not None and message.startswith("Error merging"):
        return f"{message}: {first_line(error.__cause__)}"
    return f"cannot read {' '.join(overrides)}: {message}"
