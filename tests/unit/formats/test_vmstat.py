import pytest

from fleetprof.formats.table import read_table


def screen(start, rows):
    lines = (f"1 0 0 9 5 2024-03-01 12:00:{start + n:02}\n" for n in range(rows))
    return f"procs ---memory--- -system- ---timestamp---\nr b swpd free cs UTC\n{''.join(lines)}"


@pytest.mark.parametrize(
    ("rows", "again", "since_boot"), [(21, 21, [0]), (21, 40, [0, 21]), (3, 3, [0, 3])]
)
def test_each_run_begins_with_rates_since_boot(file, rows, again, since_boot):
    reading = read_table(file(screen(0, rows) + screen(again, 2)))
    found = {one.name: one.values for one in reading.series}
    assert [at for at, value in enumerate(found["cs"]) if value is None] == since_boot
    assert found["free"][rows] == 9
