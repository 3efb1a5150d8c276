"""Node gets a flag unasked only where the command tells which Node runs, and that one takes it."""

from types import SimpleNamespace

import pytest

from fleetprof.collectors.jit_flags import flags_for

FLAG = '"--perf-basic-prof-only-functions"'
NODES = {"node": "v20.1.0", "/old/node": "v8.10.0", "/16/node": "v16.20.2", "/24/node": "v24.1.0"}


def flags(run, **more):
    app = SimpleNamespace(**{"run": run, "env": {}, "pool": None, **more})
    host = SimpleNamespace(
        which=lambda name: name if name in NODES else None,
        run=lambda path, *words: (0, NODES[path]),
    )
    return flags_for(app, host, None, True).get("NODE_OPTIONS")


@pytest.mark.parametrize("run", ["node a.js", ["npm", "start"], "cd x && ./server.mjs", "(node x)"])
def test_a_command_that_runs_the_hosts_node(run):
    assert flags(run) == FLAG
    assert flags(run, env={"PATH": "/old"}) is flags(run, pool=True) is None


@pytest.mark.parametrize(
    "run",
    [
        "./server --peer node1",
        "/old/node a.js",
        "{{ node }} a.js",
        "$NODE a.js",
        "/16/node a.js",
        "/24/node a.js",
        "node a.js; /old/node b.js",
        "./bin/node a.js",
        "{{ prefix }}/node a.js",
        "PATH=/old node a.js",
        ". ./env; npm start",
        "nvm use 8 && node a.js",
        "node --perf-basic-prof a.js",
    ],
)
def test_in_doubt_there_is_no_flag(run):
    assert flags(run) is None
