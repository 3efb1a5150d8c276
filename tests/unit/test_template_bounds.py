"""No template, sweep or job can take much time or memory before it is refused."""

import resource
import subprocess
import sys

import pytest

from fleetprof.errors import UsageError
from fleetprof.plan.overrides import Templates
from fleetprof.plan.request import make_request
from fleetprof.plan.templates import Renderer
from fleetprof.spec.problems import Mistake

GROWING = (
    "{%% set n = namespace(v=%s) %%}{%% for i in range(99) %%}{%% set n.v = %s %%}{%% endfor %%}"
)
COSTLY = [
    "{% for i in range(100000) %}{% for j in range(100000) %}{{ j }}{% endfor %}{% endfor %}",
    "{% for i in range(100000) %}{% for j in range(100000) if 0 %}{% endfor %}{% endfor %}",
    "{% set s %}{% for i in range(100000) %}" + "x" * 50_000 + "{% endfor %}{% endset %}",
    "{% macro m(n) %}{% if n %}{{ m(n - 1) }}{{ m(n - 1) }}{% endif %}{% endmacro %}{{ m(99) }}",
    "{% macro m() %}{{ m() }}{% endmacro %}{{ m() }}",
    "{{ range(10**9) | list }}",
    "{{ 'a' * 10**10 }}",
    "{{ [[['a'] * 9999] * 9999] * 9999 }}",
    "{{ 9 ** (9 ** 9) }}",
    "{{ 'a' | center(10**10) }}",
    "{{ 'a'.ljust(10**10) }}",
    "{{ '%9999999999d' % 1 }}",
    "{{ '%*d' | format(10**10, 1) }}",
    "{{ '{:>9999999999}'.format(1) }}",
    "{{ '{:{}}'.format(1, 10**10) }}",
    "{{ ('a' * 10**5) | replace('a', 'b' * 10**5) }}",
    "{{ ('a' * 10**5).replace('', 'b' * 10**5) }}",
    "{{ range(10**5) | map('string') | join('b' * 10**5) }}",
    "{{ ('b' * 10**5).join('a' * 10**5) }}",
    "{{ ('\n' * 10**5) | indent(10**5, blank=true) }}",
    "{{ [1] | slice(10**10) | list }}",
    "{{ [1] | batch(10**10, 0) | list }}",
    "{{ ('a ' * 5 * 10**6) | wordwrap(1) }}",
    "{{ ('a' * 10**7) | sort }}",
    "{{ ([[1]] * 10**5) | sum(start=[]) }}",
    "{{ lipsum(10**9) }}",
    GROWING % ("'a'", "n.v ~ n.v"),
    GROWING % ("'a'", "n.v + n.v"),
    GROWING % ("[]", "[n.v, n.v]"),
    GROWING % ("9", "n.v * n.v"),
    "{% set l = [1] %}{% for i in range(99) %}{{ l.extend(l) }}{% endfor %}",
]


@pytest.mark.parametrize("template", COSTLY, ids=lambda template: template[:70])
def test_a_costly_template_is_stopped(tmp_path, template):
    with pytest.raises(Mistake, match=r"the template was stopped: it (makes|takes|has|goes) "):
        Renderer(Templates()).text(template, {})


def test_large_honest_templates_work(tmp_path):
    renderer, hosts = Renderer(Templates()), [f"node{n}" for n in range(5000)]
    lines = "{% for h in all %}{{ loop.index }}/{{ loop.length }} {{ h | upper }}\n{% endfor %}"
    assert renderer.text(lines, {"all": hosts}).endswith("5000/5000 NODE4999\n")
    assert renderer.text("{{ all | join(',') }}", {"all": hosts}) == ",".join(hosts)
    assert renderer.text("{{ ','.join(all) }}", {"all": hosts}) == ",".join(hosts)
    sums = "{{ 2**40 }} {{ '%05d' % n }} {{ '{:,}'.format(n) }} {{ (n / 7) | round(2) }} {{ 1**n }}"
    assert renderer.text(sums, {"n": 10**10}) == (
        "1099511627776 10000000000 10,000,000,000 1428571428.57 1"
    )
    pairs = "{% for k, v in {'a': (1, 2)}.items() %}{{ k ~ v[1] }}{% endfor %}"
    assert renderer.text(pairs, {}) == "a2"


def test_the_file_and_line_are_named(tmp_path):
    (tmp_path / "conf.j2").write_text("a\nb\n{{ range(10**9) }}\n")
    with pytest.raises(Mistake, match=r"conf\.j2:3: the template was stopped"):
        Renderer(Templates()).file(tmp_path / "conf.j2", {})


def test_a_huge_loop_is_exit_1_under_a_memory_limit(tmp_path):
    (tmp_path / "c.yml").write_text(
        f"hosts: node[1-500]\napps:\n  a:\n    run: |\n      true\n      echo {COSTLY[0]}\n"
    )
    done = subprocess.run(
        [f"{sys.prefix}/bin/fleetprof", "run", "--hosts", "c.yml", "--dry"],
        cwd=tmp_path,
        capture_output=True,
        text=True,
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_AS, (1_024_000_000,) * 2),
    )
    assert done.returncode == 1
    assert "c.yml:4: apps.a.run: in its line 2: the template was stopped" in done.stderr


@pytest.mark.parametrize(
    ("app", "flags", "words"),
    [
        ("{run: a}", {"sweep": [f"{name}=1,2,3,4,5,6" for name in "abcdefghijklmno"]}, "rounds"),
        ("{run: a}", {"repeat": "6000", "overhead": True}, "rounds"),
        ("{run: a, pool: {count: 99999999}}", {}, "1,000,000"),
        ("{run: a, pool: {count: 600000}}", {"repeat": "2"}, "1,000,000 tasks"),
        ("{run: a, pool: {count: 9, slots: 9999, ranks: 9999}}", {}, "65,536 ranks"),
        ("{run: a, mpi: {ranks_per_host: 40000}}", {}, "65,536 ranks"),
        (f"'{'{{ a }}' * 20_000}'", {}, "50,000 names and signs"),
    ],
    ids=lambda value: str(value)[:50],
)
def test_what_is_past_a_limit_is_refused(tmp_path, app, flags, words):
    (tmp_path / "c.yml").write_text(f"hosts: node[1-2]\napps:\n  a: {app}\n")
    with pytest.raises(UsageError, match=words):
        make_request(str(tmp_path / "c.yml"), **flags)
