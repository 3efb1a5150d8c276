"""YAML as text, lists and mappings that know their lines.

It is built from the parser's events: PyYAML's own composer recurses without limit, and its
constructors read `no` as false and `010` as 8, and let a duplicate key win in silence.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import yaml

from fleetprof.errors import UsageError
from fleetprof.spec.problems import KeyPath, Problem, quote

MAX_DEPTH = 40
MAX_VALUES = 500_000  # with aliases expanded; every 100 characters count as one more
_MOST_SYNTAX_ERRORS = 10
LOADER = getattr(yaml, "CBaseLoader", yaml.BaseLoader)
_STANDARD_TAG = "tag:yaml.org,2002:"
_QUOTE_TEMPLATE = "YAML reads an unquoted {{ as a mapping. Put the whole value in quotes."
_TOO_DEEP = f"nested more than {MAX_DEPTH} deep. Flatten it."
_ODD_SPACE = "[\xa0\u2000-\u200b\u3000]"
_PLAIN_SPACE = "a no-break or other special space follows the colon. Use a plain one."


class Quoted(str):
    """Text that was in quotes, so is never a number, a switch or null."""


class _Block(Quoted):
    """Text after `|`, whose lines are the file's."""


class _Mapping(dict[str, Any]):
    lines: dict[str, int]


class _List(list[Any]):
    lines: dict[int, int]


def parts_of(value: Any) -> Iterator[Any]:
    """Itself, and every value in its lists and mappings."""
    yield value
    if isinstance(value, dict | list):
        for child in value.values() if isinstance(value, dict) else value:
            yield from parts_of(child)


def is_null(value: object) -> bool:
    return value is None or (type(value) is str and value in ("", "~", "null", "Null", "NULL"))


@dataclass(frozen=True)
class Document:
    path: Path
    data: Any
    problems: tuple[str, ...] = ()  # mistakes in the YAML that did not stop the reading
    aliased: frozenset[str] = frozenset()  # top-level keys that hold an anchor in use
    text: str = field(default="", repr=False)

    @property
    def folder(self) -> Path:
        return self.path.absolute().parent

    def where(self, path: KeyPath, line_within: int = 0) -> str:
        """`cluster.yml:12: apps.db.run`, with the line of as much of the path as is written."""
        value, line = self.data, 1
        for part in path:
            if part not in getattr(value, "lines", ()):
                break
            line = value.lines[part]
            value = value.get(part) if isinstance(value, dict) else value[part]
        if isinstance(value, _Block):
            line += line_within
        return f"{self.path}:{line}: {dotted(path)}" if path else f"{self.path}:{line}"

    def tell(self, problem: Problem) -> str:
        return f"{self.where(problem.path, problem.line)}: {problem.text}"


def dotted(path: KeyPath) -> str:
    steps = (f"[{part}]" if isinstance(part, int) else f".{part[:80]}" for part in path)
    return "".join(steps).removeprefix(".").replace("\n", r"\n")


def parse(text: str, path: Path) -> Document:
    builder = _Builder(text, path)
    try:
        data = builder.document()
    except yaml.YAMLError as error:
        explained = any(problem.endswith(_PLAIN_SPACE) for problem in builder.problems)
        syntax = [] if explained else _syntax(text, path, error)
        raise UsageError(*dict.fromkeys(builder.problems + syntax)) from None
    return Document(path, data, tuple(builder.problems), frozenset(builder.aliased), text)


