"""Each setting with its default and its meaning, which is the comment above its field."""

import dataclasses
import inspect
import re
from collections.abc import Iterator
from typing import Any, NamedTuple

from gpuprof.conf.schema import Config

COMMENTED_FIELD = re.compile(r"((?:^    # .*\n)+)    (\w+):", re.MULTILINE)


class Setting(NamedTuple):
    key: str
    default: Any
    meaning: str


def settings(section: Any = None, prefix: str = "") -> Iterator[Setting]:
    """Those at the top come first."""
    section = section or Config()
    sources = map(inspect.getsource, reversed(type(section).__mro__[:-1]))
    comments = {name: text for own in sources for text, name in COMMENTED_FIELD.findall(own)}
    inner = {name: own for name, own in vars(section).items() if dataclasses.is_dataclass(own)}
    for name, default in vars(section).items():
        if name not in inner:
            meaning = " ".join(comments.get(name, "").replace("    # ", "").split())
            yield Setting(prefix + name, default, meaning.replace("`", ""))
    for name, own in inner.items():
        yield from settings(own, f"{prefix}{name}.")
