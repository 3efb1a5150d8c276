"""Help, and what a mistyped command line is told, under `fleetprof` and under `inv`."""

import json
import os
import re
import shlex
import subprocess
import sys
from pathlib import Path

import pytest
from invoke.parser import Parser
from invoke.program import Program

from fleetprof.cli import namespace
from fleetprof.cli._usage import gave_help
from fleetprof.errors import UsageError

BIN, CHECKOUT = Path(sys.executable).parent, Path(__file__).parents[2]
COMMANDS = dict(namespace().tasks)


@pytest.fixture
def help_of(capsys, monkeypatch):
    def printed(*argv, columns=80):
        monkeypatch.setenv("COLUMNS", str(columns))
        assert gave_help(argv, COMMANDS, "fleetprof")
        return capsys.readouterr().out

    return printed


def examples_in(text):
    return list(map(shlex.split, re.findall(r"(?m)^  fleetprof (.*)", text.replace("\\\n", ""))))


def test_our_commands_come_first(help_of):
    text = help_of("--help")
    assert text == help_of() == help_of("help") == help_of("-h")
    assert text.splitlines()[5].startswith("  run ") and "--pty" not in text
    assert set(COMMANDS) <= set(re.findall(r"(?m)^  ([a-z-]+)  ", text))


def test_a_flag_shows_its_value(help_of):
    text = help_of("run", "--help")
    assert text == help_of("help", "run") == help_of("-h", "run") == help_of("run", "--dry", "-h")
    assert "--sweep NAME=A,B" in text and "--var NAME=VALUE" in text
    assert re.search(r"--detach  +Return", text)
    assert not re.search("Docstring|STRING|other tasks", text)


@pytest.mark.parametrize("name", ["help", *COMMANDS])
def test_help_fits_and_its_examples_parse(help_of, name):
    text = help_of("help", name)
    assert max(map(len, text.splitlines())) <= 80
    for argv in examples_in(text):
        if not gave_help(argv, COMMANDS, "fleetprof"):
            [_, task] = Parser(namespace().to_contexts(), Program().initial_context).parse_argv(
                argv
            )
            assert name in ("help", task.name)
    for flag, parameter in COMMANDS[name].flags.items() if name in COMMANDS else ():
        assert COMMANDS[name].flag_help.get(parameter.name), f"{flag} has no help"


def test_the_examples_of_run_can_be_planned(help_of, tmp_path):
    for name in ("cluster.yml", "gate.yml"):
        (tmp_path / name).write_text(
            "hosts: local\nvars: {threads: 1, size: a, build: a}\n"
            "apps: {a: 'echo {{ threads }} {{ size }} {{ build }}'}"
        )
    examples = examples_in(help_of("help", "run"))
    assert len(examples) > 3
    for _, *flags in examples:
        argv = [BIN / "fleetprof", "run", "--dry", *flags]
        done = subprocess.run(argv, cwd=tmp_path, capture_output=True, text=True)
        assert done.returncode == 0, (flags, done.stderr)


@pytest.mark.parametrize(
    ("typed", "said"),
    [
        ("rnu", "Did you mean `run`?"),
        ("help comapre", "Did you mean `compare`?"),
        ("xyzzy", "`fleetprof help` lists them."),
        ("run --repat 3", "Did you mean --repeat?"),
        ("run --REPEAT=3", "Did you mean --repeat?"),
        ("run -duration 3", "Did you mean --duration?"),
        ("compare --fail_above 5%", "Did you mean --fail-above?"),
        ("compare a b --json", "\n  fleetprof compare --base a --run b --json"),
        ("compare --base a b", "\n  fleetprof compare --base a --run b"),
        ("logs 'my tag'", "\n  fleetprof logs --run 'my tag'"),
        ("run c.yml -- ls", "\n  fleetprof run --hosts c.yml -- ls"),
        ("run --hosts a ls -l", "\n  fleetprof run --hosts a -- ls -l"),
        ("run --sweep a=1 b=2", "\n  fleetprof run --sweep a=1 --sweep b=2"),
        ("import a b", "\n  fleetprof import --file a --file b"),
        ("query --sql select 1 + 1", "Quote a value"),
        ("--hosts a run", "--hosts: goes after the command"),
        ("run --var", "--var: needs a value"),
        ("run --tag --json", "--tag: needs a value"),
        ("run --json=yes", "--json: takes no value"),
        ("run --hosts a --hosts b", "--hosts: is given twice"),
        ("-T 1 run -- sleep 2", "-T: this flag of Invoke's would have no effect"),
        ("run -T1 -- sleep 2", "--duration"),
        ("--dry --pty run", "--pty: this flag"),
        ("run --list", "has no flag --list"),
        ("report -- x", "takes nothing after --"),
    ],
)
def test_a_mistake_is_explained(typed, said):
    with pytest.raises(UsageError, match=re.escape(said)):
        gave_help(shlex.split(typed), COMMANDS, "fleetprof")


@pytest.mark.parametrize(
    "typed",
    [
        "--version",
        "--list --list-format json",
        "--complete -- fleetprof ru",
        "--dry run --hosts a",
        "collect --dry",
        "run --tag help --var a=1 --var=b=2 -- ls --help -T",
        "run --tag report --hosts a report --json",
        "export --to - --format=csv",
        "query --sql '-- note'",
    ],
)
def test_what_invoke_takes_is_left_to_it(typed):
    assert not gave_help(shlex.split(typed), COMMANDS, "fleetprof")


@pytest.mark.parametrize("program", [["fleetprof"], ["inv", "--search-root", CHECKOUT]])
def test_both_programs_help_and_refuse(program, tmp_path):
    def typed(*args):
        argv, env = [BIN / program[0], *program[1:], *args], os.environ | {"COLUMNS": "80"}
        return subprocess.run(argv, cwd=tmp_path, env=env, capture_output=True, text=True)

    done = typed("run", "--help")
    assert (done.returncode, done.stdout.split()[:3]) == (0, ["Usage:", program[0], "run"])
    done = typed("-T", "1", "run", "--json", "--hosts=local", "--", "true")
    assert done.returncode == json.loads(done.stdout)["exit"] == 1
    assert done.stderr.startswith("-T: ") and not (tmp_path / "runs").exists()
