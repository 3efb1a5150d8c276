"""Real sysstat in several locales, and the days that it would take too long to record."""

import os
import subprocess

import pytest

from fleetprof.errors import UsageError
from fleetprof.formats.detect import detect
from fleetprof.formats.table import read_table, read_table_hosts
from fleetprof.store.totals import total

DAY = 1_710_374_400  # 2024-03-14 00:00:00 UTC
BANNER = "Linux 6.1.0 (n1) \t2024-03-14 \t_x86_64_\t(2 CPU)\n\n"


def output(*argv, **variables):
    environment = {"PATH": os.environ["PATH"], "TZ": "UTC", "LC_ALL": "C"} | variables
    return subprocess.run(argv, env=environment, capture_output=True, text=True, check=True).stdout


def points(reading):
    return {one.name: dict(zip(one.times, one.values, strict=True)) for one in reading.series}


@pytest.fixture(scope="module")
def archive(tmp_path_factory):
    return tmp_path_factory.mktemp("sysstat") / "sa"


@pytest.fixture
def recorded(archive, need):
    need("sar", "sadf")
    if not archive.exists():
        output("sar", "-o", archive, "1", "2")
    return archive


@pytest.mark.parametrize("locale", ["C", "en_US", "de_DE", "ja_JP", "fi_FI"])
def test_sar_in_any_locale_gives_what_sadf_gives(recorded, file, need, tmp_path, locale):
    if locale != "C":
        output(need("localedef"), "-i", locale, "-f", "UTF-8", tmp_path / "made")
    text = output("sar", "-A", "-f", recorded, LC_ALL="made", LOCPATH=str(tmp_path))
    assert locale == "C" or text != output("sar", "-A", "-f", recorded)
    written = recorded.stat().st_mtime
    ((host, reading),) = read_table_hosts(file(text), written).items()
    exact = read_table_hosts(file(output("sadf", "-d", recorded, "--", "-A")), written)[host]
    assert points(reading) == points(exact)
    assert (host, len(points(reading)["retrans/s#2"])) == (os.uname().nodename, 2)
    assert "unreadable" not in "".join(reading.notes + exact.notes)


def test_sizes_for_people_are_scaled_back(recorded, file):
    rounded, exact = (
        read_table(file(output("sar", "-r", *flags, "-f", recorded))) for flags in (["-h"], [])
    )
    assert points(rounded)["kbmemfree"] == pytest.approx(points(exact)["kbmemfree"], rel=0.06)
    assert any("rounded" in note for note in rounded.notes)


@pytest.mark.parametrize("flags", [None, [], ["-j"], ["-x"], ["-dh"]])
def test_other_forms_are_refused_with_the_right_one(recorded, file, flags):
    path = recorded if flags is None else file(output("sadf", *flags, recorded))
    with pytest.raises(UsageError, match="sadf"):
        detect(path, "sa")


@pytest.mark.parametrize(
    ("command", "name"),
    [
        ("mpstat -P ALL 1 1", "%idle[0]"),
        ("iostat -t 1 2", "%idle"),
        ("pidstat -h -ur -p SELF 1 1", "RSS[pidstat (pid "),
        ("pidstat -tl -p SELF 1 1", "%CPU[pidstat (thread "),
    ],
)
def test_the_other_reports_are_read(file, need, command, name):
    need(command.split()[0])
    path = file(output(*command.split()))
    reading = read_table(path, path.stat().st_mtime)
    (series,) = (one for one in reading.series if one.name.startswith(name))
    assert series.times == [pytest.approx(path.stat().st_mtime, abs=600)]
    assert "unreadable" not in "".join(reading.notes)


def test_a_process_is_one_series_on_any_core_and_has_no_arguments(file):
    header = "01:00:0{} PM  UID  PID  %CPU  CPU  kB_rd/s  Command\n".format
    row = "01:00:0{} PM  0  81  {}  {}  -1.00  db --password=x\n".format
    found = points(read_table(file(BANNER + header(0) + row(1, 9, 1) + header(1) + row(2, 8, 0))))
    assert found["%CPU[db (pid 81)]"] == {DAY + 13 * 3600 + 1: 9, DAY + 13 * 3600 + 2: 8}
    assert set(found["kB_rd/s[db (pid 81)]"].values()) == {None}


def test_a_restart_stays_in_its_day_and_the_time_without_rows_has_no_weight(file):
    text = (
        f"{BANNER}00:00:00 CPU %user\n01:00:00 all 10.00\n\n"
        "17:55:00  LINUX RESTART\t(2 CPU)\n\n18:00:00 CPU %user\n19:00:00 all 50.00\n"
    )
    (series,) = read_table(file(text)).series
    assert (series.times[0], series.times[-1]) == (DAY + 3600, DAY + 19 * 3600)
    assert (total(series), series.has_pauses) == (30, True)


def test_each_section_runs_past_midnight_by_itself(file):
    section = "00:00:00 {}\n12:00:00 1\n23:50:00 2\n00:00:00 3\nAverage: 2\n\n".format
    found = points(read_table(file(BANNER + section("proc/s") + section("tps"))))
    assert found["tps"] == found["proc/s"] == {DAY + 43200: 1, DAY + 85800: 2, DAY + 86400: 3}


@pytest.mark.parametrize(("second", "value"), [("13/03/2024", "1.00"), ("02/03/2024", "1,00")])
def test_another_banner_or_a_decimal_comma_puts_the_day_first(file, second, value):
    report = BANNER.replace("2024-03-14", "{}") + f"00:00:00 tps\n00:00:01 {value}\n"
    reading = read_table(file(report.format("02/03/2024") + report.format(second)))
    assert reading.series[0].times[0] == DAY - 12 * 86400 + 1


def test_a_number_that_is_cut_is_left_out(file):
    reading = read_table(file(f"{BANNER}00:00:00     tps\n00:00:01   20.00\n00:00:02  12"))
    assert (reading.status, reading.series[0].values) == ("damaged", [20])


def test_a_stamped_header_needs_no_banner(file):
    assert points(read_table(file("00:00:00 a b\n00:00:01 5 6\n"))) == {"a": {1: 5}, "b": {1: 6}}
