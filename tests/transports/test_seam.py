"""A transport is added without touching the core, and the core knows none by name."""

import ast
import json
import os
import re
import shutil
import subprocess
from pathlib import Path

import pytest

from fleetprof import debug
from fleetprof.transports import LinkError, Route, registry
from fleetprof.transports.connector import Connector
from fleetprof.transports.local import Local
from tests import warm
from tests.bed import wait_for
from tests.ssh.links import configure, output, refusal

HERE = Path(__file__).parent
SOURCE = HERE.parents[1] / "profiling/fleetprof"


def declare(site, name, target):
    (info := site / f"{name}-1.dist-info").mkdir(parents=True)
    (info / "METADATA").write_text(f"Metadata-Version: 2.1\nName: {name}\nVersion: 1\n")
    (info / "entry_points.txt").write_text(f"[fleetprof.transports]\n{name} = {target}\n")


@pytest.fixture
def house(tmp_path, monkeypatch):
    """Installs the transport `rooms` for the commands that a test starts."""
    declare(tmp_path / "site", "rooms", "rooms:Rooms")
    shutil.copy(HERE / "rooms.py", tmp_path / "site")
    monkeypatch.setenv("PYTHONPATH", str(tmp_path / "site"), prepend=os.pathsep)
    for room in ("attic", "hall"):
        (tmp_path / "villa" / room).mkdir(parents=True)
    return tmp_path / "villa"


def visits(house):
    return [len((house / room / "visits").read_text()) for room in ("attic", "hall")]


def test_a_plug_in_finds_its_hosts_and_is_reached_again_from_the_stored_route(project, house):
    project.write(f"""
        hosts: all-rooms
        house: {{folder: {house}}}
        workdir: {project.folder}
        apps: {{nap: 'echo "$ROOM" && touch "$ROOM/awake" && exec sleep 600'}}
    """)
    controller = project.bed.start_fleetprof(
        "run", "--hosts=cluster.yml", "--collect=none", cwd=project.folder
    )
    wait_for(lambda: len(list(house.glob("*/awake"))) == 2, 60)
    controller.kill()
    controller.wait()
    (project.folder / "cluster.yml").unlink()
    route = json.loads((project.latest / "manifest.json").read_text())["hosts"]["hall"]["route"]
    assert route == {"address": "hall", "transport": "rooms", "folder": str(house)}

    before = visits(house)
    assert {one["host"] for one in project.json("kill-stragglers")["runs"]} == {"attic", "hall"}
    assert not project.running("controller", "sleep 600")
    after = visits(house)
    project.fleetprof("collect", exit=4)  # the run was cut short
    assert all(a < b < c for a, b, c in zip(before, after, visits(house), strict=True))
    assert project.text("attic", "nap/stdout") == f"{house}/attic\n"


def test_a_plug_ins_hosts_run_beside_others(project, house):
    cluster = f"""
        hosts: [node1:{project.bed.port("node1")}, {{address: "hall:7", transport: rooms}}]
        house: {{folder: {house}, port: 3}}
        apps: {{say: 'echo "in $ROOM"'}}
    """
    assert project.run(cluster, "--collect=none")["status"] == "ok"
    assert project.text("node1", "say/stdout") == "in \n"
    assert project.text("hall", "say/stdout") == f"in {house}/hall\n"
    hosts = json.loads((project.latest / "manifest.json").read_text())["hosts"]
    assert hosts["hall"]["route"]["port"] == 7
    assert "folder" not in hosts["node1"]["route"]


def test_the_manuals_example_runs(project, need, tmp_path, monkeypatch):
    need("root", "nsenter")
    page = (HERE.parents[1] / "docs/transports.md").read_text()
    declare(tmp_path / "site", "netns", "my_package:Netns")
    project.write(re.findall(r"```python\n(.*?)```", page, re.DOTALL)[0], "site/my_package.py")
    monkeypatch.setenv("PYTHONPATH", str(tmp_path / "site"), prepend=os.pathsep)
    (tmp_path / "lab").mkdir()
    (tmp_path / "lab/left").symlink_to("/proc/self/ns/net")
    cluster = f"hosts: namespaces\nnetns: {{folder: {tmp_path}/lab}}"
    summary = project.run(cluster, "--collect=none", "--", "true")
    assert (summary["status"], list(summary["hosts"])) == ("ok", ["left"])


