"""The presets on text that the installed tools do not print at will. See also test_presets_real."""

import json
import math
import random

import pytest

from fleetprof.formats import presets
from fleetprof.formats.presets import PRESETS, read_preset, read_text
from fleetprof.protocol import TIMESTAMP


def values(figures):
    return {metric.name: value for metric, value in figures.values.items()}


def deciding(figures):
    return {metric.name for metric in figures.values if metric.better}


def points(figures):
    return {one.metric: list(zip(one.times, one.values, strict=True)) for one in figures.series}


def wrk(p99="5.73ms", requests=1000, errors="", transfer="6.50MB", rate="500.25"):
    return f"""Running 2s test @ http://127.0.0.1/
  1 threads and 4 connections
  Thread Stats   Avg      Stdev     Max   +/- Stdev
    Latency   268.40us    0.91ms  11.37ms   96.73%
    Req/Sec    30.78k     5.71k   35.37k    99.00%
  Latency Distribution
     50%  104.00us
     99%  {p99}
  {requests} requests in 2.00s, 6.90MB read
{errors}
Requests/sec:  {rate}
Transfer/sec:      {transfer}
"""


def sockets(connect=0, read=0, write=0, timeout=0):
    return f"  Socket errors: connect {connect}, read {read}, write {write}, timeout {timeout}"


@pytest.mark.parametrize(
    ("printed", "ms"), [("812.00us", 0.812), ("448.32ms", 448.32), ("1.27s ", 1270), ("1.5m", 9e4)]
)
def test_wrks_times_are_milliseconds_in_whatever_unit_it_chose(printed, ms):
    assert values(read_text("wrk", wrk(printed))) == pytest.approx(
        {"rate": 500.25, "latency": 0.2684, "p50": 0.104, "p99": ms}
        | {"transfer": 6.5 * 2**20, "errors": 0, "timeouts": 0}
    )


@pytest.mark.parametrize(("printed", "size"), [("12.00B", 12), ("2.00KB", 2048), ("1GB", 2**30)])
def test_wrks_sizes_are_binary(printed, size):
    assert values(read_text("wrk", wrk(transfer=printed)))["transfer"] == size


def test_rates_add_up_over_hosts_but_no_latency_does():
    found = {metric.name: metric for metric in read_text("wrk", wrk()).values}
    assert {name: one.over_hosts for name, one in found.items() if one.better} == {
        "rate": "sum",
        "latency": None,
        "p99": None,
    }
    assert found["errors"].max == 0


def test_wrks_timeouts_are_a_share_and_its_other_errors_a_count():
    slow = read_text("wrk", wrk(errors=sockets(timeout=3)))
    assert (values(slow)["errors"], values(slow)["timeouts"]) == (0, 0.3)
    assert "--timeout" in slow.notes[0]
    broken = read_text("wrk", wrk(errors=sockets(1, 2, 4) + "\n  Non-2xx or 3xx responses: 8"))
    assert values(broken)["errors"] == 15
    assert "8 replies were not 2xx or 3xx; Socket errors: connect 1" in broken.error


def test_a_server_that_answers_nothing_is_an_error_and_has_no_latency():
    found = values(read_text("wrk", wrk("0.00us", requests=0, rate="0.00")))
    assert found["errors"] == 1 and "p99" not in found


def test_wrk2s_corrected_percentiles_count():
    table = " 99.000%    7.00ms\n 99.900%   9.00ms\n  Latency Distribution (HdrHistogram - "
    text = wrk().replace("     99%  5.73ms", f"{table}Uncorrected Latency)\n 99.000%    1.00ms")
    assert values(read_text("wrk", text))["p99"] == 7


def test_of_two_reports_the_last_counts_but_for_errors():
    figures = read_text("wrk", wrk(errors=sockets(read=2), rate="9.00") + wrk("1.00ms"))
    assert [values(figures)[name] for name in ("rate", "p99", "errors")] == [500.25, 1, 2]
    assert "more than once" in figures.notes[0]


