"""Whole runs whose numbers are not all there say so."""

import json


def test_a_named_collector_that_wrote_nothing_is_not_ok(project):
    cluster = """
        hosts: node1
        collect: none
        collectors: {nil: {scope: app, output: folded, run: 'exec sleep 99'}}
        apps: {a: {run: sleep 0.2, collect: nil}}
    """
    summary = project.run(cluster, exit=4)
    assert summary["status"] == "partial"
    assert summary["hosts"]["node1"]["apps"]["a"]["collectors"]["nil"]["status"] == "empty"


def test_a_run_that_is_still_going_is_running_and_not_lost(project):
    project.run("hosts: node1\napps: {a: sleep 100}", "--detach", "--collect", "system")
    try:
        summary = project.json("report")
        printed = project.fleetprof("report").stdout
        caveats = project.query("FROM caveats")
    finally:
        project.fleetprof("kill-stragglers", "--run", "latest")
        project.fleetprof("collect", exit=None)
    host = summary["hosts"]["node1"]
    assert (summary["status"], host["apps"]["a"]["status"]) == ("running", "running")
    assert host["collectors"]["system"]["status"] == "running"
    assert "lost" not in printed and "failed" not in printed
    assert "still going" in caveats[0]["text"]


def test_a_pool_has_the_cpu_time_of_all_its_tasks(project):
    summary = project.run("hosts: node1\napps: {p: {run: sleep 0.05, pool: {count: 5}}}")
    pool = summary["hosts"]["node1"]["apps"]["p"]
    [used] = project.query(
        "SELECT count(*) AS n, sum(value) AS s FROM scalars WHERE metric = 'cpu_time'"
    )
    assert used["n"] == 5 and round(used["s"], 4) == round(pool["cpu_seconds"], 4)
    counts = pool["collectors"]["perf-stat"]
    assert not any(counts["totals"].values())
    assert counts["status"] == "skipped" or "3 of 5" in json.dumps(counts["notes"])


def test_a_host_that_missed_a_window_has_an_estimated_share(project, bed, need):
    need("root")
    project.run("hosts: node[1-2]\nreconnect: 1s", "--detach", "--collect", "system")
    bed.cut("node2")
    for task in (["begin", "--name", "q"], ["end"], ["collect"]):
        project.fleetprof(*task, exit=None)
    bed.mend("node2")
    summary = project.json("collect", exit=None)
    assert summary["windows"][0]["estimated_on"] == ["node2"]
    said = " ".join(summary["warnings"])
    assert "node2: it was lost" in said and "its share is an estimate" in said
    sql = "SELECT host, quality FROM scalars WHERE window = 'q' AND metric = 'net.rx' ORDER BY host"
    assert [row["quality"] for row in project.query(sql)] == ["exact", "estimated"]
