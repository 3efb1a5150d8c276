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
    from ..protocol.transfer import Receiver
    from ..protocol.wire import Message
    from .relay import Relay


class Requests:
    def __init__(self, relay: Relay) -> None:
        self._relay = relay
        self._login: Message = {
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

    def survey(self, workdir: str) -> Message:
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

    def which(self, names: list[str], thorough: bool) -> Message:
        found = self._programs.find([self._expand(name) for name in names], thorough)
        if found.get("add"):
            env = self._login["env"]
            env["PATH"] = ":".join(filter(None, [env.get("PATH"), found["add"]]))
        return found

    def run(self, argv: list[str], seconds: float) -> Message:
        code, output = spawn.capture(argv, spawn.tool_environment(self._login["env"]), seconds)
        return {"code": code, "output": output}

    def locate(self, attach: Message) -> Message:
        from . import target

        return {"pid": target.find(attach).pid}

    def feature(self, name: str, sysfs: str) -> Message:
        from . import powercap, sample_resctrl

        if name == "resctrl":
            return {"folder": sample_resctrl.groups_folder(sysfs)}
        limits = [path + "/constraint_0_power_limit_uw" for path in powercap.packages(sysfs)]
        return {
            "zones": list(powercap.readable_zones(sysfs) if name == "rapl" else ()),
            "limits": [os.access(path, os.W_OK) for path in limits if os.path.exists(path)],
        }

    def elevate(self, stage: str, password: str | None) -> Message:
        """Become root. After the answer comes a new handshake, as on a new connection."""
        sudo = self._programs.find(["sudo"], False)["path"]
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
        self._relay.send({"answer": {"login": self._login, "wants_password": "-S" in argv}})
        self._relay.flush()
        os.execve(sudo, [*argv, *python, stage], env)

    def serve_for(self, login: Message) -> None:
        self._login = login
        self._programs = survey.Programs(login["env"])

    def create(self, workdir: str, about: Message) -> None:
        path = os.path.join(workdir, folder_name(about["run"], about["host"]))
        if os.path.lexists(path):  # an earlier try of ours, or a trap
            self.open(path)
            if self._run().about.get("token") not in (None, about["token"]):
                raise Refusal(f"{path} belongs to another run.")
            if os.path.exists(path + "/journal"):
                return
            self._run().remove()
        self._scratch = Scratch.create(workdir, about, (self._login["uid"], self._login["gid"]))

    def open(self, path: str) -> Message | None:
        try:
            self._scratch = Scratch(self._expand(path), self._login["uid"])
        except FileNotFoundError:
            self._scratch = None
            return None
        about = self._scratch.about
        return {
            "needs_root": bool(about.get("root")) and os.geteuid() != 0 and self._is_abandoned(),
            "same_boot": about.get("boot") == scratch.boot(),
        }

    def _is_abandoned(self) -> bool:
        from . import attaching

        return bool(attaching.state(self._run())["state"] == "abandoned")

    def _run(self) -> Scratch:
        if self._scratch is None:
            raise Refusal("the run's folder is gone from this host.")
        return self._scratch

    def receive(self, message: Message, payload: bytes) -> None:
        from ..protocol.transfer import Receiver

        if self._upload_error is None:
            try:
                self._receiver = self._receiver or Receiver(self._run().work)
                self._receiver.take(message, payload)
            except (OSError, ValueError, Refusal) as error:
                self._upload_error = error

    def start(self, plan: Message) -> None:
        from . import attaching

        if self._upload_error:
            raise self._upload_error
        self._run().hand_over(self._run().work)
        attaching.start(self._run(), dict(plan, login=self._login))

    def attach(self, seen: int, role: str, wait: float | None) -> bool:
        """Whether there is a supervisor to follow. If not, the journal is sent as it stands."""
        from . import attaching

        plan = {"login": self._login, "seen": seen, "wait": 120 if wait is None else wait}
        link = attaching.connect(self._run(), plan)
        self._relay.follow(link)
        if link:
            link.sendall(wire.encode({"op": "follow", "seen": seen, "role": role}))
            return True
        for line in attaching.journal_after(self._run(), seen):
            self._relay.send_raw(line)
        self._relay.send({"detached": True})
        return False

    def runs(self, workdir: str) -> list[Message]:
        from . import attaching

        found = scratch.find(self._expand(workdir), self._login["uid"])
        return [attaching.describe(one) for one in found]

    def fetch(self, have: dict[str, str]) -> Message:
        from ..protocol import transfer

        unreadable, data = [], self._run().data
        self._relay.send({"total": files.tree_size(data)})
        for path, name, status in transfer.walk(data, ""):
            try:
                if name in have and transfer.checksum(path) == have[name]:
                    self._relay.send({"kept": name})
                    continue
                for message, payload in transfer.pieces(path, name, status):
                    self._relay.send(message, payload)
            except PermissionError:
                unreadable.append(name)
        return {"unreadable": unreadable[:20]}

    def read(self, name: str, offset: int) -> Message:
        from ..protocol.transfer import is_inside

        if not is_inside(name):
            raise Refusal(f"{name} is not in the run's folder.")
        data = files.read_from(self._run().data + "/" + name, offset, 1 << 18)
        return {"text": data.decode("latin-1")}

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
