import subprocess

import pytest

from fleetprof.formats.table import read_table

NOON = 1_709_294_400.0  # 2024-03-01 12:00:00 UTC


def values(reading):
    return {series.name: series.values for series in reading.series}


@pytest.mark.parametrize(
    "text",
    [
        "time,a,b\n1,0.5,1200\n2,,7\n",
        "time;a;b\r\n1;0,5;1.200\r\n2;N/A;7\r\n",
        "time\ta\tb\n1\t0.5\t1,200\n2\t?\t7",
        '\ufeff"time","a","b"\n"1","0,5","1200"\n"2","","7"\n',
        "Power log, rack 4\n\ntime,a,b,\n1,0.5,1200,\n,,,\n2,nan,7,\n",
        "# time a b\n 1   0.5  1200\n# paused\n 2   -  7\n",
        "a|b|Time (ms)\n0.5|1200|1000\nnull|7|2000\n",
        "time,a,b\n2,,7\n1,0.5,1200\n",
        "time,a,b\n1,0.5,1200\ntime,a,b\n2,,7\n",
    ],
)
def test_dialects_read_alike(file, text):
    reading = read_table(file(text))
    assert values(reading) == {"a": [0.5, None], "b": [1200, 7]}
    assert reading.series[0].times == [1, 2]
    assert (reading.status, reading.notes) == ("ok", [])


@pytest.mark.parametrize("encoding", ["utf-16", "utf-16-le", "utf-16-be", "utf-32", "utf-32-be"])
def test_any_unicode_is_read(file, encoding):
    assert values(read_table(file("time,é\n1,2\n", encoding=encoding))) == {"é": [2]}


def test_bytes_that_are_not_unicode_cost_only_their_letters(file):
    assert values(read_table(file("time,°C\n1,2\n", encoding="cp1252"))) == {"\ufffdC": [2]}


@pytest.mark.parametrize(
    "stamp",
    [
        "1709294400",
        "1709294400000",
        "2024-03-01 12:00:00",
        "2024-03-01 12:00:00 UTC",
        "2024-03-01T13:30:00+01:30",
        "2024-03-01T12:00:00.000Z",
        "2024/03/01 12:00",
        "01.03.2024 12:00:00",
        "3/1/2024 12:00:00 PM",
        "Fri Mar  1 12:00:00",
        "Fri Mar  1 12:00:00 UTC 2024",
        "12:00:00",
    ],
)
def test_stamps_become_unix_time(file, stamp):
    assert read_table(file(f"time,a\n{stamp},1\n"), start=NOON - 5).series[0].times == [NOON]


def test_times_of_day_run_past_midnight(file):
    assert read_table(file("time a\n23:59:59 1\n00:00:01 2\n")).series[0].times == [86399, 86401]


def test_date_and_time_may_be_two_columns(file):
    for gap in ", ":
        text = f"date{gap}time{gap}a\n2024-03-01{gap}12:00:00{gap}1\n"
        assert read_table(file(text)).series[0].times == [NOON]


def test_samples_within_one_second_are_spread_over_it(file):
    reading = read_table(file("time,a\n10,1\n10,2\n11,3\n"))
    assert (reading.series[0].times, reading.series[0].values) == ([10, 10.5, 11], [1, 2, 3])


def test_unreadable_lines_are_counted_and_cost_only_themselves(file):
    reading = read_table(file("time,a,b\n1,1,2\nsensor,went,away\n2,x7,4\n3,5,6,7\n4,7,8\n"))
    assert values(reading) == {"a": [1, None, 7], "b": [2, 4, 8]}
    assert reading.notes == ["input.txt has 3 unreadable lines, the first at line 3."]


def test_a_cut_row_is_left_out(file):
    reading = read_table(file("time,a,b\n1,1,2\n2,3"))
    assert (reading.status, values(reading)) == ("damaged", {"a": [1], "b": [2]})


def test_no_rows_is_empty_and_no_file_is_damaged(file, tmp_path):
    assert read_table(file("time,a\n")).status == "empty"
    assert read_table(tmp_path / "absent").status == "damaged"


def test_units(file):
    text = "time,power [W],heat (J),ops\n1,45.5 W,3,9\n"
    reading = read_table(file(text), units={"ops": "1/s"})
    assert [(s.metric, s.unit, s.kind, s.values) for s in reading.series] == [
        ("power", "W", "gauge", [45.5]),
        ("heat", "J", "gauge", [3]),
        ("ops", "1/s", "gauge", [9]),
    ]


