"""Output, timeouts and room on a host, when its agent is in trouble or its disk is."""

import signal

import pytest

from tests.bed import wait_for

# It counts until it is ended, and notes each number elsewhere once it has printed it.
COUNTER = """
    hosts: node1
    apps:
      a: i=0; while [ ! -e /tmp/stop ]; do printf '%01000d\\n' $((++i)); echo $i >>/tmp/said; done
"""
# A traced process stays stopped whatever signal it gets, but for SIGKILL.
HOLD = "import ctypes, os, sys; p = int(sys.argv[1]); assert not ctypes.CDLL(None).ptrace(16, p, 0, 0)\nwhile os.WIFSTOPPED(os.waitpid(p, 0)[1]): pass"  # noqa: E501


def agents(project):
    """The pids of the scribe, its parent the supervisor, and that one's parent the keeper."""
    everyone = {process.pid: process for process in project.bed.processes("node1")}
    (scribe,) = (one for one in everyone.values() if one.name == "fleetprof-log")
    keeper = everyone[scribe.parent].parent
    return {"scribe": scribe.pid, "supervisor": scribe.parent, "keeper": keeper}


def said(project):
    path = project.bed.path("node1", "/tmp/said")
    return len(path.read_text().split()) if path.exists() else 0


def finish(controller):
    output, errors = controller.communicate(timeout=60)
    return controller.returncode, output + errors


@pytest.mark.parametrize(
    ("victims", "number", "code"),
    [
        ("supervisor", signal.SIGKILL, 4),
        ("keeper supervisor", signal.SIGSTOP, 0),
        ("scribe", signal.SIGSTOP, 0),
    ],
)
def test_no_output_is_lost_with_a_part_of_the_agent(project, victims, number, code):
    with project.start(COUNTER, "--collect=none") as controller:
        before, pids = wait_for(lambda: said(project)), agents(project)
        for victim in victims.split():
            project.bed.kill("node1", pids[victim], number)
        if number == signal.SIGSTOP:
            wait_for(lambda: said(project) > before + 2000)  # more than a pipe holds
            project.bed.on("node1", "touch /tmp/stop")
        assert finish(controller)[0] == code
    numbers = list(map(int, project.text("node1", "a/stdout").split()))
    assert numbers == list(range(1, len(numbers) + 1))
    assert len(numbers) >= said(project)


def test_an_app_outlives_its_whole_supervision_and_is_still_heard(project):
    with project.start(COUNTER, "--collect=none") as controller:
        wait_for(lambda: said(project))
        controller.kill()
    pids = agents(project)
    for victim in ("keeper", "supervisor"):
        project.bed.kill("node1", pids[victim], signal.SIGKILL)
    before = said(project)
    wait_for(lambda: said(project) > before + 2000)
    project.bed.on("node1", "touch /tmp/stop")
    wait_for(lambda: not project.running("node1", "launch.sh"))
    project.fleetprof("collect", exit=4)
    assert len(project.text("node1", "a/stdout").split()) == said(project)


def test_a_killed_scribe_is_replaced_and_reported(project):
    with project.start(COUNTER, "--collect=none") as controller:
        before = wait_for(lambda: said(project))
        project.bed.kill("node1", agents(project)["scribe"], signal.SIGKILL)
        wait_for(lambda: said(project) > before + 2000)
        project.bed.on("node1", "touch /tmp/stop")
        code, words = finish(controller)
    assert code == 4
    assert "piece may be missing" in " ".join(words.split())
    assert int(project.text("node1", "a/stdout").split()[-1]) == said(project)


def test_streams_can_be_opened_by_name_under_sudo(project, need):
    need("root")
    user = project.bed.user(sudo="nopasswd")
    script = "echo 1; echo 2 >/dev/stdout; sudo -u nobody sh -c 'echo 3 >/dev/stdout'"
    hosts = f"hosts: [{{name: node1, sudo: true}}]\nssh: {{user: {user}}}\n"
    project.run(f'{hosts}apps: {{a: "{script}"}}', "--collect=none")
    assert project.text("node1", "a/stdout") == "1\n2\n3\n"


def test_streams_can_be_opened_by_name_under_a_launcher(project, need):
    need("root", "mpirun")
    app = "{run: 'echo 1; echo 2 >/dev/stdout', mpi: {args: [--oversubscribe]}}"
    project.run(f"hosts: node[1-2]\napps: {{a: {app}}}", "--collect=none")
    assert project.text("node2", "a/rank-1/stdout") == "1\n2\n"


def test_a_timeout_holds_when_the_supervisor_does_not_answer(project, need):
    need("root")
    app = "{run: sleep 600, timeout: 4s, teardown: touch /tmp/torn}"
    with project.start(f"hosts: node1\napps: {{a: {app}}}", "--collect=none") as controller:
        wait_for(lambda: project.running("node1", "sleep 600"))
        project.bed.on("node1", ["python3", "-c", HOLD, str(agents(project)["supervisor"])])
        code, words = finish(controller)
    assert code == 3
    assert "timed out after 4 s" in " ".join(words.split())
    assert "stopped answering" in " ".join(words.split())
    assert project.bed.path("node1", "/tmp/torn").exists()
    assert not project.scratch("node1")


def test_a_daemon_that_goes_away_makes_the_run_partial(project):
    project.bed.on("node1", "sleep 600 >/dev/null 2>&1 & echo $! >/tmp/pid")
    summary = project.run(
        """
        hosts: node1
        apps:
          daemon: {attach: {pidfile: /tmp/pid}}
          load: {run: kill $(cat /tmp/pid); sleep 0.3, after: daemon}
        """,
        "--collect=none",
        exit=4,
    )
    assert summary["status"] == "partial"
    assert "the attached process ended" in summary["hosts"]["node1"]["apps"]["daemon"]["reason"]


@pytest.mark.parametrize("limit", ["max_bytes", "disk"])
def test_recordings_give_way_and_the_app_finishes(project, need, limit):
    need("root")
    project.bed.disk("node1", "/var/tmp/disk", size="20m")
    size = {"max_bytes": "2M", "disk": "15M"}[limit]
    summary = project.run(
        f"""
        hosts: [{{name: node1, workdir: /var/tmp/disk}}]
        max_bytes: {"1MB" if limit == "max_bytes" else "1GB"}
        collectors:
          hog:
            run: |
              trap 'touch /tmp/stopped; exit' INT TERM
              echo time,n; echo $(date +%s.%N),1; head -c {size} /dev/zero >hog.bin
              while :; do sleep 0.05; done
        collect: [hog]
        apps:
          a: until [ -e /tmp/stopped ]; do sleep 0.05; done; echo finished
        """,
        exit=4,
    )
    host = summary["hosts"]["node1"]
    assert (host["apps"]["a"]["status"], host["collectors"]["hog"]["status"]) == ("ok", "damaged")
    assert project.text("node1", "a/stdout") == "finished\n"


def test_endless_output_is_ended_before_the_disk_is_full(project, need):
    need("root")
    project.bed.disk("node1", "/var/tmp/disk", size="20m")
    summary = project.run(
        """
        hosts: [{name: node1, workdir: /var/tmp/disk}]
        apps: {a: head -c 18M /dev/zero; sleep 600}
        """,
        "--collect=none",
        exit=4,
    )
    assert "nearly filled" in summary["hosts"]["node1"]["error"]
    assert project.path("node1", "a/stdout").stat().st_size > 15_000_000
