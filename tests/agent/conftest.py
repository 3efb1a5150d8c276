"""An agent on this machine, spoken to with no controller in between."""

import os
import secrets
import select
import subprocess
import sys

import pytest

from fleetprof.protocol import check, wire
from fleetprof.run.links import bootstrap

ORDERS = {
    "timeout": 60,
    "is_lease": False,
    "wait": 5,
    "max_bytes": 1 << 30,
    "sysfs": "/sys",
    "collector_cpus": [],
    "tune": {"sysctl": {}, "governor": None},
    "live": None,
}
ABOUT = dict.fromkeys(("round", "rank", "task", "role", "command", "queued", "scheduled"))


class Agent:
    def __init__(self):
        argv = bootstrap.command(sys.executable)
        self.process = subprocess.Popen(argv, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
        self.decoder, self.heard = wire.Decoder(), []
        bootstrap.handshake(self, 60, None)

    def read(self, seconds):
        if not select.select([self.process.stdout], [], [], seconds)[0]:
            raise TimeoutError
        return os.read(self.process.stdout.fileno(), 1 << 20)

    def write(self, data):
        self.process.stdin.write(data)
        self.process.stdin.flush()

    def send(self, op, **fields):
        self.write(wire.encode({"op": op, **fields}))

    def expect(self, *kinds):
        """The next message of these kinds. All that come must be as the protocol declares."""
        for _ in range(60):  # an idle agent beats once a second
            for message, _ in iter(self.decoder.take, None):
                if message:
                    self.heard.append((check.event if "n" in message else check.reply)(message))
                    if message["e"] in kinds:
                        return self.heard[-1]
            self.decoder.feed(self.read(60))
        raise AssertionError(f"no {kinds} in {self.heard}")

    def ask(self, op, **fields):
        self.send(op, **fields)
        return self.expect("answer", "refusal")

    def start_run(self, workdir, **orders):
        identity = {"run": secrets.token_hex(4), "host": "here", "hostname": "here"}
        identity |= {"token": secrets.token_hex(8), "tag": 1 << 39 | secrets.randbits(39)}
        self.ask("create", workdir=str(workdir), identity=identity)
        self.ask("start", orders=ORDERS | orders)
        assert self.ask("attach", seen=0, role="controller", wait=None)["answer"] is True

    def prepare(self, name, script, collectors=(), spec=(), task=None, **fields):
        workload = {
            "kind": "launched",
            "id": name,
            "about": ABOUT | {"app": name, "attempt": 1, "profiled": True, "task": task},
            "scripts": {"launch.sh": script},
            "collectors": list(collectors),
            "cwd": name,
            "auto": True,
            **dict.fromkeys(("background", "deferred", "sudo", "gated", "sweep"), False),
            "has_patterns": False,
            **dict.fromkeys(("timeout", "lifetime", "clock_shift", "ready")),
            **{"env": {}, "rendered": {}, "links": [], "fetch": []},
        }
        self.send("prepare", workload=workload | dict(spec), **fields)

    def finish(self):
        self.send("finish", status="ok", reason={"cause": "over"}, wait=None, hurry=False)
        return self.expect("finished")

    def close(self):
        self.process.communicate(timeout=60)


@pytest.fixture
def agent():
    started = Agent()
    yield started
    started.close()


@pytest.fixture
def supervised(agent, tmp_path):
    """An agent that follows a run of its own, which the test must let finish."""
    agent.start_run(tmp_path)
    yield agent
    if not any(message["e"] == "finished" for message in agent.heard):
        agent.finish()
    assert agent.ask("remove", seconds=60) == {"e": "answer", "answer": "done"}
