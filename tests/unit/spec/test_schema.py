"""The schema, the starter file and the manual agree with the loader."""

import json
import re
import subprocess
from pathlib import Path

import pytest
import yaml
from jsonschema import Draft202012Validator

from fleetprof import collectors
from fleetprof.spec.layout import ClusterFile, with_sections
from fleetprof.spec.load import load_cluster
from fleetprof.spec.model import App
from tests import warm

CHECKOUT = Path(__file__).parents[3]
SCHEMA = json.loads((CHECKOUT / "cluster.schema.json").read_text())
MANUAL = "".join((CHECKOUT / "docs" / page).read_text() for page in ("cluster-file.md", "ssh.md"))
EXAMPLES = re.findall(r"```yaml\n(.*?)```", MANUAL, re.DOTALL)
SHORT_FORMS = """\
x-common: {nice: 1}
hosts: [7, {name: b, collector_cpus: 0, sudo: yes}]
sinks: {rabbitmq: "amqp://broker/"}
collectors: {mine: {run: [a, 1]}}
collect: {mine: {optional: true}, system: }
apps:
  a: sleep 1
  b: {run: r, env: {N: 2}, strace: true, metrics: {m: (.)}, collect: none, timeout: 1.5}
"""


def fleetprof(*args, cwd=None):
    argv = [*warm.command(), *args]
    return subprocess.run(argv, cwd=cwd, capture_output=True, text=True)


def complaints(text):
    return [e.message for e in Draft202012Validator(SCHEMA).iter_errors(yaml.safe_load(text))]


def test_the_published_schema_is_current():
    Draft202012Validator.check_schema(SCHEMA)
    remedy = "run: scripts/inv schema > cluster.schema.json"
    assert json.loads(fleetprof("schema").stdout) == SCHEMA, remedy


@pytest.mark.parametrize("text", [SHORT_FORMS, *EXAMPLES], ids=range(1 + len(EXAMPLES)))
def test_examples_load_and_fit_the_schema(text, tmp_path):
    (tmp_path / "loadgen").touch()
    (tmp_path / "c.yml").write_text(text)
    assert load_cluster(str(tmp_path / "c.yml"), collectors=collectors.options()).hosts
    assert not complaints(text)


def test_shipped_files_fit_the_schema():
    files = (CHECKOUT / "hosts").glob("*.yml")
    assert {file.name: said for file in files if (said := complaints(file.read_text()))} == {}


@pytest.mark.parametrize(
    "text",
    [
        "host: a",
        "hosts: [{name: a, prot: 22}]",
        "until: never",
        "apps: {a: {nice: 1}}",
        "apps: {a: {run: r, ready: {port: 1, log: x}}}",
        "apps: {a: {run: r, collect: [perf-record: {frequncy: 9}]}}",
    ],
)
def test_the_schema_finds_mistakes(text):
    assert complaints(text)


def test_the_manual_names_every_key():
    keys = [*with_sections(ClusterFile).model_fields, *App.model_fields, *collectors.options()]
    keys += [key for options in collectors.options().values() for key in options.model_fields]
    assert [key for key in keys if f"`{key}`" not in MANUAL] == []


def test_init_writes_a_file_that_loads_and_never_replaces_one(tmp_path):
    assert fleetprof("init", "--hosts", "n[1-2],big", cwd=tmp_path).returncode == 0
    again = fleetprof("init", cwd=tmp_path)
    assert (again.returncode, again.stderr.split(".")[1]) == (1, "yml: exists already")
    cluster = load_cluster(str(tmp_path / "cluster.yml"), collectors={})
    assert cluster.apps["checksum"].hosts == ("n1", "n2", "big")


def test_init_refuses_a_wrong_range(tmp_path):
    done = fleetprof("init", "--hosts", "n[1-", cwd=tmp_path)
    assert done.returncode == 1
    assert done.stderr.startswith('--hosts: "n[1-" is not a range.')
    assert not list(tmp_path.iterdir())
