"""An inventory gives what Ansible gives. Ansible's `ssh` is a script here, so nothing connects."""

import json
import os
import random
import re
import subprocess
import sys
from pathlib import Path

import pytest

from fleetprof.errors import UsageError
from fleetprof.plan.hosts import assumed
from fleetprof.plan.request import make_request
from fleetprof.plan.units import Planner
from fleetprof.spec.problems import Mistake
from fleetprof.transports.ssh.config import Destination, arguments

BIN = Path(sys.executable).parent
PLAIN = [
    7,
    1.5,
    True,
    False,
    None,
    "007",
    "1.10",
    "two words",
    "é",
    [1, "b", None],
    {"z": 1, "a": 2},
]
TEMPLATES = [
    "{{ OTHER }}",
    "{{ OTHER }}/x",
    ["{{ OTHER }}", 2],
    "{{ OTHER | string | regex_replace('[0-9]', 'N') }}",
    "{{ inventory_hostname_short }}-{{ group_names | join('+') }}",
    "{{ hostvars[groups.web[0]].OTHER | default('none') }}",
    "{% if OTHER is string %}text{% else %}{{ lookup('env', 'HOME') }}{% endif %}",
    "{{ nowhere | default(ansible_user) }}@{{ ansible_host }}",
]
CONNECTION = {
    "ansible_host": ["{{ inventory_hostname_short }}", "{{ inventory_hostname | upper }}"],
    "ansible_port": [2201, "{{ 2000 + groups.all | length }}"],
    "ansible_user": ["ann", "{{ group_names[0] }}"],
    "ansible_ssh_private_key_file": ["{{ inventory_dir }}/other"],
    "ansible_ssh_common_args": ["-o ProxyJump={{ groups.db[-1] }}"],
}
CONFIG = """\
[defaults]
remote_user = bench
remote_port = 2200
private_key_file = key
[ssh_connection]
ssh_args = -o HostKeyAlias=site
ssh_common_args = -o ProxyJump=gate.invalid
ssh_executable = ./record
"""
NAMES = [f"v{number}" for number in range(10)]
GROUPS = {"web": ["w[08:10].invalid"], "db": ["d[a:c:2].invalid", "w09.invalid"]}


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def write(name, content):
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    Path(name).write_text(content if isinstance(content, str) else json.dumps(content))


def ansible(program, *words):
    env = os.environ | {"LC_ALL": "C.UTF-8"}
    done = subprocess.run(
        [BIN / program, *words], input="", capture_output=True, text=True, env=env
    )
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def planner(inventory, template, **flags):
    write("job.yml", {"apps": {"a": {"run": ["echo", template]}}, "vars": flags.pop("vars", {})})
    return Planner(make_request(inventory, job="job.yml", collect="none", **flags))


def printed(planner, template, host=0, round=0):
    host_plan = assumed(planner.request, planner.cluster.hosts[host])
    context = planner.context(host_plan, planner.request.rounds[round].variables)
    return planner.renderer.text(template, context)


def variables(chance, share):
    found = {}
    for number, name in enumerate(NAMES):
        if chance.random() < share:
            value = chance.choice(TEMPLATES if number > 2 and chance.random() < 0.7 else PLAIN)
            other = chance.choice(NAMES[:number] or [""])
            found[name] = json.loads(json.dumps(value).replace("OTHER", other))
    return found | {k: chance.choice(v) for k, v in CONNECTION.items() if chance.random() < 0.2}


def generate(chance, name):
    write("ansible.cfg", CONFIG)
    write("record", '#!/bin/sh\nprintf "%s\\n" "$@" >$(mktemp ssh-XXXXXX)\n')
    Path("record").chmod(0o755)
    for key in ("key", "other"):
        write(key, "")
    write("group_vars/all.yml", variables(chance, 1))
    write("group_vars/site/main.yml", variables(chance, 0.3))
    write("host_vars/w09.invalid.yml", variables(chance, 0.4))
    own = {host: variables(chance, 0.3) for hosts in GROUPS.values() for host in hosts}
    shared = {group: variables(chance, 0.3) for group in GROUPS}
    if name.endswith(".yml"):
        kids = {g: {"hosts": {h: own[h] for h in GROUPS[g]}, "vars": shared[g]} for g in GROUPS}
        kids["web"]["children"] = {"edge": {"hosts": {"e.invalid": None}}}
        return write(name, {"site": {"children": kids}})
    lines = ["[site:children]", *GROUPS, "[web:children]", "edge", "[edge]", "e.invalid"]
    for group, hosts in GROUPS.items():
        lines.append(f"[{group}]")
        lines += [" ".join([h, *(f'{k}="{v}"' for k, v in own[h].items())]) for h in hosts]
        lines += [f"[{group}:vars]", *(f"{key}={value}" for key, value in shared[group].items())]
    return write(name, "\n".join(lines))


def login(words):
    """What ssh makes of its arguments."""
    said = subprocess.run(["ssh", "-G", "-F/dev/null", *words], capture_output=True, text=True)
    found = dict(re.findall(r"(?m)^(\w+) (.*)", said.stdout))
    keys = ("hostname", "port", "user", "proxyjump", "hostkeyalias")
    return [*(found[key] for key in keys), os.path.abspath(found["identityfile"])]


