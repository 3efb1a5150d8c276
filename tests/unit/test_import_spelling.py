"""`1,250` and `01/03/2024` are read as something in the file shows, or else refused."""

import os
import random
from datetime import UTC, datetime

import pytest

from fleetprof.errors import UsageError
from fleetprof.formats import records
from fleetprof.formats.detect import detect
from fleetprof.model.profiles import StackTable
from fleetprof.store import importing

MARCH = datetime(2024, 3, 1, tzinfo=UTC).timestamp()
DAY = 86400


@pytest.fixture
def imported(tmp_path_factory):
    def read(text):
        folder = tmp_path_factory.mktemp("import")
        (path := folder / "a.txt").write_text(text)
        os.utime(path, (MARCH + 900 * DAY,) * 2)
        entries = importing.stage_files(folder, [str(path)])
        return importing.imported_units(folder, entries, StackTable())[0].captures[0].reading

    return read


def table(delimiter, *cells):
    return f"time{delimiter}a\n" + "".join(f"{n}{delimiter}{c}\n" for n, c in enumerate(cells))


@pytest.mark.parametrize(
    ("text", "last"),
    [
        (table("\t", *["1,250"] * 300, "0,975", "1,250"), 1.25),
        (table(";", *["1,250"] * 300, "1,000,000", "1,250"), 1250),
        (table(";", *["1.250"] * 300, "0,5", "1.250"), 1250),
        (table(";", "1,250"), 1.25),
        (table(",", "980", '"1,250"'), 1250),
        (table(" ", "0", "1.250"), 1.25),
        ("time\ta\tb\n1\t1,250\t0,5\n", 1.25),
        ('Time,"mem.util.used"\n2024-03-01 12:00:00,"1,250"\n', 1250),
    ],
    ids=range(8),
)
def test_the_file_shows_its_decimal_mark(imported, text, last):
    assert imported(text).series[0].values[-1] == last


@pytest.mark.parametrize(
    ("delimiter", "figure"), [("\t", "1,250"), (" ", "1,250"), (";", "1,250"), (";", "1.250")]
)
def test_an_open_number_is_refused_and_both_fixes_work(imported, delimiter, figure):
    def text(first):
        return table(delimiter, *["980"] * 300, first, figure.replace("1", "3"))

    with pytest.raises(UsageError, match=rf"line 302: {figure} may be 1250 or 1\.25") as refusal:
        imported(text(figure))
    words = str(refusal.value.problems[0]).partition("write it as ")[2].replace(";", "").split()
    assert imported(text(words[0])).series[0].values[-2:] == [1250, 3250]
    assert imported(text(words[3])).series[0].values[-2:] == [1.25, 3.25]


def test_dotted_dates_make_a_dot_doubtful(imported):
    with pytest.raises(UsageError, match=r"line 2: 1\.250 may be"):
        imported("time;a\n14.03.2024 12:00;1.250\n")


def test_grouped_times_keep_their_order(imported):
    series = imported('time (ms),a\n500,1\n"1,500",2\n').series[0]
    assert (series.times, series.values) == ([0.5, 1.5], [1, 2])


def dated(*stamps, value="5"):
    return "time;a\n" + "".join(f"{stamp};{value}\n" for stamp in stamps)


SAR = "Linux 6.1.0 (box) \t{}\t_x86_64_\t(2 CPU)\n\n10:00:00{m} CPU %user\n10:10:00{m} all 1.00\n\n"
IOSTAT = "{}\nDevice tps\nsda 1.00\n\n"


@pytest.mark.parametrize(
    ("text", "days"),
    [
        (dated("01/03/2024 23:59", "02/03/2024 00:00"), [0, 1]),
        (dated("03/01/2024 11:30 PM", "03/02/2024 12:15 AM"), [0, 1]),
        (dated("03/03/2024 12:00", "03/03/2024 18:00", "04/03/2024 00:00"), [2, 2, 3]),
        (dated("01/03/2024", "02/03/2024", value="0,5"), [0, 1]),
        (dated("11/03/2024", "12/03/2024", "01/04/2024"), [10, 11, 31]),
        (SAR.format("03/01/2024", m=" AM") + SAR.format("03/02/2024", m=" AM"), [0, 1]),
        (
            "Linux 6.1.0 (box) \t01/03/24\t_x86_64_\t(2 CPU)\n\n"
            + "".join(map(IOSTAT.format, ["01/03/24 23:59:40", "01/03/24 23:59:50"]))
            + IOSTAT.format("02/03/24 00:00:00"),
            [0, 1],
        ),
    ],
    ids=range(7),
)
def test_the_file_shows_the_order_of_its_dates(imported, text, days):
    reading = imported(text)
    found = [
        (time - MARCH) // DAY
        for one in reading.series
        for time, value in zip(one.times, one.values, strict=True)
        if value is not None
    ]
    assert found == days
    assert "date order" not in [note.topic for note in reading.notes]


