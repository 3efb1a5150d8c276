"""Text from hosts and users, made fit to show."""

import io
import json
import re
import textwrap
from collections.abc import Iterable

# A spreadsheet runs text that begins like this as a formula.
FORMULA = r"^(\s*[-+=@]|[\t\r])"
# A colour, a move of the cursor, a title or link, or a choice of character set.
ESCAPE_CODE = r"\x1b(?:\[[0-?]*[ -/]*[@-~]|\][^\a\x1b\r\n]*(?:\a|\x1b\\)|[()][0-~])"
_UNPRINTABLE = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")
_TIED = re.compile(r"`[^`]{1,120}`|\d (?:[mµun]?s|[kMG]|[KMGT]i?B|[JW]|\w+/s)\b")


def as_text(file: io.BufferedReader, errors: str) -> io.TextIOWrapper:
    """UTF-8, -16 or -32, with or without a byte order mark, and with LF for every line ending."""
    return io.TextIOWrapper(file, json.detect_encoding(file.peek()[:4]), errors)


def printable(text: str) -> str:
    """Spell out control characters, so that no escape code reaches a terminal."""
    return _UNPRINTABLE.sub(lambda match: ascii(match[0])[1:-1], text)


def uncoloured(text: str) -> str:
    return re.sub(ESCAPE_CODE, "", text) if "\x1b" in text else text


def wrapped(line: str, width: int, hang: int = 2) -> list[str]:
    """Later lines keep its indent, and `hang` more. Commands, paths and figures stay whole."""
    margin = " " * (len(line) - len(line.lstrip(" ")) + hang)
    tied = _TIED.sub(lambda match: match[0].replace(" ", "\0"), line)
    lines = textwrap.wrap(
        tied,
        max(width, 20),
        subsequent_indent=margin,
        break_long_words=False,
        break_on_hyphens=False,
    )
    return [part.replace("\0", " ") for part in lines] or [""]


def fold_hosts(names: Iterable[str]) -> str:
    """`node1`, `node2` and `node3` as `node[1-3]`."""
    names = list(names)
    if len(names) < 2:
        return "".join(names)
    from ClusterShell.NodeSet import RESOLVER_NOGROUP, NodeSet, NodeSetException

    try:
        return str(NodeSet.fromlist(names, resolver=RESOLVER_NOGROUP))
    except NodeSetException:
        return ",".join(names)


def by_outcome(outcomes: Iterable[tuple[str, str]]) -> list[str]:
    """One line for each distinct text among (host, text) pairs: `node[1-3]: text`."""
    hosts: dict[str, dict[str, None]] = {}
    for host, text in outcomes:
        hosts.setdefault(text, {})[host] = None
    return [f"{fold_hosts(names)}: {text}" for text, names in hosts.items()]


def short_commit(commit: str | None) -> str:
    """A whole hash is shortened; any other label stays as it was given."""
    return re.sub("^([0-9a-f]{8})[0-9a-f]{32,56}$", r"\1", commit or "")


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def last_words(output: str, joint: str = " ") -> str:
    """The last lines of a program's output, as one that is fit to print."""
    lines = [line.strip() for line in output.splitlines() if line.strip()]
    return printable(joint.join(lines[-2:])[-300:])


def spreadsheet_safe(text: str) -> str:
    """A CSV cell that no spreadsheet takes for a formula."""
    return re.sub(FORMULA, r"'\1", text)
