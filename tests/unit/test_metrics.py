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
        (r"^errors: (\d+)$", "errors: 3 \t\n", 3, ""),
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


P99 = r"99%\s+([\d.]+)"
UNIT_CASES = [
    # The pattern takes the number alone, and the unit follows.
    (P99, "  99%    1.27s \n", "ms", 1270),
    (P99, "  99%  448.32ms\n", "ms", 448.32),
    (P99, "  99%  596.15us\n", "ms", 0.59615),
    (P99, "  99%    1.10m \n", "ms", 66000),
    (P99, "  99%  3 seconds\n", "ms", 3000),
    (P99, "  99%  12 \u00b5s\n", "ms", 0.012),
    (P99, "  99%  12\u00a0MS\n", "s", 0.012),
    (P99, "  99%  12\n", "ms", 12),
    (P99, "  99%  12 (s is for slow)\n", "ms", 12),
    (P99, "  99%  \x1b[1m1.5\x1b[0m s\n", "ms", 1500),
    (P99, "  99%  1,5 s\n", "ms", None),
    (P99, "  99%  12KB\n", "ms", None),
    (P99, "  99%  12furlongs\n", "ms", None),
    (r"rate ([\d.]+)", "rate 48.39k\n", "req/s", 48390),
    (r"rate ([\d.]+)", "rate 48.39k\n", "", 48390),
    (r"rate ([\d.]+)", "rate 1.2M ops/s\n", "ops/s", 1.2e6),
    (r"rate ([\d.]+)", "rate 1.2 M ops/s\n", "ops/s", 1.2e6),
    (r"rate ([\d.]+)", "rate 1.2 Mops/s\n", "ops/s", 1.2e6),
    (r"rate ([\d.]+)", "rate 120 ops/min\n", "ops/s", 2),
    (r"Transfer/sec:\s+([\d.]+)", "Transfer/sec:  1.5GB\n", "MB/s", 1500),
    (r"bw=([\d.]+)", "bw=2048KiB/s (2097kB/s)\n", "MiB/s", 2),
    (r"([\d.]+) [KMG]bits/sec", "9.4 Gbits/sec\n", "Mbit/s", 9400),
    (r"([\d.]+) ?m?s$", "took 1.5 s\n", "ms", 1500),
    (r"took ([\d.]+)", "took 1m30.5s\n", "s", 90.5),
    # It takes the unit too.
    (r"99%\s+([\d.]+\w+)", "99% 1.27s\n", "ms", 1270),
    (r"p99 (?P<value>[\d.]+)(?P<unit>\w+)", "p99 250us\n", "ms", 0.25),
    (r"p99 \((?P<unit>\w+)\): (?P<value>\d+)", "p99 (usec): 250\n", "ms", 0.25),
    (r"p99 (.*)", "p99 2.5 ms\n", "us", 2500),
    (r"real\s+(\S+)", "real\t1m2.500s\n", "", 62.5),
    (r"real\s+(\S+)", "real\t0m2,500s\n", "ms", 2500),
    (r"elapsed (\S+)", "elapsed 1:02.50\n", "s", 62.5),
    (r"elapsed (\S+)", "elapsed 1:00:02\n", "", 3602),
    (r"elapsed ([\d.]+)", "elapsed 1:02.50\n", "s", 62.5),
    (r"rss (\S+)", "rss 1.5G\n", "MiB", 1536),
    (r"hit (\S+)", "hit 99.5%\n", "", 99.5),
    # The next word is no unit.
    (r"avg (\d+)", "avg 12 min 3 max 20\n", "ms", 12),
    (r"ops (\d+)", "ops 500 bytes 900\n", "", 500),
    (r"rate (\d+)", "rate 500 seconds=3\n", "ops/s", 500),
    (r"took (\d+)", "took 12 on average\n", "ms", 12),
    (r"(\d+) frames", "90 frames\n", "", 90),
    (r"rows (\d+)", "rows 12:30\n", "", 12),
    (r"(\d+)m[\d.]+s", "1m2.5s\n", "", 1),
]


def test_a_number_is_converted_from_the_unit_that_it_was_printed_in(tmp_path):
    found = read_all(tmp_path, [case[:3] for case in UNIT_CASES])
    wrong = [
        (*case, value, warning)
        for case, (value, warning) in zip(UNIT_CASES, found, strict=True)
        if value != case[3] or bool(warning) != (value is None)
    ]
    assert wrong == []


