"""perf stat's rows are all accounted for: repeats, kinds of core, cgroups, runs and locales."""

import json
import random
import subprocess

import pytest

from fleetprof.formats import perf_stat
from fleetprof.formats.perf_counts import Setup
from fleetprof.formats.perf_stat import Parser, read_perf_stat
from fleetprof.model.run import Capture, Execution
from fleetprof.store.totals import totals

STARTED = "# started on Fri Mar  1 12:00:00 2024\n\n"


def row(value, event, runtime=10**9, percent=100, time="", unit=""):
    return f"{time and f'{time:.9f},'}{value},{unit},{event},{runtime},{percent:.2f},,\n"


def found(reading):
    execution = Execution("node1", "app", None)
    return {one.name: one.value for one in totals(execution, Capture("perf-stat", reading))}


@pytest.mark.parametrize(
    "text",
    [
        row("2500.00", "task-clock", 25 * 10**8, unit="msec"),
        row(25 * 10**8, "task-clock", 25 * 10**8),  # 6.17
        row(25 * 10**8, "task-clock", 0),  # with --no-scale
        row("2500.000000", "task-clock", 25 * 10**8),  # 4.15
        '{"counter-value" : "2500000000.000000", "unit" : "", "event" : "task-clock", '
        '"event-runtime" : 2500000000, "pcnt-running" : 100.00}\n',
    ],
)
def test_a_clock_is_in_milliseconds_whatever_perf_printed(file, text):
    (clock,) = read_perf_stat(file(text)).scalars
    assert (clock.value, clock.unit) == (2500, "msec")


@pytest.mark.parametrize(
    "text",
    [
        '"1,900",msec,task-clock,"1,900,000,000",100.00\n"8,849",,cs,"1,900,000,000",100.00\n',
        "1.900;msec;task-clock;1.900.000.000;100,00\n8.849;;cs;1.900.000.000;100,00\n",
        "1 900,00;msec;task-clock;1 900 000 000;100\n8 849;;cs;1 900 000 000;100\n",
        "1900,msec,task-clock,1.9E+09,100\n8849.0,,cs,1900000000.0,100\n",
    ],
)
def test_numbers_as_spreadsheets_save_them(file, text):
    assert found(read_perf_stat(file(text))) == {"task-clock": 1900, "cs": 8849}


def cores(big, little, clock, time=1):
    """Each is (runtime, percent). The big cores have an IPC of 3, and the little ones of 0.5."""
    text = row(f"{clock / 1e6:.2f}", "task-clock", clock, time=time, unit="msec")
    for kind, times, cycles, ipc in ("core", big, 4000, 3), ("atom", little, 2000, 0.5):
        for event, value in ("cycles", cycles), ("instructions", int(cycles * ipc)):
            text += row(
                value if times[0] else "<not counted>", f"cpu_{kind}/{event}/", *times, time
            )
    return text


@pytest.mark.parametrize(
    ("big", "little", "clock", "cycles", "is_estimate"),
    [
        ((9 * 10**8, 90), (10**8, 10), 10**9, (3600, 200), False),
        ((10**9, 100), (0, 0), 10**9, (4000, 0), False),
        ((45 * 10**7, 45), (5 * 10**7, 5), 10**9, (3600, 200), True),
        # With -a, on as many cores of each kind.
        ((4 * 10**9, 100), (4 * 10**9, 100), 8 * 10**9, (4000, 2000), False),
        ((2 * 10**9, 50), (2 * 10**9, 50), 8 * 10**9, (4000, 2000), True),
    ],
)
def test_each_kind_of_core_counts_for_its_own_time(file, big, little, clock, cycles, is_estimate):
    reading = read_perf_stat(file(cores(big, little, clock) + cores(big, little, clock, time=2)))
    sums = found(reading)
    assert (sums["cpu_core/cycles/"] / 2, sums["cpu_atom/cycles/"] / 2) == cycles
    assert sums["ipc"] == pytest.approx((3 * cycles[0] + 0.5 * cycles[1]) / sum(cycles))
    assert ("ipc" in reading.estimated, bool(reading.notes)) == (is_estimate, is_estimate)


