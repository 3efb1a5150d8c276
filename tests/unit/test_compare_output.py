import json
import re
from xml.etree import ElementTree

import pytest
from invoke.program import Program
from markdown_it import MarkdownIt

from fleetprof.analysis.compare import compare_runs
from fleetprof.analysis.compare.changes import FunctionChange
from fleetprof.analysis.compare.gate import gate
from fleetprof.cli import namespace
from fleetprof.model.run import AppMetric
from fleetprof.report.comparison.junit import junit
from fleetprof.report.comparison.markdown import LONGEST_COMMENT, markdown
from fleetprof.report.comparison.result import Result
from fleetprof.report.comparison.terminal import show
from fleetprof.report.markdown import escaped
from tests.synthetic import set_gauge, synthetic_run

ODD = "[red]a|b</td><&>*c*_d_`e`\x1b[2J\uffff"
SPELLED = ODD.replace("\x1b", "\\x1b")


@pytest.fixture(scope="module")
def odd():
    """A regression in which every name of the user's is awkward."""
    work = {f"solver;main;{ODD}": 0.5, "solver;main;rest": 0.5}
    base = synthetic_run(2, rounds=4, work=work, seconds=1)
    run = synthetic_run(2, rounds=4, work=work, seconds=1, seed=1, slow={"*": {ODD: 2}})
    run.id = "other"
    run.tag = run.commit = ODD
    for one in (base, run):
        one.apps["solver"].metrics.append(AppMetric(ODD, "higher"))
        for number, unit in enumerate(one.executions):
            unit.metrics[ODD] = 1.0 + number
    return compare_runs(base, run)


def gated(comparison, limit):
    return Result([comparison], gate([comparison], limit))


def rendered(text):
    """The parts of each run of text, as a Markdown reader finds them."""
    tokens = MarkdownIt("commonmark").enable(["table", "strikethrough"]).parse(text)
    return [token.children for token in tokens if token.type == "inline"]


def test_the_terminal_shows_names_as_text(odd, capsys, monkeypatch):
    monkeypatch.setenv("COLUMNS", "300")
    show(Result([odd]))
    screen = capsys.readouterr().out
    assert f"{SPELLED} is slower than" in screen and f"solver: {SPELLED}" in screen
    assert "\x1b" not in screen


def test_the_terminal_fits_80_columns(odd, capsys, monkeypatch):
    monkeypatch.setenv("COLUMNS", "80")
    show(gated(odd, 0.05))
    screen = capsys.readouterr().out
    assert max(map(len, screen.splitlines())) <= 80
    assert re.search(r"solver: runtime +[\d.]+ s +[\d.]+ s +\+\d\d.\d% +slower", screen)


def test_markdown_renders_names_as_text(odd):
    texts = rendered(markdown(gated(odd, 0.05)))
    assert {part.type for text in texts for part in text} == {"text", "strong_open", "strong_close"}
    # The function, the tag and the commit.
    assert ["".join(part.content for part in text) for text in texts].count(SPELLED) == 3


@pytest.mark.parametrize(
    "text", ["# a", "- a", "1. a", "> a", "---", "~~a~~", "![a](b)", "<b>", "&amp;", "a\\", "__a__"]
)
def test_text_at_the_start_of_a_line_is_no_markup(text):
    [[part]] = rendered(escaped(text))
    assert (part.type, part.content) == ("text", text)


def test_a_comment_mentions_no_person_and_no_issue():
    [[part]] = rendered(escaped("@all #12 !3"))
    assert not re.search(r"[@#!]\w", part.content)


def test_markdown_says_whether_the_gate_passed_and_by_what_limit(odd):
    failed, passed = (markdown(gated(odd, limit)) for limit in (0.05, 2.0))
    assert failed.startswith("### Performance gate: failed") and "| 5% | **failed** |" in failed
    assert passed.startswith("### Performance gate: passed") and "| 200% | passed |" in passed
    assert markdown(Result([odd])).startswith("### Verdict: slower")
    deciding, _, others = failed.partition("<details>")
    assert "solver: runtime" in deciding and "sampled CPU time" not in deciding
    assert "sampled CPU time" in others


