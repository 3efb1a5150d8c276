"""Tables through the `import` task: their hosts, their pauses, and their limits."""

import gzip
import json
import subprocess

import pytest

from fleetprof.errors import UsageError
from fleetprof.formats import gathering
from fleetprof.model.profiles import StackTable
from fleetprof.store import importing
from tests import warm

SADF = "# hostname;interval;timestamp;%user\n"


def hosts_of(folder, *texts, hosts=()):
    files = [folder / f"{n}.csv" for n in range(len(texts))]
    for path, text in zip(files, texts, strict=True):
        path.write_bytes(text if isinstance(text, bytes) else text.encode())
    entries = importing.stage_files(folder, list(map(str, files)), hosts)
    units = importing.imported_units(folder, entries, StackTable())
    return {unit.host: [capture.reading for capture in unit.captures] for unit in units}


@pytest.mark.parametrize(
    ("named", "given", "expected"),
    [
        (["a"], [], ["a"]),
        (["a"], ["mine"], ["mine"]),
        (["a", "b"], ["mine"], ["a", "b"]),
        (["rack 1", "rack/1"], [], ["rack_1", "rack_1-2"]),
    ],
)
def test_the_hosts_of_a_file_are_never_merged(tmp_path, named, given, expected):
    text = SADF + "".join(f"{host};1;1700000000;{n}\n" for n, host in enumerate(named))
    found = hosts_of(tmp_path, text, hosts=given)
    assert {host: one[0].series[0].values for host, one in found.items()} == {
        host: [n] for n, host in enumerate(expected)
    }


def test_two_files_of_one_metric_and_time_are_doubted(tmp_path):
    first, second = hosts_of(tmp_path, *["time,a\n1700000000,5\n"] * 2)["imported"]
    assert (first.notes, [note.topic for note in second.notes]) == ([], ["overlap"])


@pytest.mark.parametrize(
    ("module", "limit", "message"),
    [
        (importing, "MOST_TABLE_BYTES", "a table of more than"),
        (gathering, "MOST_VALUES", "more than 40 values; split it"),
        (gathering, "MOST_SERIES", "more than 40 series; split it"),
    ],
)
@pytest.mark.parametrize("pack", [bytes, gzip.compress])
def test_a_table_past_a_limit_is_refused(tmp_path, monkeypatch, module, limit, message, pack):
    monkeypatch.setattr(module, limit, 40)
    text = "time,gpu,a\n" + "".join(f"1,{gpu},5\n" for gpu in range(41))
    with pytest.raises(UsageError, match=message):
        hosts_of(tmp_path, pack(text.encode()))


@pytest.mark.parametrize("delimiter", [",", ";", "\t", " "])
def test_too_many_columns_are_known_by_the_first_row(tmp_path, monkeypatch, delimiter):
    monkeypatch.setattr(importing, "read_table_hosts", None)
    columns = range(30_000)
    rows = [["time", *(f"c{n}" for n in columns)], ["1700000000", *map(str, columns)]]
    with pytest.raises(UsageError, match="more than 20,000 series; split it"):
        hosts_of(tmp_path, "Title\n" + "".join(delimiter.join(row) + "\n" for row in rows))


def test_too_many_values_are_known_by_the_first_rows(tmp_path, monkeypatch):
    monkeypatch.setattr(importing, "MOST_VALUES", 10_000)
    with pytest.raises(UsageError, match="more than 10,000 values, by its first rows"):
        hosts_of(tmp_path, "time,a,b\n" + "".join(f"{n},1,2\n" for n in range(10_000)))


def imported(folder, text, sql, *flags):
    def task(*args, input=None):
        argv = [*warm.command(), *args]
        return subprocess.run(
            argv, cwd=folder, input=input, text=True, capture_output=True, check=True
        )

    task("import", "--file", "-", *flags, input=text)
    return [row["value"] for row in json.loads(task("query", "--json", "--sql", sql).stdout)]


def test_a_pause_is_no_row_and_has_no_weight(tmp_path):
    text = f"{SADF}a;10;1700000010;10\na;-1;1700050000;LINUX-RESTART\na;10;1700050020;50\n"
    sql = "select value from series union all select value from scalars order by 1"
    assert imported(tmp_path, text, sql) == [10, 30, 50]


def test_sockets_give_the_cpus_of_rapl_a_total(tmp_path):
    names = (f'"perfevent.hwcounters.RAPL_PACKAGE_ENERGY.value-cpu{n}"' for n in range(4))
    text = f"Time,{','.join(names)}\n1700000000,40000,40000,30000,30000\n"
    sql = "select value from series where metric = 'power'"
    assert imported(tmp_path, text, sql, "--sockets", "0,2") == [70]
