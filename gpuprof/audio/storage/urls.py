"""URLs as text: which store one names, and what in it is secret."""

import os
import posixpath
import re
from urllib.parse import unquote

URL = r"^[A-Za-z][\w+.:-]+://"
LOCAL = "file://"
HIDDEN = "***"
SECRETS = {
    # A user or a password, which may hold a slash; but not a port, with an @ further on.
    r"(://)(?:[^/@\s]+|[^/@:\s]*:\d*[^\d/@\s][^@\s]*)(@)": rf"\1{HIDDEN}\2",
    r"(?i)([?&][\w-]*(?:sig|token|key|credential|secret|password|accessid)[\w-]*=)[^&\s]*": (
        rf"\1{HIDDEN}"
    ),
}
"""Patterns and their replacements, for Python's `re` and for Arrow's."""
STORE = r"^(?P<store>hf://(?:datasets/|spaces/)?[^/]*/[^/@]*|[^/]*://[^/]*)"
"""A bucket, or a repository of the Hugging Face Hub."""
_URL = re.compile(URL)


def is_url(path: str) -> bool:
    return "://" in path and bool(_URL.match(path))


def without_secrets(text: str) -> str:
    for secret, replacement in SECRETS.items() if "://" in text else ():
        text = re.sub(secret, replacement, text)
    return text


def store_of(path: str) -> str:
    """Empty for this machine's own files."""
    return found["store"] if is_url(path) and (found := re.match(STORE, path)) else ""


def plain_path(path: str) -> str:
    """A `file://` URL as its path, and any other URL without `..`, which stores do not resolve."""
    if path.startswith(LOCAL):
        written = path.removeprefix(LOCAL).removeprefix("localhost")
        return written if os.path.lexists(written) else unquote(written)
    if not is_url(path):
        return path
    scheme, _, rest = path.partition("://")
    return f"{scheme}://{posixpath.normpath(rest)}"
