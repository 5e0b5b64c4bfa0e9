import safetensors.torch
import torch

from gpuprof.training.networks import train_network
from tests.clips import write_clips


def test_the_same_command_stores_the_same_weights(tmp_path):
    def train(table, steps, random):
        return {"given": torch.tensor([len(table), steps, random.random(), torch.rand(())])}

    corpus, stored = str(write_clips(tmp_path / "speech", 3)), []
    for option in ([], ["--steps", "9"]):
        train_network(train, "A test.", ("--steps", 5), [corpus, "-o", f"{tmp_path}/w", *option])
        stored.append(safetensors.torch.load_file(tmp_path / "w")["given"].tolist())
    assert [each[:2] for each in stored] == [[3, 5], [3, 9]]
    assert stored[0][2:] == stored[1][2:]
