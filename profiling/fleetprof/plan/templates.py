"""Rendering: the user's `templates/` override ours, and a value in shell text is quoted."""

import functools
import re
import threading
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import jinja2

from fleetprof.debug import log
from fleetprof.plan.quoting import HOLE, Value, Verbatim, fill
from fleetprof.shipped import shipped
from fleetprof.spec.fields import Command
from fleetprof.spec.problems import Mistake, suggest
from fleetprof.spec.templating import SYNTAX, is_template

Context = Mapping[str, Any]
_MARK = re.compile(f"{HOLE}(\\d+){HOLE}")
_NO_NUL = "no command or variable can hold a NUL"


class Renderer:
    def __init__(self, folder: Path) -> None:
        loader = jinja2.FileSystemLoader([folder / "templates", shipped("templates")])
        self._plain = jinja2.Environment(
            loader=loader, undefined=jinja2.StrictUndefined, auto_reload=False, **SYNTAX
        )
        self._plain.filters["raw"] = _raw
        self._file = self._plain.overlay(keep_trailing_newline=True)
        self._shell = self._plain.overlay(finalize=self._mark)
        self._script = self._shell.overlay(
            trim_blocks=True, lstrip_blocks=True, keep_trailing_newline=True
        )
        self._local = threading.local()
        self._compile = functools.cache(jinja2.Environment.from_string)

    def text(self, template: str, context: Context) -> str:
        if not is_template(template):
            return template
        return self._render(self._plain, template, context)

    def file(self, path: Path, context: Context) -> str:
        source = path.read_bytes().decode(errors="surrogateescape")
        return self._render(self._file, source, context) if is_template(source) else source

    def command(self, command: Command, context: Context) -> Verbatim:
        """Shell text for a string, or for a list that is an exact argv."""
        if isinstance(command, str):
            is_plain = not is_template(command)
            return Verbatim(command if is_plain else self._render(self._shell, command, context))
        words = [self.text(word, context) for word in command]
        return Verbatim(fill(f"exec {HOLE}", [words]))

    def script(self, name: str, context: Context, source: str | None = None) -> str:
        """A shell script from `templates/<name>.j2`, or from `source`."""
        try:
            template = source or self._script.get_template(f"{name}.j2")
        except jinja2.TemplateSyntaxError as error:
            raise Mistake(f"{error.filename}:{error.lineno}: {error.message}") from None
        except jinja2.TemplateNotFound:
            raise Mistake(f"templates/{name}.j2 does not exist. Write it.") from None
        return self._render(self._script, template, context)

    def _render(
        self, environment: jinja2.Environment, source: str | jinja2.Template, context: Context
    ) -> str:
        values: list[Value] = []
        self._local.values = values
        place = "" if isinstance(source, str) else f"{source.filename}: "
        try:
            template = self._compile(environment, source) if isinstance(source, str) else source
            text = template.render(context)
            numbers = [int(number) for number in _MARK.findall(text)]
            if HOLE in _MARK.sub("", text) or max(numbers, default=-1) >= len(values):
                raise Mistake(_NO_NUL)
            return fill(_MARK.sub(HOLE, text), [values[n] for n in numbers]) if numbers else text
        except jinja2.UndefinedError as error:
            name = re.fullmatch(r"'(\w+)' is undefined", str(error))
            hint = suggest(name[1], context) if name else ""
            raise Mistake(
                f"{place}{error}. {hint if 'mean' in hint else 'Set it under vars, or with --var.'}"
            ) from None
        except Exception as error:  # a template can call anything
            log.exception("a template failed")
            raise Mistake(f"{place}the template failed: {error}.") from None

    @jinja2.pass_context  # or Jinja would mark constants once, as it compiles
    def _mark(self, _: object, value: Any) -> str:
        if isinstance(value, str) and _MARK.search(value):
            return value  # a macro's or a block's output, already marked
        if not isinstance(value, Verbatim):
            value = [str(item) for item in (value if isinstance(value, list | tuple) else [value])]
            if any(HOLE in word for word in value):
                raise Mistake(_NO_NUL)
        self._local.values.append(value)
        return f"{HOLE}{len(self._local.values) - 1}{HOLE}"


def _raw(value: Any) -> Verbatim:
    return Verbatim(" ".join(map(str, value)) if isinstance(value, list | tuple) else value)
