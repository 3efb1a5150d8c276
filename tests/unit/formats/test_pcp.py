import pytest

from fleetprof.formats.pcp import read_pcp_hosts, read_units

PKG = "perfevent.hwcounters.rapl__RAPL_ENERGY_PKG.value"
DRAM = "perfevent.hwcounters.rapl__RAPL_ENERGY_DRAM.value"
CORES = "perfevent.hwcounters.rapl__RAPL_ENERGY_CORES.value"
OWN = "perfevent.hwcounters.RAPL_PACKAGE_ENERGY.value"
JOULE = 2**32


def read_pcp(path, **options):
    (reading,) = read_pcp_hosts(path, **options).values()
    return reading


def values(reading):
    return {series.name: series.values for series in reading.series}


@pytest.mark.parametrize(
    "text",
    [
        'Time,"disk.dev.read[sd a,1]","mem.util.free"\n'
        "2024-03-01 12:00:00,,9\n2024-03-01 12:00:02,1.5,8\n",
        'Time,"disk.dev.read-sd a,1","mem.util.free"\n1709294400.0,,9\n1709294402.0,1.5,8\n',
        'Time;"disk.dev.read[sd a,1]";"mem.util.free"\r\n12:00:00;;9\r\n12:00:02;1,5;8\r\n',
        'Time,n1:disk.dev.read["sd a,1"],n1:mem.util.free\n'
        "Fri Mar  1 12:00:00,?,9.000\nFri Mar  1 12:00:02,1.500,8.000\n",
        'Time local::disk.dev.read["sd a,1"] local::mem.util.free \n? 0.000 0.000 \n'
        "count / second Kbyte \nFri Mar  1 12:00:00 ? 9.000 \nFri Mar  1 12:00:02 1.500 8.000 \n",
        '[ 1] /a/b.0/disk.dev.read["sd a,1"]\n[ 2] /a/b.0/mem.util.free\n\n\t  1\t  2\n'
        "0.00\tFri Mar  1 12:00:00\t?\t9.000\n2.00\tFri Mar  1 12:00:02\t1.500\t8.000\n",
        '"Time","disk.dev.read[""sd a,1""]","mem.util.free",\n"none","count / second","Kbyte",\n'
        '"12:00:00","?","9",\n"12:00:02","1.5","8",\n',
    ],
)
def test_layouts_read_alike(file, text):
    reading = read_pcp(file(text), start=1709294400)
    assert values(reading) == {"disk.dev.read[sd a,1]": [None, 1.5], "mem.util.free": [9, 8]}
    assert reading.series[0].times == [1709294400, 1709294402]
    assert reading.status == "ok"
    is_dated = "2024-03-01" in text or "1709294400" in text
    assert [note.topic for note in reading.notes] == ([] if is_dated else ["undated"])


def test_rows_without_times_follow_the_start(file):
    reading = read_pcp(
        file('disk.dev.read["sd a,1"],mem.util.free\n?,9.000\n1.500,8.000\n'), start=50
    )
    assert values(reading) == {"disk.dev.read[sd a,1]": [None, 1.5], "mem.util.free": [9, 8]}
    assert [one.labels for one in reading.series] == [{"instance": "sd a,1"}, {}]
    assert reading.series[0].times == [50, 51]
    assert reading.notes == ["The rows have no readable times, and are taken as 1 s apart."]


def test_an_instance_may_be_a_path(file):
    reading = read_pcp(file('Time,"filesys.free-/dev/vg.a/lv.b"\n1,2\n'))
    assert values(reading) == {"filesys.free[/dev/vg.a/lv.b]": [2]}


def test_units_come_from_a_row_a_heading_or_pminfo(file):
    def units(text, **options):
        return [series.unit for series in read_pcp(file(text), **options).series]

    assert units("Time\ta.b\ta.c\nnone\tmillisec / second\tKbyte\n1\t2\t3\n") == ["ms/s", "KiB"]
    assert units('Time,"a.b[x](byte/s)"\n1,2\n') == ["B/s"]
    described = (
        "\na.b\n    Data Type: float\n    Semantics: counter  Units: millisec\n"
        "\na.c\n    Semantics: instant  Units: Kbyte\n"
    )
    known = read_units(file(described, "units"))
    assert units('Time,"a.b-x","a.c"\n1,2,3\n', units=known) == ["ms/s", "KiB"]