def test_a_pass_says_what_it_left_open_and_is_no_pass_beside_an_error(odd):
    passed = gated(odd, 2.0)
    assert "\n- Inconclusive: " in markdown(passed)
    heading, _, headline, *_ = markdown(passed._replace(errors=["Exit 4"])).splitlines()
    assert heading.endswith("error") and "passed" not in headline


def test_a_comment_of_a_huge_comparison_fits_and_keeps_what_failed(odd):
    [slower] = (change for change in odd.changes if change.verdict == "slower")
    same = slower._replace(verdict="same", ratio=1.0, interval=(0.99, 1.01))
    changes = (*(same._replace(name=f"{n}{'é' * 300}") for n in range(2000)), slower)
    text = markdown(gated(odd._replace(changes=changes), 0.05))
    assert len(text.encode()) <= LONGEST_COMMENT and "left out for length" in text
    assert re.search(r"\| solver: runtime .* \*\*failed\*\*", text)


def test_junit_has_a_test_for_each_quantity_that_decides(odd):
    suite = ElementTree.fromstring(junit(gated(odd, 0.05)).encode()).find("testsuite")
    assert [suite.get(count) for count in ("tests", "failures", "skipped")] == ["3", "1", "1"]
    assert "\n[red]a|b</td>" in suite.find("testcase[@name='runtime']/failure").text
    assert ElementTree.fromstring(junit(gated(odd, 2.0)).encode()).find(".//failure") is None
    assert ElementTree.fromstring(junit(Result([odd])).encode()).find(".//failure") is not None


