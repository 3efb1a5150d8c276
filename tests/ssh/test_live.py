"""Live samples from SSH hosts: handlers, merged records, file sinks and the terminal's view."""

import contextlib
import csv
import json
import os
import pty
import re
import sys
import termios
import threading
import time
from itertools import pairwise
from pathlib import Path
from statistics import median

import pytest

import fleetprof
from fleetprof.live import handlers
from tests.bed import wait_for
from tests.ssh.hardware import Cache, Package, running

SPIN = "until [ -e /var/tmp/stop ]; do :; done"


def records(path):
    whole = path.read_text().rpartition("\n")[0] if path.exists() else ""
    return [json.loads(line) for line in whole.splitlines()]


def test_three_sources_merge_and_records_go_on_when_one_stops(project, need):
    need("root", "perf")
    if not os.path.exists("/sys/bus/event_source/devices/msr/events/tsc"):
        pytest.skip("needs an x86 CPU, for its TSC")
    bed, sink = project.bed, project.folder / "live.jsonl"
    with running(Cache(bed, "node1")):
        controller = project.start(f"""
            hosts: node1
            sysfs: /var/tmp/sys
            sinks: [jsonl: live.jsonl, csv: live.csv]
            apps:
              spin:
                run: "echo $$; {SPIN}"
                collect:
                  - perf-stat: {{events: [task-clock, page-faults], interval: 100ms}}
                  - tsc: {{interval: 100ms}}
                  - resctrl: {{interval: 250ms}}
        """)
        wait_for(lambda: len(records(sink)) >= 10)
        for tool, name in (("tsc.csv", "wall_cycle"), ("perf-stat.csv", "task-clock")):
            bed.kill("node1", project.running("node1", tool)[0].pid)
            wait_for(lambda: sum(one[name] is None for one in records(sink)) > 3)  # noqa: B023
    # Only now, as a stand-in that still wrote into the group would hinder its removal.
    bed.path("node1", "/var/tmp/stop").touch()
    assert controller.wait(60) == 4

    found, pid = records(sink), int(project.text("node1", "spin/stdout"))
    assert {(one["host"], one["app"], one["pid"]) for one in found} == {("node1", "spin", pid)}
    assert abs(found[-1]["time"] - time.time()) < 120
    for before, after in pairwise(found):
        assert after["time"] - after["interval"] == pytest.approx(before["time"], abs=1e-3)
    whole = found[1:8]
    assert {one["llc_occupancy"] for one in whole} == {3_000_000}
    assert {one["mbm_local_bytes"] for one in whole} == {None}
    traffic = median(one["mbm_total_bytes"] / one["interval"] for one in found[5:-1])
    assert traffic == pytest.approx(2e6, rel=0.25)
    hertz = [one["wall_cycle"] / one["interval"] for one in whole]
    assert 5e8 < min(hertz) <= max(hertz) < 1e10
    assert (found[-2]["task-clock"], found[-2]["llc_occupancy"]) == (None, 3_000_000)

    stored = project.query("SELECT value FROM series WHERE metric = 'task-clock' ORDER BY time")
    assert {one["task-clock"] for one in whole} <= {row["value"] for row in stored}
    with (project.folder / "live.csv").open() as file:
        rows = [row for row in csv.DictReader(file) if row["metric"] == "task-clock"]
    assert [float(r["value"]) if r["value"] else None for r in rows] == [
        one["task-clock"] for one in found
    ]


class Steps(fleetprof.Handler):
    def __init__(self):
        self.seen = []

    def start(self, run):
        self.seen.append(run)

    def message(self, message):
        self.seen.append(message)
        return message

    def end(self):
        self.seen.append("end")


class Broken(fleetprof.Handler):
    def message(self, message):
        raise KeyError("oops")


class OnlyNode1(fleetprof.Handler):
    def message(self, message):
        return message | {"rack": 7} if message["host"] == "node1" else None


HANDLED = """
    hosts: node[1-2]
    collect: [system: {interval: 50ms}]
    sinks: [jsonl: live.jsonl]
    apps: {nap: {run: sleep 0.7, type: bg, collect: []}}
"""


