"""Digests of this package's code, by which stored results and compiled kernels go stale."""

import hashlib
import re
from functools import cache
from pathlib import Path

PACKAGE = Path(__file__).parent
IMPORT = re.compile(r"^\s*(?:from|import) (gpuprof[\w.]*)(?: import (\([^)]*\)|.*))?", re.MULTILINE)


def digest(*parts: object) -> str:
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:32]


@cache
def code_version(*modules: str) -> str:
    """A digest of the source of `reached(modules)`."""
    return digest([(module, _source(module)) for module in sorted(reached(*modules))])


def reached(*modules: str) -> set[str]:
    """These modules and all that they import, within this package.

    Settings count by their values, so `conf/` is left out.
    """
    found: set[str] = set()
    waiting = list(modules)
    while waiting:
        module = waiting.pop()
        ours = module.startswith("gpuprof.") and not module.startswith("gpuprof.conf")
        if module in found or not ours or not (source := _source(module)):
            continue
        found.add(module)
        for imported, names in IMPORT.findall(source):
            waiting += [imported, *(f"{imported}.{name}" for name in re.findall(r"\w+", names))]
    return found


@cache
def _source(module: str) -> str:
    """Empty for a name that is no module."""
    try:
        return PACKAGE.joinpath(*module.split(".")[1:]).with_suffix(".py").read_text("utf-8")
    except (FileNotFoundError, NotADirectoryError):
        return ""
