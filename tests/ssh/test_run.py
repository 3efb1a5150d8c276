"""The main job, over real SSH with real perf."""

import hashlib
import json
import re
import statistics

import pytest

from tests.bed import wait_for
from tests.workers import Worker

NODES = ("node1", "node2", "node3")


def app(summary, host, name):
    return summary["hosts"][host]["apps"][name]


def test_memcached_and_two_clients_leave_nothing_behind(project, need):
    need("root", "memcached", "perf")
    project.write(
        """
        #!/usr/bin/python3
        import socket, sys, time
        link, end, count = socket.create_connection((sys.argv[1], 11211)), time.time() + 1, 0
        while time.time() < end:
            link.sendall(b"set k 0 0 1\\r\\nv\\r\\n")
            count += link.recv(100) == b"STORED\\r\\n"
        print(count, "stored")
        """,
        "loadgen",
    ).chmod(0o755)
    summary = project.run("""
        hosts: node[1-3]
        apps:
          cache: {hosts: node1, run: memcached -u nobody, ready: {port: 11211}}
          load:  {hosts: "node[2-3]", run: ./loadgen node1, files: [loadgen], after: cache}
    """)
    assert summary["status"] == "ok"
    assert summary == json.loads((project.latest / "summary.json").read_text())
    assert app(summary, "node1", "cache")["collectors"]["perf-record"]["samples"] > 10
    assert app(summary, "node1", "cache")["collectors"]["perf-stat"]["totals"]["task-clock"] > 10
    for host in ("node2", "node3"):
        assert app(summary, host, "load")["exit"] == 0
        assert app(summary, host, "load")["seconds"] >= 1
        assert int(project.text(host, "load/stdout").split()[0]) > 10
    assert not any(map(project.scratch, NODES))
    assert (project.latest / "report.html").stat().st_size > 10_000


def test_a_known_split_shows_where_the_binary_is_not(project, split, need):
    need("root", "perf")
    source = (project.folder / "split").read_bytes()
    for host in NODES:
        project.bed.path(host, "/tmp/split").write_bytes(source)
        project.bed.path(host, "/tmp/split").chmod(0o755)
    (project.folder / "split").unlink()
    summary = project.run("""
        hosts: [node1, {name: node2, vars: {factor: 3}}, node3]
        vars: {factor: 1}
        apps: {work: {run: "/tmp/split 0.8 {{ factor }}"}}
    """)
    leaves = project.leaves("node1", "work/perf-record.folded")
    assert leaves["heavy"] / leaves["light"] == pytest.approx(3, rel=0.2)
    counted = app(summary, "node1", "work")["collectors"]["perf-stat"]["totals"]["task-clock"]
    assert counted == pytest.approx(800, rel=0.2)
    finding = summary["findings"][0]
    assert (finding["kind"], finding["host"], finding["function"]) == (
        "slow-host",
        "node2",
        "heavy",
    )
    assert finding["ratio"] == pytest.approx(3, rel=0.2)
    rows = project.query("select value from scalars where host='node1' and metric='app.cpu_time'")
    assert rows[0]["value"] == pytest.approx(0.8, rel=0.2)


def test_two_processes_on_one_core_queue_for_as_long_as_they_run(project):
    project.run("""
        hosts: node1
        collect: [{system: {interval: 0.1}}]
        apps:
          pair: |
            for n in 1 2; do timeout 1.5 taskset -c 0 sh -c 'while :; do :; done' & done; wait
    """)
    (row,) = project.query("""select
        sum(value) filter (metric = 'app.queue_time') as queued,
        sum(value) filter (metric = 'app.cpu_time') as ran from scalars""")
    assert row["queued"] + row["ran"] == pytest.approx(3, rel=0.25)
    assert row["queued"] > 0.7 * row["ran"]


@pytest.mark.parametrize("transport", ["fabric", "openssh", "local"])
def test_hosts_start_together_and_their_files_are_verified(project, transport):
    summary = project.run(
        f"""
        hosts: node[1-3]
        transport: {transport}
        apps: {{clock: date +%s.%N}}
        """,
        "--collect=none",
    )
    starts = [float(project.text(host, "clock/stdout")) for host in NODES]
    rows = project.query("select count(*) n from scalars where metric = 'runtime'")
    assert rows == [{"n": 3}]
    assert summary["start_skew_ms"] >= 0
    wave = next(line for line in (project.latest / "controller.jsonl").open() if '"wave"' in line)
    assert min(starts) > json.loads(wave)["t"]
    for host in summary["hosts"].values():
        assert abs(host["clock_offset_ms"]) <= host["clock_error_ms"] + 0.1
    manifest = json.loads((project.latest / "manifest.json").read_text())
    for name, digest in manifest["hosts"]["node1"]["checksums"].items():
        assert hashlib.sha256(project.path("node1", name).read_bytes()).hexdigest() == digest


