"""The `ssh` options, and what ssh makes of them. It is asked with -G, so the answer is exact."""

import contextlib
import os
import pwd
import re
import subprocess
import threading
from collections.abc import Hashable, Mapping, Sequence
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Annotated, Literal, NamedTuple
from urllib.parse import urlsplit

from pydantic import BaseModel

from fleetprof.transports.base import Port, User, written_like
from fleetprof.transports.stream import LinkError, said_last

_MAX_HOPS = 8
_ASKED_AHEAD_AT_ONCE = 8
Jump = Annotated[str, written_like(r"[^\s-]\S*", "a jump host", "user@bastion:22,inner")]


class Ssh(BaseModel, frozen=True, defer_build=True):
    """What is None is left to the user's SSH configuration."""

    user: User | None = None
    port: Port | None = None
    key: Path | None = None
    jump: Jump | None = None
    config: Path | None = None
    host_keys: Literal["strict", "accept-new"] = "strict"


class Destination(Ssh, frozen=True):
    address: str
    ssh_args: tuple[str, ...] = ()  # from an Ansible inventory


class Settings(NamedTuple):
    route: Destination
    options: Mapping[str, Sequence[str]]  # as `ssh -G` prints them
    hostname: str
    port: int
    user: str
    jump: "Settings | None" = None  # the hop just before this one

    def get(self, name: str) -> str:
        """An option's value; "" if it is unset or off."""
        value = self.options.get(name, [""])[0]
        return "" if value in ("none", "no", "false") else value

    @property
    def accepts_new_key(self) -> bool:
        """A configuration that turns checking off gets this much: a changed key never passes."""
        lenient = self.get("stricthostkeychecking") in ("", "accept-new")
        return lenient or self.route.host_keys == "accept-new"

    @property
    def hops(self) -> "list[Settings]":
        """The jump hosts in order, then the host."""
        return [*self.jump.hops, self] if self.jump else [self]

    @property
    def login(self) -> Hashable:
        """Equal for the aliases of one account."""
        options = [(k, *map(self.expand, v)) for k, v in self.options.items() if k != "host"]
        return (*options, self.accepts_new_key, self.jump and self.jump.login)

    @property
    def has_master(self) -> bool:
        return os.path.exists(self.get("controlpath"))

    def paths(self, name: str) -> list[str]:
        values = self.options.get(name, [])
        if name.endswith("knownhostsfile"):  # several on a line, with no quotes around spaces
            values = [path for line in values for path in re.split(r" (?=[/~])", line)]
        return [_at_home(self.expand(os.path.expandvars(v))) for v in values if v != "none"]

    def expand(self, text: str) -> str:
        """Fill in ssh's % tokens."""
        if "%" not in text:
            return text
        me, here = pwd.getpwuid(os.getuid()), os.uname().nodename
        tokens = {
            "%": "%",
            "d": me.pw_dir,
            "h": self.hostname,
            "i": str(me.pw_uid),
            "k": self.get("hostkeyalias") or self.route.address,
            "L": here.partition(".")[0],
            "l": here,
            "n": self.route.address,
            "p": str(self.port),
            "r": self.user,
            "u": me.pw_name,
        }
        return re.sub("%(.)", lambda match: tokens.get(match[1], match[0]), text)

    def algorithms(self, name: str, *preferred: str) -> list[str]:
        """Those that the configuration allows, in its order but with the preferred in front."""
        return sorted(self.get(name).split(","), key=lambda each: not each.startswith(preferred))

    @property
    def ciphers(self) -> list[str]:
        return self.algorithms("ciphers", "aes128-gcm")  # the fastest, where a CPU has AES


