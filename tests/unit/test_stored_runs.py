"""A run that a release stored opens, whole, in this one. Never regenerate these folders."""

import contextlib
import copy
import gc
import io
import json
import shutil
import sys
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from importlib.metadata import entry_points
from pathlib import Path
from types import SimpleNamespace
from unittest import mock

import pytest

from fleetprof.analysis.compare import SAME_RUN
from fleetprof.errors import UsageError
from fleetprof.report.publish import publish
from fleetprof.store.manifest import FORMAT
from tests.released.installing import install_plugin
from tests.stored.digest import command_at, digest

STORED = Path(__file__).parents[1] / "stored"
# Rules may get better; what was measured may not change.
MEASURED = ("id", "tag", "status", "exit", "start_skew_ms", "hosts", "windows", "hottest")
DERIVED = ("comparisons", "overhead", "cost", "power_cap")
RUNS = sorted(path.name for path in STORED.glob("format-*/"))


def holds(now, then):
    """Fields may be added, and notes reworded."""
    if isinstance(then, dict):
        return all(key in now and holds(now[key], then[key]) for key in then.keys() - {"notes"})
    if isinstance(then, list):
        return len(now) == len(then) and all(map(holds, now, then))
    return now == (pytest.approx(then, rel=1e-4) if isinstance(then, float) else then)


@pytest.mark.parametrize("format", range(1, FORMAT))
def test_it_gives_the_summary_that_it_gave(format, tmp_path):
    folder = shutil.copytree(STORED / f"format-{format}", tmp_path / "run")
    then = json.loads((folder / "summary.json").read_text())
    now = json.loads(json.dumps(publish(folder)))
    assert [key for key in MEASURED if not holds(now[key], then[key])] == []
    assert (now["findings"][0]["host"], now["findings"][0]["function"]) == ("node2", "heavy")
    assert len(list(folder.glob("tables/*.parquet"))) == 6


def test_a_damaged_file_costs_only_itself(tmp_path):
    folder = shutil.copytree(STORED / "format-1", tmp_path / "run")
    (folder / "hosts/node1/work/perf-record.stacks").write_bytes(b"\xff" * 100)
    summary = publish(folder)
    collectors = summary["hosts"]["node1"]["apps"]["work"]["collectors"]
    assert (summary["status"], collectors["perf-record"]["status"]) == ("partial", "damaged")
    assert collectors["perf-stat"]["status"] == "ok"


def test_a_whole_host_that_names_an_unknown_app_costs_only_that_event(tmp_path):
    folder = shutil.copytree(STORED / "format-1", tmp_path / "run")
    event = {"e": "unit", "n": 999, "t": 1.0, "unit": "_host", "background": True, "app": "odd"}
    with (folder / "hosts/node1/_host/journal.jsonl").open("a") as journal:
        journal.write(json.dumps(event) + "\n")
    host = publish(folder)["hosts"]["node1"]
    assert host["error"] == "1 event of its journal cannot be read."
    assert host["apps"]["work"]["status"] == "ok"


def test_a_newer_format_is_refused(tmp_path):
    (tmp_path / "manifest.json").write_text(json.dumps({"format": FORMAT + 1}))
    with pytest.raises(UsageError, match="Upgrade fleetprof"):
        publish(tmp_path)


def differences(now, then, where=""):
    """As `holds`, but it says where. Seconds since a run began are good to 10 microseconds."""
    if isinstance(then, dict) and isinstance(now, dict):
        for key in sorted(then.keys() - {"notes"}):
            yield from differences(now.get(key, "(missing)"), then[key], f"{where}/{key}")
    elif isinstance(then, list) and isinstance(now, list) and len(now) == len(then):
        for index, pair in enumerate(zip(now, then, strict=True)):
            yield from differences(*pair, f"{where}/{index}")
    elif now != (pytest.approx(then, rel=1e-4, abs=1e-5) if isinstance(then, float) else then):
        yield f"{where}: {now!r}, but was {then!r}"


def assert_holds(now, then):
    found = list(differences(now, then))
    assert not found, "\n".join(found[:20])


def in_this_process(*args):
    (script,) = entry_points(group="console_scripts", name="fleetprof")
    output, threshold, exit = io.TextIOWrapper(io.BytesIO()), gc.get_threshold(), 0
    with mock.patch("sys.argv", ["fleetprof", *map(str, args)]), contextlib.redirect_stdout(output):
        try:
            script.load()()
        except SystemExit as error:
            exit = error.code or 0
    gc.set_threshold(*threshold)
    output.seek(0)
    return exit, output.read()


@pytest.fixture(scope="module", params=RUNS)
def opened(request, tmp_path_factory):
    """A copy of a stored run, after every command that reads it."""
    stored, scratch, command = STORED / request.param, tmp_path_factory.mktemp("r"), in_this_process
    if stored.name.endswith("-plugin"):  # entry points are looked for once in a process
        executable = Path(sys.executable).with_name("fleetprof")
        command = command_at(executable, install_plugin(scratch / "site"))
    now, folder = digest(command, stored, scratch), scratch / "runs/run"
    return SimpleNamespace(
        stored=stored,
        folder=folder,
        now=now,
        then=json.loads(stored.with_suffix(".json").read_text()),
        summary=json.loads((folder / "summary.json").read_text()),
        old_summary=json.loads((stored / "summary.json").read_text()),
    )