class _Builder:
    def __init__(self, text: str, path: Path) -> None:
        self.problems: list[str] = []
        self.aliased: set[str] = set()
        self._events: Iterator[Any] = yaml.parse(text, LOADER)
        self._path = path
        self._anchors: dict[str, tuple[Any, int, int]] = {}  # value, size, height
        self._owners: dict[str, str] = {}  # anchor -> the top-level key that holds it
        self._size = 0
        self._deepest = 0

    def document(self) -> Any:
        data: Any = None
        for event in self._events:
            if isinstance(event, yaml.DocumentStartEvent):
                value = self._value(next(self._events), ())
                if is_null(data):
                    data = value
                elif not is_null(value):
                    self._note(event, (), "a second document starts here. Remove this ---.")
        return data

    def _value(self, event: Any, path: KeyPath) -> Any:
        if isinstance(event, yaml.AliasEvent):
            return self._alias(event, path)
        size, deepest, self._deepest = self._size, self._deepest, 0
        self._grow(event, 1 + len(getattr(event, "value", "")) // 100, len(path))
        if event.tag and not re.fullmatch(
            f"{_STANDARD_TAG}(str|int|float|bool|map|seq)", event.tag
        ):
            self._note(event, path, "YAML reads a leading ! as a tag. Put the value in quotes.")
        value: Any
        if isinstance(event, yaml.MappingStartEvent):
            value = self._mapping(path)
        elif isinstance(event, yaml.SequenceStartEvent):
            value = self._list(path)
        else:
            value = self._text(event, path)
        if event.anchor:
            self._anchors[event.anchor] = (value, self._size - size, self._deepest - len(path))
            self._owners[event.anchor] = str(path[0]) if path else ""
        self._deepest = max(deepest, self._deepest)
        return value

    def _text(self, event: Any, path: KeyPath) -> str:
        text: str = event.value
        if re.search("[\0\ud800-\udfff]", text):
            self._note(event, path, "holds a NUL or half a character. Remove that escape.")
            return "?"
        if event.style == "|":
            return _Block(text)
        if event.style or event.tag == f"{_STANDARD_TAG}str":
            return Quoted(text)
        if re.match(rf"[\w.-]+:{_ODD_SPACE}", text):
            self._note(event, (), _PLAIN_SPACE)
        if re.fullmatch("[\u201c\u2018].*[\u201d\u2019]", text):
            self._note(event, path, 'YAML keeps curly quotes as text. Use straight ones: ".')
        return text

    def _alias(self, event: Any, path: KeyPath) -> Any:
        if event.anchor not in self._anchors:
            raise self._stop(
                event,
                f"no &{event.anchor} is complete before this *{event.anchor}. "
                "Define it first, or put the value in quotes.",
            )
        value, size, height = self._anchors[event.anchor]
        self._grow(event, size, len(path) + height)
        self.aliased.add(self._owners[event.anchor])
        return value

    def _list(self, path: KeyPath) -> _List:
        items = _List()
        items.lines = {}
        while not isinstance(event := next(self._events), yaml.SequenceEndEvent):
            items.lines[len(items)] = _line(event)
            items.append(self._value(event, (*path, len(items))))
        return items

    def _mapping(self, path: KeyPath) -> _Mapping | str:
        mapping = _Mapping()
        mapping.lines = {}
        own: set[str] = set()
        is_template = False
        while not isinstance(event := next(self._events), yaml.MappingEndEvent):
            key = self._value(event, (*path, "?"))
            if not isinstance(key, str):
                is_template = isinstance(key, dict)
                self._note(event, (), _QUOTE_TEMPLATE if is_template else "a key must be text.")
                self._value(next(self._events), (*path, "?"))
                continue
            value = self._value(next(self._events), (*path, key))
            if key == "<<" and not isinstance(key, Quoted):
                self._merge(mapping, value, event, path)
            elif key in own:
                first = mapping.lines[key]
                self._note(event, (*path, key), f"duplicate key, also on line {first}. Keep one.")
            else:
                own.add(key)
                mapping[str(key)], mapping.lines[key] = value, _line(event)
        # The unquoted {{ is reported above. Valid text in its place spares it a second report.
        return "{{ unquoted }}" if is_template else mapping

    def _merge(self, mapping: _Mapping, sources: Any, event: Any, path: KeyPath) -> None:
        for source in sources if isinstance(sources, list) else [sources]:
            if not isinstance(source, _Mapping):
                self._note(event, path, f"<< cannot merge {quote(source)}. Write <<: *anchor.")
                continue
            for key in source:
                if key not in mapping:
                    mapping[key], mapping.lines[key] = source[key], source.lines[key]

    def _grow(self, event: Any, size: int, depth: int) -> None:
        self._size += size
        self._deepest = max(self._deepest, depth)
        if depth > MAX_DEPTH:
            raise self._stop(event, _TOO_DEEP)
        if self._size > MAX_VALUES:
            raise self._stop(
                event,
                f"more than {MAX_VALUES:,} values, with aliases expanded. "
                "Use fewer aliases, and ranges or a pool's file for long lists.",
            )

    def _note(self, event: Any, path: KeyPath, text: str) -> None:
        key = f"{dotted(path)}: " if path else ""
        self.problems.append(f"{self._path}:{_line(event)}: {key}{text}")

    def _stop(self, event: Any, text: str) -> UsageError:
        return UsageError(*self.problems[:20], f"{self._path}:{_line(event)}: {text}")


def _line(event: Any) -> int:
    return int(event.start_mark.line) + 1


def _syntax(text: str, path: Path, error: yaml.YAMLError) -> list[str]:
    """The parser stops at its first error. Blank each well-known one, to find the next."""
    lines = text.split("\n")
    found: dict[int, str] = {}
    for _ in range(_MOST_SYNTAX_ERRORS):
        number = _error_line(error, lines)
        known = _known_mistake(lines[number - 1])
        if not known:
            found = found or {number: _unknown_mistake(error)}
            break
        found[number] = known
        lines[number - 1] = ""
        try:
            _Builder("\n".join(lines), path).document()
        except yaml.YAMLError as later:
            error = later
        except UsageError:
            break
        else:
            break
    return [f"{path}:{number}: {mistake}" for number, mistake in found.items()]


def _error_line(error: yaml.YAMLError, lines: list[str]) -> int:
    if isinstance(error, yaml.MarkedYAMLError) and error.problem_mark:
        mark = error.problem_mark
        unclosed = "end of stream" in str(error.problem) or "simple key" in str(error.context)
        if error.context_mark and (unclosed or mark.line >= len(lines) - (not lines[-1])):
            mark = error.context_mark
        return min(mark.line + 1, len(lines))
    unprintable = yaml.reader.Reader.NON_PRINTABLE
    return next((n for n, line in enumerate(lines, 1) if unprintable.search(line)), 1)


def _known_mistake(line: str) -> str | None:
    line = line[:2000]
    if re.match(r" *(- *)?\t", line):
        return "YAML allows no tabs in indentation. Use spaces."
    if line.startswith("```"):
        return "this is a Markdown fence, not YAML. Remove the line."
    if re.match(rf" *(- )?[\w.-]+:{_ODD_SPACE}", line):
        return _PLAIN_SPACE
    if re.match(f" *{_ODD_SPACE}", line):
        return "the indentation holds a no-break or other special space. Use plain spaces."
    if odd := yaml.reader.Reader.NON_PRINTABLE.search(line):
        return f"holds the control character U+{ord(odd[0]):04X}. Remove it."
    if re.search(r'[:\[,-] *"[^"]*\\[^"\\/0abtnvfre NLP_xuU]', line):
        return "in double quotes, YAML reads \\ as an escape. Use single quotes."
    bare = re.sub(r"""(?<![^\s\[{,])("(\\.|[^"\\])*"|'[^']*')|(^|\s)#.*""", "", line)
    if "{{" in bare or "{%" in bare:
        return _QUOTE_TEMPLATE
    if match := re.search(r"[\w.@-]+\[[0-9][0-9,/:-]*\][\w.-]*", bare):
        return f'inside [ ] or {{ }}, a range needs quotes. Write "{match[0]}".'
    if re.match(r"\s*(- )?[\w.-]+: +[^\s{\[][^{\[]*:( |$)", bare):
        return 'YAML reads ": " inside a value as a new key. Put the whole value in quotes.'
    return None


def _unknown_mistake(error: yaml.YAMLError) -> str:
    # The parser's own text quotes the file, which may hold a password.
    what = getattr(error, "problem", None) or getattr(error, "reason", "unreadable")
    if "nesting depth" in str(what):  # libyaml reads ahead, and may reach its own limit first
        return _TOO_DEEP
    mark = getattr(error, "context_mark", None)
    context = f" ({getattr(error, 'context', '')} from line {mark.line + 1})" if mark else ""
    return f"not valid YAML: {what}{context}. Check the indentation, brackets and quotes."
