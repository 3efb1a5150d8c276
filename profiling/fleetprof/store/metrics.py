"""The numbers that a user's patterns read from an app's output, or why there is none."""

import json
import re
import subprocess
import sys
from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import Any

from fleetprof.formats.lines import number
from fleetprof.model import units
from fleetprof.model.readings import Note
from fleetprof.model.run import AppMetric, Execution
from fleetprof.protocol import TIMESTAMP
from fleetprof.store import matching
from fleetprof.store.manifest import PlannedApp, PlannedMetric
from fleetprof.store.sums import Flaws
from fleetprof.text import by_outcome

_LONGEST = 99  # characters; `matching` cuts longer runs of digits down to one more than this
_THOUSANDS = re.compile(r"[-+]?\d{1,3}(,\d{3})+(\.\d+)?")
# All that may be one number, however it is written.
_FIGURE = re.compile(
    r"(?:(?<![\w.)\]-])[-\u2212])?(?:(?<![\w.])\.)?\d+"
    r"(?:[.,]\d+|['_\u00a0\u202f\u2019]\d{3}(?!\d))*(?:[eE][-+]?\d+)?"
)
_SIMPLER = "Begin it with fixed text, and put no repeat inside another."
_FAILURES: dict[matching.Failure, str] = {
    "slow": f"its pattern took too long, and was given up. {_SIMPLER}",
    "memory": f"its pattern took too much memory, and was given up. {_SIMPLER}",
    "long-line": f"the output has a line of over {matching.LONGEST_LINE >> 20} MiB. Break it up.",
    "unreadable": "the output cannot be read, or is not as it came from the host.",
}
_NO_MATCH = Note("has no value: its pattern matches nothing in stdout or stderr. See `logs`.")


def declared(app: PlannedApp) -> list[AppMetric]:
    """Those that have a pattern. A preset's are known only from its output."""
    return [
        _adjusted(AppMetric(name), one) for name, one in app["metrics"].items() if "pattern" in one
    ]


def _adjusted(metric: AppMetric, planned: PlannedMetric) -> AppMetric:
    given: dict[str, Any] = {k: v for k, v in planned.items() if k not in ("pattern", "default")}
    for key in given.keys() & {"min", "max"}:
        found = given[key] and units.amount(given[key])
        given[key] = found and units.converted(*found, planned.get("unit", ""))
    return replace(metric, **given)


def read_metrics(
    outputs: Iterable[tuple[Execution, Flaws]], apps: Mapping[str, PlannedApp]
) -> list[str]:
    """Fill in each execution's `metrics`, and return warnings."""
    executions = [(one, flaws, apps[one.app or ""]) for one, flaws in outputs]
    job: matching.Job = [
        {
            "folder": str(one.folder),
            "patterns": [metric["pattern"] for metric in app["metrics"].values()],
            "stamp": TIMESTAMP.decode() if app["timestamps"] else None,
        }
        for one, _, app in executions
    ]
    notes: list[tuple[Execution, str, Note]] = []
    given = set()  # of a job's ranks, often only one prints
    for (execution, flaws, app), finds in zip(executions, _search(job), strict=True):
        is_flawed = flaws.below(execution.folder, ("stdout", "stderr").__contains__)
        for (name, metric), found in zip(app["metrics"].items(), finds, strict=True):
            value, note = value_of("unreadable" if is_flawed else found, metric["pattern"])
            execution.metrics[name] = value
            notes += [(execution, name, note)] if note else []
            given |= {(execution.job, name)} if found else set()
    said: dict[tuple[str, str | None, str, str], str] = {}
    for execution, name, note in notes:
        is_excused = execution.status != "ok" or (execution.job, name) in given
        if note is not _NO_MATCH or not is_excused:
            text = f"{execution.app}: the metric {name} {note}"
            said.setdefault((execution.host, execution.app, name, note.topic), text)
    return by_outcome((host, text) for (host, *_), text in said.items())


def _search(job: matching.Job) -> Iterable[list[matching.Found]]:
    if not job:
        return []
    argv = [sys.executable, "-I", "-S", "-W", "ignore", matching.__file__]
    lines = subprocess.run(argv, input=json.dumps(job), capture_output=True, text=True).stdout
    found = [json.loads(line) for line in lines.split("\n")[:-1]]
    # Where a cgroup has less memory than the program allows itself, the kernel kills it.
    return found + [["memory"] * len(output["patterns"]) for output in job[len(found) :]]


def value_of(found: matching.Found, pattern: str) -> tuple[float | None, Note | None]:
    if found is None:
        return None, _NO_MATCH
    if isinstance(found, str):
        return None, Note(f"has no value: {_FAILURES[found]}")
    taken = found["text"].strip()
    whole = _whole_number(found, pattern) or taken
    is_grouped = bool(_THOUSANDS.fullmatch(whole))
    value = number(whole.replace("_", "") if whole != taken else whole, not is_grouped)
    if value is None or len(whole) > _LONGEST:
        # A part of a secret could not be masked, so text is quoted whole or not at all.
        shown = f'"{taken}"' if len(taken) <= matching.CONTEXT else "a long text"
        problem = f"has no value: its pattern took {shown}, which is not a finite number."
        return None, Note(f"{problem} Put ( ) around the number alone.", topic="no number")
    if whole == taken or value == number(taken, not is_grouped):
        return value, None
    took = f'its pattern took only "{taken}" of "{whole}"'
    if whole.count(",") > taken.count(",") and not is_grouped and "." not in whole:
        problem = f"has no value: {took}, which may be one number or two."
        return None, Note(f"{problem} Put the comma in the pattern.", topic="comma")
    remedy = r"Write the group as ([-+]?[\d.,]+(?:[eE][-+]?\d+)?)."
    return value, Note(f"is read as {value:g}, though {took}. {remedy}", topic="part")


def _whole_number(found: matching.Taken, pattern: str) -> str | None:
    """The number that a group began or ended in the middle of, unless its pattern meant it to."""
    before, after = found["before"], found["after"]
    if found["matched_after"] and not after[:1].isdigit():
        after = ""
    # A wildcard may have swallowed the number's first part; a sign that is spelt out has not.
    spelt = {",": ",", "-": "-", ".": r"\.", "_": "_"}.get(before[-1:])
    if found["matched_before"] and spelt and spelt in pattern[: _group_start(pattern)]:
        before = ""
    line, start = before + found["text"] + after, len(before)
    end = start + len(found["text"])
    for figure in _FIGURE.finditer(line):
        if figure.start() <= start and end <= figure.end():
            is_in_row = found["before"][-1:] == "," and not before
            is_list = is_in_row or number(figure[0].replace("_", ""), False) is None
            return None if is_list else figure[0]
    return None


def _group_start(pattern: str) -> int:
    group = re.search(r"(?<!\\)\((?!\?[^P])", pattern)
    return group.start() if group else 0
