from collections import Counter
from random import Random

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
        TOP_DOWN.replace('  "relax<float, 3>"', '"  ""relax<float"," 3>"""'),
        TOP_DOWN + "Total,312.5,2.0,\n",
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


@pytest.mark.parametrize("time", ["soon", "", "NaN"])
def test_a_bad_time_keeps_its_row_as_a_caller(file, time):
    reading = read(file(TOP_DOWN.replace("0.25", time)))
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


@pytest.mark.parametrize(
    ("rows", "stacks", "told"),
    [
        ("    deep,1\n   other,2", ["main;[unknown];deep", "main;[unknown];other"], "2 rows whose"),
        ("deep,1\nother,2", ["[unknown];deep", "[unknown];other"], "first at line 4"),
        ("  a,1\n  b<c,d>,0\n   e,2", ["main;a", "main;[unknown];e"], "1 unreadable line"),
    ],
    ids=["skipped levels", "trimmed indents", "unreadable caller"],
)
def test_a_lost_caller_is_unknown_and_not_another(file, rows, stacks, told):
    reading = read(file(f"Function Stack,CPU Time:Self\nTotal,0\n main,0\n{rows}\n"))
    assert weights(reading) == {f"Total;{stacks[0]}": 1000, f"Total;{stacks[1]}": 2000}
    assert told in reading.notes[0]


def test_reports_in_one_file_are_read_each_by_its_own_header(file):
    same = "Function\tModule\tCPU Time\nrelax\tsolver\t2\n"
    reading = read(file(SUMMARY + same + TOP_DOWN))
    assert (weights(reading), reading.scalars[0].value, reading.notes) == (WEIGHTS, 2.5, [])


@pytest.mark.parametrize("text", [TOP_DOWN, SUMMARY])
def test_a_second_result_is_named(file, text):
    one, both = read(file(text, "a")), read(file(text, "a"), file(text, "b"))
    assert (both.scalars, len(both.profiles)) == (one.scalars, len(one.profiles))
    assert both.notes[0].startswith("b is left out")
    assert "the report at line" in read(file(text * 2)).notes[0]


def test_numbers_that_are_not_read_are_named(file):
    reading = read(file("Function,CPU Time,Wait Time,Module\nTotal,1,2,a.so\nf,5%,0,a.so\n"))
    assert weights(reading) == {"Total;Total": 1000}
    assert "1 column of numbers left out: wait time" in reading.notes[0]
    assert "1 unreadable line, the first at line 3" in reading.notes[1]


@pytest.mark.parametrize("seed", range(4))
def test_every_time_is_under_its_own_callers_or_counted(file, seed):
    random = Random(seed)
    for _ in range(50):
        gap, mark = random.choice([",.", "\t.", ";,", "\t,"])
        lines, path, truth, spoilt = [f"Total{gap}0"], ["Total"], {}, 0
        for at in range(random.randint(1, 25)):
            name = random.choice(["f{}", "f<{}, 2>", "{}", "Function {}", "é{}"]).format(at)
            path = [*path[: random.randint(1, len(path))], name]
            ms, indent = random.randint(1, 10**7), " " * (len(path) - 1)
            cell = f"{ms / 1000:.6f}".replace(".", mark)
            fate = random.choices(["whole", "garbled", "split"], [8, 1, 1])[0]
            cell = {"whole": cell, "garbled": "#" + cell, "split": cell + gap + "1"}[fate]
            lines.append(indent + (f'"{name}"' if "," in name else name) + gap + cell)
            spoilt += fate != "whole"
            truth |= {name: (path, ms)} if fate == "whole" else {}
        reading = read(file("\n".join([f"Function Stack{gap}CPU Time:Self", *lines, ""])))
        found = weights(reading) if truth else {}
        assert len(found) == len(truth)
        for stack, weight in found.items():
            path, ms = truth[stack.rpartition(";")[2]]
            assert weight == pytest.approx(ms)
            assert all(a in (b, "[unknown]") for a, b in zip(stack.split(";"), path, strict=True))
        assert (f"has {spoilt} unreadable" in " ".join(reading.notes)) == bool(spoilt)


@pytest.mark.parametrize("seed", range(4))
def test_every_number_of_a_summary_is_a_scalar_or_counted(file, seed):
    random = Random(seed)
    for _ in range(50):
        lines, whole, spoilt = ["Hierarchy Level,Metric Name,Metric Value"], [], 0
        for value in random.sample(range(1, 10**6), 12):
            start = f"{random.randint(0, 3)},{random.choice(['Other', 'CPU Time', 'f'])}"
            table = f"0,Top\n0,Function,Module,CPU Time\n0,g,a.so,N/A\n{start},a.so,{value}"
            good = [f"{start},{value}", f"{start},{value}s", f"{start},{value}%", table]
            bad = [f"{start},{value} GHz", f"f,{value}", f"0,Top\n{start},{value},5", table + ",5"]
            lines.append(random.choice(good + bad))
            whole += [value] if lines[-1] in good else []
            spoilt += lines[-1] in bad
        reading = read(file("\n".join([*lines, ""])))
        assert [one.value for one in reading.scalars if one.value] == whole
        assert len({one.metric for one in reading.scalars}) == len(reading.scalars)
        assert (f"has {spoilt} unreadable" in " ".join(reading.notes)) == bool(spoilt)
