"""The protocol's types hold: for mypy, at the controller's door, and in the manual."""

import ast
import re
import subprocess
import sys
from pathlib import Path
from typing import get_args

import pytest
from typing_extensions import is_typeddict

from fleetprof.protocol import causes, check, commands, events, replies, requests
from fleetprof.store import entries, format1, manifest

CHECKOUT = Path(__file__).parents[2]
SOURCE = CHECKOUT / "profiling/fleetprof"
READY = {"n": 1, "t": 2.0, "e": "ready", "unit": "a"}


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ({"e": "redy"}, "'redy' is no kind of message"),
        ({"e": ["ready"]}, "is no kind of message"),
        ({"unit": 7}, "unit: Input should be a valid string"),
        ({"t": "2.0"}, "t: Input should be a valid number"),
        ({"e": "started"}, "at: Field required"),
        ({"e": "ending", "status": "ok", "reason": "it is over"}, "reason"),
        ({"e": "ending", "status": "ok", "reason": {"cause": "bored"}}, "reason.cause"),
    ],
)
def test_an_event_of_another_shape_is_refused_with_the_place(change, words):
    assert check.event(READY) == READY
    with pytest.raises(check.Malformed, match=words):
        check.event(READY | change)


def test_bytes_that_are_no_text_pass():
    assert check.event(READY | {"unit": "a\udcff"})["unit"] == "a\udcff"


@pytest.mark.parametrize("cause", get_args(causes.Cause))
def test_every_cause_has_a_sentence_in_which_words_stay_words(cause):
    reason = {"cause": cause, "name": "{host}", "host": "h", "seconds": 2.0, "code": 139}
    text = causes.sentence(reason | {"words": "{code} %s"})
    assert text.endswith("{code} %s")
    assert "?" not in text
    assert causes.sentence({"cause": cause, "words": "w"}).endswith("w")


@pytest.mark.parametrize(
    ("said", "cause"),
    [
        ("cancelled", "cancelled"),
        ("never started: cancelled", "cancelled"),
        ("cancelled-orders failed on node1", "other"),
        ("exited 1: told to terminate", "other"),
        ("the host's agent was told to terminate", "terminated"),
    ],
)
def test_format_1_gives_a_cause_only_for_the_whole_sentence(said, cause):
    old = READY | {"e": "done", "status": "killed", "reason": said}
    new = check.event(format1.upgraded(old))
    assert new["reason"]["cause"] == cause
    assert format1.upgraded(new) == new


def test_mypy_catches_a_misspelt_key_at_either_end(tmp_path):
    """In copies of real modules, which mypy reads in their place."""
    argv, expected = [sys.executable, "-m", "mypy", "--cache-dir", tmp_path / "cache"], set()
    for folder, key, typo in (
        ("agent", '"e": "ready", "unit"', '"e": "ready", "unti"'),
        ("agent", '["max_bytes"]', '["max_byte"]'),
        ("run", '"quiet_until": 0.0', '"quiet_till": 0.0'),
        ("store", 'event["percent"]', 'event["per_cent"]'),
    ):
        file = next(
            one for one in sorted((SOURCE / folder).rglob("*.py")) if key in one.read_text()
        )
        copy = tmp_path / f"{len(expected)}.py"
        copy.write_text(file.read_text().replace(key, typo))
        expected.add(name := str(file.relative_to(CHECKOUT)))
        argv += ["--shadow-file", name, copy]
    said = subprocess.run([*argv, *expected], cwd=CHECKOUT, capture_output=True, text=True).stdout
    assert set(re.findall(r"(?m)^(\S+?):\d+: error", said)) == expected, said


def test_keys_that_mypy_does_not_check_are_declared_ones():
    """It takes any key in `.get("key")` and `"key" in message`."""
    modules = [m for name, m in sys.modules.items() if name.startswith("fleetprof.protocol.")]
    types = [one for m in (*modules, entries, manifest) for one in vars(m).values()]
    declared = {key for one in filter(is_typeddict, types) for key in one.__annotations__}
    messages = r"event|command|request|message|reason|spec|result|heard|entry|planned|about|orders"
    used = set()
    for file in (
        f for part in ("agent", "run", "store", "protocol") for f in (SOURCE / part).rglob("*.py")
    ):
        for node in ast.walk(ast.parse(file.read_text())):
            match node:
                case ast.Call(
                    ast.Attribute(owner, "get"), [ast.Constant(str(key)), *_]
                ) | ast.Compare(ast.Constant(str(key)), [ast.In() | ast.NotIn()], [owner]) if (
                    re.search(rf"\b_?({messages})$", ast.unparse(owner))
                    and "import" not in file.name
                ):
                    used.add(key)
    assert "traceback" in used
    assert used - declared - {"bytes"} == set()  # the framing's own


@pytest.mark.parametrize(
    ("page", "union", "key"),
    [
        ("protocol", requests.Request, "op"),
        ("protocol", commands.Command, "op"),
        ("protocol", replies.Reply, "e"),
        ("run-format", events.Event, "e"),
        ("run-format", entries.RunEntry | entries.HostEntry, "e"),
    ],
    ids=["requests", "commands", "replies", "events", "entries"],
)
def test_the_manual_has_every_message_with_its_fields(page, union, key):
    rows = (CHECKOUT / f"docs/{page}.md").read_text().splitlines()
    common = {key, "n", "t", "sender", "ack"}
    for tag, kind in check.tags(union, key).items():
        found = " ".join(
            row for row in rows if row.startswith("|") and f"`{tag}`" in row.split("|")[1]
        )
        assert found, tag
        assert [
            one for one in kind.__annotations__.keys() - common if f"`{one}`" not in found
        ] == [], tag


def test_the_manual_has_every_cause_and_every_field_of_the_manifest():
    page = (CHECKOUT / "docs/run-format.md").read_text()
    kinds = filter(is_typeddict, vars(manifest).values())
    names = [*get_args(causes.Cause), *(key for kind in kinds for key in kind.__annotations__)]
    assert [name for name in names if f"`{name}`" not in page] == []
