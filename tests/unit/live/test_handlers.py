"""The chain of handlers, and the file sinks."""

import csv
import sys
import threading

from fleetprof.live.handlers import Chain, Handler
from fleetprof.live.sinks import Csv


class Calls(Handler):
    def __init__(self, function):
        self.message = function


def test_exiting_or_returning_nonsense_costs_only_that_handler():
    for broken, told in ((sys.exit, "SystemExit"), (lambda _: True, "gave a bool")):
        seen = []
        chain = Chain([Calls(broken), Calls(seen.append)], "run")
        chain.offer({"n": 1})
        (problem,) = chain.close()
        assert told in problem
        assert seen == [{"n": 1}]


def test_a_sink_that_hangs_holds_up_no_other_and_its_drops_are_counted():
    never, seen = threading.Event(), []
    stuck = Chain([Calls(lambda _: never.wait())], "run", "the stuck sink")
    fine = Chain([Calls(seen.append)], "run")
    chain = Chain([stuck, fine], "run")
    for number in range(3):
        chain.offer({"kind": "record", "n": number})
    assert chain.close() == fine.close() == []
    assert [one["n"] for one in seen] == [0, 1, 2]
    assert "the stuck sink was too slow: 3 of 3" in stuck.close(0.01)[0]
    never.set()


def test_csv_appends_under_one_header_and_keeps_text_as_text(tmp_path):
    for run in ("r1", "r2"):
        chain = Chain([Csv(tmp_path / "live.csv")], run)
        chain.offer({"kind": "record", "run": run, "cpu/event=1,umask=2/": None, "note": "=1+1"})
        assert chain.close() == []
    with (tmp_path / "live.csv").open() as file:
        rows = [(row["run"], row["metric"], row["value"]) for row in csv.DictReader(file)]
    assert rows[2:] == [("r2", "cpu/event=1,umask=2/", ""), ("r2", "note", "'=1+1")]
