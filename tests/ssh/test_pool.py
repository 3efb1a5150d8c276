"""Pools of tasks, through the real command."""

import json
from collections import Counter, defaultdict

from tests.bed import wait_for

BARE = ("--collect", "none")
STAGES = ["queued", "scheduled", "launched", "setup", "exec_start", "exec_stop", "done"]


def outputs(project, pattern="task-*/stdout"):
    paths = project.latest.glob(f"hosts/*/many/{pattern}")
    return {str(path.parent).partition("/many/")[2]: path.read_text() for path in paths}


def tasks(summary):
    apps = (host["apps"].get("many", {}) for host in summary["hosts"].values())
    return sum((Counter(app.get("tasks", {})) for app in apps), Counter())


def failures(summary):
    apps = (host["apps"].get("many", {}) for host in summary["hosts"].values())
    return {task: one for app in apps for task, one in app.get("failed_tasks", {}).items()}


def sleepers(project, host):
    return [one for one in project.bed.processes(host) if one.argv == ("sleep", "600")]


def test_a_task_has_its_sandbox_environment_and_events(project):
    project.write("shipped", "input.txt")
    project.write("# a comment\nplain\n\nit's $(a) b\n7\n", "tasks.txt")
    summary = project.run(
        """
        hosts: node[1-2]
        apps:
          many:
            files: [input.txt]
            env: {FLEETPROF_APP: mine}
            setup: echo $FLEETPROF_TASK_ID >> own
            run: |
              printf '%s\\n' {{ item }} "$(cat own input.txt)" $FLEETPROF_{APP,HOST,RUN_ID}
              touch $FLEETPROF_STAGING/$FLEETPROF_TASK_ID
              sleep 600 &
            teardown: ls $FLEETPROF_STAGING; exit 9
            fetch: [own]
            pool: {file: tasks.txt}
        """,
        *BARE,
    )
    assert tasks(summary) == {"ok": 3}
    for task, item in enumerate(["plain", "it's $(a) b", "7"]):
        (folder,) = project.latest.glob(f"hosts/*/many/task-{task}")
        lines = [item, str(task), "shipped", "mine", folder.parts[-3], summary["id"]]
        assert (folder / "stdout").read_text().splitlines() == lines
        assert str(task) in (folder / "teardown.log").read_text().split()
        assert [path.read_text() for path in folder.rglob("own")] == [f"{task}\n"]
    stages = defaultdict(list)
    for row in project.query("SELECT * FROM events WHERE name LIKE 'task.%' ORDER BY time"):
        detail = row["detail"] if isinstance(row["detail"], dict) else json.loads(row["detail"])
        stages[detail["task"]].append(row["name"].removeprefix("task."))
    for seen in stages.values():
        assert (set(seen[:3]), seen[3:]) == (set(STAGES[:3]), STAGES[3:])  # two clocks, then one
    assert len(stages) == 3
    assert "launch latency" in (project.latest / "report.html").read_text().lower()


def test_slots_are_kept_and_a_fast_host_takes_more(project):
    summary = project.run(
        """
        hosts: [{name: node1, vars: {pause: 0.01}}, {name: node2, vars: {pause: 1}}]
        apps:
          many:
            run: |
              cd $FLEETPROF_STAGING; touch {{ item }}; sleep {{ pause }}
              ls | wc -l; rm {{ item }}
            pool: {count: 30, slots: 2}
        """,
        *BARE,
    )
    assert sorted(outputs(project)) == sorted(f"task-{n}" for n in range(30))
    assert max(map(int, outputs(project).values())) == 2
    fast, slow = (host["apps"]["many"]["tasks"]["ok"] for host in summary["hosts"].values())
    assert fast > slow >= 2


def test_many_slots_fit_under_a_low_limit_on_open_files(project, need):
    need("root")
    python = project.bed.path("node1", "/tmp/python")
    python.write_text('#!/bin/sh\nulimit -S -n 24\nexec python3 "$@"\n')
    python.chmod(0o755)
    project.run(
        """
        hosts: node1
        tools: {python: /tmp/python}
        apps:
          many: {run: ulimit -S -n; sleep 1, timestamps: true, pool: {count: 20, slots: 20}}
        """,
        *BARE,
    )
    assert [text.split()[-1] for text in outputs(project).values()] == ["24"] * 20


