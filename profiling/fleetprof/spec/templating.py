"""The template syntax that every part uses, and its check at load."""

import re
from typing import Any

from fleetprof.spec.problems import Problem

# Jinja's own comments open with `{#`, which bash uses in `${#array[@]}`.
SYNTAX: dict[str, Any] = {"comment_start_string": "{##", "comment_end_string": "##}"}

_MARKUP = re.compile(r"\{(\{|%|##)")
_SPELLED = {ord("{"): '{{ "{" }}', ord("\r"): r'{{ "\r" }}', ord("\n"): r'{{ "\n" }}'}


def is_template(text: str) -> bool:
    return bool(_MARKUP.search(text))


def literal(text: str) -> str:
    """A template that renders as `text`. Jinja would also rewrite CRs and a last newline."""
    if is_template(text) or "\r" in text or text.endswith("\n"):
        return text.translate(_SPELLED)
    return text


def syntax_error(text: str) -> Problem | None:
    if not is_template(text):
        return None
    import jinja2

    try:
        jinja2.Environment(**SYNTAX).parse(text)
    except jinja2.TemplateSyntaxError as error:
        fix = "Mend it, or put {% raw %} and {% endraw %} around what is not a template."
        return Problem(
            (), f"bad template: {(error.message or '').rstrip('.')}. {fix}", error.lineno
        )
    except (RecursionError, ValueError):
        return Problem((), "bad template: an expression is too deep or too long. Simplify it.", 1)
    return None
