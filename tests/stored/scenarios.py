"""The runs that are stored for each format. Each function leaves one as its project's latest."""

import shutil
import signal
import sys
from pathlib import Path

from fleetprof.shipped import shipped
from tests.bed import wait_for
from tests.project import PROGRAMS, compile_program
from tests.ssh.hardware import Cache, Package, running
from tests.workers import Worker, install

SCENARIOS = {}
PROFILE = "perf-record: {frequency: 99}"
SPIN = """
import sys, time

def spin(seconds):
    while time.process_time() < seconds:
        sum(range(20000))

print("up", flush=True)
spin(float(sys.argv[1]))
"""
ENDLESS = f"""
    collect: none
    apps:
      work:
        files: split
        run: ./split 0.15; touch /tmp/started; until [ -e /tmp/stop ]; do sleep 0.2; done
        teardown: echo tidied
        collect: [{PROFILE}, perf-stat: {{events: task-clock}}]
"""
ROUNDS = f"""
    hosts: node1
    collect: none
    vars: {{factor: 1}}
    apps:
      work:
        files: split
        run: ./split 0.08 {{{{ factor }}}}
        metrics: {{speed: {{pattern: '([\\d.]+) ops/s', better: higher, unit: ops/s}}}}
        collect: [{PROFILE}, perf-stat: {{events: task-clock}}]
"""


def scenario(function):
    SCENARIOS[function.__name__.strip("_").replace("_", "-")] = function
    return function


def start_endless(project, *hosts, settings=""):
    top = f"    hosts: [{', '.join(hosts)}]\n    {settings}"
    controller = project.start(top + ENDLESS)
    wait_for(lambda: all(project.bed.path(host, "/tmp/started").exists() for host in hosts), 60)
    return controller


def finish(controller, exit):
    said = controller.communicate(timeout=120)
    assert controller.returncode == exit, (controller.returncode, *said)


def kill(controller):
    controller.kill()
    controller.communicate()


def supervisor(project, host):
    processes = {one.pid: one for one in project.bed.processes(host)}
    process = project.running(host, "launch.sh")[0]
    while process.name != "fleetprof":
        process = processes[process.parent]
    return process.pid


def install_tools(project, host, ptrace_scope=0):
    install(project, host, "/tmp/vtune/bin64/vtune", (PROGRAMS / "vtune.py").read_text())
    install(project, host, "/tmp/vtune/bin64/vtune.json", f'{{"ptrace_scope": {ptrace_scope}}}')
    install(project, host, "/tmp/vtune/env/vars.sh", "")
    shutil.copy(Path(sys.executable).with_name("py-spy"), project.bed.path(host, "/tmp"))
    project.write(SPIN, "spin.py")


@scenario
def collectors(project):
    """All on node1. On node2 some are missing, one will not start, and one quits."""
    install_tools(project, "node1")
    install_tools(project, "node2", ptrace_scope=1)
    cluster = rf"""
        hosts: node[1-2]
        sysfs: /var/tmp/sys
        tools: {{vtune: /tmp/vtune/bin64/vtune, py-spy: /tmp/py-spy}}
        collectors:
          meter:
            run: |
              [ {{{{ host.name }}}} = node1 ] || {{ sleep 1; echo out of tape >&2; exit 3; }}
              echo 'time,flow (l/s),level'
              while echo "$(date +%s.%N),1.5,7"; do sleep 0.5; done
            units: {{level: m}}
          stacks:
            run: printf 'main;parse 7\nmain;emit 3\n' > mine.txt; sleep 600
            output: folded
            file: mine.txt
            scope: app
            stop: TERM
        collect:
          - system
          - meter
          - tsc
          - perf-stat: {{events: context-switches}}
          - rapl: {{optional: true}}
          - vtune: {{analysis: uarch-exploration, optional: true}}
          - pcp: {{metrics: [kernel.all.cpu.idle, 'kernel.all.load["1 minute"]'], interval: 500ms}}
        apps:
          native:
            hosts: node1
            files: split
            run: ./split 0.5; echo 42 > answer; sleep 1
            fetch: answer
            collect: [system, {PROFILE}, perf-stat: {{interval: 500ms}}, tsc, resctrl]
          python:
            hosts: node1
            files: spin.py
            run: python3 spin.py 0.7
            collect: [py-spy: {{rate: 50}}, perf-record: {{frequency: 29, call_graph: none}}]
          tuned: {{hosts: node1, files: split, run: ./split 0.2, collect: vtune}}
          faults:
            hosts: node2
            files: split
            run: ./split 0.01
            collect: [perf-record: {{event: page-faults, frequency: 99}}]
          own: {{hosts: node2, run: sleep 1.5, collect: stacks}}
    """
    with running(Package(project.bed, "node1", 70), Cache(project.bed, "node1")):
        project.run(cluster, exit=4)


