"""Errors whose message is meant for the user."""


class GpuprofError(Exception):
    """A failure with a known cause: the command prints it and exits with status 1."""


class UsageError(GpuprofError, ValueError):
    """A wrong argument, setting, manifest or model: the command exits with status 2."""


class AudioError(GpuprofError):
    """One recording cannot be used. It becomes a row with this status and never stops a run."""

    def __init__(self, status: str, detail: str) -> None:
        super().__init__(status, detail)
        self.status = status
        self.detail = detail

    def __str__(self) -> str:
        return f"{self.status}: {self.detail}"


def first_line(error: object) -> str:
    """Of a library's message, to quote in one of ours."""
    return str(error).strip().partition("\n")[0]
