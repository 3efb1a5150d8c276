"""The built-in sampler on real hosts: whose samples, their stacks and names, and their seconds."""

import re
import shutil
import subprocess

import pytest

from tests import packaged
from tests.project import PROGRAMS
from tests.workers import Worker, collector, install, notes

SPIN = """
#include <time.h>
static volatile long sink;
void NAME(void) {
  for (clock_t end = clock() + 600000; clock() < end;) for (int i = 0; i < 100000; i++) sink++;
}
int main(void) { NAME(); }
"""


@pytest.fixture(autouse=True)
def real_hosts(need):
    need("root", "cc")


@pytest.fixture(params=["root", "no root"])
def login(request, project):
    return "root" if request.param == "root" else project.bed.user()


def build(project, source, *flags):
    output = source.partition(".")[0]
    path = project.folder / source if (project.folder / source).exists() else PROGRAMS / source
    subprocess.run(["cc", *flags, "-o", project.folder / output, path], check=True)


def stacks(project, app="a"):
    return packaged.stacks_in(project.path("node1", f"{app}/perf-record.folded"))


def below(found, pattern):
    return sum(count for stack, count in found.items() if re.search(pattern, stack))


def sampled_seconds(project, where="true"):
    return project.query(f"select sum(seconds) s from stacks where {where}")[0]["s"]


@pytest.mark.parametrize("name", packaged.PROGRAMS)
def test_packaged_programs_have_whole_stacks(project, need, login, name):
    need("redis-server", "nginx", "wrk", "pgbench", "xz")
    summary = project.run(packaged.cluster(name, user=login), "--duration=2s")
    found = stacks(project, "it")
    assert collector(summary, "node1", "it", "perf-record")["engine"] == "builtin"
    assert found.total() > 20
    assert packaged.whole_share(found) >= 0.95
    assert "redis-check-rdb" not in "".join(found)
    assert ("Without root" in notes(summary, "node1", "it", "perf-record")) == (login != "root")


def test_leaves_agree_with_perf_on_the_same_process(project, need, split):
    need("perf")
    project.run("""
        hosts: node1
        apps:
          a: {run: exec ./split 2, files: split, collect: [perf-record: {frequency: 1999}]}
        collect: [perf-record: {engine: perf, frequency: 2003}]
    """)
    of_perf = stacks(project, "_host")
    for stack in [stack for stack in of_perf if not stack.startswith("split;")]:
        del of_perf[stack]
    assert packaged.leaf_overlap(stacks(project), of_perf) > 0.95


def test_stacks_that_are_hard_to_follow(project, login):
    build(project, "tricky.c", "-O2", "-pthread")
    summary = project.run(f"""
        hosts: node1
        ssh: {{user: {login}}}
        apps:
          a: {{run: ./tricky signal vdso deep wide realigned jit thread 0.2, files: tricky}}
          b: {{run: ./tricky abyss 0.2, files: tricky, after: a}}
    """)
    found = stacks(project)
    for path in (
        r"_start;.*;main;in_signal;.*;handler;burn",
        r"_start;.*;main;in_vdso;clock_gettime;.*vdso",
        r"_start;.*;main;in_deep;(descend;){1001}burn",
        r";main;in_wide;burn",
        r"_start;.*;main;in_realigned;burn",
        r"_start;.*;main;in_jit;\[perf-\d+\.map\];burn",
        r"tricky;[^\[]*;late_thread;burn",
    ):
        assert below(found, path) > 40, path
    # `burn` calls through the PLT too, and these two need not begin at _start.
    assert below(found, "@plt") == below(found, "(_start|late_thread|in_wide);.*@plt")
    assert below(found, r"\[incomplete\]") <= below(found, "in_wide") + 3
    assert "outer callers" not in notes(summary, "node1", "a", "perf-record")

    found = stacks(project, "b")
    assert below(found, r"^tricky;\[incomplete\];descend;") > 40
    cut = below(found, r"\[incomplete\]")  # the shell's too, in the midst of its exec
    assert f"{cut} stacks of" in notes(summary, "node1", "b", "perf-record")
    assert "-fno-omit-frame-pointer" in notes(summary, "node1", "b", "perf-record")


