import gzip

import pytest

from fleetprof.errors import UsageError
from fleetprof.model.profiles import StackTable
from fleetprof.store.importing import imported_units, stage_files
from tests.synthetic import names_of

SCRIPT = "app 7 50.000000: 10 cpu-clock:\n\t4f wörk+0x1 (/app)\n\t5f main+0x1 (/app)\n\n" * 3
STAT = "1.000000000;30;;cycles;5;100.00;;\n2.000000000;40;;cycles;5;100.00;;\n"
PCP = "Time,n1:mem.util.free,n2:mem.util.free\n1700000001,1,2\n1700000002,3,4\n"
HOTSPOTS = "Function,CPU Time\nwork,2\n"


@pytest.fixture
def imported(tmp_path):
    def run(*contents, hosts=()):
        (tmp_path / "run").mkdir()
        files = [tmp_path / f"from{n}" / "same name" for n in range(len(contents))]
        for path, content in zip(files, contents, strict=True):
            path.parent.mkdir()
            path.write_bytes(content if isinstance(content, bytes) else content.encode())
        entries = stage_files(tmp_path / "run", list(map(str, files)), hosts)
        # Nothing may depend on the originals, on what was derived, or on where the run is.
        for path in [*files, *tmp_path.rglob("*.stacks")]:
            path.unlink()
        units = imported_units((tmp_path / "run").rename(tmp_path / "moved"), entries, StackTable())
        return {(unit.host, unit.app): unit for unit in units}

    return run


@pytest.mark.parametrize(
    "content",
    [
        SCRIPT.encode(),
        SCRIPT.encode("utf-8-sig"),
        SCRIPT.replace("\n", "\r\n").encode("utf-16"),
        gzip.compress(SCRIPT.encode(), mtime=0),
    ],
)
def test_perf_script_is_folded_however_it_was_saved(imported, content):
    unit = imported(content, hosts=["n1"])["n1", "imported"]
    stacks = unit.captures[0].reading.profiles[0]
    assert (names_of(stacks), list(stacks.weight), list(stacks.time)) == (
        ["app;main;wörk"],
        [30],
        [50],
    )
    assert (unit.folder / "perf-record.folded").read_text() == "app;main;wörk 3\n"


def test_each_file_may_have_its_own_host(imported):
    units = imported(SCRIPT, STAT, SCRIPT, hosts=["a", "a", "b"])
    assert {key: [one.collector for one in unit.captures] for key, unit in units.items()} == {
        ("a", "imported"): ["perf-record", "perf-stat"],
        ("b", "imported"): ["perf-record"],
    }


def test_two_profiles_of_a_host_are_both_kept(imported):
    units = imported(SCRIPT, SCRIPT * 2, HOTSPOTS, HOTSPOTS)
    assert {
        app: [sum(one.reading.profiles[0].weight) for one in unit.captures]
        for (_, app), unit in units.items()
    } == {"imported": [30, 60], "imported-vtune": [2000]}


def test_pcp_names_its_hosts_and_dates_the_other_files(imported):
    units = imported(STAT, PCP)
    assert list(units) == [("imported", "imported"), ("n1", None), ("n2", None)]
    assert units["n2", None].captures[0].reading.series[0].values == [2, 4]
    assert units["imported", "imported"].captures[0].reading.series[0].times == [
        1700000001,
        1700000002,
    ]


def test_a_damaged_file_costs_only_itself(imported):
    units = imported(STAT, "war:Column filter is ON.\n")
    assert [one.reading.status for one in units["imported", "imported"].captures] == [
        "ok",
        "damaged",
    ]


@pytest.mark.parametrize(
    ("contents", "hosts", "message"),
    [
        ((STAT, "Dear diary,\n"), (), "from1/same name: is in an unknown format"),
        (("war:Column filter is ON.\n",), (), "nothing to import"),
        ((gzip.compress(STAT.encode(), mtime=0)[:-9],), (), "damaged gzip"),
        ((STAT,), ("../up",), "no host name"),
        ((STAT,) * 3, ("a", "b"), "once for each file"),
        ((), (), "--file: is missing"),
    ],
)
def test_refusals_name_the_cause(imported, contents, hosts, message):
    with pytest.raises(UsageError, match=message):
        imported(*contents, hosts=hosts)


def test_every_bad_file_is_named_at_once(tmp_path):
    with pytest.raises(UsageError, match=r"(?s)absent: cannot be imported.*is a folder"):
        stage_files(tmp_path, [str(tmp_path / "absent"), str(tmp_path)])
