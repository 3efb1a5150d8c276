"""Surveys of real processes, read back as the controller reads them."""

import contextlib
import itertools
import json
import os
import shutil
import socket
import subprocess
import time

import pytest

from fleetprof.agent.context import environment, survey, usage
from fleetprof.agent.context.cgroups import Cgroups
from fleetprof.agent.context.survey import Survey
from fleetprof.agent.processes import procfs
from fleetprof.formats.context import read_context
from fleetprof.model.context import Cgroup
from fleetprof.model.wall_time import Endpoint
from fleetprof.run.links import bootstrap

SPIN = ["sh", "-c", "while :; do :; done"]


@pytest.fixture
def surveying(targets, tmp_path, monkeypatch):
    """Gives a function that looks, and returns all that is known so far."""
    monkeypatch.setattr(survey, "_SHORTEST_SECONDS", 0)
    monkeypatch.setattr(survey, "_BURST", 60)
    monkeypatch.setattr(usage, "_SHARE", 1)
    numbers = itertools.count()

    @contextlib.contextmanager
    def surveying(*pids, is_launched=True, key="key", ours=()):
        path = tmp_path / f"{next(numbers)}.context"
        with contextlib.closing(Survey(str(path), targets, is_launched, key)) as one:

            def look():
                one.look(pids, [(pid, pid) for pid in pids], ours)
                return read_context(path).context

            look.path = path
            look()
            yield look

    return surveying


def test_a_quota_above_the_apps_cgroup_and_its_cpus(start, cgroup, surveying, until):
    outer = cgroup("cpu")
    (outer / "cpu.cfs_quota_us").write_text("2000")
    cpu = min(os.sched_getaffinity(0))
    app = start(["taskset", "-c", str(cpu), "nice", "-n", "19", *SPIN])
    until(lambda: procfs.look_up(app.pid).name == "sh")
    with surveying(app.pid) as look:
        (cgroup("cpu", outer) / "cgroup.procs").write_text(str(app.pid))
        until(lambda: look().cgroup.throttled_seconds)
    surveyed = read_context(look.path)
    context, in_all = surveyed.context, int((outer / "cpu.stat").read_text().split()[5]) / 1e9
    assert context.cgroup.quota == 0.02
    assert sum("moved" in one for one in surveyed.looks) == 1
    assert context.cgroup.quota_setting == f"cpu.cfs_quota_us of /{outer.name}"
    assert context.cgroup.throttled_seconds <= in_all + 1e-4
    assert (context.cpus, context.nice, surveyed.notes) == ([cpu], 19, [])
    assert sum(surveyed.series[0].values) == context.cgroup.throttled_seconds


def test_a_mapped_file_over_the_memory_limit(start, cgroup, surveying, until, expect, tmp_path):
    group, path = cgroup("memory"), tmp_path / "table"
    (group / "memory.limit_in_bytes").write_text(str(4 << 20))
    with path.open("wb") as file:
        file.write(bytes(6 << 20)), file.truncate(1 << 30), os.fsync(file.fileno())
        os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)
    app = start(f"""
        import mmap
        table = mmap.mmap(os.open({str(path)!r}, os.O_RDWR), 0)
        table.madvise(mmap.MADV_RANDOM)
        with open("{group}/cgroup.procs", "w") as procs: procs.write("0")
        print(flush=True)
        while True: table[: 6 << 20 : 4096]
    """)
    app.stdout.readline()
    with surveying(app.pid) as look:
        expect(app.pid, "memory", target=str(path))
        until(lambda: look().cgroup.memory_hits)
        until(lambda: look() and any(one.get("memory", {}).get("refaults") for one in looks(look)))
    context = read_context(look.path).context
    assert context.cgroup.memory_limit == 4 << 20
    assert context.cgroup.memory_setting == f"memory.limit_in_bytes of /{group.name}"
    assert context.major_faults > 0
    path.unlink()


def looks(look):
    return read_context(look.path).looks


