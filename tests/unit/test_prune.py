"""`prune`, on copies of runs that a release made."""

import errno
import json
import shutil
import time
from pathlib import Path

import pytest
from invoke import Config, Context, Exit

from fleetprof.cli.pruning import prune as task
from fleetprof.errors import UsageError
from fleetprof.store.log import RunLock
from fleetprof.store.runs import find_run, list_runs, mark_latest

STORED = Path(__file__).parents[1] / "stored"
DAY = 86400


@pytest.fixture
def out(tmp_path):
    return tmp_path / "runs"


@pytest.fixture
def prune(out, capsys):
    def run(code=0, json_=True, **flags):
        try:
            task(Context(Config()), out=str(out), json=json_, **flags)
        except Exit as error:
            assert error.code == code
        else:
            assert code == 0
        text = capsys.readouterr().out
        return json.loads(text) if json_ else text

    return run


def plant(out, name, days, scenario="refused", log=()):
    folder = shutil.copytree(STORED / f"format-1-{scenario}", out / name)
    manifest = json.loads((folder / "manifest.json").read_text())
    manifest |= {"id": name, "created": time.time() - days * DAY}
    (folder / "manifest.json").write_text(json.dumps(manifest))
    for entry in log:
        with (folder / "controller.jsonl").open("a") as file:
            file.write(json.dumps({"t": 1.0, "host": "node1", **entry}) + "\n")
    mark_latest(folder)
    return folder


def names(out):
    return sorted(path.name for path in out.iterdir())


@pytest.mark.parametrize(
    ("flags", "left"),
    [
        ({"keep": "2"}, "cd"),
        ({"keep": "9"}, "abcd"),
        ({"older_than": "36h"}, "d"),
        ({"keep": "3", "older_than": "36h"}, "bcd"),
        ({"keep": "1", "older_than": "3.5d"}, "bcd"),
    ],
)
def test_only_what_every_flag_allows_goes(out, prune, flags, left):
    for days, name in enumerate("dcba", 1):
        plant(out, name, days, "import" if name == "a" else "refused")
    before = sorted(out.rglob("*"))
    dry = prune(dry=True, **flags)
    assert sorted(out.rglob("*")) == before
    assert prune(**flags) == dry | {"dry": False}
    assert names(out) == [*left, "latest"] and dry["kept"] == len(left)
    assert (out / "latest").resolve().name == ("a" if "a" in left else "d")


def test_it_says_what_it_freed_and_latest_goes_with_the_last_run(out, prune, tmp_path):
    folder = plant(out, "a", 1)
    (folder / "large").write_bytes(bytes(range(256)) * 8000)
    (tmp_path / "linked").hardlink_to(folder / "large")
    alone = prune(keep="0", dry=True)["bytes"]
    (tmp_path / "linked").unlink()
    assert prune(keep="0", dry=True)["bytes"] - alone == (folder / "large").stat().st_blocks * 512
    assert "Deleted 1 run, which freed" in prune(json_=False, keep="0")
    assert names(out) == []


@pytest.mark.parametrize(
    "flags", [{}, {"keep": "-1"}, {"keep": ""}, {"older_than": "30"}, {"older_than": "a week"}]
)
def test_an_unclear_wish_deletes_nothing(out, prune, flags):
    plant(out, "a", 99)
    assert "--" in prune(1, **flags)["errors"][0]
    assert names(out) == ["a", "latest"]


