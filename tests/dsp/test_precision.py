import subprocess
import sys
import threading

import pytest
import torch

from gpuprof.dsp.precision import full_precision
from tests.streams import SIGNAL_STREAMS, babble, batch_of, fitted_extractor

SWITCHED = """
import torch
from gpuprof.dsp.precision import full_precision
b = torch.backends
def state():
    try:
        older = torch.get_float32_matmul_precision()
    except RuntimeError:
        older = None
    switches = b.cuda.matmul, b.cudnn.conv, b.cudnn.rnn, b.mkldnn.matmul, b.mkldnn.rnn
    return older, [switch.fp32_precision for switch in switches], b.cuda.cudnn_sdp_enabled()
for choice in (
    "b.cuda.matmul.allow_tf32 = True",
    "torch.set_float32_matmul_precision('medium')",
    "torch.set_float32_matmul_precision('highest'); b.cuda.matmul.fp32_precision = 'tf32'",
    "b.cuda.matmul.fp32_precision = 'none'; b.fp32_precision = 'tf32'",
):
    exec(choice)
    before = state()
    with full_precision():
        _, inside, attention = state()
        assert not ({"tf32", "bf16"} & set(inside) or attention or b.cuda.matmul.allow_tf32), choice
    assert state() == before, choice
"""


def test_each_way_to_choose_tf32_is_set_aside_and_put_back():
    assert subprocess.run([sys.executable, "-c", SWITCHED], check=False).returncode == 0


@pytest.fixture
def reduced():
    torch.set_float32_matmul_precision("medium")
    yield
    torch.set_float32_matmul_precision("highest")


def test_a_callers_precision_changes_no_value(device, request):
    extractor = fitted_extractor(SIGNAL_STREAMS).to(device)
    expected = extractor(batch_of(*babble(), device=device))
    request.getfixturevalue("reduced")
    with torch.autocast(device.type):
        found = extractor(batch_of(*babble(), device=device))
    torch.testing.assert_close(found, expected, rtol=0, atol=0, equal_nan=True)


@pytest.mark.usefixtures("reduced")
def test_one_threads_leaving_does_not_expose_another():
    with full_precision():
        thread = threading.Thread(target=full_precision()(lambda: None))
        thread.start()
        thread.join()
        assert torch.get_float32_matmul_precision() == "highest"
    assert torch.get_float32_matmul_precision() == "medium"