def test_whole_hosts_are_profiled_when_there_is_no_app(project, need):
    need("root", "perf", "cc")
    # Where perf samples cycles, an idle host gives next to nothing.
    with Worker(project, "node2") as worker:
        worker.path.write_text("scan 99000\n")
        summary = project.json("run", "--hosts", "node[1-2]", "--duration", "1s")
    collectors = summary["hosts"]["node2"]["collectors"]
    assert {name: one["status"] for name, one in collectors.items()} == dict.fromkeys(
        ("system", "perf-stat", "perf-record", "waits"), "ok"
    )
    assert collectors["perf-record"]["samples"] > 100
    assert project.leaves("node2", "_host/perf-record.folded")["scan"] > 10


def test_launch_options(project, need):
    need("numactl", "strace", "chrt")
    project.write("threads={{ threads }} on {{ host.name }} #{{ host.index }}\n", "conf.j2")
    project.write("shipped\n", "data/inner.txt")
    summary = project.run(
        """
        hosts: node[1-2]
        vars: {threads: 4, odd: "a b;$(touch pwned)'\\""}
        apps:
          work:
            hosts: node2
            files: [data]
            render: {etc/work.conf: conf.j2}
            env: {GREETING: "{{ odd }}"}
            setup: echo before > order.txt
            teardown: echo after >> order.txt
            run: |
              echo during >> order.txt
              cat etc/work.conf data/inner.txt
              printf '%s\\n' {{ odd }} "{{ odd }}" '{{ odd }}' "$GREETING"
              echo "nice $(nice) files $(ulimit -n) $(chrt -p $$ | grep -o 'SCHED_[A-Z]*')"
              grep Cpus_allowed_list /proc/self/status
              [[ -n $BASH_VERSION ]] && echo "1,234.5 ops/s"
            numa: {cpu: 0, memory: 0}
            cpus: 0
            nice: 5
            sched: batch
            ulimit: {nofile: 200}
            strace: [-e, trace=execve]
            timestamps: true
            fetch: ["*.txt", "*.none"]
            metrics: {speed: '^([\\d.,]+) ops/s', absent: 'never (\\d+)'}
        """,
        "--var",
        "threads=8",
    )
    lines = project.text("node2", "work/stdout").splitlines()
    assert all(re.match(r"\d{4}-\d\d-\d\dT[\d:.]+Z ", line) for line in lines)
    assert [line.partition("Z ")[2] for line in lines[:-1]] == [
        "threads=8 on node2 #1",
        "shipped",
        *["a b;$(touch pwned)'\""] * 4,
        "nice 5 files 200 SCHED_BATCH",
        "Cpus_allowed_list:\t0",
    ]
    assert project.text("node2", "work/order.txt") == "before\nduring\nafter\n"
    assert "execve" in project.text("node2", "work/strace.log")
    assert app(summary, "node2", "work")["metrics"] == {"speed": 1234.5, "absent": None}
    assert "*.none" in summary["warnings"][0]
    assert summary["hosts"]["node1"]["apps"] == {}


def test_collectors_keep_off_the_apps_cores(project, need):
    need("perf", "root")
    project.run("""
        hosts: node1
        collector_cpus: 0
        apps:
          look: >
            for p in $$ $PPID $(pgrep -x 'perf|fleetprof-cpu'); do
            grep Cpus_allowed_list /proc/$p/status; done
    """)
    own, *ours = re.findall(r"\t(.*)", project.text("node1", "look/stdout"))
    assert ours == ["0"] * 3
    assert not own.startswith("0")


def test_order_follows_after_and_ready(project):
    stamp = "date +%s.%N"
    project.run(
        f"""
        hosts: node[1-2]
        apps:
          prepare: {{hosts: node1, run: "sleep 0.2; {stamp}"}}
          db: {{hosts: node2, after: prepare, run: "{stamp}; sleep 0.3; {stamp}; echo up; sleep 99",
               ready: {{log: "^up$"}}}}
          queue: {{hosts: node1, run: "sleep 0.4; {stamp}; touch ok; sleep 99",
                  ready: {{command: test -e ok}}}}
          load: {{after: db, run: {stamp}}}
        """,
        "--collect=system",
    )
    prepared = float(project.text("node1", "prepare/stdout"))
    db_began, db_ready = map(float, project.text("node2", "db/stdout").split()[:2])
    assert float(project.text("node1", "queue/stdout")) < prepared < db_began
    assert db_ready < min(float(project.text(host, "load/stdout")) for host in ("node1", "node2"))


