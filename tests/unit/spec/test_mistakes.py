"""A wrong file gets the line and the fix, and one beyond the limits is refused."""

import pytest

from fleetprof.spec import ranges

APP = "hosts: n[1-3]\napps:\n  a:\n    run: r\n    "


@pytest.mark.parametrize(
    ("text", "line", "words"),
    [
        (APP + "run: again", 5, "duplicate key, also on line 4. Keep one."),
        (APP + "colect: [sampler]", 5, 'apps.a.colect: unknown key. Did you mean "collect"?'),
        (APP + "depends_on: b", 5, 'Did you mean "after"?'),
        (APP + "setup: {{ x }}", 5, "Put the whole value in quotes."),
        (APP + "setup: {{ x }} y", 5, "Put the whole value in quotes."),
        (APP + "setup: echo a: b", 5, "Put the whole value in quotes."),
        (APP + "setup: |\n      ok\n      {{ x", 7, "bad template"),
        (APP + "setup: \u201cx\u201d", 5, "Use straight ones"),
        (APP + "hosts: n1!n1", 5, "selects no host. Name one of n[1-3]."),
        (APP + "hosts: []", 5, "selects no host."),
        (APP + "hosts:", 5, "selects no host."),
        (APP + "hosts: n7", 5, 'no host or group is named "n7". Choose from: n[1-3]'),
        (APP + "after: b\n  b: {run: r, after: a}", 5, "cycle: a after b after a."),
        (APP + "timeout: soon", 5, "Write it like 90, 90s"),
        (APP + "ready: {port: 70000}", 5, "from 1 to 65535"),
        (APP + "ready: {port: 1, log: x}", 5, "cannot go with port"),
        (APP + "files: [missing]", 5, "missing does not exist."),
        (APP + "fetch: ../x", 5, "not inside the app's folder"),
        (APP + "cpus: 7-2", 5, "Write 2-7."),
        (APP + "metrics: {m: 'no group'}", 5, "Put ( ) around the number"),
        (APP + "collect: [meter]", 5, "measures whole hosts"),
        (APP + "collect:\n      - sampler: {intervl: 1}", 6, 'Did you mean "interval"?'),
        ("hosts: a\napps:\n\tx: r", 3, "no tabs in indentation. Use spaces."),
        ("hosts: a\napps:\n  x:\n    run:./r", 3, "a space after the colon"),
        ("hosts: a\napps:\n  x:\n    env:\xa0a", 4, "Use a plain one."),
        ("hosts:\xa0a\ntimeout: 1", 1, "Use a plain one."),
        ("```yaml\nhosts: a", 1, "Markdown fence"),
        ("hosts: [a, n[1-3]]", 1, 'Write "n[1-3]".'),
        ("hosts: [1-3]", 1, 'Write it like "node[1-3]".'),
        ("hosts:\n  - a\n  - a", 3, "already declared at c.yml:2"),
        ("hosts: -oProxyCommand=x", 1, "is not a host name"),
        ("hosts: [{name: ../x, address: a}]", 1, "cannot name a folder"),
        ("hosts: a\napps: {../x: r}", 2, "cannot name a folder"),
        ("hosts: a\ntransport: opensh", 2, 'Did you mean "openssh"?'),
        ("hosts: a\nssh: {identity: k}", 2, 'ssh.identity: unknown key. Did you mean "key"?'),
        ("hosts: a\nssh: {key: k}", 2, "k does not exist."),
        ("hosts: a\nssh: {jump: -x}", 2, '"-x" is not a jump host. Write it like user@bastion'),
        ("hosts: [{name: a, ssh: {user: 'a b'}}]", 1, "is not a user's name."),
        (b"hosts: a\n# caf\xe9", 2, "Save the file as UTF-8."),
        ("", 1, "is empty."),
    ],
)
def test_one_mistake_is_one_line(problems, text, line, words):
    (problem,) = problems(text)
    assert problem.startswith(f"c.yml:{line}: ")
    assert words in problem


def test_all_are_told_at_once_in_order(problems):
    text = "until: never\nhosts: a\napps:\n  x: {run: r, nice: 99}\n  y: {after: z}\n"
    told = problems(text, limit="b", variables=["v"], collect="metre")
    assert [problem.split(": ")[0] for problem in told] == [
        *("c.yml:1", "c.yml:4", "c.yml:5", "c.yml:5"),
        *("--var", "--limit", "--collect"),
    ]


def test_a_password_is_not_repeated(problems):
    for text in ("hosts: me:hunter2@a", "hosts: a\nsinks: {rabbitmq: 'http://me:hunter2@b'}"):
        assert "hunter2" not in problems(text)[0]


def test_a_mistyped_file_is_not_taken_for_a_host(load, problems):
    load("hosts: a", "bench.yml")
    for name in ("bnech.yml", "bench"):
        assert 'Did you mean "bench.yml"?' in problems(None, name)[0]


@pytest.mark.parametrize("hosts", ["n[1-2]", "c.yml"])
def test_our_own_bug_is_not_told_as_the_users_mistake(load, monkeypatch, hosts):
    monkeypatch.setattr(ranges, "_numbers", int)
    with pytest.raises(ValueError, match="invalid literal"):
        load("hosts: n[1-2]" if hosts == "c.yml" else None, hosts)


def aliases(levels):
    lines = [f"a{n}: &a{n} [{', '.join([f'*a{n - 1}'] * 9)}]" for n in range(1, levels)]
    return "\n".join(["a0: &a0 x", *lines])


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("#" * (8 << 20) + "\n", "over the limit of 8 MiB"),
        ("vars: " + "[" * 100_000, "nested more than 40 deep"),
        ("vars: " + "[" * 41 + "]" * 41, "nested more than 40 deep"),
        (aliases(30), "more than 500,000 values"),
        ("vars: &a [*a]", "no &a is complete"),
        ("hosts: n[1-99999999999]", "more than 65,536 hosts"),
        ("hosts: a[1-999]b[1-999]c[1-999]", "more than 65,536 hosts"),
        (APP + "mpi: {profile_ranks: '0-999999,0-999999'}", "more than a million"),
        ("hosts: a\n" + "".join(f"k{n}: 1\n" for n in range(5000)), "There are more problems"),
    ],
    ids=[
        "size",
        "unclosed",
        "depth",
        "aliases",
        "recursion",
        "range",
        "product",
        "ranks",
        "problems",
    ],
)
def test_limits(problems, text, words):
    assert words in problems(text)[-1]