def corrected(opened):
    """The old summary, but for its figures over several rounds, which the changelog explains."""
    then = copy.deepcopy(opened.old_summary)
    if opened.stored.name == "format-1-overhead":
        (runtime,) = (one for one in then["overhead"]["changes"] if one["name"] == "runtime")
        then["hosts"]["node1"]["apps"]["work"]["seconds"] = runtime["run"]
        for cost in (then["cost"], then["cost"]["hosts"]["node1"]):
            cost["percent_of_core"] = 69.5  # without the rounds that had no collectors
        del then["overhead"]["text"]  # "inconclusive" now says more
    if opened.stored.name == "format-1-sweep":
        app = then["hosts"]["node1"]["apps"]["work"]
        app["seconds"] = app["metrics"]["speed"] = None
        app["collectors"]["perf-stat"]["totals"]["task-clock"] = None
        for old in then["hottest"]:
            own = [one for one in opened.summary["hottest"] if one["function"] == old["function"]]
            assert sum(one["seconds"] for one in own) == pytest.approx(old["seconds"], rel=1e-4)
        then["hottest"] = [{"variant": f"factor={n}"} for n in (1, 1, 3, 3)]
    return then


def test_the_summary(opened):
    now, then = opened.summary, opened.old_summary
    assert_holds(now, {key: corrected(opened)[key] for key in MEASURED + DERIVED})
    assert list(now["hosts"]) == list(then["hosts"])
    assert len(now["warnings"]) >= len(then["warnings"]), (now["warnings"], then["warnings"])


def test_the_tables(opened):
    now, then = opened.now["tables"], opened.then["tables"]
    assert_holds(now, then)
    # New metrics and events may come from old files, but no new samples.
    assert_holds(then["stacks"], now["stacks"])


def test_the_exports_and_the_comparison(opened):
    now, then = opened.now["exports"], opened.then["exports"]
    if opened.stored.name == "format-1-sweep":  # its variants are now apart, with the same sum
        summed = Counter()
        for stack, weight in now["folded"].items():
            summed[stack.partition(";")[2]] += weight
        assert list(now["speedscope"]) == [f"factor={n} node1 work nanoseconds" for n in (1, 3)]
        now = now | {"folded": summed, "speedscope": then["speedscope"], "pprof": then["pprof"]}
        opened.then["compare"] |= {"text": SAME_RUN, "exit": 1}
    assert_holds(now, then)
    for format in ("folded", "speedscope", "pprof"):
        assert_holds(then[format], now[format])
    assert_holds(opened.now.get("compare"), opened.then.get("compare"))


def test_the_page_names_every_host(opened):
    page = (opened.folder / "report.html").read_text()
    assert [host for host in opened.old_summary["hosts"] if f">{host}<" not in page] == []


def test_no_raw_file_changes(opened):
    stored = opened.stored
    raw = [stored / "manifest.json", *stored.glob("controller.jsonl")]
    raw += [*stored.glob("hosts/*/_host/journal.jsonl")]
    for listing in stored.glob("hosts/*/_host/checksums.txt"):
        names = [line.partition("  ")[2] for line in listing.read_text().splitlines()]
        raw += [listing, *(listing.parents[1] / name for name in names)]
    raw += [stored / one["file"] for one in json.loads(raw[0].read_text()).get("imported", ())]
    for path in raw:
        assert (opened.folder / path.relative_to(stored)).read_bytes() == path.read_bytes(), path


def test_format_1_is_stored_with_every_kind_of_event():
    def kinds(pattern):
        logs = STORED.glob(f"format-1*/{pattern}")
        return {json.loads(line)["e"] for log in logs for line in log.read_text().splitlines()}

    assert len(kinds("hosts/*/_host/journal.jsonl")) == 24
    assert len(kinds("controller.jsonl")) == 17


def test_pages_of_each_kind_open_without_an_error(need, tmp_path):
    from playwright.sync_api import sync_playwright

    chromium, problems = need("chromium"), []
    kinds = ("collectors", "sweep", "windows", "mpi", "pool", "power-cap", "import", "lost-host")
    folders = [shutil.copytree(STORED / one, tmp_path / one) for one in RUNS if one.endswith(kinds)]
    for folder in folders:
        publish(folder)

    def visit():
        with sync_playwright() as playwright:
            page = playwright.chromium.launch(executable_path=chromium).new_page(offline=True)
            page.on("pageerror", lambda error: problems.append((page.url, error.stack)))
            page.on("console", lambda line: line.type == "error" and problems.append(line.text))
            for folder in folders:
                page.goto((folder / "report.html").as_uri())
                page.wait_for_selector("body[data-ready]")

    # A thread may hold only one Playwright, and tests/browser may have left its own in this one.
    with ThreadPoolExecutor() as threads:
        threads.submit(visit).result()
    assert folders
    assert problems == []
