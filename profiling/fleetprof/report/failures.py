"""What failed, and the last that it printed. Those that failed alike are one entry."""

import re
from collections.abc import Hashable, Iterator
from typing import Any, Literal, NamedTuple

from fleetprof.model.run import Execution, StoredRun
from fleetprof.model.selection import grouped, unmended
from fleetprof.protocol import SHELL_OBITUARY
from fleetprof.store.excerpts import STREAMS, excerpt
from fleetprof.store.masks import Mask
from fleetprof.store.outcome import final_units

Step = Literal["setup", "run", "teardown"]
LINES = 5
_LINE_LETTERS = 300
_TAIL_BYTES = 8192
_MOST_READ = 500  # beyond these, failures are told apart by their reasons alone
_MOST_LISTED = 20
_STREAMS: dict[Step, tuple[str, ...]] = {
    "setup": ("setup",),
    "run": ("stdout", "stderr", "ready"),
    "teardown": ("teardown",),
}
_OUR_FOLDER = re.compile(r"(?<!\S)/\S*/(?=(launch|setup|ready|teardown)\.sh: )")


class _Failure(NamedTuple):
    execution: Execution
    step: Step
    output: dict[str, list[str]] | None  # by stream; None if it is not at hand


def failures(run: StoredRun) -> list[dict[str, Any]]:
    """The first to fail comes first. What was only ended because of it is left out."""
    blamed = list(_blamed(run))
    mask = Mask.read(run.folder) if blamed else Mask()
    found = []
    for number, (one, step) in enumerate(blamed):
        is_read = number < _MOST_READ and run.hosts[one.host].complete
        found.append(_Failure(one, step, _output(one, step, mask) if is_read else None))
    return list(map(_entry, grouped(found, _likeness).values()))[:_MOST_LISTED]


def _blamed(run: StoredRun) -> Iterator[tuple[Execution, Step]]:
    final = unmended(final_units(run.executions))
    failed = [one for one in final if one.app and one.status in ("failed", "timeout")]
    # Where a rank is to blame, its launcher has only repeated that.
    jobs = {(one.app, one.round, one.task) for one in failed if one.rank is not None}
    for one in sorted(failed, key=lambda one: (run.order.get(one.round, 0), one.end or 0)):
        if one.rank is not None or (one.app, one.round, one.task) not in jobs:
            yield one, "setup" if one.cause in ("setup-failed", "setup-timeout") else "run"
    for one in (*run.executions, *run.auxiliary):
        if one.teardown_failed:
            yield one, "teardown"


def _output(execution: Execution, step: Step, mask: Mask) -> dict[str, list[str]]:
    tails, ends = {}, dict(zip(("stdout", "stderr"), execution.unready_sizes, strict=False))
    for stream in _STREAMS[step]:
        if stream == "ready" and execution.cause != "not-ready":
            continue
        path = execution.folder / STREAMS[stream]
        tail = excerpt(path, _TAIL_BYTES, mask, _TAIL_BYTES, ends.get(stream))
        lines = re.sub(SHELL_OBITUARY, "", tail.text if tail else "").split("\n")
        last = [*filter(None, lines)][-LINES:]
        tails[stream] = [_bounded(_OUR_FOLDER.sub("", line)) for line in last]
    return tails


def _bounded(line: str) -> str:
    half = _LINE_LETTERS // 2
    return line if len(line) <= _LINE_LETTERS else f"{line[:half]} [...] {line[-half:]}"


def _likeness(failure: _Failure) -> Hashable:
    """Times, pids and its own host's name make no failure another."""
    one, step, output = failure
    ending = () if step == "teardown" else (one.status, one.cause, one.exit)
    lines = [line for lines in (output or {}).values() for line in lines]
    words = "\n".join([one.reason or "" if ending else "", *lines])
    words = re.sub(rf"\b{re.escape(one.host)}\b", "0", words)
    return one.app, step, ending, output is None, re.sub(r"\d+", "0", words)


def _entry(alike: list[_Failure]) -> dict[str, Any]:
    first, step, output = alike[0]
    executions = [failure.execution for failure in alike]
    is_teardown = step == "teardown"

    def each(field: str) -> list[Any]:
        values = dict.fromkeys(getattr(one, field) for one in executions)
        return [value for value in values if value is not None]

    return {
        "app": first.app,
        "step": step,
        "status": "failed" if is_teardown else first.status,
        "reason": None if is_teardown else first.reason,
        "reasons_differ": len({(one.reason or "").partition(": ")[0] for one in executions}) > 1
        and not is_teardown,
        "exit": None if is_teardown else first.exit,
        **{f"{field}s": each(field) for field in ("host", "round", "task", "rank")},
        "first": {field: getattr(first, field) for field in ("host", "round", "task", "rank")},
        "output": output,
    }
