import pytest
import torch

from gpuprof.errors import GpuprofError
from gpuprof.models.regressors.factors import cholesky, inverse_factors, nystrom


def positive(size, seed=0):
    values = torch.randn(size, 2 * size, generator=torch.Generator().manual_seed(seed))
    return values @ values.T / size


@pytest.mark.parametrize("size", [1, 7, 257, 700])
def test_an_inverse_factor_whitens_its_matrix(size):
    matrices = torch.stack([positive(size, seed) for seed in range(2)])
    whiten = inverse_factors(matrices)
    assert torch.allclose(whiten @ matrices @ whiten.mT, torch.eye(size), atol=1e-4)


def test_a_matrix_that_rounding_made_indefinite_is_mended_and_its_neighbour_is_not():
    matrices = torch.stack([positive(9), torch.ones(9, 9) - 1e-6 * torch.eye(9)])
    factors = cholesky(matrices)
    assert torch.equal(factors[0], torch.linalg.cholesky(matrices[0]))
    assert torch.allclose(factors[1] @ factors[1].T, matrices[1], atol=1e-3)


@pytest.mark.parametrize("wrong", [-1.0, torch.nan])
def test_a_hopeless_matrix_is_an_error(wrong):
    with pytest.raises(GpuprofError, match="cannot be factorised"):
        cholesky(torch.stack([positive(9), wrong * positive(9)]))


def test_nystroms_features_of_the_landmarks_give_their_kernel_back():
    kernel, features = positive(30), torch.empty(30, 30)
    nystrom(kernel, 0.0, lambda block: kernel[block], features)
    assert torch.allclose(features @ features.T, kernel, atol=1e-4)