def test_version_2_on_a_stand_in_tree(start, surveying, targets, tmp_path):
    """Its controllers cannot be had beside version 1's. The mount shows only a part of the tree."""
    app, top = start(["cat"]), tmp_path / "cgroup fs"

    def write(tree):
        for name, text in tree.items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_text(text + "\n")

    def counts(n):
        return {
            "cgroup fs/cpu.stat": f"usage_usec 9\nnr_throttled {n}\nthrottled_usec {n * 250_000}",
            "cgroup fs/db/memory.events": f"low 0\nhigh {10 * n}\nmax {n}\noom 0\noom_kill {n}",
        }

    place = str(top).replace(" ", "\\040")
    write({
        "proc/self/mountinfo": f"30 20 0:26 /pod {place} rw shared:4 - cgroup2 cgroup2 rw",
        f"proc/{app.pid}/cgroup": "0::/pod/db",
        "cgroup fs/cpu.max": "50000 100000",
        "cgroup fs/memory.max": "4096000",
        "cgroup fs/db/cpu.max": "max 100000",
        "cgroup fs/db/memory.max": "max",
        "cgroup fs/db/memory.high": "1024000",
        "cgroup fs/db/io.max": "999:0 rbps=max wbps=max riops=max wiops=20",
        **counts(5),
    })  # fmt: skip
    targets.cgroups = Cgroups(str(tmp_path / "proc"))
    with surveying(app.pid) as look:
        write(counts(7))
    assert read_context(look.path).context.cgroup == Cgroup(
        quota=0.5,
        quota_setting="cpu.max of /pod",
        throttled_seconds=0.5,
        memory_limit=1024000,
        memory_setting="memory.high of /pod/db",
        memory_hits=22,
        oom_kills=2,
        io_limits=("io.max of /pod/db: 999:0 wiops=20",),
    )


def test_neighbours_are_named_and_the_app_and_agent_are_not(start, surveying, until, tmp_path):
    (agent := tmp_path / "fleetprof-cpu").symlink_to(shutil.which("sh"))
    burn = "i=0; while [ $i -lt 60000 ]; do i=$((i+1)); done"
    script = f"while read line; do ({burn}); echo; done # hunter2"
    app, other, stranger = (start(["sh", "-c", script]) for _ in range(3))
    helper = start([agent, "-c", f"read line; {burn}; echo; read line"])

    def is_seen(process):
        process.stdin.write("\n"), process.stdin.flush()
        process.stdout.readline()  # a child that is met alive counts under its own pid
        time.sleep(0.2)
        return any(one.party.pid == process.pid for one in look().neighbours)

    with surveying(app.pid, ours=[other.pid]) as look:
        is_seen(app), is_seen(helper)
        until(lambda: all([is_seen(stranger), is_seen(other)]))
    uses = [
        use for one in looks(look) for some in one.get("neighbours", ()) for use in some["uses"]
    ]
    is_ours = {use[0]: use[5] for use in uses}
    assert (is_ours[stranger.pid], is_ours[other.pid]) == (False, True)
    assert not {app.pid, helper.pid} & set(is_ours)
    assert "hunter2" not in look.path.read_text()


def test_a_child_is_counted_once_whether_or_not_it_was_seen(start):
    parent = start("""
        def burn():
            while time.process_time() < 0.2: pass
        print(flush=True)
        for is_seen in True, False:
            os.read(0, 1)
            if not os.fork():
                burn()
                if is_seen: print(flush=True), os.read(0, 1)
                os._exit(0)
            os.wait(), print(flush=True)
    """)
    parent.stdout.readline()
    host, used = usage.Usage(), []
    host.ancestors(parent.pid)
    for step in range(4):
        host._at -= 1000  # so that a look is due
        host.look(is_edge=True)  # other looks are skipped once they have used up their budget
        uses = host.intervals[-1].uses if step else []
        own = [one for one in uses if parent.pid in (one.pid, *host.ancestors(one.pid))]
        used.append(sum(one.cpu for one in own))
        if step < 3:
            parent.stdin.write("\n"), parent.stdin.flush(), parent.stdout.readline()
    assert used == pytest.approx([0, 0.2, 0, 0.2], abs=0.08)


