"""Visiting runs on their hosts, with or without a local record: to list, end or remove them."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from pathlib import Path

from fleetprof.errors import UsageError
from fleetprof.run.fleet import Fleet, NoView
from fleetprof.run.lane import Door, Lane
from fleetprof.run.links.session import Message, Refused
from fleetprof.run.record import doors_of
from fleetprof.spec.host import Host
from fleetprof.store.log import ENDED_BY_KILL_STRAGGLERS, hosts_with
from fleetprof.store.manifest import read_manifest


@dataclass
class Found:
    """One run's folder on one host."""

    host: str
    run: str
    path: str
    state: str  # staging, running, abandoned, finished, or elsewhere (on a shared file system)
    has_controller: bool
    processes: list[Message]
    done: str = ""  # what was done to it, in a few words
    restored: list[Message] = field(default_factory=list)
    problems: list[str] = field(default_factory=list)


@dataclass
class Tour:
    """Where to look. `runs` None is every run of this user's."""

    doors: dict[str, Door] = field(default_factory=dict)
    places: dict[str, tuple[str, set[str]]] = field(default_factory=dict)  # the host, its workdirs
    runs: set[str] | None = None
    unreadable: dict[str, str] = field(default_factory=dict)

    def _add(self, name: str, door: Door, workdir: str) -> None:
        # Two runs may use one name for different machines.
        key = name
        while self.doors.setdefault(key, door) != door:
            key += "'"
        self.places.setdefault(key, (name, set()))[1].add(workdir)

    @classmethod
    def of_hosts(cls, hosts: Iterable[Host], run: str | None, password: str | None) -> "Tour":
        tour = cls(runs={run} if run else None)
        for host in hosts:
            tour._add(host.name, Door(host.route, host.tools.get("python"), password), host.workdir)
        return tour

    @classmethod
    def of_runs(cls, folders: Iterable[Path], password: str | None) -> "Tour":
        tour, ids = cls(), set()
        for folder in folders:
            try:
                manifest, removed = read_manifest(folder), hosts_with(folder, "removed")
            except UsageError as error:  # it must not keep the other runs from being ended
                tour.unreadable[folder.name] = str(error)
                continue
            ids.add(manifest["id"])
            for name, door in doors_of(manifest, password).items():
                if name not in removed:
                    tour._add(name, door, manifest["hosts"][name]["folder"].rpartition("/")[0])
        tour.runs = ids
        return tour

    def visit(
        self, act: Callable[[Lane, Found], None] | None = None
    ) -> tuple[list[Found], dict[str, str]]:
        """What was found, and why each host that could not be asked could not."""
        names = {name for name, _ in self.places.values()}
        found: dict[tuple[str, str], Found] = {}

        def work(lane: Lane) -> None:
            name, workdirs = self.places[lane.name]
            lane.connect()
            for workdir in sorted(workdirs):
                for about in lane.session.ask("runs", workdir=workdir):
                    # Hosts may share a file system, and a host may have been called otherwise.
                    is_here = about["host"] == name or (
                        about["host"] not in names and about["is_here"]
                    )
                    if is_here and (self.runs is None or about["run"] in self.runs):
                        one = _found(name, about)
                        if found.setdefault((about["token"], one.path), one) is one and act:
                            _attempt(act, lane, one)

        with Fleet(self.doors, NoView()) as fleet:
            fleet.start(work)
            fleet.wait(lambda: not fleet.busy)
        troubles = {self.places[key][0]: trouble["text"] for key, trouble in fleet.troubles.items()}
        return sorted(
            found.values(), key=lambda one: (one.run, one.host)
        ), troubles | self.unreadable


def _found(host: str, about: Message) -> Found:
    processes = [{"pid": int(p["pid"]), "command": str(p["command"])} for p in about["processes"]]
    has_controller = "controller" in about.get("roles", ())
    return Found(
        host, str(about["run"]), str(about["path"]), about["state"], has_controller, processes
    )


def _attempt(act: Callable[[Lane, Found], None], lane: Lane, found: Found) -> None:
    lane.folder, lane.seen, lane.has_finished, lane.last_word = found.path, 0, False, None
    try:
        act(lane, found)
    except Refused as error:
        found.problems.append(str(error))


def end(lane: Lane, found: Found, wait: float | None) -> None:
    if found.state in ("running", "abandoned") and lane.reopen():
        lane.command("finish", status="killed", reason=ENDED_BY_KILL_STRAGGLERS, wait=wait)
        lane.follow("killer", wait)
        last = lane.last_word or {}
        found.done, found.restored = "ended", last.get("restored", [])
        found.problems += [
            f"{p['command']} (pid {p['pid']}) would not end." for p in last.get("left", ())
        ]
        found.problems += map(str, last.get("failures", ()))


def remove(lane: Lane, found: Found) -> None:
    if lane.reopen():
        lane.session.ask("remove")
        found.done = "removed"
