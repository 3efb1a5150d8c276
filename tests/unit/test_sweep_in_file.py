"""`sweep`, `repeat` and `warmup` in the file, and the keys that a variant may shape."""

import pytest

from fleetprof.errors import UsageError
from fleetprof.plan.preview import preview
from fleetprof.plan.request import make_request
from fleetprof.plan.units import Planner

APPS = "apps: {a: 'go {{ n }} {{ m | default(0) }}'}\n"


@pytest.fixture
def request_of(tmp_path):
    def make(text, **flags):
        (tmp_path / "c.yml").write_text(
            text if "hosts:" in text[:6] else f"hosts: node[1-3]\n{text}"
        )
        request = make_request(str(tmp_path / "c.yml"), **flags)
        preview(Planner(request))
        return request

    return make


@pytest.mark.parametrize("values", ["[1, 2]", "1,2", "'1, 2'", "\n    - 1\n    - 2\n    - 1"])
def test_a_sweep_in_the_file_is_the_flags(request_of, values):
    flagged = request_of(APPS, sweep=["n=1,2"], repeat="2", warmup="1")
    written = request_of(f"{APPS}repeat: 2\nwarmup: 1\nsweep:\n  n: {values}")
    assert written.rounds == flagged.rounds
    assert len(written.rounds) == 6


@pytest.mark.parametrize(
    ("flags", "ids"),
    [
        ({"repeat": "1", "warmup": "0"}, ["repeat-1,n=1", "repeat-1,n=2"]),
        ({"variables": ["n=9"], "warmup": "0"}, ["repeat-1", "repeat-2"]),
        ({"sweep": ["n=7"], "repeat": "1"}, ["warmup-1,n=7", "repeat-1,n=7"]),
        (
            {"sweep": ["m=3"], "repeat": "1", "warmup": "0"},
            ["repeat-1,n=1,m=3", "repeat-1,n=2,m=3"],
        ),
        ({"command": ["true"]}, [None]),
    ],
)
def test_the_flags_overrule_the_file(request_of, flags, ids):
    request = request_of(APPS + "sweep: {n: [1, 2]}\nrepeat: 2\nwarmup: 1", **flags)
    assert [one.id for one in request.rounds] == ids


def test_values_stay_as_they_were_written(request_of):
    rounds = request_of(APPS + "sweep: {n: [010, '2', 'a,b', 3]}").rounds
    assert [one.variables["n"] for one in rounds] == [10, "2", "a,b", 3]
    assert [one.labels["n"] for one in rounds] == ["010", "2", "a,b", "3"]


@pytest.mark.parametrize(
    ("text", "flags", "told"),
    [
        ("sweep: {n: []}", {}, ":2: sweep.n: expected a list of plain values"),
        ("sweep: {n: [[1, 2]]}", {}, ":2: sweep.n: expected a list of plain values"),
        ("sweep: {host: [1]}", {}, 'templates already have a "host"'),
        ("repeat: 0", {}, ':2: repeat: "0" is out of range'),
        ("repeat: 5001\nsweep: {n: [1, 2]}", {}, "over 10,000 rounds"),
        ("", {"sweep": ["n=1", "n=2"]}, "--sweep: a variable is given twice"),
    ],
)
def test_a_wrong_sweep_is_refused(request_of, text, flags, told):
    with pytest.raises(UsageError, match=told):
        request_of(f"{text}\n{APPS}", **flags)


@pytest.mark.parametrize(
    ("keys", "flags", "told"),
    [
        ("hosts: 'node{{ n + 2 }}'", {}, 'apps.a.hosts: no host or group is named "node4"'),
        ("hosts: '{{ groups.all[:n - 1] }}'", {}, "apps.a.hosts: selects no host"),
        ("hosts: 'node{{ n }}'", {"limit": "node1"}, "no app runs on these hosts"),
        ("hosts: 'node{{ n }}', mpi: {launcher: prrte}", {}, "the first host has the DVM"),
        ("files: 'build-{{ n }}'", {}, "apps.a.files: .*build-1 does not exist"),
        ("files: '{{ n }}{{ host.name }}'", {}, "for all hosts, so it has no host"),
        ("files: '{{ nn }}'", {}, "'nn' is undefined. Set it under vars or sweep"),
        ("nice: '{{ 15 * n }}'", {}, '"30" is out of range'),
        ("sched: 'fifo{{ n }}'", {}, '"fifo1" is not a choice'),
        ("background: true, mpi: {}", {}, "an MPI job cannot be a service"),
    ],
)
def test_every_variant_is_checked_before_any_runs(request_of, keys, flags, told):
    with pytest.raises(UsageError, match=told):
        request_of(f"sweep: {{n: [1, 2]}}\napps: {{a: {{run: go, {keys}}}}}", **flags)


def test_a_hosts_own_value_is_not_passed_over(request_of):
    with pytest.raises(UsageError, match="name has another value on b"):
        request_of(
            "hosts: [a, {name: b, vars: {name: x}}]\nvars: {name: c.yml}\n"
            "apps: {a: {run: go, files: '{{ name }}'}}"
        )
