"""Telling what the host cannot do from a bug in the agent."""

import errno


class Refusal(Exception):
    """Something that the host cannot do. The text is for the user, with the remedy."""

    def __init__(self, text: str, traceback: str = "") -> None:
        super().__init__(text)
        self.traceback = traceback  # of a bug in another of the agent's processes


def explain(error: Exception) -> str:
    if isinstance(error, OSError) and error.strerror:
        text = f"{error.filename}: {error.strerror}" if error.filename else error.strerror
        is_full = error.errno in (errno.ENOSPC, errno.EDQUOT)
        return text + (". Free some space, or set workdir." if is_full else ".")
    if isinstance(error, (OSError, Refusal)):
        return str(error)
    return f"fleetprof has a bug: its agent raised {error!r}"


def traceback_of(error: Exception) -> str:
    """Empty unless it is a bug."""
    if isinstance(error, (OSError, Refusal)):
        return error.traceback if isinstance(error, Refusal) else ""
    import traceback

    return "".join(traceback.format_exception(type(error), error, error.__traceback__))
