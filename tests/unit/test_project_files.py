"""Where a project's files are found, and which overrides and variables are refused."""

import os
import textwrap
from pathlib import Path

import pytest

from fleetprof.errors import UsageError
from fleetprof.plan.preview import preview
from fleetprof.plan.request import make_request
from fleetprof.plan.units import Planner
from fleetprof.project import project_of, runs_folder

PLAIN = "hosts: node1\napps: {a: 'true'}"
BARE = "export MINE=1\n{{ gate }}\n{{ command }}\n"


@pytest.fixture(autouse=True)
def project(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write("tasks.py", "import fleetprof")


def write(name, text, encoding="utf-8"):
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    Path(name).write_text(textwrap.dedent(text), encoding)


def scripts(cluster=None, **flags):
    if cluster:
        write("hosts/cluster.yml", cluster)
    units = preview(Planner(make_request("cluster.yml", **flags)))
    return "".join(text for _, unit in units for text in unit["scripts"].values())


def refusal(cluster, **flags):
    with pytest.raises(UsageError) as caught:
        scripts(cluster, **flags)
    return str(caught.value)


def test_the_nearest_template_wins_from_any_folder(monkeypatch):
    write("templates/launch/app.sh.j2", BARE)
    assert "MINE=1" in scripts(PLAIN)
    write("hosts/templates/launch/app.sh.j2", BARE.replace("1", "2"))
    write("deep/er/note", "")
    monkeypatch.chdir("deep/er")
    assert "MINE=2" in scripts()
    with pytest.raises(UsageError, match="there is no file"):
        make_request("./cluster.yml")


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_template_as_an_editor_on_windows_saves_it(encoding):
    write("templates/launch/app.sh.j2", f"#!/bin/bash\n{BARE}".replace("\n", "\r\n"), encoding)
    assert "#!/bin/bash\nexport MINE=1\n" in scripts(PLAIN)


def test_runs_are_the_projects_unless_the_folder_has_its_own(tmp_path, monkeypatch):
    write("sub/runs/of-another-tool/log", "")
    monkeypatch.chdir("sub")
    assert (runs_folder(None), runs_folder("runs")) == (Path("../runs"), Path("runs"))
    write("runs/earlier/manifest.json", "{}")
    assert runs_folder(None) == Path("runs")


def test_tasks_that_are_a_strangers_or_not_ours_make_no_project(tmp_path, need):
    need("root")
    write("sub/tasks.py", "import invoke")
    assert project_of(Path("sub")) == tmp_path
    os.chown("tasks.py", 4242, 4242)
    assert project_of(Path("sub")) is None


@pytest.mark.parametrize(
    ("name", "meant"),
    [
        ("launch/app.sh", "launch/app.sh.j2"),
        ("launch/ap.sh.j2", "launch/app.sh.j2"),
        ("Launch/app.sh.j2", "launch/app.sh.j2"),
        ("launch/sub/app.sh.j2", "launch/app.sh.j2"),
        ("collector/perf_record.sh.j2", "collectors/perf-record.sh.j2"),
        ("app.sh.j2", "launch/app.sh.j2"),
        ("collector/pcp.sh.j2", "collectors/pcp.sh.j2"),
        ("collectors/perf_record.sh.j2", "collectors/perf-record.sh.j2"),
    ],
)
def test_an_override_that_matches_nothing_is_refused(name, meant):
    write(f"templates/{name}", BARE)
    assert f"{name}: overrides no template. Name it templates/{meant}," in refusal(PLAIN)


def test_other_files_may_stand_among_the_templates():
    for name in ("nginx.conf.j2", "launch/README", "launch/app.sh.j2~", "launch/site.sh"):
        write(f"templates/{name}", "echo site")
    write("templates/collectors/mine.sh.j2", "vmstat")
    write("hosts/other.yml", "collectors: {mine: {template: ../templates/collectors/mine.sh.j2}}")
    write("templates/launch/step.sh.j2", '{% include "launch/site.sh" %}\n{{ command }}')
    assert "echo site" in scripts("hosts: node1\napps: {a: {run: 'true', setup: make}}")


@pytest.mark.parametrize(
    "setting",
    ["cpus: 1", "sched: idle", "nice: 0", "ulimit: {core: 0}", "numa: {cpu: 0}", "strace: true"],
)
def test_an_override_that_drops_a_setting_is_refused(setting):
    cluster = f"hosts: node1\napps:\n  a: {{run: 'true', {setting}}}"
    write("templates/launch/app.sh.j2", "{## {{ cpus }} ##}" + BARE)
    told = refusal(cluster)
    assert told.startswith("hosts/cluster.yml:3: apps.a: ")
    assert f"app.sh.j2 drops {setting.partition(':')[0]}. Begin it with" in told
    write("templates/launch/app.sh.j2", '{% include "launch/settings.sh.j2" %}' + BARE)
    assert "MINE" in scripts(cluster)


@pytest.mark.parametrize(
    ("name", "app", "dropped"),
    [
        ("launch/app", "", "run"),
        ("launch/step", "teardown: make", "teardown"),
        ("launch/mpirun", "mpi: {args: -v}", "mpi.args and the program of the ranks"),
        (
            "collectors/perf-record",
            "collect: [perf-record: {frequency: 9}]",
            "perf-record's frequency",
        ),
        ("collectors/perf-stat", "collect: [tsc: {interval: 2}]", "tsc's interval"),
    ],
)
def test_so_is_one_of_any_other_script(name, app, dropped):
    write(f"templates/{name}.sh.j2", "{{ gate | default('') }}")
    cluster = f"hosts: node1\napps: {{a: {{run: 'true', {app}}}}}"
    assert f"{name}.sh.j2 drops {dropped}. Use" in refusal(cluster)
    write(f"templates/{name}.sh.j2", f'export MINE=1\n{{% include "shipped/{name}.sh.j2" %}}')
    assert "MINE" in scripts(cluster)


@pytest.mark.parametrize(
    ("more", "flags", "told"),
    [
        ("", {"sweep": ["laod=1,2"]}, '--sweep: nothing uses laod. Did you mean "load"?'),
        ("", {"variables": ["idle=1"]}, "--var: nothing uses idle."),
        ("", {"variables": ["name=1"]}, "--var: nothing uses name."),
        ("", {"variables": ["load=1"], "sweep": ["load=1,2"]}, "--var: load is swept too."),
        ("sweep: {lod: [1, 2]}", {}, "hosts/cluster.yml:4: sweep.lod: nothing uses lod."),
        ("", {"variables": ["load=1"], "command": ["true"]}, "--var: nothing uses load. Only"),
    ],
)
def test_a_variable_that_nothing_uses_is_refused(more, flags, told):
    cluster = "hosts: node1\nvars: {load: 5, idle: 0}\napps: {a: 'go {{ load }} {{ host.name }}'}\n"
    assert refusal(cluster + more, **flags).startswith(told)


@pytest.mark.parametrize(
    "use",
    [
        "run: 'go {{ vars.x }}'",
        "run: 'go {{ vars | tojson }}'",
        "run: go, render: {conf: conf.j2}",
        "run: go, hosts: 'node{{ x }}'",
        "run: go, setup: make",
    ],
)
def test_every_way_to_use_a_variable_counts(use):
    write("hosts/conf.j2", "{% if x %}{% endif %}")
    if "setup" in use:
        write("templates/launch/step.sh.j2", "X={{ x }}\n{{ command }}")
    assert "go" in scripts(f"hosts: node1\napps: {{a: {{{use}}}}}", variables=["x=1"])


@pytest.mark.parametrize("name", ["nice", "cpus", "command", "turn", "printed"])
def test_a_name_that_stands_for_something_else_is_no_use(name):
    write("templates/launch/app.sh.j2", '{% include "launch/settings.sh.j2" %}{{ cpus }}' + BARE)
    app = "run: '{% for turn in [1] %}go {{ turn }}{% endfor %}', metrics: {m: '{{ printed }}(1)'}"
    told = refusal(f"hosts: node1\napps: {{a: {{{app}}}}}", sweep=[f"{name}=0,1"])
    assert told.startswith(f"--sweep: nothing uses {name}.")


def test_a_whole_project_is_shipped_without_its_runs():
    write("runs/earlier/manifest.json", "{}")
    write("c.yml", "hosts: node1\napps: {a: {run: go, files: '*'}}")
    names = [name for _, name, _ in make_request("c.yml").shipped["a"]]
    assert names == ["a/c.yml", "a/tasks.py"]


@pytest.mark.parametrize(("files", "count"), [("'*'", 0), (".", 0), ("results/earlier", 3)])
def test_a_run_in_another_folder_is_shipped_only_by_its_name(files, count):
    for name in ("manifest.json", "controller.jsonl", "hosts/node1/a/launch.sh"):
        write(f"results/earlier/{name}", "{}")
    write("c.yml", f"hosts: node1\napps: {{a: {{run: go, files: {files}}}}}")
    assert sum("/earlier/" in name for _, name, _ in make_request("c.yml").shipped["a"]) == count
