"""MPI jobs and PRRTE's virtual machine, with the real launchers."""

import signal

import pytest

from tests.bed import TOOLS, wait_for
from tests.project import compile_program

NODES = ("node1", "node2", "node3")
PRRTE = TOOLS / "prrte/bin"


@pytest.fixture
def prrte(need):
    """The `tools` of a cluster file."""
    need("root", str(PRRTE / "prte"))
    return f"{{prte: {PRRTE}/prte, prun: {PRRTE}/prun}}"


def ranks_of(summary, name="job"):
    apps = (host["apps"].get(name, {}) for host in summary["hosts"].values())
    return {int(rank): one for app in apps for rank, one in app.get("ranks", {}).items()}


def test_the_slow_rank_is_named_though_all_take_as_long(project, need):
    compile_program("ranks", project.folder, need("root", "perf", "mpirun", "mpicc"))
    summary = project.run("""
        hosts: node[1-3]
        apps:
          job: {run: ./ranks 1, files: [ranks], mpi: {}, collect: [perf-record]}
    """)
    for rank, host in enumerate(NODES):
        assert project.text(host, f"job/rank-{rank}/stdout") == f"rank {rank} of 3, sum 3\n"
        assert project.leaves(host, f"job/rank-{rank}/perf-record.folded")["compute_flux"] > 10
    seconds = [rank["seconds"] for rank in ranks_of(summary).values()]
    assert max(seconds) < 1.5 * min(seconds)
    (slow,) = (one for one in summary["findings"] if one["kind"] == "slow-host")
    assert (slow["host"], slow["function"]) == ("node2", "compute_flux")
    assert "rank 1" in slow["text"].lower()