@pytest.mark.parametrize("pattern", [P99, r"99%\s+(\S+)"])
def test_rounds_in_different_units_come_out_in_one_though_none_is_declared(outputs, pattern):
    outputs.app(m={"pattern": pattern})
    for text in ("99% 1.27s", "99% 448.32ms"):
        outputs.printed(text)
    values, [metric] = outputs.read(), outputs.run.apps["a"].metrics
    assert (values, metric.unit) in [([1270, 448.32], "ms"), ([1.27, 0.44832], "s")]


@pytest.mark.parametrize(
    ("how", "value"), [("last", 3), ("mean", 668), ("max", 2000), ("min", 1), ("sum", 2004)]
)
def test_matches_are_combined_after_they_are_converted(outputs, how, value):
    outputs.app(m={"pattern": P99, "unit": "ms", "over_matches": how})
    outputs.printed("99% 1ms\n99% 2s\n99% 3000us\n")
    assert outputs.read() == [value]


def test_no_match_is_counted_twice_or_missed_in_a_long_output(outputs):
    outputs.app(m={"pattern": r"n (\d+)$", "over_matches": "sum"})
    outputs.printed("".join(f"\x1b[1m\u00e9{'.' * (n % 90)} n {n}\r\n" for n in range(50_000)))
    assert outputs.read() == [sum(range(50_000))]


def test_each_match_has_the_time_at_which_it_came(outputs):
    outputs.app(m={"pattern": DOCS})
    first, second = "\x1b[1mstart\x1b[0m\n900 ops/s\n", "20 ops/s\n"
    times = f"101.0 0\n102.5 {len(first)}\n104.0 {len(first + second)}\n105."
    execution = outputs.printed(first + second + "910 ops/s\n", times=times)
    outputs.read()
    [series] = execution.metric_series
    assert (series.times, series.values) == ([101, 102.5, 104], [900, 20, 910])


def test_a_dip_survives_the_thinning_of_a_long_series(outputs):
    outputs.app(m={"pattern": DOCS})
    lines = ["900 ops/s\n"] * 3 * matching.MOST_POINTS
    lines[12_345] = "100 ops/s\n"
    times = "".join(f"{n}.0 {10 * n}\n" for n in range(len(lines)))
    execution = outputs.printed("".join(lines), times=times)
    outputs.read()
    [series] = execution.metric_series
    assert len(series.times) <= matching.MOST_POINTS
    assert series.times[series.values.index(100)] == 12_345


@pytest.mark.parametrize(
    ("kind", "phases", "value"),
    [
        ("service", ["1 ops/s\n", "5 ops/s\n7 ops/s\n", "0 ops/s\n", "0 ops/s\n"], 6),
        ("service", ["1 ops/s\n", "", "0 ops/s\n", "6 ops/s\n"], 6),
        ("service", ["1 ops/s\n", "", "0 ops/s\n", ""], None),
        ("command", ["", "5 ops/s\n", "9 ops/s\n", "7 ops/s\n"], 6),
        ("command", ["", "", "9 ops/s\n", ""], 9),
    ],
)
def test_only_the_measured_time_counts_or_a_summary_of_it(outputs, kind, phases, value):
    outputs.app(kind=kind, m={"pattern": DOCS, "over_matches": "mean"})
    moments = enumerate(["measuring", "measured", "signalled"], 1)
    outputs.printed("".join(phases), sizes={k: [len("".join(phases[:n])), 0] for n, k in moments})
    assert outputs.read() == [value]
    assert ("outside the measured time" in "".join(outputs.run.warnings)) == (value is None)


def test_a_window_has_the_matches_that_came_in_it(outputs):
    outputs.app(m={"pattern": DOCS, "over_matches": "sum"})
    execution = outputs.printed("1 ops/s\n2 ops/s\n4 ops/s\n8 ops/s\n", sizes={})
    for name, stretch in {"middle": (8, 24), "quiet": (24, 24), "open": (24, None)}.items():
        window = Window(name, name, 0, 1, output={("node1", "0"): [stretch, (0, 0)]})
        outputs.run.windows.append(window)
    assert outputs.read() == [15]
    assert execution.window_metrics == {"middle": {"m": 6}, "open": {"m": 8}}


def test_a_warning_names_the_pattern_and_the_rounds(outputs):
    outputs.app(m={"pattern": r"rate (\S+)"})
    outputs.run.windows.append(Window("warmup-1", "round", 0, 1, is_round=True, warmup=True))
    texts = {"warmup-1": "", "r1": "rate 5", "r2": "speed 5", "r3": "", "r4": "rate n/a"}
    for round, text in texts.items():
        outputs.printed(text, round=round)
    assert outputs.read() == [None, 5, None, None, None]
    words, silent = sorted(outputs.run.warnings, key=lambda text: "r2" in text)
    assert "in r2 and r3," in silent and r"'rate (\S+)' matches nothing" in silent
    assert "in r4," in words and r"'rate (\S+)'" in words and '"n/a"' in words


