"""The summary that ends a run, as a user reads it on 80 columns."""

import os
import re
import subprocess
import sys
import textwrap
from pathlib import Path

import pytest

from fleetprof.model.readings import Note, Reading
from fleetprof.model.run import AppMetric, AppRecord, Capture
from fleetprof.report.summary import summarise
from fleetprof.report.terminal import show_summary
from fleetprof.store.load import load_run
from tests.synthetic import synthetic_run, unit_of

BIN, CHECKOUT = Path(sys.executable).parent, Path(__file__).parents[2]
STORED = sorted((CHECKOUT / "tests/stored").glob("format-*/manifest.json"))


@pytest.fixture
def shell(tmp_path):
    def typed(line, exit=0):
        env = os.environ | {"COLUMNS": "80"}
        how = {"cwd": tmp_path, "env": env, "capture_output": True, "text": True}
        done = subprocess.run(line, shell=True, **how)
        assert done.returncode == exit, done.stdout + done.stderr
        return done.stdout

    return typed


@pytest.fixture
def failing(shell, tmp_path):
    """Runs a cluster file, and gives the summary and what each command that it suggests prints."""

    def run(cluster, flags="", program=BIN / "fleetprof"):
        (tmp_path / "c.yml").write_text("transport: local\n" + textwrap.dedent(cluster))
        text = shell(f"{program} run --hosts c.yml --collect none {flags}", exit=3)
        return text, list(map(shell, re.findall(r"For all of it:\n(.*)", text)))

    return run


@pytest.fixture
def printed(capsys, monkeypatch):
    def of(run):
        monkeypatch.setenv("COLUMNS", "80")
        show_summary(summarise(run, (), (), None))
        return capsys.readouterr().out

    return of


def cells(text, title):
    lines = text.partition(f"\n{title}\n")[2].partition("\n\n")[0].splitlines()
    return [re.split(r"  +", line.strip()) for line in lines]


def test_a_crash_leads_with_both_streams_and_a_command_for_its_round(failing):
    cluster = """
        hosts: node[1-2]
        vars: {mode: ok}
        apps:
          w:
            env: {API_TOKEN: hush-hush-hush}
            run: |
              seq 101 108; echo {{ mode }} $API_TOKEN
              if [ {{ host.name }}{{ mode }} = node2bad ]; then
                sh -c 'echo FATAL: heap corrupt >&2; kill -SEGV $$'
              fi
        """
    text, [log] = failing(cluster, '--sweep mode=ok,bad --out "it\'s out"')
    assert re.match(r"w failed on node2 in \S*mode=bad: .*SIGSEGV", text.splitlines()[2])
    tails = "stdout:\n    105\n    106\n    107\n    108\n    bad ***\n  The end of stderr:\n"
    assert f"{tails}    FATAL: heap corrupt\n  For all" in text
    assert "101\n" in log and "FATAL" in log and "ok ***" not in log and "node1" not in log
    assert "hush" not in text + log


@pytest.mark.parametrize("said", ["", "FATAL: heap corrupt\n"])
def test_our_hint_is_shown_only_for_an_app_that_said_nothing(printed, tmp_path, said):
    hint = "a command on line 7 of launch.sh failed. If it may, add || true\n"
    run = synthetic_run(1)
    app = unit_of(run, "node1")
    app.status, app.exit, app.folder, run.hosts["node1"].complete = "failed", 1, tmp_path, True
    (tmp_path / "stderr").write_text(said + hint)
    assert f"The end of stderr:\n    {said or hint}  For all" in printed(run)


def test_a_failed_setup_and_teardown_show_their_logs_under_inv_too(failing, tmp_path):
    cluster = """
        hosts: node[1-2]
        apps:
          w:
            setup: test {{ host.name }} = node1 || { echo no libfoo.h; echo terminated; exit 1; }
            run: "true"
            teardown: echo cannot unmount; exit 2
        """
    text, [setup, teardown] = failing(cluster, program=f"{BIN}/inv --search-root {CHECKOUT}")
    assert "w failed on node2: setup exited 1\n  The end of setup.log:\n    no libfoo.h" in text
    assert "teardown of w failed on node[1-2]" in text
    assert "no libfoo.h" in setup and teardown == "cannot unmount\n"
    assert load_run(tmp_path / "runs/latest").command[:3] == ["fleetprof", "run", "--hosts"]


def test_a_service_that_is_never_ready_shows_what_it_printed(failing):
    cluster = """
        hosts: node1
        apps:
          db:
            run: trap 'echo bye; exit' TERM; echo Address in use; sleep 99 & wait
            ready: {log: listening, timeout: 2s}
          load: {run: "true", after: db}
        """
    text, [log] = failing(cluster)
    assert "not ready" in text.splitlines()[2] and "stdout:\n    Address in use\n  For" in text
    assert log.startswith("==> node1/db/stdout\nAddress in use\nbye\n")


def test_tasks_that_failed_alike_are_one_failure(failing):
    cluster = """
        hosts: node1
        apps:
          p:
            run: echo case $FLEETPROF_TASK_ID; test $((FLEETPROF_TASK_ID % 2)) = 0
            pool: {count: 4, slots: 1}
        """
    text, [log] = failing(cluster)
    assert "tasks 1 and 3 of p failed on node1" in text and "stdout (task 1):\n    case 1" in text
    assert re.findall(r"case \d", log) == ["case 1"]


