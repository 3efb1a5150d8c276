"""What `--help` prints, in place of Invoke's."""

import inspect
import re
import shlex
import shutil
from collections.abc import Iterator, Mapping

from fleetprof.cli.task import Command
from fleetprof.text import wrapped

_ABOUT = "Profile many Linux hosts at once: learn which is slow, where, and by how much."
_GROUPS = {
    "Measure": ("run", "rerun", "check", "init"),
    "Read the results": ("report", "logs", "runs", "query", "export", "import", "replay"),
    "Find regressions": ("compare", "history"),
    "Steer a run": ("status", "begin", "end", "cancel"),
    "Finish and clean up": ("collect", "kill-stragglers", "clean", "prune"),
}
EXAMPLES = {
    "Try the demo, on this machine": "run --hosts demo",
    "Profile a command on three hosts": "run --hosts 'node[1-3]' -- openssl speed sha256",
    "Fail if the latest run is over 5% slower than the one tagged main": (
        "compare --base main --fail-above 5%"
    ),
    "See a command's flags and examples": "help run",
}
_VALUES = {
    "run": "ID",
    "base": "ID",
    "out": "DIR",
    "limit": "RANGE",
    "wait": "TIME",
    "fail_above": "PERCENT",
    **dict.fromkeys(("to", "file", "job", "markdown", "junit", "html"), "FILE"),
}
_NAMED_VALUE = re.compile(r"([A-Z][A-Z=,|]*): (.*)", re.DOTALL)
_WIDEST = 100
_MARGIN = 24  # a longer flag has a line to itself


def overview(
    commands: Mapping[str, Command], program: str, own: Mapping[str, str]
) -> Iterator[str]:
    yield from _text(_ABOUT)
    yield f"\nUsage: {program} COMMAND [FLAGS]"
    placed = {name for names in _GROUPS.values() for name in names}
    margin = max(map(len, [*commands, *own])) + 4
    if own:
        yield "\nYour tasks:"
    for name, about in own.items():
        yield from _entry(name, about.partition("\n")[0] or "-", margin)
    for title, names in {**_GROUPS, "Others": sorted(commands.keys() - placed)}.items():
        yield f"\n{title}:"
        for name in (name for name in names if name in commands):
            yield from _entry(name, _about(commands[name]).partition("\n")[0], margin)
    yield from _examples(EXAMPLES, program)
    yield "\nFlags:"
    yield from _entry("-h, --help", "Show this, or after a command its flags.", margin)
    yield from _entry("-V, --version", "Show the version.", margin)


def of_command(name: str, command: Command, program: str) -> Iterator[str]:
    yield f"Usage: {program} {name} [FLAGS]{' [-- COMMAND ARG...]' * command.takes_command}"
    for paragraph in _about(command).split("\n\n"):
        yield ""
        yield from _text(paragraph.replace("\n", " "))
    yield from _examples(command.examples, f"{program} {name}")
    yield "\nFlags:"
    flags = dict(_flags(command))
    margin = min(max(map(len, flags)) + 4, _MARGIN)
    for flag, text in flags.items():
        yield from _entry(flag, text, margin)


def _flags(command: Command) -> Iterator[tuple[str, str]]:
    for flag, parameter in command.flags.items():
        text = command.flag_help.get(parameter.name, "")
        value = _VALUES.get(parameter.name, parameter.name.upper())
        if named := _NAMED_VALUE.fullmatch(text):
            value, text = named.groups()
        yield flag if parameter.default is False else f"{flag} {value}", text


def _about(command: Command) -> str:
    return inspect.getdoc(command.body) or ""


def _width() -> int:
    return min(shutil.get_terminal_size().columns, _WIDEST)


def _text(text: str) -> list[str]:
    return wrapped(text, _width(), hang=0)


def _entry(term: str, text: str, margin: int) -> list[str]:
    first, *rest = _text(" " * margin + text)
    if len(term) + 4 > margin:
        return [f"  {term}", first, *rest]
    return [f"  {term}".ljust(margin) + first.lstrip(), *rest]


def _examples(examples: Mapping[str, str], prefix: str) -> Iterator[str]:
    if examples:
        yield "\nExamples:"
    for purpose, typed in examples.items():
        yield from (f"  # {line}" for line in wrapped(purpose, _width() - 4, hang=0))
        line = f"  {prefix}"
        for part in _parts(typed):
            if len(f"{line} {part} \\") > _width() and line.strip():
                yield f"{line} \\"
                line = " " * 5
            line += f" {part}"
        yield line


def _parts(typed: str) -> list[str]:
    """Each flag with its value, still quoted: where a shell's line may be broken."""
    parts: list[str] = []
    for word in shlex.split(typed, posix=False):
        if parts and not word.startswith("--"):
            word = f"{parts.pop()} {word}"
        parts.append(word)
    return parts