@pytest.mark.parametrize("engine", ["builtin", "perf"])
def test_a_binary_that_is_replaced_never_gets_the_new_one_s_names(project, need, login, engine):
    need("perf")
    project.write(SPIN, "spin.c")
    project.run(f"""
        hosts: node1
        ssh: {{user: {login}}}
        apps:
          a:
            files: spin.c
            setup: for name in old new third; do cc spin.c -o $name -DNAME=${{name}}_code; done
            run: (sleep 0.2; mv new old) & ./old; wait; cp third old; ./old; rm old
            collect: [perf-record: {{engine: {engine}}}]
    """)
    found = stacks(project)
    assert below(found, "new_code") == 0
    if engine == "builtin":
        assert below(found, "main;old_code") > 200 < below(found, "main;third_code")


def test_a_deleted_daemon_and_a_stripped_one_in_another_root(project):
    build(project, "split.c", "-O1", "-fno-inline", "-static")
    symbols = subprocess.check_output(["nm", project.folder / "split"], text=True)
    heavy = int(re.search(r"(\w+) T heavy", symbols)[1], 16)
    subprocess.run(["strip", project.folder / "split"], check=True)
    with Worker(project, "node1") as worker:
        project.bed.path("node1", "/tmp/worker").unlink()
        project.run(f"""
            hosts: node1
            apps:
              db: {{attach: {{pid: {worker.pid}}}}}
              a:
                files: split
                run: |
                  echo scan 300 >/tmp/worker.fifo
                  mkdir jail; cp split jail/true; ln -s true jail/linked
                  unshare --mount --root jail /linked 0.4
                fetch: none
        """)
    assert project.leaves("node1", "db/perf-record.folded").most_common()[0][0] == "scan"
    leaves = project.leaves("node1", "a/perf-record.folded")
    assert leaves.most_common()[0][0] == f"linked+{heavy:#x}"


def test_only_the_app_s_own_processes_are_kept(project, split):
    shutil.copy(split, project.bed.path("node1", "/tmp/neighbour"))
    pid = project.bed.on("node1", "setsid /tmp/neighbour 60 >/dev/null 2>&1 & echo $!").stdout
    project.run("""
        hosts: node[1-2]
        collect: [perf-record]
        apps:
          a: {run: "(setsid ./split 0.2 &); sleep 1.5", files: split, hosts: node1}
          b: {run: cp split other; ./other 0.3, files: split, fetch: none}
    """)
    project.bed.kill("node1", int(pid), 9)
    assert below(stacks(project), "^split;") == pytest.approx(100, rel=0.3)
    assert below(stacks(project), "^(neighbour|other);") == 0
    assert below(stacks(project, "b"), "^other;") == pytest.approx(150, rel=0.3)
    whole = stacks(project, "_host")
    assert below(whole, "^neighbour;.*main;heavy") > 20
    assert below(whole, "^other;") == below(stacks(project, "b"), "^other;")  # and not node2's


def test_thousands_of_short_processes_are_sampled_or_said_to_be_missed(project, login):
    run = "for n in $(seq 2000); do /bin/true; done; times"
    summary = project.run(f"hosts: node1\nssh: {{user: {login}}}\napps: {{a: {{run: '{run}'}}}}")
    used = sum(map(float, re.findall(r"0m([\d.]+)s", project.text("node1", "a/stdout"))))
    if login == "root":
        assert sampled_seconds(project) == pytest.approx(used, rel=0.25)
        assert below(stacks(project), r"\[incomplete\]") < 0.1 * stacks(project).total()
    else:
        said = re.search(r"([\d.]+) s of [\d.]+ s", notes(summary, "node1", "a", "perf-record"))
        assert float(said[1]) + (sampled_seconds(project) or 0) == pytest.approx(used, rel=0.35)


def test_every_task_of_a_pool_is_profiled(project, login, split):
    summary = project.run(f"""
        hosts: node1
        ssh: {{user: {login}}}
        apps: {{a: {{run: ./split 0.05, files: split, pool: {{count: 12, slots: 2}}}}}}
    """)
    for task in range(12):
        assert 10 < below(stacks(project, f"a/task-{task}"), "^split;") < 45
    assert "recorded only" not in notes(summary, "node1", "a", "perf-record")
    assert summary["hottest"][0]["quality"] == "exact"


def test_a_pool_s_tasks_that_are_shorter_than_a_period_are_sampled(project):
    run = "n=0; while ((n++ < 200)); do :; done"
    summary = project.run(f"hosts: node1\napps: {{a: {{run: '{run}', pool: {{count: 200}}}}}}")
    used = summary["hosts"]["node1"]["apps"]["a"]["cpu_seconds"]
    assert used / 8 < sampled_seconds(project) < used  # a shell's start comes before its gate
    assert "sampling fell" not in notes(summary, "node1", "a", "perf-record")