def test_a_service_may_put_itself_in_the_background(project, need):
    need("root", "memcached", "perf")
    summary = project.run("""
        hosts: node1
        apps:
          cache: {run: memcached -d -u nobody, ready: {port: 11211}}
          load:
            run: |
              exec 3<>/dev/tcp/127.0.0.1/11211
              for i in {1..2000}; do echo version >&3; read <&3; done
    """)
    assert app(summary, "node1", "cache")["status"] == "ok"
    assert app(summary, "node1", "cache")["collectors"]["perf-stat"]["totals"]["task-clock"] > 1


def test_a_stale_server_does_not_pass_for_ours(project, need):
    need("root", "memcached")
    project.bed.on("node1", "memcached -d -u nobody")
    stale = wait_for(lambda: project.running("node1", "memcached"))
    summary = project.run(
        """
        hosts: node1
        apps:
          cache: {run: sleep 99, ready: {port: 11211, timeout: 0.5s}}
          load: touch /tmp/ran
        """,
        "--collect=none",
        exit=3,
    )
    assert "belongs to another process" in app(summary, "node1", "cache")["reason"]
    assert app(summary, "node1", "load")["seconds"] is None
    assert not project.bed.path("node1", "/tmp/ran").exists()
    assert project.running("node1", "memcached") == stale
    project.bed.kill("node1", stale[0].pid, 9)


def test_a_failed_app_stops_the_run_and_keeps_its_profile(project, split, need):
    need("perf")
    summary = project.run(
        """
        hosts: node[1-2]
        apps:
          bad: {hosts: node1, files: [split], run: "./split 0.3; echo broken >&2; exit 7"}
          long: {hosts: node2, run: sleep 99, teardown: echo tidied}
        """,
        exit=3,
    )
    bad = app(summary, "node1", "bad")
    assert (summary["status"], bad["status"], bad["exit"]) == ("failed", "failed", 7)
    assert "broken" in bad["reason"]
    assert bad["collectors"]["perf-record"]["samples"] > 50
    assert app(summary, "node2", "long")["status"] == "killed"
    assert project.text("node2", "long/teardown.log") == "tidied\n"


@pytest.mark.parametrize(
    ("top", "keys", "exit", "status"),
    [
        ("", "run: sleep 99, timeout: 0.3s", 3, "timeout"),
        ("timeout: 1.5s", "run: sleep 99", 3, "timeout"),
        ("until: first-exit", "run: sleep 99", 0, "ok"),
        ("", "run: sleep 0.01; exit 0, ready: {port: 9}", 3, "failed"),
        ("", "run: sleep 99, setup: exit 4", 3, "failed"),
    ],
)
def test_ways_to_end(project, top, keys, exit, status):
    cluster = f"hosts: node1\n{top}\napps: {{short: sleep 0.1, it: {{{keys}}}}}"
    summary = project.run(cluster, "--collect=none", exit=exit)
    assert app(summary, "node1", "it")["status"] == status


def test_duration_stops_an_endless_app(project):
    summary = project.json(
        "run", "--hosts=node1", "--duration=0.5", "--collect=none", "--", "sleep", "99"
    )
    assert app(summary, "node1", "main")["status"] == "ok"
    assert 0.45 < app(summary, "node1", "main")["seconds"] < 99


def test_settings_are_applied_and_put_back(project, need):
    need("root")
    setting = "/proc/sys/net/core/somaxconn"  # private to the host's network namespace
    before = project.bed.on("node1", f"cat {setting}").stdout
    cluster = "hosts: node1\ntune: {sysctl: {net.core.somaxconn: 777, %s}}\napps: {a: cat %s}"
    project.run(cluster % ("", setting), "--collect=none")
    assert project.text("node1", "a/stdout") == "777\n"
    refused = project.run(cluster % ("net.core.nonsense: 1", setting), exit=2)
    assert "net/core/nonsense" in refused["errors"][0]
    assert project.bed.on("node1", f"cat {setting}").stdout == before
    assert not project.scratch("node1")


def test_repeats_sweeps_and_compare(project, split):
    cluster = """
        hosts: node1
        vars: {factor: 1}
        apps:
          work:
            files: [split]
            run: ./split 0.08 {{ factor }}
            metrics: {speed: {pattern: '([\\d.]+) ops/s', better: higher}}
    """
    summary = project.run(cluster, "--repeat=3", "--warmup=1", "--sweep=factor=1,4", "--tag=both")
    order = [window["labels"]["factor"] for window in summary["windows"]]
    assert order == ["1", "4", "1", "4", "4", "1", "1", "4"]
    assert summary["comparisons"][0]["verdict"] in ("slower", "inconclusive")
    assert summary["comparisons"][0]["ratio"] > 1.2
    assert project.text("node1", "work/repeat-2,factor=4/stdout") == "3125.0 ops/s\n"
    project.run(cluster, "--repeat=3", "--tag=base")
    project.run(cluster, "--repeat=3", "--var=factor=4")
    compared = project.json("compare", "--base=base", "--run=latest", "--fail-above=5%", exit=6)
    assert compared["functions"][0]["function"] == "heavy"


