"""A part of the package imports only from the parts above it."""

import ast
from pathlib import Path

import pytest

import gpuprof

PACKAGE = Path(gpuprof.__file__).parent
ORDER = [
    *("errors", "units", "files", "source", "processes", "kernels", "conf", "dsp", "audio"),
    *("corpus", "features", "models", "output", "engine", "scoring", "training", "evaluation"),
    *("reference", "modules", "api", "transformer", "benchmarks", "demo", "commands", "cli"),
    "__main__",
]
PEERS = {"opensmile", "parselmouth", "librosa", "torchaudio"}


def imported(part):
    """Every module that a part names, also inside functions."""
    for path in [*PACKAGE.glob(f"{part}.py"), *(PACKAGE / part).rglob("*.py")]:
        for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
            if isinstance(node, ast.Import):
                yield from (alias.name.split(".") for alias in node.names)
            elif isinstance(node, ast.ImportFrom):
                assert node.level == 0, f"{path} has a relative import"
                yield from ([*node.module.split("."), alias.name] for alias in node.names)


def test_every_part_has_a_place():
    parts = {path.stem for path in PACKAGE.iterdir()} - {"__init__", "__pycache__", "py"}
    assert parts == set(ORDER)


@pytest.mark.parametrize("part", ORDER)
def test_nothing_is_imported_from_below(part):
    ours = {name[1] for name in imported(part) if name[0] == "gpuprof" and len(name) > 1}
    assert ours <= {"__version__", *ORDER[: ORDER.index(part) + 1]}


def test_only_benchmarks_import_the_peers():
    users = {part for part in ORDER if PEERS & {name[0] for name in imported(part)}}
    assert users == {"benchmarks"}
