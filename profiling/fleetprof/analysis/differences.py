"""What is different about a host, that could explain why it is slow."""

import re
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from itertools import takewhile, zip_longest
from operator import eq
from statistics import median
from typing import Any

from fleetprof.analysis import thresholds as limits
from fleetprof.analysis import wording
from fleetprof.analysis.context_differences import (
    context_differences,
    other_variables,
    unlike_variables,
)
from fleetprof.analysis.series_stats import sound_readings, stats_of
from fleetprof.model.run import Execution, StoredRun, Window
from fleetprof.model.wall_profiles import context_of, wall_times

_FACTS = {
    "cpu_model": "CPU model",
    "cpus": "CPU count",
    "governor": "governor",
    "kernel": "kernel",
    "os": "OS",
    "arch": "architecture",
    "smt": "SMT",
    "thp": "transparent huge pages",
    "memory_bytes": "memory",
}
# A metric, its name in a sentence, and how far above the other hosts' it must be.
_LOADS = [
    ("cpu.steal", "steal", "%", limits.MORE_STEAL),
    ("cpu.iowait", "I/O wait", "%", limits.MORE_IO_WAIT),
    ("throttle.cgroup", "cgroup throttling", "%", limits.MORE_THROTTLING),
    ("pressure.memory", "memory pressure", "%", limits.MORE_MEMORY_PRESSURE),
    ("cpu.others", "CPU use by other processes", "cores", limits.MORE_OTHERS),
]
_ENOUGH_PEERS = 16
_COMMAND_LETTERS = 60


def differences(
    run: StoredRun, executions: Sequence[Execution], others: Sequence[Execution]
) -> list[str]:
    """How the host of `executions`, and its app, differ from those of `others`."""
    host = executions[0].host
    peers = [name for name in dict.fromkeys(one.host for one in others) if name != host]
    if not peers:
        return []
    found = list(fact_differences(run.hosts[host].facts, [run.hosts[name].facts for name in peers]))
    others = [one for one in others if one.host != host][:_ENOUGH_PEERS]
    found += _binaries(executions, others)
    found += context_differences(executions, others)
    found += _command(executions[0], others)
    ids = {one.round for one in executions}
    rounds = [window for window in run.windows if window.id in ids]
    return found + list(_loads(run, host, peers[:_ENOUGH_PEERS], rounds or [None]))


def _command(own: Execution, others: Sequence[Execution]) -> Iterator[str]:
    """The first line that differs from what all others ran, but for each host's own name."""

    def nameless(one: Execution) -> str:
        name = rf"(?<![\w-]){re.escape(one.host)}(?![\w-])"
        return re.sub(name, "{{ host.name }}", one.command or "")

    if own.task is not None or not all(one.command for one in (own, *others)):
        return
    for spelt in (lambda one: one.command or "", nameless):
        if len(theirs := set(map(spelt, others))) == 1:
            pairs = zip_longest(spelt(own).splitlines(), theirs.pop().splitlines(), fillvalue="")
            pair = next((pair for pair in pairs if pair[0] != pair[1]), None)
            if pair and nameless(own) != nameless(others[0]):
                mine, usual = differing_parts(*pair)
                yield f"the command has `{mine}`, against `{usual}`"
            return


def differing_parts(one: str, other: str) -> tuple[str, str]:
    """Of long lines, only what is around their first difference."""
    skip = len([*takewhile(bool, map(eq, one, other))]) - _COMMAND_LETTERS // 2
    return _excerpt(one, skip), _excerpt(other, skip)


def _excerpt(line: str, skip: int) -> str:
    if len(line) > _COMMAND_LETTERS and skip > 0:
        line = f"...{line[skip:]}"
    return line.strip()[:_COMMAND_LETTERS] + "..." * (len(line.strip()) > _COMMAND_LETTERS)


