from contextlib import suppress

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from fleetprof.errors import UsageError
from fleetprof.formats.detect import detect
from fleetprof.formats.folded import read_folded
from fleetprof.formats.pcp import read_pcp_hosts
from fleetprof.formats.perf_stat import read_perf_stat
from fleetprof.formats.table import read_table
from fleetprof.formats.vtune import read_vtune_reports
from fleetprof.model.profiles import StackTable

FILES = [
    ("perf-script", "# header\napp 7 1.000000: 10 cycles:\n\t4f main+0x1 (/app)\n\n"),
    ("perf-script", "     app 7 [001] 1.000000: 10 cycles:  4f main+0x1 (/app)\n"),
    ("perf-script", "app 7 cycles:\n\t4f main (/app)\n\n"),
    ("folded", "app;main 3\napp;main;work (a.py:3) 4\n"),
    ("folded", "main 3\nidle 4\n"),
    ("folded", "time;sleep 3\ntime;1;wait 4\n"),
    ("perf-stat", "./app\n1.000000000,30,,cycles,5,100.00,,\n2.000000000,30,,cycles,5,100.00,,\n"),
    ("perf-stat", '{"counter-value" : "3", "unit" : "", "event" : "cycles"}\n'),
    ("vtune", "Function Stack,CPU Time:Self,Module\nTotal,0,x\n main,1.5,x\n"),
    ("vtune", "Hierarchy Level\tMetric Name\tMetric Value\n0\tElapsed Time\t1\n0\ta\tb\tc\n"),
    ("pcp", 'Time,"mem.util.free"\n2024-03-01 12:00:00,5\n'),
    ("pcp", "Fri Mar  1 12:00:00\t1.000\t?\n"),
    ("pcp", 'n1:kernel.all.load["1 minute"],n1:mem.freemem\nnone,byte\n1.000,?\n'),
    ("pcp", "    k.a.load  m.u.free\n    1 minute\n       0.500       900\n"),
    ("table", "time,node1,node2\n0,100,200\n"),
    ("table", "time,n1.lab.example,cpu.busy\n0,100,200\n"),
    ("table", "# hostname;interval;timestamp;%user\nn1;1;2024-03-01 12:00:00 UTC;3.0\n"),
]


@pytest.mark.parametrize(("name", "text"), FILES)
def test_formats_are_told_by_content(file, name, text):
    assert detect(file(text), "input.txt") == name
    for encoding in ("utf-8-sig", "utf-16", "utf-16-be", "utf-32", "utf-32-le"):
        assert detect(file(text.replace("\n", "\r\n"), encoding=encoding), "input.txt") == name


@pytest.mark.parametrize(
    ("content", "advice"),
    [
        (b"PERFILE2\0\0", "perf script -i"),
        (b"\x7fELF\0\0\0", "is binary"),
        (" \n", "is empty"),
        ("Chapter 1\nIt was the year 1984\n", "unknown format"),
        ("name,age\nAda,36\n", "has no time column"),
        ("time,power\n", "has no rows"),
        ("time;power (W)\r\n;\r\n", "has no rows"),
        ("time,power\n14 Mai 2026,3\n", '"14 Mai 2026", in the column time, is no known form'),
        ("time,phase\n1,warm\n", "no column of numbers"),
        ("2026-03-14 10:00:00,0.5,7\n2026-03-14 10:00:01,0.5,7\n", "has no header"),
        (" r  b   swpd   free\n 1  0  0  900\n", "vmstat -t"),
        ("disk- ------------reads------------\n", "sar -d"),
        ('{"a": 1}\n', "unknown format"),
        ("# only a comment\n", "unknown format"),
        (" Performance counter stats for 'true':\n\n   51   page-faults\n", "-x or -j"),
    ],
)
def test_other_files_are_refused_by_name(file, content, advice):
    with pytest.raises(UsageError, match=rf"input\.txt: .*{advice}"):
        detect(file(content), "input.txt")


PIECES = st.sampled_from([*'\n\n,;\t "?#0:-[]/', "1e999", "9" * 30, "\0", "²", "time", "99:99"])


@settings(deadline=None, max_examples=200)
@given(st.sampled_from(FILES), st.lists(st.tuples(st.integers(0, 99), st.integers(0, 9), PIECES)))
def test_no_damage_makes_a_reader_raise(tmp_path_factory, sample, edits):
    text = sample[1] * 2
    for place, length, piece in edits:
        text = text[:place] + piece + text[place + length :]
    path = tmp_path_factory.getbasetemp() / "damaged"
    path.write_text(text)
    with suppress(UsageError):
        detect(path, path.name)
    readings = [read_perf_stat(path), read_table(path), *read_pcp_hosts(path).values()]
    for reading in [
        *readings,
        read_folded(path, StackTable()),
        read_vtune_reports([path], StackTable()),
    ]:
        assert reading.status == "ok" or reading.notes
        for series in reading.series:
            assert len(series.times) == len(series.values)
            assert series.times == sorted(set(series.times))
