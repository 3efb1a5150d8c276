"""Making a command's status that of its first line, or part of a pipeline, to fail.

`set -o pipefail` will not do: it fails `yes | head`, and so also skips what follows its `&&`.
"""

import functools
import re
from typing import Literal

from fleetprof.plan.quoting import Edit
from fleetprof.plan.syntax import Pipeline, Stage, parse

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
# Within a sourced file, BASH_SOURCE has more than one entry.
_REMEMBER = "_failed=0; trap '_failed=$((${#BASH_SOURCE[@]} > 1 ? _failed : $?))' ERR\n"
_FOUND = "_found() { set -- $?; return $(($1 == 1 ? 0 : $1)); }\n"
_LAX = (
    "_lax() { _options=$-; set +e; }\n"
    '_strict() { set -- $?; case $_options in *e*) set -e ;; esac; return "$1"; }\n'
)
_SEARCHES = re.compile(r"[efpz]?grep\s")
_FILTERS = re.compile(r"(tee|cat|[ef]?grep|sed|g?awk|cut|tr|tail|ts)(?![^\s|;&)])")
# These run others' shell code in our shell, and little of that was written for `set -e`.
_ACTIVATES = re.compile(r"(source|\.|eval|module|ml|(micro)?mamba|conda|spack|nvm|sdk|workon)\s")
# Their 1 says that a sum is 0, that the input has ended, or that there was nothing to end.
_ANSWERS = re.compile(r"\(\([^()]*\)\)$|(IFS=\S* +)?(let|read)\s|(sudo +)?(pkill|killall)\s")


@functools.lru_cache(256)
def exposing(text: str, role: Role, has_bash: bool) -> tuple[str, list[Edit]]:
    """The lines that the command then needs before it, and the changes to it.

    What a command looks at for itself, through $? or PIPESTATUS, is left to it.
    """
    if "|" not in text and "\n" not in text.strip():
        return "", []
    parsed = parse(text)
    ships_functions = re.search(r"\b(?:export|declare|typeset) +-\w*f", text)
    judged = [
        pipeline
        for pipeline in parsed.pipelines
        if not pipeline.is_left_alone and not (pipeline.in_function and ships_functions)
    ]
    head, edits = _judging_pipelines(text, judged, role, has_bash)
    has_lines = "\n" in parsed.separators and parsed.is_understood and "$?" not in text
    alone = [one.stages[0] for one in judged if has_lines and len(one.stages) == 1]
    if re.search(r"\bset +(\S+ +)?([-+][a-z]*e|[-+]o +errexit)", text):
        alone = []  # it has chosen for itself
    edits += [(one.end, one.end, " && :") for one in alone if _only_answers(text, one)]
    if role == "teardown" or re.search(r"\btrap\s", text):
        if has_lines and has_bash:  # every line of a clean-up must still run
            head += _REMEMBER
            edits.append((len(text), len(text), "\n\nexit $(($? ? $? : _failed))"))
        return head, edits
    if has_bash and (has_lines or (edits and not parsed.separators)):
        log = '"${0%/*}/stderr"' if role == "launch" else '"${0%.sh}.log"'
        head += _EXPLAIN % ("$- != *e* || " * has_lines, log)
    activating = [one for one in alone if _ACTIVATES.match(text, one.start)]
    for one in activating:
        edits += _around(one.start, one.end, "; _strict", before="_lax; ")
    head += _LAX if activating else ""
    return head, [(0, 0, "set -e\n"), *edits] if has_lines else edits


def _judging_pipelines(
    text: str, pipelines: list[Pipeline], role: Role, has_bash: bool
) -> tuple[str, list[Edit]]:
    edits, has_search, is_judged = list[Edit](), False, False
    judges_itself = re.search("pipefail|PIPESTATUS", text)
    for *parts, last in (one.stages for one in pipelines if len(one.stages) > 1):
        # A probe asks what grep says, and curl fails when `grep -q` has read enough.
        is_probe = role == "ready" and _SEARCHES.match(text, last.start)
        outer = list[Edit]()
        if not judges_itself and not is_probe:
            is_judged, outer = True, _around(parts[0].start, last.end, "; _piped")
            for part in parts:
                is_search = bool(_SEARCHES.match(text, part.start))  # it may find nothing
                has_search |= is_search
                if after := " || _found" * is_search + " || _part" * (not has_bash):
                    outer += _around(part.start, part.end, after)
        # TERM goes to all at once. A filter must live to pass on what the app says as it ends.
        later = [*parts[1:], last] if role == "launch" else []
        filters = [one for one in later if _FILTERS.match(text, one.start)]
        edits += [(one.end, one.end, ")") for one in filters]
        edits += [*outer, *((one.start, one.start, "(trap '' TERM; ") for one in filters)]
    head = (_PIPED_IN_BASH if has_bash else _PIPED_IN_SH) if is_judged else ""
    return head + _FOUND * has_search, edits


def _only_answers(text: str, stage: Stage) -> bool:
    """Whether a status other than 0 is no failure. `&& :` keeps it, and spares it `set -e`."""
    command = text[stage.start : stage.end]
    awaits_its_kill = command.startswith("wait ") and re.search(r"\bkill\s", text[: stage.start])
    return bool(awaits_its_kill or _ANSWERS.match(command))


def _around(start: int, end: int, after: str, before: str = "") -> list[Edit]:
    return [(start, start, f"{{ {before}"), (end, end, f"{after}; }}")]