def test_runs_that_are_still_needed_are_spared_with_a_reason(out, prune):
    left = {"why": "too-large", "is_asked": False, "count": 1, "size": 9, "names": ["core"]}
    home = {"e": "collected", "files": 1, "size": 1}
    plant(out, "uncollected", 9, "uncollected")
    plant(out, "lost", 9, "lost-host")
    plant(out, "left", 9, "uncollected", [home | {"left": [left]}])
    plant(out, "unremoved", 9, "uncollected", [home, {"e": "unremoved", "text": "no"}])
    plant(out, "borrowed", 9, "uncollected", [home, {"e": "borrowed"}])
    plant(out, "gone", 9, "uncollected", [{"e": "gone"}])
    (plant(out, "no-log", 9) / "controller.jsonl").unlink()
    (plant(out, "damaged", 9) / "manifest.json").write_text("{")
    (plant(out, "newer", 9) / "manifest.json").write_text('{"format": 99}')
    (out / "baseline").symlink_to(plant(out, "linked", 9).name)
    lock = RunLock(plant(out, "live", 9))
    assert lock.acquire()
    done = prune(keep="0")
    lock.release()
    words = {"uncollected": "not been collected", "lost": "node2: it was lost", "live": "alive"}
    words |= {"left": "left behind", "unremoved": "not been removed", "borrowed": "--force"}
    words |= {
        "no-log": "not been",
        "damaged": "damaged",
        "newer": "format 99",
        "linked": "baseline",
    }
    reasons = {one["id"]: one["reason"] for one in done["spared"]}
    assert {id: words[id] for id in reasons if words[id] in reasons[id]} == words
    assert names(out) == sorted([*words, "baseline", "latest"])


def test_nothing_but_runs_goes_and_no_link_is_followed(out, prune, tmp_path):
    outside = plant(tmp_path / "other", "outside", 9)
    folder = plant(out, "a", 9)
    for link in (folder / "link", out / "link", out / f".pruned-{'0' * 16}"):
        link.symlink_to(outside)
    (folder / "hosts").chmod(0o500)
    (out / "notes").mkdir()
    (out / ".pruned-by-hand").mkdir()
    (out / "site").mkdir()
    (out / "site/manifest.json").write_text('{"name": "a web app"}')
    before, inside = names(out), sorted(outside.rglob("*"))
    assert [one["id"] for one in prune(keep="0")["deleted"]] == ["a"]
    assert names(out) == before[:2] + before[3:] and sorted(outside.rglob("*")) == inside


@pytest.mark.parametrize("step", ["shutil.rmtree", "fleetprof.store.pruning._remove"])
def test_a_deletion_that_is_cut_short_leaves_no_run_and_is_finished(out, prune, monkeypatch, step):
    def fail(_):
        raise OSError(errno.EIO, "Input/output error")

    newer, _ = plant(out, "b", 1), plant(out, "a", 9)
    with monkeypatch.context() as patch:
        patch.setattr(step, fail)
        assert prune(5, keep="1")["failed"][0]["id"] == "a"
    assert list_runs(out) == [newer] == [(out / "latest").resolve()]
    with pytest.raises(UsageError):
        find_run(out, "a")
    assert prune(keep="1")["bytes"] > 0 and names(out) == ["b", "latest"]


@pytest.mark.parametrize("age", ["1M", "6m", "6 m", "1m15d", "1M12h"])
def test_what_could_be_months_is_not_taken_for_minutes(out, prune, age):
    plant(out, "a", 20)
    assert "30min" in prune(1, older_than=age)["errors"][0]
    assert names(out) == ["a", "latest"]


@pytest.mark.parametrize(
    ("age", "gone"), [("2w", "a"), ("1w2d", "ab"), ("1.5w", "a"), ("6min", "ab"), ("1h30m", "ab")]
)
def test_weeks_and_minutes(out, prune, age, gone):
    plant(out, "a", 15)
    plant(out, "b", 10)
    assert [one["id"] for one in prune(older_than=age)["deleted"]] == list(gone)


def test_a_run_that_was_renamed_copied_or_linked_into_is_spared(out, prune):
    plant(out, "a", 9).rename(out / "my-baseline")
    shutil.copytree(plant(out, "b", 8), out / "b.keep")
    (out / "best.html").symlink_to(f"{plant(out, 'c', 7).name}/report.html")
    (out / "good").mkdir()
    (out / "good/march").symlink_to(plant(out, "d", 6))
    reasons = {Path(one["folder"]).name: one["reason"] for one in prune(keep="0")["spared"]}
    assert list(reasons) == ["my-baseline", "b.keep", "c", "d"] and "b" not in names(out)
    assert "renamed or copied" in reasons["my-baseline"] and "best.html" in reasons["c"]