def test_connections_are_counted_from_the_start_and_outlive_the_app(start, surveying):
    with socket.create_server(("127.0.0.1", 0)) as server:
        address = server.getsockname()
        app = start(f"""
            listener = socket.create_server(("127.0.0.1", 0))
            def exchange(link, size): link.send(bytes(size)), link.recv(1)
            def pause(): print(listener.getsockname()[1], flush=True), input()
            old = socket.create_connection({address}); exchange(old, 5000); pause()
            new = socket.create_connection({address}); exchange(old, 100), exchange(new, 20)
            client = listener.accept()[0]; client.recv(9); pause()
        """)

        def answer(link):
            link.recv(9999), link.send(b"!")
            return link

        with answer(server.accept()[0]) as old:
            port = int(app.stdout.readline())
            with surveying(app.pid) as look, socket.create_connection(("127.0.0.1", port)) as link:
                app.stdin.write("\n"), app.stdin.flush(), link.send(b"abc"), answer(old)
                with answer(server.accept()[0]):
                    app.stdout.readline(), look(), app.communicate("\n")
    context = read_context(look.path).context
    out, accepted = context.connections
    assert (out.local, out.remote, out.is_outgoing) == (("127.0.0.1", 0), address, True)
    assert (out.count, out.segments_sent, out.segments_received) == (2, 2, 2)
    assert 120 <= out.bytes_sent <= 123  # SYN and FIN count as a byte each
    assert 0 < out.least_rtt <= out.rtt
    assert (accepted.local, accepted.remote) == (Endpoint("127.0.0.1", port), ("127.0.0.1", 0))
    assert (accepted.is_outgoing, accepted.segments_received) == (False, 1)
    assert context.listening == [port]
    with surveying(app.pid) as look:  # a later round does not count them again
        assert look().connections == []


def test_each_port_is_written_once(start, surveying):
    app = start("""
        while True:
            with socket.create_server(("127.0.0.1", 0)) as one:
                print(one.getsockname()[1], flush=True), input()
    """)
    ports = set()
    with surveying(app.pid) as look:
        for _ in range(4):
            ports.add(int(app.stdout.readline()))
            look(), app.stdin.write("\n"), app.stdin.flush()
    written = [port for one in looks(look) for port in one.get("listening", ())]
    assert sorted(written) == read_context(look.path).context.listening
    assert ports <= set(written)


def test_addresses_and_build_ids_are_those_that_other_tools_give(start, surveying, need):
    app = start("print(flush=True); input()")
    app.stdout.readline()
    with surveying(app.pid) as look:
        context = look()
    links = json.loads(subprocess.check_output([need("ip"), "-j", "address"]))
    known = [one for link in links for one in link["addr_info"] if one["scope"] == "global"]
    assert {one["local"] for one in known} <= set(context.addresses)
    assert not {"127.0.0.1", "::1"} & set(context.addresses)
    with open(f"/proc/{app.pid}/maps") as maps:
        libc = next(line.split()[-1] for line in maps if "libc.so.6" in line)
    notes = subprocess.check_output([need("readelf"), "-n", libc], text=True)
    assert f"Build ID: {context.build_ids['libc.so.6']}\n" in notes


def test_only_tuning_is_stored_and_marks_need_the_key(start, surveying, expect):
    def surveyed(variables, **options):
        app = start([shutil.which("sleep"), "99"], env=variables)
        expect(app.pid, "sleep")
        with surveying(app.pid, **options) as look:
            look()
        assert "hunter" not in look.path.read_text()
        return read_context(look.path).context

    usual = {"OMP_NUM_THREADS": "4", "DB": "hunter2", "MODE": "a", "SSH_TTY": "x", "PMI_RANK": "1"}
    first, second = surveyed(usual), surveyed(usual | {"DB": "hunter3"})
    assert (first.tuning, first.programs) == ({"OMP_NUM_THREADS": "4"}, {"sleep"})
    assert set(first.other_variables) == {"DB", "MODE"}
    assert first.other_variables["MODE"] == second.other_variables["MODE"]
    assert first.other_variables["DB"] != second.other_variables["DB"]
    assert surveyed(usual, key="other").other_variables["DB"] != first.other_variables["DB"]
    assert surveyed(usual, key="").other_variables == {"DB": "", "MODE": ""}
    attached = surveyed(usual, is_launched=False)
    assert (attached.tuning, attached.other_variables) == ({}, {})