def test_rows_about_several_things_name_them(file):
    text = (
        "# hostname;interval;timestamp;CPU;%user\n"
        "n1;1;2024-03-01 12:00:00 UTC;-1;30,00\nn1;1;2024-03-01 12:00:00 UTC;0;60,00\n"
        "# hostname;interval;timestamp;IFACE;rxkB/s\nn1;1;2024-03-01 12:00:00 UTC;eth0;4,50\n"
    )
    assert values(read_table(file(text))) == {
        "%user": [30],
        "%user[0]": [60],
        "rxkB/s[eth0]": [4.5],
    }
    assert values(read_table(file("time,metric,value\n1,a,5\n1,b,6\n"))) == {"a": [5], "b": [6]}
    assert values(read_table(file("time,CPU\n1,5\n2,6\n"))) == {"CPU": [5, 6]}


def gpus(ids="01", ticks=4, lag=0.003, column="index", order=lambda tick, ids: ids):
    """As nvidia-smi prints them: the first device is busy, and the others are idle."""
    rows = [f"timestamp, {column}, utilization.gpu [%], power.draw [W]"]
    for tick in range(ticks):
        for place, id in enumerate(order(tick, ids)):
            use = "100 %, 300.00 W" if id == ids[0] else "0 %, 50.00 W"
            rows.append(f"2024/03/01 12:00:{tick + place * lag:06.3f}, {id}, {use}")
    return "\n".join(rows) + "\n"


@pytest.mark.parametrize(
    "how",
    [
        {},
        {"lag": 0},
        {"lag": 0.5},
        {"ticks": 1},
        {"ticks": 2},
        {"ids": "01234567", "lag": 0.1},
        {"ids": [str(n) for n in range(256)]},
        {"ids": "37", "column": "gpu_id"},
        {"ids": "37", "column": "minor_number", "lag": 0},
        {"ids": ["GPU-5f", "GPU-c2"], "column": "uuid"},
        {"ids": "012", "order": lambda tick, ids: ids[::-1] if tick % 2 else ids, "ticks": 30},
    ],
    ids=lambda how: " ".join(how) or "plain",
)
def test_devices_stay_apart_however_their_rows_are_stamped(file, how):
    reading = read_table(file(gpus(**how)))
    (busy, *idle), ticks = how.get("ids", "01"), how.get("ticks", 4)
    expected = {f"utilization.gpu[{busy}]": [100] * ticks, f"power.draw[{busy}]": [300] * ticks}
    for id in idle:
        expected |= {f"utilization.gpu[{id}]": [0] * ticks, f"power.draw[{id}]": [50] * ticks}
    assert (values(reading), reading.notes) == (expected, [])
    assert (reading.series[1].metric, reading.series[1].labels) == ("power.draw", {"device": busy})


def test_a_device_number_may_have_a_decimal_point(file):
    plain, resaved = (values(read_table(file(gpus(ids=ids)))) for ids in ("01", ["0.0", "1.0"]))
    assert resaved == plain
    assert resaved["power.draw[1]"] == [50] * 4


def test_a_device_may_miss_a_turn(file):
    text = gpus(ticks=20, order=lambda tick, ids: ids[:1] if tick == 7 else ids)
    assert values(read_table(file(text)))["power.draw[1]"] == [50] * 19


def test_a_state_that_changes_does_not_split_a_device(file):
    rows = (f"{t}.00{n},{n},{'P0' if t + n < 3 else 'P8'},{n}\n" for t in range(6) for n in (0, 1))
    found = values(read_table(file("time,index,pstate,load\n" + "".join(rows))))
    assert found == {"load[0]": [0] * 6, "load[1]": [1] * 6}


@pytest.mark.parametrize(
    ("name", "cells", "step"),
    [
        ("index", range(40), 0.01),
        ("index", range(4), 1),
        ("cpu", [5, 6, 5, 7, 7, 5, 9, 6, 6, 5], 1),
        ("gpu", [0, 0, 100, 100, 0, 0, 100, 100], 1),
        ("load", [0, 100] * 10, 1),
    ],
)
def test_a_row_counter_or_a_measure_is_no_device(file, name, cells, step):
    rows = "".join(f"{n * step},{cell},7\n" for n, cell in enumerate(cells))
    reading = read_table(file(f"time,{name},a\n{rows}"))
    assert (values(reading), reading.notes) == ({name: [*cells], "a": [7] * len(cells)}, [])


