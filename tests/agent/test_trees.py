"""Listing, sending and removing whatever an app may leave in its folder."""

import errno
import glob
import os
import random
import subprocess
import sys
from collections import Counter

import pytest

from fleetprof.agent import files
from fleetprof.agent.link.sending import _Share
from fleetprof.agent.supervise.listing import Listing
from fleetprof.protocol import transfer

NAMES = ["a", "b", "a.csv", ".h", "b.log"]


def grow(folder, rng, depth=3):
    folder.mkdir()
    for name in rng.sample(NAMES, rng.randint(1, 4)):
        if depth and rng.random() < 0.5:
            grow(folder / name, rng, depth - 1)
        else:
            (folder / name).touch()


@pytest.mark.parametrize("seed", range(10))
def test_patterns_match_what_glob_does_with_all_below_it(tmp_path, seed):
    rng, root = random.Random(seed), tmp_path / "app"
    grow(root, rng)
    every = [str(path.relative_to(root)) for path in root.rglob("*") if path.is_file()]
    for _ in range(40):
        parts = rng.choices([*NAMES, "*", "**", "*.csv", "?", ".*", "[ab]*"], k=rng.randint(0, 2))
        pattern = "/".join([*parts, rng.choice([*NAMES, "*", "*.csv"])])
        tops = tuple(f"{one}/" for one in glob.glob(pattern, root_dir=root, recursive=True))
        listing = Listing(str(root), {}, [pattern], str(tmp_path))
        found = {item["name"] for item in listing if item and item["kind"] == "file"}
        assert found == {name for name in every if f"{name}/".startswith(tops)}, pattern
        assert listing.unmatched() == ([] if tops else [pattern])


def test_links_that_lead_in_circles_or_fan_out_are_listed_in_bounded_work(tmp_path):
    for level in range(30):
        (folder := tmp_path / str(level)).mkdir()
        for name, target in {"l": f"../{level + 1}", "r": f"../{level + 1}", "up": ".."}.items():
            (folder / name).symlink_to(target)
    assert len(list(Listing(str(tmp_path), {}, ["**"], str(tmp_path)))) < 2000


@pytest.mark.parametrize("seed", range(10))
def test_no_chain_of_links_that_is_accepted_leads_out_of_an_app(tmp_path, seed):
    rng, receiver = random.Random(seed), transfer.Receiver(str(tmp_path))
    accepted = []
    for _ in range(200):
        name = "/".join(["app", *rng.choices("abc", k=rng.randint(0, 3))])
        target = "/".join(rng.choices(["..", "..", "a", "b", "c", ".", ""], k=rng.randint(1, 4)))
        try:
            receiver.take({"e": "link", "link": name, "target": target}, b"")
            accepted.append(name)
        except (ValueError, IsADirectoryError, FileNotFoundError):
            continue
    assert accepted
    for name in accepted:
        if (tmp_path / name).exists():
            assert (tmp_path / name).resolve().is_relative_to(tmp_path / "app")


def test_a_file_on_its_way_is_hidden_from_others(tmp_path):
    receiver = transfer.Receiver(str(tmp_path))
    receiver.take({"e": "file", "file": "a/x", "sha256": None, "mode": 0o644}, b"secret")
    (part,) = (path for path in tmp_path.rglob("*") if path.is_file())
    assert part.parent.stat().st_mode & 0o077 == 0
    transfer.Receiver(str(tmp_path))  # as after a killed one
    assert not part.exists()
    receiver.abandon()


@pytest.mark.parametrize("seed", range(10))
def test_a_limit_leaves_behind_only_what_does_not_fit(seed):
    rng = random.Random(seed)
    costs, room = rng.choices(range(1, 12), k=30), rng.randint(0, 200)
    share = _Share(Counter(costs), room)
    admitted = [cost for cost in costs if share.admits(cost)]
    assert sum(admitted) == share.total <= room
    assert all(cost > room - share.total for cost in Counter(costs) - Counter(admitted))


def test_a_deep_tree_goes_and_what_its_links_name_stays(tmp_path):
    (kept := tmp_path / "kept").mkdir()
    (kept / "file").touch()
    fd = os.open(tmp_path, os.O_RDONLY)
    for _ in range(3000):
        os.mkdir("d", dir_fd=fd)
        outer, fd = fd, os.open("d", os.O_RDONLY, dir_fd=fd)
        os.close(outer)
        os.symlink(kept, "link", dir_fd=fd)
    os.close(fd)
    files.remove(str(tmp_path / "d"))
    assert [path.name for path in tmp_path.rglob("*")] == ["kept", "file"]


def test_what_is_mounted_in_a_tree_is_not_removed(tmp_path, need):
    need("root")
    for name in ("tree/mount", "precious"):
        (tmp_path / name).mkdir(parents=True)
    (tmp_path / "precious/file").touch()
    remove = "from fleetprof.agent import files; files.remove('tree')"
    script = f'mount --bind precious tree/mount && exec "$0" -c "{remove}"'
    argv = ["unshare", "--mount", "sh", "-c", script, sys.executable]
    done = subprocess.run(argv, cwd=tmp_path, capture_output=True, text=True, check=False)
    assert f"[Errno {errno.EBUSY}]" in done.stderr
    assert (tmp_path / "precious/file").exists()
