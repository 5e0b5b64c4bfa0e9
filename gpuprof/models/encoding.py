"""The parts of a model, taken apart into JSON and tensors and put together again.

A part is a dataclass whose fields are JSON values, tensors, other parts, or lists and dicts of
those. Its tag and the names of its fields are the stored format; its class may move or be renamed.
"""

from collections.abc import Callable, Mapping
from typing import Any

from torch import Tensor

from gpuprof.models.calibration.distribution import Distribution
from gpuprof.models.calibration.earlier import Interval, LinkCurve
from gpuprof.models.calibration.probabilities import Logistic, Softmax
from gpuprof.models.novelty import Neighbours, Novelty
from gpuprof.models.predictor import Predictor
from gpuprof.models.regressors.normalisation import Affine, Quantiles
from gpuprof.models.regressors.projection import Projection
from gpuprof.models.regressors.regressor import KernelFunction, Regressor
from gpuprof.models.systems.children import AllAges
from gpuprof.models.systems.system import ClassHead, Head, Member, System

PARTS: dict[str, type] = {
    "affine": Affine,
    "all_ages": AllAges,
    "class_head": ClassHead,
    "distribution": Distribution,
    "head": Head,
    "interval": Interval,
    "kernel": KernelFunction,
    "link": LinkCurve,
    "logistic": Logistic,
    "member": Member,
    "neighbours": Neighbours,
    "novelty": Novelty,
    "predictor": Predictor,
    "projection": Projection,
    "quantiles": Quantiles,
    "regressor": Regressor,
    "softmax": Softmax,
    "system": System,
}
TAGS = {kind: tag for tag, kind in PARTS.items()}


def describe(value: Any, tensors: dict[str, Tensor], path: str) -> Any:
    """`value` as JSON. Its tensors are added to `tensors`, named after their place below `path`."""
    if isinstance(value, Tensor):
        tensors[path] = value
        return {"tensor": path}
    if tag := TAGS.get(type(value)):
        return {"part": tag, **describe(vars(value), tensors, path)}
    if isinstance(value, Mapping):
        # Tagged, so that a trait called "tensor" or "part" stays a name.
        return {"fields": {k: describe(v, tensors, f"{path}.{k}") for k, v in value.items()}}
    if isinstance(value, list | tuple):
        return [describe(item, tensors, f"{path}.{index}") for index, item in enumerate(value)]
    return value


def assemble(description: Any, tensors: Mapping[str, Tensor]) -> Any:
    """The inverse of `describe`. It builds nothing but `PARTS`."""
    if isinstance(description, list):
        return [assemble(item, tensors) for item in description]
    if not isinstance(description, dict):
        return description
    if "tensor" in description:
        return tensors[description["tensor"]]
    values = {name: assemble(item, tensors) for name, item in description["fields"].items()}
    if "part" not in description:
        return values
    if description["part"] not in PARTS:
        raise TypeError(f"{description['part']} is not a part of a model")
    return PARTS[description["part"]](**values)


def map_tensors[Value](value: Value, change: Callable[[Tensor], Tensor]) -> Value:
    """A copy of a part, or of a list or dict of parts, with every tensor changed."""
    tensors: dict[str, Tensor] = {}
    description = describe(value, tensors, "")
    return assemble(description, {name: change(tensor) for name, tensor in tensors.items()})
