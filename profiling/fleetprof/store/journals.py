"""One host's journal, as units, captures and events on the controller's clock."""

import sys
from collections import defaultdict
from collections.abc import Iterator

from fleetprof.formats.lines import count
from fleetprof.model.readings import Event, Reading
from fleetprof.model.run import Capture, Execution, HostRecord, StoredRun
from fleetprof.protocol.layout import HOST_UNIT
from fleetprof.protocol.transfer import is_inside
from fleetprof.store.captures import read_captures
from fleetprof.store.clocks import HostClock
from fleetprof.store.log import Entry, journal_path, read_entries
from fleetprof.store.manifest import Manifest
from fleetprof.store.metrics import read_metrics
from fleetprof.store.tasks import Task

_STATUSES = ("ok", "failed", "timeout", "killed", "lost")


class HostJournal:
    def __init__(
        self, run: StoredRun, manifest: Manifest, record: HostRecord, clock: HostClock
    ) -> None:
        self._run, self._record, self._clock = run, record, clock
        self._apps, self._planned = manifest["apps"], manifest["hosts"][record.name]
        self._folder = run.folder / "hosts" / record.name
        self._open: dict[str, Entry] = {}
        self._recordings: defaultdict[str, dict[tuple[str, str], Entry]] = defaultdict(dict)
        self._with_captures: list[tuple[Execution, Entry]] = []
        self._profiled = {round["id"]: round["profiled"] for round in manifest["rounds"]}
        self._launchers: set[int] = set()  # their daemons and our stubs, which no app left behind
        self.starts: dict[str, float] = {}
        self.marks: dict[tuple[str, bool], Entry] = {}
        self.warnings: list[str] = []
        self.problems: list[str] = []
        self.finished: Entry | None = None
        self.ending: Entry | None = None

    def read(self) -> None:
        unreadable = 0
        for entry in read_entries(journal_path(self._run.folder, self._record.name)):
            try:
                self._take(entry)
            except (KeyError, TypeError, ValueError, AttributeError):
                unreadable += 1
        if unreadable:
            self.problems.append(f"{count(unreadable, 'event')} of its journal cannot be read.")
        for entry in self._open.values():
            has_ended = "end" in entry
            self._close(
                entry if has_ended else entry | {"status": "lost", "reason": "no end is known"}
            )

    def _take(self, entry: Entry) -> None:
        kind, name = entry["e"], entry.get("unit") or ""
        if kind == "unit":
            if not is_inside(name) or (name != HOST_UNIT and entry["app"] not in self._apps):
                raise ValueError(name)
            self._open[name] = entry | {"launched": entry["t"]}
        elif kind == "started":
            self._open[name]["start"] = entry["at"]
            if "task" not in self._open[name]:
                self.starts[name] = self._clock(entry["at"])
        elif kind == "exited":
            self._open[name].update(entry)
        elif kind == "done":
            self._close(self._open.pop(name) | entry)
        elif kind in ("recording", "unarmed", "recorded", "processed"):
            if entry["window"] and not is_inside(entry["window"]):
                raise ValueError(name)
            told = self._recordings[name].setdefault((entry["collector"], entry["window"]), entry)
            told.update(
                {key: value for key, value in entry.items() if value is not None and key != "t"}
            )
            told["status"] = "unarmed" if kind == "unarmed" else told.get("status")
        elif kind == "mark":
            self.marks[entry["window"], entry["begins"]] = entry | {"at": self._clock(entry["at"])}
        elif kind == "ready":
            self._event(entry["t"], "ready", self._open[name].get("app"), {})
        elif kind in ("problem", "refused"):
            self.problems.append(str(entry["text"]))
        elif kind == "ended":
            detail = {"processes": entry["processes"], "count": entry["count"]}
            self._event(entry["t"], "ended", self._open.get(name, {}).get("app"), detail)
            strays = [one for one in entry["processes"] if one["pid"] not in self._launchers]
            if strays and not name:
                left = ", ".join(str(one["command"])[:40] for one in strays[:3])
                number = entry["count"] - len(entry["processes"]) + len(strays)
                self.warnings.append(f"ended {number} left running: {left}")
        elif kind == "enrolled":
            self._launchers.add(entry["pid"])
        elif kind == "cap":
            detail = {
                "percent": entry["percent"],
                "ok": not entry["error"],
                "error": entry["error"],
            }
            self._event(entry["t"], "power.cap", None, detail)
            if entry["error"]:
                self.warnings.append(f"a power cap failed: {entry['error']}")
            elif entry["action"] is None:
                self.warnings.append("its power cap was lifted, since the controller fell silent.")
        elif kind == "ending":
            self.ending = entry
        elif kind == "finished":
            self._record.clean = not (entry["left"] or entry["failures"])
            self._record.agent_cpu_seconds = self._record.agent_cpu_seconds or float(entry["cpu"])
            self.finished = entry

    def _event(self, time: float, name: str, app: str | None, detail: Entry) -> None:
        self._run.events.append(Event(self._clock(time), name, detail, self._record.name, app))

    def _close(self, entry: Entry) -> None:
        status, app = entry.get("status"), entry.get("app") and sys.intern(entry["app"])
        if status not in _STATUSES or not isinstance(entry.get("exit", 0), int | None):
            raise ValueError(status)
        if entry.get("note"):
            self.warnings.append(f"{app}: {entry['note']}")
        if entry.get("unmatched") and status == "ok":
            self.warnings.append(
                f"{app}: fetch brought nothing for {', '.join(entry['unmatched'])}"
            )
        role = entry.get("role")
        # An MPI job is its ranks. Beside them, a launcher would pass for a slow one.
        is_uneventful = status == "ok" if role == "launcher" else status != "failed"
        if role == "aside" or (role and "task" not in entry and is_uneventful):
            return
        unit = (Task if "task" in entry and "rank" not in entry else Execution)(
            self._record.name,
            app,
            self._folder / entry["unit"],
            sys.intern(status),  # type: ignore[arg-type]
            None if status == "ok" else str(entry.get("reason")),
            entry.get("exit"),
            self._clock.maybe(entry.get("start")),
            self._clock.maybe(entry.get("end")),
            entry.get("command"),
            entry.get("round"),
            entry.get("rank"),
            str(entry["task"]) if "task" in entry else None,
            int(entry.get("attempt", 1)),
        )
        if isinstance(unit, Task):
            self._stamp(unit, entry)
        self._run.executions.append(unit)
        if app and not role and (rules := self._apps[app]["metrics"]):
            patterns = {name: rule["pattern"] for name, rule in rules.items()}
            unit.metrics = read_metrics(unit.folder, patterns, self._apps[app]["timestamps"])
        is_planned = any(one["app"] == app for one in self._planned["collectors"])
        is_profiled = entry.get("profiled", True) and self._profiled.get(unit.round, True)
        if is_planned and is_profiled and "role" not in entry:
            self._with_captures.append((unit, entry))

    def _stamp(self, task: Task, entry: Entry) -> None:
        launched, setup = self._clock(entry["launched"]), self._clock.maybe(entry.get("setup"))
        done = self._clock(entry["t"]) if entry["e"] == "done" else None
        # The controller stamped these two. A clock's error must not put them after the launch.
        sent = [min(float(entry[stage]), launched) for stage in ("queued", "scheduled")]
        task.stamp([*sent, launched, setup, task.start, task.end, done])

    def add_captures(self) -> None:
        for unit, planned, own in self._wanted():
            name = planned["name"]
            where = (unit.folder, self._clock, self._record.facts)
            recordings = [told | {"is_here": self._record.complete} for told in own]
            unit.captures += read_captures(
                planned, recordings, *where, self.marks, self._run.stacks
            )
            if "skipped" in planned:
                unit.captures.append(Capture(name, Reading("skipped", [planned["skipped"]])))
            elif not own and unit.start is not None:
                note = "it recorded nothing: no window was opened, or no process was of its kind."
                unit.captures.append(Capture(name, Reading("empty", [note])))

    def _wanted(self) -> Iterator[tuple[Execution, Entry, list[Entry]]]:
        """Each collector that was planned for a unit, and what the journal tells of it."""
        for unit, entry in self._with_captures:
            recordings = self._recordings.get(entry["unit"], {}).items()
            ranks = unit.app and self._apps[unit.app].get("profile_ranks")
            if ranks and unit.rank not in ranks:
                continue
            for planned in self._planned["collectors"]:
                if planned["app"] == unit.app:
                    own = [told for (name, _), told in recordings if name == planned["name"]]
                    yield unit, planned, own
