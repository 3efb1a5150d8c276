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
    assert (reading.status, reading.notes) == ("ok", [])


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
