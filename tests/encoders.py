"""Tiny encoders with random weights, so that tests need no download."""

import copy
import json

import torch
from safetensors.torch import save_file

from gpuprof.conf.embedding import EmbeddingSettings

WIDTH, DEPTH = 32, 4
CONFIG = {
    "model_type": "whisper",
    "d_model": WIDTH,
    "encoder_layers": DEPTH,
    "encoder_attention_heads": 2,
    "encoder_ffn_dim": 2 * WIDTH,
    "num_mel_bins": 80,
}


def tiny_whisper(folder, seed=0, **settings):
    """Writes a checkpoint in Hugging Face's layout, and returns settings that name it."""
    shapes = {"conv1": (WIDTH, 80, 3), "conv2": (WIDTH, WIDTH, 3), "embed_positions": (1500, WIDTH)}
    for index in range(DEPTH):
        layer = {f"self_attn.{part}_proj": (WIDTH, WIDTH) for part in ("q", "k", "v", "out")}
        layer |= {"fc1": (2 * WIDTH, WIDTH), "fc2": (WIDTH, 2 * WIDTH)}
        layer |= {"self_attn_layer_norm": (WIDTH,), "final_layer_norm": (WIDTH,)}
        shapes |= {f"layers.{index}.{name}": shape for name, shape in layer.items()}
    random, weights = torch.Generator().manual_seed(seed), {}
    for name, shape in shapes.items():
        values = torch.randn(shape, generator=random)
        weights[f"model.encoder.{name}.weight"] = values / values[0].numel() ** 0.5
        if not name.endswith(("k_proj", "embed_positions")):
            weights[f"model.encoder.{name}.bias"] = torch.randn(shape[0], generator=random) / 10
    folder.mkdir(exist_ok=True)
    save_file(weights, folder / "model.safetensors")
    (folder / "config.json").write_text(json.dumps(CONFIG))
    return EmbeddingSettings(str(folder), **settings)


def moved(encoder, device):
    """A copy of a Whisper whose weights are on a device, which may be a fake one."""
    other = copy.copy(encoder)
    other.positions = encoder.positions.to(device)
    other.first, other.second = (c.to(device, encoder.dtype) for c in (other.first, other.second))
    other.blocks = [[part.to(device, encoder.dtype) for part in block] for block in other.blocks]
    other.silence = [each.to(device) for each in encoder.silence]
    return other
