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
from fleetprof.run.record import describe
from fleetprof.store.experiment import read_experiment, read_recipe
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
        self.mask = mask = keep(self.request, self.run).mask
        self.settings = read_experiment(self.run)["settings"]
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
        ("apps: {a: {run: [go, --password, HUSHword]}}", "password"),
        ("apps: {a: {run: [redis-cli, -h, x, -a, HUSHword]}}", "secret"),
        ("sweep: {token: [HUSH1]}\napps: {a: 'go {{ token }}'}", "token"),
    ],
)
def test_a_secret_is_asked_for_and_gives_the_same_run(store, text, name):
    stored = store({"c.yml": f"hosts: node1\n{text}"})
    assert b"HUSH" not in stored.kept
    assert (
        preview(Planner(stored.again({name: "HUSHword" if "HUSHword" in text else "HUSH1"})))
        == stored.plan
    )
    assert stored.asked == [name]


def test_everyday_values_and_code_are_not_asked_for(store):
    code = (
        "rows.sort(key=len)\nconnect(password=args.password, token=token2fa())\nkey = 'user1234'\n"
    )
    code += "cache_key = md5sum\nsecret = base64.b64decode\ntoken = 'NUMBER'\n"
    settings = "password_encryption = scram-sha-256\npassword = $PW\nuse_password: false\n"
    cluster = """
        hosts: node1
        vars: {mode: readwhilewriting, unused_password: HUSH1}
        apps:
          a:
            files: [c.py, db.conf, .env]
            run: python3 c.py
            env: {MODE: "{{ mode }}", C: -O2 -g, ISA: avx512, Z: Zstd, SO: libjemalloc.so.2}
            metrics: {n: 'tokens=(\\d+)'}
    """
    stored = store({"c.yml": cluster, "c.py": code, "db.conf": settings, ".env": "THREADS=4"})
    assert b"HUSH" not in stored.kept
    assert preview(Planner(request := stored.again())) == stored.plan
    assert Path(request.shipped["a"][0][0]).read_text() == code


@pytest.mark.parametrize(
    ("name", "text", "secret"),
    [
        ("db.conf", "password = SECRET", "sunshine"),
        ("db.conf", "api_password=SECRET", "P@ss$w0rd%1"),
        ("db.json", '{"password": "SECRET"}', "Tr0ub4dor(3)"),
        ("db.yml", "db:\n  api_key: SECRET\n", "k8Jx2mQp"),
        ("go.sh", "PGPASSWORD=SECRET psql", "sunshine"),
        ("go.sh", "mysql -pSECRET db", "correct-horse-battery"),
        ("go.py", 'connect(password="SECRET")', "sunshine"),
        (".env", "N=4\nSTRIPE=SECRET", "sk_live_4eC39Hq"),
    ],
)
def test_a_secret_in_a_shipped_file_is_asked_for_and_masked_in_output(store, name, text, secret):
    text = text.replace("SECRET", secret)
    stored = store({"c.yml": f"hosts: node1\napps: {{a: {{run: go, files: {name}}}}}", name: text})
    assert secret.encode() not in stored.kept
    assert secret == "sunshine" or stored.mask.text(f"got {secret}") == "got ***"
    ((asked, place),) = read_recipe(stored.run)["secrets"].items()
    assert place.startswith(f"{name}:")
    assert Path(stored.again({asked: secret}).shipped["a"][0][0]).read_text() == text


def test_what_is_said_to_be_no_secret_is_kept(store):
    apps = "apps: {a: {run: go python3, env: {LANGUAGE: python3}, files: token.txt}}"
    stored = store(
        {"c.yml": f"hosts: a\nnot_secret: [LANGUAGE, token.txt]\n{apps}", "token.txt": "1"}
    )
    assert preview(Planner(stored.again())) == stored.plan


def test_the_same_secret_again_is_no_other_setting(store, tmp_path):
    apps = "apps: {a: {run: go --password 'a&b3', env: {DB_PASSWORD: a&b3}}}"
    stored = store({"c.yml": f"hosts: a\n{apps}"})
    (again := tmp_path / "again").mkdir()
    keep(stored.again({"DB_PASSWORD": "a&b3"}), again)
    assert read_experiment(again)["settings"] == stored.settings


def test_other_items_and_each_variants_files_can_be_told(store, tmp_path):
    apps = "apps: {a: {run: go, files: '{{ b }}/s', pool: {items: [1, 2]}}}"
    stored = store({"c.yml": f"hosts: a\n{apps}", "x/s": "1", "y/s": "2"}, sweep=["b=x,y"])
    assert [one["name"] for one in read_experiment(stored.run)["files"][1:]] == ["a/x/s", "a/y/s"]
    Path("c.yml").write_text(f"hosts: a\n{apps.replace('2]', '3]')}")
    (other := tmp_path / "other").mkdir()
    keep(make_request("c.yml", sweep=["b=y,x"]), other)
    assert read_recipe(other)["fingerprints"] != read_recipe(stored.run)["fingerprints"]


def test_hosts_that_were_left_out_stay_so_among_others(store):
    stored = store({"c.yml": "hosts: n[1-2]\napps: {a: {hosts: n1, run: go}, b: go}"}, limit="n2")
    apps = stored.again(hosts="n3").cluster.apps
    assert {name: app.hosts for name, app in apps.items()} == {"b": ("n3",)}


def test_a_former_host_in_a_file_gets_no_load(store):
    stored = store({"c.yml": "hosts: old1\napps: {a: {run: go, files: s.sh}}", "s.sh": "wrk old1"})
    with pytest.raises(UsageError, match=r"a/s\.sh spells out old1"):
        stored.again(hosts="new1")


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
    with pytest.raises(UsageError, match="spells out old1"):
        stored.again(hosts="new[1-2]")