def test_overhead_interleaves_rounds_without_collectors(project, need):
    need("perf")
    summary = project.run("hosts: node1\napps: {a: sleep 0.2}", "--overhead", "--repeat=3")
    assert summary["overhead"]["ratio"] == pytest.approx(1, abs=0.5)
    assert project.path("node1", "a/repeat-1/perf-stat.csv").exists()
    assert not project.path("node1", "a/repeat-1,collectors=none/perf-stat.csv").exists()
    assert summary["cost"]["agent_cpu_seconds"] > 0
    assert statistics.fmean(summary["cost"]["collectors"].values()) > 0


def test_a_detached_run_can_be_watched_and_collected(project):
    begun = project.run(
        """
        hosts: node[1-2]
        apps: {a: 'echo hello; until [ -e /tmp/go-{{ run.id }} ]; do sleep 0.05; done'}
        """,
        "--detach",
        "--collect=system",
        "--tag=night",
    )
    assert begun["status"] == "running"
    status = project.json("status")
    assert (status["status"], status["on_hosts"]["node2"]["state"]) == ("running", "running")
    assert project.fleetprof("logs", "--host=node1", "--stream=stdout").stdout == "hello\n"
    assert "has not ended" in project.fleetprof("clean").stdout
    for host in ("node1", "node2"):
        project.bed.on(host, f"touch /tmp/go-{begun['id']}")
    first = project.json("collect", "--run=night")
    assert first["status"] == "ok"
    assert project.json("collect") == first == project.json("report")
    assert [(run["tag"], run["status"]) for run in project.json("runs")] == [("night", "ok")]
    assert "==> node2/a/stdout\nhello" in project.fleetprof("logs").stdout


def test_the_summary_for_people(project, split, need):
    need("perf")
    project.write("hosts: node[1-3]\napps: {work: {run: ./split 0.3, files: [split]}}")
    done = project.fleetprof("run", "--hosts=cluster.yml")
    assert re.search(r"work +node\[1-3\] +ok", done.stdout)
    assert re.search(r"Hottest functions\n +share .*\n +7\d\.\d% .* heavy", done.stdout)
    assert "report.html" in done.stdout
    assert "measuring on node[1-3]" in done.stderr
    assert "\x1b" not in done.stdout + done.stderr


def test_a_service_after_an_app_is_measured_for_the_duration(project):
    cluster = """
        hosts: node1
        apps:
          init: sleep 0.7
          db: {after: init, run: echo up; sleep 99, ready: {log: up}}
    """
    summary = project.run(cluster, "--collect=none", "--duration=0.5")
    assert app(summary, "node1", "db")["seconds"] >= 0.5


def test_fetch_needs_no_room_and_files_each_file_under_its_round(project, need):
    need("root")
    project.bed.disk("node1", "/var/tmp/small", size="10m")
    cluster = "hosts: node1\nworkdir: /var/tmp/small\napps: {a: {run: '%s', fetch: [big, d]}}"
    script = "head -c 6000000 /dev/zero >big; mkdir d; echo x >e; ln -s ../e d/link"
    project.run(cluster % script, "--collect=none")
    assert project.path("node1", "a/big").stat().st_size == 6_000_000
    assert project.text("node1", "a/d/link") == "x\n"
    project.run(cluster % "[ -e big ] || echo once >big", "--collect=none", "--repeat=2")
    assert project.text("node1", "a/repeat-1/big") == "once\n"
    assert not project.path("node1", "a/repeat-2/big").exists()


def test_a_closed_pipe_does_not_change_the_exit_code(project):
    for flags in ([], ["--json"]):
        argv = ["run", "--hosts=node1", "--collect=none", *flags, "--", "false"]
        with project.bed.start_fleetprof(
            *argv, cwd=project.folder, env={"PYTHONUNBUFFERED": ""}
        ) as run:
            run.stdout.close()
            run.stderr.close()
        assert run.returncode == 3


@pytest.mark.parametrize("name", ["orders", "cancelled-orders"])
def test_an_app_that_anothers_failure_ends_is_killed_whatever_that_is_called(project, name):
    cluster = f"hosts: node1\napps: {{{name}: sleep 0.3; exit 1, other: sleep 600}}"
    other = app(project.run(cluster, "--collect=none", exit=3), "node1", "other")
    assert (other["status"], other["reason"]) == ("killed", f"{name} failed on node1")