def test_pmreps_aligned_table(file):
    text = (
        "          d.d.read  d.d.read  m.u.free\n"
        "               sda       sdb          \n"
        "           count/s   count/s     Kbyte\n"
        "12:00:00       N/A       N/A       900\n"
        "12:00:01     1.000     2.000       800\n"
    )
    reading = read_pcp(file(text))
    assert values(reading) == {
        "d.d.read[sda]": [None, 1],
        "d.d.read[sdb]": [None, 2],
        "m.u.free": [900, 800],
    }
    assert "-o csv" in reading.notes[0]


def test_without_a_header_columns_are_numbered(file):
    reading = read_pcp(file("Fri Mar  1 12:00:00\t1.000\t?\nFri Mar  1 12:00:01\t2.000\t3.000\n"))
    assert values(reading) == {"column1": [1, 2], "column2": [None, 3]}
    assert "no names" in reading.notes[0]


def test_strings_are_no_series_and_bad_lines_are_counted(file):
    text = 'Time,"a.name","a.b"\n1,"x, y",5\npmrep: lost pmcd\n2,"x",oops\n3,"x",7\n4,"x'
    reading = read_pcp(file(text))
    assert values(reading) == {"a.b": [5, None, 7]}
    assert reading.status == "damaged"
    assert "2 unreadable lines, the first at line 3" in reading.notes[1]


def test_each_host_has_its_own_power(file):
    text = f'n-1.lab:{PKG}["cpu0"],n2:{PKG}["cpu0"]\n?,?\n{50 * JOULE},{70 * JOULE}\n'
    hosts = read_pcp_hosts(file(text))
    assert {host: values(one)["power"] for host, one in hosts.items()} == {
        "n-1.lab": [None, 50],
        "n2": [None, 70],
    }
    assert values(hosts["n2"])["power.package-0"] == [None, 70]


def rapl(file, columns, **options):
    header = ",".join(f'"{name}"' for name in columns)
    rows = zip((0, 2, 4), *columns.values(), strict=True)
    text = f"Time,{header}\n" + "".join(",".join(map(str, row)) + "\n" for row in rows)
    return values(read_pcp(file(text), **options))


def steady(rate):
    return ["", rate, rate]


def test_power_is_packages_and_dram_once_each(file):
    found = rapl(
        file,
        {
            f"{PKG}[cpu0]": steady(40 * JOULE),
            f"{PKG}[cpu8]": steady(40 * JOULE),
            f"{DRAM}[cpu0]": steady(5 * JOULE),
            f"{CORES}[cpu0]": steady(30 * JOULE),
            f"{OWN}[cpu0]": steady(40_000),
            "denki.rapl.sysfs[0-package-0]": steady(40),
            "denki.rapl.sysfs[0-psys]": steady(120),
        },
        packages={0: 0, 8: 1},
    )
    assert (found["power"], found["energy"]) == ([None, 85, 85], [None, 170, 170])
    assert (found["power.package-1"][1], found["energy.core-0"][1]) == (40, 60)


@pytest.mark.parametrize(
    "column",
    [
        {f"{OWN}[cpu0]": steady(40_000)},
        {"denki.rapl.sysfs[0-package-0]": steady(40), "denki.rapl.sysfs[0-uncore]": steady(3)},
        {f"{PKG}[cpu0]": [joules * JOULE for joules in (90_000, 90_080, 90_160)]},
    ],
)
def test_each_family_has_its_own_unit(file, column):
    assert rapl(file, column)["power"] == [None, 40, 40]


def test_cpus_of_one_socket_count_once(file):
    columns = {f"{PKG}[cpu{n}]": steady(40 * JOULE) for n in range(4)}
    assert rapl(file, columns, packages={0: 0, 1: 1, 2: 0, 3: 1})["power"] == [None, 80, 80]


def test_a_missing_zone_makes_the_total_unknown(file):
    columns = {f"{PKG}[cpu0]": steady(40 * JOULE), f"{DRAM}[cpu0]": ["", JOULE, ""]}
    assert rapl(file, columns)["power"] == [None, 41, None]