@pytest.fixture
def compare(tmp_path, monkeypatch, capsys):
    """The task, on runs that are made in memory: (exit code, stdout, stderr)."""
    shapes = {
        "base": {"rounds": 4},
        "slow": {"rounds": 4, "slow": {"*": {"compute_flux": 1.5}}, "seed": 1},
        "noisy": {"rounds": 4},
        "stolen": {"rounds": 4, "slow": {"*": {"*": 1.12}}},
        "once": {"slow": {"*": {"*": 2}}},
        "crashed": {},
    }

    def load(folder):
        run = synthetic_run(2, seconds=0.5, noise=0.005, run_id=folder.name, **shapes[folder.name])
        if folder.name == "crashed":
            run.status = run.executions[0].status = "failed"
        for number, one in enumerate(run.executions if folder.name == "noisy" else ()):
            one.end += 0.2 * (number // 2 % 2) - 0.1
        for host in run.hosts if folder.name == "stolen" else ():
            set_gauge(run, host, "cpu.steal", 20.0)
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
    assert (code, document["verdict"]) == (6, "slower") and "runtime of solver" in err
    assert (document["gate"]["outcome"], document["gate"]["limit"]) == ("failed", 0.05)
    assert document["functions"][0]["function"] == "compute_flux"
    assert "slow is slower than base" in (tmp_path / document["page"]).read_text()
    assert "| compute_flux |" in (tmp_path / "ci/c.md").read_text()
    assert ElementTree.parse(tmp_path / "ci/c.xml").find(".//failure") is not None


def test_a_load_that_differed_is_told_beside_the_verdict(compare, tmp_path):
    code, out, _ = compare("--base=base", "--run=stolen", "--fail-above=5%", "--markdown=c.md")
    verdict, load, *_ = out.splitlines()
    assert code == 0 and verdict.startswith("Inconclusive")
    assert re.match("The load differed .* steal 20% .* steal 0.1%", load)
    assert "\n> The load differed" in (tmp_path / "c.md").read_text()


def test_a_function_that_hardly_moved_is_not_named(odd):
    stray = FunctionChange("stray", 0.001, 0.0, 0.001)
    text = markdown(Result([odd._replace(functions=(odd.functions[0], stray))]))
    assert "| Function |" in text and "stray" not in text


@pytest.mark.parametrize(
    ("run", "flags", "code", "words"),
    [
        ("slow", [], 0, "is slower than"),
        ("slow", ["--fail-above", "50%"], 0, "is slower than"),
        ("slow", ["--fail-above", "10"], 6, "limit of 10%"),
        ("base", ["--fail-above", "5%"], 1, "itself"),
        ("noisy", ["--fail-above", "5%"], 0, "not ruled out"),
        ("noisy", ["--fail-above", "5%", "--fail-inconclusive"], 6, "noisy is the noisy side"),
        ("once", ["--fail-above", "5%"], 1, "3 rounds"),
        ("crashed", ["--fail-above", "5%"], 6, "crashed failed"),
        ("slow", ["--fail-above", "rate=5%"], 1, "fail_above: 5%"),
        ("slow", ["--junit", "."], 1, "Give --junit another file"),
        ("slow", ["--junit", "a", "--markdown", "./a"], 1, "both write to"),
        ("slow", ["--json", "--markdown", "-"], 1, "both write to standard output"),
        ("slow", ["--by", "size"], 1, "within one run"),
        ("slow", ["--window", " "], 1, "is empty"),
    ],
)
def test_the_exit_code(compare, run, flags, code, words):
    got, out, err = compare("--base", "base", "--run", run, *flags)
    assert got == code and words in out + err


@pytest.mark.parametrize("limit", ["", "lots", "-5%", "nan", "0.05", "5%%"])
def test_a_wrong_limit_is_refused(compare, limit):
    code, out, err = compare("--base", "base", "--run", "slow", f"--fail-above={limit}")
    assert (code, out) == (1, "") and "like 5%" in err


def test_a_run_that_is_no_sweep_needs_a_base(compare):
    code, _, err = compare("--run", "slow")
    assert code == 1 and "--base" in err


@pytest.mark.parametrize(
    ("app", "flags", "words"),
    [
        ("ls", "--repeat 5 --fail-above 5%", "needs a sweep"),
        ("'ls {{ n }}'", "--sweep n=1,1 --repeat 5 --junit a.xml", "needs a sweep"),
        (
            "'ls {{ n }}'",
            "--sweep n=1,2 --repeat 2 --warmup 3 --fail-inconclusive",
            "needs 3 rounds",
        ),
        ("'ls {{ n }}'", "--sweep n=1,2 --repeat 5 --fail-above 5% --detach", "--detach"),
        ("'ls {{ n }}'", "--sweep n=1,2 --repeat 5 --fail-above lots", "like 5%"),
        ("'ls {{ n }}'", "--sweep n=1,2 --repeat 5 --markdown .", "cannot be written"),
        (
            "'ls {{ n }}'",
            "--sweep n=1,2 --repeat 5 --junit runs/latest/a.xml",
            "Name one elsewhere",
        ),
        ("'ls {{ build }}'", "--sweep Build=a,b --repeat 5 --fail-above 5%", 'mean "build"'),
        (
            "{run: 'a {{ n }}', decides: false}",
            "--sweep n=1,2 --repeat 5 --fail-above 5%",
            "nothing to",
        ),
    ],
)
def test_run_refuses_a_futile_gate_at_once(app, flags, words, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "c.yml").write_text(f"{{hosts: local, vars: {{build: a}}, apps: {{a: {app}}}}}")
    with pytest.raises(SystemExit) as stop:
        Program(namespace=namespace()).run(["fleetprof", "run", "--hosts=c.yml", *flags.split()])
    assert stop.value.code == 1 and words in capsys.readouterr().err
    assert not (tmp_path / "runs").exists()


def test_a_swept_name_that_is_used_may_look_like_another(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "c.yml").write_text("{hosts: local, vars: {size: 1}, apps: {a: 'ls {{ sizes }}'}}")
    flags = "--hosts=c.yml --sweep sizes=5,6 --repeat 3 --fail-above 5% --markdown a.md --dry"
    Program(namespace=namespace()).run(["fleetprof", "run", *flags.split()])
    assert "ls 6" in capsys.readouterr().out and not (tmp_path / "a.md").exists()
