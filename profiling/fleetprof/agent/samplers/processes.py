"""The CPU time of each of the host's processes since a recording began, and whose they are."""

import os
import re
import time
from contextlib import suppress

from fleetprof.agent.context.usage import Usage, Use
from fleetprof.agent.processes import users
from fleetprof.agent.processes.census import Census
from fleetprof.agent.processes.containers import Containers
from fleetprof.agent.processes.ours import is_ours
from fleetprof.protocol.onhost import Json

_MOST_ROWS = 2000
_BUSIEST_NAMES, _LEAST_SECONDS = 5, 0.05
_WORK_QUEUE = re.compile(r"(?<=\d)H?[-+].*")  # which /proc adds to the name of a kworker


class _Row:
    __slots__ = ("brief", "container", "cpu", "has_ended", "is_foreign", "is_new", "name", "uid")

    def __init__(self, name: str, container: str | None) -> None:
        self.name, self.container, self.is_new = name, container, True
        self.cpu = self.brief = 0.0
        self.uid: int | None = None
        self.has_ended, self.is_foreign = False, True


class Processes:
    """Only with `is_listed` are users and containers looked up, and idle processes kept."""

    def __init__(self, census: Census, is_listed: bool) -> None:
        self._census, self._usage = census, Usage(is_thorough=True)
        self._containers = Containers() if is_listed else None
        self._rows: dict[int, _Row] = {}
        self._users: dict[int, str] = {}
        self.began = self._at = 0.0
        self._usage.look_now()
        started = census.take()
        for pid, name in self._usage.names()[-_MOST_ROWS:] if is_listed else ():
            self._add(Use(pid, name, 0.0, None, 0.0), started)

    def begin(self) -> None:
        """What has been used so far is no part of the recording."""
        self.look(is_due=True)
        self.began = self._at = time.monotonic()
        for row in self._rows.values():
            row.cpu = row.brief = 0.0
            row.is_new = False

    def look(self, is_due: bool = False) -> None:
        if is_due:
            self._usage.look_now()
        else:
            self._usage.look()
        while self._usage.intervals:
            _, self._at, uses = self._usage.intervals.popleft()
            started, living = self._census.take(), dict(self._usage.names())
            for use in uses:
                self._add(use, started)
            for pid, row in self._rows.items():
                row.has_ended = pid not in living
        if len(self._rows) > 2 * _MOST_ROWS:
            self._rows = dict(self._busiest())

    def _add(self, use: Use, started: dict[int, int]) -> None:
        name = _WORK_QUEUE.sub("", use.name) if use.name.startswith("kworker/") else use.name
        row = self._rows.get(use.pid)
        if row is None:
            if is_ours(use.pid, name):
                return
            container = self._containers.of(use.pid) if self._containers else None
            row = self._rows[use.pid] = _Row(name, container)
        row.name = name
        row.is_foreign &= use.pid not in started and use.pid not in self._census.observed
        row.cpu += use.cpu - use.reaped
        row.brief += use.reaped
        if self._containers:
            with suppress(OSError):  # at each look, since a worker may drop its rights
                row.uid = os.stat(f"/proc/{use.pid}").st_uid

    def _busiest(self) -> list[tuple[int, _Row]]:
        rows = sorted(self._rows.items(), key=lambda x: (-x[1].cpu - x[1].brief, x[1].has_ended))
        return rows[:_MOST_ROWS]

    def others(self) -> dict[str, float]:
        """The CPU seconds of the busiest programs that are not the run's."""
        used: dict[str, float] = {}
        for row in self._rows.values():
            if row.is_foreign:
                used[row.name] = used.get(row.name, 0.0) + row.cpu + row.brief
        busiest = sorted(used, key=used.__getitem__, reverse=True)[:_BUSIEST_NAMES]
        return {name: round(used[name], 2) for name in busiest if used[name] >= _LEAST_SECONDS}

    def table(self) -> dict[str, Json]:
        """As far as the last look."""
        rows = self._busiest()
        uids = {row.uid for _, row in rows if row.uid is not None}
        self._users.update(users.names_of(uids - self._users.keys()))
        return {
            "seconds": round(self._at - self.began, 6),
            "processes": [
                {
                    "pid": pid,
                    "name": row.name,
                    "user": None if row.uid is None else self._users[row.uid],
                    "container": row.container,
                    "cpu": round(row.cpu, 4),
                    "brief": round(row.brief, 4),
                    "is_new": row.is_new,
                    "has_ended": row.has_ended,
                }
                for pid, row in rows
            ],
        }
