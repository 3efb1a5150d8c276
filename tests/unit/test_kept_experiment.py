"""What a run keeps gives the same scripts again, and holds no secret. Nothing runs."""

import textwrap
from pathlib import Path

import pytest

from fleetprof.errors import UsageError
from fleetprof.plan.preview import preview
from fleetprof.plan.request import make_request
from fleetprof.plan.units import Planner
from fleetprof.run.experiment.keeping import keep
from fleetprof.run.experiment.repeating import Changes, request_from
from fleetprof.run.record import describe, hide_secrets
from fleetprof.store.manifest import write_json


class Stored:
    def __init__(self, tmp_path, files, hosts="c.yml", **flags):
        self.project, self.run, self.scratch = (tmp_path / name for name in ("p", "run", "tmp"))
        for name, text in files.items():
            (path := self.project / name).parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(textwrap.dedent(text).encode())
        self.run.mkdir()
        self.request = make_request(hosts, **flags)
        self.plan = preview(Planner(self.request))
        keep(self.request, self.run, mask := hide_secrets(self.request))
        write_json(self.run / "manifest.json", describe(self.request, "id", {}, {}, mask))
        self.asked = []

    @property
    def kept(self):
        return b"".join(path.read_bytes() for path in self.run.rglob("*") if path.is_file())

    def again(self, secrets=None, **changes):
        def ask(name, _):
            self.asked.append(name)
            return (secrets or {}).get(name)

        for path in self.project.iterdir():
            path.rename(self.run.with_name(f"gone-{path.name}"))
        return request_from(self.run, self.scratch, Changes(**changes), ask)


@pytest.fixture
def store(tmp_path, monkeypatch):
    (tmp_path / "p").mkdir()
    monkeypatch.chdir(tmp_path / "p")
    return lambda *args, **flags: Stored(tmp_path, *args, **flags)


@pytest.mark.parametrize(
    ("text", "name"),
    [
        ("vars: {é: ünï😀, password: HUSH1}\napps: {a: 'go {{ password }} {{ é }}'}", "password"),
        ("x-p: &p HUSH1\napps: {a: {run: go, env: {DB_TOKEN: *p}}}", "DB_TOKEN"),
        ("x-e: &e {env: {LICENCE: HUSH1}}\napps: {a: {<<: *e, run: go}}", "LICENCE"),
        (
            "apps:\r\n  a:\r\n    run: |\r\n      go\r\n      go --token HUSH1\r\n    nice: 1",
            "token",
        ),
        ("apps:\n  a:\n    run: >\n      go\n      ftp://me:HUSH1@h/\n\n  b: go", "secret"),
        ('apps: {a: {run: go, env: {PASSWORD: "HUSH\\x31"}}}', "PASSWORD"),
        ("apps: {a: {run: 'go {{ item.token }}', pool: {items: [{token: HUSH1}]}}}", "item_token"),
        ("sweep: {token: [HUSH1]}\napps: {a: 'go {{ token }}'}", "token"),
    ],
)
def test_a_secret_is_asked_for_and_gives_the_same_run(store, text, name):
    stored = store({"c.yml": f"hosts: node1\n{text}"})
    assert b"HUSH" not in stored.kept
    assert preview(Planner(stored.again({name: "HUSH1"}))) == stored.plan
    assert stored.asked == [name]


def test_everyday_values_and_code_are_not_asked_for(store):
    code = (
        "rows.sort(key=len)\nconnect(password=args.password, token=token2fa())\nkey = 'user1234'\n"
    )
    cluster = """
        hosts: node1
        vars: {mode: quick, unused_password: HUSH1}
        apps:
          a:
            files: c.py
            run: python3 c.py
            env: {MODE: "{{ mode }}", CFLAGS: -O2 -g, ISA: avx512, CODEC: Zstd, SIZE: 64k}
            metrics: {n: 'tokens=(\\d+)'}
    """
    stored = store({"c.yml": cluster, "c.py": code})
    assert b"HUSH" not in stored.kept
    assert preview(Planner(request := stored.again())) == stored.plan
    assert Path(request.shipped["a"][0][0]).read_text() == code


def test_a_private_key_is_never_kept(store):
    key = "-----BEGIN OPENSSH PRIVATE KEY-----\nHUSH\n"
    stored = store({"c.yml": "hosts: node1\napps: {a: {run: go, files: k}}", "k": key})
    assert b"HUSH" not in stored.kept
    with pytest.raises(UsageError, match="k holds secrets, so it was not kept"):
        stored.again()


def test_absolute_paths_a_job_and_a_host_list_come_from_the_copies(store, tmp_path):
    job = "apps: {a: {run: go, files: ['{{ top }}/*.so'], mpi: {}}}\ncollect: [pcp: {config: m}]"
    files = {"list.txt": "a slots=2\nb slots=3", "j.yml": job, "x.so": "1", "m": "mem.util.used"}
    stored = store(files, "list.txt", job="j.yml", variables=[f"top={tmp_path}/p"], limit="b")
    assert preview(Planner(request := stored.again())) == stored.plan
    assert [(host.name, host.index, host.slots) for host in request.cluster.hosts] == [("b", 1, 3)]


def test_an_inventory_is_not_needed_again(store):
    inventory = (
        "[db]\na ansible_port=2222 ansible_password=HUSH1 n=010 on=false\n[load]\nb n=2 on=1"
    )
    job = "apps: {a: {hosts: db, run: 'go {{ n }} {{ groups.load }} {{ 1 if on else 0 }}'}}"
    stored = store({"i.ini": inventory, "j.yml": job}, "i.ini", job="j.yml")
    assert b"HUSH" not in stored.kept
    assert preview(Planner(request := stored.again())) == stored.plan
    assert [one.route for one in request.cluster.hosts] == [
        one.route for one in stored.request.cluster.hosts
    ]


def test_a_swept_variable_that_is_given_is_held(store):
    stored = store({"c.yml": "hosts: a\napps: {a: 'go {{ n }}'}"}, sweep=["n=1,2"], repeat="2")
    assert [one.id for one in stored.again(variables=["n=2"]).rounds] == ["repeat-1", "repeat-2"]


def test_other_hosts_are_not_this_machine_under_their_names(store):
    stored = store({"c.yml": "hosts: a\ntransport: local\napps: {a: go}"})
    assert not stored.again(hosts="b").cluster.hosts[0].route.is_local


@pytest.mark.parametrize("run", ["go old1:80", "wrk http://old1/", "go {{ server }}"])
def test_a_former_host_gets_no_load(store, run):
    stored = store({"c.yml": f"hosts: old[1-2]\nvars: {{server: old1}}\napps: {{a: '{run}'}}"})
    with pytest.raises(UsageError, match="spell out old1"):
        stored.again(hosts="new[1-2]")
