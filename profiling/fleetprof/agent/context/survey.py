"""Writing the context file of one recording: a line for each look, with what is new."""

import os
import time
from collections.abc import Collection, Sequence

from fleetprof.agent import files
from fleetprof.agent.context import environment, libraries, netlink, placement
from fleetprof.agent.context.connections import Connections
from fleetprof.agent.context.limits import HostLimits, Limits
from fleetprof.agent.context.pacing import Allowance
from fleetprof.agent.context.targets import Targets
from fleetprof.agent.context.usage import Interval
from fleetprof.agent.processes import procfs
from fleetprof.protocol import wire
from fleetprof.protocol.onhost import Json

_SHORTEST_SECONDS = 0.1
_SHARE, _BURST = 0.001, 0.015  # of a core, and seconds of it, for each of the two costly parts
_REREAD_SECONDS = 5.0  # a program may load more libraries
_MOST_PROCESSES, _MOST_PROGRAMS, _MOST_LIBRARIES, _MOST_NEIGHBOURS = 32, 4, 2000, 8
_MOST_PLACED = 8  # threads
_PROFILERS = ("perf", "py-spy")  # which the agent runs, and which count as part of it
_EDGE_SECONDS = 0.25  # of other processes' time, that may lie before a recording


class Survey:
    def __init__(
        self,
        path: str,
        targets: Targets,
        is_launched: bool,
        key: str = "",
        is_whole_host: bool = False,
    ) -> None:
        """`key` is for the marks of variables, and must not be stored with the run."""
        self._fd, self._targets = files.appender(path), targets
        self._is_launched, self._key = is_launched, key
        self._limits, self._connections = Limits(targets.cgroups), Connections(targets.sockets)
        self._host_limits = HostLimits(targets.cgroups) if is_whole_host else None
        targets.surveys += 1
        share = _SHARE / targets.surveys
        self._for_sockets, self._for_programs = Allowance(share, _BURST), Allowance(share, _BURST)
        self._began = self._at = self._connections_told = self._neighbours_told = 0.0
        self._lines = 0
        self._pids: list[int] = []  # the busiest first
        self._recent: dict[int, float] = {}  # when each was last among those
        self._ours: Collection[int] = ()
        self._told: dict[str, Json] = {}
        self._faults: dict[tuple[int, int], int] = {}  # by pid and start
        self._start = 0  # in ticks, as processes have theirs
        self._programs: dict[str, float] = {}  # when each was read
        self._build_ids: dict[str, str] = {}
        self._environment_of = ""  # a program
        self._variables: dict[str, str] = {}

    def look(
        self, pids: Collection[int], busiest: Sequence[tuple[int, int]], ours: Collection[int]
    ) -> None:
        """`busiest` has pids and tids. `ours` are the pids of the run's other apps."""
        now, alive = time.monotonic(), set(pids)
        ranked = [*(pid for pid, _ in busiest), *self._pids, *pids]
        self._pids = [pid for pid in dict.fromkeys(ranked) if pid in alive]
        self._recent.update(dict.fromkeys(pids, now))
        self._ours = ours
        if not self._began or now - self._at >= _SHORTEST_SECONDS:
            self._write(now, busiest, False)

    def close(self) -> None:
        self._targets.surveys -= 1
        try:
            if self._began:
                self._write(time.monotonic(), (), True)
        finally:
            os.close(self._fd)

    def _write(self, now: float, busiest: Sequence[tuple[int, int]], is_last: bool) -> None:
        line: dict[str, Json] = {"n": self._lines, "t": round(now, 6)}
        line.update({"end": True} if is_last else {})
        self._lines += 1
        is_first, self._at = not self._began, now
        if is_first:
            self._began, self._start = now, procfs.ticks_ago(0)
            self._neighbours_told = now - _EDGE_SECONDS
            line["host"] = {"cpus": os.cpu_count(), "addresses": list(netlink.own_addresses())}
        processes = procfs.look_up_all(
            self._pids[: _MOST_PROCESSES if is_first else _MOST_PROGRAMS]
        )
        processes = [one for one in processes if not one.zombie]
        line.update(self._limits.look(processes[0].pid if processes else None, is_last))
        if self._host_limits:
            line["cgroups"] = self._host_limits.look([pid for pid, _ in busiest], is_last)
        if not busiest and "placement" not in self._told:
            busiest = [(one.pid, one.pid) for one in processes[:1]]
        self._tell(line, "placement", placement.placement_of(busiest[:_MOST_PLACED]))
        self._add_faults(line, processes)
        if is_first and processes:
            self._add_environment(line, processes[0])
        elif processes and self._for_programs.is_left():
            with self._for_programs:
                self._add_programs(line, processes[:_MOST_PROGRAMS], now)
        self._add_connections(line, now, is_last)
        self._add_neighbours(line, is_first or is_last)
        files.write_all(self._fd, wire.encode(line))

    def _tell(self, line: dict[str, Json], name: str, value: Json) -> None:
        if value and value != self._told.get(name):
            line[name] = self._told[name] = value

    def _add_faults(self, line: dict[str, Json], processes: list[procfs.Process]) -> None:
        rise = 0
        for one in processes:
            key, usual = (one.pid, one.start), 0 if one.start > self._start else one.major_faults
            rise += one.major_faults - self._faults.get(key, usual)
            self._faults[key] = one.major_faults
        if rise or "host" in line:
            line["major_faults"] = rise
        if len(self._faults) > 4 * len(self._pids) + _MOST_PROCESSES:
            alive = set(self._pids)
            self._faults = {key: count for key, count in self._faults.items() if key[0] in alive}

    def _add_programs(
        self, line: dict[str, Json], processes: list[procfs.Process], now: float
    ) -> None:
        self._add_environment(line, processes[0])
        self._programs = {key: at for key, at in self._programs.items() if now < at}
        for one in processes:
            if one.program() not in self._programs and len(self._build_ids) < _MOST_LIBRARIES:
                self._programs[one.program()] = now + min(_REREAD_SECONDS, one.age())
                found = libraries.build_ids(one.pid, self._targets.build_ids)
                new = {name: found[name] for name in found if name not in self._build_ids}
                if new:
                    self._build_ids.update(new)
                    line.setdefault("build_ids", {}).update(new)

    def _add_environment(self, line: dict[str, Json], process: procfs.Process) -> None:
        if self._is_launched and process.program() != self._environment_of:
            self._environment_of, variables = process.program(), environment.read(process.pid)
            self._tell(line, "program", process.name if variables else None)
            if variables and variables != self._variables:
                self._variables = variables
                self._tell(line, "environment", environment.described(variables, self._key))

    def _add_connections(self, line: dict[str, Json], now: float, is_last: bool) -> None:
        if is_last or self._for_sockets.is_left():
            with self._for_sockets:
                self._connections.look(self._pids, self._recent)
        ports = self._connections.take_ports()
        line.update({"listening": ports} if ports else {})
        self._tell(line, "sockets", self._connections.trouble)
        # A long recording has a line of them every ten seconds.
        if is_last or now - self._connections_told >= min(10.0, (now - self._began) / 20):
            rows, self._connections_told = self._connections.take(), now
            line.update({"connections": rows} if rows else {})

    def _add_neighbours(self, line: dict[str, Json], is_edge: bool) -> None:
        usage = self._targets.usage
        usage.look(is_edge)
        new = [one for one in usage.intervals if one.start >= self._neighbours_told]
        if new:
            line["neighbours"] = [self._neighbours(one) for one in new]
            self._neighbours_told = new[-1].end
            self._recent = {pid: at for pid, at in self._recent.items() if at >= new[0].start - 2}

    def _neighbours(self, interval: Interval) -> dict[str, Json]:
        ours, others = set(self._ours), []
        for use in sorted(interval.uses, key=lambda one: -one.cpu):
            family = [use.pid, *self._targets.usage.ancestors(use.pid)]
            is_own = any(map(self._recent.get, family)) and use.pid not in ours
            if is_own or procfs.is_agent(use.name):
                continue
            # An app that is not recorded is known only as the supervisor's descendant.
            is_started = any(map(_is_supervisor, family))
            if not (is_started and ours.isdisjoint(family) and use.name.startswith(_PROFILERS)):
                others.append((use, is_started or not ours.isdisjoint(family)))
        by_io = sorted(others[_MOST_NEIGHBOURS:], key=lambda pair: -(pair[0].io or 0))[:2]
        rows = [
            [use.pid, use.name, round(use.cpu, 4), use.io, placement.cpus_of(use.pid), is_ours]
            for use, is_ours in others[:_MOST_NEIGHBOURS] + [one for one in by_io if one[0].io]
        ]
        return {"start": round(interval.start, 6), "end": round(interval.end, 6), "uses": rows}


def _is_supervisor(pid: int) -> bool:
    name = files.peek_text(f"/proc/{pid}/comm") if pid == os.getppid() else ""
    return procfs.is_agent(name)