@pytest.mark.parametrize(
    ("text", "line"),
    [
        (dated("01/03/2024", "02/03/2024"), 2),
        (dated("02/03/2024 12:00", "03/03/2024 12:00"), 2),
        (dated("03/03/2024 12:00", "04/03/2024 12:00"), 3),
        ('Time,"mem.util.used"\n01/03/2024 12:00:00,1\n02/03/2024 12:00:00,2\n', 2),
        (SAR.format("01/03/24", m="") + SAR.format("02/03/24", m=""), 1),
    ],
    ids=range(5),
)
def test_days_that_may_be_months_are_refused(imported, text, line):
    with pytest.raises(UsageError, match=rf"line {line}: 0./03/\d+ may be 2024-.*YYYY-MM-DD"):
        imported(text)


def test_the_rows_of_one_day_need_no_order(imported):
    reading = imported(dated("01/03/2024 12:00", "01/03/2024 12:01"))
    first, second = reading.series[0].times
    assert (second - first, [note.topic for note in reading.notes]) == (60, ["date order"])


def test_the_next_day_may_come_after_many_rows(imported):
    times = [MARCH + 10 * n for n in range(3000, 8700)]
    stamps = (f"{datetime.fromtimestamp(time, UTC):%d/%m/%Y %T}" for time in times)
    assert imported(dated(*stamps)).series[0].times == times


def test_generated_dates_are_spaced_rightly_or_refused(imported):
    accepted = 0
    for seed in range(60):
        pick = random.Random(seed).choice
        form = pick(["%d/%m/%Y %T", "%m/%d/%Y %I:%M:%S %p", "%d-%m-%y %H:%M", "%m/%d/%y %T"])
        start, step = MARCH + pick(range(0, 300 * DAY, 1800)), pick([600, 4 * 3600, DAY, 7 * DAY])
        times = [start + step * n for n in range(pick([2, 5, 20]))]
        try:
            reading = imported(dated(*(f"{datetime.fromtimestamp(t, UTC):{form}}" for t in times)))
        except UsageError as refusal:
            assert "nothing in the file tells" in str(refusal), seed
            continue
        found, accepted = reading.series[0].times, accepted + 1
        assert [time - found[0] for time in found] == [time - start for time in times], seed
        assert found[0] == start or reading.notes, seed
    assert accepted > 45


def test_perf_stat_is_dated_by_its_first_line(imported):
    text = "# started on Fri Mar  1 00:00:{:02} 2024\n\n     1.000000000,5,,cycles,1000,100.00,,\n"
    series = imported(text.format(0) + text.format(30)).series
    assert [(one.start - MARCH, one.times[0] - MARCH) for one in series] == [(0, 1), (30, 31)]


def test_long_names_are_cut_but_kept_apart(imported):
    sample = "a 1 1.000000: 5 cpu-clock:\n\t1 f<{}>+0x1 (/a)\n\n"
    reading = imported("".join(sample.format("x" * 5000 + end) for end in "ab"))
    assert len(set(reading.profiles[0].stack)) == 2
    assert any("2 names of over 4,096 characters" in note for note in reading.notes)


def test_deep_stacks_are_not_tried_as_a_table_frame_by_frame(tmp_path, monkeypatch):
    tried = []
    monkeypatch.setattr(records, "is_datum", tried.append)
    (path := tmp_path / "deep").write_text(f"{'f;' * 16_000}leaf 1\n" * 3)
    assert (detect(path, "deep"), len(tried) < 16_000) == ("folded", True)


def test_folded_stacks_are_known_though_every_leaf_has_a_very_long_name(tmp_path):
    (path := tmp_path / "long").write_text(f"app;main;Table<{'char, ' * 500}>::find 1\n" * 3)
    assert detect(path, "long") == "folded"
