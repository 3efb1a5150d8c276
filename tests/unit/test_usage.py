"""Wrong flags and templates start nothing, and `--dry` shows what would run."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

from tests import warm

FLEETPROF = Path(sys.executable).with_name("fleetprof")
CHECKOUT = Path(__file__).parents[2]


@pytest.fixture
def fleetprof(tmp_path):
    def run(*args):
        done = subprocess.run(
            [*warm.command(), *args], cwd=tmp_path, capture_output=True, text=True
        )
        assert "Traceback" not in done.stderr
        assert not (tmp_path / "runs").exists()
        return done

    return run


@pytest.mark.parametrize("unbuffered", ["", "1"])
@pytest.mark.parametrize("args", [["--help"], ["--list"], ["run", "--help"]])
def test_help_is_quiet_when_its_reader_has_left(args, unbuffered):
    reader, writer = os.pipe()
    os.close(reader)
    env = os.environ | {"PYTHONUNBUFFERED": unbuffered}
    with open(writer) as pipe:
        done = subprocess.run([FLEETPROF, *args], stdout=pipe, stderr=subprocess.PIPE, env=env)
    assert (done.returncode, done.stderr) == (0, b"")


def test_every_wrong_flag_is_told_at_once(fleetprof):
    done = fleetprof("run", "--hosts=local", "--duration=soon", "--repeat=0", "--collect=prf-stat")
    assert done.returncode == 1
    assert [line.partition(":")[0] for line in done.stderr.splitlines()] == [
        "--collect",
        "--duration",
        "--repeat",
    ]


def test_undefined_values_are_told_with_their_lines(fleetprof, tmp_path):
    (tmp_path / "c.yml").write_text(
        "hosts: local\nvars: {threads: 1}\napps:\n  a:\n"
        "    run: x {{ thread }}\n    env:\n      A: '{{ b }}'\n"
    )
    done = fleetprof("run", "--hosts=c.yml")
    assert done.returncode == 1
    assert done.stderr.splitlines() == [
        "c.yml:5: apps.a.run: 'thread' is undefined. Did you mean \"threads\"?",
        "c.yml:7: apps.a.env.A: 'b' is undefined. Set it under vars, or with --var.",
    ]


def test_dry_shows_the_users_own_template(fleetprof, tmp_path):
    (tmp_path / "c.yml").write_text("hosts: node[1-3]\napps: {a: 'echo {{ v }}'}")
    (template := tmp_path / "templates/launch/app.sh.j2").parent.mkdir(parents=True)
    template.write_text("module load x\n{{ command }}\n")
    assert "lacks {{ gate }}" in fleetprof("run", "--hosts=c.yml", "--var=v=1", "--dry").stderr
    template.write_text("module load x\n{{ gate }}\n{{ command }}\n")
    shown = fleetprof("run", "--hosts=c.yml", "--var=v=a b", "--dry").stdout
    assert "==> node[1-3]: a/launch.sh\nmodule load x\n" in shown
    assert "echo 'a b'" in shown
    assert "perf stat" in shown


@pytest.mark.parametrize("task", ["report", "status", "logs", "begin", "end"])
def test_with_no_run(fleetprof, task):
    done = fleetprof(task)
    assert (done.returncode, done.stderr) == (
        1,
        "there is no run in runs. Make one with `run`, or change --out.\n",
    )


def test_collect_with_no_run_points_to_the_hosts(fleetprof):
    done = fleetprof("collect")
    assert done.returncode == 1
    assert "there is no run in runs. Change --out, or give --hosts" in done.stderr


def test_dry_is_never_ignored(fleetprof):
    assert "has no dry run" in fleetprof("collect", "--dry").stderr
    assert "launch.sh" in fleetprof("--dry", "run", "--hosts=local", "--", "true").stdout


def test_files_that_cannot_be_shipped(fleetprof, tmp_path):
    (tmp_path / "data").mkdir()
    (tmp_path / "data/self").symlink_to(".")
    (tmp_path / "c.yml").write_text("hosts: local\napps: {a: {run: ls, files: [data]}}")
    assert fleetprof("run", "--hosts=c.yml").stderr.startswith("c.yml:2: apps.a.files: ")


def test_inv_finds_the_checkouts_cluster_file_only_in_the_checkout(tmp_path):
    inv = [FLEETPROF.with_name("inv"), "--search-root", CHECKOUT]
    argv = [*inv, "run", "--hosts", "cluster.yml", "--dry"]
    assert "solver/launch.sh" in subprocess.check_output(argv, cwd=CHECKOUT, text=True)
    done = subprocess.run(argv, cwd=tmp_path, capture_output=True, text=True)
    assert (done.returncode, done.stdout) == (1, "")
    assert done.stderr == (
        '--hosts: there is no file "cluster.yml", here or under hosts/. Check the path, '
        "or start one with the init task. For the demo, give --hosts demo.\n"
    )


def test_the_demo_yields_to_a_file_or_host_of_that_name(fleetprof, tmp_path):
    def shown(hosts):
        return fleetprof("run", "--hosts", hosts, "--dry", "--", "true").stdout

    (tmp_path / "demo").mkdir()
    assert "==> node[1-3]: " in shown("demo")
    assert "==> demo: " in shown("demo,")
    (tmp_path / "demo").rmdir()
    (tmp_path / "demo").write_text("mine")
    assert "==> mine: " in shown("demo")


def test_init_copies_the_demo_and_replaces_none_of_its_files(fleetprof, tmp_path):
    assert fleetprof("init", "--hosts", "demo", "--to", "try.yml").returncode == 0
    assert "solver/launch.sh" in fleetprof("run", "--hosts", "try.yml", "--dry").stdout
    assert "solver.c: exists already" in fleetprof("init", "--hosts", "demo").stderr
    assert not (tmp_path / "cluster.yml").exists()


@pytest.mark.parametrize("key", ["apps: {a: {run: ls, files: [x]}}", "ssh: {key: x}"])
def test_a_mistake_in_a_folder_whose_name_is_not_utf_8(fleetprof, tmp_path, key):
    (tmp_path / "caf\udce9").mkdir()
    (tmp_path / "caf\udce9/c.yml").write_text(f"hosts: a\n{key}")
    done = fleetprof("run", "--hosts=caf\udce9/c.yml")
    assert done.returncode == 1
    assert "caf\\udce9/x does not exist." in done.stderr


def test_a_letter_that_the_terminal_lacks_is_spelt_out(fleetprof, monkeypatch):
    monkeypatch.setenv("PYTHONIOENCODING", "ascii")
    done = fleetprof("run", "--hosts", "local", "--dry", "--", "echo", "naïve")
    assert (done.returncode, "na\\xefve" in done.stdout) == (0, True)


@pytest.mark.parametrize(
    ("app", "value", "words"),
    [
        ("run: x, ready: {port: '{{ v }}'}", "²", 'ready: "²" is not a port'),
        ("run: x, ready: {port: '{{ v }}'}", "65536", 'ready: "65536" is not a port'),
        ("run: x, ready: {log: '{{ v }}'}", "(", "ready: bad regular expression"),
        ("run: x, ready: {log: '{{ v }}'}", "a{99999999999}", "ready: bad regular expression"),
        ("attach: {pid: '{{ v }}'}", "²", 'attach: "²" is not a process id'),
    ],
)
def test_a_value_is_checked_once_it_is_rendered(fleetprof, tmp_path, app, value, words):
    (tmp_path / "c.yml").write_text(f"hosts: local\napps: {{a: {{{app}}}}}")
    done = fleetprof("run", "--hosts=c.yml", f"--var=v={value}", "--dry")
    assert done.returncode == 1
    assert f"c.yml:2: apps.a.{words}" in done.stderr
