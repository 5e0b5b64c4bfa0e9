"""The command line that trains a network which ships with gpuprof."""

import argparse
import logging
from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np
import pyarrow as pa
import safetensors.torch
import torch
from torch import Tensor

from gpuprof.corpus.read import read_recordings
from gpuprof.files import atomic

Trainer = Callable[[pa.Table, int, np.random.Generator], dict[str, Tensor]]
"""From recordings, and how long to train, to weights."""


def train_network(
    train: Trainer, summary: str, length: tuple[str, int], arguments: Sequence[str] | None = None
) -> None:
    """Args:
    length: the option that says how long to train, and its default.
    """
    parser = argparse.ArgumentParser(description=summary.splitlines()[0])
    parser.add_argument("corpora", nargs="+")
    parser.add_argument("-o", "--output", type=Path, required=True)
    parser.add_argument(length[0], type=int, default=length[1], dest="length", metavar="N")
    options = parser.parse_args(arguments)
    logging.basicConfig(level=logging.INFO, format="%(message)s")
    torch.manual_seed(0)
    recordings = read_recordings(options.corpora, strict=False)
    weights = train(recordings, options.length, np.random.default_rng(0))
    with atomic(options.output) as file:
        file.write(safetensors.torch.save(weights))
