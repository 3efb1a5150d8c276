"""The numbers that patterns and presets read from an app's output, or why there is none."""

import json
import math
import subprocess
import sys
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from fleetprof.formats.presets import Figures, read_preset
from fleetprof.formats.presets.figures import ERRORS
from fleetprof.model import units
from fleetprof.model.readings import Note, Series
from fleetprof.model.run import AppMetric, Execution, StoredRun
from fleetprof.model.selection import grouped
from fleetprof.model.wording import listed
from fleetprof.protocol import TIMESTAMP
from fleetprof.protocol.events import OutputSizes
from fleetprof.store import bounds, matching, metric_rules
from fleetprof.store.manifest import PlannedApp, PlannedMetric
from fleetprof.store.matching import STREAMS, Matches, Tally
from fleetprof.store.metric_rules import Rule
from fleetprof.store.sums import Flaws
from fleetprof.text import by_outcome, printable

_SIMPLER = "Begin it with fixed text, and put no repeat inside another."
_FAILURES: dict[matching.Failure, str] = {
    "slow": f"its pattern took too long, and was given up. {_SIMPLER}",
    "memory": f"its pattern took too much memory, and was given up. {_SIMPLER}",
    "long-line": f"the output has a line of over {matching.LONGEST_LINE >> 20} MiB. Break it up.",
    "unreadable": "the output cannot be read, or is not as it came from the host.",
}
_NO_MATCH = Note("has no value: its pattern matches nothing in stdout or stderr. See `logs`.")
_UNMEASURED = Note("has no value: its pattern matches only outside the measured time. See `logs`.")
_CUT = Note("has a series of only its later matches: the output is very long.")
_EARLIER = "a match of {} before its last. If only the last counts, set `over_matches: last`"
_PROGRAM = "import sys; sys.path += sys.argv[1:]; from fleetprof.store.matching import main; main()"


@dataclass(slots=True)
class AppOutput:
    """An execution's stdout and stderr, with what its host's journal knows of them."""

    execution: Execution
    unit: str  # its folder on the host
    flaws: Flaws
    clock: Callable[[float], float]
    sizes: OutputSizes | None = None  # None: the release that ran it did not note them
    has_holes: bool = False

    @property
    def is_readable(self) -> bool:
        folder = self.execution.folder
        return (folder / "stdout").exists() and not self.flaws.below(folder, STREAMS.__contains__)

    @property
    def is_whole(self) -> bool:
        """So that what it does not say was not so."""
        has_both = (self.execution.folder / "stderr").exists()
        return self.execution.status == "ok" and has_both and not self.has_holes


def has_metrics(app: PlannedApp) -> bool:
    return bool(app["metrics"] or app.get("preset"))


def read_metrics(
    run: StoredRun, outputs: Iterable[AppOutput], apps: Mapping[str, PlannedApp]
) -> None:
    """Fill in the apps' and executions' metrics, warn of those that lack, and apply the bounds."""
    by_app = grouped(outputs, lambda one: one.execution.app)
    readers = [
        _AppReader(run, name, app, by_app[name]) for name, app in apps.items() if has_metrics(app)
    ]
    found = _search([job for reader in readers for job in reader.jobs])
    for reader in readers:
        reader.read([next(found) for _ in reader.jobs])


def _search(job: matching.Job) -> Iterator[list[matching.Found]]:
    if not job:
        return
    root = str(Path(__file__).parents[2])
    argv = [sys.executable, "-I", "-S", "-W", "ignore", "-c", _PROGRAM, root]
    lines = subprocess.run(argv, input=json.dumps(job), capture_output=True, text=True).stdout
    yield from map(json.loads, done := lines.split("\n")[:-1])
    # Where a cgroup has less memory than the program allows itself, the kernel kills it.
    for output in job[len(done) :]:
        yield ["memory" for _ in output["rules"]]


