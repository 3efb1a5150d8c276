"""The process that runs a py-spy for each of an app's interpreters, and writes their slices.

py-spy writes only as it ends, so each is relieved by another every few seconds. The link to the
supervisor is descriptor 0; with that, this ends.
"""

import calendar
import json
import os
import re
import select
import shutil
import signal
import subprocess
import sys
import time
from contextlib import suppress

from fleetprof.agent import files, loop
from fleetprof.agent.context.mounts import remote_folders
from fleetprof.agent.errors import explain
from fleetprof.agent.processes import procfs, spawn
from fleetprof.agent.processes.programs import LONGEST_COMM, whole_name
from fleetprof.agent.profiler.kernel import is_core_idle
from fleetprof.agent.stacks.python_frames import names_of, python_frame
from fleetprof.agent.stacks.slices import Slice
from fleetprof.agent.stacks.table import SAMPLE_BITS, packed
from fleetprof.agent.tools import traces
from fleetprof.agent.tools.threads import Threads
from fleetprof.protocol import PROGRAMS, SLICES, onhost, wire
from fleetprof.protocol.workloads import InterpretersSpec

TYPE_CHECKING = False
if TYPE_CHECKING:
    from fleetprof.agent.stacks.owners import Owner

_TICK_SECONDS, _REVIEW_SECONDS = 0.02, 0.1
_FIRST_SECONDS, _STRETCH_SECONDS = 3, 10
_LEAVE_SECONDS, _ASK_SECONDS = 3, 10
_EARLY_FACTOR = 3
_BUDGET = 0.01  # of a core, for each py-spy
_LOWEST_RATE, _THREAD_SAMPLES = 10, 400  # a second; without --gil it reads every thread's stack
_MOST_AT_ONCE, _MOST_FAILURES = 128, 2
_CLOSING = re.compile(r"Samples: (\d+) Errors: (\d+)")
# It logs its settings just as its trace's clock starts. On a loaded host, that can be longer than
# a short window before or after we see it start.
_LOGGED = re.compile(r"\[([\d:T-]{19})(\.\d+)Z +INFO +py_spy::config\] .*\n(?: .*\n)*")
_MOST_WORDS = 1 << 16


class _Spy:
    """One py-spy, from its start to its trace."""

    def __init__(self, argv: list[str], env: dict[str, str], output: str, rate: int) -> None:
        self.output, self.rate, self.words = output, rate, ""
        self.process = subprocess.Popen(
            [*argv, "--rate", str(rate), "--format", "chrometrace", "--output", output],
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            env={**env, "RUST_LOG": "py_spy::config=info"},
        )
        self.origin = loop.now()  # of its trace's times, until it has logged a better
        assert self.process.stdout
        self.fd = self.process.stdout.fileno()
        self.since: float | None = None
        self.until: float | None = None
        self.has_ended, self.cpu = False, 0.0

    def listen(self) -> None:
        data = os.read(self.fd, 4096)
        self.words = (self.words + os.fsdecode(data))[-_MOST_WORDS:]
        if self.since is None and "Sampling process" in self.words:
            self.cpu, self.since, wall = self._cpu(), loop.now(), time.time()
            logged = _LOGGED.search(self.words)
            if logged:
                whole = calendar.timegm(tuple(map(int, re.findall(r"\d+", logged[1]))))
                age = wall - whole - float(logged[2])
                if 0 <= age < self.since - self.origin + 1:  # or the clock was set meanwhile
                    self.origin = self.since - age
        if not data:
            self.until, self.has_ended = self.until or loop.now(), True
            self.process.kill()
            self.process.communicate()

    def stop(self) -> None:
        if self.until is None:
            self.until = loop.now()
            self.process.send_signal(signal.SIGINT if self.since else signal.SIGKILL)
        elif loop.now() > self.until + _LEAVE_SECONDS:
            self.process.kill()

    def load(self) -> float:
        """The share of a core that it takes to sample."""
        return (self._cpu() - self.cpu) / (loop.now() - (self.since or 0))

    def _cpu(self) -> float:
        threads = procfs.schedstats(procfs.look_up_all([self.process.pid]))
        return sum(one[0] for one in threads.values()) / 1e9


