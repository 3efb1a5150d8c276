"""Visiting runs on their hosts, with or without a local record: to list, end or remove them."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from operator import attrgetter
from pathlib import Path

from fleetprof.errors import UsageError
from fleetprof.protocol.events import ProcessName, Setting, leftovers
from fleetprof.protocol.requests import RunOnHost, RunState
from fleetprof.run.cleanup.removal import remove_copy
from fleetprof.run.links.fleet import Fleet
from fleetprof.run.links.link import AgentAddress, HostLink, addresses_in
from fleetprof.run.links.session import Refused
from fleetprof.run.progress import View
from fleetprof.run.schedule.context import Verdict
from fleetprof.spec.host import Host
from fleetprof.store.log import DETACHED_LOG, has_controller, hosts_with
from fleetprof.store.manifest import MANIFEST, read_manifest


@dataclass
class Found:
    """One run's folder on one host."""

    host: str
    run: str
    path: str
    state: RunState
    has_controller: bool  # one in the foreground
    is_followed: bool  # by that, or by a detached one
    processes: list[ProcessName]
    done: str = ""  # what was done to it, in a few words
    restored: list[Setting] = field(default_factory=list)
    problems: list[str] = field(default_factory=list)


@dataclass
class RunFinder:
    """Where to look. `runs` None is every run of this user's."""

    addresses: dict[str, AgentAddress] = field(default_factory=dict)
    places: dict[str, tuple[str, set[str]]] = field(default_factory=dict)  # the host, its workdirs
    runs: set[str] | None = None
    unreadable: dict[str, str] = field(default_factory=dict)
    out: Path | None = None  # where the runs of this user's are recorded

    def _add(self, name: str, address: AgentAddress, workdir: str) -> None:
        # Two runs may use one name for different machines.
        key = name
        while self.addresses.setdefault(key, address) != address:
            key += "'"
        self.places.setdefault(key, (name, set()))[1].add(workdir)

    @classmethod
    def of_hosts(cls, hosts: Iterable[Host], run: str | None, password: str | None) -> "RunFinder":
        finder = cls(runs={run} if run else None)
        for host in hosts:
            finder._add(host.name, AgentAddress.of(host, password), host.workdir)
        return finder

    @classmethod
    def of_runs(cls, folders: Iterable[Path], password: str | None) -> "RunFinder":
        finder, ids = cls(), set()
        for folder in folders:
            try:
                manifest, removed = read_manifest(folder), hosts_with(folder, "removed")
            except UsageError as error:  # it must not keep the other runs from being ended
                finder.unreadable[folder.name] = str(error)
                continue
            if not manifest:
                continue
            ids.add(manifest["id"])
            for name, address in addresses_in(manifest, password).items():
                if name not in removed:
                    finder._add(name, address, manifest["hosts"][name]["folder"].rpartition("/")[0])
        finder.runs = ids
        return finder

    def _followers(self, about: RunOnHost) -> tuple[bool, bool]:
        """Whether it has a controller in the foreground, and whether it has any."""
        roles, local = set(about["roles"]), self.out and self.out / about["run"]
        if "unknown" in roles and local and (local / MANIFEST).exists():
            is_alive = has_controller(local)
            return is_alive and not (local / DETACHED_LOG).exists(), is_alive
        return bool(roles & {"controller", "unknown"}), bool(roles - {"killer"})

    def visit(
        self, act: Callable[[HostLink, Found], None] | None = None
    ) -> tuple[list[Found], dict[str, str]]:
        """What was found, and why each host that could not be asked could not."""
        names = {name for name, _ in self.places.values()}
        found: dict[tuple[str, str], Found] = {}

        def work(link: HostLink) -> None:
            name, workdirs = self.places[link.name]
            link.connect()
            for workdir in sorted(workdirs):
                for about in link.session.ask({"op": "runs", "workdir": workdir}, list[RunOnHost]):
                    # Hosts may share a file system, and a host may have been called otherwise.
                    is_ours = (
                        about["is_here"] if about["host"] not in names else about["host"] == name
                    )
                    if is_ours and (self.runs is None or about["run"] in self.runs):
                        state = about["state"], *self._followers(about), about["processes"]
                        one = Found(name, about["run"], about["path"], *state)
                        if found.setdefault((about["token"], one.path), one) is one and act:
                            _attempt(act, link, one)

        with Fleet(self.addresses, View()) as fleet:
            fleet.start(work)
            fleet.wait(lambda: not fleet.busy)
        troubles = {self.places[key][0]: text for key, text in fleet.troubles.items()}
        return sorted(found.values(), key=attrgetter("run", "host")), troubles | self.unreadable


def _attempt(act: Callable[[HostLink, Found], None], link: HostLink, found: Found) -> None:
    link.turn_to(found.path)
    try:
        act(link, found)
    except Refused as error:
        found.problems.append(str(error))


def end(link: HostLink, found: Found, wait: float | None) -> None:
    if found.state in ("running", "abandoned") and link.reopen():
        link.command(Verdict("killed", {"cause": "kill-stragglers"}).finishing(wait))
        link.follow("killer", wait)
        found.done = "ended"
        if last := link.finished:
            found.restored = last["restored"]
            found.problems += leftovers(last)


def remove(link: HostLink, found: Found) -> None:
    if link.reopen():
        outcome = remove_copy(link, is_brief=False)
        if outcome["e"] == "removed":
            found.done = "removed"
        else:
            found.problems.append(outcome["text"])