def test_the_rate_falls_to_keep_the_budget_and_the_seconds_stay_true(project, login):
    build(project, "tricky.c", "-O2", "-pthread")
    summary = project.run(f"""
        hosts: node1
        ssh: {{user: {login}}}
        apps: {{a: {{run: ./tricky abyss thread 2, files: tricky}}}}
    """)
    assert "sampling fell to" in notes(summary, "node1", "a", "perf-record")
    assert collector(summary, "node1", "a", "perf-record")["samples"] < 1700
    # Root's timers are the cores'. On shared ones, 38 samples at 19 Hz have a deviation of 9%.
    # A period that was wrong would be so by a factor of two or more.
    error = 0.45 if login == "root" else 0.2
    for function in ("descend", "late_thread"):
        assert sampled_seconds(project, f"stack like '%{function}%'") == pytest.approx(2, rel=error)
        assert below(stacks(project), function) == pytest.approx(1000, rel=error)


def test_a_host_with_no_perf_and_the_oldest_python(project, split, python36):
    install(project, "node1", "/tmp/hide", "")
    for path in filter(None, [shutil.which("perf")]):
        project.bed.on("node1", f"chmod 644 /tmp/hide; mount --bind /tmp/hide {path}")
    try:
        cluster = f"hosts: node1\ntools: {{python: {python36}}}\n"
        summary = project.run(cluster + "apps: {a: {run: ./split 0.4, files: split}}")
    finally:
        project.bed.on("node1", f"umount {shutil.which('perf')}", check=False)
    assert collector(summary, "node1", "a", "perf-stat")["status"] == "skipped"
    assert below(stacks(project), "_start;.*;main;heavy") == pytest.approx(150, rel=0.3)


def test_perf_records_where_the_sampler_cannot_and_check_says_why(project, need, split):
    need("perf")
    python = '#!/bin/sh\nexec setarch i686 /usr/bin/python3 "$@"\n'
    install(project, "node2", "/tmp/python", python)
    install(project, "node1", "/tmp/python", python.replace("setarch i686 ", ""))
    cluster = "hosts: node[1-2]\ntools: {python: /tmp/python}\n"
    summary = project.run(cluster + "apps: {a: {run: ./split 0.3, files: split}}")
    for host, engine in (("node1", "builtin"), ("node2", "perf")):
        assert collector(summary, host, "a", "perf-record")["engine"] == engine
        assert project.leaves(host, "a/perf-record.folded")["heavy"] > 60
    said = " ".join(project.fleetprof("check", "--hosts=cluster.yml").stdout.split())
    assert re.search("node2: perf-record: perf records, since .* for x86-64", said)
    assert re.search("node1 .* builtin ok node2 .* perf ok", said)
    insisted = cluster + "collect: [perf-record: {engine: builtin}]"
    assert "for x86-64" in project.run(insisted, "--duration=1s", exit=2)["errors"][0]


def test_default_counters_give_way_to_an_app_that_they_would_slow(project, need):
    need("perf", "redis-server")
    summary = project.run("""
        hosts: node1
        apps:
          server: {run: "redis-server --port 7000 --save ''", ready: {port: 7000}}
          named:
            run: redis-benchmark -p 7000 -c 1 -n 60000 -t get -q
            after: server
            collect: [perf-stat]
    """)
    spared, named = (collector(summary, "node1", app, "perf-stat") for app in ("server", "named"))
    assert summary["status"] == "ok"
    assert "name perf-stat in `collect`" in spared["notes"][0]
    assert spared["inexact"]["task-clock"] == "partial"
    assert named["totals"]["context-switches"] > 10_000
    assert named["inexact"] == {}


@pytest.mark.parametrize("verdict", ["deny", "kill"])
def test_a_seccomp_filter_is_named_and_costs_only_the_profile(project, verdict):
    build(project, "forbid.c")
    shutil.copy(project.folder / "forbid", project.bed.path("node1", "/tmp"))
    wrapper = f'#!/bin/sh\nexec /tmp/forbid {verdict} /usr/bin/python3 "$@"\n'
    install(project, "node1", "/tmp/python", wrapper)
    summary = project.run("hosts: node1\ntools: {python: /tmp/python}\napps: {a: sleep 0.1}")
    assert collector(summary, "node1", "a", "perf-record")["status"] == "skipped"
    assert "seccomp filter" in notes(summary, "node1", "a", "perf-record")


