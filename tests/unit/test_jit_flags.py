"""Node gets a flag unasked only where the command tells which Node runs, and that one takes it."""

import os
from types import SimpleNamespace

import pytest

from fleetprof.agent.jit.map_folder import FULL, SHUT, obstacle
from fleetprof.collectors.jit_flags import flags_for

FLAG = '"--perf-basic-prof-only-functions"'
NODES = {"node": "v20.1.0", "/old/node": "v8.10.0", "/16/node": "v16.20.2", "/24/node": "v24.1.0"}


def flags(run, **more):
    usual = {"env": {}, "pool": None, "files": [], "render": {}}
    app = SimpleNamespace(**{"run": run, **usual, **more})
    host = SimpleNamespace(
        which=lambda name: name if name in NODES else None,
        run=lambda path, *words: (0, NODES[path]),
    )
    return flags_for(app, host, None, True).by_variable.get("NODE_OPTIONS")


@pytest.mark.parametrize(
    "run", ["node --enable-source-maps a.js", ["npm", "start"], "cd x && ./server.mjs", "(node x)"]
)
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
        "if true; then . ./env; fi; npm start",
        "source env; npm start",
        "sudo -E -u web node a.js",
        "/usr/bin/bwrap --ro-bind / / node a.js",
        "nvm use 8 && node a.js",
        "node --perf-basic-prof a.js",
    ],
)
def test_in_doubt_there_is_no_flag(run):
    assert flags(run) is None


@pytest.mark.parametrize(
    ("script", "flag"),
    [
        ("#!/bin/sh\n# no sudo\nexec node a.js", FLAG),
        ("#!/usr/bin/env node\nconst docker = 1", FLAG),
        ('#!/bin/bash\n"$(dirname "$0")/inner.sh"', FLAG),
        ("#!/old/node\n", None),
        ("#!/usr/bin/python3\nnode = 1", None),
        ("#!/bin/sh\nPATH=/old\nnode a.js", None),
        ("#!/bin/sh\nrunuser -u web -- node a.js", None),
        ("\x7fELF node ", None),
    ],
)
def test_a_shipped_script_counts_as_the_command(tmp_path, script, flag):
    start, inner = tmp_path / "start", tmp_path / "inner.sh"
    start.write_text(script)
    inner.write_text("./start; npm start")
    assert flags("./start", files=[start, inner]) == flag
    assert flags(f"{tmp_path.name}/start", files=[tmp_path]) == flag
    assert flags("cd bin && ./go", render={"bin/go": start}, files=[inner]) == flag
    assert flags("./other", files=[start, inner]) is None


def test_the_host_withholds_it_where_node_might_not_make_its_map(tmp_path, monkeypatch):
    folder = str(tmp_path)
    (tmp_path / "perf-7.map").touch()
    assert obstacle(None, (), folder) is None
    (tmp_path / "perf-8.map").symlink_to("perf-7.map")
    assert obstacle(None, (), folder) == "taken 8"
    assert obstacle(None, {8}, folder) is None
    assert len(os.listdir(folder)) == 2
    assert obstacle(None, (), folder + "/none") == obstacle(None, (), "/proc") == SHUT
    for blocks, files, flag, why in ((9, 999, 0, FULL), (9**9, 9, 0, FULL), (9**9, 999, 1, SHUT)):
        room = os.statvfs_result((4096, 4096, 9**9, blocks, blocks, 999, files, files, flag, 255))
        monkeypatch.setattr(os, "statvfs", lambda path, room=room: room)
        assert obstacle(None, {8}, folder) == why
