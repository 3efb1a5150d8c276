"""Cluster files that are right, however they were saved."""

from pathlib import Path

import pytest

from fleetprof.spec.host import Route

SHORT = """\
hosts: node[1-3]
apps:
  cache: {hosts: node1, run: memcached -u nobody, ready: {port: 11211}}
  load:  {hosts: "node[2-3]", run: ./loadgen é, after: cache}
"""


def names(cluster):
    return [host.name for host in cluster.hosts]


@pytest.mark.parametrize(
    "saved",
    [
        SHORT.encode(),
        *(SHORT.encode(e) for e in ("utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32")),
        SHORT.replace("\n", "\r\n").encode(),
        SHORT.replace("\n", "\r").encode(),
        SHORT.replace("\n", "  \n").encode(),
        f"---\n{SHORT}...\n".encode(),
    ],
    ids=range(10),
)
def test_encodings_and_line_ends_change_nothing(load, saved):
    cluster = load(saved)
    assert names(cluster) == ["node1", "node2", "node3"]
    assert cluster.apps["cache"].ready.port == "11211"
    app = cluster.apps["load"]
    assert (app.hosts, app.run, app.after) == (("node2", "node3"), "./loadgen é", ["cache"])
    assert cluster.where(("apps", "load", "run")).endswith(": apps.load.run")


def test_anchors_merge_and_own_keys_win(load):
    cluster = load(
        "hosts: a\ncommon: &c {run: one, nice: 5}\napps:\n  x: *c\n  y: {run: two, <<: *c}\n"
    )
    assert [(app.run, app.nice) for app in cluster.apps.values()] == [("one", "5"), ("two", "5")]


def test_hosts_keep_their_spelling_and_order(load):
    cluster = load('hosts: [007, no, 1e3, "n[10,08-09]", true]')
    assert names(cluster) == ["007", "no", "1e3", "n10", "n08", "n09", "true"]


def test_one_address_on_two_ports_is_two_hosts(load):
    cluster = load("hosts: [box:2201, {address: box, port: 2202}]")
    assert {h.name: h.route for h in cluster.hosts} == {
        "box_2201": Route("box", options={"port": 2201}),
        "box_2202": Route("box", options={"port": 2202}),
    }


def test_a_port_in_an_entrys_section_names_it_and_overrules_its_address(load):
    cluster = load("hosts: [{address: 'box:9', ssh: {port: 1}}, {address: box, ssh: {port: 2}}]")
    assert {h.name: h.route.options["port"] for h in cluster.hosts} == {"box_1": 1, "box_2": 2}


def test_a_section_that_holds_an_anchor_still_counts(load):
    a, b = load("ssh: &s {user: u}\nhosts: [a, {name: b, ssh: *s}]").hosts
    assert a.route.options == b.route.options == {"user": "u"}


@pytest.mark.parametrize("written", ["90", "90s", "1m30s", "1m 30s", "1.5m", "90000ms", "'90'"])
def test_durations(load, written):
    assert load(f"hosts: a\ntimeout: {written}").timeout == 90


@pytest.mark.parametrize(("written", "size"), [("4096", 4096), ("2K", 2048), ("2 MB", 2_000_000)])
def test_sizes(load, written, size):
    assert load(f"hosts: a\nmax_bytes: {written}").max_bytes == size


def test_a_host_overrides_the_file_and_a_flag_overrides_both(load):
    a, b = load(
        "hosts: [a, {name: b, user: own, vars: {x: 2, y: 2}, workdir: /w, transport: openssh}]\n"
        "ssh: {user: all, jump: gate}\nvars: {x: 1, y: 1, z: 1}\n",
        variables=["y=3"],
    ).hosts
    assert (a.vars, b.vars) == ({"x": 1, "y": 3, "z": 1}, {"x": 2, "y": 3, "z": 1})
    assert a.route == Route("a", options={"user": "all", "jump": "gate"})
    assert b.route == Route("b", "openssh", {"user": "own", "jump": "gate"})
    assert (a.workdir, b.workdir) == ("/var/tmp", "/w")


def test_variables_count_as_numbers_yet_print_as_written(load):
    values = load("hosts: a\nvars: {a: 010, b: 1.10, c: no, d: '4', e: 22:22}").hosts[0].vars
    assert [str(value) for value in values.values()] == ["010", "1.10", "no", "4", "22:22"]
    assert (values["a"] + 1, bool(values["c"]), values["d"] * 2) == (11, False, "44")


@pytest.mark.parametrize(
    ("limit", "kept"),
    [
        ("n[4,2]", {"n2": 1, "n4": 3}),
        ("odd", {"n1": 0, "n3": 2}),
        ("all!odd", {"n2": 1, "n4": 3}),
        ("n*&odd!n1", {"n3": 2}),
    ],
)
def test_a_limit_keeps_each_hosts_index(load, limit, kept):
    cluster = load("hosts: n[1-4]\ngroups: {odd: [n1, n3]}\napps: {x: 'true'}", limit=limit)
    assert {host.name: host.index for host in cluster.hosts} == kept
    assert cluster.apps["x"].hosts == tuple(kept)
    assert cluster.groups["odd"] == ["n1", "n3"]


def test_paths_start_at_the_file_which_may_be_under_hosts(load, tmp_path):
    Path("hosts").mkdir()
    for name, text in {"a.bin": "", "b.bin": "", "todo": "1\n\n# no\nx y\n"}.items():
        Path("hosts", name).write_text(text)
    Path("hosts/c.yml").write_text(
        "hosts: a\napps: {x: {run: r, files: '*.bin', pool: {file: todo}}}"
    )
    app = load(None).apps["x"]
    assert app.files == [tmp_path / "hosts/a.bin", tmp_path / "hosts/b.bin"]
    assert app.pool.items == [1, "x y"]


def test_a_job_brings_apps_to_any_hosts_and_a_command_replaces_them(load):
    Path("job.yml").write_text("ssh: {user: u}\napps: {x: {run: r, hosts: n2}}")
    cluster = load(None, "n[1-2]", job="job.yml")
    assert (cluster.apps["x"].hosts, cluster.hosts[0].route.options["user"]) == (("n2",), "u")
    assert cluster.where(("apps", "x", "run")) == "job.yml:2: apps.x.run"
    apps = load(None, "n[1-2]", job="job.yml", command=["ls", "-l"]).apps
    assert {name: app.run for name, app in apps.items()} == {"main": ["ls", "-l"]}


def test_the_collect_flag_chooses_and_the_file_gives_options(load):
    text = "hosts: a\napps: {x: {run: r, collect: [sampler: {interval: 500ms}]}}"
    assert load(text).collect is None
    cluster = load(text, collect="meter,sampler")
    assert [use.name for use in cluster.collect] == ["meter"]
    assert [use.options.interval for use in cluster.apps["x"].collect] == [0.5]
    cluster = load(text, collect="none")
    assert cluster.collect == cluster.apps["x"].collect == []