OLD_PGBENCH = """transaction type: TPC-B (sort of)
number of transactions actually processed: 40/40
latency average: 2.500 ms
tps = 380.5 (including connections establishing)
tps = 400.25 (excluding connections establishing)
SQL script 1: <builtin: select only>
 - 23 transactions (46.0% of total, tps = 22.1)
 - latency average = 0.074 ms
progress: 5.0 s, 410.0 tps, lat 2.400 ms stddev 0.840
progress: 10.0 s, 0.0 tps, lat 0.000 ms stddev 0.000
"""


def test_old_pgbench_and_a_stall():
    figures = read_text("pgbench", OLD_PGBENCH)
    assert values(figures) == {"tps": 400.25, "latency": 2.5, "errors": 0}
    assert points(figures) == {"tps": [(5, 410), (10, 0)], "latency": [(5, 2.4), (10, None)]}


@pytest.mark.parametrize(
    "text",
    [
        OLD_PGBENCH + "Client 3 aborted in state 7: ERROR:  deadlock detected\n",
        OLD_PGBENCH + "client 3 aborted in command 7 of script 0; ERROR:  deadlock detected\n",
        OLD_PGBENCH.replace("40/40", "31/40"),
    ],
)
def test_a_client_that_old_pgbench_lost_is_an_error(text):
    assert values(read_text("pgbench", text))["errors"] == 1


def test_pgbenchs_timestamps_count_from_its_start():
    lines = "".join(f"progress: 17000000{s}.500 s, {s}.0 tps\n" for s in (12, 14))
    assert points(read_text("pgbench", lines))["tps"] == [(2, 12), (4, 14)]


OLD_REDIS = [
    "====== GET ======\n  9 requests completed\n\n100.00% <= 1 milliseconds\n"
    "812.50 requests per second\n",
    "GET: 700.00\nGET: 812.50 requests per second\n",
    '"GET","812.50"\n',
]


@pytest.mark.parametrize("text", OLD_REDIS)
def test_old_redis_benchmark_hides_errors_so_they_are_not_0(text):
    figures = read_text("redis-benchmark", text)
    assert values(figures) == {"get_rate": 812.5, "errors": None}
    assert "-e" in figures.notes[0]
    told = read_text("redis-benchmark", f"Error from server: NOAUTH\n{text}")
    assert (values(told)["errors"], told.error) == (1, "Error from server: NOAUTH")


def test_redis_progress_keeps_a_stall_and_makes_up_none(tmp_path):
    ticks = [("SET", 0, 0), ("SET", 90, 90), ("SET", 0, 45), ("GET", 7, 70), ("GET", 72, 71)]
    line = "{}: rps={}.0 (overall: {}.0) avg_msec=-nan (overall: 1.0)\r    \r"
    end = "GET: 71.00 requests per second, p50=0.871 msec\n"
    stamp = "2026-01-01T00:00:00.000000Z "
    (tmp_path / "stdout").write_text(stamp + "".join(line.format(*one) for one in ticks) + end)
    figures = read_preset("redis-benchmark", tmp_path, TIMESTAMP.decode())
    assert points(figures) == {
        "set_rate": [(0.25, 90), (0.5, 0)],
        "get_rate": [(0.75, 70), (1, 72)],
    }
    assert deciding(figures) == {"get_rate", "get_p50"}


def events(*pairs):
    return "".join(json.dumps({"event": event, "data": data}) + "\n" for event, data in pairs)


STREAMED = events(
    ("start", {}),
    ("interval", {"sum": {"end": 1, "bits_per_second": 5, "omitted": True}}),
    ("interval", {"sum": {"end": 1, "bits_per_second": 9, "omitted": False}}),
    ("end", {"sum_sent": {"retransmits": 2}, "sum_received": {"bits_per_second": 8}}),
)


def test_iperf3s_json_stream():
    figures = read_text("iperf3", STREAMED)
    assert values(figures) == {"bitrate": 8, "retransmits": 2, "errors": 0}
    assert points(figures) == {"bitrate": [(2, 9)]}
    failed = read_text("iperf3", events(("error", "the server is busy"), ("end", {})))
    assert (values(failed), failed.error) == ({"errors": 1}, "the server is busy")


def test_an_interrupted_iperf3_has_measured_nothing():
    stopped = STREAMED + events(("error", "interrupt - the client has terminated"))
    assert values(read_text("iperf3", stopped)) == {"errors": None}