def test_devices_that_no_column_names_are_not_merged_in_silence(file):
    (note,) = read_table(file(gpus(ids="77", column="fan"))).notes
    assert "2 rows for each moment" in note.problem
    assert "add a column `index`" in note.remedy


def test_columns_that_differ_only_in_their_unit_stay_apart(file):
    reading = read_table(file("time,mem (MB),mem (%)\n1,512,25\n2,1024,50\n"))
    assert values(reading) == {"mem": [512, 1024], "mem#2": [25, 50]}


def test_sar_stamps_its_headers_and_adds_averages(file):
    text = (
        "Linux 6.1.0 (n1) \t03/01/24 \t_x86_64_\t(2 CPU)\n\n"
        "11:59:59 AM  CPU  %user\n12:00:00 PM  all  7.00\nAverage:  all  7.00\n"
    )
    reading = read_table(file(text), start=NOON)
    assert (values(reading), reading.series[0].times) == ({"%user": [7]}, [NOON])
    assert [note.topic for note in reading.notes] == ["summaries"]


def test_real_vmstat_has_no_times_and_a_first_row_since_boot(file, need):
    once = subprocess.run([need("vmstat")], capture_output=True, text=True, check=True).stdout
    reading = read_table(file(once * 2), start=NOON)
    free = next(series for series in reading.series if series.metric == "free")
    assert free.times == [NOON, NOON + 1]
    assert reading.notes[0] == "input.txt has no time column; rows are taken as 1 s apart."
    assert "2 lines of averages since boot" in reading.notes[1]
    assert free.values == [None, float(once.splitlines()[2].split()[3])]


def test_a_quoted_cell_may_hold_lines_and_an_open_quote_spoils_only_its_own(file):
    text = 'time,"the\nphase",a\n1,"warm\n\n2,up",5\n2,"open,6\n3,"steady",7\n4,12" disk,8\n'
    reading = read_table(file(text))
    assert values(reading) == {"a": [5, None, 7, 8]}
    assert "left out: the phase" in reading.notes[0]


@pytest.mark.parametrize(
    ("text", "unit", "expected"),
    [
        ("time,a\n1,900 ms\n2,1.5 s\n3,4 W\n", "ms", [900, 1500, None]),
        ("time,a [KiB]\n1,2 MiB\n2,3\n", "KiB", [2048, 3]),
        ("time;a\n1;\uff11\uff12\uff0e\uff15\n2;\u22123\n", "", [12.5, -3]),
        ("time;a;b\n1;1.250;0.5\n2;1.5;0,5\n", "", [1.25, 1.5]),
        ("time\tstate\ta\n1\twarm up\t5\n2\tsteady\t6\n", "", [5, 6]),
    ],
)
def test_a_column_has_one_unit_however_its_cells_are_spelt(file, text, unit, expected):
    series = read_table(file(text)).series[0]
    assert (series.metric, series.unit, series.values) == ("a", unit, expected)


def test_the_long_form_has_a_unit_for_each_metric(file):
    reading = read_table(file("time,metric,value,unit\n1,heat,5,J\n2,load,6,%\n4,load,7,%\n"))
    assert [(one.name, one.unit, one.values) for one in reading.series] == [
        ("heat", "J", [5]),
        ("load", "%", [6, 7]),
    ]


def test_a_device_called_total_is_no_footer(file):
    reading = read_table(file("disk,time,a\nsda,1,5\ntotal,1,9\nTotal,,14\n"))
    assert values(reading) == {"a[sda]": [5], "a[total]": [9]}
    assert "1 line of totals" in reading.notes[0]


def test_devices_stay_apart_in_a_table_that_is_sorted_by_them(file):
    rows = "".join(f"{time},{gpu},{gpu}\n" for gpu in (0, 1) for time in range(300))
    assert values(read_table(file(f"time,gpu,a\n{rows}"))) == {"a[0]": [0] * 300, "a[1]": [1] * 300}


def test_a_collectors_table_of_several_hosts_keeps_them_apart(file):
    text = "time,host,a,a,a#2\n1,n1,1,2,3\n1,n2,5,6,7\n"
    found = values(read_table(file(text)))
    assert [found[f"{name}[n2]"] for name in ("a", "a#2", "a#2#2")] == [[5], [6], [7]]


@pytest.mark.parametrize(("end", "topics"), [("12", ["cut"]), ("12\n", []), ("1252", [])])
def test_a_last_number_that_may_be_cut_is_named(file, end, topics):
    reading = read_table(file(f"time,a\n1,1250\n2,1251\n3,{end}"))
    assert [note.topic for note in reading.notes] == topics
