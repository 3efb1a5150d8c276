"""A command line that every login shell reads alike."""

import re
from collections.abc import Sequence


def command_line(argv: Sequence[str]) -> str:
    """What makes sh, bash, zsh, tcsh or fish replace itself with `argv`, byte for byte."""
    return " ".join(["exec", *map(_word, argv)])


def _word(text: str) -> str:
    if "\n" in text or "\0" in text:
        raise ValueError(f"no quoting takes a newline or NUL through tcsh: {text!r}")
    # Even between single quotes fish reads backslashes and tcsh reads "!". Outside them, a
    # backslash means the same to all.
    return "'" + re.sub(r"['\\!]", r"'\\\g<0>'", text) + "'"
