"""The kinds of value in a cluster file: their short forms, their checks and their schemas."""

import glob
import os
import re
import shlex
from collections.abc import Callable
from pathlib import Path, PurePosixPath
from typing import Annotated, Any, NamedTuple

from pydantic import AfterValidator, BeforeValidator, Field, ValidationInfo, WithJsonSchema

from fleetprof.errors import UsageError
from fleetprof.spec.document import Quoted, is_null
from fleetprof.spec.files import read_bytes
from fleetprof.spec.problems import Mistake, Problem, closest, quote, refusal, suggest
from fleetprof.spec.templating import SWITCHES, check_name, is_template, syntax_error, typed

SCALAR = {"type": ["string", "number", "boolean"]}
ONE_OR_MORE = WithJsonSchema({"anyOf": [SCALAR, {"type": "array", "items": SCALAR}]})
NUMBER_OR_TEXT = WithJsonSchema({"type": ["number", "string"]})
ULIMITS = (
    *("as", "core", "cpu", "data", "fsize", "memlock", "msgqueue", "nice"),
    *("nofile", "nproc", "rss", "rtprio", "sigpending", "stack"),
)
_NUMBER = r"([0-9]+(?:\.[0-9]*)?|\.[0-9]+)"
_NUMBER_LIST = r"[0-9]{1,6}(-[0-9]{1,6})?(,[0-9]{1,6}(-[0-9]{1,6})?)*"
_SECONDS = {"us": 1e-6, "ms": 1e-3, "min": 60, "sec": 1, "s": 1, "m": 60, "h": 3600, "d": 86400}
_PART = rf"{_NUMBER} *({'|'.join(_SECONDS)}) *"
_POLICIES = ("idle", "batch", "other")
_LONGEST = 3650 * 86400


class Mirror(NamedTuple):
    """The files that a run kept, each below `root` at the path that it had."""

    root: Path
    home: str  # what `~` stood for

    def copy_of(self, path: Path) -> Path:
        return self.root / path.relative_to("/")

    def original(self, path: Path) -> Path:
        return "/" / path.relative_to(self.root) if path.is_relative_to(self.root) else path


class Surroundings(NamedTuple):
    """The context in which a file's values are checked. Values made in code have none."""

    folder: Path
    select: Callable[[Any], tuple[str, ...]] = tuple
    collect: Callable[[Any, str], list[Any]] = lambda uses, scope: []
    mirror: Mirror | None = None  # its files stand in for those that are named

    def located(self, path: Path) -> Path:
        whole = Path(os.path.abspath(self.folder / self._expanded(path)))
        copy = self.mirror and self.mirror.copy_of(whole)
        return copy if copy and os.path.exists(copy) else whole

    def matches(self, pattern: Path) -> list[Path]:
        # Escaped, so that a [ or * in the folder's own name is not taken for a pattern.
        whole = os.path.join(glob.escape(str(self.folder)), self._expanded(pattern))
        kept = glob.glob(glob.escape(str(self.mirror.root)) + whole) if self.mirror else []
        paths = (Path(os.path.abspath(name)) for name in sorted(kept or glob.glob(whole)))
        return list(filter(os.path.exists, paths))

    def _expanded(self, path: Path) -> str:
        if self.mirror and path.parts[:1] == ("~",):
            return os.path.join(self.mirror.home, *path.parts[1:])
        return os.path.expanduser(path)


def listed(value: Any) -> Any:
    return [value] if isinstance(value, str) else value


def _filled(text: str) -> str:
    if not text.strip():
        raise Mistake("is empty. Give it a value, or remove it.")
    return text


def _template(text: str) -> str:
    if mistake := syntax_error(text):
        raise refusal([mistake])
    return text


