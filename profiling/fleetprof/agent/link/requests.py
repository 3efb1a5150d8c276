"""What the controller may ask of a relay."""

import os
import signal
import time
from contextlib import suppress

from fleetprof.agent import files, journal, scratch
from fleetprof.agent.errors import Refusal
from fleetprof.agent.link import attaching, removing, survey
from fleetprof.agent.link.relay import Relay
from fleetprof.agent.link.survey import PYTHON, Programs
from fleetprof.agent.processes import spawn, target
from fleetprof.agent.scratch import Scratch
from fleetprof.agent.settings import powercap
from fleetprof.protocol import PROGRAMS, folder_name, requests, wire
from fleetprof.protocol.commands import Command
from fleetprof.protocol.transfer import Receiver, is_inside

_COPY = "record"  # of the manifest and the controller's log
_ROOM_FOR_PROGRAMS = 64 << 20


class Requests:
    def __init__(self, relay: Relay) -> None:
        self._relay = relay
        self._login = spawn.own_login()
        self._programs = Programs(self._login["env"])
        self._scratch: Scratch | None = None
        self._receiver: Receiver | None = None
        self._tools: Receiver | None = None
        self._upload_error: Exception | None = None
        self._removal: removing.Removal | None = None

    def handle(self, message: requests.Request | Command, payload: bytes) -> None:
        answer: object = None
        if message["op"] == "ping":
            now, wall = time.monotonic(), time.time()
            self._relay.send({"e": "pong", "sent": message["sent"], "t": now, "wall": wall})
            return self._relay.flush()
        if message["op"] == "upload":
            return self._upload(message, payload)
        if message["op"] == "program":
            return self._take_program(message, payload)
        if message["op"] == "copy":
            return self._copy(message["offset"], payload)
        if message["op"] == "survey":
            answer = survey.survey(self._expand(message["workdir"]), self._programs)
        elif message["op"] == "which":
            answer = self._programs.find([self._expand(name) for name in message["names"]])
        elif message["op"] == "run":
            answer = self._run_program(message)
        elif message["op"] == "locate":
            answer = target.find(message["target"]).pid
        elif message["op"] == "try_sampler":
            from fleetprof.agent import samplers

            samplers.check(message["sampler"], message["sysfs"])
        elif message["op"] == "may_cap":
            answer = powercap.may_cap(message["sysfs"])
        elif message["op"] == "elevate":
            self._elevate(message)
        elif message["op"] == "serve_for":
            self._login = message["login"]
            self._programs = Programs(self._login["env"], is_settled=True)
            spawn.adopt(self._login)
        elif message["op"] == "create":
            self._create(message["workdir"], message["identity"])
        elif message["op"] == "start":
            self._start(message["orders"])
        elif message["op"] == "open":
            answer = self._open(message["path"])
        elif message["op"] == "attach":
            answer = self._attach(message)
        elif message["op"] == "runs":
            found = scratch.find(self._expand(message["workdir"]), self._login["uid"])
            answer = [attaching.describe(run) for run in found]
        elif message["op"] == "fetch":
            from fleetprof.agent.link.sending import Sending

            answer = Sending(self._run(), self._relay, message).send_all()
        elif message["op"] == "read":
            if not is_inside(message["name"]):
                raise Refusal(f"{message['name']} is not in the run's folder.")
            return self._read("data/" + message["name"], message["offset"])
        elif message["op"] == "read_copy":
            return self._read(_COPY, message["offset"])
        elif message["op"] == "dislodge":
            answer = attaching.dislodge(self._run(), message["may_kill"])
        elif message["op"] == "remove":
            answer = self._remove(message["seconds"])
        else:
            return self._relay.pass_down(message)
        return self._relay.send({"e": "answer", "answer": answer})

    def _expand(self, path: str) -> str:
        home = self._login["env"].get("HOME", "/")
        return home + path[1:] if path == "~" or path.startswith("~/") else path

    def _run(self) -> Scratch:
        if self._scratch is None:
            raise Refusal("the run's folder is gone from this host.")
        return self._scratch

    def _run_program(self, request: requests.RunProgram) -> requests.Ran:
        env = spawn.tool_environment(self._login["env"])
        code, output = spawn.capture(request["argv"], env, request["seconds"])
        return {"code": code, "output": output}

    def _elevate(self, request: requests.Elevate) -> None:
        sudo = self._programs.sudo(request["password"])
        signal.setitimer(signal.ITIMER_REAL, 0)
        elevated: requests.Elevated = {"login": self._login, "wants_password": "-S" in sudo}
        self._relay.send({"e": "answer", "answer": elevated})
        self._relay.flush()
        env = spawn.tool_environment(self._login["env"])
        os.execve(sudo[0], [*sudo, *PYTHON, request["stage"]], env)

    def _create(self, workdir: str, about: requests.Identity) -> None:
        path = os.path.join(workdir, folder_name(about["run"], about["host"]))
        if os.path.lexists(path):  # an earlier try of ours, or a trap
            self._scratch = run = Scratch(path, self._login["uid"])
            if run.about["token"] not in ("", about["token"]):
                raise Refusal(f"{path} belongs to another run.")
            if run.has_started():
                return
            run.remove()
        self._scratch = Scratch.create(path, about, (self._login["uid"], self._login["gid"]))

    def _upload(self, request: requests.Upload, payload: bytes) -> None:
        if self._upload_error is None:
            try:
                self._receiver = self._receiver or Receiver(self._run().work, own=0o600)
                self._receiver.take(request["piece"], payload)
            except Exception as error:
                self._upload_error = Refusal(str(error)) if isinstance(error, ValueError) else error

    def _take_program(self, request: requests.SendProgram, payload: bytes) -> None:
        """The run does not depend on it, and must not lose its disk to it."""
        with suppress(OSError, ValueError, Refusal):
            run = self._run()
            if self._tools is None and files.free_bytes(run.path) > _ROOM_FOR_PROGRAMS:
                run.make(f"{run.path}/{PROGRAMS}")
                self._tools = Receiver(f"{run.path}/{PROGRAMS}", own=0o700)
            if self._tools and self._tools.take(request["piece"], payload):
                self._tools.abandon()

    def _start(self, orders: requests.Orders) -> None:
        if self._upload_error:
            raise self._upload_error
        if self._receiver:
            self._receiver.abandon()
        self._run().hand_over(self._run().work)
        self._programs.settle_path()
        attaching.start(self._run(), self._login, orders)

    def _open(self, path: str) -> requests.Opened | None:
        try:
            self._scratch = run = Scratch(self._expand(path), self._login["uid"])
        except FileNotFoundError:
            self._scratch = None
            return None
        return {
            "needs_root": attaching.needs_root(run),
            "same_boot": run.is_of_this_boot(),
            "has_journal": run.has_started(),
            "protocol": run.about["protocol"],
        }

    def _attach(self, request: requests.Attach) -> bool:
        link = attaching.connect(self._run(), self._login, request)
        self._relay.follow(link)
        if link:
            follow: Command = {"op": "follow", "seen": request["seen"], "role": request["role"]}
            link.sendall(wire.encode(follow))
            return True
        for line in journal.lines(self._run().path):
            if journal.number(line) > request["seen"]:
                self._relay.send_raw(line)
        self._relay.send({"e": "detached"})
        return False

    def _read(self, name: str, offset: int) -> None:
        data = files.read_from(self._run().path + "/" + name, offset, 1 << 18)
        self._relay.send({"e": "answer", "answer": len(data)}, data)

    def _copy(self, offset: int, data: bytes) -> None:
        path = self._run().path + "/" + _COPY
        with suppress(OSError):  # the run does not depend on it
            fd = os.open(path, os.O_WRONLY | os.O_CREAT | os.O_NOFOLLOW, 0o600)
            with open(fd, "wb") as file:
                file.seek(offset)
                file.write(data)
            self._run().hand_over(path)

    def _remove(self, seconds: float) -> requests.Removal:
        if self._scratch is None:
            return "done"
        if self._removal is None or self._removal.run is not self._scratch:
            attaching.dislodge(self._scratch, False)  # stopped as it left, it would stay for ever
            self._removal = removing.Removal(self._scratch)
        return self._removal.outcome(seconds)
