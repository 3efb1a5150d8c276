"""perf as hosts really have it. Scripts around the real one play the old and the forbidden."""

import pytest

from tests.workers import collector, install, notes, scalars

WRAPPER = """#!/bin/sh
echo "WARNING: perf not found for kernel 6.8.0-41" >&2
exit 2
"""
# Options are read from left to right, and refused in the words of tools/lib/subcmd/parse-options.c.
OLD = """#!/bin/bash
refuse() { printf " Error: %s\\n\\n Usage: perf $1 [<options>]\\n" "$2" >&2; exit 129; }
for word; do
  case $last$word in -D-*) refuse "$1" "switch \\`D' expects an unsigned numerical value" ;; esac
  case $word in UNKNOWN) refuse "$1" "unknown option \\`${word#--}'" ;; esac
  last=$word
done
exec perf "$@"
"""
# perf 5.4 and 4.15
LACKS = {"node1": "--control", "node2": "--control | --no-bpf-event | --show-lost-events"}
PARANOID = """#!/bin/sh
[ "$1" = --version ] && exec perf "$@"
echo "Error:
Access to performance monitoring and observability operations is limited.
perf_event_paranoid setting is %d:
  -1: Allow use of (almost) all events by all users
      Ignore mlock limit after perf_event_mlock_kb without CAP_IPC_LOCK" >&2
exit 255
"""
WORK = "apps: {work: {run: ./split 0.3, files: [split]}}"
BOTH = ("perf-stat", "perf-record")


@pytest.fixture(autouse=True)
def real_perf(need):
    need("root", "perf")


def test_a_perf_that_cannot_work_is_skipped_with_its_cause_or_fails_if_named(project, split):
    causes = {"node1": "wrapper with no binary", "node2": "paranoid is 3", "node3": "paranoid is 4"}
    for host, text in zip(causes, (WRAPPER, PARANOID % 3, PARANOID % 4), strict=True):
        install(project, host, "/tmp/perf", text)
    cluster = f"hosts: node[1-3]\ntools: {{perf: /tmp/perf}}\n{WORK}"
    summary = project.run(cluster)
    for host, cause in causes.items():
        assert summary["hosts"][host]["apps"]["work"]["exit"] == 0
        for name in BOTH:
            assert collector(summary, host, "work", name)["status"] == "skipped"
            assert cause in notes(summary, host, "work", name)
    refused = project.run(cluster, "--limit=node3", "--collect=perf-record", exit=2)
    assert "paranoid is 4" in refused["errors"][0]
    assert "paranoid is 3" in project.fleetprof("check", "--hosts=cluster.yml", exit=None).stdout


def test_a_perf_too_old_for_control_still_records_from_the_start(project, split):
    for host, options in LACKS.items():
        install(project, host, "/tmp/old/perf", OLD.replace("UNKNOWN", options))
    summary = project.run(f"hosts: node[1-2]\ntools: {{perf: /tmp/old}}\n{WORK}")
    for host in LACKS:
        assert all("too old for --control" in notes(summary, host, "work", name) for name in BOTH)
        assert collector(summary, host, "work", "perf-stat")["totals"]["task-clock"] >= 290
        assert project.leaves(host, "work/perf-record.folded")["heavy"] > 80


@pytest.mark.parametrize("tools", ["{}", "{perf: perf}"])
def test_a_user_with_little_locked_memory_and_few_files(project, split, tools):
    user = project.bed.user(rc={".bashrc": "ulimit -l 0; ulimit -S -n 64"})
    summary = project.run(f"""
        hosts: node1
        ssh: {{user: {user}}}
        tools: {tools}
        collect: [perf-stat: {{optional: true}}]
        apps:
          one: &work {{run: ./split 0.2, files: [split]}}
          two: *work
    """)
    for app in ("one", "two"):
        assert project.leaves("node1", f"{app}/perf-record.folded")["heavy"] > 40
    said = " ".join(notes(summary, "node1", app, "perf-record") for app in ("one", "two"))
    assert ("may lock little memory" in said) == ("perf" in tools)
    counts = collector(summary, "node1", "one", "perf-stat")["totals"]
    assert counts["task-clock:u"] >= 190
    assert counts.get("context-switches:u") is None  # which perf prints as 0
    assert "whole hosts need" in notes(summary, "node1", None, "perf-stat")


def test_a_hard_limit_on_files_is_named(project):
    install(project, "node1", "/tmp/perf", '#!/bin/bash\nulimit -n 10\nexec perf "$@"\n')
    events = "[task-clock, cs, faults, minor-faults, major-faults, migrations, cpu-clock, dummy]"
    refused = project.run(
        f"hosts: node1\ntools: {{perf: /tmp/perf}}\ncollect: [perf-stat: {{events: {events}}}]",
        exit=2,
    )
    assert "ulimit -n" in refused["errors"][0]


def test_events_that_a_host_lacks_are_dropped_and_reported(project, split):
    summary = project.run("""
        hosts: node1
        apps:
          work:
            run: ./split 0.3
            files: [split]
            collect:
              - perf-stat: {events: "task-clock,no-such,{page-faults,node-prefetch-misses}"}
              - perf-record: {event: page-faults, keep_data: true}
    """)
    counts = collector(summary, "node1", "work", "perf-stat")["totals"]
    assert counts.keys() == {"task-clock", "page-faults"}
    assert "cannot count no-such, node-prefetch-misses" in notes(summary, "node1", "work", BOTH[0])
    assert project.path("node1", "work/perf.data").stat().st_size
    unknown = "hosts: node1\ncollect: [perf-record: {event: no-such}]"
    assert "does not know the event no-such" in project.run(unknown, exit=2)["errors"][0]


def test_wall_cycles_tick_while_the_app_sleeps(project):
    if not project.bed.path("node1", "/sys/bus/event_source/devices/msr/events/tsc").exists():
        assert "only x86" in project.run("hosts: node1\ncollect: tsc", exit=2)["errors"][0]
        return
    project.run("hosts: node1\napps: {a: {run: sleep 0.5, collect: [tsc: {interval: 100ms}]}}")
    rows = project.query("select count(*) n from series where metric = 'wall_cycle' and value > 0")
    found = scalars(project, "app = 'a'", "metric")
    assert rows[0]["n"] >= 4
    assert 0.5e9 < found["wall_cycle"] / found["runtime"] < 7e9


def test_a_helper_of_perf_script_is_no_straggler_of_the_app(project, split):
    helper = '[ "$1" = script ] && { sleep 99 >/dev/null 2>&1 & }'  # as its addr2line lingers
    install(project, "node1", "/tmp/perf", f'#!/bin/sh\n{helper}\nexec perf "$@"\n')
    summary = project.run(f"hosts: node1\ntools: {{perf: /tmp/perf}}\n{WORK}")
    assert not any("left running" in warning for warning in summary["warnings"])
    assert "-e cpu-clock" in project.text("node1", "work/perf-record.sh")


def test_a_whole_host_s_perf_knows_a_service_that_started_before_measuring(project, split):
    project.run("""
        hosts: node1
        collect: [perf-record: {engine: perf}]
        apps:
          service: {run: ./split 60, files: split, ready: {command: sleep 0.3}, collect: none}
          load: {run: sleep 1, after: service, collect: none}
    """)
    assert project.leaves("node1", "_host/perf-record.folded")["heavy"] > 30
