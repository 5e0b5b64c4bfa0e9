"""What streams have learnt ahead of any model, from the files in `weights/`.

Those of `fstats` and `patches` are the ones of version 0.1.0, and stay so that values do.
"""

from pathlib import Path

import safetensors.torch
from torch import Tensor

FOLDER = Path(__file__).with_name("weights")


def shipped_weights(stream: str) -> dict[str, Tensor]:
    """Sorted, since safetensors gives each process another order."""
    tensors = safetensors.torch.load((FOLDER / f"{stream}.safetensors").read_bytes())
    return {name: tensors[name] for name in sorted(tensors)}
