"""A user's pattern gives the number that was printed, or none and the reason."""

import json
import random
import subprocess
import sys

import pytest

from fleetprof.model.run import AppRecord, Execution, HostRecord, StoredRun, Window
from fleetprof.store import matching, metrics
from fleetprof.store.sums import Flaws

DOCS = r"([\d.]+) ops/s"


class Outputs:
    """A run whose apps printed what a test says."""

    def __init__(self, folder):
        self.run, self.apps, self.outputs = StoredRun("id", folder, 0), {}, []

    def app(self, name="a", *, kind="command", preset=None, timestamps=False, **rules):
        self.apps[name] = {"metrics": rules, "preset": preset}
        self.apps[name] |= {"kind": kind, "timestamps": timestamps}
        self.run.apps[name] = AppRecord(name, kind)

    def printed(self, text, host="node1", *, stderr="", sizes=None, times="", **fields):
        """By the app that was declared last."""
        (folder := self.run.folder / str(len(self.outputs))).mkdir()
        for name, content in {"stdout": text, "stderr": stderr, "stdout.times": times}.items():
            (folder / name).write_bytes(content.encode())
        execution = Execution(host, [*self.apps][-1], folder, start=100, end=200, **fields)
        self.run.hosts[host] = HostRecord(host)
        self.outputs.append(metrics.AppOutput(execution, folder.name, Flaws(), float, sizes))
        return execution

    def read(self):
        """The values of the metric `m`."""
        metrics.read_metrics(self.run, self.outputs, self.apps)
        return [one.execution.metrics.get("m") for one in self.outputs]


@pytest.fixture
def outputs(tmp_path):
    return Outputs(tmp_path)


def read_all(tmp_path, cases, timestamps=False):
    """The value and the warnings of each (pattern, output), or (pattern, output, unit)."""
    outputs = Outputs(tmp_path)
    for n, (pattern, output, *unit) in enumerate(cases):
        outputs.app(f"a{n}", m={"pattern": pattern, "unit": "".join(unit)}, timestamps=timestamps)
        outputs.printed(output)
    return [
        (value, " ".join(text for text in outputs.run.warnings if f" a{n}:" in text))
        for n, value in enumerate(outputs.read())
    ]


@pytest.mark.parametrize(
    ("pattern", "output", "value", "said"),
    [
        (DOCS, "1 ops/s\n2.5 ops/s\n", 2.5, ""),
        (DOCS, "rate \x1b[1;32m4500\x1b[0m ops/s\n", 4500, ""),
        (r"rate\D+([\d.]+)", "rate \x1b[1;32m4500\x1b[0m ops/s\n", 4500, ""),
        (r"\x1b\[32m(\d+)", "\x1b[32m7\x1b[0m \x1b[31m8\x1b[0m\n", 7, ""),
        (r"^rate (\d+)$", "rate 1\rrate 2\rrate 3\r\n", 3, ""),
        (r"a (\d+)\nb", "a 4\r\nb\r\n", 4, ""),
        (r"([\d,]+) ops/s", "1,234,567 ops/s", 1234567, ""),
        (r"([\d,]+) ops/s", "2,5 ops/s", 2.5, ""),
        (DOCS, "2.5e6 ops/s", 2.5e6, 'only "6" of "2.5e6"'),
        (DOCS, "2.5E-03 ops/s", 0.0025, "only"),
        (DOCS, "1,234,567.5 ops/s", 1234567.5, "only"),
        (DOCS, "1'234 ops/s", 1234, "only"),
        (DOCS, "1_000 ops/s", 1000, "only"),
        (DOCS, "change: -5 ops/s", -5, "only"),
        (r"(\d+) ops/s", "12.75 ops/s", 12.75, "only"),
        (r"rate (\d+)", "rate 12,345 ops/s", 12345, "only"),
        (r"rate ([\d.]+)", "rate 1.5e3", 1500, "only"),
        (r"rate.*(\d+)", "rate is 4500", 4500, "only"),
        (DOCS, "2,5 ops/s", None, "one number or two"),
        # What stands beside these is no part of them.
        (DOCS, "thread 1 234 ops/s", 234, ""),
        (DOCS, "3-5 ops/s", 5, ""),
        (r"rate (\d+)", "rate 12.", 12, ""),
        (r"rate (\d+)", "rate 12.0", 12, ""),
        (r"(\d+)\.\d+ s", "12.7 s", 12, ""),
        (r",(\d+)$", "get,12,345", 345, ""),
        (r"^get,(\d+)", "get,12,345", 12, ""),
        (r"^(\d+)", "1,2,3", 1, ""),
        (r"size-(\d+)", "size-64", 64, ""),
        (r"rate (\S+)", "rate 5\nrate limited\n", 5, ""),
        (r"latency (\S+),", "latency 596.15us, rate 48.39k", 0.00059615, ""),
        (r"rate (\S+)", "rate 900\nrate 48.39k", 48390, ""),
        (r"(\S+) ops/s", "5 ops/s\n-nan ops/s\n", None, "nan"),
        (DOCS, "5 ops/s\ninf ops/s\n", None, "not a finite number"),
        (DOCS, "5 ops/s\nloss nan\n", 5, ""),
        (DOCS, "1" * 150 + " ops/s", None, "not a finite number"),
        (DOCS, "nothing", None, "matches nothing"),
    ],
)
def test_the_value_is_the_one_printed_or_none(tmp_path, pattern, output, value, said):
    [(found, warning)] = read_all(tmp_path, [(pattern, output)])
    assert found == value
    assert said in warning if said else not warning