@pytest.mark.parametrize(
    "rows",
    [
        [(100, "cycles", 5), (1, "cs", 5), (400, "cycles", 5), (800, "instructions", 5)],
        [(1, "cs", 5), (100, "cycles", 5), (800, "instructions", 6), (400, "cycles", 6)],
        [(400, "cycles", 5), (800, "instructions", 5), (100, "cycles", 5), (1, "cs", 5)],
        [(400, "cycles", 5), (800, "instructions", 5), (100, "cycles", 6), (9, "instructions", 6)],
    ],
)
@pytest.mark.parametrize("time", ["", 1])
def test_a_ratio_is_of_one_group(file, rows, time):
    sums = found(read_perf_stat(file("".join(row(*one, time=time) for one in rows))))
    assert sorted(sums.values()) == sorted([2, *(value for value, _, _ in rows)])
    assert sums["ipc"] == 2


def test_namesakes_are_numbered(file):
    reading = read_perf_stat(file("".join(row(n, "uops") for n in (900, 500, 100, 900))))
    assert found(reading) == {"uops": 900, "uops#2": 500, "uops#3": 100}
    assert "1 repeated event (uops#4)" in reading.notes[0]


def test_a_cgroup_is_not_added_to_one_that_holds_it(file):
    groups = {"/a": 50, "/a/x": 20, "/ab": 7}
    sums = found(read_perf_stat(file("".join(row(n, f"cs,{g}") for g, n in groups.items()))))
    assert sums == {"cs": 57} | {f"cs[{group}]": n for group, n in groups.items()}


def test_an_interval_without_a_counter_is_no_idle_one(file):
    def read(percent):
        text = row(5, "cycles", time=1) + row("<not counted>", "cycles", 0, percent, time=2)
        return read_perf_stat(file(text))

    assert (read(100).estimated, read(0).estimated) == (set(), {"cycles"})


def test_only_ratios_of_multiplexed_counts_are_estimates(file):
    text = row(4, "cycles") + row(8, "instructions") + row(9, "branches")
    text += row(3, "branch-misses", percent=99.5)
    assert read_perf_stat(file(text)).estimated == {"branch-misses", "branch.miss_rate"}


@pytest.mark.parametrize(
    ("text", "note"),
    [
        ("30,,cs,0.52%,5,100.00,,\n", "means of several runs (`-r`), with a standard error of up"),
        ("30,,cs,5,100.00,12.5,tma_retiring\n,,,,,7.5,tma_bad\n", "2 values of tma_retiring, tma"),
        ("CPU0,10,,cs,5,100.00,,\nCPU1,20,,cs,5,100.00,,\n", "in 2 parts are summed: CPU0, CPU1"),
        (row(30, "cs", time=1) + "summary," + row(30, "cs"), "1 row of totals"),
        ("#REF!,,cycles,5,100.00,,\n" + row(30, "cs"), "1 unreadable line"),
        (row("3.0E+01", "cs"), "rounded 1 count"),
    ],
)
def test_what_is_not_in_the_tables_is_in_a_note(file, text, note):
    reading = read_perf_stat(file(text))
    assert found(reading) == {"cs": 30}
    assert [note in one for one in reading.notes] == [True]


@pytest.mark.parametrize("has_siblings", [False, True])
def test_a_thread_with_a_sibling_has_no_share_of_the_cores_slots(file, has_siblings):
    names = ("total-slots", "slots-issued", "slots-retired", "fetch-bubbles", "recovery-bubbles")
    path = file("".join(row(100, f"topdown-{name}") for name in names))
    reading = read_perf_stat(path, Parser(Setup(follows_threads=True, has_siblings=has_siblings)))
    assert ("topdown.retiring" in found(reading)) != has_siblings


