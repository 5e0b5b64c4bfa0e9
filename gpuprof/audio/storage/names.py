"""File names: which are audio, and how a name that is not UTF-8 stands in a table."""

import os
import re
from unicodedata import normalize

AUDIO_SUFFIXES = (
    *(".wav", ".wave", ".bwf", ".rf64", ".w64", ".aif", ".aiff", ".aifc", ".au", ".snd", ".caf"),
    *(".sph", ".nist", ".wv1", ".wv2", ".shn", ".flac", ".wv", ".ape", ".raw", ".pcm"),
    *(".mp3", ".mp2", ".mpga", ".ogg", ".oga", ".opus", ".spx", ".aac", ".ac3", ".amr", ".wma"),
    *(".m4a", ".m4b", ".mp4", ".mov", ".3gp", ".3ga", ".webm", ".weba", ".mka", ".mkv", ".avi"),
)
TAR_SUFFIXES = (".tar", ".tar.gz", ".tgz", ".tar.bz2", ".tbz2", ".tar.xz", ".txz")
ARCHIVE_SUFFIXES = (*TAR_SUFFIXES, ".zip")
PARQUET_SUFFIXES = (".parquet", ".pq")

_ESCAPED_BYTE = re.compile(r"\\x([89a-f][0-9a-f])")


def is_hidden(name: str) -> bool:
    """Dot files, which include macOS's `._` companions, and folders that systems leave behind."""
    return name.startswith(".") or name in ("__MACOSX", "$RECYCLE.BIN", "@eaDir")


def is_audio(name: str) -> bool:
    return name.lower().endswith(AUDIO_SUFFIXES)


def is_archive(name: str) -> bool:
    return name.lower().endswith(ARCHIVE_SUFFIXES)


def is_parquet(name: str) -> bool:
    return name.lower().endswith(PARQUET_SUFFIXES)


def printable(name: str) -> str:
    r"""The name with each byte that is not UTF-8 written as `\xNN`."""
    return name if name.isascii() else os.fsencode(name).decode("utf-8", "backslashreplace")


def on_disk(path: str) -> str:
    """The file that a path in a table means.

    Unless a file has that very name, this undoes `printable`, and tries accents both joined to
    their letters and apart, as macOS writes them.
    """
    if (path.isascii() and "\\x" not in path) or os.path.lexists(path):
        return path
    raw = _ESCAPED_BYTE.sub(lambda match: chr(0xDC00 + int(match[1], 16)), path)
    folder, name = os.path.split(raw)
    forms = (
        form
        for kind in ("NFC", "NFD")
        for form in (normalize(kind, raw), os.path.join(folder, normalize(kind, name)))
    )
    return next(filter(os.path.lexists, forms), raw)
