"""The presets on the real tools, with their servers on loopback."""

import json
import re
import subprocess

import pytest
import yaml

from benchmarks import gate
from benchmarks.gate_servers import PATH, Sizes, cluster_file, data_folder, free_ports
from tests import warm

WRK = "wrk -t1 -c2 -d1s http://127.0.0.1:{{ port }}/index.html"


@pytest.fixture(scope="module")
def data(need):
    need("gcc", "nginx", "wrk", "redis-server", "redis-benchmark", "pgbench")
    with data_folder() as folder:
        yield folder


class Run:
    """Commands that run one after another, as apps with one preset, beside their server."""

    def __init__(self, folder, preset, commands, cluster=None, exit=0):
        cluster = cluster or {"hosts": "local", "apps": {}}
        cluster["apps"].pop("load", None)
        for name, command in commands.items():
            after = list(cluster["apps"])
            app = {"run": command, "metrics": preset, "after": after, "env": {"PATH": PATH}}
            cluster["apps"][name] = app | {"timeout": "1m"}
        (folder / "cluster.yml").write_text(yaml.safe_dump(cluster, sort_keys=False))
        self.folder = folder
        self.summary = self._json("run", "--hosts", "cluster.yml", "--collect", "none", exit=exit)
        self.apps = self.summary["hosts"]["local"]["apps"]

    def _json(self, *args, exit=0):
        argv = [*warm.command(), *args, "--json"]
        done = subprocess.run(argv, cwd=self.folder, capture_output=True, text=True)
        assert done.returncode == exit, done.stderr + done.stdout
        return json.loads(done.stdout)

    def __getitem__(self, app):
        return self.apps[app]["metrics"]

    def printed(self, app, pattern):
        text = (self.folder / "runs/latest/hosts/local" / app / "stdout").read_text()
        return float(re.findall(pattern, text)[-1])

    def series(self):
        rows = self._json("query", "--sql", "select distinct app, metric from series")
        return {(row["app"], row["metric"]) for row in rows}

    def failures(self):
        return {app: one["reason"] for app, one in self.apps.items() if one["status"] != "ok"}


def served(name, data):
    return yaml.safe_load(cluster_file(name, data, Sizes()).read_text())


def test_wrk(data, tmp_path):
    commands = {"full": f"{WRK} --latency", "plain": WRK, "lost": f"{WRK}.gone"}
    run = Run(tmp_path, "wrk", commands, served("nginx", data), exit=3)
    assert run["full"]["rate"] == pytest.approx(run.printed("full", r"Requests/sec: +(\S+)"), 1e-4)
    assert 0 < run["full"]["p50"] <= run["full"]["p99"] < 2000
    assert run["plain"].keys() == {"rate", "latency", "transfer", "errors", "timeouts"}
    assert run["lost"]["errors"] == run.printed("lost", r"(\d+) requests in")
    assert list(run.failures()) == ["lost"] and "not 2xx" in run.failures()["lost"]


def test_redis_benchmark(data, tmp_path):
    tool = "redis-benchmark -p {{ port }} -n 300"
    commands = {
        "full": f"{tool} -t set,get",
        "csv": f"{tool} -t lrange_100,mset --csv",
        "quiet": f"{tool} -q -c 1 -n 3 blpop nothing 0.2",
        "wrong": f"{tool} -q incr mylist || true",
    }
    run = Run(tmp_path, "redis-benchmark", commands, served("redis", data), exit=3)
    assert run["full"]["get_rate"] == pytest.approx(run.printed("full", r"summary: (\S+) r"), 1e-4)
    assert 0 < run["full"]["set_p50"] <= run["full"]["set_p99"]
    rates = {name for name in run["csv"] if name.endswith("_rate")}
    assert rates == {"lrange_100_rate", "mset_rate"}
    assert run["quiet"]["blpop_p50"] >= 190 and run["quiet"]["blpop_rate"] < 5.3
    assert ("quiet", "blpop_rate") in run.series()
    assert list(run.failures()) == ["wrong"] and "WRONGTYPE" in run.failures()["wrong"]