@scenario
def plugin(project):
    project.run("""
        hosts: node1
        collect: [host-gauge: {level: 4}]
        apps: {work: {run: sleep 0.5, collect: [app-gauge: {level: 2}]}}
    """)


@scenario
def power_cap(project):
    bed = project.bed
    cluster = """
        hosts: node[1-2]
        sysfs: /var/tmp/sys
        power_cap: {policy: extrema, high: 150, low: 100, interval: 400ms, window: 1}
        collect: none
        apps: {job: {run: "until [ -e /tmp/stop ]; do sleep 0.1; done", collect: none}}
    """
    with running(Package(bed, "node1", 60), Package(bed, "node2", 400)) as (cool, hot):
        controller = project.start(cluster)
        wait_for(lambda: hot.limit == 50, 60)
        cool.demand = hot.demand = 5
        wait_for(lambda: hot.limit > 50)
        for host in ("node1", "node2"):
            bed.path(host, "/tmp/stop").touch()
        finish(controller, 0)


@scenario
def rounds(project):
    project.run(ROUNDS, "--repeat=3", "--warmup=1", "--var=factor=3")


@scenario
def overhead(project):
    project.run(ROUNDS, "--repeat=3", "--overhead")


@scenario
def sweep(project):
    project.run(ROUNDS, "--repeat=3", "--sweep=factor=1,3")


@scenario
def windows(project):
    """Nested ones, over an attached process and a service. `collect` closes the outer one."""
    install_tools(project, "node1")
    cluster = f"""
        hosts: node1
        tools: {{vtune: /tmp/vtune/bin64/vtune, py-spy: /tmp/py-spy}}
        collect: none
        apps:
          db:
            attach: {{name: worker}}
            collect:
              - system: {{interval: 1m}}
              - {PROFILE}
              - perf-stat: {{events: [task-clock, page-faults], interval: 1m}}
              - vtune: {{windows: query}}
          cache:
            files: spin.py
            run: python3 spin.py 600
            nice: 10
            ready: {{log: up}}
            timestamps: true
            collect: [py-spy: {{rate: 20}}]
    """
    with Worker(project, "node1") as worker:
        project.run(cluster, "--detach")
        worker.do("join 50")
        project.fleetprof("begin", "--name=suite", "--label=format=parquet/snappy")
        for work in ("scan 150", "join 100"):
            project.fleetprof("begin", "--name=query", "--label=n=1")
            worker.do(work)
            worker.do("touch 40")
            project.fleetprof("end")
        project.fleetprof("collect")


@scenario
def mpi(project):
    """A job with a slow rank, then one in which a rank fails."""
    compile_program("ranks", project.folder, "mpicc")
    cluster = """
        hosts: node[1-3]
        collect: none
        apps:
          job:
            run: ./ranks 1
            files: ranks
            mpi: {}
            collect: [perf-record: {frequency: 99, event: "cpu-clock:u"}]
          broken:
            hosts: node[1-2]
            after: job
            run: '[ $FLEETPROF_RANK = 2 ] || exec sleep 600; sleep 1; echo broke >&2; exit 7'
            mpi: {ranks_per_host: 2, profile_ranks: "0,2"}
            collect: [perf-stat: {events: task-clock}]
    """
    project.run(cluster, exit=3)


@scenario
def pool(project):
    """Tasks that pass, pass on a retry, fail, are cancelled early and late, and cannot render."""
    controller = project.start(f"""
        hosts: node[1-2]
        collect: none
        apps:
          many:
            hosts: node1
            setup: "true"
            run: |
              case {{{{ item }}}} in
                stuck) touch /tmp/started; sleep 600;;
                flaky) mkdir $FLEETPROF_STAGING/tried && exit 1;;
                broken) echo no good >&2; exit 7;;
              esac; echo {{{{ 10 // (item != "undefined") }}}}
            pool: {{items: [stuck, unwanted, flaky, broken, undefined, good], retries: 1}}
            collect: none
          profiled:
            hosts: node2
            files: split
            run: ./split 0.1
            pool: {{count: 2, slots: 2}}
            collect: [{PROFILE}]
    """)
    wait_for(project.bed.path("node1", "/tmp/started").exists, 60)
    for task in (1, 0):
        project.fleetprof("cancel", "--app=many", "--task", task)
    finish(controller, 3)


@scenario
def import_(project):
    shutil.copy(project.folder / "split", project.bed.path("node1", "/tmp"))
    record = "perf record -q -N -F 99 -g -o perf.data ./split 0.2 >/dev/null"
    outputs = {
        "script.txt": f"{record}; perf script -i perf.data",
        "stat.csv": "perf stat -x, -I 100 -e task-clock,page-faults ./split 0.3 2>&1 >/dev/null",
        "vmstat.txt": "vmstat -n -t 1 2",
    }
    for name, command in outputs.items():
        project.write(project.bed.on("node1", f"cd /tmp; {command}").stdout, name)
    written = {
        "stacks.folded": "app;main;parse 70\napp;main;write_[k] 30\n",
        "meter.csv": "time;power (W)\n0,5;1,5\n1,0;\n1,5;2,5\n",
        "pcp.csv": "Time,n1:mem.util.free,n2:mem.util.free\n1700000001,1,2\n1700000002,3,4\n",
        "hotspots.csv": "Function,CPU Time\nwork,2\nrest,0.5\n",
    }
    for name, text in written.items():
        project.write(text, name)
    hosts = dict.fromkeys(outputs, "node1") | dict.fromkeys(written, "node2")
    flags = [flag for name, host in hosts.items() for flag in ("--file", name, "--host", host)]
    project.fleetprof("import", *flags)