def _command(value: Any) -> Any:
    if isinstance(value, str):
        return _template(_filled(value))
    if not isinstance(value, list | tuple) or not value or value[0] == "":
        raise Mistake(
            "is not a command. Write a line of shell, in quotes if it starts with { or [, "
            "or a list like [./program, argument]."
        )
    problems = []
    for index, word in enumerate(value):
        if not isinstance(word, str):
            problems.append(Problem((index,), f"got {quote(word)}. Put the argument in quotes."))
        elif mistake := syntax_error(word):
            problems.append(mistake._replace(path=(index,)))
    if problems:
        raise refusal(problems)
    return value


def matching(pattern: str, what: str, example: str, *, templates: bool = False) -> AfterValidator:
    def check(text: str) -> str:
        if templates and is_template(text):
            return _template(text)
        if not re.fullmatch(pattern, text):
            raise Mistake(f"{quote(text)} is not {what}. Write it like {example}.")
        return text

    return AfterValidator(check)


def _joined(value: Any) -> Any:
    if isinstance(value, list) and all(isinstance(part, str | int) for part in value):
        value = ",".join(map(str, value))
    if isinstance(value, str) and not is_template(value):
        value = re.sub(r", +", ",", value)
        for first, last in re.findall(r"\b([0-9]{1,9})-([0-9]{1,9})\b", value):
            if int(first) > int(last):
                raise Mistake(f"{first}-{last} runs backwards. Write {last}-{first}.")
    return value


def checked_port(text: str) -> str:
    if not re.fullmatch("[0-9]{1,5}", text) or not 0 < int(text) < 65536:
        raise Mistake(f"{quote(text)} is not a port. Write a number from 1 to 65535.")
    return text


def checked_nice(text: str) -> str:
    if not re.fullmatch("[-+]?[0-9]{1,9}", text):
        raise Mistake(f"{quote(text)} is not a whole number. Write one from -20 to 19.")
    if not -20 <= int(text) <= 19:
        raise Mistake(f"{quote(text)} is out of range. Write a number from -20 to 19.")
    return str(int(text))


def checked_sched(text: str) -> str:
    """The kernel calls its usual policy both `normal` and `other`."""
    policy = text.strip().lower().removeprefix("sched_").replace("normal", "other")
    if policy not in _POLICIES:
        raise Mistake(f"{quote(text)} is not a choice. {suggest(text, _POLICIES)}")
    return policy


def checked_pattern(text: str) -> str:
    try:
        return re.compile(text).pattern
    except (re.error, RecursionError, OverflowError) as error:
        raise Mistake(
            f"bad regular expression: {error}. Put \\ before a sign that stands for itself."
        ) from None


def _unless_template(check: Callable[[str], str]) -> AfterValidator:
    """The planner checks a template once it is rendered."""
    return AfterValidator(lambda text: text if is_template(text) else check(text))


def checked_inside(text: str) -> str:
    path = PurePosixPath(text)
    if path.is_absolute() or ".." in path.parts or not path.parts:
        raise Mistake(f"{quote(text)} is not inside the app's folder. Write a relative path.")
    return text


def fetch_patterns(value: Any) -> Any:
    if value in ("none", ["none"]):
        return []
    if isinstance(value, list) and "none" in value:
        raise Mistake("none cannot go with patterns. For a file of that name, write ./none.")
    return listed(value)


def _local_path(path: Path, info: ValidationInfo) -> Path:
    return info.context.located(path) if info.context else path


def _missing(path: Path) -> str:
    try:
        close = closest(path.name, os.listdir(path.parent)[:2000], 0.75)
    except OSError:
        close = None
    fix = f'Did you mean "{close}"?' if close else "Paths start at this file's folder."
    return f"{path} does not exist. {fix}"


def _local_file(path: Path, info: ValidationInfo) -> Path:
    if info.context and (not os.path.exists(path) or os.path.isdir(path)):
        text = f"{path} is a folder. Name a file." if os.path.isdir(path) else _missing(path)
        raise refusal([Problem((), text)])
    return path


def _template_file(path: Path, info: ValidationInfo) -> Path:
    try:
        if info.context and (mistake := syntax_error(read_bytes(path).decode(errors="replace"))):
            raise UsageError(f"{path}:{mistake.line}: {mistake.text}")
    except UsageError as error:
        raise refusal([Problem((), str(error))]) from None
    return path