def with_metrics(run, values):
    """`values` gives the rate and p99 of an execution."""
    run.apps["solver"].metrics = [
        AppMetric("rate", "higher", "req/s", over_hosts="sum"),
        AppMetric("p99", "lower", "ms"),
    ]
    for one in (one for one in run.executions if one.app):
        one.metrics = dict(zip(["rate", "p99"], values(one), strict=True))
    return run


def test_metrics_have_units_and_say_how_hosts_were_combined(printed):
    run = with_metrics(synthetic_run(3), lambda one: (1000, 20 if one.host == "node3" else 4))
    assert cells(printed(run), "Metrics") == [
        ["app", "metric", "value", "over hosts", "on each host"],
        ["solver", "rate", "3000 req/s", "sum", "1000 req/s"],
        ["solver", "p99", "20 ms", "worst", "4 to 20 ms"],
    ]


def test_each_variant_has_a_row_without_its_failed_rounds(printed):
    run = synthetic_run(1, rounds=3, variants={"pipe=1": 1, "pipe=16": 1})
    with_metrics(
        run, lambda one: (19_000, 2) if run.variants[one.round] == "pipe=1" else (196e3, 5)
    )
    crashed = next(one for one in run.executions if run.variants[one.round] == "pipe=16")
    crashed.status, crashed.exit, crashed.metrics = "failed", 1, {"rate": 1, "p99": 1}
    text = printed(run)
    *_, one, sixteen = cells(text, "Variants, in a typical round")
    assert one[:2] + one[-2:] == ["pipe=1", "3", "19,000 req/s", "2 ms"]
    assert sixteen[:3] + sixteen[-2:] == ["pipe=16", "2", "1", "196,000 req/s", "5 ms"]
    assert "\nMetrics" not in text


def test_a_host_that_did_not_finish_is_in_no_range(printed):
    run = with_metrics(synthetic_run(3), lambda one: (5 if one.host == "node2" else 1000, 4))
    whole = synthetic_run(3)
    whole.executions.remove(unit_of(whole, "node2"))
    unit_of(run, "node2").status, unit_of(run, "node2").exit = "failed", 1
    text, title = printed(run), "Counters, on each host"
    assert cells(text, "Metrics")[1] == ["solver", "rate", "1000 req/s"]
    assert cells(text, title) == cells(printed(whole), title) != []
    assert summarise(run, (), (), None)["hosts"]["node2"]["apps"]["solver"]["inexact"]["rate"]


def test_a_sum_that_lacks_a_lost_host_is_partial(printed):
    run = with_metrics(synthetic_run(2), lambda one: (1000, 4))
    run.hosts["node2"].status = unit_of(run, "node2").status = "lost"
    rate = ["solver", "rate", "1000 req/s (partial)", "sum", "1000 req/s"]
    assert cells(printed(run), "Metrics")[1] == rate


def test_a_service_has_no_time_though_it_failed_in_one_variant(printed):
    run = with_metrics(synthetic_run(1, rounds=1, variants={"a=1": 1, "a=2": 1}), lambda _: (1, 1))
    first, second = (one for one in run.executions if one.app)
    first.exit, second.status, second.exit = None, "failed", 1
    assert "time" not in cells(printed(run), "Variants, in a typical round")[1]


def test_one_hosts_figure_is_not_given_as_that_of_all_that_failed(printed):
    run = synthetic_run(2)
    for errors, one in enumerate([unit_of(run, "node1"), unit_of(run, "node2")], 3):
        one.status, one.reason, one.end = "failed", f"errors is {errors}", one.start + errors
    assert "solver failed on node[1-2]: the first time, errors is 3\n" in printed(run)


def test_the_hottest_functions_of_several_apps_are_in_order(printed):
    run, small = synthetic_run(1), synthetic_run(1, seconds=1, work={"client;main;send": 1.0})
    client = unit_of(small, "node1")
    client.app, run.apps["client"] = "client", AppRecord("client")
    run.executions.append(client)
    heading, *rows = cells(printed(run), "Hottest functions")
    shares = [float(row[0].rstrip("%")) for row in rows]
    assert heading == ["share", "CPU time", "app", "function"]
    assert shares == sorted(shares, reverse=True) and sum(shares) <= 100
    assert {row[2] for row in rows} == {"solver", "client"}


def test_a_fact_is_no_warning_but_a_missing_profile_is_named(printed):
    run = synthetic_run(1)
    captures = unit_of(run, "node1").captures
    captures[0].reading.notes.append(Note.quiet("this CPU shows no hardware counters."))
    captures.append(Capture("py-spy", Reading("skipped", [Note.quiet("it is not installed.")])))
    text = printed(run)
    assert "Warnings" not in text and "hardware" not in text
    assert "node1: skipped py-spy; `check` says why." in text


@pytest.mark.parametrize("manifest", STORED, ids=lambda path: path.parent.name)
def test_a_stored_runs_summary_fits(printed, manifest):
    lines = printed(load_run(manifest.parent)).splitlines()
    # Paths and commands stay whole, to be copied.
    assert not [line for line in lines if len(line) > 80 and "/" not in line and "logs" not in line]
    assert lines[0].startswith("Run ") and all(line == line.rstrip() for line in lines)
