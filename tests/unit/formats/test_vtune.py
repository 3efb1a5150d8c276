from collections import Counter

import pytest

from fleetprof.formats.vtune import read_vtune_reports
from fleetprof.model.profiles import Frame, StackTable
from tests.synthetic import frames_of, names_of

TOP_DOWN = """war:Column filter is ON.
Function Stack,CPU Time:Total,CPU Time:Self,Module
Total,100.0,0.0,[Unknown]
 main,100.0,0.25,solver
  "relax<float, 3>",50.0,0.5,solver
   clear_page,25.0,0.5,vmlinux
  save;all,37.5,0.75,libio.so
"""
WEIGHTS = {
    "Total;main": 250,
    "Total;main;relax<float, 3>": 500,
    "Total;main;relax<float, 3>;clear_page": 500,
    "Total;main;save:all": 750,
}
HOTSPOTS = "Function\tCPU Time\tModule\nrelax\t1.5\tsolver\nsave\t0.25\tio\nrelax\t0.5\tother\n"
SUMMARY = """Hierarchy Level,Metric Name,Metric Value
0,Elapsed Time,2.5
1,CPU Time,2.0
2,Effective Time,1.5
3,Poor,1.25
1,CPI Rate,0.5
1,Back-End Bound,60.0
2,Other,4.0
2,DRAM Bound,N/A with HT on
1,Retiring,30.0
2,Other,2.0
0,Top Hotspots,
0,Function,Module,CPU Time
0,"relax<float, 3>",solver,1.5
0,Effective Core Utilization,20.0% (0.8 out of 4)
0,Collection and Platform Info,
1,Application Command Line,./solver "-n" "3,4" "a
b"
1,Result Size,4096
"""


def read(*paths):
    return read_vtune_reports(paths, StackTable())


def weights(reading):
    summed = Counter()
    for name, weight in zip(names_of(reading.profiles[0]), reading.profiles[0].weight, strict=True):
        summed[name] += weight
    return summed


@pytest.mark.parametrize(
    "text",
    [
        TOP_DOWN,
        TOP_DOWN.replace("\n", "\r\n"),
        TOP_DOWN.replace(",", "\t").replace("\t 3", ", 3"),
        TOP_DOWN.replace(",", "|").replace("| 3", ", 3").replace("0.", "0,").replace(".5", ",5"),
        TOP_DOWN.replace('  "relax', '"  relax'),
    ],
)
def test_top_down_becomes_stacks_of_self_time(file, text):
    reading = read(file(text))
    assert (weights(reading), reading.notes) == (WEIGHTS, [])
    assert reading.profiles[0].seconds_per_weight == 0.001
    frames = frames_of(reading.profiles[0])
    kernel = {name for name, frame in frames.items() if frame.kernel}
    assert (kernel, frames["main"].module) == ({"clear_page"}, "solver")


def test_frames_keep_their_binary_file_and_address(file):
    head = "Function,CPU Time,Module,Source File,Start Address\n"
    (profile,) = read(file(f"{head}f,1,a.so,f.c,0x4f0\nf,2,b.so,[Unknown],0\n")).profiles
    leaves = [profile.table.frames[leaf] for leaf in profile.table.leaf[profile.stack]]
    assert leaves == [Frame("f", "a.so", offset=0x4F0, file="f.c"), Frame("f", "b.so")]


def test_columns_are_found_by_name(file):
    text = 'CPU Time:Self,Function Stack\n0,Total\n1, main\n2,  "f<a, b>"\n'
    assert weights(read(file(text))) == {"Total;main": 1000, "Total;main;f<a, b>": 2000}


def test_a_bad_time_keeps_its_row_as_a_caller(file):
    reading = read(file(TOP_DOWN.replace("0.25", "soon")))
    assert weights(reading) == {name: ms for name, ms in WEIGHTS.items() if name != "Total;main"}
    assert "1 unreadable line, the first at line 4" in reading.notes[0]


def test_total_percentages_alone_give_shares_and_no_seconds(file):
    reading = read(file("Function Stack,CPU Time:Total\nTotal,100\n main,100\n  f,70\n"))
    assert weights(reading) == {"Total;main": 30, "Total;main;f": 70}
    assert reading.profiles[0].seconds_per_weight is None


def test_hotspots_are_flat(file):
    assert weights(read(file(HOTSPOTS))) == {"Total;relax": 2000, "Total;save": 250}


def test_summary_becomes_scalars(file):
    reading = read(file(SUMMARY))
    assert {one.metric: (one.value, one.unit) for one in reading.scalars} == {
        "Elapsed Time": (2.5, "s"),
        "CPU Time": (2, "s"),
        "Effective Time": (1.5, "s"),
        "Poor": (1.25, "s"),
        "CPI Rate": (0.5, ""),
        "Back-End Bound": (60, "%"),
        "Other": (4, "%"),
        "DRAM Bound": (None, "%"),
        "Retiring": (30, "%"),
        "Retiring/Other": (2, "%"),
        "CPU Time[relax<float, 3>]": (1.5, "s"),
        "Effective Core Utilization": (20, "%"),
        "topdown.backend": (60, "%"),
        "topdown.retiring": (30, "%"),
        "ipc": (2, "insn/cycle"),
    }
    assert reading.notes == []


def test_reports_of_one_result_are_not_added_up(file):
    reading = read(file(HOTSPOTS, "a"), file(TOP_DOWN, "b"), file(SUMMARY, "c"))
    assert (weights(reading), reading.scalars[0].value) == (WEIGHTS, 2.5)


def test_a_damaged_report_costs_only_itself(file):
    reading = read(file("war:Column filter is ON.\n", "a"), file(HOTSPOTS, "b"))
    assert (reading.status, sum(reading.profiles[0].weight)) == ("damaged", 2250)
    assert reading.notes[0].startswith("a has no header")