class Resolver:
    """Runs `ssh -G` once for each host. Thread-safe."""

    def __init__(self, expected: Sequence[Destination]) -> None:
        self._turns: dict[Destination, threading.Lock] = {}
        self._answers: dict[Destination, Settings] = {}
        # Starting now lets the calls run while the controller is still importing paramiko.
        for first in range(min(len(expected), _ASKED_AHEAD_AT_ONCE)):
            share = expected[first::_ASKED_AHEAD_AT_ONCE]
            threading.Thread(target=self._ask_ahead, args=[share], daemon=True).start()

    def _ask_ahead(self, routes: Sequence[Destination]) -> None:
        with contextlib.suppress(LinkError, OSError):  # the login meets it again, and reports it
            for route in routes:
                self.settings(route)

    def settings(self, route: Destination, hops: int = 0) -> Settings:
        if hops > _MAX_HOPS:
            raise LinkError(
                f"there are over {_MAX_HOPS} jump hosts, or they form a loop. Check ProxyJump.",
                final=True,
            )
        route = _not_through_itself(route)
        with self._turns.setdefault(route, threading.Lock()):
            if route not in self._answers:
                self._answers[route] = _ask_ssh(route)
        settings = self._answers[route]
        if chain := settings.get("proxyjump"):
            jump = self.settings(_last_hop(settings.expand(chain), route), hops + 1)
            return settings._replace(jump=jump)
        return settings


def arguments(route: Destination) -> list[str]:
    """The route as ssh's options, less its `jump`."""
    flags = {"-F": route.config, "-p": route.port, "-l": route.user, "-i": route.key}
    given = [word for flag, value in flags.items() if value for word in (flag, str(value))]
    return [*given, *route.ssh_args]


def matches(name: str, patterns: Sequence[str]) -> bool:
    """ssh's patterns: `*` and `?`, where one that starts with `!` overrules the rest."""
    hits = [p for p in patterns if fnmatchcase(name, p.removeprefix("!").replace("[", "[[]"))]
    return bool(hits) and not any(pattern.startswith("!") for pattern in hits)


def _ask_ssh(route: Destination) -> Settings:
    jump = ["-J", route.jump] if route.jump else []
    try:
        done = subprocess.run(
            ["ssh", "-G", "-T", *jump, *arguments(route), "--", route.address],
            stdin=subprocess.DEVNULL,
            capture_output=True,
            start_new_session=True,
            timeout=30,
        )
    except FileNotFoundError:
        raise LinkError(
            "the controller has no ssh program. Install the OpenSSH client.", final=True
        ) from None
    except subprocess.TimeoutExpired:
        raise LinkError("ssh -G hangs. Check `Match exec` in the SSH configuration.") from None
    options: dict[str, list[str]] = {}
    for line in os.fsdecode(done.stdout).splitlines():
        name, _, value = line.partition(" ")
        options.setdefault(name, []).append(value)
    if done.returncode or "hostname" not in options:
        raise LinkError(f"ssh rejects its settings: {said_last(done.stderr)}", final=True)
    hostname, port, user = (options[name][0] for name in ("hostname", "port", "user"))
    return Settings(route, options, hostname, int(port), user)


def _not_through_itself(route: Destination) -> Destination:
    """`ssh.jump` holds for all hosts, and one of them may be the jump host."""
    hops = route.jump.split(",") if route.jump else []
    for index, hop in enumerate(hops):
        place = hop.removeprefix("ssh://").rpartition("@")[2]
        ports = [f":{route.port or 22}", *([""] if route.port in (None, 22) else [])]
        if place in [route.address + port for port in ports]:
            return route.model_copy(update={"jump": ",".join(hops[:index]) or None})
    return route


def _last_hop(chain: str, route: Destination) -> Destination:
    before, _, last = chain.rpartition(",")
    user, _, place = last.removeprefix("ssh://").rpartition("@")
    parts = urlsplit(f"//{place}")
    address = place.removesuffix(f":{parts.port}").strip("[]")
    return Destination.model_construct(  # unchecked, since ssh has accepted it
        address=address,
        port=parts.port,
        user=user or None,
        jump=before or None,
        config=route.config,
        host_keys=route.host_keys,
    )


def _at_home(path: str) -> str:
    # ssh takes "~" from the password file, whatever $HOME says.
    if path.startswith("~/"):
        return pwd.getpwuid(os.getuid()).pw_dir + path[1:]
    return os.path.expanduser(path)
