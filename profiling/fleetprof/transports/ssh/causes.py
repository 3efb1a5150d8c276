"""Why a login failed, in the same words whether paramiko or `ssh` met it.

No message names the host that it is about, so that hosts with one cause fold into one line.
"""

from fleetprof.text import printable
from fleetprof.transports.stream import LinkError


class NeedsOpenssh(Exception):
    """The host needs something that paramiko lacks."""


class Locked(Exception):
    """No key was accepted, but these files need a passphrase and have not been tried."""

    def __init__(self, user: str, paths: list[str]) -> None:
        self.user, self.paths = user, paths


class Dropped(LinkError):
    """The server hung up before the login, as sshd does beyond MaxStartups. Worth a retry."""

    def __init__(self) -> None:
        super().__init__(
            "the connection was closed before the login. "
            "Check that this port is sshd's, and its MaxStartups and access rules. After refused "
            "logins, PerSourcePenalties shuts an address out for up to 10 minutes."
        )


class WantsDialogue(LinkError):
    """The server insists on a keyboard-interactive step, which may or may not ask anything."""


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


def wants_answers(user: str) -> LinkError:
    return WantsDialogue(
        f"login refused for user {printable(user)}. The server asks for a password or a code: "
        "log in once with ControlMaster and ControlPersist set.",
        final=True,
    )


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
    return type(error)(f"jump host {printable(name)}: {error}", final=error.final)
