"""Rendering: the user's `templates/` override ours, and a value in shell text stays one word."""

import functools
import re
import secrets
import shlex
import threading
import traceback
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NoReturn, Self

import jinja2

from fleetprof.debug import log
from fleetprof.plan.failures import Role, exposing
from fleetprof.plan.overrides import Templates, including
from fleetprof.plan.quoting import Filled, Value, Verbatim, fill, shown
from fleetprof.plan.rereading import script_in
from fleetprof.plan.syntax import HOLE, In, parse
from fleetprof.spec import bounds
from fleetprof.spec.fields import Command
from fleetprof.spec.problems import Mistake, quote, suggest
from fleetprof.spec.templating import SYNTAX, is_literal, is_template

Context = Mapping[str, Any]
_MARK = re.compile(f"{HOLE}(\\d+){HOLE}")
_NO_NUL = "no command or variable can hold a NUL"
_ODD_SPACE = re.compile("[\xa0\u2000-\u200b\u202f\u205f\u2060\u3000\ufeff]")
# A script is read without its command, which has been judged by itself.
_COMMAND = f"command_{secrets.token_hex(8)}"


class Rendered(Verbatim):
    """A command. In a script, the lines that it needs go to the top, before the gate."""

    filled: Filled
    shown: str

    def __new__(cls, filled: Filled, shown: str) -> Self:
        command = super().__new__(cls, "".join(filled))
        command.filled, command.shown = filled, shown
        return command


class Script(Verbatim):
    templates: dict[str, Path]  # of which it was made, by name


