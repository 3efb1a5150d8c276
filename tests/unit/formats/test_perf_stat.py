import subprocess

import pytest

from fleetprof.formats.counters import default_events, derive
from fleetprof.formats.perf_stat import read_perf_stat

INTERVALS = """# started on Fri Mar  1 12:00:00 2024

     1.000000000;900.50;msec;task-clock;900500000;100.00;0.900;CPUs utilized
     1.000000000;4000;;cycles;900500000;50.00;;
     1.000000000;8000;;instructions;900500000;50.00;2.00;insn per cycle
     1.000000000;;;;;0.10;stalled cycles per insn
     2.000000000;<not counted>;msec;task-clock;0;100.00;;
     2.000000000;1000;;cycles;1000;100.00;;
     2.000000000;500;;instructions;1000;100.00;;
"""


@pytest.mark.parametrize("cell", ["", "n/a", "NaN", "about 900"])
def test_a_damaged_count_is_not_read_from_the_time_beside_it(tmp_path, cell):
    (path := tmp_path / "perf.csv").write_text(INTERVALS.replace(";900.50;", f";{cell};"))
    reading = read_perf_stat(path)
    series = {one.metric: list(one.values) for one in reading.series}
    assert (series["cycles"], reading.scalars) == ([4000, 1000], [])
    assert any("1 unreadable line, the first at line 3" in str(note) for note in reading.notes)


def scalars(path):
    return {one.metric: one.value for one in read_perf_stat(path).scalars}


@pytest.mark.parametrize(
    "text",
    [
        INTERVALS,
        INTERVALS.replace(";", ","),
        INTERVALS.replace(";", "\t").replace("\n", "\r\n"),
        INTERVALS.replace(".", ","),
        "".join('"' + line.replace(";", '";"') + '"\n' for line in INTERVALS.splitlines()[2:]),
        "perf stat -x ; -I 1000 ./solver\n" + INTERVALS.replace("     ", ""),
    ],
)
def test_intervals_become_series(file, text):
    reading = read_perf_stat(file(text))
    assert {one.metric: one.values for one in reading.series} == {
        "task-clock": [900.5, None],
        "cycles": [4000, 1000],
        "instructions": [8000, 500],
        "ipc": [2, 0.5],
    }
    assert [time - reading.series[0].start for time in reading.series[0].times] == [1, 2]
    assert [note.split(",")[0] for note in reading.notes] == ["Multiplexed"]


@pytest.mark.parametrize(
    "text",
    [
        "30,,cycles,5,100.00,,\n",
        "30,,cycles,0.52%,5,100.00,,\n",
        "CPU0,10,,cycles,5,100.00,,\nCPU1,20,,cycles,5,100.00,,\n",
        "S0-D0-C0,2,10,,cycles,5,100.00,,\nS0-D0-C1,2,20,,cycles,5,100.00,,\n",
        "my, thread-7,10,,cycles,5,100.00,,\nw-8,20,,cycles,5,100.00,,\n",
        "30,,cycles,5,100.00,,\n30,,cycles,5,100.00,,\n",
        '{"counter-value" : "30.00", "unit" : "", "event" : "cycles", "pcnt-running" : 100,00\n',
    ],
)
def test_every_layout_gives_the_whole_count(file, text):
    assert scalars(file(text)) == {"cycles": 30}


def test_what_was_not_counted_is_null(file):
    text = "<not supported>,,cycles:u,0,100.00,,\n0,,cs:u,5,100.00,,\n7,,faults:u,5,100.00,,\n"
    assert scalars(file(text)) == {"cycles:u": None, "cs:u": None, "faults:u": 7}


def test_an_event_may_hold_the_delimiter(file):
    assert scalars(file("9,,cpu/event=0x3c,umask=0/,5,100.00,,\n")) == {
        "cpu/event=0x3c,umask=0/": 9
    }


def test_hybrid_cores_have_ratios_apart_and_together():
    counts = {"cpu_core/cycles/": 100, "cpu_core/instructions/": 300}
    counts |= {"cpu_atom/cycles/": 300, "cpu_atom/instructions/": 300}
    ratios = {one.metric: one.value for one in derive(counts)}
    assert ratios == {"ipc": 1.5, "ipc.cpu_core": 3, "ipc.cpu_atom": 1}


def test_top_down_shares_from_slots():
    names = ("total-slots", "slots-issued", "slots-retired", "fetch-bubbles", "recovery-bubbles")
    counts = {f"topdown-{name}": n for name, n in zip(names, (200, 90, 80, 40, 10), strict=True)}
    assert {one.metric.partition(".")[2]: one.value for one in derive(counts)} == {
        "retiring": 40,
        "bad_speculation": 10,
        "frontend": 20,
        "backend": 30,
    }


def test_both_sides_of_a_ratio_are_asked_for_in_one_group():
    assert default_events(["cpu/cpu-cycles", "cpu/instructions"])[-1] == "{cycles,instructions}"


def test_a_bad_first_row_is_counted_and_is_no_preamble(file):
    notes = read_perf_stat(file(INTERVALS.replace("900.50", "#REF"))).notes
    assert "1 unreadable line, the first at line 3" in notes[-1]


def test_a_cut_file_keeps_its_whole_rows(file):
    reading = read_perf_stat(file(INTERVALS[:-28]))
    assert (reading.status, reading.series[2].values) == ("damaged", [8000, None])


@pytest.mark.parametrize("flags", [["-x", ","], ["-j"], ["-x", ";", "-r", "2"]])
def test_real_perf_stat(tmp_path, need, flags):
    path = tmp_path / "stat"
    command = [need("root", "perf"), "stat", *flags, "-e", "page-faults", "-o", path, "true"]
    subprocess.run(command, check=True)
    assert 10 < scalars(path)["page-faults"] < 10_000
