"""A value stays text wherever it stands in a shell string. The judge is a real shell."""

import subprocess

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from fleetprof.plan.templates import Renderer
from fleetprof.spec.problems import Mistake

NASTY = st.text(st.sampled_from(list("'\"\\`$(){}[];&|<>#!*?~ \n\taé=")), max_size=12)
PLACES = [
    "printf %s {{ v }}",
    "printf %s '{{ v }}'",
    'printf %s "{{ v }}"',
    "printf %s $'{{ v }}'",
    ": it\\'s # don't {{ v }}\nprintf %s {{ v }}",
    'x="$(printf %s. {{ v }})"; printf %s "${x%.}"',
    'x=$(printf %s. "{{ v }}"); printf %s "${x%.}"',
    'x=`printf %s. {{ v }}`; printf %s "${x%.}"',
    'printf %s "${unset:-{{ v }}}"',
    "printf %s ${unset:-{{ v }}}",
    "head -c -1 <<END\n{{ v }}\nEND",
    "head -c -1 <<'END'\n{{ v }}\nEND",
    "cat <<END >/dev/null\nit's\nEND\nprintf %s {{ v }}",
    "{% set word %}{{ v }}{% endset %}printf %s {{ word }}",
    ["printf", "%s", "{{ v }}"],
]


@pytest.fixture(scope="module")
def renderer(tmp_path_factory):
    return Renderer(tmp_path_factory.mktemp("templates"))


@pytest.mark.parametrize("template", PLACES, ids=str)
@settings(max_examples=40, deadline=None)
@given(value=NASTY)
def test_a_value_arrives_as_it_is(renderer, template, value):
    script = renderer.command(template, {"v": value})
    assert subprocess.check_output(["bash", "-c", script]).decode() == value


def test_raw_and_lists(renderer):
    text = renderer.command(
        "a {{ words }} {{ flags | raw }}", {"words": ["b c", 1], "flags": "-x -y"}
    )
    assert text == "a 'b c' 1 -x -y"


@pytest.mark.parametrize(
    ("template", "value", "words"),
    [
        ("echo {{ valeu }}", "", 'Did you mean "value"'),
        ("echo $(( {{ value }} ))", "a[$(id)]", "not a number"),
        ("cat <<END\n{{ value }}\nEND", "x\nEND\nid", "would end the here-document"),
        ("echo {{ value }}", "a\0b", "NUL"),
        ("echo \\{{ value }}", "a;id", "backslash"),
    ],
)
def test_what_cannot_be_safe_is_refused(renderer, template, value, words):
    with pytest.raises(Mistake, match=words):
        renderer.command(template, {"value": value})
