"""Files that are not read as they are, by name or by first bytes, and what to do about each."""

import re

UNPACK = "unpack it first"
EXPORT = "export its audio as files or as Parquet"
FORMS = {
    "a 7-Zip archive": (r"7z(\.\d+)?", b"7z\xbc\xaf", UNPACK),
    "a RAR archive": ("rar", b"Rar!", UNPACK),
    "a part of a split archive": (r"z\d\d|(zip|tar|gz)\.(\d+|a[a-z]|part.*)", None, "join them"),
    "a Zstandard file": ("zst|tzst", b"\x28\xb5\x2f\xfd", UNPACK),
    "a compressed file": ("gz|bz2|xz|lz4", b"\x1f\x8b\x08", UNPACK),
    "an Arrow table": ("arrow|feather", b"ARROW1", "pass it in Python, as datasets loads it"),
    "a TFRecord file": (r"tfrecords?(-\d+-of-\d+)?", None, EXPORT),
    "an HDF5 file": ("h5|hdf5", b"\x89HDF", EXPORT),
    "a database": ("mdb|lmdb|sqlite3?|db", b"SQLite format", EXPORT),
    "a Kaldi archive": ("ark", None, EXPORT),
    "a stored array": ("npy|npz|pt|pkl|mat", b"\x93NUMPY", "pass the array in Python"),
    "a YAML file": ("ya?ml", None, "save the manifest as JSON lines"),
    "a zip archive": (None, b"PK\x03\x04", "give it as an input, named .zip"),
    "a Parquet file": (None, b"PAR1", "give it as an input, named .parquet"),
}
"""Suffixes, first bytes, and the remedy."""
_BY_SUFFIX = {
    form: re.compile(rf"\.({suffixes})$", re.IGNORECASE)
    for form, (suffixes, _, _) in FORMS.items()
    if suffixes
}


def unread_form(name: str = "", opening: bytes = b"") -> str | None:
    """What the file is and what to do, if it is one of `FORMS`."""
    for form, (suffixes, magic, remedy) in FORMS.items():
        if (suffixes and _BY_SUFFIX[form].search(name)) or (magic and opening.startswith(magic)):
            return f"{form}, which is not read here: {remedy}"
    return None