def test_lost_datagrams_are_no_part_of_an_old_iperf3s_bitrate():
    end = {"sum": {"bits_per_second": 1000, "jitter_ms": 0.5, "lost_percent": 25}}
    found = values(read_text("iperf3", json.dumps({"intervals": [], "end": end})))
    assert found == {"bitrate": 750, "jitter": 0.5, "loss": 25, "errors": 0}


FIO = """{name}: (groupid={group}, jobs=1): err= 0: pid=80: Wed Dec 30 23:34:57 2026
  write: IOPS=1.5k, BW=6000KiB/s (6144kB/s)(12.0MiB/2000msec); 0 zone resets
    slat (usec): min=1, max=4, avg= 2.00, stdev=1.00
    clat (usec): min=1, max=900, avg=48.00, stdev=6.00
     lat (usec): min=1, max=900, avg=50.00, stdev=6.00
    clat percentiles (msec):
     | 95.00th=[    1], 99.00th=[    {p99}], 99.50th=[    9]
     issued rwts: total=0,3000,0,0 short=0,0,0,0 dropped=0,0,0,0
"""


def fio(*jobs):
    texts = (FIO.format(name=name, group=group, p99=p99) for name, group, p99 in jobs)
    return "".join(texts) + "\nRun status group 0 (all jobs):\n"


def test_fios_clones_add_up_but_its_jobs_stay_apart():
    assert values(read_text("fio", fio(("a", 0, 2), ("a", 0, 3)))) == pytest.approx(
        {"write_iops": 3000, "write_bandwidth": 12_288_000, "write_latency": 0.05}
        | {"write_p99": 3, "errors": 0}
    )
    apart = values(read_text("fio", fio(("seq 1M", 0, 2), ("rand", 0, 3))))
    assert (apart["seq_1M_write_p99"], apart["rand_write_iops"]) == (2, 1500)
    in_turn = values(read_text("fio", fio(("a", 0, 2), ("a", 1, 3))))
    assert (in_turn["a_1_write_p99"], in_turn["a_2_write_p99"]) == (2, 3)


def test_an_error_that_fio_went_past_counts():
    passed = "     errors    : total=7, first_error=5/<Input/output error>\n     issued"
    figures = read_text("fio", fio(("a", 0, 2)).replace("     issued", passed))
    assert (values(figures)["errors"], figures.error) == (7, "job a: Input/output error")


SAMPLES = {
    "wrk": wrk(),
    "pgbench": OLD_PGBENCH,
    "redis-benchmark": '"GET","9.5","1","1","1","1","1","1"\n',
    "fio": fio(("a", 0, 2)),
    "iperf3": STREAMED,
}


@pytest.mark.parametrize("name", PRESETS)
def test_output_that_is_not_the_tools_is_a_warning_and_never_0_errors(name):
    others = [text for other, text in SAMPLES.items() if other != name]
    odd = ['{"intervals": 3, "fio version": 3}', "{" + '"a": {' * 5000, "{\n" * 1000]
    for text in ["", SAMPLES[name][: len(SAMPLES[name]) // 3], *others, *odd]:
        figures = read_text(name, text)
        assert values(figures) == {"errors": None}, text
        assert f"the {name} preset has no metrics" in figures.notes[0]


@pytest.mark.parametrize("name", PRESETS)
def test_damaged_output_gives_finite_numbers_or_none(name):
    rng, text = random.Random(name), SAMPLES[name]
    for _ in range(300):
        start = rng.randrange(len(text))
        put = rng.choice(["", "nan", "9" * 400, "\n", "null", "-", text])
        figures = read_text(name, text[:start] + put + text[start + rng.randrange(8) :])
        assert "errors" in values(figures)
        assert all(value is None or math.isfinite(value) for value in figures.values.values())


def test_output_over_the_limit_is_not_read_in_part(tmp_path, monkeypatch):
    (tmp_path / "stdout").write_text(wrk())
    monkeypatch.setattr(presets, "LONGEST_OUTPUT", 100)
    assert values(read_preset("wrk", tmp_path)) == {"errors": None}
