"""Why a link failed, in the same words whichever transport met it.

No message names the host that it is about, so that hosts with one cause fold into one line.
"""

import os

from fleetprof.text import printable
from fleetprof.transports.stream import LinkError


class Dropped(LinkError):
    """The server hung up before the login, as sshd does beyond MaxStartups. Worth a retry."""

    def __init__(self) -> None:
        super().__init__(
            "the connection was closed before the login. "
            "Check that this port is sshd's, and its MaxStartups and access rules."
        )


def unknown_name() -> LinkError:
    return LinkError("the name does not resolve. Check its spelling, or give the host an address.")


def unreachable(port: int, reason: str) -> LinkError:
    return LinkError(
        f"cannot connect to port {port}: {printable(reason).lower()}. "
        "Check that the host is up and that sshd listens there."
    )


def silent(port: int) -> LinkError:
    return LinkError(
        f"timed out: port {port} accepts connections, but no SSH login came of it. "
        "Check that it is sshd's port and that the host is not hung."
    )


def refused_login(user: str, detail: str = "") -> LinkError:
    remedy = detail or "Check ssh.user and ssh.key, or load the key with ssh-add."
    return LinkError(f"login refused for user {printable(user)}. {remedy}", final=True)


def unknown_key() -> LinkError:
    return LinkError(
        "unknown host key. Log in once with ssh to check and record it, "
        "or set ssh.host_keys: accept-new.",
        final=True,
    )


def changed_key(file: str) -> LinkError:
    return LinkError(
        f"the host key has changed: it is not the one in {printable(file)}. "
        "If the host was reinstalled, remove the old key with ssh-keygen -R.",
        final=True,
    )


def revoked_key() -> LinkError:
    return LinkError("the host key is revoked. Ask the host's owner for a new one.", final=True)


def at_jump_host(name: str, error: LinkError) -> LinkError:
    if isinstance(error, Dropped):
        return error
    return LinkError(f"jump host {printable(name)}: {error}", final=error.final)


def closed() -> LinkError:
    return LinkError("the connection was closed")


def stalled() -> LinkError:
    return LinkError("the host has stopped reading. Check its load and its network.")


def lost(detail: str = "") -> LinkError:
    return LinkError("the connection was lost" + (f": {detail}" if detail else ""))


def ended(status: int | None, stderr: bytes) -> LinkError:
    """The command's own end. A negative status is a signal."""
    if status is None:
        how = "closed its output"
    elif status < 0:
        how = f"was ended by signal {-status}"
    else:
        how = f"exited with status {status}"
    said = last_words(stderr)
    return LinkError(f"the command on the host {how}" + (f": {said}" if said else ""))


def last_words(output: bytes) -> str:
    """The last lines of a program's output, as one that is fit to print."""
    lines = [line.strip() for line in os.fsdecode(output).splitlines() if line.strip()]
    return printable("; ".join(lines[-2:])[-300:])
