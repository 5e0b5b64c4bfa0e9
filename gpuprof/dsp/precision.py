"""Keeps a caller's choices for its own networks from changing our values."""

import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from typing import Any

import torch

_lock = threading.Lock()
_users = 0
_undo = ExitStack()


@contextmanager
def full_precision() -> Iterator[None]:
    """Float32 means float32 inside: no autocast, and no TF32 or bfloat16 within products.

    cuDNN's attention is off too, since it builds a plan for each shape and thread. All but autocast
    are switches of the whole process, so they go back when the last thread leaves.
    """
    global _users
    with _lock:
        if not _users:
            _switch_off()
        _users += 1
    try:
        with torch.autocast("cpu", enabled=False), torch.autocast("cuda", enabled=False):
            yield
    finally:
        with _lock:
            _users -= 1
            if not _users:
                _undo.close()


def _switch_off() -> None:
    backends: Any = torch.backends
    products = [backends.cuda.matmul, backends.mkldnn.matmul]
    layers = [backends.cudnn.conv, backends.cudnn.rnn, backends.mkldnn.conv, backends.mkldnn.rnn]
    switches = [*products, *layers]
    reduced = [switch for switch in switches if switch.fp32_precision in ("tf32", "bf16")]
    for switch in reduced:
        _undo.callback(setattr, switch, "fp32_precision", switch.fp32_precision)
    # torch refuses to read its older switch where the newer ones contradict it.
    with suppress(RuntimeError):
        if (older := torch.get_float32_matmul_precision()) != "highest":
            for switch in products:  # The older one sets these too.
                _undo.callback(setattr, switch, "fp32_precision", switch.fp32_precision)
            _undo.callback(torch.set_float32_matmul_precision, older)
            torch.set_float32_matmul_precision("highest")
    for switch in reduced:
        switch.fp32_precision = "ieee"
    _undo.callback(backends.cuda.enable_cudnn_sdp, backends.cuda.cudnn_sdp_enabled())
    backends.cuda.enable_cudnn_sdp(False)
