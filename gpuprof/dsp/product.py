"""Matrix products of blocks of frames."""

import torch
from torch import Tensor

from gpuprof.dsp.device import BLOCK_STEP

# On AMD processors torch's BLAS leaves AVX-512 unused, and oneDNN is twice as fast.
HAS_ONEDNN = (
    torch.backends.mkldnn.is_available()
    and torch.backends.cpu.get_cpu_capability() == "AVX512"
    and hasattr(torch.ops.mkldnn, "_linear_pointwise")
)


def product(rows: Tensor, matrix: Tensor) -> Tensor:
    """`rows @ matrix`, for rows of shape (..., inputs) and a matrix of shape (inputs, outputs)."""
    if not (HAS_ONEDNN and rows.is_cpu and rows.dtype == torch.float32 and rows.numel()):
        return rows @ matrix
    flat = rows.flatten(0, -2)
    # oneDNN compiles each new shape, so keep them few.
    spare = -len(flat) % BLOCK_STEP
    padded = torch.nn.functional.pad(flat, (0, 0, 0, spare)) if spare else flat
    result = torch.ops.mkldnn._linear_pointwise(padded.contiguous(), matrix.T, None, "none", [], "")
    return result[: len(flat)].unflatten(0, rows.shape[:-1])