def test_several_cpus_give_no_total_without_their_sockets(file):
    header = ",".join(f'"{PKG}-cpu{n}"' for n in range(8))
    path = file(f"Time,{header}\n1{f',{40 * JOULE}' * 8}\n")
    reading = read_pcp(path)
    assert {"power", "energy"}.isdisjoint(values(reading))
    assert values(reading)["power.package-cpu7"] == [40]
    assert "--sockets" in reading.notes[0].remedy
    assert values(read_pcp(path, packages={0: 0, 4: 1}))["power"] == [80]


@pytest.mark.parametrize(
    "column",
    [{"denki.rapl-0-package-0": steady(45)}, {"denki.rapl.raw-package-0": [1200, 1290, 1380]}],
)
def test_denki_of_any_version_gives_watts(file, column):
    assert rapl(file, column)["power"] == [None, 45, 45]


def test_a_zone_that_pmrep_names_late_has_all_its_energy(file):
    text = (
        'Time,"a.b"\n0,1\n'
        'Time,"a.b","denki.rapl-0-package-0","denki.rapl-0-dram"\n2,1,40,5\n'
        'Time,"a.b","denki.rapl-0-package-0"\n4,1,40\n'
    )
    assert values(read_pcp(file(text)))["energy"] == [90, None]


def test_pmreps_legend_names_the_columns(file):
    text = (
        "12:00:00       N/A\n\n"
        '[ 1] - kernel.all.load["1 minute"] - none\n[ 2] - mem.util.free - Kbyte\n\n'
        "                 1         2\n12:00:01     1.000         2\n\n"
        "[ 1] - mem.util.free - Kbyte\n\n                 1\n12:00:02         1\n"
    )
    assert [(one.name, one.unit, one.values) for one in read_pcp(file(text)).series] == [
        ("kernel.all.load[1 minute]", "", [1]),
        ("mem.util.free", "KiB", [2, 1]),
    ]


@pytest.mark.parametrize(
    "instance",
    ["000002 (kthreadd)", "000003 (sec)", "7 /bin/a.py[1]", "8 sshd:a.b", "9 " + "x" * 2000],
)
def test_an_instance_is_never_a_unit_or_a_host(file, instance):
    hosts = read_pcp_hosts(file(f'Time,"proc.memory.rss-{instance}"\n1,2\n'))
    assert [(one.name, one.unit) for one in hosts[""].series] == [
        (f"proc.memory.rss[{instance}]", "")
    ]


def test_rows_below_an_unreadable_header_are_not_the_earlier_columns(file):
    reading = read_pcp(file('Time,"a.b"\n1,5\nTime,"??"\n2,6\n3,7\n'))
    assert values(reading) == {"a.b": [5]}
    assert "3 unreadable lines" in reading.notes[0]


def test_pmrep_may_name_its_host_in_each_row(file):
    header = 'Host,Interval,Time,"a.b"\n'
    text = f"{header}n1,0,2024-03-01 14:00:00 UTC+2,5\n{header}n2,0,2024-03-01 12:00:00 UTC+0,6\n"
    assert {
        host: (one.series[0].times, one.series[0].values, one.notes)
        for host, one in read_pcp_hosts(file(text)).items()
    } == {"n1": ([1709294400], [5], []), "n2": ([1709294400], [6], [])}


def test_a_spreadsheet_may_have_saved_it_again(file):
    reading = read_pcp(file('Time,a.b,a.c\n45352.5,0.25,"832,728"\n45352.50001157,0.5,7\n'))
    assert values(reading) == {"a.b": [0.25, 0.5], "a.c": [832728, 7]}
    assert reading.series[0].times == [1709294400, 1709294401]


def test_units_under_an_unreadable_header_begin_unnamed_columns(file):
    text = 'Time h:a.b.c\nnone count\n12:00:00 1.000\nTime h:a.b["x\nnone count\n12:00:01 2.000\n'
    hosts = read_pcp_hosts(file(text))
    found = {one.name: one.values for reading in hosts.values() for one in reading.series}
    assert found == {"a.b.c": [1], "column1": [2]}
