"""An encoder's linear layers, in floating point or in 8 bits."""

from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional

from gpuprof.kernels.quantise import LEAST_STEP, dequantise, quantise

WEIGHT_STEPS = 63
"""AVX2 adds two products of bytes in 16 bits, which larger weights would overflow."""
USUAL_ROWS = 128


def half_precision(device: torch.device) -> torch.dtype:
    """Float32 on a CPU without bfloat16 instructions, where that type is emulated and slower."""
    if device.type == "cuda":
        return torch.float16
    has_them = getattr(torch.cpu, "_is_avx512_bf16_supported", bool)  # A private name may go.
    return torch.bfloat16 if has_them() else torch.float32


def has_int8() -> bool:
    """Whether this CPU and torch multiply bytes fast. torch has no public name for it."""
    wide = torch.backends.cpu.get_cpu_capability().startswith("AVX")
    return wide and hasattr(torch.ops.onednn, "qlinear_pointwise")


class Linear(NamedTuple):
    """`weight` has shape (outputs, inputs)."""

    weight: Tensor
    bias: Tensor

    def __call__(self, values: Tensor) -> Tensor:
        return functional.linear(values.to(self.weight.dtype), self.weight, self.bias)

    def after(self, gain: Tensor, offset: Tensor) -> "Linear":
        """The same layer, for values that have yet to be scaled and shifted."""
        return Linear(self.weight * gain, self.bias.addmv(self.weight, offset))

    def floating(self, device: torch.device, dtype: torch.dtype) -> "Linear":
        return Linear(self.weight.to(device, dtype), self.bias.to(device, dtype))

    def rounded(self) -> tuple[Tensor, Tensor]:
        """The weights as whole numbers of a step, and each output's step."""
        highest = self.weight.amax(1).maximum(-self.weight.amin(1))
        steps = highest.clamp_(min=LEAST_STEP) / WEIGHT_STEPS
        return (self.weight / steps[:, None]).round_(), steps

    def to(self, device: torch.device, dtype: torch.dtype) -> "Layer":
        """Where bytes are not multiplied, `int8` still rounds the weights, so devices agree."""
        if dtype != torch.int8:
            return self.floating(device, dtype)
        counts, steps = self.rounded()
        if device.type == "cpu" and has_int8():
            return Int8Linear(counts, steps, self.bias)
        return Linear(counts.mul_(steps[:, None]), self.bias).floating(
            device, half_precision(device)
        )


class Int8Linear:
    """On the CPU. Each output's weights, and each token's values, have a step of their own."""

    def __init__(self, counts: Tensor, steps: Tensor, bias: Tensor) -> None:
        self.steps, self.bias, self.sums = steps, bias, counts.sum(1) * steps
        usual = [USUAL_ROWS, counts.shape[1]]
        self.packed = torch.ops.onednn.qlinear_prepack(counts.int().to(torch.int8), usual)
        self.zeros = torch.zeros(len(counts), dtype=torch.int64)

    def __call__(self, values: Tensor) -> Tensor:
        rows = values.flatten(0, -2).float().contiguous()
        counts, scales = torch.empty(rows.shape, dtype=torch.uint8), torch.empty(len(rows), 2)
        bits, scale_bits = rows.view(torch.int32), scales.view(torch.int32)
        quantise.launch(len(rows), rows, bits, counts, scales, scale_bits)
        weights = self.packed, self.steps, self.zeros
        products = torch.ops.onednn.qlinear_pointwise(
            counts, 1.0, 0, *weights, None, 1.0, 0, torch.float32, "none", [], ""
        )
        dequantise.launch(len(rows), products, scales, self.sums, self.bias)
        return products.view(*values.shape[:-1], -1)


type Layer = Linear | Int8Linear
