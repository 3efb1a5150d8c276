"""A Jinja environment in which no template can take much time or memory.

Every turn of a loop, call, filter and operator is a step, and what it makes is weighed. The few
that can make far more than they are given are judged before they run.
"""

import functools
import re
import threading
import time
from collections.abc import Callable, Iterable, Iterator, Mapping, Sized
from contextlib import contextmanager
from typing import Any, TypeVar

import jinja2
from jinja2 import nodes
from jinja2.compiler import CodeGenerator
from jinja2.runtime import Context
from jinja2.sandbox import SandboxedEnvironment
from jinja2.visitor import NodeTransformer

MOST_STEPS = 250_000
MOST_SECONDS = 0.5  # of CPU, so that a busy machine refuses nothing more
MOST_CHARACTERS = 16 * 2**20  # in the result, or in any one value
_MOST_MADE = 8 * MOST_CHARACTERS
_MOST_BITS = 10_000
_TOO_LONG = f"it makes more than {MOST_CHARACTERS // 2**20} MiB of text"
_PADDING = ("center", "ljust", "rjust", "zfill", "to_bytes")
_COUNTING = ("batch", "slice", "round", "lipsum", "generate_lorem_ipsum")
_REPEATING = ("indent", "expandtabs", "tojson")  # a width, for each line or item
_FORMATTING = ("format", "format_map")
_INSTANT = ("length", "count", "first", "last", "default", "d")
_QUICK_ON_TEXT = ("trim", "string", "indent", "tojson", "truncate", "safe", "escape", "e")
_SLOW_ON_TEXT = ("wordwrap", "urlize", "striptags")
T = TypeVar("T")


class TooCostly(Exception):
    pass


class _Budget(threading.local):
    steps = made = 0
    deadline = float("inf")
    next_look = 0

    def spend(self, steps: int, characters: int = 0) -> None:
        self.steps += steps
        self.made += characters
        if characters > MOST_CHARACTERS or self.made > _MOST_MADE:
            raise TooCostly(_TOO_LONG)
        if self.steps > MOST_STEPS:
            raise TooCostly(f"it takes more than {MOST_STEPS:,} steps")
        if self.steps > self.next_look or characters > 1000:
            self.next_look = self.steps + 100
            if time.thread_time() > self.deadline:
                raise TooCostly(f"it takes more than {MOST_SECONDS} s")


_budget = _Budget()


def render(template: jinja2.Template, variables: Mapping[str, Any]) -> str:
    with _fresh_budget():
        text = template.render(variables)
        _budget.spend(0, len(text))
        return text


@contextmanager
def _fresh_budget() -> Iterator[None]:
    _budget.steps = _budget.made = _budget.next_look = 0
    _budget.deadline = time.thread_time() + MOST_SECONDS
    yield