def _shipped_files(patterns: list[Path], info: ValidationInfo) -> list[Path]:
    paths, problems = shipped_files(patterns, info.context) if info.context else (patterns, [])
    if problems:
        raise refusal(problems)
    return paths


def shipped_files(
    patterns: list[Path], surroundings: Surroundings
) -> tuple[list[Path], list[Problem]]:
    by_name: dict[str, Path] = {}
    problems = []
    for index, pattern in enumerate(patterns):
        whole = surroundings.located(pattern)
        paths = [whole] if os.path.exists(whole) else surroundings.matches(pattern)
        if not paths:
            problems.append(Problem((index,), _missing(whole)))
        for path in paths:
            if (other := by_name.setdefault(path.name, path)) != path:
                text = f"{other} and {path} would arrive under one name. Ship their folders."
                problems.append(Problem((index,), text))
    return list(by_name.values()), problems


def _typed_value(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _typed_value(item) for key, item in value.items()}
    if isinstance(value, list):
        return [_typed_value(item) for item in value]
    if isinstance(value, Quoted):
        return str(value)
    return typed(value) if type(value) is str else value


def _ulimit_name(name: str) -> str:
    if name not in ULIMITS:
        raise Mistake(f"unknown limit. {suggest(name, ULIMITS)}")
    return name


def _ranks(value: Any) -> Any:
    if not isinstance(text := _joined(value), str):
        return value
    if not re.fullmatch(_NUMBER_LIST, text):
        raise Mistake(f"{quote(text)} is not a list of ranks. Write it like 0,4-7.")
    ranks: set[int] = set()
    steps = 0
    for piece in text.split(","):
        first, _, last = piece.partition("-")
        ranks.update(range(int(first), int(last or first) + 1))
        if (steps := steps + int(last or first) - int(first)) > 10**6:
            raise Mistake("names more than a million ranks. Leave it out to profile all.")
    return sorted(ranks)


def _switch_or_arguments(value: Any) -> Any:
    if not isinstance(value, str | bool):
        return value
    if (word := str(value).lower()) in SWITCHES:
        return [] if SWITCHES[word] else None
    return _words(value)


def _words(value: Any) -> Any:
    if not isinstance(value, str):
        return value
    try:
        if not is_template(value):
            return shlex.split(value)
    except ValueError:
        pass
    raise Mistake(f"{quote(value)} cannot be split into words. Write a list like [-a, b].")


def parse_duration(text: object) -> float:
    """Seconds in `90`, `90s`, `1m30s`, `500ms` or `1h`."""
    written = f"{text:.9f}" if isinstance(text, float) else str(text).strip().lower()
    if re.fullmatch(_NUMBER, written):
        seconds = float(written)
    elif re.fullmatch(f"(?:{_PART})+", written):
        seconds = sum(float(n) * _SECONDS[unit] for n, unit in re.findall(_PART, written))
    else:
        raise Mistake(
            f"{quote(text)} is not a duration. Write it like 90, 90s, 1m30s, 500ms or 1h."
        )
    if seconds > _LONGEST:
        raise Mistake(f"{quote(text)} is more than ten years. Write a shorter duration.")
    return round(seconds, 9)


def parse_size(text: object) -> int:
    """Bytes in `4096`, `512K`, `10GiB` (powers of 1024) or `10GB` (powers of 1000)."""
    match = re.fullmatch(rf"{_NUMBER} *(?:([kmgt])(i?b?)|b)?", str(text).strip().lower())
    if not match or float(match[1]) > 2**63:
        raise Mistake(f"{quote(text)} is not a size. Write it like 4096, 512K, 100MB or 10GiB.")
    number, prefix, rest = match.groups()
    base = 1000 if rest == "b" else 1024
    return round(float(number) * float(base ** " kmgt".index(prefix or " ")))


def _positive(seconds: float) -> float:
    if seconds <= 0:
        raise Mistake("is no time at all. Write a longer one, or remove the key.")
    return seconds