class Renderer:
    def __init__(self, templates: Templates) -> None:
        self._templates = templates
        self.used: dict[str, Path] = {}  # the templates of the scripts so far, by name
        self._read = functools.cache(Path.read_bytes)  # an edit changes no run that is under way
        self._plain = bounds.Bounded(
            loader=templates, undefined=jinja2.StrictUndefined, auto_reload=False, **SYNTAX
        )
        self._plain.filters["raw"] = _raw
        self._file = self._plain.overlay(keep_trailing_newline=True)
        self._shell = self._plain.overlay(finalize=self._mark)
        self._script = self._shell.overlay(
            trim_blocks=True, lstrip_blocks=True, keep_trailing_newline=True
        )
        self._local = threading.local()
        self._compile = functools.cache(jinja2.Environment.from_string)
        self._too_costly: dict[str | jinja2.Template, str] = {}  # not tried again for each host

    def text(self, template: str, context: Context) -> str:
        if not is_template(template):
            return template
        return self._render(self._plain, template, context)[0]

    def file(self, path: Path, context: Context) -> str:
        source = self._read(path).decode(errors="surrogateescape")
        if not is_template(source):
            return source
        return self._render(self._file, source, context, path)[0]

    def command(
        self, command: Command, context: Context, role: Role | None = None, has_bash: bool = True
    ) -> Rendered:
        """Shell text for a string, or for an exact argv. With a role, no failure in it is lost."""
        if not isinstance(command, str):
            return self._argv(command, context)
        text, values = command, list[Value]()
        if is_template(command):
            text, values = self._render(self._shell, command, context)
        _refuse_odd_spaces(text)
        head, edits = exposing(text, role, has_bash) if role else ("", [])
        filled = fill(text, values, edits)
        return Rendered(Filled(head + filled.head, filled.body), shown(text, values))

    def _argv(self, command: list[str], context: Context) -> Rendered:
        words = [self.text(word, context) for word in command]
        readable = shlex.join(words)
        script = script_in(words) if not all(map(is_literal, command)) else range(0)
        for at in (at for at in script if not is_literal(command[at])):
            text, values = self._render(self._shell, command[at], context)
            if len(script) > 1:
                # No variable can be set in the midst of a script, and `text` may be a mere word.
                words[at] = shlex.quote(words[at]) if text == HOLE else self._quoted(text, values)
            elif text.strip() != HOLE:
                words[at] = "".join(fill(text, values))
        return Rendered(Filled("", f"exec {shlex.join(words)}"), readable)

    @staticmethod
    def _quoted(text: str, values: list[Value]) -> str:
        head, body = fill(text, values)
        if head:
            raise Mistake("a value cannot be quoted in a script of several words. Make them one")
        return body

    def script(
        self,
        name: str,
        context: Context,
        source: str | None = None,
        asked: Mapping[str, str] | None = None,
    ) -> Script:
        """A shell script from `templates/<name>.j2`, or from `source`.

        `asked` has the variables that no override may drop, each with its key in the file.
        """
        whole = source or including(f"{name}.j2")
        try:
            template = source or self._script.get_template(f"{name}.j2")
        except jinja2.TemplateSyntaxError as error:
            raise Mistake(f"{error.filename}:{error.lineno}: {error.message}") from None
        except jinja2.TemplateNotFound:
            raise Mistake(f"templates/{name}.j2 does not exist. Write it.") from None
        head, body = fill(*self._render(self._script, template, context), stem="_setting")
        self._templates.refuse_dropped(whole, asked or {})
        if _COMMAND in body:
            head += context["command"].filled.head
            body = body.replace(_COMMAND, context["command"].filled.body)
        first = body.find("\n") + 1 if body.startswith("#!") else 0
        script, inner = Script(body[:first] + head + body[first:]), context.get("command")
        script.templates = self._templates.with_parts(whole)
        if isinstance(inner, Script):
            script.templates = script.templates | inner.templates
        self.used |= script.templates
        return script

    def _render(
        self,
        environment: jinja2.Environment,
        source: str | jinja2.Template,
        context: Context,
        path: Path | None = None,
    ) -> tuple[str, list[Value]]:
        """The text, with a HOLE for each value that is yet to be put in it."""
        if source in self._too_costly:
            raise Mistake(self._too_costly[source])
        marked: list[Value | Verbatim] = []
        self._local.marked = marked
        try:
            template = self._compile(environment, source) if isinstance(source, str) else source
            first, *rest = _MARK.split(bounds.render(template, context))
        except Exception as error:  # a template can call anything
            self._refuse(error, source, context, path)
        parts, values = [first], list[Value]()
        for number, after in zip(map(int, rest[::2]), rest[1::2], strict=True):
            value = marked[number] if number < len(marked) else Verbatim(HOLE)
            if isinstance(value, Verbatim):
                parts += [_COMMAND if isinstance(value, Rendered) else value, after]
            else:
                parts += [HOLE, after]
                values.append(value)
        if (text := "".join(parts)).count(HOLE) != len(values):
            raise Mistake(_NO_NUL)
        return text, values

    def _refuse(
        self, error: Exception, source: str | jinja2.Template, context: Context, path: Path | None
    ) -> NoReturn:
        place = _place_of(error, source, path)
        if isinstance(error, jinja2.UndefinedError):
            name = re.fullmatch(r"'(\w+)' is undefined", str(error))
            hint = suggest(name[1], context) if name else ""
            fix = hint if "mean" in hint else "Set it under vars, or with --var."
            raise Mistake(f"{place}{error}. {fix}") from None
        if isinstance(error, bounds.TooCostly | RecursionError | MemoryError):
            why = "it goes too deep" if isinstance(error, RecursionError) else str(error)
            text = (
                f"{place}the template was stopped: {why or 'it ran out of memory'}. "
                "Make it smaller, or leave the work to the command."
            )
            raise Mistake(self._too_costly.setdefault(source, text)) from None
        if isinstance(error, jinja2.TemplateNotFound):
            raise Mistake(f"{place}templates/{error.name} does not exist. Write it.") from None
        log.exception("a template failed")
        why = str(error) or type(error).__name__
        raise Mistake(f"{place}the template failed: {why}.") from None

    @jinja2.pass_context  # or Jinja would mark constants once, as it compiles
    def _mark(self, _: object, value: Any) -> str:
        if isinstance(value, str) and _MARK.search(value):
            return value  # a macro's or a block's output, already marked
        if not isinstance(value, Verbatim):
            value = [str(item) for item in (value if isinstance(value, list | tuple) else [value])]
            if any(HOLE in word for word in value):
                raise Mistake(_NO_NUL)
        self._local.marked.append(value)
        return f"{HOLE}{len(self._local.marked) - 1}{HOLE}"


def _raw(value: Any) -> Verbatim:
    return Verbatim(" ".join(map(str, value)) if isinstance(value, list | tuple) else value)


def _place_of(error: Exception, source: str | jinja2.Template, path: Path | None) -> str:
    """Jinja gives the frames of a template its name and its lines."""
    frames = traceback.walk_tb(error.__traceback__)
    own = [(f.f_code.co_filename, n) for f, n in frames if "__jinja_exception__" in f.f_globals]
    name, line = own[-1] if own else ("<template>", 1)
    if name != "<template>" or path or not isinstance(source, str):
        own_file = path if isinstance(source, str) else source.filename
        file = own_file if name == "<template>" else name
        return f"{file}:{line}: "
    return f"in its line {line}: " if "\n" in source.strip() else ""


def _refuse_odd_spaces(text: str) -> None:
    """One that came with pasted text looks like a space, but joins the words around it."""
    if not (spaces := list(_ODD_SPACE.finditer(text))):
        return
    parsed = parse(_ODD_SPACE.sub(HOLE, text))
    for space in (one for one in spaces if parsed.holes[one.start()].place is In.CODE):
        before = text[: space.start()].rpartition("\n")[2].replace(HOLE, "...")[-30:]
        raise Mistake(
            f"a no-break or other special space (U+{ord(space[0]):04X}) "
            f"{f'follows {quote(before)}' if before else 'starts a line'}, and the shell does not "
            "take it for a space. Use a plain one, or put it in quotes."
        )
