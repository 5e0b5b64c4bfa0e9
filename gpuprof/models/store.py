"""A model on disk: a folder with `model.json` and one file of safetensors. No pickle."""

import json
import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import fields, is_dataclass
from pathlib import Path
from typing import Any, get_type_hints

import safetensors.torch
import torch
from torch import Tensor

from gpuprof import __version__
from gpuprof.conf.schema import FeatureSettings
from gpuprof.errors import GpuprofError, UsageError
from gpuprof.features.extractor import Extractor
from gpuprof.files import atomic
from gpuprof.models.conversion import from_format_1
from gpuprof.models.encoding import assemble
from gpuprof.models.model import Model, checksum

FORMAT = "gpuprof-model"
FORMAT_VERSION = 2
INDEX = "model.json"
TENSORS = re.compile(r"tensors-[0-9a-f]{12}\.safetensors")
BUNDLED = Path(__file__).parent / "bundled"
DAMAGE = (OSError, ValueError, LookupError, TypeError, AttributeError, RuntimeError)

Location = str | os.PathLike[str]


def check_destination(folder: Location) -> None:
    """Raises unless `folder` is new, empty or a model, and can be written."""
    folder = Path(folder)
    existing = next(path for path in (folder, *folder.absolute().parents) if os.path.lexists(path))
    if not existing.is_dir():
        raise UsageError(f"cannot store a model in {folder}: {existing} is not a folder")
    if not os.access(existing, os.W_OK | os.X_OK):
        raise UsageError(f"cannot store a model in {folder}: {existing} is not writable")
    if existing != folder or _holds_a_model(folder):
        return
    if any(not path.name.startswith(".") for path in folder.iterdir()):
        raise UsageError(f"{folder} holds files and is not a model: name a new or empty folder")


def _holds_a_model(folder: Path) -> bool:
    """Even a damaged or half-written one."""
    try:
        return json.loads((folder / INDEX).read_bytes())["format"] == FORMAT
    except (OSError, ValueError):
        return any(TENSORS.fullmatch(path.name) for path in folder.iterdir())
    except (KeyError, TypeError):
        return False


def save_model(model: Model, folder: Location) -> None:
    """Stores `model`, in place of any model that `folder` holds. Other files there stay.

    Tensors go under a new name and `model.json` is replaced last, so an interruption leaves
    either the old model or the new one.
    """
    folder = Path(folder)
    check_destination(folder)
    description, tensors = model.serialise()
    digest = checksum([model.summary, description], tensors)
    name = f"tensors-{digest[:12]}.safetensors"
    index = {
        "format": FORMAT,
        "format_version": FORMAT_VERSION,
        "written_by": f"gpuprof {__version__}",
        "tensors": name,
        "checksum": digest,
        "summary": model.summary,
        "model": description,
    }
    try:
        folder.mkdir(parents=True, exist_ok=True)
        replaced = [p for p in folder.iterdir() if TENSORS.fullmatch(p.name) and p.name != name]
        with atomic(folder / name) as file:
            file.write(tensors)
        with atomic(folder / INDEX) as file:
            file.write(json.dumps(index, indent=1, allow_nan=False).encode())
        for path in replaced:
            path.unlink(missing_ok=True)
    except OSError as error:
        raise GpuprofError(f"cannot store the model in {folder}: {error}") from error


def locate(name_or_folder: Location) -> Path:
    """The folder of a model. One on disk comes before a bundled model of the same name."""
    path = Path(name_or_folder)
    if path.name == INDEX and os.path.isfile(path):
        return path.parent
    if os.path.isfile(path / INDEX):
        return path
    bundled = sorted(index.parent.name for index in BUNDLED.glob(f"*/{INDEX}"))
    if str(name_or_folder) in bundled:
        return BUNDLED / path
    cause = f"it has no {INDEX}" if os.path.exists(path) else "there is no such folder"
    raise UsageError(
        f"{name_or_folder} is not a model: {cause}. The bundled models are {', '.join(bundled)}"
    )


def is_bundled(name_or_folder: Location) -> bool:
    return locate(name_or_folder).resolve().parent == BUNDLED.resolve()


def load_model(name_or_folder: Location, device: torch.device | str = "cpu") -> Model:
    """Opens a bundled model by name, or a folder that `save_model` wrote on any device."""
    with _opened(name_or_folder) as (index, tensors):
        extractor = _extractor(index["model"], tensors)
        predictor = assemble(index["model"]["predictor"], tensors)
        model = Model(extractor, predictor, index["summary"])
    return model.to(device)


def load_extractor(name_or_folder: Location, device: torch.device | str = "cpu") -> Extractor:
    """Only a model's feature settings and what its streams learnt, such as the UBM."""
    with _opened(name_or_folder) as (index, tensors):
        extractor = _extractor(index["model"], tensors)
    return extractor.to(device)


@contextmanager
def _opened(name_or_folder: Location) -> Iterator[tuple[dict[str, Any], dict[str, Tensor]]]:
    """The checked contents. Whatever is wrong with them, here or in use, names the model."""
    folder = locate(name_or_folder)
    try:
        index = json.loads((folder / INDEX).read_bytes())
        if not isinstance(index, dict) or index.get("format") != FORMAT:
            raise UsageError(f"{folder} is not a gpuprof model: its {INDEX} is something else")
        if index["format_version"] > FORMAT_VERSION:
            raise UsageError(
                f"the model in {folder} has the newer format version {index['format_version']}, "
                f"and gpuprof {__version__} reads up to {FORMAT_VERSION}: upgrade gpuprof"
            )
        if not TENSORS.fullmatch(index["tensors"]):
            raise ValueError(f"{INDEX} names no file of tensors")
        tensors = (folder / index["tensors"]).read_bytes()
        if checksum([index["summary"], index["model"]], tensors) != index["checksum"]:
            raise ValueError(f"{INDEX} or {index['tensors']} has changed since it was written")
        if index["format_version"] == 1:
            index["model"]["predictor"] = from_format_1(index["model"]["predictor"])
        yield index, safetensors.torch.load(tensors)
    except UsageError:
        raise
    except PermissionError as error:
        raise UsageError(f"cannot read the model in {folder}: {error}") from error
    except DAMAGE as error:
        cause = f"{INDEX} lacks {error}" if isinstance(error, KeyError) else error
        raise UsageError(f"the model in {folder} is damaged: {cause}") from error


def _extractor(description: dict[str, Any], tensors: dict[str, Tensor]) -> Extractor:
    extractor = Extractor(
        _settings(FeatureSettings, description["features"]), description["streams"]
    )
    extractor.load_state_dict(assemble(description["extractor"], tensors))
    return extractor


def _settings(kind: Any, stored: Any) -> Any:
    """Settings added since the model was stored take their defaults."""
    if not is_dataclass(kind):
        return stored
    if unknown := stored.keys() - {field.name for field in fields(kind)}:
        raise UsageError(f"the model needs the setting {min(unknown)!r}: upgrade gpuprof")
    kinds = get_type_hints(kind)
    return kind(**{name: _settings(kinds[name], value) for name, value in stored.items()})  # type: ignore[operator]
