"""Reading a host's table of processes. Each line is the whole table so far."""

import functools
import json
from pathlib import Path
from typing import Annotated

from pydantic import Field, TypeAdapter
from typing_extensions import TypedDict

from fleetprof.formats.context_lines import Count, Time
from fleetprof.formats.lines import Lines
from fleetprof.model.processes import CountedProcess, ProcessTable
from fleetprof.model.readings import Reading, Scalar

_Name = Annotated[str, Field(max_length=256)]


class _Row(TypedDict):
    pid: Count
    name: _Name
    user: _Name | None
    container: _Name | None
    cpu: Time
    brief: Time
    is_new: bool
    has_ended: bool


class _Table(TypedDict):
    seconds: Time
    processes: Annotated[list[_Row], Field(max_length=10_000)]


@functools.cache
def _adapter() -> TypeAdapter[_Table]:
    return TypeAdapter(_Table)


def read_processes(path: Path) -> tuple[ProcessTable | None, list[str]]:
    """The last sound one, and notes on those that are not."""
    if not path.exists():
        return None, []
    lines, found = Lines(path), None
    for line in lines:
        try:
            table = _adapter().validate_python(json.loads(line, object_hook=_valid_names))
        except (ValueError, RecursionError):
            lines.reject()
            continue
        found = ProcessTable(table["seconds"], [CountedProcess(**x) for x in table["processes"]])
    return found, lines.judge(Reading(scalars=[Scalar("tables", lines.number, "")])).notes


def _valid_names(row: dict[str, object]) -> dict[str, object]:
    """The kernel may cut a name in the middle of a character."""
    return {
        key: value.encode(errors="surrogateescape").decode(errors="replace")
        if isinstance(value, str)
        else value
        for key, value in row.items()
    }