def _weight(value: Any) -> int:
    """About the length of its text, in which a part that it holds twice is twice."""
    if isinstance(value, str | bytes):
        return len(value)
    if isinstance(value, int):
        if value.bit_length() > _MOST_BITS:
            raise TooCostly("it makes a number of more than 3,000 digits")
        return value.bit_length() // 3 + 1
    if isinstance(value, dict):
        return _weight([*value, *value.values()])
    if isinstance(value, list | tuple | set):
        _budget.spend(1 + len(value) // 4)
        return sum(map(_weight, value)) + 2 * len(value)
    return 8


def _weighed(value: T) -> T:
    _budget.spend(1, _weight(value))
    return value


@jinja2.pass_context  # or Jinja would work out constants as it compiles
def _made(_: Context, value: T) -> T:
    return _weighed(value)


@jinja2.pass_context
def _counted(_: Context, items: Iterable[T]) -> Iterator[T]:
    for item in items:
        _budget.spend(1)
        yield item


@jinja2.pass_context
def _written(_: Context, characters: int) -> None:
    _budget.spend(0, characters)


def _widths(text: Any, given: Iterable[Any]) -> int:
    """The most that a format may make."""
    text, given = str(text), list(given)
    given = [one for part in given for one in (part.values() if type(part) is dict else [part])]
    numbers = [int(digits[:18]) for digits in re.findall(r"[%:][^%:\s\d]{0,3}(\d+)", text)]
    numbers += [int(digits[:18]) for digits in re.findall(r"\.(\d+)[a-zA-Z}]", text)]
    fields: int = text.count("%") + text.count("{")
    if re.search(r"%[^%\s]{0,3}\*|:[^{}]{0,9}\{", text):  # the width is an argument
        numbers += [fields * abs(one) for one in given if isinstance(one, int)]
    return sum(numbers) + fields * max(map(_weight, given), default=0)


def _foresee(name: str, subject: Any, given: list[Any]) -> None:
    size = len(subject) if isinstance(subject, Sized) else 1
    count = max((abs(one) for one in given if isinstance(one, int)), default=0)
    longest = max((len(one) for one in given if isinstance(one, str | bytes)), default=0)
    if name in _PADDING:
        _budget.spend(0, count)
    elif name in _COUNTING:
        _budget.spend(count * (100 if "ipsum" in name else 1) ** sum(map(bool, given)))
    elif name in _REPEATING:
        lines = sum(map(subject.count, "\n\t")) if isinstance(subject, str) else _weight(subject)
        _budget.spend(0, (lines + 1) * max(count, longest))
    elif name in _FORMATTING:
        _budget.spend(0, _widths(subject, given))
    elif name == "replace" and given and isinstance(given[0], str):
        _budget.spend(0, str(subject).count(given[0]) * longest)
    elif name in ("join", "wordwrap", "translate"):
        _budget.spend(0, size * max(map(_weight, given), default=0) if size > 1 else 0)
    elif name == "sum" and any(isinstance(one, list | tuple) for one in given):
        _budget.spend(size * _weight(subject) // 1000)
    if isinstance(subject, str) and (hasattr(str, name) or name in _QUICK_ON_TEXT):
        size //= 64
    _budget.spend(1 + size * (20 if name in _SLOW_ON_TEXT else 1))


def _bounded_filter(name: str, function: Callable[..., Any]) -> Callable[..., Any]:
    first = int(hasattr(function, "jinja_pass_arg"))

    @functools.wraps(function)
    def bounded(*args: Any, **keywords: Any) -> Any:
        subject, *given = args[first:]
        if name in ("join", "sum") and isinstance(subject, Iterator):
            subject = list(subject)
        _foresee(name, subject, [*given, *keywords.values()])
        return _weighed(function(*args[:first], subject, *given, **keywords))

    return bounded


def _range(*args: int) -> range:
    numbers = range(*args)
    if numbers[MOST_STEPS:]:
        raise TooCostly(f"it has a range of more than {MOST_STEPS:,} numbers")
    return numbers


class _Metering(NodeTransformer):
    """Adds the steps for which the sandbox has no hook."""

    def generic_visit(self, node: nodes.Node, *args: Any, **kwargs: Any) -> nodes.Node:
        node = super().generic_visit(node)
        if isinstance(node, nodes.For):
            node.iter = _through("_counted", node.iter)
        elif isinstance(node, nodes.Output):
            fixed = [part for part in node.nodes if isinstance(part, nodes.TemplateData)]
            size = nodes.Const(sum(len(part.data) for part in fixed), lineno=node.lineno)
            node.nodes = [
                part if isinstance(part, nodes.TemplateData) else _through("_made", part)
                for part in node.nodes
            ]
            charge = nodes.ExprStmt(_through("_written", size), lineno=node.lineno)
            return [charge, node]  # type: ignore[return-value]
        elif isinstance(node, nodes.Concat):
            node.nodes = [_through("_made", part) for part in node.nodes]
        is_built = isinstance(node, nodes.List | nodes.Dict | nodes.Tuple)
        if is_built and getattr(node, "ctx", "load") == "load":
            return _through("_made", node)
        return node


def _through(name: str, node: nodes.Node) -> nodes.Filter:
    return nodes.Filter(node, name, [], [], None, None, lineno=node.lineno)


class _Generator(CodeGenerator):
    def visit_Template(self, node: nodes.Template, frame: Any = None) -> None:
        self.optimizer = None
        with _fresh_budget():
            super().visit_Template(_Metering().visit(node).set_environment(self.environment), frame)


class Bounded(SandboxedEnvironment):
    """Its templates are rendered with `render`, which raises TooCostly."""

    code_generator_class = _Generator
    intercepted_binops = frozenset(["+", "*", "**", "%"])

    def __init__(self, **options: Any) -> None:
        super().__init__(**options)
        self.globals["range"] = _range
        for name in self.filters.keys() - _INSTANT:
            self.filters[name] = _bounded_filter(name, self.filters[name])
        self.filters |= {"_made": _made, "_counted": _counted, "_written": _written}

    def call_binop(self, context: Context, operator: str, left: Any, right: Any) -> Any:
        if operator == "*":
            for items, times in ((left, right), (right, left)):
                if isinstance(items, Sized) and isinstance(times, int):
                    _budget.spend(0, _weight(items) * max(times, 0))
        elif operator == "**" and isinstance(left, int) and isinstance(right, int):
            _weight(1 << min((abs(left) >> 1).bit_length() * max(right, 0), _MOST_BITS))
        elif operator == "%" and isinstance(left, str):
            _budget.spend(0, _widths(left, right if isinstance(right, tuple) else [right]))
        return _weighed(super().call_binop(context, operator, left, right))

    def call(self, context: Context, function: Any, /, *args: Any, **keywords: Any) -> Any:
        given = [*args, *(one for key, one in keywords.items() if not key.endswith("_vars"))]
        # The sandbox puts a wrapper in the place of str.format.
        method = getattr(function, "__wrapped__", function)
        name, subject = getattr(method, "__name__", ""), getattr(method, "__self__", None)
        if name == "join" and args:
            args = (list(args[0]),)
            subject, given = args[0], [subject]
        _foresee(name, subject if isinstance(subject, str) or name == "join" else None, given)
        _weighed(given)
        return _weighed(super().call(context, function, *args, **keywords))
