"""Time and peak memory of fitting `kalluri` to a large corpus of made-up features.

python -m gpuprof.benchmarks.training [--rows 100000] [--device cuda]
"""

import argparse
import resource
import time
from dataclasses import replace
from typing import Any

import numpy as np
import torch

from gpuprof.conf.schema import Config
from gpuprof.corpus.columns import recordings
from gpuprof.features.extractor import Extractor
from gpuprof.models.dataset import Dataset
from gpuprof.scoring.metrics import summarise
from gpuprof.scoring.predictions import numbers
from gpuprof.training.fit import fit_model

ROWS_PER_SPEAKER = 10
FACTORS = 12
BLOCK_ROWS = 1024


def made_up_dataset(rows: int, widths: dict[str, int], seed: int = 0, noise: float = 3) -> Dataset:
    """Each stream is a noisy mix of a speaker's factors, of which one sets age and one gender."""
    random = np.random.default_rng(seed)
    speakers = np.arange(rows) // ROWS_PER_SPEAKER
    factors = random.standard_normal((speakers[-1] + 1, FACTORS), dtype=np.float32)
    female = np.arange(len(factors)) % 2 == 0
    factors[:, 0] = np.where(female, 2, -2)
    age = 40 + 10 * factors[:, 1].astype(float) + random.normal(0, 3, len(factors))
    features = {}
    for stream, width in widths.items():
        mixing = random.standard_normal((FACTORS, width), dtype=np.float32)
        values = features[stream] = random.standard_normal((rows, width), dtype=np.float32)
        values *= noise
        for start in range(0, rows, BLOCK_ROWS):
            block = slice(start, start + BLOCK_ROWS)
            values[block] += factors[speakers[block]] @ mixing
    labels = {
        "id": [f"{row}" for row in range(rows)],
        "path": [f"{row}.wav" for row in range(rows)],
        "speaker": [f"speaker{number}" for number in speakers],
        "gender": np.where(female, "female", "male")[speakers].tolist(),
        "age": age[speakers].tolist(),
    }
    columns = {name: [f"{name}_{n}" for n in range(width)] for name, width in widths.items()}
    measured: dict[str, Any] = {
        "features": features,
        "columns": columns,
        "speech_duration": np.full(rows, 3.0),
    }
    return replace(Dataset.of(recordings(labels)), **measured)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=100_000)
    parser.add_argument("--device", default="cpu")
    arguments = parser.parse_args()

    config = Config(device=arguments.device)
    extractor = Extractor(config.features)
    widths = {name: stream.width for name, stream in extractor.streams.items()}
    dataset = made_up_dataset(arguments.rows, widths)
    start = time.perf_counter()
    age = summarise(numbers(fit_model(extractor, dataset, config).held_out)["age"])
    print(f"{len(dataset):,} recordings, {torch.get_num_threads()} threads, {arguments.device}")
    print(f"fit: {time.perf_counter() - start:.1f} s")
    print(f"peak memory: {resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20:.1f} GiB")
    print(f"held-out MAE: {age['mae']:.2f}; of the mean: {age['mean_mae']:.2f}")


if __name__ == "__main__":
    main()
