"""A part of the package imports only from the parts above it."""

import ast
from collections import Counter
from pathlib import Path

import pytest

import gpuprof

PACKAGE = Path(gpuprof.__file__).parent
ORDER = [
    *(
        "errors",
        "messages",
        "units",
        "files",
        "source",
        "processes",
        "kernels",
        "conf",
        "dsp",
        "audio",
    ),
    *("hearing", "corpus", "features", "models", "output", "engine", "scoring", "training"),
    *(
        "evaluation",
        "auditing",
        "reference",
        "functional",
        "modules",
        "api",
        "transformer",
        "benchmarks",
        "demo",
    ),
    *("commands", "help", "cli", "__main__"),
]
PEERS = {"opensmile", "parselmouth", "librosa", "torchaudio"}


def files_of(part):
    return [*PACKAGE.glob(f"{part}.py"), *(PACKAGE / part).rglob("*.py")]


def imported(part):
    """Every module that a part names, also inside functions."""
    for path in files_of(part):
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


def test_no_class_name_means_two_things():
    """A stream is named for its setting, and the reference for what it mirrors."""
    parts = set(ORDER) - {"features", "reference"}
    paths = [path for part in parts for path in files_of(part)]
    trees = (ast.parse(path.read_text(encoding="utf-8")) for path in paths)
    names = Counter(n.name for tree in trees for n in tree.body if isinstance(n, ast.ClassDef))
    assert [name for name, count in names.items() if count > 1] == []
