"""Templates: the syntax that every part uses, its check at load, and their variables."""

import functools
import itertools
import math
import re
from typing import Any, Self

from fleetprof.spec.problems import Mistake, Problem

# Jinja's own comments open with `{#`, which bash uses in `${#array[@]}`.
SYNTAX: dict[str, Any] = {"comment_start_string": "{##", "comment_end_string": "##}"}
RESERVED = ("host", "groups", "run", "item", "vars")
SWITCHES = {"true": True, "yes": True, "on": True, "false": False, "no": False, "off": False}

_LONGEST_NUMBER = 100
_MOST_TOKENS = 50_000  # compiling them takes seconds
_MARKUP = re.compile(r"\{(\{|%|##)")
_SPELLED = {ord("{"): '{{ "{" }}', ord("\r"): r'{{ "\r" }}', ord("\n"): r'{{ "\n" }}'}


def is_template(text: str) -> bool:
    return bool(_MARKUP.search(text))


def literal(text: str) -> str:
    """A template that renders as `text`. Jinja would also rewrite CRs and a last newline."""
    if is_template(text) or "\r" in text or text.endswith("\n"):
        return text.translate(_SPELLED)
    return text


def is_literal(template: str) -> bool:
    """Whether it has no markup, or only what `literal` writes."""
    for spelled in _SPELLED.values():
        template = template.replace(spelled, " ")
    return not is_template(template)


def syntax_error(text: str) -> Problem | None:
    if not is_template(text):
        return None
    import jinja2

    environment = jinja2.Environment(**SYNTAX)
    try:
        beyond = itertools.islice(environment.lex(text), _MOST_TOKENS, None)
        if (token := next(beyond, None)) and not is_literal(text):
            why = f"the template has more than {_MOST_TOKENS:,} names and signs. Use a loop."
            return Problem((), why, token[0])
        environment.parse(text)
    except jinja2.TemplateSyntaxError as error:
        fix = "Mend it, or put {% raw %} and {% endraw %} around what is not a template."
        return Problem(
            (), f"bad template: {(error.message or '').rstrip('.')}. {fix}", error.lineno
        )
    except (RecursionError, ValueError):
        return Problem((), "bad template: an expression is too deep or too long. Simplify it.", 1)
    return None


class _Written:
    text: str

    def __new__(cls, text: str) -> Self:
        number = super().__new__(cls, text)  # type: ignore[call-arg]
        number.text = text
        return number

    def __repr__(self) -> str:
        return self.text


class _WrittenInt(_Written, int):
    pass


class _WrittenFloat(_Written, float):
    pass


class _Switch(str):
    def __bool__(self) -> bool:
        return SWITCHES[self.lower()]

    def __eq__(self, other: object) -> bool:
        return bool(self) is other if isinstance(other, bool) else super().__eq__(other)

    def __ne__(self, other: object) -> bool:
        return not self == other

    __hash__ = str.__hash__


@functools.lru_cache(4096)  # a few YAML aliases can repeat one very many times
def typed(text: str) -> str | int | float:
    """A value whose str() is `text`: `007` also counts as 7, and `no` is also false."""
    if len(text) > _LONGEST_NUMBER:
        return text
    if re.fullmatch(r"[-+]?[0-9]+", text):
        return int(text) if str(int(text)) == text else _WrittenInt(text)
    if re.fullmatch(r"[-+]?([0-9]+\.?[0-9]*|\.[0-9]+)([eE][-+]?[0-9]+)?", text):
        if not math.isfinite(number := float(text)):
            return text
        return number if str(number) == text else _WrittenFloat(text)
    return _Switch(text) if text.lower() in SWITCHES else text


def check_name(name: str) -> str:
    if name in RESERVED:
        raise Mistake(f'templates already have a "{name}". Give the variable another name.')
    if not name.isidentifier():
        raise Mistake(
            f'"{name}" cannot name a variable. Use letters, digits and _, and no digit first.'
        )
    return name


def parse_assignment(assignment: str, flag: str) -> tuple[str, str]:
    """The name and the untyped text of `k=v`."""
    name, equals, text = assignment.partition("=")
    if not equals:
        raise Mistake(f'"{assignment}" has no value. Write it like {flag} threads=4.')
    return check_name(name.strip()), text