@pytest.fixture
def dry(house, tmp_path):
    def run(*args, **files):
        for name, text in files.items():
            (tmp_path / name).write_text(text)
        argv = [*warm.command(), "run", "--dry", *args, "--", "true"]
        done = subprocess.run(argv, cwd=tmp_path, capture_output=True, text=True)
        return done.stderr or done.stdout

    return run


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("hosts: all-rooms\nhouse: {foldr: x}", 'c:2: house.foldr: unknown key. Did you mean "fol'),
        ("hosts: a\nhouse: {port: x}", 'c:2: house.port: got "x", but expected a whole number'),
        ("hosts: a\nhuose: {}", 'c:2: huose: unknown key. Did you mean "house"?'),
        ("hosts: a\ntransport: room", 'c:2: transport: "room" is not a choice. Did you mean "ro'),
        ("hosts: all-rooms", "c:1: hosts: there is no house at house. Set house.folder."),
        ("hosts: all-rooms\nhouse: {folder: villa/hall}", "c:1: hosts: rooms found no host."),
    ],
)
def test_a_plug_ins_mistakes_are_told_like_any_others(dry, text, words):
    (line,) = dry("--hosts=c", c=text).splitlines()
    assert line.startswith(words)


def test_a_job_gives_the_options_for_finding_hosts(dry):
    assert "==> attic,hall: " in dry("--hosts=all-rooms", "--job=j", j="house: {folder: villa}")


def test_ansibles_connections_are_those_that_transports_declare(dry):
    said = dry("--hosts=i", i="[a]\nhall ansible_connection=room\nx ansible_connection=winrm\n")
    assert said == 'i: x: ansible_connection "winrm" is not supported. Use local or ssh or room.\n'


def test_the_schema_has_a_plug_ins_name_and_options(house):
    schema = json.loads(subprocess.check_output([*warm.command(), "schema"]))
    for keys in (schema["properties"], schema["$defs"]["HostEntry"]["properties"]):
        assert "rooms" in keys["transport"]["enum"]
        assert keys["house"] == {"$ref": "#/$defs/House"}
    assert list(schema["$defs"]["House"]["properties"]) == ["folder", "port"]


def test_plug_ins_are_loaded_only_when_a_name_is_unknown(dry, tmp_path):
    declare(tmp_path / "site", "broken", "no_such_module:Transport")
    usual = "hosts: [a, local]\ntransport: openssh\nssh: {user: u}"
    assert "launch.sh" in dry("--hosts=c.yml", **{"c.yml": usual})
    assert "launch.sh" in dry("--hosts=node1")
    assert "the transport broken (no_such_module:Transport) cannot be" in dry("--hosts=all-rooms")


def test_a_route_that_format_1_stored_opens(bed):
    manifest = json.loads((HERE.parent / "stored/format-1/manifest.json").read_text())
    stored = manifest["hosts"]["node1"]["route"]
    route = Route.from_stored(stored)
    assert output(bed, route) == "in"
    assert route.stored() == stored
    assert {route: 1}[Route.from_stored(route.stored())]
    assert Route.from_stored(stored | {"transport": "local"}).is_local


def test_a_stored_route_whose_transport_is_gone():
    route = Route.from_stored({"address": "hall", "transport": "rooms"})
    assert not route.is_local
    with pytest.raises(LinkError, match="the transport rooms is not installed"):
        Connector([route]).open(route, ["true"], timeout=1)


def test_a_transports_bug_is_not_blamed_on_the_host(monkeypatch):
    monkeypatch.setattr(Local, "open", lambda *_: open("/no/such/file"))  # noqa: SIM115
    route = Route("127.0.0.1", "local")
    with pytest.raises(FileNotFoundError):
        Connector([route]).open(route, ["true"], timeout=1)


def test_the_log_tells_why_a_host_went_to_ssh_and_why_it_failed(bed, caplog, monkeypatch):
    monkeypatch.setattr(debug.log, "handlers", [caplog.handler])
    configure(bed, "Host node1", "SetEnv A=b")
    output(bed, Route("node1"))
    refusal(bed, Route("node2", options={"user": "stranger"}))
    assert "node1: handed to ssh, because of its configuration" in caplog.text
    assert "node1: connected" in caplog.text
    assert "node2: not connected: login refused for user stranger" in caplog.text
    assert {record.name for record in caplog.records} == {"fleetprof"}  # and not paramiko's chatter


def test_no_file_outside_the_folder_names_a_transport():
    transports = registry.built_in()
    names = {one.name for one in transports} | {one.hosts_word for one in transports} - {None}
    public = ("base", "connector", "process", "registry", "stream")
    offences = []
    for file in SOURCE.rglob("*.py"):
        place = file.relative_to(SOURCE).as_posix()
        if place.startswith("transports/"):
            continue
        # There, srun is the MPI launcher of that name.
        allowed = {"srun"} if place.startswith(("plan/", "spec/model.py")) else set()
        # And there, it is one end of a connection.
        allowed |= {"local"} if place.startswith(("agent/context/", "formats/context")) else set()
        for node in ast.walk(ast.parse(file.read_text())):
            if isinstance(node, ast.Constant) and node.value in names - allowed:
                offences.append(f"{place}:{node.lineno}: {node.value}")
            elif isinstance(node, ast.ImportFrom):
                parts = (node.module or "").split(".")
                if parts[1:2] == ["transports"] and parts[2:] and parts[2] not in public:
                    offences.append(f"{place}:{node.lineno}: {node.module}")
    assert offences == []
