"""How an app's limits, affinity and environment differ from those of others."""

from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence

from fleetprof.analysis.wording import amount, listed
from fleetprof.model.context import Context
from fleetprof.model.run import Execution
from fleetprof.model.wall_profiles import context_of

_Values = Callable[[Context], Mapping[str, str] | None]  # None: they were not recorded


def context_differences(own: Sequence[Execution], others: Sequence[Execution]) -> list[str]:
    """Of executions of one run or of two."""
    found = [
        f"{name} is {value or 'none'}, against {usual or 'none'}"
        for name, value, usual in _unlike_values(own, others, _limits_of)
    ]
    tuning = {name: values for name, *values in unlike_variables(own, others)}
    found += [f"{name} is {_shown(a)}, against {_shown(b)}" for name, (a, b) in tuning.items()]
    if names := [name for name in other_variables(own, others) if name not in tuning]:
        found.append(f"the environment differs in {listed(names)}")
    return found


def other_variables(own: Sequence[Execution], others: Sequence[Execution]) -> list[str]:
    """Those that differ, and whose values are not stored."""
    # Marks compare only within a run, and each execution's folder is below its run's.
    is_one_run = len({_run_folder(one) for one in (*own, *others)}) == 1
    unlike = unlike_variables(own, others, _marks_of if is_one_run else _names_of)
    return [name for name, _, _ in unlike]


def _tuning_of(context: Context) -> Mapping[str, str] | None:
    return context.tuning if context.tuning or context.other_variables else None


def unlike_variables(
    own: Sequence[Execution], others: Sequence[Execution], values_of: _Values = _tuning_of
) -> Iterator[tuple[str, str | None, str | None]]:
    """Only of like programs, since chance decides whether a wrapper's or its server's is read."""
    contexts = filter(None, map(context_of, own))
    mine = next((one.programs for one in contexts if values_of(one) is not None), frozenset())

    def of_like(context: Context) -> Mapping[str, str] | None:
        return values_of(context) if context.programs == mine or context.programs & mine else None

    return _unlike_values(own, others, of_like)


def _unlike_values(
    own: Sequence[Execution], others: Sequence[Execution], values_of: _Values
) -> Iterator[tuple[str, str | None, str | None]]:
    """Each name, its value here, and the other one on which most of the others agree."""

    def recorded(executions: Sequence[Execution]) -> list[Mapping[str, str]]:
        contexts = filter(None, map(context_of, executions))
        return [values for one in contexts if (values := values_of(one)) is not None]

    mine, theirs = recorded(own), recorded(others)
    for name in (
        sorted({name for one in (*mine, *theirs) for name in one}) if mine and theirs else ()
    ):
        value, counts = mine[0].get(name), Counter(one.get(name) for one in theirs)
        usual, count = counts.most_common(1)[0]
        if value not in counts and 2 * count > len(theirs):
            yield name, value, usual


def _marks_of(context: Context) -> Mapping[str, str] | None:
    return context.other_variables or None


def _names_of(context: Context) -> Mapping[str, str] | None:
    return dict.fromkeys(context.other_variables, "set") or None


def _limits_of(context: Context) -> Mapping[str, str] | None:
    cgroup = context.cgroup
    values = {
        "the CPU quota": cgroup.quota and f"{cgroup.quota:.3g} cores",
        "the memory limit": cgroup.memory_limit and amount(cgroup.memory_limit, "B"),
        "the I/O limit": ", ".join(cgroup.io_limits),
        "the number of allowed CPUs": context.cpus and str(len(context.cpus)),
        "niceness": context.nice and str(context.nice),
    }
    # An app that ended before it was looked at has no CPUs, and nothing else either.
    return {name: str(value) for name, value in values.items() if value} if context.cpus else None


def _run_folder(execution: Execution) -> object:
    return next((one.parent for one in execution.folder.parents if one.name == "hosts"), None)


def _shown(value: str | None) -> str:
    return "unset" if value is None else f"`{value}`"