def _unit(sign: str) -> BeforeValidator:
    return BeforeValidator(lambda v: v.removesuffix(sign).strip() if isinstance(v, str) else v)


def _no_null(value: Any) -> Any:
    return _filled("") if is_null(value) else value


Filled = Annotated[str, AfterValidator(_filled)]
Template = Annotated[str, AfterValidator(_template)]
FilledTemplate = Annotated[Filled, AfterValidator(_template)]
# A string is a shell command; a list is an exact argv. Both are templates.
Command = Annotated[str | list[str], BeforeValidator(_command)]
Names = Annotated[list[Filled], BeforeValidator(listed), ONE_OR_MORE]
Arguments = Annotated[list[Template], BeforeValidator(_words), ONE_OR_MORE]
SwitchOrArguments = Annotated[
    list[Template] | None, BeforeValidator(_switch_or_arguments), ONE_OR_MORE
]
Count = Annotated[int, Field(ge=1, le=10**8)]
Duration = Annotated[float, BeforeValidator(parse_duration), NUMBER_OR_TEXT]
Size = Annotated[int, BeforeValidator(parse_size), NUMBER_OR_TEXT]
Period = Annotated[Duration, AfterValidator(_positive)]
Percent = Annotated[float, Field(gt=0, lt=100, allow_inf_nan=False), _unit("%"), NUMBER_OR_TEXT]
Watts = Annotated[float, Field(ge=0, allow_inf_nan=False), _unit("W"), NUMBER_OR_TEXT]
PortTemplate = Annotated[FilledTemplate, _unless_template(checked_port)]
NiceTemplate = Annotated[FilledTemplate, _unless_template(checked_nice)]
SchedTemplate = Annotated[FilledTemplate, _unless_template(checked_sched)]
LogPattern = Annotated[FilledTemplate, _unless_template(checked_pattern)]
Pid = Annotated[str, matching("[1-9][0-9]{0,9}", "a process id", "4242", templates=True)]
_Joined = Annotated[str, BeforeValidator(_joined), ONE_OR_MORE]
Cpus = Annotated[_Joined, matching(_NUMBER_LIST, "a list of CPUs", "0,4-7")]
CpusTemplate = Annotated[_Joined, matching(_NUMBER_LIST, "a list of CPUs", "0,4-7", templates=True)]
NumaNodes = Annotated[
    _Joined,
    matching(f"all|{_NUMBER_LIST}", "a list of NUMA nodes", "0, 0-1 or all", templates=True),
]
Ranks = Annotated[list[int], BeforeValidator(_ranks), ONE_OR_MORE]
EnvName = Annotated[str, matching("[A-Za-z_][A-Za-z0-9_]*", "a variable's name", "MY_NAME")]
UlimitName = Annotated[str, AfterValidator(_ulimit_name)]
UlimitValue = Annotated[
    str, matching("[0-9]{1,19}|unlimited", "a limit", "4096 or unlimited", templates=True)
]
SysctlName = Annotated[
    str, matching(r"\w[\w:@-]*([./][\w:@-]+)+", "a sysctl's name", "kernel.nmi_watchdog")
]
InsideApp = Annotated[Template, AfterValidator(checked_inside)]
Patterns = Annotated[list[InsideApp], BeforeValidator(fetch_patterns), ONE_OR_MORE]
LocalPath = Annotated[Path, BeforeValidator(_no_null), AfterValidator(_local_path)]
LocalFile = Annotated[LocalPath, AfterValidator(_local_file)]
TemplateFile = Annotated[LocalFile, AfterValidator(_template_file)]
ShippedFiles = Annotated[
    list[Annotated[Path, BeforeValidator(_no_null)]],
    BeforeValidator(listed),
    AfterValidator(_shipped_files),
    ONE_OR_MORE,
]
Value = Annotated[Any, BeforeValidator(_typed_value)]
Variables = dict[Annotated[str, AfterValidator(check_name)], Value]
