"""Words that are read a second time: by an inner shell, or as arithmetic."""

import re
from collections.abc import Iterator, Sequence

from fleetprof.plan.syntax import HOLE, Hole, Parsed, Stage, Word

_SHELLS = ("sh", "bash", "dash", "ash", "ksh", "zsh")
_TAKE_A_SCRIPT = (*_SHELLS, "su", "runuser", "sg", "flock", "script")  # after -c
_JOIN_THEIR_WORDS = ("eval", "trap", "ssh", "watch")
# A pattern, since the bare word for one of them is also a transport's name.
_DECLARATION = re.compile("declare|typeset|local|readonly|export")
_WRAPPERS = (
    *("builtin", "command", "exec", "env", "nice", "nohup", "numactl", "setsid", "sshpass"),
    *("stdbuf", "sudo", "taskset", "time", "timeout", "xargs"),
)
_OPTION_WITH_VALUE = {"ssh": r"-[^-]*?[BbcDEeFIiJLlmOoPpQRSWw]", "watch": r"-\w*[nq]"}


def script_in(argv: Sequence[str]) -> range:
    """Which of a command's words a shell will read as its script, joined by spaces."""
    names = [word.rpartition("/")[2] for word in argv]
    first = next((n for n, word in enumerate(argv) if not re.match(r"\w+\+?=", word)), None)
    if first is None or names[first] in ("echo", "printf"):
        return range(0)
    for at, name in list(enumerate(names))[first:]:
        if name in _JOIN_THEIR_WORDS and (at == first or names[first] in _WRAPPERS):
            start = _after_options(argv, at + 1, name)
            if name == "ssh":  # options may also follow the host
                start = _after_options(argv, start + 1, name)
            return range(start, min(start + 1, len(argv)) if name == "trap" else len(argv))
        # A shell may follow any program that starts another, such as `docker exec` or `srun`.
        if name in _TAKE_A_SCRIPT:
            end = _after_options(argv, at + 1, name) if name in _SHELLS else len(argv) - 1
            for option in range(at + 1, min(end, len(argv) - 1)):
                if re.fullmatch(r"-[a-z]*c[a-z]*|--command", argv[option]):
                    start = end if name in _SHELLS else option + 1
                    return range(start, min(start + 1, len(argv)))
    return range(0)


def _after_options(argv: Sequence[str], at: int, program: str) -> int:
    with_value = _OPTION_WITH_VALUE.get(program, r"-\w*[oO]" if program in _SHELLS else "")
    while at < len(argv) and argv[at].startswith("-"):
        option = re.match(with_value, argv[at]) if with_value else None
        at += 2 if option and option[0] == argv[at] else 1
    return at


def _reads_a_script(stage: Stage) -> bool:
    """Whether its standard input goes to a shell."""
    argv = [word.text for word in stage.words]
    if not argv or argv[0] in ("echo", "printf", "grep"):
        return False
    if script := script_in(argv):
        argv = " ".join(argv[script.start : script.stop]).split()
    elif script.start:  # ssh with no command
        return True
    for at, word in enumerate(argv):
        if word.rpartition("/")[2] in _SHELLS:
            end = _after_options(argv, at + 1, "sh")
            return end >= len(argv) or "-s" in argv[at:end]
    return "su" in argv[:2] or (argv[:1] == ["sudo"] and argv[-1] in ("-i", "-s"))


def inner_scripts(parsed: Parsed) -> Iterator[Word]:
    """The scripts with values in them. A value that is a whole script is meant as code."""
    for pipeline in parsed.pipelines:
        is_fed = False
        for stage in reversed(pipeline.stages):
            words = [stage.words[n] for n in script_in([word.text for word in stage.words])]
            holes = [hole for word in words for hole in word.holes]
            scripts = [Word([" ".join(word.text for word in words)], holes)]
            name, *rest = [word.text for word in stage.words] or [""]
            if is_fed and name in ("", "echo", "printf") and rest != [HOLE]:
                for hole in parsed.holes_in(stage.start, stage.end):
                    hole.hazard = "in text that is piped to a shell (use sh -c)"
            is_fed = is_fed or _reads_a_script(stage)
            scripts += stage.input if is_fed else []
            yield from (one for one in scripts if one.holes and one.text.strip() != HOLE)


def evaluated(parsed: Parsed) -> Iterator[Hole]:
    """The values that `let` or `declare -i` takes as arithmetic, or `declare -a` as an array."""
    for stage in (stage for pipeline in parsed.pipelines for stage in pipeline.stages):
        name, *rest = [word.text for word in stage.words] or [""]
        is_typed = _DECLARATION.fullmatch(name) and any(
            re.match(r"-\w*[iaAn]", word) for word in rest
        )
        if name == "let" or is_typed:
            yield from (hole for word in stage.words for hole in word.holes)
