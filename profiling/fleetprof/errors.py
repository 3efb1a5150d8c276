"""Exit codes, and the errors that end a command."""

import errno
from enum import IntEnum

NO_ROOM = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)


class ExitCode(IntEnum):
    OK = 0
    USAGE = 1
    CHECK_FAILED = 2
    APP_FAILED = 3
    PARTIAL = 4
    NOT_CLEAN = 5
    REGRESSION = 6
    BUG = 70  # EX_SOFTWARE
    INTERRUPTED = 130


class FleetprofError(Exception):
    """One or more problems, each a line that says where, what, and how to fix it."""

    exit_code = ExitCode.USAGE

    def __init__(self, *problems: str) -> None:
        super().__init__("\n".join(problems))
        self.problems = problems


class UsageError(FleetprofError):
    """A wrong file or flag. Nothing was started."""


class CheckError(FleetprofError):
    """A check failed or a host could not be reached. No app was started."""

    exit_code = ExitCode.CHECK_FAILED


class InternalError(FleetprofError):
    """A bug of ours."""

    exit_code = ExitCode.BUG


class PartialError(FleetprofError):
    """The run took place, but its results are not all here."""

    exit_code = ExitCode.PARTIAL


def unwritable(path: object, error: OSError, flag: str) -> UsageError:
    return UsageError(f"{path}: cannot be written: {error.strerror}. Change {flag}.")


def unstorable(error: OSError, task: str = "collect") -> str:
    """Why a run's folder takes no more, and what to do before `task` is run again."""
    if isinstance(error, FileNotFoundError):
        return (
            "the run's folder has been moved or deleted. Give its new place to "
            "`collect --out`, or run `collect --hosts`."
        )
    if error.errno in NO_ROOM:
        remedy = "Make room"
    elif error.errno in (errno.EACCES, errno.EPERM, errno.EROFS):
        remedy = "Make the folder writable, or copy the run to one that is"
    else:
        remedy = "Mend that"
    return f"{error.strerror}. {remedy}, then run `{task}`."
