"""Checks for hosts that the bed cannot play, and the names of windows' folders."""

from dataclasses import dataclass, field
from fnmatch import fnmatch

import pytest
from hypothesis import given
from hypothesis import strategies as st

from fleetprof import collectors
from fleetprof.collectors import Unavailable, Use
from fleetprof.collectors.perf import needs_counter
from fleetprof.plan.hosts import HostPlan
from fleetprof.plan.names import window_folder
from fleetprof.plan.request import make_request
from fleetprof.spec.model import App

VTUNE = {"/opt/intel/oneapi/vtune/2025.1/bin64/vtune": (0, "VTune"), "bash": (0, "VTune 2025.1")}


@dataclass
class Host:
    programs: dict  # path -> exit code and output
    facts: dict
    tools: dict = field(default_factory=dict)
    pmu_events = ()
    is_root = thorough = False

    def which(self, *names):
        return next((path for name in names for path in self.programs if fnmatch(path, name)), None)

    def run(self, program, *_, seconds=0):
        return self.programs.get(program, (127, ""))

    def feature(self, name):
        raise Unavailable("it is for x86-64.")

    def version(self, tool, text):
        self.facts[tool] = text


def check(name, host, app=None, **options):
    collector = collectors.named(name)
    return collector.check(Use(collector.options(**options), app or App(run="x")), host)


def test_ptrace_scope_and_the_watchdog_point_to_tune():
    host = Host(VTUNE, {"sysctl.kernel.yama.ptrace_scope": "1", "sysctl.kernel.nmi_watchdog": "1"})
    with pytest.raises(Unavailable, match=r"ptrace_scope is 1, .* Add tune"):
        check("vtune", host)
    (note,) = check("vtune", host, knobs={"sampling-mode": "hw"})["notes"]
    assert "tune: {sysctl: {kernel.nmi_watchdog: 0}}" in note
    host.programs = {"py-spy": (0, "py-spy 0.4")}
    with pytest.raises(Unavailable, match="ptrace_scope"):
        check("py-spy", host)


def test_another_kernels_perf_stands_in_for_a_wrapper():
    other = "/usr/lib/linux-tools/6.8.0-40/perf"
    programs = {"perf": (2, "WARNING: perf not found for kernel 6.8.0-41"), other: (0, "6.8")}
    settings = check("perf-record", Host(programs, {"kernel": "6.8.0-41"}))
    assert settings["perf"] == other
    assert "no binary for kernel 6.8.0-41" in settings["notes"][0]


def test_sampling_keeps_to_the_kernels_limit():
    host = Host({"perf": (0, "6.1")}, {"sysctl.kernel.perf_event_max_sample_rate": "250"})
    assert check("perf-record", host)["frequency"] == 250


@pytest.mark.parametrize(("limit", "pages"), [("64", 16), ("144", None), ("unlimited", None)])
def test_little_lockable_memory_is_found_by_the_check(limit, pages):
    settings = check("perf-record", Host({"perf": (0, ""), "/bin/sh": (0, limit)}, {"cpus": 4}))
    assert (settings["pages"], "lock little" in str(settings["notes"])) == (pages, bool(pages))


@pytest.mark.parametrize(
    ("job", "perfs", "pages"),
    [
        ("", 1, 16),
        ("mpi: {}", 20, 2),
        ("mpi: {ranks_per_host: 4}", 4, 8),
        ("mpi: {profile_ranks: '0'}", 1, 16),
        ("pool: {count: 99}", 3, 8),
        ("pool: {count: 99}, collect: [perf-record]", 20, 2),
        ("pool: {count: 99, slots: 3, ranks: 7, launcher: mpirun}", 21, 2),
    ],
)
def test_lockable_memory_is_shared_by_the_recorded_ranks_and_tasks(tmp_path, job, perfs, pages):
    (tmp_path / "hostfile").write_text("node1 slots=20\n")
    (tmp_path / "job.yml").write_text(f"collect: []\napps: {{app: {{run: x, {job}}}}}")
    request = make_request(str(tmp_path / "hostfile"), job=str(tmp_path / "job.yml"))
    plan = HostPlan(request.cluster.hosts[0], "/tmp")
    plan.check_collectors(request, Host({"perf": (0, ""), "/bin/sh": (0, "64")}, {"cpus": 4}))
    (settings,) = (one for use, one in plan.collectors if use.collector.name == "perf-record")
    assert settings["pages"] == pages
    assert perfs * (settings["pages"] + 1) <= 129  # what the kernel lets a user lock for a CPU


def test_only_hardware_events_take_a_counter():
    hardware = ["cycles", "cycles:u", "r01c2:pp", "cpu/event=0x3c,umask=0/", "{cs,instructions}:S"]
    free = ["task-clock:u", "minor-faults", "sched:sched_switch", "msr/tsc/", "{cs,cpu-clock}"]
    assert list(filter(needs_counter, hardware + free)) == hardware


TEXT = st.text("/.,=%~-_ aA\0\n\udc80é", max_size=60) | st.sampled_from(["stdout", "perf.data"])
WINDOWS = st.tuples(TEXT.filter(bool), st.dictionaries(TEXT, TEXT, max_size=3))


@given(WINDOWS, WINDOWS)
def test_each_window_gets_one_harmless_folder_of_its_own(one, other):
    folder = window_folder(*one)
    assert 0 < len(folder.encode("ascii")) <= 150
    assert not set(folder) & set("/ \0\n")
    assert folder[0] not in ".-_"
    assert folder not in ("stdout", "perf.data")
    assert one == other or folder != window_folder(*other)
