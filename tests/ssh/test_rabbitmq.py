"""The RabbitMQ sink, against a real broker."""

import json

import pytest

from tests import warm
from tests.bed import Bed, wait_for
from tests.bed.broker import PASSWORD, URL, Broker, drain
from tests.project import Project
from tests.ssh.test_live import records

pytestmark = pytest.mark.filterwarnings("ignore:BlockingConnection is deprecated")
CLUSTER = """
hosts: node[1-2]
sinks: [jsonl: live.jsonl, rabbitmq: {url: "%s", %s}]
apps:
  web:
    run: "echo $$; until [ -e /var/tmp/stop ]; do sleep 0.1; done"
    collect: [perf-stat: {events: [task-clock], interval: 100ms}]
  batch: {hosts: node2, run: "echo $$", type: bg, collect: []}
"""


@pytest.fixture(scope="module")
def served(need, tmp_path_factory):
    """A bed of its own, since the shared one ends every process after each test."""
    need("root", "perf")
    with (
        Bed(2, command=warm.command()) as bed,
        Broker(bed, tmp_path_factory.mktemp("broker")) as broker,
    ):
        yield bed, broker


@pytest.fixture
def broker(served):
    return served[1]


@pytest.fixture
def project(served, tmp_path):
    for host in served[0].names:
        served[0].path(host, "/var/tmp/stop").unlink(missing_ok=True)
    return Project(served[0], tmp_path)


def finish(project, controller):
    for host in project.bed.names:
        project.bed.path(host, "/var/tmp/stop").touch()
    output, errors = controller.communicate(timeout=60)
    assert controller.returncode == 0, errors
    assert "hunter2" not in output + errors
    return json.loads(output)


def await_records(project, more):
    wanted = len(records(project.folder / "live.jsonl")) + more
    wait_for(lambda: len(records(project.folder / "live.jsonl")) >= wanted)


def key_of(record):
    return f"{record['app']}@{record['host']}_{record['pid']}"


def test_apps_are_announced_and_each_has_a_queue_of_records(project, broker):
    controller = project.start(CLUSTER % (URL, ""), "--json")
    await_records(project, 10)
    assert finish(project, controller)["warnings"] == []

    apps = [("web", "node1", "fg"), ("web", "node2", "fg"), ("batch", "node2", "bg")]
    pids = {(app, host): int(project.text(host, f"{app}/stdout")) for app, host, _ in apps}
    written = records(project.folder / "live.jsonl")
    with broker.channel() as channel:
        assert sorted(text for _, text in drain(channel, "workload_creation")) == sorted(
            f"{app}@{host},{kind},{pids[app, host]}" for app, host, kind in apps
        )
        for host in project.bed.names:
            key = f"web@{host}_{pids['web', host]}"
            published = [json.loads(text) for _, text in drain(channel, key)]
            assert published == [one for one in written if key_of(one) == key]
            assert any(one["task-clock"] for one in published)
            # The broker would refuse this if it had been declared in any other way.
            channel.queue_declare(key, durable=True, arguments={"x-expires": 86_400_000})
    files = [path for path in project.latest.rglob("*") if path.is_file()]
    assert [path for path in files if b"hunter2" in path.read_bytes()] == []


def test_named_durable_destinations_get_every_record_across_a_restart(project, broker):
    with broker.channel() as channel:  # not as fleetprof would declare them
        channel.exchange_declare("metrics", "fanout", durable=True)
        for queue in ("starts", "all"):
            channel.queue_declare(queue, durable=True)
        channel.queue_bind("all", "metrics", routing_key="declared-last")
    broker.await_stored("declared-last")
    controller = project.start(CLUSTER % (URL, "queue: starts, exchange: metrics"), "--json")
    await_records(project, 10)
    broker.stop()
    await_records(project, 10)
    broker.start()
    await_records(project, 10)
    assert finish(project, controller)["warnings"] == []

    with broker.channel() as channel:
        assert len(set(drain(channel, "starts"))) == 3
        published = dict.fromkeys(drain(channel, "all"))  # the unconfirmed may come twice
    written = records(project.folder / "live.jsonl")
    assert [(key, json.loads(text)) for key, text in published] == [(key_of(r), r) for r in written]


def test_what_the_broker_refuses_is_counted(project, broker):
    with broker.channel() as channel:
        channel.queue_declare(
            "full", durable=True, arguments={"x-max-length": 1, "x-overflow": "reject-publish"}
        )
    controller = project.start(CLUSTER % (URL, "queue: full"), "--json")
    await_records(project, 4)
    (warning,) = finish(project, controller)["warnings"]
    assert "the rabbitmq sink failed: the broker did not confirm 2 messages" in warning


def test_records_that_no_queue_takes_are_counted(project):
    controller = project.start(CLUSTER % (URL, "queue: apart, exchange: unbound"), "--json")
    await_records(project, 4)
    (warning,) = finish(project, controller)["warnings"]
    count = len(records(project.folder / "live.jsonl"))
    assert f"{count} messages were dropped" in warning
    assert "Bind one to the exchange unbound" in warning


@pytest.mark.parametrize("key", ["queue", "exchange"])
def test_a_name_that_may_not_be_declared_fails_the_checks(project, key):
    project.write(CLUSTER % (URL, f"{key}: reserved"))
    done = project.fleetprof("run", "--hosts", "cluster.yml", exit=2)
    assert f"access to {key} 'reserved'" in " ".join(done.stderr.split())


@pytest.mark.parametrize(
    ("url", "told"),
    [
        (URL.replace("127.0.0.1", "127.0.0.1:1"), "127.0.0.1:1 cannot be reached"),
        (URL.replace("hunter2", "hunter2-not"), "refused the login"),
        (f"amqp://tester:{PASSWORD}@127.0.0.1/", "Percent-encode"),
    ],
    ids=["unreachable", "wrong password", "raw password"],
)
def test_a_broker_that_cannot_be_used_fails_the_checks(project, url, told):
    project.write(CLUSTER % (url, ""))
    done = project.fleetprof("run", "--hosts", "cluster.yml", exit=2)
    assert told in done.stderr
    assert "hunter2" not in done.stdout + done.stderr
    assert not (project.folder / "runs").exists()
