"""Functions with one short name stay apart where they clash, and else still compare."""

from dataclasses import replace

import pytest

from fleetprof.analysis.compare import compare_runs
from fleetprof.analysis.cpu_time import cpu_time
from fleetprof.model.profiles import Frame, Profile
from fleetprof.model.readings import Reading
from fleetprof.model.run import Capture
from fleetprof.symbols.namesakes import qualify
from tests.synthetic import synthetic_run


def frame(text):
    """From `module:signature`, or `module#build:signature`. Without a module, it has no symbol."""
    binary, _, signature = text.rpartition(":")
    module, _, build = binary.partition("#")
    name = signature.partition("(")[0]
    return Frame(name, module, build, signature=signature, symbol=text) if module else Frame(name)


def profile_of(run, seconds, **columns):
    stacks = [["app", *map(frame, stack.split(";"))] for stack in seconds]
    return Profile.of(run.stacks, stacks, seconds.values(), kind="cpu", unit="seconds", **columns)


def run_of(*profiles, id="run"):
    """A host for each profile."""
    run = synthetic_run(len(profiles), profiled=False, run_id=id)
    for execution, seconds in zip(run.executions, profiles, strict=False):
        execution.captures = [Capture("perf-record", Reading(profiles=[profile_of(run, seconds)]))]
    qualify(run)
    return run


def own(run):
    return [cpu_time([one]).own for one in run.executions if one.app]


@pytest.mark.parametrize(
    ("seconds", "names"),
    [
        ({"a:put(int)": 1, "a:put(double)": 2, "a:scan()": 3}, "put(int), put(double), scan"),
        ({"a:init": 1, "b:init": 2}, "init [a], init [b]"),
        ({"a:init()": 1, "b:init(int)": 2, "c:init": 3}, "init(), init(int), init [c]"),
        ({"a:f(int)": 1, "a:f(char)": 2, "b:f(int)": 3}, "f(int) [a], f(char), f(int) [b]"),
        ({"a:f(int)": 0.9, "a:f(char)": 0.1}, "f, f(char)"),
        ({"a:f(int)": 89, "a:f(char)": 11}, "f(int), f(char)"),
        ({"a:f(int)": 99, "a:f": 1}, "f, f [a]"),
        ({"a:main;a:work": 99, "sh:main": 1, "a:main": 0.1}, "work, main [sh], main"),
        ({";".join(["a:f(int)"] * 20): 1, "a:f(char)": 2}, "f(int), f(char)"),
        ({"a:run": 1, "b:run": 2, "run": 3}, "run [a], run [b], run"),
    ],
)
def test_in_one_profile(seconds, names):
    assert own(run_of(seconds)) == [dict(zip(names.split(", "), seconds.values(), strict=True))]


@pytest.mark.parametrize(
    "pair",
    [
        ("prog-a:f(int)", "prog-b:f(int)"),
        ("libfoo.so.1.2:f", "libfoo.so.1.3:f"),
        ("prog#1:f(int)", "prog#2:f(long)"),
    ],
)
def test_two_builds_are_one_function(pair):
    assert own(run_of(*({one: 20, "sh:f": 1} for one in pair))) == [{"f": 20, "f [sh]": 1}] * 2


def test_an_overload_has_one_name_in_all_builds():
    run = run_of({"a:f(int)": 19, "a:f(char)": 1}, {"b:f(int)": 5, "b:f(char)": 5}, {"c:f(int)": 1})
    assert [list(one) for one in own(run)] == [["f(int)", "f(char)"]] * 2 + [["f(int)"]]


def test_two_versions_of_a_library_are_qualified_alike():
    run = run_of(*({f"libfoo.so.{n}:init": 1, "libc.so.6:init": 1} for n in (1.2, 1.3)))
    assert own(run) == [{"init [libfoo.so]": 1, "init [libc.so.6]": 1}] * 2


def test_modules_clash_though_each_host_sampled_only_one_of_the_functions():
    run = run_of({"a:main;b:init": 1}, {"a:main;a:init": 1})
    assert own(run) == [{"init [b]": 1}, {"init [a]": 1}]


def test_a_whole_hosts_profile_does_not_make_variants_clash():
    run = synthetic_run(1, profiled=False, rounds=1, variants={"p=a": 1, "p=b": 1})
    times = [window.start + 0.1 for window in run.windows]
    whole = profile_of(run, {"prog-a:f": 1, "prog-b:f": 1}, times=times)
    run.executions[-1].captures = [Capture("perf-record", Reading(profiles=[whole]))]
    qualify(run)
    assert cpu_time(run.executions[-1:]).own == {"f": 2}


def test_an_event_of_large_weights_does_not_outweigh_time():
    run = run_of({"a:f(int)": 10, "a:f(char)": 0.1})
    cycles = replace(profile_of(run, {"a:f(char)": 1e9}, samples=[1]), seconds_per_weight=None)
    run.executions[0].captures[0].reading.profiles.append(cycles)
    qualify(run)
    assert own(run) == [{"f": 10, "f(char)": 0.1}]


def test_a_qualified_name_still_spins():
    time = cpu_time(run_of({"libc:sched_yield": 1, "a:sched_yield": 1}).executions)
    assert time.spinning == {"sched_yield [libc]": 1, "sched_yield [a]": 1}
    assert time.plain_name("sched_yield [a]") == "sched_yield"


@pytest.mark.parametrize(
    ("before", "changes"),
    [
        ({"a#1:put(int)": 1}, {"put(int)": (1, 1), "put(char)": (0, 2)}),
        ({"put": 1}, {"put": (1, 3)}),
    ],
)
def test_compare_names_both_sides_alike(before, changes):
    after = run_of({"a#2:put(int)": 1, "a#2:put(char)": 2})
    found = compare_runs(run_of(before, id="base"), after).functions
    assert {one.function: (one.base_seconds, one.run_seconds) for one in found} == changes