def test_handlers_change_and_drop_messages_and_a_broken_one_is_passed_over(project):
    first, last = Steps(), Steps()
    chain = [first, Broken(), OnlyNode1(), last]
    cluster, out = project.write(HANDLED), project.folder / "runs"
    with project.bed.inside(), fleetprof.start(cluster, out=out, handlers=chain) as run:
        pass

    assert (first.seen[0], first.seen[-1]) == (last.seen[0], last.seen[-1]) == (run.id, "end")
    messages = first.seen[1:-1]
    assert {one["kind"] for one in messages} == {"start", "sample", "record"}
    starts = {(one["host"], one["type"]) for one in messages if one["kind"] == "start"}
    assert starts == {("node1", "bg"), ("node2", "bg")}
    assert last.seen[1:-1] == [one | {"rack": 7} for one in messages if one["host"] == "node1"]
    written = records(project.folder / "live.jsonl")
    assert {(one["host"], one["rack"]) for one in written} == {("node1", 7)}
    assert run.summary["status"] == "ok"
    assert run.summary["warnings"] == [
        f"the handler Broken failed {len(messages)} times, first with: KeyError: 'oops'"
    ]


def test_a_slow_handler_costs_counted_messages_and_no_stored_data(project, monkeypatch):
    monkeypatch.setattr(handlers, "BACKLOG", 5)
    may_go_on, seen = threading.Event(), Steps()

    class Stuck(fleetprof.Handler):
        def message(self, message):
            may_go_on.wait(60)
            return message

    cluster, out = project.write(HANDLED), project.folder / "runs"
    with project.bed.inside(), fleetprof.start(cluster, out=out, handlers=[Stuck(), seen]) as run:
        wait_for(lambda: b'"exited"' in b"".join(map(_bytes, run.folder.rglob("journal*"))))
        may_go_on.set()

    (warning,) = run.summary["warnings"]
    dropped, offered = map(int, re.search(r"slow: (\d+) of (\d+) live", warning).groups())
    assert offered - dropped == len(seen.seen) - 2
    stored = project.query("SELECT time FROM series WHERE metric = 'app.rss' AND host = 'node1'")
    live = [m for m in seen.seen[1:-1] if m["host"] == "node1" and m["kind"] == "record"]
    assert len(stored) > len(live)


def _bytes(path):
    return path.read_bytes() if path.is_file() else b""


def test_a_sink_that_cannot_be_written_fails_the_checks(project):
    project.write("hosts: node1\nsinks: [csv: nowhere/live.csv]\n")
    errors = project.fleetprof("run", "--hosts", "cluster.yml", "--", "true", exit=2).stderr
    assert re.search(r"cluster.yml:2: sinks.*live.csv cannot be written", errors)


def test_a_terminal_shows_each_host_and_a_pool_and_is_left_as_it_was(project, need):
    need("root")
    bed, shown = project.bed, bytearray()
    project.write("""
        hosts: node[1-2]
        sysfs: /var/tmp/sys
        collect: [system: {interval: 200ms}, rapl: {interval: 200ms}]
        apps:
          sweep:
            run: "until [ {{ item }} != last -o -e /var/tmp/stop ]; do sleep 0.1; done"
            pool: {items: [a, b, c, last], slots: 1}
    """)
    screen, terminal = pty.openpty()
    termios.tcsetwinsize(terminal, (24, 100))
    os.set_blocking(screen, False)
    modes = termios.tcgetattr(terminal)

    def text():
        with contextlib.suppress(BlockingIOError):
            shown.extend(os.read(screen, 1 << 16))
        return re.sub(r"\x1b\[[\d;?]*\w", "", shown.decode(errors="replace"))

    command = [Path(sys.executable).with_name("fleetprof"), "run", "--hosts", "cluster.yml"]
    # The leader of a session takes the first terminal that it opens as its own.
    argv = ["sh", "-c", 'exec "$@" <>"$0" >&0 2>&0', os.ttyname(terminal), *command]
    with running(Package(bed, "node1", 70), Package(bed, "node2", 300)):
        controller = bed.start(argv, cwd=project.folder, env={"TERM": "xterm"})
        for wanted in (r"node1 .*CPU \d+%  \d\d W", r"node2 .*CPU \d+%  3\d\d W", "3 of 4 tasks"):
            wait_for(lambda: re.search(wanted, text()))  # noqa: B023
        for host in bed.names:
            bed.path(host, "/var/tmp/stop").touch()
        wait_for(lambda: text() and controller.poll() is not None, 60)
    wait_for(lambda: "report.html" in text())

    assert controller.returncode == 0
    assert termios.tcgetattr(terminal) == modes
    assert not re.search(rb"\x1b\[\?(25l|1049h)", shown), "a kill -9 would leave these in force"
    after_last_frame = shown[shown.rindex(b" > ") :]
    assert b"\x1b[2K" in after_last_frame[: after_last_frame.index(b"report.html")]
    os.close(screen)
    os.close(terminal)
