"""What holds for any cluster file, range or argument."""

import os
import subprocess

import jinja2
import yaml
from ClusterShell.NodeSet import NodeSet
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from fleetprof.errors import UsageError
from fleetprof.spec import layout, model, ranges
from fleetprof.spec.templating import SYNTAX, literal, typed
from fleetprof.transports.ssh.config import Ssh
from fleetprof.transports.ssh.openssh import command_line

examples = settings(
    max_examples=int(os.environ.get("FLEETPROF_EXAMPLES", 100)),
    derandomize=True,
    deadline=None,
    suppress_health_check=list(HealthCheck),
)
FILE, ENTRY = map(layout.with_sections, (layout.ClusterFile, layout.HostEntry))
SECTIONS = [FILE, ENTRY, Ssh, *model.Section.__subclasses__()]
KEYS = sorted({key for section in SECTIONS for key in section.model_fields})
WORDS = ["a", "n[1-2]", "0", "-1", "1e999", "", "~", "{{ x }}", "{{", "none", "meter", "(", "."]
values = st.recursive(
    st.sampled_from(WORDS) | st.text(max_size=8) | st.none(),
    lambda inner: (
        st.lists(inner, max_size=3)
        | st.dictionaries(st.sampled_from(KEYS + WORDS), inner, max_size=3)
    ),
    max_leaves=6,
)


def keys_of(section):
    return st.dictionaries(st.sampled_from(list(section.model_fields)), values, max_size=3)


def loads_or_names_the_place(load, content):
    try:
        assert load(content).hosts
    except UsageError as error:
        assert all(problem.startswith("c.yml:") for problem in error.problems), error


@examples
@given(keys_of(FILE), keys_of(model.App), keys_of(ENTRY))
def test_any_values_load_or_are_refused(load, top, app, host):
    data = {"hosts": ["a", {"name": "b"} | host], "apps": {"x": {"run": "r"} | app}} | top
    loads_or_names_the_place(load, yaml.safe_dump(data))


GOOD = b"hosts: [a, 'n[1-2]']\nx-y: &y {nice: 1}\napps:\n  x: {<<: *y, run: 'r {{ v }}'}\n"


@examples
@given(st.integers(0, len(GOOD)), st.integers(0, 3), st.binary(max_size=3))
def test_any_damage_loads_or_is_refused(load, start, length, noise):
    loads_or_names_the_place(load, GOOD[:start] + noise + GOOD[start + length :])


@examples
@given(st.text(st.characters(exclude_categories=["Cs"], exclude_characters="\0")))
def test_a_variable_is_kept_as_written(load, text):
    saved = yaml.safe_dump({"hosts": "a", "vars": {"v": text}}, default_style='"')
    assert load(saved).hosts[0].vars["v"] == text


@examples
@given(st.text("0123456789+-._eEnoyes", max_size=6))
def test_a_typed_value_prints_as_written(text):
    assert str(typed(text)) == f"{typed(text)}" == text


@examples
@given(st.text("{}%#- a\r\n\"'"))
def test_an_argument_is_never_a_template(text):
    assert jinja2.Environment(**SYNTAX).from_string(literal(text)).render() == text


@examples
@given(st.sets(st.from_regex(r"(a|rack[12]-n)0?[1-9][0-9]?", fullmatch=True), min_size=1))
def test_a_folded_range_expands_to_its_hosts(names):
    assert sorted(ranges.expand(str(NodeSet.fromlist(names)))) == sorted(names)


@examples
@given(st.lists(st.binary().filter(lambda b: not {0, 10} & set(b)), min_size=1, max_size=4))
def test_a_login_shell_gets_every_byte(words):
    line = command_line(["printf", r"%s\0", *map(os.fsdecode, words)])
    assert subprocess.check_output(["sh", "-c", line]).split(b"\0")[:-1] == words
