"""Making a command's status that of its first line, or part of a pipeline, to fail.

`set -o pipefail` will not do: it fails `yes | head`, and so also skips what follows its `&&`.
"""

import functools
import re
from typing import Literal

from fleetprof.plan.quoting import Edit
from fleetprof.plan.syntax import parse

Role = Literal["launch", "setup", "teardown", "ready"]
# 141 is death by SIGPIPE: the next part has read all that it wanted.
_PIPED_IN_BASH = (
    '_piped() { set -- "${PIPESTATUS[@]}"; local s r=0; '
    "for s; do case $s in 0 | 141) ;; *) r=$s ;; esac; done; return $((s ? s : r)); }\n"
)
# Only bash keeps each part's status, so here a part that fails leaves it in a file.
_PIPED_IN_SH = (
    '_part() { set -- $?; [ "$1" = 141 ] || echo "$1" >"$0.$$"; }\n'
    '_piped() { set -- $? "$(cat "$0.$$" 2>/dev/null && rm "$0.$$")"; '
    '[ "$1" = 0 ] && return "${2:-0}"; return "$1"; }\n'
)
# grep and test fail without a word. What a program did say is the better reason, so it stays last.
_EXPLAIN = (
    "trap '[[ %s-s %s ]] || "
    """echo "a command on line $LINENO of ${0##*/} failed. If it may, add || true" >&2' ERR\n"""
)


@functools.lru_cache(256)
def exposing(text: str, role: Role, has_bash: bool) -> tuple[str, list[Edit]]:
    """The lines that the command then needs before it, and the changes to it.

    What a command looks at for itself, through $? or PIPESTATUS, is left to it.
    """
    if "|" not in text and "\n" not in text.strip():
        return "", []
    parsed, edits = parse(text), list[Edit]()
    ships_functions = re.search(r"\b(?:export|declare|typeset) +-\w*f", text)
    for pipeline in () if re.search("pipefail|PIPESTATUS", text) else parsed.pipelines:
        *parts, last = pipeline.stages
        if parts and not pipeline.is_left_alone and not (pipeline.in_function and ships_functions):
            edits += _around(parts[0].start, last.end, "; _piped")
            for part in () if has_bash else parts:
                edits += _around(part.start, part.end, " || _part")
    head = (_PIPED_IN_BASH if has_bash else _PIPED_IN_SH) if edits else ""
    has_lines = "\n" in parsed.separators and parsed.is_understood and "$?" not in text
    if role == "teardown" or re.search(r"\btrap\s", text):
        if has_lines and has_bash:  # every line of a clean-up must still run
            head += "_failed=0; trap '_failed=$?' ERR\n"
            edits.append((len(text), len(text), "\n\nexit $(($? ? $? : _failed))"))
        return head, edits
    if has_bash and (has_lines or (edits and not parsed.separators)):
        log = '"${0%/*}/stderr"' if role == "launch" else '"${0%.sh}.log"'
        head += _EXPLAIN % ("$- != *e* || " * has_lines, log)
    return head, [(0, 0, "set -e\n"), *edits] if has_lines else edits


def _around(start: int, end: int, after: str) -> list[Edit]:
    return [(start, start, "{ "), (end, end, f"{after}; }}")]