class _AppReader:
    def __init__(
        self, run: StoredRun, name: str, app: PlannedApp, outputs: list[AppOutput]
    ) -> None:
        self._run, self._name, self._app, self._all = run, name, app, outputs
        self._outputs = [
            one
            for one in outputs
            if run.hosts[one.execution.host].complete and one.execution.start is not None
        ]
        self._stamp = TIMESTAMP.decode() if app["timestamps"] else None
        self._patterns = {key: one for key, one in app["metrics"].items() if "pattern" in one}
        self._warmups = {window.id for window in run.windows if window.warmup}
        self._windows = defaultdict[tuple[str, str], dict[str, list[matching.Stretch]]](dict)
        for window in run.windows if self._patterns else ():
            for place, stretches in window.output.items():
                self._windows[place][window.id] = stretches
        self._rules: dict[str, Rule] = {}
        # By metric and topic, the first note, and the executions that it is true of.
        self._notes: dict[tuple[str, str], tuple[Note, list[Execution]]] = {}
        self._details: list[tuple[Execution, str]] = []  # for the reason, if it breaks a bound
        self.jobs = list(map(self._job, self._outputs)) if self._patterns else []

    def read(self, finds: Sequence[list[matching.Found]]) -> None:
        if preset := self._app.get("preset"):
            self._read_preset(preset)
        for number, (name, planned) in enumerate(self._patterns.items()):
            self._read_pattern(name, planned, [found[number] for found in finds])
        self._run.warnings += self._warnings()
        executions = [one.execution for one in self._all]
        for round, together in grouped(executions, lambda one: one.round).items():
            if round not in self._warmups:
                bounds.enforce(together, self._rules.values())
        for execution, detail in self._details:
            if execution.cause == "out-of-bounds":
                execution.reason = f"{execution.reason}: {detail}"
        self._run.apps[self._name].metrics = [rule.metric for rule in self._rules.values()]
        for execution in executions:
            execution.metrics = {name: execution.metrics.get(name) for name in self._rules}

    def _windows_of(self, output: AppOutput) -> dict[str, list[matching.Stretch]]:
        place = output.execution.host, output.unit
        return {} if output.sizes is None else self._windows.get(place, {})

    def _job(self, output: AppOutput) -> matching.Output:
        windows, sizes = list(self._windows_of(output).values()), output.sizes or {}
        starts, ends = sizes.get("measuring", [0, 0]), sizes.get("measured", [None, None])
        stops = sizes.get("signalled", [None, None])
        return {
            "folder": str(output.execution.folder),
            "rules": [
                {
                    "pattern": planned["pattern"],
                    "unit": metric_rules.declared_unit(planned),
                    "needs_all": bool(windows)
                    or planned.get("over_matches", "last") != "last"
                    or _bounds_each_match(planned),
                }
                for planned in self._patterns.values()
            ],
            "stamp": self._stamp,
            "measured": list(zip(starts, ends, stops, strict=False)),
            "is_service": self._app["kind"] == "service",
            "windows": windows,
        }

    def _read_pattern(self, name: str, planned: PlannedMetric, finds: list[matching.Found]) -> None:
        matched = [found for found in finds if not isinstance(found, str)]
        printed = {unit for one in matched for unit in one["whole"] if not _is_no_number(unit)}
        is_taken = any(one["takes_units"] for one in matched)
        rule = self._rules[name] = metric_rules.of_pattern(name, planned, printed, is_taken)
        silent, given = [], set()  # of a job's ranks, often only one prints
        for output, found in zip(self._outputs, finds, strict=True):
            execution = output.execution
            execution.metrics[name] = None
            found = found if output.is_readable else "unreadable"
            if isinstance(found, str):
                self._note(execution, name, Note(f"has no value: {_FAILURES[found]}"))
            elif found["whole"]:
                self._take(output, rule.metric, found)
            else:
                silent.append((output, found["has_unmeasured"]))
                continue
            given.add((execution.job, execution.attempt))
        for output, has_unmeasured in silent:
            if (job := (output.execution.job, output.execution.attempt)) in given:
                continue
            if rule.default is not None and output.is_whole:
                output.execution.metrics[name] = rule.default
                given.add(job)
            elif output.execution.status == "ok":
                self._note(output.execution, name, _UNMEASURED if has_unmeasured else _NO_MATCH)

    def _take(self, output: AppOutput, metric: AppMetric, found: Matches) -> None:
        execution, name = output.execution, metric.name
        value, odd_unit = _combined(found["whole"], metric)
        execution.metrics[name] = value
        if odd_unit is not None:
            self._note(execution, name, _why_none(odd_unit, metric, found["notes"]))
        elif "part" in found["notes"]:
            self._note(execution, name, Note(found["notes"]["part"], topic="part"))
        if value is not None and _bounds_each_match(self._patterns[name]):
            tops = (_converted(one["max"], unit, metric) for unit, one in found["whole"].items())
            highest = max(top for top in tops if top is not None)
            if bounds.is_above(metric, highest) and not bounds.is_above(metric, value):
                execution.metrics[name] = highest
                self._details.append((execution, _EARLIER.format(name)))
        if found["is_cut"]:
            self._note(execution, name, _CUT)
        for window, tallies in zip(self._windows_of(output), found["windows"], strict=False):
            if tallies:
                own = execution.window_metrics.setdefault(window, {})
                own[name] = _combined(tallies, metric)[0]
        series = Series(name, metric.unit, "gauge")
        for time, printed, unit in found["points"]:
            if (value := _converted(printed, unit, metric)) is not None:
                series.times.append(output.clock(time))
                series.values.append(value)
        execution.metric_series += [series] if series.times else []

    def _read_preset(self, preset: str) -> None:
        reporting, planned = [], self._app["metrics"]
        for output in self._outputs:
            execution = output.execution
            figures = Figures({ERRORS: None}, notes=[Note(_FAILURES["unreadable"])])
            if output.is_readable:
                figures = read_preset(preset, execution.folder, self._stamp)
            self._take_figures(execution, figures)
            if any(value is not None for value in figures.values.values()):
                reporting += [output] if execution.status == "ok" else []
            self._details += [(execution, figures.error)] if figures.error else []
            for note in figures.notes if execution.status == "ok" else ():
                if note.topic != "unseen-errors" or "default" not in planned.get(ERRORS.name, ()):
                    self._note(execution, "", note)
        self._note_lacking(preset, reporting)

    def _note_lacking(self, preset: str, reporting: list[AppOutput]) -> None:
        """What the user names must be there, as must what the variant's other rounds have."""
        planned = self._app["metrics"]
        lacking = Note(f"has no value: the output of {preset} has none of that name. See `logs`.")
        asked = [name for name in planned if name not in self._patterns]
        for name in asked if reporting else ():
            if not any(metric_rules.names(name, known) for known in self._rules):
                self._rules[name] = metric_rules.of_preset(AppMetric(name), planned)
        variants = self._run.variants
        kinds = grouped(reporting, lambda o: (o.execution.host, variants.get(o.execution.round)))
        for alike in kinds.values():
            expected = {name for one in alike for name in one.execution.metrics}
            for name in sorted(expected | (self._rules.keys() & asked)):
                for output in alike:
                    values, default = output.execution.metrics, self._rules[name].default
                    if values.get(name) is None and default is not None and output.is_whole:
                        values[name] = default
                    elif name not in values:
                        values[name] = None
                        self._note(output.execution, name, lacking)

    def _take_figures(self, execution: Execution, figures: Figures) -> None:
        for metric, value in figures.values.items():
            if (name := metric.name) not in self._patterns:
                if name not in self._rules:
                    self._rules[name] = metric_rules.of_preset(metric, self._app["metrics"])
                own = self._rules[name].metric
                execution.metrics[name] = value and _converted(value, metric.unit, own)
                if value and execution.metrics[name] is None:
                    self._note(execution, name, _misfit("the tool gives", metric.unit, own))
        began = execution.start or 0
        for series in (one for one in figures.series if one.metric not in self._patterns):
            rule = self._rules.get(series.metric)
            unit = rule.metric.unit if rule else series.unit
            values = [v and units.converted(v, series.unit, unit) for v in series.values]
            times, start = [began + time for time in series.times], began + (series.start or 0)
            moved = replace(series, unit=unit, times=times, values=values, start=start)
            execution.metric_series.append(moved)

    def _note(self, execution: Execution, metric: str, note: Note) -> None:
        if execution.round not in self._warmups:
            self._notes.setdefault((metric, note.topic), (note, []))[1].append(execution)

    def _warnings(self) -> list[str]:
        said = []
        for (metric, _), (note, executions) in self._notes.items():
            what = f"the metric {metric} {note}" if metric else note
            if planned := self._patterns.get(metric):
                named = f"its pattern '{printable(planned['pattern'])}'"
                what = what.replace("its pattern", named, 1)
            for host, own in grouped(executions, lambda one: one.host).items():
                rounds = list(dict.fromkeys(one.round for one in own if one.round))
                when = f"in {listed(rounds)}, " if rounds else ""
                said.append((host, f"{self._name}: {when}{what}"))
        return by_outcome(said)