def fact_differences(own: Mapping[str, Any], others: Sequence[Mapping[str, Any]]) -> Iterator[str]:
    for key in [*_FACTS, *sorted(key for key in own if key.startswith("sysctl."))]:
        known = [facts[key] for facts in others if facts.get(key) is not None]
        if own.get(key) is None or not known:
            continue
        if key == "memory_bytes":
            if abs(own[key] - median(known)) > limits.SAME_MEMORY * median(known):
                mine, theirs = (wording.amount(size, "B") for size in (own[key], median(known)))
                yield f"memory is {mine}, against {theirs}"
            continue
        counts = Counter(map(str, known))
        usual, count = counts.most_common(1)[0]
        if counts[str(own[key])] < count and count * 2 >= len(known):
            yield f"{_FACTS.get(key, key.replace('.', ' ', 1))} is {own[key]}, against {usual}"


def busiest_stranger(executions: Sequence[Execution]) -> str | None:
    """The name of the busiest process that is not the run's."""
    strangers = [
        (scalar.labels["process"], scalar.value)
        for reading in sound_readings(executions)
        for scalar in reading.scalars
        if scalar.metric == "other" and "process" in scalar.labels and scalar.value
    ]
    return max(strangers, key=lambda stranger: stranger[1])[0] if strangers else None


def build_ids(executions: Sequence[Execution]) -> dict[str, str]:
    profiles = [profile for reading in sound_readings(executions) for profile in reading.profiles]
    mapped = [context.build_ids for one in executions if (context := context_of(one))]
    every = [*mapped, *(profile.build_ids for profile in profiles)]
    return {name: build for one in every for name, build in one.items()}


def only_setting(executions: Sequence[Execution], others: Sequence[Execution]) -> str | None:
    """The one tuning variable that differs, or else the one binary; None if there are more."""
    others = [one for one in others if one.host != executions[0].host][:_ENOUGH_PEERS]
    variables = [name for name, _, _ in unlike_variables(executions, others)]
    variables = variables or _programs_variables(executions, others)
    names = variables or [name for name, _, _ in _unlike_builds(executions, others)]
    return names[0] if len(names) == 1 else None


def _programs_variables(executions: Sequence[Execution], others: Sequence[Execution]) -> list[str]:
    """Those that differ and are named after one of its programs, as TAR_OPTIONS and WGETRC are."""
    programs = {thread.process for wall in wall_times(executions) for thread in wall.threads}
    return [
        name
        for name in other_variables(executions, others)
        if re.sub(r"RC$|_.*", "", name).lower() in programs
    ]


def _binaries(executions: Sequence[Execution], others: Sequence[Execution]) -> Iterator[str]:
    for name, build, usual in _unlike_builds(executions, others):
        yield f"{name} has build id {build[:12]}, against {usual[:12]}"


def _unlike_builds(
    executions: Sequence[Execution], others: Sequence[Execution]
) -> Iterator[tuple[str, str, str]]:
    theirs = [build_ids([one]) for one in others]
    for name, build in sorted(build_ids(executions).items()):
        builds = Counter(ids[name] for ids in theirs if name in ids)
        if builds and build not in builds and not name.startswith("["):
            yield name, build, builds.most_common(1)[0][0]


def _loads(
    run: StoredRun, host: str, peers: list[str], rounds: Sequence[Window | None]
) -> Iterator[str]:
    whole = {one.host: [one] for one in run.executions if one.app is None}
    for metric, name, unit, margin in _LOADS:
        own = stats_of(whole.get(host, []), metric, rounds)
        if own is None or own.mean < margin:
            continue
        levels = (stats_of(whole.get(peer, []), metric, rounds) for peer in peers)
        theirs = [level.mean for level in levels if level]
        if theirs and own.mean >= limits.MORE_LOAD * median(theirs) + margin:
            mine, usual = (wording.amount(round(v, 2), unit) for v in (own.mean, median(theirs)))
            stranger = busiest_stranger(whole[host]) if metric == "cpu.others" else None
            who = f" (most of all {stranger})" if stranger else ""
            yield f"{name} is {mine}{who}, against {usual}"
