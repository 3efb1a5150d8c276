"""`history`, `runs` and `--commit`, as a user types them."""

import json
import shutil
import subprocess
from pathlib import Path

import pytest

from fleetprof.store.runs import find_run
from tests import warm
from tests.histories import plant, record

STORED = Path(__file__).parents[1] / "stored"
RATES = [1000, 1010, 990, 1005, 995, 1002, 800, 805, 795, 802, 798, 801]


def fleetprof(folder, *arguments, code=0):
    command = [*warm.command(), *arguments]
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True)
    assert done.returncode == code, done.stderr
    return done.stderr if code else done.stdout


def history(folder, *arguments):
    return json.loads(fleetprof(folder, "history", "--json", *arguments))


@pytest.fixture(scope="module")
def recorded(tmp_path_factory):
    return record(tmp_path_factory.mktemp("history"))


@pytest.fixture
def runs(recorded, tmp_path):
    return plant(recorded, tmp_path / "runs", RATES)


def test_a_step_is_marked_at_its_commit(runs, tmp_path):
    found = history(tmp_path)
    assert [run["values"] for run in found["runs"]] == [{"load: rate": rate} for rate in RATES]
    (step,) = found["steps"]
    assert (step["base"], step["run"], step["verdict"]) == (runs[5].name, runs[6].name, "slower")
    assert step["ratio"] == pytest.approx(0.8, abs=0.002)

    lines = fleetprof(tmp_path, "history").splitlines()
    assert f"load: rate got slower at commit {step['commit'][:8]}" in "\n".join(lines)
    assert [line.split()[0] for line in lines if "(step -20.0%)" in line] == [runs[6].name]
    assert max(len(line) for line in lines[: lines.index("1 step in 12 runs")]) <= 80
    command = lines[-1].split()[1:]
    assert "-20.2%" in fleetprof(tmp_path, *command)


def test_a_commit_names_its_run_in_flags_lists_and_sql(runs, tmp_path):
    commit = history(tmp_path)["runs"][3]["commit"]
    sql = "select run, tag, status, commit from runs"
    rows = json.loads(fleetprof(tmp_path, "query", "--run", commit[:7], "--sql", sql, "--json"))
    assert rows == [{"run": runs[3].name, "tag": "nightly-3", "status": "ok", "commit": commit}]
    assert json.loads(fleetprof(tmp_path, "runs", "--json"))[3]["commit"] == commit
    assert commit[:8] in fleetprof(tmp_path, "runs")
    assert find_run(tmp_path / "runs", runs[3].name[-6:]) == runs[3]


def test_the_commit_is_the_head_where_the_cluster_file_is(tmp_path, need):
    git = [need("git"), "-C", tmp_path / "app", "-c", "user.name=a", "-c", "user.email=a@b"]
    (tmp_path / "app").mkdir()
    cluster = "{hosts: node1, transport: local, apps: {a: {run: 'true', collect: []}}}"
    (tmp_path / "app/cluster.yml").write_text(cluster)
    subprocess.run([*git, "init", "-q"], check=True)
    subprocess.run([*git, "commit", "-q", "--allow-empty", "-m", "First"], check=True)
    head = subprocess.check_output([*git, "rev-parse", "HEAD"], text=True).strip()
    url = "https://ci:tok3n99@git.invalid/app"
    for flags in [], ["--commit", "v1.2 (patched)"], ["--commit", ""], ["--commit", url]:
        fleetprof(tmp_path, "run", "--hosts", "app/cluster.yml", *flags)
    *commits, masked = (run["commit"] for run in history(tmp_path)["runs"])
    assert commits == [head, "v1.2 (patched)", None]
    assert "git.invalid" in masked and "tok3n99" not in masked


def test_it_is_narrowed_by_tag_and_app(runs, tmp_path):
    tags = [run["tag"] for run in history(tmp_path, "--tag", "nightly-1*", "--app", "load")["runs"]]
    assert tags == ["nightly-1", "nightly-10", "nightly-11"]
    assert "There are nightly-11" in fleetprof(tmp_path, "history", "--tag", "weekly", code=1)
    assert "load" in fleetprof(tmp_path, "history", "--app", "lod", code=1)
    assert "no run in empty" in fleetprof(tmp_path, "history", "--out", "empty", code=1)


def test_a_last_run_that_stands_apart_is_pointed_out(recorded, tmp_path):
    plant(recorded, tmp_path / "runs", RATES[:7])
    found = history(tmp_path)
    assert found["steps"] == []
    assert found["notes"][0].startswith("load: rate is 800 req/s in the latest run")


def test_damage_costs_only_its_own_run_and_a_stale_file_is_made_again(runs, tmp_path):
    history(tmp_path)
    kept = json.loads((runs[1] / "figures.json").read_text())
    kept["figures"][0]["value"], kept["log_bytes"] = 5, 1
    (runs[1] / "figures.json").write_text(json.dumps(kept))
    (runs[2] / "figures.json").write_text("[")
    (runs[3] / "figures.json").unlink()
    (runs[3] / "manifest.json").write_text("{")
    found = history(tmp_path)
    assert [run["values"]["load: rate"] for run in found["runs"]] == RATES[:3] + RATES[4:]
    assert runs[3].name in found["notes"][0]


def test_a_figure_that_lacks_a_host_is_left_out(runs, tmp_path):
    path = runs[2] / "manifest.json"
    manifest = json.loads(path.read_text())
    manifest["hosts"]["node2"] = manifest["hosts"]["node1"] | {"unreachable": "refused"}
    manifest["apps"]["load"]["hosts"].append("node2")
    path.write_text(json.dumps(manifest))
    values = [run["values"] for run in history(tmp_path)["runs"]]
    assert values[1:4] == [{"load: rate": RATES[1]}, {}, {"load: rate": RATES[3]}]


def test_a_run_of_the_first_format_has_its_place(tmp_path):
    shutil.copytree(STORED / "format-1", tmp_path / "runs/old")
    (run,) = history(tmp_path)["runs"]
    hosts = json.loads((STORED / "format-1/summary.json").read_text())["hosts"].values()
    slowest = max(host["apps"]["work"]["seconds"] for host in hosts)
    assert run["commit"] is None
    assert run["values"]["work: runtime"] == pytest.approx(slowest, rel=1e-3)


def test_runs_that_share_no_quantity_are_in_separate_tables(runs, tmp_path):
    shutil.copytree(STORED / "format-1", tmp_path / "runs/old")
    for flags in [], ["--markdown", "-"]:
        text = fleetprof(tmp_path, "history", *flags)
        (old,) = (table for table in text.split("\n\n") if "runtime" in table)
        assert "stored" in old and "nightly" not in old
        assert all(run.name in text for run in runs)
        assert not {"-", r"\-"} & set(text.replace("\n- ", "\n").split())


def test_markdown_keeps_a_tag_as_text(recorded, tmp_path):
    plant(recorded, tmp_path / "runs", RATES, tag="a|b <img> *{}*")
    text = fleetprof(tmp_path, "history", "--markdown", "-")
    assert text.startswith("### History: 1 step in 12 runs\n")
    assert r"| a\|b \<img\> \*6\* | ok | **(step -20.0%) 800 req/s** |" in text
    assert not (tmp_path / "-").exists()
