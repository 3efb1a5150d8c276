"""A user's own project, with real hosts: the manual's example, and what `init` writes."""

import json
import re
import shutil

from tests.ssh.test_manual import BIN, CHECKOUT, blocks

PAGE = "docs/project.md"


def typed(bed, script, folder):
    done = bed.run(["bash", "-ec", f"PATH={BIN}:$PATH\n{script}"], cwd=folder)
    assert done.returncode == 0, done.stderr
    return done.stdout


def test_the_manuals_project_works_from_a_folder_below_it(bed, tmp_path):
    example = shutil.copytree(CHECKOUT / "examples/project", tmp_path / "project")
    shown = {"yaml": "hosts/cluster.yml", "python": "tasks.py"}
    for language, name in {**shown, "jinja": "templates/launch/app.sh.j2"}.items():
        assert blocks(PAGE, language) == [(example / name).read_text()]
    (below := example / "notes/today").mkdir(parents=True)
    said = typed(bed, blocks(PAGE, "sh")[0], below)
    assert "pack starts on node2 at nice 5" in said
    sizes = re.findall(r"level=[12]: \d\.\d\d s, (\d+) bytes", said)
    assert len(set(sizes)) == 2
    assert not list(below.iterdir())
    used = json.loads((example / "runs/latest/manifest.json").read_text())["templates"]
    assert used["launch/app.sh.j2"] == str(example / "templates/launch/app.sh.j2")
    assert used["launch/settings.sh.j2"] == "shipped"


def test_a_new_project_runs_at_once_and_cleans_up_from_anywhere(bed, tmp_path):
    said = typed(
        bed,
        """
        fleetprof init --project --hosts 'node[1-2]'
        inv measure --repeat 1
        cd templates/launch
        inv run --hosts cluster.yml --detach --collect none -- sleep 600
        cd ../../hosts
        inv kill-stragglers
        inv collect --json >collected.json || test $? = 4
        """,
        tmp_path,
    )
    assert re.search(r"(?m)^checksum \d", said)
    assert json.loads((tmp_path / "hosts/collected.json").read_text())["status"] == "interrupted"
    assert list(tmp_path.rglob("runs")) == [tmp_path / "runs"]


def test_an_own_task_calls_ours_and_a_program_wraps_the_whole_command(project):
    project.write("hosts: node1\napps: {a: 'echo {{ n }} $W; echo $W; exit {{ n }}'}")
    project.write("{{ gate }}\nexec env W=wrapped {{ argv }}\n", "templates/launch/app.sh.j2")
    project.write(
        """
        from invoke import Exit, task
        import fleetprof

        @task
        def mine(c):
            ns["run"](c, hosts="cluster.yml", var="n=0", collect="none", repeat=1, tag=7)
            try:
                ns["run"](c, hosts="cluster.yml", var=["n=9"], collect="none")
            except Exit as error:
                print("exit", error.code, fleetprof.load("7").summary["status"])

        ns = fleetprof.namespace()
        ns.add_task(mine)
        """,
        "tasks.py",
    )
    assert "exit 3 ok" in typed(project.bed, "inv mine", project.folder)
    assert project.text("node1", "a/stdout") == "9 wrapped\nwrapped\n"
