"""The universal background model: a diagonal Gaussian mixture, trained by batched EM."""

import math

import torch
from torch import Tensor, nn

from gpuprof.dsp.device import map_blocks
from gpuprof.dsp.precision import full_precision
from gpuprof.dsp.product import product

VARIANCE_FLOOR = 1e-3
"""Of each dimension's variance over all frames."""
LEAST_COUNT = 1e-3
LEAST_LOG_RATIO = -30.0
"""Below it posteriors are noise, and their products would be slow subnormal numbers."""
CPU_BLOCK_FRAMES = 1024
CUDA_BLOCK_FRAMES = 1 << 18


def expand(frames: Tensor) -> Tensor:
    """Frames, their squares and a one: what a log-likelihood is linear in."""
    return torch.cat([frames, frames.square(), torch.ones_like(frames[..., :1])], -1)


def natural_parameters(weights: Tensor, means: Tensor, variances: Tensor) -> Tensor:
    """Shape (2 * dimensions + 1, components)."""
    precisions = 1 / variances
    spread = (means.square() * precisions + (2 * math.pi * variances).log()).sum(1)
    offsets = weights.log() - spread / 2
    return torch.cat([means * precisions, -precisions / 2, offsets[:, None]], 1).T


def posteriors(expanded: Tensor, natural: Tensor) -> Tensor:
    """Each component's share of each frame, from `expand` and `natural_parameters`."""
    scores = product(expanded, natural)
    scores = scores.sub_(scores.amax(-1, keepdim=True)).clamp_(min=LEAST_LOG_RATIO).exp_()
    return scores.div_(scores.sum(-1, keepdim=True))


class Ubm(nn.Module):
    """Weights of shape (components,); means and variances (components, dimensions).

    All are NaN until it is fitted or loaded.
    """

    weights: Tensor
    means: Tensor
    variances: Tensor

    def __init__(self, components: int, dimensions: int) -> None:
        super().__init__()
        self.register_buffer("weights", torch.full((components,), torch.nan))
        self.register_buffer("means", torch.full((components, dimensions), torch.nan))
        self.register_buffer("variances", torch.full((components, dimensions), torch.nan))

    def natural_parameters(self) -> Tensor:
        return natural_parameters(self.weights, self.means, self.variances)

    @full_precision()
    def forward(self, frames: Tensor) -> Tensor:
        """Posteriors, shape (frames, components)."""
        return posteriors(expand(frames), self.natural_parameters())

    @full_precision()
    def step(self, frames: Tensor, floor: Tensor) -> None:
        """One iteration of EM, on float32 frames on the model's device."""
        natural = self.natural_parameters()
        size = CUDA_BLOCK_FRAMES if frames.is_cuda else CPU_BLOCK_FRAMES

        def accumulate(part: Tensor) -> Tensor:
            total = torch.zeros_like(natural.T, dtype=torch.float64)
            for block in part.split(size):
                expanded = expand(block)
                total += product(expanded.T, posteriors(expanded, natural)).T
            return total

        # Parts of a fixed size, so that the sum is the same on any number of cores.
        parts = frames.split(16 * size)
        sums = map_blocks(
            lambda at: accumulate(parts[at.start])[None], len(parts), 1 << 62, frames
        ).sum(0)
        counts = sums[:, -1:]
        means, squares = (sums[:, :-1] / counts).chunk(2, 1)
        # A component that lost all its frames stays where it was.
        alive = counts > LEAST_COUNT
        self.means.copy_(torch.where(alive, means, self.means))
        variances = torch.maximum(squares - means.square(), floor)
        self.variances.copy_(torch.where(alive, variances, self.variances))
        self.weights.copy_(counts[:, 0].clamp(min=LEAST_COUNT) / counts.sum())

    def fit(self, frames: Tensor, iterations: int, seed: int) -> None:
        """Starts from randomly chosen frames, at least as many as there are components."""
        order = torch.randperm(len(frames), generator=torch.Generator().manual_seed(seed))
        variance = frames.var(0).clamp(min=1e-6)
        self.means.copy_(frames[order[: len(self.means)].to(frames.device)])
        self.variances.copy_(variance)
        self.weights.fill_(1 / len(self.weights))
        for _ in range(iterations):
            self.step(frames, VARIANCE_FLOOR * variance)
