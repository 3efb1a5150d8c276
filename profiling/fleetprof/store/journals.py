"""One host's journal, as executions, captures and events on the controller's clock."""

import functools
import sys
from collections import defaultdict
from pathlib import Path

from fleetprof import collectors, debug
from fleetprof.model.readings import Event, Note, Reading
from fleetprof.model.run import Capture, Execution, HostRecord, Stages, StoredRun
from fleetprof.model.wording import listed
from fleetprof.protocol import HOST_UNIT, blanks, events
from fleetprof.protocol.causes import sentence
from fleetprof.protocol.check import Malformed
from fleetprof.protocol.transfer import is_inside
from fleetprof.store.blending import Blender
from fleetprof.store.captures import CaptureReader, HostClock, RecordingLog
from fleetprof.store.cycles import tell_in_seconds
from fleetprof.store.log import as_event, journal_path, read_entries
from fleetprof.store.manifest import Manifest
from fleetprof.store.metrics import AppOutput, has_metrics
from fleetprof.store.sums import Flaws
from fleetprof.text import count

_NEVER_BEGAN = "it recorded nothing: no window was opened, or no process was of its kind."
_shared = functools.lru_cache(64)(Path)


class _Task(Execution):
    """Its folder is made when asked for: a path weighs as much as all the rest of a task."""

    __slots__ = ("_name", "_parent")

    @property
    def folder(self) -> Path:
        return self._parent / self._name

    @folder.setter
    def folder(self, folder: Path) -> None:
        self._parent, self._name = _shared(folder.parent), folder.name


