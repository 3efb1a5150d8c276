"""The controller's limit on open files: raised for many hosts, but not for the apps."""

import contextlib
import resource
from collections.abc import Sequence

_AT_START = resource.getrlimit(resource.RLIMIT_NOFILE)[0]


def allow(count: int) -> None:
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    if soft != resource.RLIM_INFINITY and soft < count:
        most = count if hard == resource.RLIM_INFINITY else min(count, hard)
        with contextlib.suppress(ValueError, OSError):
            resource.setrlimit(resource.RLIMIT_NOFILE, (most, hard))


def as_started(argv: Sequence[str]) -> Sequence[str]:
    """For a command whose limits reach the apps."""
    if resource.getrlimit(resource.RLIMIT_NOFILE)[0] == _AT_START:
        return argv
    return ["/bin/sh", "-c", f'ulimit -Sn {_AT_START}; exec "$@"', "sh", *argv]
