"""Finds what a folder holds, in a fixed order."""

import os
from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

from gpuprof.audio.storage.names import is_hidden
from gpuprof.audio.storage.remote import names_under
from gpuprof.audio.storage.urls import is_url


class Listing(NamedTuple):
    """One folder. Emptying `folders` keeps the walk out of them.

    Attributes:
        relative: from the root; empty, or ending in a slash.
        error: why it could not be listed.
    """

    path: str
    relative: str
    files: list[str]
    folders: list[str]
    error: str | None = None


def walk(root: str) -> Iterator[Listing]:
    """Each folder once, by name, files first. Follows links, except into the root or above it."""
    return _walk_store(root) if is_url(root) else _walk_disk(root)


def _walk_store(root: str) -> Iterator[Listing]:
    """From one listing of all its files."""
    files: dict[str, list[str]] = defaultdict(list)
    folders: dict[str, set[str]] = defaultdict(set)
    for *above, name in (name.split("/") for name in names_under(root)):
        if not any(map(is_hidden, (*above, name))):
            relative = ""
            for folder in above:
                folders[relative].add(folder)
                relative += f"{folder}/"
            files[relative].append(name)
    stack = [""]
    while stack:
        relative = stack.pop()
        path = f"{root}/{relative}".removesuffix("/")
        yield (
            listing := Listing(path, relative, sorted(files[relative]), sorted(folders[relative]))
        )
        stack += [f"{relative}{name}/" for name in reversed(listing.folders)]


def _walk_disk(root: str) -> Iterator[Listing]:
    real_root = os.path.join(os.path.realpath(root), "")
    seen = set()
    stack = [(root, "", real_root)]
    while stack:
        path, relative, real = stack.pop()
        if real in seen:
            continue
        seen.add(real)
        files, folders = [], {}
        try:
            with os.scandir(path) as entries:
                for entry in entries:
                    if is_hidden(entry.name):
                        continue
                    if not entry.is_symlink():
                        if entry.is_dir():
                            folders[entry.name] = f"{real}{entry.name}/"
                        else:
                            files.append(entry.name)
                    elif not os.path.isdir(entry.path):
                        files.append(entry.name)
                    else:
                        target = os.path.join(os.path.realpath(entry.path), "")
                        if not (real_root.startswith(target) or _is_walked(target, real_root)):
                            folders[entry.name] = target
        except OSError as error:
            yield Listing(path, relative, [], [], str(error.strerror).lower())
            continue
        listing = Listing(path, relative, sorted(files), sorted(folders))
        yield listing
        stack += [
            (os.path.join(path, name), f"{relative}{name}/", folders[name])
            for name in reversed(listing.folders)
        ]


def _is_walked(folder: str, root: str) -> bool:
    return folder.startswith(root) and not any(map(is_hidden, folder[len(root) :].split("/")))
