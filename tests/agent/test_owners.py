"""Each sample keeps its process and thread, within bounds that cost pids and never samples."""

import io
import os
from collections import Counter

import pytest

from fleetprof.agent.stacks import merge
from fleetprof.agent.stacks.fold import fold_to_files
from fleetprof.agent.stacks.slices import Slice
from fleetprof.agent.stacks.table import SAMPLE_BITS, packed
from fleetprof.formats.stacks import read_stacks
from fleetprof.model.profiles import Owner, StackTable


def samples_of(profile):
    found = Counter()
    for place, count in zip(profile.owner.tolist(), profile.samples.tolist(), strict=True):
        found[profile.owners[place]] += count
    return found


def merged(tmp_path, slices, limit=1 << 30):
    """Each slice is a list of owners, which have a sample each. They are merged after every one."""
    stem = str(tmp_path / "p")
    os.mkdir(stem + ".slices")
    for second, owners in enumerate(slices):
        part = Slice()
        stack = part.number(packed(0) + part.frame("app") + part.frame("f"))
        for n, owner in enumerate(owners):
            part.add(
                4 * second + n / len(owners), {part.owners[owner] | stack: 9 << SAMPLE_BITS | 1}
            )
        part.facts = {"events": [{"name": "cpu-clock", "modes": "", "has_periods": True}]}
        part.write(stem + ".slices")
        merge.compact(stem, [], limit, False)
    merge.finish(stem, [], limit)
    assert os.path.getsize(stem + ".stacks") < limit
    return read_stacks(stem, StackTable()).profiles[0]


def folded(tmp_path, lines):
    text = "".join(
        f"{who} {1 + n / 1000:.6f}: "
        + (f"{what}\n" if what else "1000 cpu-clock:\n\t 1f f (/a)\n\t 2f main (/a)\n\n")
        for n, (who, _, what) in enumerate(line.partition("|") for line in lines)
    )
    fold_to_files(io.BytesIO(text.encode()), str(tmp_path / "p"), (), 1 << 30)
    return read_stacks(tmp_path / "p", StackTable()).profiles[0]


def test_processes_share_their_stacks_and_keep_their_own_samples(tmp_path):
    one, other = Owner("my app", 7, "my app"), Owner("my app", 8, "io;1")
    profile = merged(tmp_path, [[one, other, one], [other] * 5])
    assert samples_of(profile) == {one: 2, other: 6}
    assert len(set(profile.stack)) == 1
    assert samples_of(profile.within((0, 2))) == {one: 2, other: 1}
    assert samples_of(profile.merged(profile.table.by_function())) == {one: 2, other: 6}


@pytest.mark.parametrize("limit", [1 << 30, 100_000])
def test_of_many_processes_the_small_give_up_their_pids(tmp_path, limit):
    hog = Owner("make", 5, "make")
    slices = [[hog] * 50 + [("cc", 10 + 1000 * s + n, "cc") for n in range(1000)] for s in range(3)]
    found = samples_of(merged(tmp_path, slices, limit))
    assert (found[hog], found.total()) == (150, 3150)
    assert len(found) < 130
    assert found["cc", None, "cc"] > 2870


def test_a_busy_latecomer_among_many_steady_workers_keeps_its_pid(tmp_path):
    workers, late = [("postgres", 10 + n, "postgres") for n in range(200)], ("postgres", 5, "x")
    found = samples_of(merged(tmp_path, [workers * 40, *[[*workers, *[late] * 10]] * 3]))
    assert found[late] == 30


def test_even_names_are_bounded(tmp_path):
    threads = [("java", 5, f"pool-{n}") for n in range(300)]
    programs = [(f"test-{n}", 10 + n, f"test-{n}") for n in range(300)]
    found = samples_of(merged(tmp_path, [threads * 2 + programs], 40_000))
    assert sum(count for owner, count in found.items() if owner[:2] == ("java", 5)) == 600
    assert found.total() == 900
    assert len(found) < 100


def test_perf_s_text_names_a_process_by_its_first_thread(tmp_path):
    lines = [
        "perf 0/0|PERF_RECORD_COMM: java:7/7",
        "C2 Compiler 7/9",
        "worker 20/21",  # of a process whose name comes only later
        "server 20/20",
        "sh 30/30",
        "cc 30/30|PERF_RECORD_COMM exec: cc:30/30",
        "cc 30/30",
        "java 7/7|PERF_RECORD_FORK(40:40):(7:7)",
        "child 40/41",
    ]
    assert samples_of(folded(tmp_path, lines)) == {
        ("java", 7, "C2 Compiler"): 1,
        ("server", 20, "worker"): 1,
        ("server", 20, "server"): 1,
        ("sh", 30, "sh"): 1,
        ("cc", 30, "cc"): 1,
        ("java", 40, "child"): 1,
    }


def test_text_with_only_the_ids_of_threads_has_no_owners(tmp_path):
    profile = folded(tmp_path, ["app 7", "app 8"])
    assert (profile.sample_count, len(profile.owner), list(profile.owners)) == (2, 0, [])
