from pathlib import Path

import pytest
import torch
from hypothesis import settings

DATA = Path(__file__).resolve().parents[2] / "shared" / "data"

settings.register_profile("quick", derandomize=True, deadline=None, max_examples=30, database=None)
settings.load_profile("quick")


def pytest_addoption(parser):
    parser.addoption("--every-card", action="store_true", help="link kernels for more GPUs")


def pytest_runtest_setup(item):
    if item.get_closest_marker("every_card") and not item.config.getoption("--every-card"):
        pytest.skip("runs with --every-card")
    if item.get_closest_marker("corpus") and not DATA.is_dir():
        pytest.skip("needs real speech in ../shared/data")
    if item.get_closest_marker("cuda") and not torch.cuda.is_available():
        pytest.skip("needs a GPU")


@pytest.fixture(scope="session")
def data():
    """The folder of real speech, for tests marked `corpus`."""
    return DATA


@pytest.fixture(scope="session", params=["cpu", pytest.param("cuda", marks=pytest.mark.cuda)])
def device(request):
    return torch.device(request.param)


@pytest.fixture(scope="session", autouse=True)
def private_cache(tmp_path_factory):
    """Keeps tests out of the user's feature cache."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("GPUPROF_CACHE", str(tmp_path_factory.mktemp("cache")))
        yield
