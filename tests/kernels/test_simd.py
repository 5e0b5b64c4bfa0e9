"""Code for one item gives the same results in lanes as alone, and as in plain Python."""

import math
from functools import cache

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from numpy import float32, float64, int32

from gpuprof.kernels.lanes import any_lane, cast, fetch, stow, where
from gpuprof.kernels.launcher import Kernel

SPECIAL = [0.0, -0.0, 1.0, -2.5, 1e-20, math.inf, -math.inf, math.nan]


def arithmetic(scratch):
    def body(item, xs, ys, ns, out):
        x, y, n = xs[item], ys[item], ns[item]
        out[item, 0], out[item, 1] = (x - y) / (x + y), math.sqrt(abs(-x))
        out[item, 2] = where((x < y) | (x == y), x, y * float32(2))
        out[item, 3] = where((x != y) & (n >= 0), 1, 0) + where(x >= y, 2, 0)
        out[item, 4], out[item, 5] = max(abs(n), 3) * min(n, 5), n / 4
        # Float32 stays so beside its like, and widens beside a Python float.
        out[item, 6], out[item, 7] = x * float32(0.1), x * 0.1
        out[item, 8] = cast(cast(n / 3, int32), float64)
        out[item, 9] = xs[where(n > 0, item, 0)]

    return body


def halving(scratch):
    def body(item, values, counts):
        value = values[item]
        count = value - value
        while any_lane(value > 1):
            count += where(value > 1, 1.0, 0.0)
            value = where(value > 1, value / 2, value)
        counts[item] = count

    return body


def reversing(scratch):
    def body(item, signal, starts, count, out):
        held, turned = scratch(80, float64), scratch(80, float64)
        fetch(signal, starts[item], count, held)
        for index in range(count):
            turned[index] = held[count - 1 - index]
        stow(turned, count, out, item * count)

    return body


@cache
def compiled(factory, registers, crowded=False):
    return Kernel(factory, registers, crowded=crowded)


@given(st.lists(st.tuples(*[st.sampled_from(SPECIAL)] * 2, st.integers(-9, 9)), min_size=1))
@pytest.mark.parametrize("registers", [1, 2])
def test_arithmetic_promotes_and_treats_nan_as_scalars_do(registers, rows):
    xs, ys, ns = (torch.tensor(column) for column in zip(*rows, strict=True))
    alone, in_lanes = torch.zeros(2, len(rows), 10, dtype=torch.float64)
    compiled(arithmetic, 0).launch(len(rows), xs, ys, ns, alone)
    compiled(arithmetic, registers).launch(len(rows), xs, ys, ns, in_lanes)
    np.testing.assert_array_equal(in_lanes, alone)
    np.testing.assert_array_equal(in_lanes[:, 6], xs * 0.1)
    np.testing.assert_array_equal(in_lanes[:, 7], xs.double() * 0.1)
    np.testing.assert_array_equal(in_lanes[:, 8], (ns / 3).trunc())


@given(st.lists(st.integers(1, 1 << 40), min_size=1, max_size=40))
def test_a_loop_runs_until_its_slowest_lane_is_done_and_spare_lanes_write_nowhere(numbers):
    counts = torch.full((len(numbers) + 40,), -1.0).double()
    compiled(halving, 1).launch(len(numbers), torch.tensor(numbers, dtype=torch.float64), counts)
    assert counts.tolist() == [(number - 1).bit_length() for number in numbers] + [-1] * 40


@given(st.lists(st.integers(0, 120), min_size=1, max_size=40), st.integers(0, 80))
@pytest.mark.parametrize("lanes", [(0, False), (1, True), (1, False), (2, False)])
def test_runs_of_any_length_are_fetched_and_stowed(lanes, starts, count):
    signal, out = torch.arange(200.0), torch.full((len(starts) * count + 1,), -1.0)
    compiled(reversing, *lanes).launch(len(starts), signal, torch.tensor(starts), count, out)
    assert out.tolist() == [start + n for start in starts for n in range(count)[::-1]] + [-1]
