"""Picks the reader of a container, and imports only that one."""

from typing import Any, BinaryIO

from gpuprof.audio.containers.container import Archive, Container
from gpuprof.audio.storage.names import is_parquet


def open_archive(path: str, file: BinaryIO) -> Archive[Any]:
    file.seek(0)
    if path.lower().endswith(".zip"):
        from gpuprof.audio.containers.zip import Zip

        return Zip(file)
    from gpuprof.audio.containers.tar import Tar

    return Tar(file)


def open_container(path: str, file: BinaryIO) -> Container:
    if not is_parquet(path):
        return open_archive(path, file)
    from gpuprof.audio.containers.parquet import ParquetRows

    return ParquetRows(file)
