"""A comparison's tables as plain cells, so that every output has the same figures."""

import shlex
from collections.abc import Sequence

from fleetprof.analysis.compare import Comparison
from fleetprof.analysis.compare.accounts import WaitChange
from fleetprof.analysis.compare.causes import Why
from fleetprof.analysis.compare.changes import Change, FunctionChange
from fleetprof.analysis.compare.explained import Scope
from fleetprof.analysis.compare.gate import Check
from fleetprof.analysis.compare.problems import RUN
from fleetprof.analysis.wording import amount, percent_change
from fleetprof.model.wall_profiles import wait_name
from fleetprof.report.comparison.result import gravity
from fleetprof.text import fold_hosts, short_commit

Row = dict[str, str]  # by heading
FIGURES = ("base", "candidate", "change", "95% interval", "rounds", "limit")
_LEAST_SHARE = 0.01  # of the CPU time; a function that moved by less is mostly a stray sample
_LEAST_WAIT_SECONDS = 0.005
_HEADINGS = ("quantity", *FIGURES[:-1], "over hosts", "verdict", "limit", "gate")


def deciding_rows(comparison: Comparison, checks: Sequence[Check]) -> list[Row]:
    """Those that fail the gate come first."""
    checked = {(check.app, check.name): check for check in checks if check.change}
    rows = {
        (change.app, change.name): change_row(change, checked.get((change.app, change.name)))
        for change in comparison.changes
        if change.decides
    }
    for problem in comparison.problems:
        if (key := (problem.app, problem.name)) == (None, RUN):
            continue
        title = ": ".join(filter(None, key))
        row = rows.setdefault(key, dict.fromkeys(_HEADINGS, "") | {"quantity": title})
        if row["verdict"] != "slower":  # the part that was measured is no good news
            row["verdict"] = "incomplete" if row["rounds"] else "not measured"
        if checks and row["gate"] != "failed":
            row["gate"] = problem.outcome
    return sorted(rows.values(), key=lambda row: gravity(row["gate"] or "passed"))


def other_rows(comparison: Comparison, every_counter: bool) -> list[Row]:
    """Counters that did not surely move would bury those that did, so they come last, or never."""

    def is_still(change: Change) -> bool:
        return change.kind == "counter" and change.verdict not in ("higher", "lower")

    others = sorted((one for one in comparison.changes if not one.decides), key=is_still)
    return [change_row(change) for change in others if every_counter or not is_still(change)]


def change_row(change: Change, check: Check | None = None) -> Row:
    rounds = dict.fromkeys([change.base_rounds, change.run_rounds])
    hosts = f"worst: {change.host}" if change.host else change.over_hosts
    return {
        "quantity": change.title,
        "base": amount(change.base, change.unit),
        "candidate": amount(change.run, change.unit),
        "change": "" if change.ratio is None else percent_change(change.ratio),
        "95% interval": " to ".join(map(percent_change, change.interval or ())),
        "rounds": " and ".join(map(str, rounds)),
        "over hosts": hosts or "",
        "verdict": change.verdict,
        "limit": percent(check.limit) if check else "",
        "gate": check.outcome if check else "",
    }


def functions_title(scope: Scope | None) -> str:
    """Says whose they are."""
    if scope is None:
        return "Own CPU time in a round"
    doubt = " (too few samples)" if scope.too_few_samples else ""
    return f"Own CPU time in an iteration of window {scope.window}{doubt}"


def function_rows(functions: Sequence[FunctionChange], most: int) -> list[Row]:
    whole = sum(max(one.base_seconds, one.run_seconds) for one in functions)
    return [
        {"function": function.function, **_seconds(function)}
        for function in functions[:most]
        if abs(function.seconds_delta) > _LEAST_SHARE * whole
    ]


def why_lines(cause: Why | None) -> list[str]:
    return [f"{cause.text}.", *cause.evidence] if cause else []


def waits_title(cause: Why | None) -> str:
    window = cause and cause.window
    return "Waits in " + (f"an iteration of window {window}" if window else "a round")


def wait_rows(waits: Sequence[WaitChange], most: int) -> list[Row]:
    whole = sum(max(one.base_seconds, one.run_seconds) for one in waits)
    several = len({one.app for one in waits}) > 1
    return [
        {
            "app": (wait.app or "") * several,
            "wait": _awaited(wait),
            "function": wait.function or f"[{wait.process}]",
            **_seconds(wait),
        }
        for wait in waits[:most]
        if abs(wait.seconds_delta) > max(_LEAST_SHARE * whole, _LEAST_WAIT_SECONDS)
    ]


def _awaited(wait: WaitChange) -> str:
    if wait.state == "queued":
        return "queued" if wait.cause == "unknown" else f"queued: {wait.cause}"
    return wait_name(wait.cause, wait.target)


def _seconds(change: FunctionChange | WaitChange) -> Row:
    return {
        "base": amount(change.base_seconds, "s"),
        "candidate": amount(change.run_seconds, "s"),
        "change": "+" * (change.seconds_delta > 0) + amount(change.seconds_delta, "s"),
    }


def other_windows(comparison: Comparison) -> list[str]:
    """How to get the functions of the windows that changed too."""
    if comparison.functions_of is None:
        return []
    moved = (one.window for one in comparison.changes if one.verdict in ("slower", "faster"))
    names = [name for name in moved if name not in (None, comparison.functions_of.window)]
    flags = [f"--window {shlex.quote(name or '')}" for name in names[:1]]
    return [f"For the functions of another window, name it: {flag}." for flag in flags]


def side_rows(comparison: Comparison) -> list[Row]:
    sides = {"base": comparison.base, "candidate": comparison.run}
    used = {role: {one.host for one in side.executions} for role, side in sides.items()}
    is_swept = used["base"] != used["candidate"] and any(comparison.run.run.planned_variants)
    hosts = {
        role: used[role] if is_swept and used[role] else side.run.hosts.keys() - side.without
        for role, side in sides.items()
    }
    return [
        {
            "side": role,
            "name": side.label,
            "rounds": str(side.repeats),
            "hosts": fold_hosts(name for name in side.run.hosts if name in hosts[role]),
            "commit": short_commit(side.run.commit),
            "run": side.run.id,
        }
        for role, side in sides.items()
    ]


def headings(rows: Sequence[Row]) -> list[str]:
    """Of the columns that hold anything."""
    return [heading for heading in rows[0] if any(row[heading] for row in rows)] if rows else []


def percent(limit: float | None) -> str:
    return f"{(limit or 0) * 100:g}%"
