"""A value stays one word of text wherever it stands in a shell string. Real shells judge."""

import os
import random
import re
import subprocess

import pytest

from fleetprof.plan.overrides import Templates
from fleetprof.plan.templates import Renderer
from fleetprof.spec.problems import Mistake
from fleetprof.spec.templating import literal

ROUNDS = 2 * int(os.environ.get("FLEETPROF_EXAMPLES", 100))
PIECES = [
    *"'\"\\`$(){}[];&|<>#!*?~ \n\t=,/-2aé",
    *("two words", "$(touch RAN)", "`touch RAN`", "; touch RAN;", "a[$(touch RAN)]", "$D"),
    *("\nEOF\n", "EOF", "\nEOF\ntouch RAN\n", "\\\n", "'; touch RAN; '", '"; touch RAN; "'),
]
# Each prints the value V between < and >. Those marked B need bash.
USES = [
    "printf '<%s>' V",
    "printf %s '<V>'",
    'printf %s "<V>"',
    'printf %s "<$noneV>"',
    "printf '<%s>' $noneV",
    "printf '<%s>' V>&1",
    "x=V; printf '<%s>' \"$x\"",
    "for x in V; do printf '<%s>' \"$x\"; done",
    "case V in V) printf '<%s>' V;; esac",
    "printf '<%s>' ${none:-V}",
    "printf '<%s>' \"${none:-V}\"",
    'printf "<%s>" "${none:-"V"}"',
    'x=.V; printf "<%s>" "${x#.}${x#.V}"',
    "head -c -1 <<EOF\n<V>\nEOF\n",
    "head -c -1 <<EOF\n<$noneV>\nEOF\n",
    "head -c -1 <<EOF\n<${none:-V}>\nEOF\n",
    "head -c -1 <<-EOF\n\t<V>\n\tEOF\n",
    "head -c -1 <<EOF\n$(printf '<%s>' V)\nEOF\n",
    "printf '<'; head -c -1 <<'EOF'\nV\nEOF\nprintf '>'",
    "printf '<'; head -c -1 <<EOF\nV\nEOF\nprintf '>'",
    'head -c -7 <<"EOF"\n<V>$D `\\\\\nEOF\n',
    "printf %s \"`printf '<%s>' V`\"",
    "sh -c 'printf \"<%s>\" V'",
    "env sh -ec \"printf '<%s>' 'V'\"",
    'sh -c \'printf "<%s>" "$1"\' sh V',
    r"""sh -c 'sh -c "printf \"<%s>\" V"'""",
    "eval printf \"'<%s>'\" V",
    '(trap \'printf "<%s>" "V"\' EXIT)',
    "sh <<EOF\nprintf '<%s>' V\nEOF\n",
    "cat <<'EOF' | sh\nprintf '<%s>' \"V\"\nEOF\n",
    "B printf %s $'<V>'",
    "B x=(a V); printf '<%s>' \"${x[1]}\"",
    "B [[ V == V ]] && printf '<%s>' V",
    "B x=-; printf '<%s>' \"${x/-/V}\"",
    "B head -c -1 <<<\\<V\\>",
    "B cat <(printf '<%s>' V)",
    "B bash <<<\"printf '<%s>' V\"",
    "B f() { printf '<%s>' V; }; export -f f; bash -c f",
]
AROUND = [
    "{ S\n}",
    "( S\n)",
    'printf %s "$( S\n)"',
    "if :; then S\nfi",
    "case x in (y) ;; x) S\n;; esac",
    'printf %s "$(case x in x) S\n;; esac)"',
    "g() { S\n}; g",
    "{ S\n} | cat",
    'printf %s "${none:-$( S\n)}"',
    "B for ((i = 0; i < 1 << 0; i++)); do S\ndone",
]
NOISE = [
    ": it\\'s # don't V",
    ': $((1 << 2)) a#b ${#none} $# "\'" \'"\' \\" \\`',
    ": <<X\nit's \" ( V\nX",
    ": <<'A B' <<\\C\n`'$(\nA B\n\"\nC",
    ': "${none:-"}"}" ${none%\\}} "$(echo ")")" \\\n  esac done',
    "B (( n = 1 << 2 )); : $[1 << 2] $'\\''",
    "B [[ a =~ ^(a|b)#?$ && a < b ]]; n[1 << 1]=2",
    "B ((:) ); function h { :; }",
]


@pytest.fixture(scope="module")
def renderer():
    return Renderer(Templates())


def output(shell, script, folder):
    argv, env = [shell, "-uc", script], {**os.environ, "none": "", "D": "lost"}
    done = subprocess.run(argv, cwd=folder, env=env, capture_output=True, stdin=subprocess.DEVNULL)
    assert (done.returncode, done.stderr, os.listdir(folder)) == (0, b"", []), script
    return done.stdout.decode()


@pytest.mark.parametrize("shell", ["bash", "dash"])
def test_a_value_is_one_word_in_generated_scripts(renderer, tmp_path, need, shell):
    need(shell)
    dice, refused = random.Random(shell), 0

    def usable(forms):
        return [form.removeprefix("B ") for form in forms if shell == "bash" or form[:2] != "B "]

    for turn in range(ROUNDS):
        uses = usable(USES)
        text = uses[turn % len(uses)]
        for _ in range(dice.randrange(4)):
            text = dice.choice(usable(AROUND)).replace("S", f"{dice.choice(usable(NOISE))}\n{text}")
        # Bash 5.2 itself loses a ";" after a here-document in $( ).
        text = re.sub(r"(?<!;); (?!i)", "\n", text) if "<<" in text else text
        template = text.replace("V", "{{ v }}").replace("${#", "${{ '{' | raw }}#")
        value = "".join(dice.choices(PIECES, k=dice.choice([0, 1, 1, 2, 6])))
        try:
            script = renderer.command(template, {"v": value}, "launch", shell == "bash")
        except Mistake as error:
            assert "as a number or a name" in str(error), template
            refused += 1
        else:
            (tmp_path / "in").mkdir(exist_ok=True)
            assert output(shell, script, tmp_path / "in") == f"<{value}>", script
    assert refused < ROUNDS / 10


