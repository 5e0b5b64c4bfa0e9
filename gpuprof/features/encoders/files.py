"""Where an encoder's files are: in a folder, in the Hugging Face cache, or still on the hub."""

import hashlib
import logging
from pathlib import Path

from gpuprof.errors import GpuprofError, UsageError

logger = logging.getLogger(__name__)

CONFIG, WEIGHTS = "config.json", "model.safetensors"
HUB_TIMEOUT_SECONDS = 10
KNOWN_REVISIONS = {"openai/whisper-small": "973afd24965f72e36ca33b3055d56a652f456b4d"}


def locate(encoder: str, revision: str | None) -> tuple[Path, str]:
    """The folder that holds the encoder, downloaded if need be, and its exact revision.

    A hub revision is a commit. That of a folder is the SHA-256 of its weights.
    """
    folder = Path(encoder).expanduser()
    if folder.is_dir():
        return folder.resolve(), _folder_revision(folder, revision)
    revision = _hub_revision(encoder, revision)
    folder = _cached(encoder, revision) or _download(encoder, revision)
    return folder, folder.name


def is_here(encoder: str, revision: str | None) -> bool:
    """Whether `locate` needs no network."""
    is_folder = Path(encoder).expanduser().is_dir()
    return is_folder or _cached(encoder, _hub_revision(encoder, revision)) is not None


def _hub_revision(name: str, revision: str | None) -> str:
    return revision or KNOWN_REVISIONS.get(name, "main")


def _folder_revision(folder: Path, expected: str | None) -> str:
    for name in (CONFIG, WEIGHTS):
        if not (folder / name).is_file():
            raise UsageError(f"the encoder folder {folder} has no {name}")
    with (folder / WEIGHTS).open("rb") as file:
        revision = hashlib.file_digest(file, "sha256").hexdigest()
    if expected not in (None, revision):
        raise UsageError(
            f"the weights in {folder} are not those of revision {expected}: they have changed "
            "since the model was trained, or features.embedding.revision is wrong"
        )
    return revision


def _cached(name: str, revision: str) -> Path | None:
    import huggingface_hub as hub

    try:
        found = [hub.try_to_load_from_cache(name, f, revision=revision) for f in (CONFIG, WEIGHTS)]
    except (ValueError, OSError):  # No name of the hub's, or a cache that cannot be read.
        return None
    return Path(str(found[0])).parent if all(isinstance(path, str) for path in found) else None


def _download(name: str, revision: str) -> Path:
    import huggingface_hub as hub
    from huggingface_hub import errors

    try:
        # One quick question first, since a download retries for long where there is no network.
        url = hub.hf_hub_url(name, WEIGHTS, revision=revision)
        found = hub.get_hf_file_metadata(url, timeout=HUB_TIMEOUT_SECONDS)
        logger.warning("Downloading %s (%d MB), this once", name, (found.size or 0) / 1e6)
        paths = [hub.hf_hub_download(name, file, revision=revision) for file in (CONFIG, WEIGHTS)]
    except (
        errors.HFValidationError,
        errors.RepositoryNotFoundError,
        errors.RevisionNotFoundError,
        errors.RemoteEntryNotFoundError,
    ) as error:
        raise UsageError(
            f"the encoder {name!r} is neither a folder nor a Hugging Face model with {WEIGHTS} "
            f"at revision {revision}"
        ) from error
    except Exception as error:  # The hub's HTTP client, and so its errors, vary by version.
        cause = (str(error).splitlines() or [type(error).__name__])[0]
        raise GpuprofError(
            f"the encoder {name} is not on this machine and cannot be downloaded ({cause}). "
            "Use --model classic, which needs no download, or run `gpuprof fetch` on a machine "
            f"with a network and share its {hub.constants.HF_HUB_CACHE} through HF_HUB_CACHE"
        ) from error
    return Path(paths[0]).parent
