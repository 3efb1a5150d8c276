"""Host lists, Ansible inventories and Slurm allocations."""

import json
from pathlib import Path

import pytest

from fleetprof.spec.host import Route


def outline(cluster):
    return [(h.name, *map(h.route.options.get, ("user", "port")), h.slots) for h in cluster.hosts]


@pytest.mark.parametrize(
    ("text", "hosts"),
    [
        ("# rack\n\na, b # spare\r\nc\n", [(n, None, None, None) for n in "abc"]),
        ("me@a\n", [("a", "me", None, None)]),
        ("a slots=2 max_slots=4\nb 3\n", [("a", None, None, 2), ("b", None, None, 3)]),
        ("a\na\nb\na\n", [("a", None, None, 3), ("b", None, None, None)]),
        ("a:2\nb:1024\n", [("a", None, None, 2), ("b", None, None, 1024)]),
        ("a:1025\nb:22\n", [("a", None, 1025, None), ("b", None, 22, None)]),
        ("a:22\nb:8\n", [("a", None, None, 22), ("b", None, None, 8)]),
        ("me@a:222\nb port=222\n", [("a", "me", 222, None), ("b", None, 222, None)]),
        ("a:222 slots=2\n", [("a", None, 222, 2)]),
        ("[::1]:222\n", [("__1", None, 222, None)]),
        ("n[2,1]\n".encode("utf-16"), [("n2", None, None, None), ("n1", None, None, None)]),
    ],
)
def test_host_lists(load, text, hosts):
    assert outline(load(text, "hostfile")) == hosts


def test_each_wrong_line_of_a_list_is_told(problems):
    told = problems("a\nb slot=2\nc slots=x\n127.0.0.9 d\n", "hostfile")
    assert [line.split(": ")[0] for line in told] == ["hostfile:2", "hostfile:3", "hostfile:4"]
    assert 'Did you mean "slots"?' in told[0]


def test_local(load):
    assert load(None, "local").hosts[0].route == Route("127.0.0.1", "local")
    for hosts in ("local", "[local, a]"):
        assert load(f"hosts: {hosts}\ntransport: openssh").hosts[0].route.is_local


def test_a_slurm_allocation(load, problems, monkeypatch):
    monkeypatch.setenv("SLURM_JOB_NODELIST", "c[08-09],gpu1")
    monkeypatch.setenv("SLURM_TASKS_PER_NODE", "2(x2),1")
    hosts = load(None, "slurm").hosts
    assert [(h.name, h.slots) for h in hosts] == [("c08", 2), ("c09", 2), ("gpu1", 1)]
    assert {h.route.transport for h in hosts} == {"srun"}
    assert load("hosts: slurm\ntransport: openssh").hosts[0].route.transport == "openssh"
    assert outline(load(None, "slurm,")) == [("slurm", None, None, None)]
    monkeypatch.setenv("SLURM_JOB_NODELIST", "")
    monkeypatch.setenv("SLURM_NODELIST", "")
    assert "not inside a Slurm allocation" in problems(None, "slurm")[0]


INI = """\
here ansible_connection=local
[web]
w[01:02]
[db]
d ansible_host=127.0.0.9 ansible_port=2200 ansible_password=hunter2 threads=8
[db:vars]
ansible_user=bench
ansible_ssh_private_key_file=/keys/{{ inventory_hostname }}
ansible_ssh_common_args='-o ProxyCommand="ssh -W %h:%p gate"'
ansible_python_interpreter=/opt/python
[site:children]
web
db
"""


def test_an_ini_inventory_saved_on_windows(load):
    Path("group_vars").mkdir()
    Path("group_vars/web.yml").write_text("threads: 2")
    cluster = load(INI.replace("\n", "\r\n").encode("utf-16"), "inventory")
    here, w01, _, d = cluster.hosts
    assert cluster.groups["site"] == ["w01", "w02", "d"]
    assert here.route.transport == "local"
    proxy = ["-o", "ProxyCommand=ssh -W %h:%p gate"]
    options = {"port": 2200, "user": "bench", "key": "/keys/d", "ssh_args": proxy}
    assert d.route == Route("127.0.0.9", options=options)
    assert (w01.vars["threads"], d.vars["threads"], d.tools) == (2, 8, {"python": "/opt/python"})
    assert "hunter2" not in repr(d)


def test_a_yaml_inventory(load):
    text = "site:\n  vars: {ansible_user: u}\n  children:\n    web:\n      hosts: {b: , a: }\n"
    assert outline(load(text, "site.yml", limit="web")) == [(n, "u", None, None) for n in "ba"]


def test_a_dynamic_inventory(load):
    listing = {"web": ["a"], "_meta": {"hostvars": {"a": {"ansible_port": 2200}}}}
    Path("cloud").write_text(f"#!/bin/sh\necho '{json.dumps(listing)}'\n")
    Path("cloud").chmod(0o755)
    assert outline(load(None, "cloud")) == [("a", None, 2200, None)]


@pytest.mark.parametrize(
    ("text", "words"),
    [
        (
            "[web]\na\n[web:kids]\n",
            "i.ini:3: Ansible cannot read this inventory: Section [web:kids]",
        ),
        ("[web]\na threads\n", "i.ini:2: Ansible cannot read this inventory: Expected key=value"),
        ("[web]\n# a\n", "has no hosts"),
        ("[web]\na ansible_connection=winrm\n", '"winrm" is not supported'),
        ("[web]\na[1:99999999]\n", "i.ini:2: more than 65,536 hosts"),
    ],
)
def test_wrong_inventories(problems, text, words):
    assert words in problems(text, "i.ini")[0]