@pytest.mark.parametrize(("seed", "name"), [(1, "hosts.ini"), (2, "hosts.yml")])
def test_values_and_logins_are_ansibles(seed, name):
    generate(random.Random(seed), name)
    shown = [*NAMES, "groups.site", "groups.db", "groups.all", "inventory_hostname", "group_names"]
    template = "".join(f"<{{{{ {one} }}}}>" for one in shown)
    tasks = [{"debug": {"msg": template}}, {"raw": "for={{ inventory_hostname }}"}]
    write("play.yml", [{"hosts": "all", "gather_facts": False, "tasks": tasks}])
    output = ansible("ansible-playbook", "-i", name, "play.yml")
    answers = re.findall(r'ok: \[(\S+)\] => \{\s+"msg": (".*")', output)
    calls = [path.read_text().splitlines() for path in Path().glob("ssh-*")]

    ours = planner(name, template)
    hosts = ours.cluster.hosts
    assert len(hosts) == 6
    assert {host.name: printed(ours, template, host.index) for host in hosts} == {
        host: json.loads(text) for host, text in answers
    }
    assert {
        host.name: login([*arguments(Destination(**host.route.stored())), host.route.address])
        for host in hosts
    } == {call[-1].removeprefix("for="): login(call[:-1]) for call in calls}


def test_the_jobs_variables_and_a_sweep_reach_the_inventorys_templates():
    write("i.ini", 'a base=/data threads=1 out="{{ base }}/{{ size }}-{{ threads }}"')
    flags = {"variables": ["base={{ x }}"], "sweep": ["threads=2,04"], "vars": {"size": "big"}}
    ours = planner("i.ini", "{{ out }}", **flags)
    assert [printed(ours, "{{ out }}", round=n) for n in (0, 1)] == [
        "{{ x }}/big-2",
        "{{ x }}/big-04",
    ]


def test_only_what_is_used_is_worked_out_and_a_failure_has_its_cause():
    everywhere = {"ansible_host": "{{ ip }}", "unused": "{{ lookup('pipe', 'touch ran') }}"}
    everywhere |= {"half": "{{ only_a }}", "wrong": "{{ 1 | no_such_filter }}"}
    hosts = {"a": {"ip": "a.invalid", "only_a": 5}, "b": {"ip": "b.invalid"}, "c": None}
    write("i.yml", {"all": {"hosts": hosts, "vars": everywhere}})
    ours = planner("i.yml", "{{ half }} {{ wrong }}", limit="a,b")
    assert printed(ours, "{{ half }} {{ host.address }}") == "5 a.invalid"
    with pytest.raises(Mistake, match=r"half in i\.yml is built from a variable that b lacks"):
        printed(ours, "{{ half }}", host=1)
    with pytest.raises(Mistake, match="cannot work out wrong"):
        printed(ours, "{{ wrong }}")
    assert not Path("ran").exists()


def test_vaulted_values_are_opened_and_known_as_secrets(monkeypatch):
    write("password", "sesame")
    write("group_vars/all/hidden.yml", "word: HUSH1\n")
    write("inline", "HUSH2")
    monkeypatch.setenv("ANSIBLE_VAULT_PASSWORD_FILE", "password")
    ansible("ansible-vault", "encrypt", "group_vars/all/hidden.yml", "inline")
    vault = "".join(f"  {line}\n" for line in Path("inline").read_text().splitlines())
    write("host_vars/a.yml", f"url: x/{{{{ other }}}}\nsize: 1\nother: !vault |\n{vault}")
    write("i.ini", "a")
    ours = planner("i.ini", "{{ word }} {{ url }}")
    assert printed(ours, "{{ word }} {{ url }}") == "HUSH1 x/HUSH2"
    assert ours.cluster.hosts[0].secrets == {"word", "url", "other"}

    monkeypatch.delenv("ANSIBLE_VAULT_PASSWORD_FILE")
    with pytest.raises(UsageError, match="Set ANSIBLE_VAULT_PASSWORD_FILE"):
        planner("i.ini", "")
    Path("group_vars/all/hidden.yml").unlink()
    with pytest.raises(Mistake, match="needs a vault's password"):
        printed(planner("i.ini", "{{ url }}"), "{{ url }}")


def test_a_job_overrules_ansible_cfg_but_not_the_inventory(load):
    write(
        "ansible.cfg", "[defaults]\nremote_user=cfg\nhost_key_checking=no\ninterpreter_python=/py"
    )
    write("job.yml", "ssh: {user: job}")
    a, b = load("a\nb ansible_user=own", "i.ini", job="job.yml").hosts
    assert a.route.options == {"user": "job", "host_keys": "accept-new"}
    assert (b.route.options["user"], b.tools) == ("own", {"python": "/py"})


@pytest.mark.parametrize(
    ("name", "text", "words"),
    [
        ("i.yml", "all:\n  hosts:\n    a:\xa0{x: 1}\n", "i.yml:3: holds a no-break"),
        ("i.yml", "all:\n  hosts:\n    a:\n      x:\xa01\n", "i.yml:4: holds a no-break"),
        ("i.ini", "[w]\na\xa0x=1\n", "i.ini:2: holds a no-break"),
        ("i.ini", "[w]\na x=1\xa0ansible_port=2\n", "i.ini:2: holds a no-break"),
        ("i.ini", "[w]\nn[a:z][a:z][a:z][a:z]\n", "i.ini:2: more than 65,536"),
        ("i.ini", "[w]\na[1:40000]\nb[1:40000]\n", "i.ini:3: more than 65,536"),
        ("i.yml", "all: {hosts: {'n[1:99999999]': }}", "i.yml:1: more than 65,536"),
    ],
)
def test_what_is_refused_before_ansible_starts(problems, name, text, words):
    assert words in problems(text, name)[0]