def test_pgbench(data, tmp_path):
    tool = "pgbench -h 127.0.0.1 -p {{ port }} -U bench -n"
    conflict = "do $$ begin raise serialization_failure; end $$"
    commands = {
        "scripts": f"{tool} -T 2 -P 1 -R 100 -r -b select-only -b simple-update postgres",
        "failed": f"echo '{conflict}' | {tool} -t 40 -f - -b select-only postgres",
        "aborted": f"echo 'select 1/0' | {tool} -t 5 -f - postgres || true",
    }
    run = Run(tmp_path, "pgbench", commands, served("postgresql", data), exit=3)
    assert run["scripts"] == pytest.approx(
        {
            "tps": run.printed("scripts", r"\ntps = (\S+)"),
            "latency": run.printed("scripts", r"\nlatency average = (\S+)"),
            "errors": 0,
        },
        1e-4,
    )
    assert {("scripts", "tps"), ("scripts", "latency")} <= run.series()
    assert run["failed"]["errors"] == 40 - run.printed("failed", r"processed: (\d+)") > 0
    assert run.failures().keys() == {"failed", "aborted"}
    assert "division by zero" in run.failures()["aborted"]


def test_fio(need, tmp_path):
    need("fio")
    tool = "fio --filename=data --size=1M --rw=randrw"
    both = f"{tool} --name=a --numjobs=2 --name=b --fsync=8 --output-format=normal,json >../both"
    commands = {
        "json": f"{both}; cat ../both",
        "text": "sed '/^{/,/^}/d' ../both",
        "status": f"{tool} --name=a --numjobs=2 --group_reporting --time_based --runtime=1500ms"
        " --rate_iops=100 --status-interval=1 --iodepth=2 --output-format=json",
        "full": "fio --name=a --filename=/dev/full --rw=write --size=8k || true",
    }
    run = Run(tmp_path, "fio", commands, exit=3)
    assert {"a_read_iops", "b_write_p99", "b_sync_latency", "b_sync_p99"} <= run["json"].keys()
    assert run["text"].keys() == run["json"].keys()
    for name, value in run["json"].items():
        cut = 2 if name.endswith("iops") else 0  # the text has whole numbers, for each clone
        assert run["text"][name] == pytest.approx(value, rel=0.02, abs=cut), name
    assert run["status"]["read_bandwidth"] == pytest.approx(run["status"]["read_iops"] * 4096, 0.01)
    assert ("status", "write_iops") in run.series()
    assert list(run.failures()) == ["full"] and "No space left" in run.failures()["full"]


def test_iperf3(need, tmp_path):
    need("iperf3")
    ways = {"tcp": "", "udp": "-u -R", "both": "--bidir -P 2 -f K"}
    commands, apps, ports = {}, {}, free_ports(7)
    for name, flags in ways.items():
        for form in ("", "-J"):
            port, app = ports.pop(), name + form
            server = f"iperf3 -s -B 127.0.0.1 -p {port} --forceflush"
            apps[f"server-{app}"] = {"run": server, "ready": {"log": "listening"}}
            commands[app] = (
                f"iperf3 -c 127.0.0.1 -p {port} -b 8M -l 1000 -n 300K -i 0.1 {flags} {form}"
            )
    commands["refused"] = f"iperf3 -c 127.0.0.1 -p {ports.pop()} -J || true"
    run = Run(tmp_path, "iperf3", commands, {"hosts": "local", "apps": apps}, exit=3)
    for name in ways:
        assert run[name].keys() == run[f"{name}-J"].keys()
    assert run["tcp"]["bitrate"] == pytest.approx(1e6 * run.printed("tcp", r"(\S+) Mbits/sec +rec"))
    received = run.printed("both", r"SUM..RX-C.* (\S+) KBytes/sec +rec")
    assert run["both"]["reverse_bitrate"] == pytest.approx(8192 * received, 1e-4)
    assert run["udp-J"].keys() == {"bitrate", "jitter", "loss", "errors"}
    assert {(app, "bitrate") for app in commands if app != "refused"} <= run.series()
    assert list(run.failures()) == ["refused"] and "refused" in run.failures()["refused"]


def test_the_gate_benchmark_resumes_and_judges_what_it_has(data, tmp_path, monkeypatch, capsys):
    monkeypatch.setattr(gate, "ROUNDS", 3)
    cases = ["--quiet=0", "--drifting=0", "--regression=0", "--servers=redis"]
    (tmp_path / "redis/crash/1/interrupted").mkdir(parents=True)
    for new in (2, 0):
        gate.main(["record", str(tmp_path), *cases])
        assert capsys.readouterr().out.count(": exit 3 in ") == new
    assert not (tmp_path / "redis/crash/1/interrupted").exists()
    gate.main(["judge", str(tmp_path)])
    assert "| broken | all | 2 | 0 | 0 | 2 | 0 |" in capsys.readouterr().out
