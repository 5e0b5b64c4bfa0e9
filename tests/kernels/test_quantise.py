import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from gpuprof.features.encoders import linear
from gpuprof.kernels.quantise import STEPS, quantise


@given(st.integers(1, 70), st.integers(0, 999), st.sampled_from([0, 9, -9]), st.integers(-6, 6))
def test_every_value_comes_back_within_half_a_step(columns, seed, offset, exponent):
    noise = torch.randn(5, columns, generator=torch.Generator().manual_seed(seed))
    values = (noise + offset) * 10.0**exponent * torch.arange(5)[:, None]
    counts, scales = torch.empty(values.shape, dtype=torch.uint8), torch.empty(5, 2)
    quantise.launch(5, values, values.view(torch.int32), counts, scales, scales.view(torch.int32))
    step, zero = scales.chunk(2, 1)
    assert (((counts - zero) * step - values).abs() <= 0.501 * step).all()
    assert (step[1:] <= 2.001 * values[1:].abs().amax(1, True) / STEPS).all()


@pytest.mark.parametrize("in_bytes", [True, False])
def test_a_layer_in_8_bits_is_within_three_percent_on_any_cpu(monkeypatch, in_bytes):
    if not in_bytes:
        monkeypatch.setattr(linear, "has_int8", bool)
    random = torch.Generator().manual_seed(0)
    weight, bias, values = (torch.randn(s, generator=random) for s in [(50, 99), (50,), (2, 7, 99)])
    weight[0], values[0, 0] = 3, 5  # The largest products that there can be.
    exact = linear.Linear(weight, bias)
    misses = exact.to(torch.device("cpu"), torch.int8)(values) - exact(values)
    assert (misses.norm(dim=2) < 0.03 * exact(values).norm(dim=2)).all()