def test_some_ranks_are_profiled_and_each_host_is_set_up_once(project, need):
    compile_program("ranks", project.folder, need("root", "perf", "mpirun", "mpicc"))
    summary = project.run("""
        hosts: node[1-2]
        apps:
          job:
            run: ./ranks; echo "$FLEETPROF_RANK $FLEETPROF_HOST $WORD $(cat made)" >&2
            files: [ranks]
            env: {WORD: "it's  $here"}
            setup: echo once >> made
            teardown: cat made
            mpi: {ranks_per_host: 2, profile_ranks: "0,3"}
            collect: [perf-stat]
    """)
    assert {rank: one["exit"] for rank, one in ranks_of(summary).items()} == dict.fromkeys(
        range(4), 0
    )
    for rank in range(4):
        folder = project.path(host := NODES[rank // 2], f"job/rank-{rank}")
        assert (folder / "stdout").read_text() == f"rank {rank} of 4, sum 6\n"
        assert (folder / "stderr").read_text().endswith(f"{rank} {host} it's  $here once\n")
        assert any(folder.glob("perf-stat*")) == (rank in (0, 3))
        assert project.text(host, "job/teardown.log") == "once\n"


@pytest.mark.parametrize("launcher", ["mpirun", "prrte"])
def test_the_rank_that_fails_is_blamed(project, need, prrte, launcher):
    need("mpirun")
    cluster = f"""
        hosts: node[1-3]
        tools: {prrte}
        apps:
          job:
            run: '[ $FLEETPROF_RANK = 1 ] || exec sleep 600; sleep 0.5; echo broke >&2; exit 7'
            mpi: {{launcher: {launcher}}}
    """
    summary = project.run(cluster, "--collect", "none", exit=3)
    ranks = ranks_of(summary)
    assert (ranks[1]["exit"], ranks[1]["reason"]) == (7, "exited 7: broke")
    assert [ranks[rank]["status"] for rank in range(3)] == ["killed", "failed", "killed"]
    assert [host["status"] for host in summary["hosts"].values()] == ["ok", "failed", "ok"]


@pytest.mark.parametrize(("launcher", "daemon"), [("mpirun", "orted"), ("prrte", "prted")])
def test_kill_stragglers_ends_ranks_and_daemons(project, need, prrte, launcher, daemon):
    need("mpirun")
    cluster = f"""
        hosts: node[1-3]
        tools: {prrte}
        apps:
          job: {{run: echo up; exec sleep 600, mpi: {{launcher: {launcher}}}}}
    """
    controller = project.start(cluster, "--collect", "none")
    wait_for(lambda: all(any(p.name == "sleep" for p in project.bed.processes(h)) for h in NODES))
    controller.kill()
    controller.communicate()
    # Frozen, a daemon cannot notice that its launcher has gone: only we can end it.
    daemons = [one for one in project.bed.processes("node3") if one.name == daemon]
    assert daemons
    for frozen in daemons:
        project.bed.kill("node3", frozen.pid, signal.SIGSTOP)
    project.fleetprof("kill-stragglers")
    assert not project.bed.leftovers()
    project.fleetprof("collect", exit=None)
    assert project.text("node3", "job/rank-2/stdout") == "up\n"


def test_a_job_of_open_mpi_5_times_out_on_every_host(project, prrte):
    cluster = f"""
        hosts: node[1-2]
        tools: {{mpirun: {PRRTE}/mpirun}}
        apps:
          job: {{run: sleep 600, timeout: 2s, mpi: {{}}}}
    """
    summary = project.run(cluster, "--collect", "none", exit=3)
    assert [rank["status"] for rank in ranks_of(summary).values()] == ["timeout"] * 2


def test_a_job_ends_well_at_its_duration_without_a_controller(project, need):
    need("root", "mpirun")
    cluster = "{hosts: 'node[1-2]', apps: {job: {run: exec sleep 600, mpi: {}}}}"
    controller = project.start(cluster, "--collect", "none", "--duration", "2s")
    wait_for(lambda: any(one.name == "sleep" for one in project.bed.processes("node2")))
    controller.kill()
    controller.communicate()
    wait_for(lambda: not project.running("node1", "mpirun"))
    summary = project.json("collect")
    assert [rank["status"] for rank in ranks_of(summary).values()] == ["ok"] * 2


def test_our_dvm_runs_a_job_and_a_pool(project, need, prrte, monkeypatch):
    monkeypatch.setenv("OMPI_CC", need("cc"))
    compile_program("ranks", project.folder, need(str(PRRTE / "mpicc")))
    cluster = f"""
        hosts: node[1-2]
        tools: {{prte: {PRRTE}/prte}}
        apps:
          job: {{run: ./ranks, files: [ranks], mpi: {{launcher: prrte, ranks_per_host: 2}}}}
          many:
            after: job
            run: echo {{{{ item }}}} $PMIX_RANK; [ {{{{ item }}}} != 3 ] || exit 7
            pool: {{count: 6, slots: 2, launcher: prrte}}
    """
    summary = project.run(cluster, "--collect", "none", exit=3)
    assert project.text("node2", "job/rank-3/stdout") == "rank 3 of 4, sum 6\n"
    outputs = project.latest.glob("hosts/*/many/task-*/rank-0/stdout")
    assert sorted(path.read_text() for path in outputs) == [f"{n} 0\n" for n in range(6)]
    apps = [host["apps"]["many"] for host in summary["hosts"].values()]
    assert not summary["warnings"]
    assert len(project.query("FROM scalars WHERE app = 'job' AND metric = 'runtime'")) == 4
    assert [(k, v["exit"]) for app in apps for k, v in app["failed_tasks"].items()] == [("3", 7)]


def test_the_users_dvm_is_used_and_left_running(project, prrte):
    bed, uri = project.bed, "/tmp/dvm.uri"
    cluster = f"""
        hosts: node[1-2]
        tools: {prrte}
        apps:
          job: {{run: hostname, mpi: {{launcher: prrte, dvm_uri: {uri}}}}}
    """

    def refusal():
        project.write(cluster)
        return project.fleetprof("run", "--hosts", "cluster.yml", "--collect", "none", exit=2)

    assert "missing or stale" in refusal().stderr
    start = f"{PRRTE}/prte --allow-run-as-root --prefix {PRRTE.parent} --daemonize"
    bed.run(["ssh", "node1", f"{start} --host node1,node2 --report-uri {uri} &>/dev/null"])
    wait_for(lambda: project.running("node2", "prted") and bed.path("node1", uri).exists())
    pool = f"pool: {{items: [600, 0], ranks: 2, launcher: prrte, dvm_uri: {uri}}}"
    controller = project.start(
        f"""
        hosts: node[1-2]
        tools: {prrte}
        apps:
          many: {{run: "sleep {{{{ item }}}}", {pool}}}
        """,
        "--collect",
        "none",
    )
    wait_for(lambda: sum(one.name == "sleep" for one in bed.processes("node1")) == 2)
    project.fleetprof("cancel", "--task", 0)
    said = controller.communicate(timeout=60)
    assert controller.returncode == 0, said
    assert not project.running("node1", "sleep 600")
    project.run(cluster, "--collect", "none")
    assert project.text("node2", "job/rank-1/stdout") == "node2\n"
    assert project.running("node2", "prted")
    bed.on("node1", f"cp {uri} /tmp/kept; {PRRTE}/pterm --dvm-uri file:{uri}", check=False)
    assert not bed.leftovers()
    bed.on("node1", f"cp /tmp/kept {uri}")
    assert "missing or stale" in refusal().stderr
