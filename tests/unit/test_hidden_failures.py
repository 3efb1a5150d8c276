"""A failure in a pipeline or on an earlier line is the command's. Real shells are the judges."""

import os
import signal
import subprocess

import pytest

from fleetprof.plan.overrides import Templates
from fleetprof.plan.templates import Renderer

NINE = "sh -c 'exit 9'"


@pytest.fixture(scope="module")
def renderer():
    return Renderer(Templates())


@pytest.fixture
def run(renderer, tmp_path):
    def run(command, shell="bash", role="launch"):
        script = tmp_path / f"{role}.sh"
        script.write_text(renderer.command(command, {}, role, shell == "bash"))
        with (tmp_path / "stderr").open("a") as errors:
            done = subprocess.run([shell, script], stdout=subprocess.PIPE, stderr=errors, text=True)
        assert {path.name for path in tmp_path.iterdir()} == {script.name, "stderr"}
        return done.returncode, done.stdout

    return run


@pytest.mark.parametrize("shell", ["bash", "dash"])
@pytest.mark.parametrize(
    ("command", "code", "printed"),
    [
        (f"{NINE} | cat", 9, ""),
        (f"{NINE} | yes | head -1", 9, "y\n"),
        (f"{NINE} | sh -c 'exit 3'", 3, ""),
        (f"{NINE} | cat && echo on", 9, ""),
        (f"{NINE} | cat || echo caught", 0, "caught\n"),
        (f"x=$({NINE} | cat)", 9, ""),
        (f"f() {{ {NINE} | cat; }}; f", 9, ""),
        (f"for i in 1; do {NINE}; done | cat # a | b", 9, ""),
        (f"{NINE} <<EOF | cat\na | b\nEOF\n", 9, ""),
        (f"{NINE} |\n  cat\necho on", 9, ""),
        (f"{NINE}\necho on", 9, ""),
        (f"for i in 1 2; do\n  {NINE}\n  echo on\ndone", 9, ""),
        ("yes | head -1", 0, "y\n"),
        ("yes | head -1 && echo on", 0, "y\non\n"),
        ("x=$(yes | head -1)\necho $x\nyes | cat | head -1", 0, "y\ny\n"),
        ("if yes | grep -q y; then echo found; fi", 0, "found\n"),
        (f"! {NINE} | grep -q y", 0, ""),
        ("case a in a | b) echo 'a | b';; esac", 0, "a | b\n"),
        (f"{NINE} || true\necho on", 0, "on\n"),
        (f"set +e\n{NINE}\necho on", 0, "on\n"),
        (f"{NINE}\necho $?", 0, "9\n"),
        (f"{NINE}; echo on\n", 0, "on\n"),
        ("echo a | grep b | wc -l", 0, "0\n"),
        ("yes | grep y | head -1", 0, "y\n"),
        ("grep a nowhere | cat", 2, ""),
        (f"{NINE} | grep b | cat", 9, ""),
        ("echo a | grep b", 1, ""),
        ("sleep 60 &\nkill $!\nwait $!\necho on", 0, "on\n"),
        (f"{NINE} &\nwait $!\necho on", 9, ""),
        ("read -r x </dev/null\necho on", 0, "on\n"),
    ],
)
def test_the_status(run, need, shell, command, code, printed):
    need(shell)
    assert run(command, shell) == (code, printed)


@pytest.mark.parametrize(
    ("shell", "role"), [("bash", "launch"), ("dash", "launch"), ("bash", "teardown")]
)
def test_only_the_last_word_of_what_is_sourced_counts(run, need, tmp_path_factory, shell, role):
    need(shell)
    env = tmp_path_factory.mktemp("site") / "env.sh"
    env.write_text('x=$(command -v absent)\nmodule() { false; [ "$2" = gcc ]; }\n')
    assert run(f". {env}\nmodule load gcc\necho on", shell, role) == (0, "on\n")
    assert run(f". {env}\nmodule load absent\ntrue", shell, role)[0] == 1
    assert run(f". {env}\n{NINE}\ntrue", shell, role)[0] == 9
    env.write_text(f"set -e\n{NINE}\ntrue\n")
    assert run(f". {env}\ntrue", shell, role)[0] == 9


def test_a_sum_of_zero_is_no_failure_and_is_still_false(run):
    counting = "i=0\n((i++))\nlet j=0\nbig() {\n((i > 5))\n}\nbig || echo $i"
    assert run(counting) == (0, "1\n")


@pytest.mark.parametrize("shell", ["bash", "dash"])
def test_filters_pass_on_what_an_app_says_as_it_is_stopped(renderer, need, tmp_path, shell):
    need(shell)
    app = """sh -c 'trap "echo total; exit" TERM; echo up; while :; do sleep 0.01; done'"""
    command = f"{app} | tee log | grep --line-buffered . | cat"
    (script := tmp_path / "s").write_text(renderer.command(command, {}, "launch", shell == "bash"))
    how = {"cwd": tmp_path, "stdout": subprocess.PIPE, "start_new_session": True}
    with subprocess.Popen([shell, script], **how) as running:
        assert running.stdout.readline() == b"up\n"
        os.killpg(running.pid, signal.SIGTERM)
        assert running.stdout.read() == b"total\n"


def test_a_probe_is_judged_by_its_grep(run):
    assert run("sh -c 'echo up; exit 23' | grep -q up", role="ready") == (0, "")


def test_a_pipeline_in_the_background_keeps_its_process_id(run):
    code, printed = run("true | sh -c 'echo $$' & wait; echo $!")
    assert (code, len(set(printed.split()))) == (0, 1)


def test_a_command_that_reads_its_own_pipelines_is_left_to_it(run):
    assert run(f"{NINE} | cat\necho ${{PIPESTATUS[0]}}") == (0, "9\n")


def test_a_teardown_runs_every_line_and_still_fails(run):
    assert run(f"{NINE} | cat\necho on", role="teardown") == (9, "on\n")


def test_so_does_a_command_with_a_trap(run):
    assert run(f"trap 'false; echo end' EXIT\n{NINE}\necho on") == (9, "on\nend\n")


def test_a_line_that_fails_without_a_word_is_named(run, tmp_path):
    assert run("echo a\ngrep -q x /dev/null\necho b") == (1, "a\n")
    line = (tmp_path / "launch.sh").read_text().splitlines().index("grep -q x /dev/null") + 1
    assert (tmp_path / "stderr").read_text().count(f"line {line} of launch.sh failed") == 1


def test_a_programs_own_words_stay_last(run, tmp_path):
    assert run("sh -c 'echo no input >&2; exit 2' | cat") == (2, "")
    assert (tmp_path / "stderr").read_text() == "no input\n"
