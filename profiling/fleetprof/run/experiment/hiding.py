"""Secrets in what a run keeps: each gives way to a name, by which `rerun` asks for it."""

import re
from collections.abc import Iterator, Mapping

from fleetprof import secrecy
from fleetprof.plan.request import Request
from fleetprof.plan.secrets import Variables, find_secrets, leaves, may_be_secret_in_env, values_in
from fleetprof.plan.unused import used_variables
from fleetprof.run.experiment.signs import is_common, is_everyday, name_before
from fleetprof.spec.layout import ClusterFile
from fleetprof.spec.problems import KeyPath
from fleetprof.spec.templating import is_template
from fleetprof.spec.uses import ANY

_STAND_IN = re.compile(r"\*\*\*(\w+)\*\*\*")
_ARGVS = ("run", "setup", "teardown", "command", "args")
_MOST_BEFORE = 1000  # characters of an argv in which a word's program and flag are looked for
Spans = list[tuple[int, int]]


def filled(text: str, values: Mapping[str, str]) -> str:
    return _STAND_IN.sub(lambda found: values.get(found[1], found[0]), text)


def texts_in_use(request: Request) -> Iterator[str]:
    """All that the apps and collectors are told, before it is rendered."""
    cluster = request.cluster
    used = used_variables(cluster, request.templates)
    variables = {(k, id(v)): v for host in cluster.hosts for k, v in host.vars.items()}
    values = [value for (name, _), value in variables.items() if used & {name, ANY}]
    parts = [values, cluster.sweep, cluster.apps, cluster.collectors, cluster.collect]
    found = (value for _, value in values_in(parts))
    return (str(value) for value in found if isinstance(value, str | int | float))


class Hider:
    def __init__(self, request: Request) -> None:
        cluster = request.cluster
        self._variables, self._not_secret = Variables(cluster), cluster.not_secret
        sinks = (text for _, text in leaves(cluster.sinks, ()))
        self._in_use = "\0".join([*texts_in_use(request), *sinks])
        found = find_secrets(cluster, (one.variables for one in request.rounds), "")
        self._given = {value: name for name, value in request.secrets.items()}
        possible = (value for value in found.possible if not is_everyday(value))
        self._known = {v for v in (*found.certain, *possible, *self._given) if not is_common(v)}
        self._argv = ""  # the words so far of the one that is being read
        self.names: dict[str, str] = {}  # by value
        self.places: dict[str, str] = {}  # by name

    def note(self, path: KeyPath, text: str, place: str) -> None:
        """Before any is hidden, so that a secret gets its variable's name wherever it stands."""
        if name := self._name_at(path, text):
            self._stand_in(text, place, name)

    def value(self, path: KeyPath, text: str, place: str, is_anchored: bool = False) -> str:
        """`path` is its key in a cluster file. The words of an argv come in their order."""
        name = self._name_at(path, text)
        if name or (is_anchored and text in self.names):
            return self._stand_in(text, place, name)
        if path[-2:-1] and path[-2] in _ARGVS and isinstance(path[-1], int):
            before = self._argv[-_MOST_BEFORE:] if path[-1] else ""
            self._argv = f"{before}{text} "
            starts = (start - len(before) for start, _ in secrecy.spans_of_named(self._argv))
            start = min((at for at in starts if at >= 0), default=None)
            if start is not None and not any(secrecy.spans_of_named(text)):  # by an earlier word
                name = name_before(self._argv, len(before) + start)
                return text[:start] + self._stand_in(text[start:], place, _telling(name))
        is_pattern = "metrics" in path or path[-1:] == ("log",)
        return self._replaced(text, [] if is_pattern else [*secrecy.spans_of_named(text)], place)

    def file(self, text: str, spans: Spans, name: str) -> str:
        return self._replaced(text, spans, name, is_file=True)

    def comment(self, text: str) -> str:
        spans = [*secrecy.spans_of_named(text), *self._spans_of_known(text)]
        said = re.finditer(r"(?<![\w.-])(?=([\w.-]++): *(\S++))", text)
        spans += [found.span(2) for found in said if secrecy.is_secret(found[1], found[2])]
        return secrecy.blanked(text, spans)

    def is_in(self, data: bytes) -> bool:
        return any(value.encode(errors="surrogateescape") in data for value in self._known)

    def _name_at(self, path: KeyPath, text: str) -> str | None:
        """What to call the value at this key, if all of it is a secret."""
        steps = tuple(map(str, path))
        if text in ("", secrecy.MASK) or not steps:
            return None
        if variable := _variable_at(steps):
            is_secret = self._variables.is_secret(variable, text)
            is_possible = steps[0] != "sweep" and self._variables.may_be_secret(variable, text)
            name = "_".join(step for step in variable if not step.isdigit())
        elif steps[-2:-1] == ("env",) or steps[0] not in ClusterFile.model_fields:
            is_env, name = steps[-2:-1] == ("env",), steps[-1]
            # A transport's `key` is a path, and other keys at the top only hold anchors.
            is_named = is_env or steps[0].startswith("x-") or secrecy.is_password(name)
            is_secret = is_named and secrecy.is_secret(name, text) and not is_template(text)
            is_possible = is_env and may_be_secret_in_env(name, text) and not is_template(text)
        else:
            return None
        return name if is_secret or (is_possible and not is_everyday(text)) else None

    def _spans_of_known(self, text: str) -> Iterator[tuple[int, int]]:
        for value in [value for value in self._known if value in text]:
            yield from (found.span() for found in re.finditer(re.escape(value), text))

    def _replaced(self, text: str, spans: Spans, place: str, is_file: bool = False) -> str:
        pieces, done = [], 0
        for start, end in _merged([*spans, *self._spans_of_known(text)]):
            where = f"{place}:{text.count(chr(10), 0, start) + 1}" if is_file else place
            name = _telling(name_before(text, start), is_any=is_file)
            pieces += [text[done:start], self._stand_in(text[start:end], where, name, is_file)]
            done = end
        return "".join(pieces) + text[done:]

    def _stand_in(self, value: str, place: str, name: str | None, is_needed: bool = False) -> str:
        """One that the run did not use is only masked."""
        if value not in self.names and value != secrecy.MASK:
            stem = re.sub(r"^[\W\d]+", "", self._given.get(value) or name or "")
            stem = re.sub(r"\W", "_", stem) or "secret"
            if stem in self._not_secret:
                self._known.discard(value)
                return value
            if not (is_needed or value in self._in_use):
                return secrecy.MASK
            names = (stem if n == 1 else f"{stem}_{n}" for n in range(1, len(self.places) + 2))
            self.names[value] = name = next(one for one in names if one not in self.places)
            self.places[name] = place
        return f"***{self.names[value]}***" if value in self.names else value


def _telling(name: str | None, is_any: bool = False) -> str | None:
    """The word before a secret names it, unless it is a mere flag such as `-a`, or a program."""
    is_setting = is_any and name and name.isupper()
    return name if name and (is_setting or secrecy.is_suspect(name, "x")) else None


def _merged(spans: Spans) -> Spans:
    merged: Spans = []
    for start, end in sorted(spans):
        if merged and start < merged[-1][1]:
            start, end = merged[-1][0], max(end, merged.pop()[1])
        merged.append((start, end))
    return merged


def _variable_at(steps: tuple[str, ...]) -> tuple[str, ...]:
    if steps[0] in ("vars", "sweep"):
        return steps[1:]
    if steps[0] == "hosts" and "vars" in steps:
        return steps[steps.index("vars") + 1 :]
    return ("item", *steps[5:]) if steps[2:4] == ("pool", "items") else ()