@pytest.mark.parametrize("limit", ["_MOST_VALUES", "_MOST_EVENTS", "_MOST_ROWS_AT_ONCE"])
def test_past_a_limit_an_import_has_nothing_and_a_recording_its_beginning(file, monkeypatch, limit):
    monkeypatch.setattr(perf_stat, limit, 3)
    path = file(row(7, "cs", time=1) + "".join(row(1, f"e{n}", time=2) for n in range(4)))
    for parser, sums in (None, {}), (Parser(), {"cs": 7}):
        reading = read_perf_stat(path, parser)
        assert (reading.status, found(reading)) == ("damaged", sums)
        assert "too large" in reading.notes[0]


SPLITS = {
    None: [()],
    "cpu": [("CPU0",), ("CPU1",)],
    "core": [("S0-D0-C0", "2"), ("S0-D0-C1", "2")],
    "socket": [("S0", "8"), ("S1", "8")],
    "node": [("N0", "8"), ("N1", "8")],
    "thread": [("pool 1-41",), ("a,b;c-42",)],
}


def generated(draw):
    """A file as perf's util/stat-display.c prints it, its counts' sum, and its broken lines."""
    delimiter, mark = draw.choice([",", ";", "\t", "|", "::", None]), draw.choice(".,")
    split, is_timed = draw.choice(list(SPLITS)), draw.random() < 0.6
    has_variance, has_banner = not is_timed and draw.random() < 0.3, draw.random() < 0.5
    events = draw.choices(["cs", "uops", "cpu/event=0x3c,umask=1/", "sched:sched_switch"], k=4)
    text, whole, broken = "", 0, 0

    def real(value, digits):
        return f"{value:.{digits}f}".replace(".", mark)

    for _ in range(draw.randint(1, 3)):
        text += STARTED * has_banner
        for time in (1.5, 3) if is_timed else (None,):
            for event, source in ((e, s) for e in events for s in SPLITS[split]):
                whole += (value := draw.randrange(10 ** draw.randint(6, 12)))
                stamp, percent = f"{time or 0:.9f}", real(draw.choice([100, 33.3]), 2)
                if delimiter:
                    cells = [f"    {stamp}"] * is_timed + [*source, str(value), "", event]
                    cells += [real(1.25, 2) + "%"] * has_variance + ["1000", percent, "", ""]
                    text += delimiter.join(cells) + "\n"
                else:
                    pairs = {"interval": stamp} if is_timed else {}
                    pairs |= {split: json.dumps(source[0])} if split else {}
                    pairs |= {"counter-value": f'"{real(value, 6)}"', "event": f'"{event}"'}
                    pairs |= {"event-runtime": 1000, "pcnt-running": percent}
                    text += "{" + ", ".join(f'"{k}" : {v}' for k, v in pairs.items()) + "}\n"
                if draw.random() < 0.03:
                    text, broken = text + "the app says 12\n", broken + 1
    return text, whole, broken


def test_every_count_of_a_generated_file_is_read_and_every_other_line_counted(file):
    for seed in range(300):
        text, whole, broken = generated(random.Random(seed))
        reading = read_perf_stat(file(text))
        assert sum(found(reading).values()) == whole, text
        noted = [int(note.split()[2]) for note in reading.notes if "unreadable" in note]
        assert sum(noted) == broken, text


@pytest.mark.parametrize("form", [["-x", ","], ["-j"]])
@pytest.mark.parametrize("split", ["-A", "--per-core", "--per-socket"])
def test_real_runs_appended_to_one_file(tmp_path, need, form, split):
    path, flags = (
        tmp_path / "stat",
        [*form, "-a", split, "--append", "-e", "cpu-clock,cs,cpu-clock"],
    )
    for _ in range(2):
        subprocess.run([need("root", "perf"), "stat", *flags, "-o", path, "true"], check=True)
    reading = read_perf_stat(path)
    assert {"cpu-clock", "cs", "cs[recording 2]"} <= found(reading).keys()
    assert not any("unreadable" in note for note in reading.notes)
