"""Builds the launches on stdin as a GPU of the compute capability in argv would have them built.

Only the driver is replaced. Numba's dispatcher, NVVM, the linker and the disk cache are real.
"""

import importlib
import pickle
import sys
from unittest import mock

import numpy as np
import torch

from gpuprof.kernels.launcher import numba_cuda

numba_cuda()
context = mock.MagicMock()
context.device.compute_capability = divmod(int(sys.argv[1]), 10)
context.device.id = 0
results = []
with (
    mock.patch("numba.cuda.dispatcher.get_current_device", return_value=context.device),
    mock.patch("numba.cuda.codegen.devices.get_context", return_value=context),
):
    for name, arguments, constants in pickle.load(sys.stdin.buffer):
        kernel = getattr(importlib.import_module(f"gpuprof.kernels.{name}"), name)
        tensors = [torch.from_numpy(a) if isinstance(a, np.ndarray) else a for a in arguments]
        built = kernel._once(kernel._build_for_cuda, tensors, constants)
        (linked,) = built.overloads.values()
        binary = bytes(linked.library.get_cubin().code)
        results.append((linked.library.get_asm_str(), binary, bool(built.stats.cache_hits)))
pickle.dump(results, sys.stdout.buffer)
