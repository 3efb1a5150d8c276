"""What `ssh` would do for a route. It is asked, with -G, so that the answer is exact."""

import glob
import os
import pwd
import re
import shlex
import shutil
import subprocess
import threading
from collections.abc import Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from urllib.parse import urlsplit

from fleetprof.spec.host import Route
from fleetprof.transports import causes
from fleetprof.transports.stream import LinkError

_MAX_HOPS = 8
_MAX_INCLUDE_DEPTH = 16  # as in ssh
_EXPANDED_BY_SSH = ("hostname", "userknownhostsfile", "identityagent")


@dataclass(frozen=True)
class Settings:
    route: Route
    options: Mapping[str, Sequence[str]]  # as `ssh -G` prints them
    jump: "Settings | None" = None  # the hop just before this one

    def get(self, name: str) -> str:
        """An option's value; "" if it is unset or off."""
        value = self.options.get(name, [""])[0]
        return "" if value in ("none", "no", "false") else value

    @property
    def hostname(self) -> str:
        return self.options["hostname"][0]

    @property
    def port(self) -> int:
        return int(self.options["port"][0])

    @property
    def user(self) -> str:
        return self.options["user"][0]

    @property
    def accepts_new_key(self) -> bool:
        """A configuration that turns checking off gets this much: a changed key never passes."""
        lenient = self.get("stricthostkeychecking") in ("", "accept-new")
        return lenient or self.route.host_keys == "accept-new"

    @property
    def hops(self) -> "list[Settings]":
        """The jump hosts in order, then the host."""
        return [*self.jump.hops, self] if self.jump else [self]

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

    def algorithms(self, name: str, *first: str) -> list[str]:
        """Those that the configuration allows, with the cheap ones in front."""
        return sorted(self.get(name).split(","), key=lambda each: not each.startswith(first))

    @property
    def key_exchanges(self) -> list[str]:
        return self.algorithms("kexalgorithms", "curve25519")

    @property
    def ciphers(self) -> list[str]:
        return self.algorithms("ciphers", "aes128-gcm")


class Resolver:
    """Runs `ssh -G` once for all hosts that the configuration cannot tell apart. Thread-safe."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._outlines: dict[str | None, list[tuple[str, list[str]]]] = {}
        self._turns: dict[Hashable, threading.Lock] = {}
        self._answers: dict[Hashable, tuple[str, dict[str, list[str]]]] = {}

    def settings(self, route: Route, hops: int = 0) -> Settings:
        if hops > _MAX_HOPS:
            raise LinkError("the jump hosts form a loop. Check ProxyJump.", final=True)
        route = _not_through_itself(route)
        with self._lock:
            if route.config not in self._outlines:
                self._outlines[route.config] = _outline(route.config)
            kind = _kind(route, self._outlines[route.config])
            turn = self._turns.setdefault(kind, threading.Lock())
        with turn:
            if kind not in self._answers:
                self._answers[kind] = route.address, _ask_ssh(route)
        asked, options = self._answers[kind]
        if options["hostname"] == [asked]:
            options = {**options, "hostname": [route.address]}
        settings = Settings(route, options)
        if chain := settings.get("proxyjump"):
            jump = self.settings(_last_hop(settings.expand(chain), route), hops + 1)
            return replace(settings, jump=jump)
        return settings


def arguments(route: Route) -> list[str]:
    """The route as ssh's options, less its `jump`."""
    flags = {
        "-F": route.config and os.path.expanduser(route.config),
        "-p": route.port,
        "-l": route.user,
        "-i": route.key and os.path.expanduser(route.key),
    }
    given = [word for flag, value in flags.items() if value for word in (flag, str(value))]
    return [*given, *route.ssh_args]


def matches(name: str, patterns: Sequence[str]) -> bool:
    """ssh's patterns: `*` and `?`, where one that starts with `!` overrules the rest."""
    found = False
    for pattern in patterns:
        wild = re.escape(pattern.removeprefix("!")).replace(r"\*", ".*").replace(r"\?", ".")
        if re.fullmatch(wild, name):
            if pattern.startswith("!"):
                return False
            found = True
    return found