@pytest.mark.parametrize(
    ("name", "value", "kept"),
    [
        ("JAVA_TOOL_OPTIONS", "-Xmx64m -XX:+UseG1GC -XX:NewRatio=2 -Xint -Dthreads=8", ...),
        ("NODE_OPTIONS", "--max-old-space-size=512 --jitless", ...),
        ("LD_LIBRARY_PATH", "/opt/keyutils/lib:/usr/lib", ...),
        ("GODEBUG", "gctrace=1,madvdontneed=1", ...),
        ("JAVA_OPTS", "-Xss1m -Ddb.password=1234 -Dx=hunter2", "-Xss1m -Ddb.password=*** -Dx=***"),
        ("JAVA_OPTS", "-Dpin=1234 -javaagent:a.jar=hunter2", "-Dpin=*** -javaagent:***"),
        ("JAVA_OPTS", "-Dx='a 1234 b' -Xint", "-Dx=***"),
        ("NODE_OPTIONS", "--token 1234 --jitless hunter2", "--token *** --jitless ***"),
        ("GODEBUG", "gctrace=1,apikey=hunter2", "***"),
        ("LD_LIBRARY_PATH", "https://me:hunter2@example.org", "***"),
        ("OMP_TOKEN", "hunter2", None),
        ("LC_ALL", "C.UTF-8", ...),
        ("LC_DB_DSN", "me:hunter2@db", None),
        ("LC_PAT", "hunter2", None),
        ("MKL_PAT", "493817", None),
        ("RAYON_NUM_THREADS", "16", ...),
        ("RAYON_NUM_THREADS", "hunter2", None),
        ("JAVA_OPTS", "-Dotp=493817 -Dpool.size=4096", "-Dotp=*** -Dpool.size=4096"),
        ("NODE_OPTIONS", "--otp 493817 --stack-size 4096 4938", "--otp *** --stack-size 4096 ***"),
    ],
)
def test_a_secret_inside_a_tuning_value_is_masked(name, value, kept):
    described = environment.described({name: value}, "key")
    assert described["tuning"].get(name) == (value if kept is ... else kept)
    assert (name in described["marks"]) == (kept is not ...)


def test_it_works_on_the_oldest_python(python36, start, expect, tmp_path):

    with socket.create_server(("127.0.0.1", 0)) as server:
        address = server.getsockname()
        app = start(
            f"link = socket.create_connection({address}, 99); link.send(b'?'); link.recv(1)"
        )
        wait = expect(app.pid, "peer", peer=address)
        script = f"""
from fleetprof.agent.context.survey import *
targets, pid = Targets(), {app.pid}
print(tuple(targets.of(pid, pid, b"S", files.peek("/proc/%d/syscall" % pid), b"")))
survey = Survey({str(tmp_path / "context")!r}, targets, True, "key")
survey.look([pid], [], []), time.sleep(0.2), survey.look([pid], [(pid, pid)], []), survey.close()
"""
        load = bootstrap.STAGE.replace(
            "start(m)", "sys.meta_path.insert(0,Importer(m));exec(sys.argv[1])"
        )
        printed = subprocess.check_output(
            [python36, "-IS", "-c", load, script], input=bootstrap._bundle(False)
        )
    assert printed.decode().splitlines()[-1] == str(tuple(wait))
    context = read_context(tmp_path / "context").context
    assert context.connections[0].remote == address
    assert context.build_ids and context.other_variables