def test_a_default_stands_only_for_an_app_that_ended_well_and_said_nothing(outputs):
    outputs.app(m={"pattern": r"errors: (\S+)", "default": "0"})
    for number, text in enumerate(["done", "errors: 3", "errors: many", "", "done"]):
        outputs.printed(text, f"node{number}", status="ok" if text else "failed")
    outputs.outputs[-1].has_holes = True
    assert outputs.read() == [0, 3, None, None, None]


@pytest.mark.parametrize(
    ("rule", "texts", "reasons"),
    [
        ({"max": "0"}, ["m 0", "m 2"], [None, "m is 2, above its max of 0"]),
        ({"min": "1k"}, ["m 1000", "m 999"], [None, "m is 999, below its min of 1000"]),
        ({"max": "20ms"}, ["m 20000us", "m 1s"], [None, "m is 1000 ms, above its max of 20 ms"]),
        ({"max": "0"}, ["m 0", ""], [None, "no value"]),
        ({"max": "20"}, ["m 3ms", "m 1s"], ["Set `unit`"] * 2),
        ({"min": "9", "over_hosts": "sum"}, ["m 4", "m 5"], [None, None]),
        ({"min": "10", "over_hosts": "sum"}, ["m 4", "m 5"], ["9 (the sum over hosts)"] * 2),
        ({"max": "0", "over_hosts": "sum"}, ["m 0", "m 5"], [None, "above"]),
    ],
)
def test_outside_its_bounds_an_execution_has_failed(outputs, rule, texts, reasons):
    outputs.app(m={"pattern": r"m ([\d.]+)", **rule})
    executions = [outputs.printed(text, f"node{n}") for n, text in enumerate(texts)]
    outputs.read()
    for one, reason in zip(executions, reasons, strict=True):
        assert (one.status, one.cause) == (("failed", "out-of-bounds") if reason else ("ok", None))
        assert (reason or "") in (one.reason or "")


@pytest.mark.parametrize(
    ("rule", "value", "status"),
    [
        ({"max": "0"}, 57, "failed"),
        ({"max": "10", "over_hosts": "sum"}, 57, "failed"),
        ({"max": "57"}, 0, "ok"),
        ({"max": "0", "over_matches": "last"}, 0, "ok"),
    ],
)
def test_the_last_match_does_not_hide_one_above_the_max(outputs, rule, value, status):
    outputs.app(m={"pattern": r"(\d+) errors", **rule})
    execution = outputs.printed("0 errors\n57 errors\n0 errors\n")
    assert (outputs.read(), execution.status) == ([value], status)
    assert ("`over_matches: last`" in (execution.reason or "")) == (status == "failed")


WRK = """Running 1s test @ http://node1/
  1 threads and 1 connections
  Thread Stats   Avg      Stdev     Max   +/- Stdev
    Latency   500.00us    1.00ms   9.00ms   90.00%
    Req/Sec     2.00k   100.00     2.10k    70.00%
  2000 requests in 1.00s, 1.00MB read
{}Requests/sec:   2000.00
Transfer/sec:      1.00MB
"""


@pytest.mark.parametrize(("rules", "status"), [({}, "failed"), ({"errors": {"max": "7"}}, "ok")])
def test_a_presets_metrics_take_the_users_settings(outputs, rules, status):
    own = {"pattern": r"(\d+) threads"}
    outputs.app(preset="wrk", m=own, **{"lat*": {"unit": "us", "fail_above": 0.2}}, **rules)
    well = outputs.printed(WRK.format(""), round="r1")
    broken = outputs.printed(WRK.format("  Non-2xx or 3xx responses: 7\n"), round="r2")
    assert outputs.read() == [1, 1]
    assert (well.status, well.metrics["latency"], well.metrics["errors"]) == ("ok", 500, 0)
    assert (broken.status, broken.metrics["errors"]) == (status, 7)
    assert [one.name for one in outputs.run.apps["a"].metrics if one.fail_above] == ["latency"]


def test_a_name_that_the_preset_lacks_is_a_warning(outputs):
    outputs.app(preset="wrk", p99={"fail_above": 0.2})
    outputs.printed(WRK.format(""))
    outputs.read()
    assert "the metric p99 has no value" in outputs.run.warnings[0]