class _Interpreter:
    def __init__(self, offer: onhost.Interpreter, spec: InterpretersSpec) -> None:
        self.offer, self.threads = offer, Threads(offer["pid"], loop.now())
        self.is_by_gil = spec["by_gil"] or not (spec["pauses"] or offer["tells_threads"])
        self.spies: list[_Spy] = []  # the oldest first
        self.covered, self.seconds = 0.0, float(_FIRST_SECONDS)
        self.rate, self._name = spec["rate"], ""
        self.is_there()
        if not (spec["is_rate_chosen"] or self.is_by_gil):
            fair = max(_LOWEST_RATE, _THREAD_SAMPLES // max(1, len(self.threads)))
            self.rate = min(self.rate, fair)

    def is_there(self) -> bool:
        now = procfs.look_up(self.offer["pid"])
        if not now or now.program() != self.offer["program"]:
            return False
        if now.name != self._name[:LONGEST_COMM]:  # a server may take a title at any time
            is_cut = len(now.name) == LONGEST_COMM
            self._name = (
                whole_name(now.pid, now.name, remote_folders(now.pid)) if is_cut else now.name
            )
        return True

    def owner(self, thread: str) -> "Owner":
        name = self._name or "python"
        return name, self.offer["pid"], name if thread == name[:LONGEST_COMM] else thread or None


class Watcher:
    def __init__(self, spec: InterpretersSpec, stem: str, top: str, env: dict[str, str]) -> None:
        """`top` is the run's folder."""
        self._spec, self._stem, self._top, self._env = spec, stem, top, env
        self._sent = f"{top}/{PROGRAMS}/{spec['name']}"
        self._path: str | None = None
        self._asked = -loop.FOREVER
        self._interpreters: dict[str, _Interpreter] = {}
        self._failures: dict[str, int] = {}  # by the interpreter's binary
        self._edges: list[traces.Edge] = [(0.0, "")]
        self._orders, self._heard = wire.Decoder(), 0.0
        self._files: dict[str, tuple[str, str]] = {}
        self._held: list[traces.Held] = []
        self._count, self._owed, self._cores = 0, 0.5, len(os.sched_getaffinity(0))
        self._report: onhost.SpyReport = {"by_gil": False, "read": 0, "unread": 0, "lost": 0}
        self._report.update(files.read_record(stem + ".json") or {})

    def serve(self) -> None:
        for number in (signal.SIGTERM, signal.SIGINT, signal.SIGHUP):
            signal.signal(number, lambda *_: None)
        procfs.set_own_name("-py")
        self._write([], self._spec["rate"])
        self._path, reviewed = self._own_program(), 0.0
        while self._heard < loop.FOREVER or self._interpreters:
            interpreters = list(self._interpreters.values())
            spies = {spy.fd: spy for one in interpreters for spy in one.spies if not spy.has_ended}
            poll = select.poll()
            for fd in [*spies, 0] if self._heard < loop.FOREVER else spies:
                poll.register(fd, select.POLLIN)
            ready = poll.poll(1000 * _TICK_SECONDS * self._crowding() if interpreters else None)
            now = loop.now()
            for one in interpreters:
                one.threads.read(now)
            for fd, _ in ready:
                spies[fd].listen() if fd else self._take_orders()
            if ready or now > reviewed + _REVIEW_SECONDS:
                reviewed = now
                for one in list(self._interpreters.values()):
                    self._review(one)

    def _crowding(self) -> float:
        """Interpreters that share a core also share its budget."""
        return max(1, len(self._interpreters) / self._cores)

    def _own_program(self) -> str | None:
        """The host's, unless the controller has a newer."""
        spec = self._spec
        if spec["path"] or os.path.exists(self._sent):
            return spec["path"] or self._sent
        folders = f"{self._env.get('PATH', '')}:{self._env.get('HOME', '')}/.local/bin"
        # On the controller's own machine this is its environment, so that nothing need be sent.
        beside = shutil.which(spec["name"], path=os.path.dirname(sys.executable or ""))
        for path in filter(None, [shutil.which(spec["name"], path=folders), beside]):
            words = spawn.capture([path, "--version"], self._env, 5)[1] if spec["spare"] else ""
            if list(map(int, re.findall(r"\d+", words)[:3])) >= (spec["spare"] or []):
                return path
        return None

    def _take_orders(self) -> None:
        data = b""
        with suppress(ConnectionError):
            data = os.read(0, 1 << 20)
        self._orders.feed(data)
        offers = {}
        order: onhost.SpyOrder
        for order, _ in iter(self._orders.take, None):  # type: ignore[assignment]
            self._heard = order["at"]
            self._edges += order["edges"]
            offers.update({one["program"]: one for one in order["interpreters"]})
        if not data:
            self._heard = loop.FOREVER
        new = []
        for name, offer in offers.items():
            is_hopeless = self._failures.get(offer["binary"], 0) >= _MOST_FAILURES
            has_room = len(self._interpreters) < _MOST_AT_ONCE
            if name not in self._interpreters and has_room and not is_hopeless and self._is_ready():
                new.append(self._interpreters.setdefault(name, _Interpreter(offer, self._spec)))
        for one in new:
            self._start(one)
        if not self._interpreters:
            self._edges = self._edges[-1:]

    def _is_ready(self) -> bool:
        if not self._path and os.path.exists(self._sent):
            self._path = self._sent
            self._report.pop("failure", None)
        elif not self._path and loop.now() > self._asked + _ASK_SECONDS:
            self._asked = loop.now()
            self._fail("missing")
            with suppress(OSError):
                os.write(0, b"?" if self._spec["spare"] else b"")
        return bool(self._path)

    def _start(self, one: _Interpreter) -> None:
        argv = [self._path or "", "record", "--pid", str(one.offer["pid"])]
        argv += ["--nonblocking"] * (not self._spec["pauses"]) + ["--gil"] * one.is_by_gil
        self._count += 1
        rate = one.rate
        if not self._spec["is_rate_chosen"]:
            rate = min(rate, max(_LOWEST_RATE, round(self._spec["rate"] / self._crowding())))
            # A short run has few samples, and a core that is idle can take more at no cost.
            is_lavish = not one.spies and one.is_by_gil and is_core_idle()
            rate = round(rate * _EARLY_FACTOR) if is_lavish and not self._spec["pauses"] else rate
        output = f"{self._stem}{SLICES}/trace-{os.getpid()}-{self._count}"
        try:
            one.spies.append(_Spy(argv, self._env, output, rate))
        except OSError as error:
            self._failures[one.offer["binary"]] = _MOST_FAILURES
            self._fail("cannot be run: " + explain(error))

    def _review(self, one: _Interpreter) -> None:
        # Once the supervisor has told of the windows until then.
        while one.spies and one.spies[0].has_ended and (one.spies[0].until or 0) <= self._heard:
            self._take_trace(one, one.spies.pop(0))
        if not one.spies:
            del self._interpreters[one.offer["program"]]
            return
        first, last, now = one.spies[0], one.spies[-1], loop.now()
        if self._heard == loop.FOREVER or not one.is_there():
            for spy in one.spies:
                spy.stop()
        elif first.until or (last is not first and (last.since or last.has_ended)):
            first.stop()
        elif last is first and first.since and now > first.since + one.seconds:
            if not self._spec["is_rate_chosen"]:
                fair = round(first.rate * _BUDGET / self._crowding() / max(first.load(), 1e-6))
                one.rate = min(self._spec["rate"], max(_LOWEST_RATE, fair))
            one.seconds = _STRETCH_SECONDS
            if one.threads.last_ran() > first.since + 1:
                self._start(one)
            if len(one.spies) == 1:  # it is offered again once it runs
                first.stop()

    def _take_trace(self, one: _Interpreter, spy: _Spy) -> None:
        text, closing = files.peek(spy.output), _CLOSING.search(spy.words)
        files.remove(spy.output)
        if spy.since is None or spy.until is None:
            if spy.process.returncode > 0 and one.is_there():
                binary = one.offer["binary"]
                self._failures[binary] = self._failures.get(binary, 0) + 1
                words = _LOGGED.sub("", spy.words).strip()[-2000:]
                self._fail(words or f"it exited {spy.process.returncode}")
            return
        since, one.covered = max(spy.since, one.covered), spy.until
        try:
            changes = traces.changes_in(json.loads(text.decode("utf-8", "replace")), spy.origin)
        except (ValueError, LookupError, TypeError):
            changes = {}
            self._report["lost"] += spy.until - since > 0.1
        read, unread = map(int, closing.groups()) if closing else (0, 0)
        self._report["read"] += read
        self._report["unread"] += unread
        self._report["by_gil"] |= one.is_by_gil
        edges = [(since, [kind for at, kind in self._edges if at <= since][-1])]
        edges += [edge for edge in self._edges if since < edge[0] < spy.until]
        threads = [
            (own, clock)
            for pthread, own in changes.items()
            for clock in one.threads.clocks(pthread, len(changes) == 1)
        ]
        stretch = traces.Stretch(edges, max(since, spy.until), 1 / spy.rate)
        share = one.threads.share_on_core(since, spy.until)
        with_gil = read * (share or 1) if one.is_by_gil else None
        rows = stretch.rows(threads, with_gil)
        self._write([(*row[:3], one.owner(row[3])) for row in rows], spy.rate)
        if with_gil and share and changes:
            lead = procfs.clock_lead()
            self._save_held((since - lead, spy.until - lead, with_gil / spy.rate, read))
        one.threads.forget(spy.until)
        waiting = (other for each in self._interpreters.values() for other in each.spies)
        oldest = min((other.origin for other in waiting), default=spy.until)
        past = [kind for at, kind in self._edges if at <= oldest]
        self._edges[: len(past)] = [(0.0, kind) for kind in past[-1:]]

    def _write(self, rows: "list[tuple[float, traces.Stack, float, Owner]]", rate: int) -> None:
        part, lead = Slice(), procfs.clock_lead()
        events = [{"name": "task-clock", "modes": "", "has_periods": True}]
        part.facts = {"events": events, "frequency": self._spec["rate"]}
        if rate < self._spec["rate"]:
            part.facts["lowest_frequency"] = rate
        root, numbers = packed(0) + part.frame("python"), {}
        for at, stack, seconds, owner in rows:
            if stack not in numbers:
                frames = b"".join([part.id_of(self._frame(*frame)) for frame in stack])
                numbers[stack] = part.stacks.setdefault(root + frames, len(part.stacks))
            # A trace has no counts. These are what py-spy takes in so much time.
            samples, self._owed = divmod(self._owed + seconds * rate, 1)
            tally = round(seconds * 1e9) << SAMPLE_BITS | int(samples)
            part.add(at - lead, {part.owners[owner] | numbers[stack]: tally})
        with suppress(OSError):  # a full disk is told by the supervisor
            part.write(self._stem + SLICES)
        self._save_report()

    def _save_held(self, new: "traces.Held") -> None:
        traces.add_held(self._held, new)
        text = "".join("{:.3f} {:.3f} {:.3f} {}\n".format(*span) for span in self._held)
        with suppress(OSError):
            files.write(self._stem + ".gil", text.encode())

    def _frame(self, function: str, path: str, line: int | None) -> onhost.Json:
        if path not in self._files:
            self._files[path] = names_of(path, self._top + "/work/")
        return python_frame(function, self._files[path], line)

    def _fail(self, words: str) -> None:
        self._report["failure"] = words
        self._save_report()

    def _save_report(self) -> None:
        with suppress(OSError):
            files.write(self._stem + ".json", wire.encode(self._report))