def test_without_root_what_runs_under_sudo_is_said_to_be_missed(project, split):
    summary = project.run(f"""
        hosts: node1
        ssh: {{user: {project.bed.user(sudo="nopasswd")}}}
        apps:
          a: {{run: sudo ./split 0.5, files: split}}
          b: {{run: "for n in $(seq 300); do ./split 0.001; done", files: split}}
    """)
    assert "sudo and all that it started" in notes(summary, "node1", "a", "perf-record")
    assert "more rights" not in notes(summary, "node1", "b", "perf-record")


def test_without_root_a_lower_rate_loses_no_process(project, split):
    """The pipes make a storm. One child is born long before it, and one may not be touched."""
    shy = "import ctypes, time; ctypes.CDLL(None).prctl(4, 0); time.sleep(2)"
    for other in ("true", f"python3 -c '{shy}'"):
        summary = project.run(f"""
            hosts: node1
            ssh: {{user: {project.bed.user()}}}
            apps:
              a:
                files: split
                run: |
                  (sleep 1.5; ./split 1) &
                  {other} &
                  sleep 0.3; perf bench sched pipe -l 60000
                  wait
        """)
        assert "sampling slows an app" in notes(summary, "node1", "a", "perf-record")
        assert sampled_seconds(project, "stack like 'split;%'") == pytest.approx(1, rel=0.15)
        assert (
            project.query("select sum(samples) n from stacks where stack like 'split;%'")[0]["n"]
            < 150
        )


def test_a_program_has_its_whole_name_as_it_was_run_whatever_else_is_sampled(project, split):
    subprocess.run(["strip", split], check=True)
    project.run("""
        hosts: node1
        apps:
          a: {run: ln -s split a-name-of-many-letters; ./a-name-of-many-letters 0.3, files: split}
          b: {run: sleep 0.5, collect: [perf-record: {frequency: 999}]}
    """)
    assert below(stacks(project), "^a-name-of-many-letters;.*;a-name-of-many-letters.0x") > 100


@pytest.mark.parametrize("engine", ["builtin", "perf"])
@pytest.mark.parametrize("walls", ["--pid --fork --mount-proc", "--mount"])
def test_jit_code_is_named_in_other_namespaces(project, need, engine, walls):
    node = need("perf", "node")
    project.write(
        "function spin() { let n = 0; for (let i = 0; i < 1e6; i++) n ^= i; return n }\n"
        "for (const end = Date.now() + 3300; Date.now() < end;) spin()",
        "spin.js",
    )
    own_tmp = "mount -t tmpfs none /tmp; " if walls == "--mount" else ""
    project.run(f"""
        hosts: node1
        apps:
          a:
            run: unshare {walls} sh -c '{own_tmp}exec {node} --no-turbo-inlining spin.js'
            files: spin.js
            collect: [perf-record: {{runtime: node, engine: {engine}}}]
    """)
    assert below(stacks(project), r"spin \(spin.js\)$") > 0.5 * stacks(project).total()
    assert not list(project.bed.path("node1", "/tmp").glob("perf-*.map"))


@pytest.mark.parametrize("spoil", ["true", "touch -d -1hour $m", "chown nobody $m"])
def test_a_jit_map_names_code_only_if_it_is_the_process_s_own(project, spoil):
    build(project, "tricky.c", "-O2", "-pthread")
    run = f"m=/tmp/perf-$$.map; echo 0 ffffffffffff named >$m; {spoil}; exec ./tricky jit 0.2"
    project.run(f"hosts: node1\napps: {{a: {{run: '{run}', files: tricky}}}}")
    assert (below(stacks(project), "in_jit;named;burn") > 40) == (spoil == "true")


def test_a_pool_of_brief_tasks_has_true_seconds(project, split):
    app = "run: SPLIT_TRUTH=/tmp/truth ./split 0.006, files: split, pool: {count: 400}"
    project.run(f"hosts: node1\napps: {{a: {{{app}}}}}")
    took = [float(line) for line in project.bed.path("node1", "/tmp/truth").read_text().split()]
    seconds = sampled_seconds(project, "regexp_matches(stack, '^split;.*;(heavy|light)')")
    assert len(took) == 400
    assert seconds == pytest.approx(sum(took), rel=0.15)
    # What each task costs the sampler is no reason to take fewer samples.
    assert project.query("select min(samples / seconds) hz from stacks")[0]["hz"] > 50