def _bounds_each_match(planned: PlannedMetric) -> bool:
    """So that "0 errors" does not hide "57 errors". Rates and counts start low, so not `min`."""
    is_each_host = planned.get("over_hosts") not in ("mean", "min")
    return bool(planned.get("max")) and is_each_host and "over_matches" not in planned


def _is_no_number(unit: str) -> bool:
    return unit.startswith(matching.NO_NUMBER)


def _converted(value: float, unit: str, metric: AppMetric) -> float | None:
    result = None if _is_no_number(unit) else units.converted(value, unit, metric.unit)
    return result if result is not None and math.isfinite(result) else None


def _combined(tallies: Mapping[str, Tally], metric: AppMetric) -> tuple[float | None, str | None]:
    """The matches as one value; or else the unit that stands in the way."""
    how = metric.over_matches
    if how == "last":
        tallies = dict([max(tallies.items(), key=lambda pair: pair[1]["order"])])
    parts = []
    for unit, tally in tallies.items():
        if (part := _converted(tally["sum" if how == "mean" else how], unit, metric)) is None:
            return None, unit
        parts.append(part)
    if how == "mean":
        return sum(parts) / sum(tally["count"] for tally in tallies.values()), None
    return min(parts) if how == "min" else max(parts) if how == "max" else sum(parts), None


def _why_none(unit: str, metric: AppMetric, notes: Mapping[str, str]) -> Note:
    if _is_no_number(unit):
        return Note(f"has no value: {notes[unit[1:]]}", topic=unit)
    return _misfit("its pattern found", unit, metric)


def _misfit(source: str, unit: str, metric: AppMetric) -> Note:
    found, wanted = f'a number in "{printable(unit)}"', metric.unit or "a plain number"
    problem = f"has no value: {source} {found}, which cannot be converted to {wanted}."
    return Note(f"{problem} Set `unit` to one of its kind.", topic="unit")