def test_failures_are_retried_and_stop_no_other_task(project):
    summary = project.run(
        """
        hosts: node1
        apps:
          many:
            setup: '[ {{ item }} != unready ] || exit 5'
            run: |
              case {{ item }} in
                broken) exit 7;;
                stuck) sleep 600;;
                flaky) mkdir $FLEETPROF_STAGING/tried && exit 1;;
              esac; echo fine
            teardown: "true"
            timeout: 1s
            pool: {items: [broken, stuck, flaky, unready, good], slots: 2, retries: 1}
        """,
        *BARE,
        exit=3,
    )
    assert tasks(summary) == {"ok": 2, "failed": 2, "timeout": 1}
    bad = failures(summary)
    assert (bad["0"]["exit"], bad["1"]["status"], bad["3"]["exit"]) == (7, "timeout", 5)
    assert {name for name, text in outputs(project).items() if text} == {"task-2.2", "task-4"}
    assert {name for name in outputs(project) if "." in name} == {f"task-{n}.2" for n in range(3)}


def test_a_running_and_a_waiting_task_are_cancelled(project):
    controller = project.start(
        """
        hosts: node1
        apps:
          many: {run: "echo ran; sleep {{ item }}", pool: {items: [600, 600, 0], retries: 2}}
        """,
        *BARE,
        "--json",
    )
    wait_for(lambda: sleepers(project, "node1"))
    assert "0 to 2" in project.fleetprof("cancel", "--task", 3, exit=1).stderr
    assert "will not be started" in project.fleetprof("cancel", "--task", 1).stdout
    assert "being ended on node1" in project.fleetprof("cancel", "--task", 0).stdout
    summary = json.loads(controller.communicate(timeout=60)[0])
    assert (controller.returncode, summary["status"]) == (0, "ok")
    assert outputs(project) == {"task-0": "ran\n", "task-2": "ran\n"}
    assert failures(summary)["0"]["reason"] == "cancelled"


def test_a_lost_hosts_task_runs_again_only_with_retries(project, need):
    need("root")
    controller = project.start(
        """
        hosts: [{name: node1, vars: {pause: 0}}, {name: node2, vars: {pause: 600}}]
        reconnect: 1s
        apps:
          many: {run: "echo ran; sleep {{ pause }}", pool: {count: 6}}
          again: {run: "sleep {{ pause }}", pool: {count: 6, retries: 1}}
        """,
        *BARE,
        "--json",
    )
    wait_for(lambda: len(sleepers(project, "node2")) == 2)
    project.bed.cut("node2")
    summary = json.loads(controller.communicate(timeout=90)[0])
    project.bed.reset()
    assert (controller.returncode, summary["hosts"]["node2"]["status"]) == (4, "lost")
    assert tasks(summary) == {"ok": 5, "lost": 1}
    assert summary["hosts"]["node1"]["apps"]["again"]["tasks"] == {"ok": 6}


def test_tasks_of_several_ranks_have_output_and_a_profile_for_each(project, need):
    need("root", "mpirun", "perf")
    summary = project.run(
        """
        hosts: node[1-2]
        apps:
          many:
            setup: echo {{ item }} > own
            run: |
              echo $(cat own) $OMPI_COMM_WORLD_RANK/$OMPI_COMM_WORLD_SIZE
              case {{ item }}$FLEETPROF_RANK in
                bad1) sleep 0.3; exit 7;;
                bad0|stuck?) sleep 600;;
              esac
            timeout: 4s
            collect: [perf-stat]
            pool: {items: [stuck, good, bad], ranks: 2}
        """,
        exit=3,
    )
    assert tasks(summary) == {"ok": 1, "failed": 1, "timeout": 1}
    assert failures(summary)["2"]["exit"] == 7
    assert outputs(project, "task-*/rank-*/stdout") == {
        f"task-{task}/rank-{rank}": f"{item} {rank}/2\n"
        for task, item in enumerate(["stuck", "good", "bad"])
        for rank in range(2)
    }
    assert len(list(project.latest.glob("hosts/*/many/task-1/rank-*/perf-stat.sh"))) == 2


def test_by_default_perf_records_only_a_hosts_first_tasks(project, split, need):
    need("perf")
    summary = project.run("""
        hosts: node1
        tools: {perf: perf}
        apps: {a: {run: ./split 0.1, files: [split], pool: {count: 5, slots: 2}}}
    """)
    recorded = project.path("node1", "a").glob("*/perf-record.folded")
    assert sorted(path.parent.name for path in recorded) == ["task-0", "task-1", "task-2"]
    collector = summary["hosts"]["node1"]["apps"]["a"]["collectors"]["perf-record"]
    assert (collector["status"], summary["hottest"][0]["function"]) == ("ok", "heavy")