def _ask_ssh(route: Route) -> dict[str, list[str]]:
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
        raise LinkError(f"ssh rejects its settings: {causes.last_words(done.stderr)}", final=True)
    return options


def _not_through_itself(route: Route) -> Route:
    """`ssh.jump` holds for all hosts, and one of them may be the jump host."""
    hops = route.jump.split(",") if route.jump else []
    for index, hop in enumerate(hops):
        place = hop.removeprefix("ssh://").rpartition("@")[2]
        ports = [f":{route.port or 22}", *([""] if route.port in (None, 22) else [])]
        if place in [route.address + port for port in ports]:
            return replace(route, jump=",".join(hops[:index]) or None)
    return route


def _last_hop(chain: str, route: Route) -> Route:
    before, _, last = chain.rpartition(",")
    user, _, place = last.removeprefix("ssh://").rpartition("@")
    parts = urlsplit(f"//{place}")
    address = place.removesuffix(f":{parts.port}").strip("[]")
    return Route(
        address,
        port=parts.port,
        user=user or None,
        jump=before or None,
        config=route.config,
        host_keys=route.host_keys,
    )


def _kind(route: Route, outline: list[tuple[str, list[str]]]) -> Hashable:
    """Equal for two routes only if `ssh -G` would differ in nothing but the host's name."""
    name = route.address
    given = " ".join(route.ssh_args).lower()
    if not re.fullmatch(r"[a-z][a-z0-9_.-]*|([1-9]\d*|0)(\.([1-9]\d*|0)){3}", name):
        return route  # ssh may rewrite it, or refuse it
    if re.search(r"hostname|canonical|(file|agent)\S*[= ]\S*%|(^| )-f", given):
        return route
    blocks = []
    for keyword, words in outline:
        if keyword == "host":
            blocks.append(matches(name, words))
        elif (
            (keyword == "match" and not {word.lower() for word in words} <= {"all", "final"})
            or (keyword == "canonicalizehostname" and words != ["no"])
            or (keyword in _EXPANDED_BY_SSH and "%" in "".join(words))
            or (keyword == "hostname" and name == "".join(words).lower())
            or keyword == "include"
        ):
            return route
    return replace(route, address=""), tuple(blocks)


def _outline(config: str | None) -> list[tuple[str, list[str]]]:
    """The lines that can make two hosts differ. An `include` among them could not be followed."""
    if _ssh_is_a_script():  # a wrapper may add any option, or another configuration
        return [("include", [])]
    own = _at_home("~/.ssh")
    if config:
        return list(_lines(os.path.expanduser(config), own, 0))
    system = "/etc/ssh/ssh_config"
    if not os.path.exists(system):  # this ssh keeps it elsewhere
        return [("include", [])]
    return [*_lines(f"{own}/config", own, 0), *_lines(system, "/etc/ssh", 0)]


def _ssh_is_a_script() -> bool:
    try:
        with open(shutil.which("ssh") or "", "rb") as program:
            return program.read(2) == b"#!"
    except OSError:
        return False


def _lines(file: str, base: str, depth: int) -> Iterator[tuple[str, list[str]]]:
    try:
        text = os.fsdecode(Path(file).read_bytes())
    except OSError:
        return
    wanted = "|".join(("host", "match", "include", "canonicalizehostname", *_EXPANDED_BY_SSH))
    for keyword, rest in re.findall(rf'(?im)^[ \t]*"?({wanted})"?[ \t=]+(.*)', text):
        try:
            words = shlex.split(re.sub(r"\s#.*", "", rest))
        except ValueError:
            yield "include", []
            continue
        if keyword.lower() != "include" or depth > _MAX_INCLUDE_DEPTH or re.search("[%$]", rest):
            yield keyword.lower(), words
        else:
            for pattern in words:
                for included in sorted(glob.glob(os.path.join(base, _at_home(pattern)))):
                    yield from _lines(included, base, depth + 1)


def _at_home(path: str) -> str:
    # ssh takes "~" from the password file, whatever $HOME says.
    if path.startswith("~/"):
        return pwd.getpwuid(os.getuid()).pw_dir + path[1:]
    return os.path.expanduser(path)