@scenario
def lost_host(project):
    """node1 loses its connection and comes back, node2 does not, and node3 was never there."""
    bed = project.bed
    bed.cut("node3")
    top = "    hosts: node[1-3]\n    reconnect: 3s\n    skip_unreachable: true"
    controller = project.start(top + ENDLESS)
    wait_for(lambda: all(bed.path(h, "/tmp/started").exists() for h in ("node1", "node2")), 60)
    bed.cut("node2")
    bed.drop("node1")
    bed.path("node1", "/tmp/stop").touch()
    finish(controller, 4)


@scenario
def rebooted_host(project):
    kill(start_endless(project, "node1"))
    project.bed.reboot("node1")
    project.fleetprof("collect", exit=4)


@scenario
def unverified(project):
    """The run's folder vanishes from the host, so its clean-up cannot be verified."""
    controller = start_endless(project, "node1")
    project.bed.on("node1", "mv /var/tmp/fleetprof-* /var/tmp/gone")
    project.bed.drop("node1")
    finish(controller, 5)


@scenario
def terminated_controller(project):
    controller = start_endless(project, "node1")
    controller.terminate()
    finish(controller, 130)


@scenario
def terminated_supervisor(project):
    controller = start_endless(project, "node1")
    project.bed.kill("node1", supervisor(project, "node1"), signal.SIGTERM)
    finish(controller, 4)


@scenario
def killed_supervisor(project):
    controller = start_endless(project, "node1")
    project.bed.kill("node1", supervisor(project, "node1"), signal.SIGKILL)
    finish(controller, 4)


@scenario
def stragglers(project):
    kill(start_endless(project, "node1", settings="tune: {sysctl: {net.core.somaxconn: 555}}"))
    wait_for(lambda: not project.bed.connections("node1"))
    project.fleetprof("kill-stragglers")
    project.fleetprof("collect", exit=4)


@scenario
def stragglers_service(project):
    """With no app that ends by itself, only the cause of the end tells that it was cut short."""
    cluster = "hosts: node1\napps: {db: {run: echo up; sleep 600, ready: {log: up}}}"
    project.run(cluster, "--collect=none", "--detach")
    project.fleetprof("kill-stragglers")
    project.fleetprof("collect", exit=4)


@scenario
def uncollected(project):
    kill(start_endless(project, "node1"))
    project.fleetprof("report")


@scenario
def run_timeout(project):
    project.run("hosts: node1\ntimeout: 2s\napps: {a: sleep 600}", "--collect=none", exit=3)


@scenario
def app_timeout(project):
    cluster = "hosts: node1\napps: {a: {run: sleep 600, timeout: 500ms}}"
    project.run(cluster, "--collect=none", exit=3)


@scenario
def failed_app(project):
    """It gets one app killed, and keeps another from starting."""
    cluster = """
        hosts: node[1-2]
        apps:
          bad: {hosts: node1, run: "(setsid sleep 601 &); sleep 0.5; echo broke >&2; exit 7"}
          bystander: {hosts: node2, run: sleep 600}
          later: {hosts: node2, run: "true", after: bad}
    """
    project.run(cluster, "--collect=none", exit=3)


@scenario
def refused(project):
    cluster = "hosts: node1\ntune: {sysctl: {net.core.somaxconn: many}}\napps: {a: 'true'}"
    project.run(cluster, "--collect=none", exit=2)
    project.fleetprof("report")


@scenario
def causes(project):
    """The demo, under the default collectors: a slow function and a held lock."""
    for file in shipped("hosts").iterdir():
        project.write(file.read_text().replace("transport: local\n", ""), file.name)
    project.fleetprof("run", "--hosts=cluster.yml")


@scenario
def look(project):
    """Whole hosts: Python is busy on one, and a process waits for a lock on the other."""
    project.bed.path("node1", "/tmp/spin.py").write_text(SPIN)
    held = "flock /tmp/ledger sleep 60 & sleep 0.2; flock /tmp/ledger true"
    for host, command in (("node1", "python3 /tmp/spin.py 60"), ("node2", held)):
        project.bed.on(host, f"cd /tmp; ({command}) >/dev/null 2>&1 &")
    project.fleetprof("run", "--hosts=node[1-3]", "--duration=2s")
