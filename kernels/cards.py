"""Whether this installation can run on a GPU at all, and if not, why and what to do."""

import ctypes
import re
import warnings

import torch

from gpuprof.errors import first_line

CUDA_12_INSTALL = "install a torch built for CUDA 12, then gpuprof's `cu12` extra"
NO_GPU = "no CUDA GPU is found"


def driver_cuda() -> tuple[int, int] | None:
    """The newest CUDA that NVIDIA's driver runs; None without a driver."""
    version = ctypes.c_int()
    try:
        ctypes.CDLL("libcuda.so.1").cuDriverGetVersion(ctypes.byref(version))
    except OSError:
        return None
    return (version.value // 1000, version.value % 1000 // 10) if version.value else None


def node_obstacle() -> str | None:
    """What keeps torch from every GPU; `NO_GPU` if there is none to use."""
    with warnings.catch_warnings(record=True) as complaints:
        warnings.simplefilter("always")
        available = torch.cuda.is_available()
    if available:
        return None
    driver, built = driver_cuda(), torch.version.cuda
    if driver and built is None:
        return f"torch {torch.__version__} is built for the CPU only: install one built for CUDA"
    if driver and built and driver[0] < int(built.partition(".")[0]):
        other = f", or {CUDA_12_INSTALL}" if driver[0] == 12 else ""
        return (
            f"NVIDIA's driver is too old: it runs up to CUDA {driver[0]}.{driver[1]}, and torch "
            f"is built for CUDA {built}. Upgrade the driver{other}"
        )
    if complaints:
        return f"torch cannot start CUDA: {first_line(complaints[0].message)}"
    return NO_GPU


def card_obstacle(device: torch.device) -> str | None:
    """What keeps torch from one GPU, given no `node_obstacle`."""
    try:
        with warnings.catch_warnings(action="ignore"):  # torch's own account of the same.
            card = torch.cuda.get_device_properties(device)
    except RuntimeError as error:  # As in a process forked from one that used CUDA.
        return f"torch cannot start CUDA: {first_line(error)}"
    capability, built = (card.major, card.minor), torch.cuda.get_arch_list()
    if not built or any(_runs_on(target, capability) for target in built):
        return None
    newest = max(map(_capability, built))
    remedy = "upgrade torch" if capability > newest else CUDA_12_INSTALL
    return (
        f"torch {torch.__version__} has no code for the {card.name} (compute capability "
        f"{card.major}.{card.minor}): {remedy}"
    )


def usable_gpu() -> torch.device | None:
    """The current GPU, unless there is an obstacle."""
    device = torch.device("cuda")
    return None if node_obstacle() or card_obstacle(device) else device


def _capability(target: str) -> tuple[int, int]:
    return divmod(int(re.sub(r"\D", "", target)), 10)


def _runs_on(target: str, card: tuple[int, int]) -> bool:
    """Machine code (`sm_80`) runs within its generation, and PTX (`compute_80`) on all later."""
    built = _capability(target)
    return built <= card and (target.startswith("compute") or built[0] == card[0])