class HostJournal:
    def __init__(
        self, run: StoredRun, manifest: Manifest, host: HostRecord, clock: HostClock
    ) -> None:
        self._run, self._host, self._clock, self._format = run, host, clock, manifest["format"]
        self._apps, self._planned = manifest["apps"], manifest["hosts"][host.name]["collectors"]
        self._folder = run.folder / "hosts" / host.name
        self._open: dict[str, tuple[events.Prepared, events.Result]] = {}
        self._recordings = defaultdict[str, dict[tuple[str, str | None], RecordingLog]](dict)
        self._returns = defaultdict[str, list[events.Returned]](list)
        self._edge_rows = defaultdict[tuple[str, str], dict[float, float]](dict)
        self._with_captures: list[tuple[str, Execution, bool]] = []
        self._profiled = {round["id"]: round["profiled"] for round in manifest["rounds"]}
        self._launchers: set[int] = set()  # their daemons and our stubs, which no app left behind
        self.flaws = Flaws()
        self.outputs: list[AppOutput] = []  # of the apps that have metrics
        self.starts: dict[str, float] = {}
        self.marks: dict[tuple[str, bool], events.Marked] = {}
        self.warnings: list[str] = []
        self.problems: list[str] = []
        self.finished: events.Finished | None = None
        self.ending: events.Ending | None = None

    def read(self, is_live: bool) -> None:
        """`is_live`: a controller still follows the host, so what has no end yet is running."""
        unreadable, numbers = 0, []
        for line in read_entries(journal_path(self._run.folder, self._host.name)):
            numbers.append(line.get("n"))
            try:
                self._take(as_event(line, self._format))
            except Malformed as error:
                debug.log.debug("%s: event %r: %s", self._host.name, line.get("n"), error)
                unreadable += 1
        if unreadable:
            self.problems.append(f"{count(unreadable, 'event')} of its journal cannot be read.")
        self._note_flaws(numbers)
        closed = len(self._run.executions)
        for prepared, result in self._open.values():
            self._close(prepared, result, None)
        for one in self._run.executions[closed:] if is_live else ():
            if one.status == "lost" and one.end is None:
                one.status, one.cause, one.reason = "running", None, None
        for output in self.outputs if self.problems else ():
            output.has_holes = True  # a full disk, or a killed scribe, may have cost it a piece
        self._add_captures(is_live)

    def _note_flaws(self, numbers: list[object]) -> None:
        # The journal has no sum. But its events are numbered, and a host's files come after them.
        known = {number for number in numbers if isinstance(number, int)}
        is_whole = self.finished and len(known) >= max(known, default=0)
        if self._host.complete and not is_whole:
            self.flaws.found[f"{HOST_UNIT}/journal.jsonl"] = "lacks some of its events"
        if flaws := self.flaws.found:
            self._host.flaws = list(flaws)
            said = listed([f"{name} {flaw}" for name, flaw in flaws.items()])
            self.warnings.append(f"{said}. Restore the host's folder from a copy of the run.")

    def _take(self, event: events.Event) -> None:
        if event["e"] == "unit":
            name, app = event["unit"], event["about"]["app"]
            if not is_inside(name) or app not in ([None] if name == HOST_UNIT else self._apps):
                raise Malformed("the run has no such unit")
            unknown = blanks.result("lost", {"cause": "other", "words": "no end is known"})
            self._open[name] = event, unknown
        elif event["e"] == "started":
            prepared, result = self._opened(event["unit"])
            result["start"] = event["at"]
            if prepared["about"]["task"] is None:
                self.starts[event["unit"]] = self._clock(event["at"])
        elif event["e"] == "exited" or event["e"] == "done":
            prepared, earlier = self._opened(event["unit"])
            event["start"] = event["start"] or earlier["start"]  # a recovery does not repeat it
            self._open[event["unit"]] = prepared, event
            if event["e"] == "done":
                self._close(*self._open.pop(event["unit"]), self._clock(event["t"]))
        elif event["e"] == "recording":
            self._recording(event).began = event
        elif event["e"] == "unarmed":
            self._recording(event).unarmed = event
        elif event["e"] == "recorded":
            self._recording(event).ended = event
        elif event["e"] == "processed":
            self._recording(event).processed = event
        elif event["e"] == "mark":
            self.marks[event["window"], event["begins"]] = {**event, "at": self._clock(event["at"])}
            for unit, rows in event.get("rows", {}).items():
                for collector, time in rows.items():
                    self._edge_rows[unit, collector][time] = event["at"]
        elif event["e"] == "returned":
            self._opened(event["unit"])
            self._returns[event["unit"]].append(event)
            self._event(event["at"], "restart", event["unit"], {"pid": event["pid"]})
        elif event["e"] == "ready":
            self._event(event["t"], "ready", event["unit"], {})
        elif event["e"] == "problem" or event["e"] == "refused":
            report = f" Please report it, with the run's {debug.FILE}."
            self.problems.append(event["text"] + (report if event.get("traceback") else ""))
        elif event["e"] == "ended":
            self._note_killed(event)
        elif event["e"] == "enrolled":
            self._launchers.add(event["pid"])
        elif event["e"] == "cap":
            self._note_cap(event)
        elif event["e"] == "ending":
            self.ending = event
        elif event["e"] == "finished":
            self._host.clean = not (event["left"] or event["failures"])
            self._host.agent_cpu_seconds = self._host.agent_cpu_seconds or event["cpu"]
            self.finished = event

    def _opened(self, unit: str) -> tuple[events.Prepared, events.Result]:
        if unit not in self._open:
            raise Malformed("its unit is not under way")
        return self._open[unit]

    def _recording(self, event: events.OfRecording) -> RecordingLog:
        window = event["window"]
        if window and not is_inside(window):
            raise Malformed("its window is no folder of the run's")
        logs = self._recordings[event["unit"]]
        return logs.setdefault((event["collector"], window), RecordingLog(window, event["t"]))

    def _event(self, time: float, name: str, unit: str | None, detail: dict[str, object]) -> None:
        app = self._open[unit][0]["about"]["app"] if unit in self._open else None
        self._run.events.append(Event(self._clock(time), name, detail, self._host.name, app))

    def _note_killed(self, event: events.Killed) -> None:
        processes, number = event["processes"], event["count"]
        self._event(event["t"], "ended", event["unit"], {"processes": processes, "count": number})
        strays = [one for one in processes if one["pid"] not in self._launchers]
        if strays and not event["unit"]:
            left = ", ".join(one["command"][:40] for one in strays[:3])
            number -= len(processes) - len(strays)
            self.warnings.append(f"ended {number} left running: {left}")

    def _note_cap(self, event: events.Capped) -> None:
        error = event["error"]
        detail: dict[str, object] = {"percent": event["percent"], "ok": not error, "error": error}
        self._event(event["t"], "power.cap", None, detail)
        if error:
            self.warnings.append(f"a power cap failed: {error}")
        elif event["action"] is None:
            self.warnings.append("its power cap was lifted, since the controller fell silent.")

    def _close(self, prepared: events.Prepared, result: events.Result, done: float | None) -> None:
        about, status = prepared["about"], result["status"]
        app, role, task = about["app"] and sys.intern(about["app"]), about["role"], about["task"]
        if result["note"]:
            self.warnings.append(f"{app}: {result['note']}")
        if (unmatched := ", ".join(result["unmatched"])) and status == "ok":
            self.warnings.append(f"{app}: fetch brought nothing for {unmatched}")
        # An MPI job is its ranks. Beside them, a launcher would pass for a slow one.
        is_uneventful = status == "ok" if role == "launcher" else status != "failed"
        if role == "aside":
            return
        execution = (Execution if task is None else _Task)(
            self._host.name,
            app,
            self._folder / prepared["unit"],
            status,
            exit=result["exit"],
            start=self._clock.maybe(result["start"]),
            end=self._clock.maybe(result["end"]),
            command=result["command"] or about["command"],
            round=about["round"],
            rank=about["rank"],
            task=None if task is None else str(task),
            item=about.get("item"),
            teardown_failed=bool(result["note"]),
            attempt=about["attempt"],
            cpu_seconds=result.get("cpu"),
        )
        if returns := self._returns.get(prepared["unit"]):
            execution.restarts = [(self._clock(e["since"]), self._clock(e["at"])) for e in returns]
        if status != "ok" and (reason := result["reason"]):
            execution.cause, execution.reason = reason["cause"], sentence(reason)
            if reason["cause"] == "not-ready":
                execution.unready_sizes = result.get("output", {}).get("measured", ())
            is_plain = reason["cause"] not in ("unlaunched", "other")  # those say it themselves
            if status == "killed" and execution.start is None and is_plain:
                execution.reason = f"never started: {execution.reason}"
        if task is not None and about["rank"] is None:
            launched, setup = self._clock(prepared["t"]), self._clock.maybe(result["setup"])
            # The controller stamped these two. A clock's error must not put them after the launch.
            queued, sent = (t and min(t, launched) for t in (about["queued"], about["scheduled"]))
            ran = execution.start, execution.end
            execution.stages = Stages(queued, sent, launched, setup, *ran, done)
        if role and task is None and is_uneventful:
            self._run.auxiliary.append(execution)
            return
        self._run.executions.append(execution)
        if app and not role and has_metrics(self._apps[app]):
            unit, sizes = prepared["unit"], result.get("output")
            self.outputs.append(AppOutput(execution, unit, self.flaws, self._clock, sizes))
        ranks = app and self._apps[app]["profile_ranks"]
        # A pool's later tasks have only the collectors that suit every task.
        is_recorded = about["profiled"] or prepared["unit"] in self._recordings
        is_profiled = is_recorded and self._profiled.get(about["round"], True) and not role
        is_planned = any(one["app"] == app for one in self._planned)
        if is_profiled and is_planned and (not ranks or about["rank"] in ranks):
            self._with_captures.append((prepared["unit"], execution, about["profiled"]))

    def _add_captures(self, is_live: bool) -> None:
        edges = {key: mark["at"] for key, mark in self.marks.items()}
        reader = CaptureReader(
            self._host, self._clock, edges, self._run.stacks, self._run.names, self.flaws, is_live
        )
        blender = Blender(self._run.stacks, edges.values())
        for unit, execution, has_all in self._with_captures:
            is_watched = False
            resumed = {one["window"] for one in self._returns.get(unit, ()) if one["window"]}
            for planned in (one for one in self._planned if one["app"] == execution.app):
                name, captures = planned["name"], execution.captures
                logs = [log for (of, _), log in self._recordings[unit].items() if of == name]
                built_in = collectors.BUILT_IN.get(name)
                is_on_demand = bool(built_in and built_in.is_on_demand and "settings" in planned)
                is_watched |= is_on_demand
                is_asked_for = planned["required"] or execution.task is not None
                if not logs and not (has_all and (is_asked_for or not is_on_demand)):
                    continue
                for log in logs:
                    log.edge_rows = self._edge_rows.get((unit, name), {})
                    log.follows_restart = log.window in resumed
                captures += reader.read(planned, logs, execution.folder)
                if "skipped" in planned:
                    why = Note.quiet(planned["skipped"])
                    captures.append(Capture(name, Reading("skipped", [why])))
                elif not logs and execution.start is not None:
                    reading = Reading("running") if is_live else Reading("empty", [_NEVER_BEGAN])
                    required = planned["required"]
                    captures.append(Capture(name, reading, required=required, began=False))
            tell_in_seconds(execution)
            blender.blend(execution, is_watched)
