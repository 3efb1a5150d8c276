import json
from xml.etree import ElementTree

import pytest
from invoke.program import Program
from markdown_it import MarkdownIt

from fleetprof.analysis.compare import compare_runs
from fleetprof.cli import namespace
from fleetprof.model.run import AppMetric
from fleetprof.report.comparison import junit, markdown, show
from tests.synthetic import synthetic_run

ODD = "[red]a|b</td><&>*c*_d_`e`\x1b[2J\uffff"
SPELLED = ODD.replace("\x1b", "\\x1b")


@pytest.fixture(scope="module")
def odd():
    """A regression in which every name of the user's is awkward."""
    work = {f"solver;main;{ODD}": 0.5, "solver;main;rest": 0.5}
    base = synthetic_run(2, rounds=4, work=work, seconds=1)
    run = synthetic_run(2, rounds=4, work=work, seconds=1, seed=1, slow={"*": {ODD: 2}})
    run.tag = ODD
    for one in (base, run):
        one.apps["solver"].metrics.append(AppMetric(ODD, "higher"))
        for number, unit in enumerate(one.executions):
            unit.metrics[ODD] = 1.0 + number
    return compare_runs(base, run)


def test_the_terminal_shows_names_as_text(odd, capsys):
    show(odd)
    screen = capsys.readouterr().out
    assert screen.count(SPELLED) == 3
    assert "\x1b" not in screen and "is slower than" in screen


def test_markdown_renders_names_as_text(odd):
    tokens = MarkdownIt("commonmark").enable("table").parse(markdown(odd))
    cells = [tokens[n + 1].children for n, token in enumerate(tokens) if token.type == "td_open"]
    assert {part.type for cell in cells for part in cell} == {"text"}
    assert SPELLED in ["".join(part.content for part in cell) for cell in cells]


def test_junit_has_a_test_for_each_quantity_that_decides(odd):
    suite = ElementTree.fromstring(junit(odd, 0.05).encode()).find("testsuite")
    assert [suite.get(count) for count in ("tests", "failures", "skipped")] == ["2", "1", "1"]
    assert suite.find("testcase[@name='runtime']/failure").text.startswith("[red]a|b</td>")
    assert ElementTree.fromstring(junit(odd, 2.0).encode()).find(".//failure") is None


@pytest.fixture
def compare(tmp_path, monkeypatch, capsys):
    """The task, on runs that are made in memory: (exit code, stdout, stderr)."""
    shapes = {
        "base": {"rounds": 4},
        "slow": {"rounds": 4, "slow": {"*": {"compute_flux": 1.5}}, "seed": 1},
        "once": {"slow": {"*": {"*": 2}}},
        "crashed": {},
    }

    def load(folder):
        run = synthetic_run(2, seconds=0.5, noise=0.005, run_id=folder.name, **shapes[folder.name])
        if folder.name == "crashed":
            run.status = run.executions[0].status = "failed"
        return run

    monkeypatch.setattr("fleetprof.store.runs.find_run", lambda out, name: out / name)
    monkeypatch.setattr("fleetprof.store.load.load_run", load)
    monkeypatch.chdir(tmp_path)

    def call(*flags):
        try:
            Program(namespace=namespace()).run(["fleetprof", "compare", *flags])
            code = 0
        except SystemExit as stop:
            code = stop.code
        return code, *capsys.readouterr()

    return call


def test_json_is_alone_on_stdout_and_the_files_are_written(compare, tmp_path):
    files = ["--markdown", "ci/c.md", "--junit", "ci/c.xml"]
    code, out, err = compare("--base", "base", "--run", "slow", "--json", "--fail-above=5%", *files)
    document = json.loads(out)
    assert (code, document["verdict"]) == (6, "slower") and "solver: runtime" in err
    assert document["functions"][0]["function"] == "compute_flux"
    assert "slow is slower than base" in (tmp_path / document["page"]).read_text()
    assert "| compute_flux |" in (tmp_path / "ci/c.md").read_text()
    assert ElementTree.parse(tmp_path / "ci/c.xml").find(".//failure") is not None


@pytest.mark.parametrize(
    ("run", "flags", "code", "words"),
    [
        ("slow", [], 0, "is slower than"),
        ("slow", ["--fail-above", "50%"], 0, "is slower than"),
        ("slow", ["--fail-above", "10"], 6, "more than 10%"),
        ("base", ["--fail-above", "0%"], 0, "is the same as"),
        ("once", ["--fail-above", "5%"], 0, "not ruled out"),
        ("crashed", ["--fail-above", "5%"], 1, "nothing to judge"),
        ("slow", ["--junit", "."], 1, "Give --junit another file"),
    ],
)
def test_the_exit_code(compare, run, flags, code, words):
    got, out, err = compare("--base", "base", "--run", run, *flags)
    assert got == code and words in out + err


@pytest.mark.parametrize("limit", ["", "lots", "-5%", "nan", "0.05", "5%%"])
def test_a_wrong_limit_is_refused(compare, limit):
    code, out, err = compare("--base", "base", "--run", "slow", f"--fail-above={limit}")
    assert (code, out) == (1, "") and "like 5%" in err


def test_the_base_is_required(compare):
    code, _, err = compare()
    assert code == 1 and "--base" in err