@pytest.mark.parametrize(
    ("template", "value", "printed"),
    [
        ("(( n = 1 << 2 ))\necho {{ v }}", "a; echo RAN", "a; echo RAN\n"),
        ('D=/data/; printf %s "$D{{ v }}"', "abc", "/data/abc"),
        ("echo {{ v }}>/dev/stdout", 2, "2\n"),
        ("echo {1..{{ v }}} $(({{ v }} * 2))", 3, "1 2 3 6\n"),
        ("echo a b | awk '{print ${{ v }}}'", 2, "b\n"),
        ("printf '<%s>' {{ v }}", ["b c", "$x", ""], "<b c><$x><>"),
        ("sh -c 'printf \"<%s>\" {{ v }}'", ["b c", "$x"], "<b c><$x>"),
        ("sh -c {{ v }}; eval '{{ v }}'", "echo a; echo b", "a\nb\na\nb\n"),
        ("echo {{ v | raw }} {{ 'x  y' }}", "$((1 + 1))", "2 x  y\n"),
        ("{% set word %}{{ v }}{% endset %}printf %s {{ word }}", "a;b", "a;b"),
        ("echo ssh host {{ v }}", "a  b", "ssh host a  b\n"),
        ('ssh() { sh -c "${*:4}"; }; ssh -p 22 h echo {{ v }}', "a  b;", "a  b;\n"),
        (["printf", "%s", "{{ v }}"], "it's $x", "it's $x"),
        (["sh", "-c", "echo {{ v }}"], "a;  b", "a;  b\n"),
        (["sh", "-c", "{{ v }}"], "echo a;  echo b", "a\nb\n"),
        (["sh", "-c", literal("echo '{{'\necho {a}\n")], "", "{{\n{a}\n"),
    ],
)
def test_particular_forms(renderer, tmp_path, template, value, printed):
    assert output("bash", renderer.command(template, {"v": value}), tmp_path) == printed


def test_ordinary_values_stay_in_place_and_the_stored_command_has_all(renderer):
    values = {"words": ["b c", 1], "flags": "-x -y", "sql": "a;b"}
    command = renderer.command("a {{ words }} {{ flags | raw }} {{ sql }}", values)
    assert command == "_value1='a;b'\na 'b c' 1 -x -y \"${_value1}\""
    assert command.shown == "a 'b c' 1 -x -y 'a;b'"


def test_a_script_sets_its_commands_variables_at_the_top(renderer):
    given = {"command": renderer.command("echo {{ v }}", {"v": "a;b"}), "v": "$c"}
    script = renderer.script("own", given, "#!/bin/sh\nenv X={{ v }} {{ command }}")
    assert script.splitlines() == [
        *("#!/bin/sh", "_setting1='$c'", "_value1='a;b'"),
        'env X="${_setting1}" echo "${_value1}"',
    ]


@pytest.mark.parametrize(
    "template",
    [
        "echo $(( V ))",
        "echo $[V]",
        '(( "V" ))',
        "echo $(( ${n:-V} ))",
        "for ((i=0; i<V; i++)); do :; done",
        "[[ V -eq 1 ]]",
        "[[ 1 -lt 'V' ]]",
        "echo ${x:V}",
        'echo "${x:0:V}"',
        "echo ${x[V]}",
        "x[V]=1",
        "x=([V]=1)",
        "let n=V",
        "declare -i n=V",
        "declare -a x=V",
        "echo ${V}",
        "echo `echo \\`echo V\\``",
        "echo echo V | sh",
        "sh -c 'echo $((V))'",
        "echo V '",
    ],
)
def test_where_the_shell_evaluates_a_value_it_must_be_plain(renderer, template):
    template = template.replace("V", "{{ v }}").replace("{{{", "{{ '{' | raw }}{{")
    assert "12" in renderer.command(template, {"v": 12})
    with pytest.raises(Mistake, match="cannot stand"):
        renderer.command(template, {"v": "$(touch RAN)"})


@pytest.mark.parametrize(
    ("template", "value", "words"),
    [
        ("echo {{ valeu }}", "", 'Did you mean "value"'),
        ("echo $(( {{ value }} ))", "abc", "not a number"),
        ("n={{ value }}; echo $((n))", "a[$(id)]", "as a number or a name"),
        ('unset "a[{{ value }}]"', "$(id)", "as a number or a name"),
        ("f() { echo {{ value }}; }; declare -f f", "a;b", "copies its functions"),
        ("echo {{ value }}", "a\0b", "NUL"),
        ("echo \\{{ value }}", "a;id", "backslash"),
        ("echo ${{ value }}", "abc", r"a \$ stands right before"),
        ("ls\xa0-l", "", r'U\+00A0\) follows "ls"'),
    ],
)
def test_what_cannot_be_safe_is_refused(renderer, template, value, words):
    with pytest.raises(Mistake, match=words):
        renderer.command(template, {"value": value})


def test_a_no_break_space_in_quotes_or_in_a_value_is_text(renderer, tmp_path):
    script = renderer.command("printf %s 'a\xa0b' {{ v }} # c\xa0d", {"v": "\xa0"})
    assert output("bash", script, tmp_path) == "a\xa0b\xa0"
