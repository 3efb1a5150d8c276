"""What the controller may ask of a relay: each public method is one question."""

from __future__ import annotations

import os
import sys
import time

from ..protocol import wire
from ..protocol.layout import folder_name
from . import files, loop, scratch, spawn, survey
from .files import Refusal
from .scratch import Scratch

TYPE_CHECKING = False
if TYPE_CHECKING:
    from ..protocol.commands import Role
    from ..protocol.replies import Piece
    from ..protocol.requests import (
        Elevated,
        Identity,
        Login,
        Opened,
        Orders,
        Ran,
        RunOnHost,
        Surveyed,
    )
    from ..protocol.transfer import Receiver
    from ..protocol.workloads import Target
    from .relay import Relay


class Requests:
    def __init__(self, relay: Relay) -> None:
        self._relay = relay
        self._login: Login = {
            "uid": os.getuid(),
            "gid": os.getgid(),
            "groups": os.getgroups(),
            "env": spawn.login_environment(),
        }
        self._programs = survey.Programs(self._login["env"])
        self._scratch: Scratch | None = None
        self._receiver: Receiver | None = None
        self._upload_error: Exception | None = None

    def _expand(self, path: str) -> str:
        home = self._login["env"].get("HOME", "/")
        return home + path[1:] if path == "~" or path.startswith("~/") else path

    def survey(self, workdir: str) -> Surveyed:
        workdir = self._expand(workdir)
        return {
            "facts": survey.facts(),
            "boot": scratch.boot(),
            "is_root": os.geteuid() == 0,
            "workdir": workdir,
            "free_bytes": survey.free_bytes(workdir),
            "noexec": survey.is_noexec(workdir),
            "allowed_cpus": sorted(os.sched_getaffinity(0)),
            "pmu_events": survey.pmu_events(),
        }

    def which(self, names: list[str]) -> str | None:
        return self._programs.find([self._expand(name) for name in names])

    def run(self, argv: list[str], seconds: float) -> Ran:
        code, output = spawn.capture(argv, spawn.tool_environment(self._login["env"]), seconds)
        return {"code": code, "output": output}

    def locate(self, wanted: Target) -> int:
        from . import target

        return target.find(wanted).pid

    def try_sampler(self, name: str, sysfs: str) -> None:
        from . import samplers

        samplers.named(name).check(sysfs)

    def may_cap(self, sysfs: str) -> bool:
        from . import powercap

        limits = [path + "/constraint_0_power_limit_uw" for path in powercap.packages(sysfs)]
        writable = [os.access(path, os.W_OK) for path in limits if os.path.exists(path)]
        return bool(writable) and all(writable)

    def elevate(self, stage: str, password: str | None) -> None:
        """Become root. After the answer comes a new handshake, as on a new connection."""
        sudo = self._programs.find(["sudo"])
        if not sudo:
            raise Refusal("sudo is not installed. Log in as root, or install it.")
        env = spawn.tool_environment(self._login["env"])
        python = [sys.executable, "-I", "-S", "-c"]
        argv = [sudo, "-n"]
        code, words = spawn.capture([*argv, *python, ""], env, 20)
        if code and "password" in words:
            if password is None:
                raise Refusal("sudo wants a password. Add --ask-sudo, or allow it with NOPASSWD.")
            argv = [sudo, "-S", "-k", "-p", ""]
            code, words = spawn.capture(
                [*argv, *python, ""], env, 20, os.fsencode(password) + b"\n"
            )
        if code != 0:
            raise Refusal(
                "sudo refused: " + (" ".join(words.split())[-200:] or "it gave no answer")
            )
        import signal

        signal.setitimer(signal.ITIMER_REAL, 0)
        elevated: Elevated = {"login": self._login, "wants_password": "-S" in argv}
        self._relay.send({"e": "answer", "answer": elevated})
        self._relay.flush()
        os.execve(sudo, [*argv, *python, stage], env)

    def serve_for(self, login: Login) -> None:
        self._login = login
        self._programs = survey.Programs(login["env"])

    def create(self, workdir: str, about: Identity) -> None:
        path = os.path.join(workdir, folder_name(about["run"], about["host"]))
        if os.path.lexists(path):  # an earlier try of ours, or a trap
            self.open(path)
            if self._run().about["token"] not in ("", about["token"]):
                raise Refusal(f"{path} belongs to another run.")
            if os.path.exists(path + "/journal"):
                return
            self._run().remove()
        self._scratch = Scratch.create(workdir, about, (self._login["uid"], self._login["gid"]))

    def open(self, path: str) -> Opened | None:
        try:
            self._scratch = Scratch(self._expand(path), self._login["uid"])
        except FileNotFoundError:
            self._scratch = None
            return None
        about = self._scratch.about
        return {
            "needs_root": about["root"] and os.geteuid() != 0 and self._is_abandoned(),
            "same_boot": about["boot"] == scratch.boot(),
            "protocol": about["protocol"],
        }

    def _is_abandoned(self) -> bool:
        from . import attaching

        return attaching.state(self._run())[0] == "abandoned"

    def _run(self) -> Scratch:
        if self._scratch is None:
            raise Refusal("the run's folder is gone from this host.")
        return self._scratch

    def upload(self, piece: Piece, payload: bytes) -> None:
        from ..protocol.transfer import Receiver

        if self._upload_error is None:
            try:
                self._receiver = self._receiver or Receiver(self._run().work)
                self._receiver.take(piece, payload)
            except ValueError as error:
                self._upload_error = Refusal(str(error))
            except Exception as error:
                self._upload_error = error

    def start(self, orders: Orders) -> None:
        from . import attaching

        if self._upload_error:
            raise self._upload_error
        self._run().hand_over(self._run().work)
        attaching.start(self._run(), self._login, orders)

    def attach(self, seen: int, role: Role, wait: float | None) -> bool:
        """Whether there is a supervisor to follow. If not, the journal is sent as it stands."""
        from . import attaching

        link = attaching.connect(self._run(), self._login, seen, wait)
        self._relay.follow(link)
        if link:
            link.sendall(wire.encode({"op": "follow", "seen": seen, "role": role}))
            return True
        for line in attaching.journal_after(self._run(), seen):
            self._relay.send_raw(line)
        self._relay.send({"e": "detached"})
        return False

    def runs(self, workdir: str) -> list[RunOnHost]:
        from . import attaching

        found = scratch.find(self._expand(workdir), self._login["uid"])
        return [attaching.describe(one) for one in found]

    def fetch(self, have: dict[str, str]) -> list[str]:
        from ..protocol import transfer

        unreadable, data = [], self._run().data
        self._relay.send({"e": "total", "size": files.tree_size(data)})
        for path, name, status in transfer.walk(data, ""):
            try:
                if name in have and transfer.checksum(path) == have[name]:
                    self._relay.send({"e": "kept", "file": name})
                    continue
                for message, payload in transfer.pieces(path, name, status):
                    self._relay.send(message, payload)
            except PermissionError:
                unreadable.append(name)
        return unreadable[:20]

    def read(self, name: str, offset: int) -> None:
        from ..protocol.transfer import is_inside

        if not is_inside(name):
            raise Refusal(f"{name} is not in the run's folder.")
        data = files.read_from(self._run().data + "/" + name, offset, 1 << 18)
        if data:
            self._relay.send({"e": "file", "file": name, "sha256": None, "mode": 0o644}, data)

    def remove(self) -> None:
        run = self._scratch
        if run is None:
            return
        # A supervisor that has just said "finished" may need a moment to go.
        deadline = time.monotonic() + 10
        while run.lock() is None:
            if time.monotonic() > deadline:
                raise Refusal("the run is still going. End it with kill-stragglers first.")
            loop.pause(0.002)
        run.remove()
        self._scratch = None
