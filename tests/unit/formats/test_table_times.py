"""Dates, zones and clock changes in tables, and rows whose times repeat."""

from datetime import datetime

import pytest

from fleetprof.formats.table import read_table

NOON = 1_710_417_600.0  # 2024-03-14 12:00:00 UTC


def read(file, stamps, heading="time", start=None):
    rows = "".join(f"{stamp};{n}\n" for n, stamp in enumerate(stamps))
    return read_table(file(f"{heading};a\n{rows}"), start=start)


def topics(reading):
    return [note.topic for note in reading.notes]


def utc(text):
    return datetime.fromisoformat(f"{text}Z").timestamp()


@pytest.mark.parametrize(
    "stamp",
    [
        "2024年3月14日 12時00分00秒",
        "2024년 3월 14일 오후 12:00:00",
        "\uff12\uff10\uff12\uff14/03/14 \uff11\uff12\uff1a00",
        "14.3.2024 12.00.00",
        "14. 3. 2024 12:00",
        "14-Mar-24 12:00",
        "Thu, 14 Mar 2024 13:00:00 +0100",
        "Thursday, March 14, 2024 12:00:00 p.m.",
        "3/14/24 12:00\u202fPM",
        "2024-03-14 13:00:00 CET",
        "2024-03-14 13:00:00 +0100 CET",
        "Thu Mar 14 08:00:00 EDT 2024",
        "20240314120000",
        "20240314T120000Z",
    ],
)
def test_stamps_of_other_countries_and_programs(file, stamp):
    reading = read(file, [stamp])
    assert (reading.series[0].times, reading.notes) == ([NOON], [])


def test_a_zone_with_several_meanings_is_named(file):
    assert topics(read(file, ["2024-03-14 12:00:00 IST"])) == ["zone"]


def test_vmstat_names_its_zone_in_the_header(file):
    reading = read_table(file("free CET\n5 2024-03-14 13:00:00\n"))
    assert reading.series[0].times == [NOON]


@pytest.mark.parametrize(
    ("dates", "written", "first", "doubts"),
    [
        (["01/03/2024", "13/03/2024"], None, "2024-03-01", []),
        (["01.03.2024"], None, "2024-03-01", []),
        (["01/03/2024"], "2024-03-01T18:00", "2024-03-01", []),
        (["01/03/2024"], "2024-01-03T18:00", "2024-01-03", []),
        (["01/03/2024", "02/03/2024"], None, "2024-03-01", ["date order", "ambiguous"]),
        (["24/03/14"], "2024-06-01T00:00", "2014-03-24", ["date order"]),
        (["24/03/14"], "2024-03-14T18:00", "2024-03-14", []),
    ],
)
def test_the_order_of_a_date_is_known_or_doubted(file, dates, written, first, doubts):
    reading = read(file, dates, start=written and utc(written))
    assert (reading.series[0].times[0], topics(reading)) == (utc(f"{first}T00:00"), doubts)


@pytest.mark.parametrize(
    ("heading", "stamps"),
    [
        ("time", ["45365.5", "45365.5001157407"]),
        ("timestamp", ["45365,500000", "45365,500116"]),
        ("date;time", ["45365;12:00:00", "45365;12:00:10"]),
        ("date;time", ["45365;0.5", "45365;0.500115741"]),
    ],
)
def test_a_spreadsheets_count_of_days_is_a_date(file, heading, stamps):
    reading = read(file, stamps, heading)
    assert [(one.name, one.times) for one in reading.series] == [("a", [NOON, NOON + 10])]
    assert topics(reading) == ["serial"]


def test_seconds_since_boot_are_no_days(file):
    assert read(file, ["45365.500116", "45366.500201"]).series[0].times == [
        45365.500116,
        45366.500201,
    ]


@pytest.mark.parametrize(
    ("day", "times", "topic"),
    [
        ("2024-10-27", ["02:20", "02:40", "02:00", "02:20", "02:40", "03:00"], "clock back"),
        ("2024-11-03", ["01:25", "01:45", "01:05", "01:25", "01:45", "02:05"], "clock back"),
        ("2024-03-31", ["01:20", "01:40", "03:00", "03:20", "03:40", "04:00"], "clock forward"),
    ],
)
def test_rows_keep_their_order_and_pace_when_the_clock_changes(file, day, times, topic):
    reading = read(file, [f"{day} {time}" for time in times])
    (series,) = reading.series
    assert series.times == [utc(f"{day}T{times[0]}") + 1200 * n for n in range(6)]
    assert (series.values, topics(reading)) == ([*range(6)], [topic])


def test_a_missing_hour_on_another_day_is_a_gap(file):
    reading = read(file, [f"2024-03-14 {time}" for time in ("01:20", "01:40", "03:00")])
    assert (reading.series[0].times[2], reading.notes) == (NOON - 9 * 3600, [])


def test_a_long_pause_does_not_go_back_a_day(file):
    reading = read(file, ["02:00:00", "18:00:00", "01:00:00"], start=NOON - 9 * 3600)
    assert reading.series[0].times == [NOON + hours * 3600 for hours in (-10, 6, 13)]
    assert topics(reading) == ["undated"]


@pytest.mark.parametrize(
    ("stamps", "series", "doubts"),
    [
        ("0 1 2 0 1", {"a": [0, 1, 2], "a#run2": [3, 4]}, ["rows again"]),
        ("0.1 1.1 0.2 1.2", {"a": [0, 1], "a#run2": [2, 3]}, ["rows again"]),
        ("0.5 1.5 1.5", {"a": [0, 1], "a#run2": [2]}, ["rows again"]),
        ("1 3 5 4 6", {"a": [0, 1, 3, 2, 4]}, ["rows sorted"]),
        ("7 8 1 2", {"a": [2, 3, 0, 1]}, []),
    ],
)
def test_no_row_is_lost_when_time_goes_back(file, stamps, series, doubts):
    reading = read(file, stamps.split())
    assert ({one.name: one.values for one in reading.series}, topics(reading)) == (series, doubts)


def test_a_file_joined_to_itself_counts_once(file):
    reading = read_table(file("time,a\n1,5\n2,6\n" * 2))
    assert [one.values for one in reading.series] == [[5, 6]]
    assert "2 values in rows that repeat" in reading.notes[0]


def test_stamps_that_lost_their_seconds_are_spread_over_the_minute(file):
    reading = read(file, ["2024-03-14 12:00"] * 2 + ["2024-03-14 12:01"])
    assert reading.series[0].times == [NOON, NOON + 30, NOON + 60]
    assert topics(reading) == ["rows spread"]


@pytest.mark.parametrize(
    ("heading", "stamp"), [("time;timestamp", f"0.5;{NOON}"), ("date;time", "20240314;12:00")]
)
def test_the_column_that_tells_the_date_is_the_time(file, heading, stamp):
    assert read(file, [stamp], heading).series[-1].times == [NOON]
