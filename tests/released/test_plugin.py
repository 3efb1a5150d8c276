"""A plug-in that was written from the docs of release 0.1.0 still works."""

import time

import pytest

from tests.released.installing import install_plugin


@pytest.fixture
def env(tmp_path):
    return install_plugin(tmp_path / "site")


def rows(project, env, sql):
    return [tuple(row.values()) for row in project.json("query", "--sql", sql, env=env)]


def test_it_is_checked_recorded_stopped_and_read(project, env):
    began = time.time()
    summary = project.run(
        """
        hosts: node1
        collect: none
        apps:
          work: {run: echo $$; sleep 1, collect: [app-gauge: {level: 2}, host-gauge: {level: 4}]}
        """,
        env=env,
    )
    host = summary["hosts"]["node1"]
    assert host["collectors"]["host-gauge"]["status"] == "ok"
    assert host["apps"]["work"]["collectors"]["app-gauge"]["status"] == "ok"
    assert project.text("node1", "work/pid.txt") == project.text("node1", "work/stdout")
    hostname = project.bed.on("node1", "uname -n").stdout
    assert project.text("node1", "work/checked.txt") == f"Linux\n{hostname}"

    sql = "SELECT app, metric, value, unit FROM {} WHERE collector LIKE '%gauge' {}"
    assert rows(project, env, sql.format("series", "ORDER BY time")) == [
        ("work", "depth", 2, "m"),
        ("work", "depth", 6, "m"),
    ]
    assert rows(project, env, sql.format("scalars", "AND metric != 'depth' ORDER BY metric")) == [
        ("work", "level", 2, "m"),
        (None, "tide", 8, "m"),
    ]
    times = rows(project, env, "SELECT time FROM series WHERE metric = 'depth'")
    assert all(began < when < time.time() for (when,) in times)


def test_its_check_sees_the_hosts_tools_and_its_refusal_is_shown(project, env):
    cluster = """
        hosts:
          - {name: node1, tools: {gauge: /bin/echo}}
          - {name: node2, tools: {gauge: /bin/false}}
          - node3
        apps:
          work: {run: sleep 1, collect: [app-gauge: {program: no-such-tool, optional: %s}]}
    """
    errors = " ".join(project.run(cluster % "false", env=env, exit=2)["errors"])
    assert "/bin/false exited 1. Mend it." in errors
    assert "no-such-tool is missing. Install gauge-tools." in errors

    hosts = project.run(cluster % "true", env=env)["hosts"].values()
    found = [host["apps"]["work"]["collectors"]["app-gauge"] for host in hosts]
    assert [one["status"] for one in found] == ["ok", "skipped", "skipped"]
    assert "Install gauge-tools." in " ".join(found[2]["notes"])
    assert project.text("node1", "work/checked.txt").startswith("-s\n")


def test_an_exception_in_its_reader_costs_only_itself(project, env):
    cluster = "hosts: node1\napps: {work: {run: sleep 1, collect: [broken-gauge, app-gauge]}}"
    found = project.run(cluster, env=env, exit=4)["hosts"]["node1"]["apps"]["work"]["collectors"]
    assert (found["broken-gauge"]["status"], found["app-gauge"]["status"]) == ("damaged", "ok")
    assert "the needle is bent" in " ".join(found["broken-gauge"]["notes"])


def test_its_options_are_validated_and_a_dry_run_shows_its_script(project, env):
    cluster = "hosts: node1\napps: {work: {run: 'true', collect: [app-gauge: {%s}]}}"
    for mistake, key in (("level: deep", "level"), ("levle: 1", "levle")):
        assert key in project.run(cluster % mistake, env=env, exit=1)["errors"][0]
    project.write(cluster % "level: 2.5")
    assert "7.5" in project.fleetprof("run", "--hosts=cluster.yml", "--dry", env=env).stdout
