"""`replay`, as a user types it."""

import json
import subprocess

import pytest

from tests import warm

RULE = ["--policy", "progressive", "--high", "300", "--low", "100", "--window", "1"]
WATTS = [(100, 150), (100, 250), (150, 200), (150, 200), (10, 10)]
ACTIONS = [(1, "n1", 50), (2, "n2", 50), (3, "n1", 25), (4, "n1", 50)]
CSV = "time,n2,n1\n" + "".join(f"{n},{a},{b}\n" for n, (a, b) in enumerate(WATTS))


def pmdumptext(stamped):
    """Two hosts, with one package and its DRAM each."""
    name = '{}:perfevent.hwcounters.rapl__RAPL_ENERGY_{}.value["cpu0"]'.format
    rows = [[name(host, zone) for host in ("n2", "n1") for zone in ("PKG", "DRAM")], ["?"] * 4]
    rows += [[f"{watts * 2**32:.3f}" for watts in (a - 5, 5, b - 5, 5)] for a, b in WATTS]
    stamps = ["Time", *(f"Mon Mar  2 10:00:0{n}" for n in range(len(rows) - 1))]
    if stamped:
        return "".join("\t".join([at, *row]) + "\n" for at, row in zip(stamps, rows, strict=True))
    return "".join(",".join(row) + "\n" for row in rows)


@pytest.fixture
def replay(tmp_path):
    def run(text, *flags, code=0):
        (tmp_path / "trace").write_text(text)
        command = [*warm.command(), "replay", "--file", "trace", *flags]
        done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
        assert done.returncode == code, done.stderr
        return done.stderr if code else done.stdout

    return run


@pytest.mark.parametrize(
    "text", [CSV, pmdumptext(True), pmdumptext(False)], ids=["csv", "stamped", "bare"]
)
def test_each_kind_of_trace_gives_the_same_actions(replay, text):
    assert json.loads(replay(text, *RULE, "--json")) == [
        {"sample": sample, "host": host, "percent": percent} for sample, host, percent in ACTIONS
    ]


@pytest.mark.parametrize(
    ("text", "flags", "told"),
    [
        (CSV, ["--policy", "extrema", "--high", "1", "--low", "2"], "--high: 1 is below low"),
        ("Time\tn1:kernel.all.nprocs\nMon Mar  2 10:00:00\t4.000\n", RULE, "holds no watts"),
    ],
)
def test_mistakes_are_named(replay, text, flags, told):
    assert told in replay(text, *flags, code=1)