def test_no_way_of_printing_a_number_gives_another(tmp_path):
    rng, cases, printed = random.Random(0), [], []
    for _ in range(300):
        value = rng.choice([1, -1]) * rng.random() * 10 ** rng.randint(-3, 9)
        text = format(value, rng.choice([".0f", ".3f", ",.0f", ",.2f", "_.0f", "e", "G", "g"]))
        pattern = rng.choice([DOCS, r"(\d+) ops/s", r"rate -?(\d+)", r"rate.*(\d+) ops"])
        cases.append((pattern, f"rate {text} ops/s\n"))
        value = float(text.replace(",", ""))
        printed.append(abs(value) if "-?" in pattern else value)
    assert [value for value, _ in read_all(tmp_path, cases)] == printed


def test_long_lines_and_long_runs_of_digits_cost_no_value(tmp_path):
    found = read_all(
        tmp_path,
        [
            (r"(\d+) ops/s", "5 ops/s\n" + "." * (9 << 20) + " 900 ops/s\n"),
            (DOCS, "7 ops/s\n" + "0" * 400_000),
            (r"a (\d+)\nb", "a 1\nb\na 2\nb\n" + "x" * ((1 << 20) - 4) + "\n"),
        ],
    )
    assert found == [(900, ""), (7, ""), (2, "")]


def test_a_pattern_that_backtracks_is_given_up_and_costs_only_itself(tmp_path):
    slow = r"^(?:\w+\s?)+ready (\d+)"
    cases = [(slow, "storage " * 9 + "now."), (slow, "ready ready 3"), (DOCS, "4 ops/s")]
    (none, why), *others = read_all(tmp_path, cases)
    assert none is None and "took too long" in why
    assert others == [(3, ""), (4, "")]


def test_a_pattern_that_needs_too_much_memory_is_given_up(tmp_path):
    (tmp_path / "stdout").write_text("ab" * 4_000_000)
    rule = {"pattern": r"(?:a|bc?)*(\d)", "unit": "", "needs_all": False}
    job = [{"folder": str(tmp_path), "rules": [rule], "stamp": None, "is_service": False}]
    job[0] |= {"measured": [[0, None, None]] * 2, "windows": []}
    program = f"import {matching.__name__} as program; program.main()"
    argv = ["sh", "-c", 'ulimit -v 100000; exec "$@"', "-", sys.executable, "-c", program]
    done = subprocess.run(argv, input=json.dumps(job), capture_output=True, text=True, check=True)
    assert json.loads(done.stdout) == ["memory"]


def test_timestamps_are_no_part_of_the_output(tmp_path):
    case = (r"^(\d+)", "2026-01-02T03:04:05.000006Z 17\n")
    assert read_all(tmp_path, [case], timestamps=True) == [(17, "")]


def test_one_rank_may_print_for_all(outputs):
    outputs.app(m={"pattern": DOCS, "min": "1", "default": "0"})
    ranks = [outputs.printed("", "node1", rank=0), outputs.printed("5 ops/s", "node2", rank=1)]
    assert outputs.read() == [None, 5]
    assert not outputs.run.warnings and {one.status for one in ranks} == {"ok"}
