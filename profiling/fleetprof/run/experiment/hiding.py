"""Secrets in what a run keeps: each gives way to a name, by which `rerun` asks for it."""

import re
from collections.abc import Iterator, Mapping

from fleetprof import secrecy
from fleetprof.plan.request import Request
from fleetprof.plan.secrets import Variables, find_secrets, leaves, may_be_secret_in_env, values_in
from fleetprof.plan.unused import used_variables
from fleetprof.spec.layout import ClusterFile
from fleetprof.spec.problems import KeyPath
from fleetprof.spec.templating import is_template
from fleetprof.spec.uses import ANY

_STAND_IN = re.compile(r"\*\*\*(\w+)\*\*\*")
_SHORTEST = 4  # of a secret that is looked for wherever it may be
# Words, flags and paths, such as "fast", "avx512" or "-O2 -g". Nobody is asked for these again.
_WORD = r"(?:[A-Za-z][a-z]{0,9}|[A-Z]{1,10}|[A-Za-z]{1,3}\d{1,3}|\d{1,9}[a-zA-Z]{0,3})"
_EVERYDAY = re.compile(rf"[-/].*|{_WORD}(?:[-_./]{_WORD})*")
# In a file, `password=args.password` is code. Only a value like this is taken for a secret.
_TOKEN = re.compile(r"(?=.*\d)(?=.*[A-Za-z])[^\s(){}\[\]%$]{6,}")
_SETTING = re.compile(
    r"""(?m)^[\s#]{0,80}+["']?([\w.-]{1,80}+)["']? *+[:= ] *+"""
    r"""["']?([^\s"',;]{6,200}+)["']?[,;]?\r?$"""
)


def _is_everyday(text: str) -> bool:
    words = filter(None, re.split(r"[\s,;:=]+", text))
    return all(map(_EVERYDAY.fullmatch, words)) and not secrecy.is_password(text)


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
        self._variables = Variables(cluster)
        sinks = (text for _, text in leaves(cluster.sinks, ()))
        self._in_use = "\0".join([*texts_in_use(request), *sinks])
        found = find_secrets(cluster, (one.variables for one in request.rounds), "")
        # A password such as "postgres" is a secret only where it stands as one.
        self._given = {value: name for name, value in request.secrets.items()}
        known = (v for v in {*found.certain, *found.possible, *self._given} if len(v) >= _SHORTEST)
        self._known = sorted((value for value in known if not _is_everyday(value)), key=len)
        self._names: dict[str, str] = {}  # by value
        self.places: dict[str, str] = {}  # by name

    def note(self, path: KeyPath, text: str, place: str) -> None:
        """Before any is hidden, so that a secret gets its variable's name wherever it stands."""
        if name := self._name_at(path, text):
            self._stand_in(text, place, name)

    def value(self, path: KeyPath, text: str, place: str, is_anchored: bool = False) -> str:
        """`path` is its key in a cluster file."""
        name = self._name_at(path, text)
        if name or (is_anchored and text in self._names):
            return self._stand_in(text, place, name)
        is_pattern = "metrics" in path or path[-1:] == ("log",)
        spans = [] if is_pattern else list(secrecy.spans_of_named(text))
        return self._replaced(text, spans, place)

    def file(self, text: str, place: str) -> str:
        return self._replaced(text, list(spans_in_file(text)), place, is_needed=True)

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
        return name if is_secret or (is_possible and not _is_everyday(text)) else None

    def _spans_of_known(self, text: str) -> Iterator[tuple[int, int]]:
        for value in (value for value in self._known if value in text):
            yield from (found.span() for found in re.finditer(re.escape(value), text))

    def _replaced(
        self, text: str, spans: list[tuple[int, int]], place: str, is_needed: bool = False
    ) -> str:
        pieces, done = [], 0
        merged: list[tuple[int, int]] = []
        for start, end in sorted([*spans, *self._spans_of_known(text)]):
            if merged and start < merged[-1][1]:
                start, end = merged[-1][0], max(end, merged.pop()[1])
            merged.append((start, end))
        for start, end in merged:
            before = re.search(r"[\w-]+(?=\W{1,4}$)", text[max(done, start - 60) : start])
            name = before[0] if before and secrecy.is_suspect(before[0], "x") else None
            pieces += [text[done:start], self._stand_in(text[start:end], place, name, is_needed)]
            done = end
        return "".join(pieces) + text[done:]

    def _stand_in(self, value: str, place: str, name: str | None, is_needed: bool = False) -> str:
        """One that the run did not use is only masked."""
        if value not in self._names and value != secrecy.MASK:
            if not (is_needed or value in self._in_use):
                return secrecy.MASK
            stem = re.sub(r"^[\W\d]+", "", self._given.get(value) or name or "")
            stem = re.sub(r"\W", "_", stem) or "secret"
            names = (stem if n == 1 else f"{stem}_{n}" for n in range(1, len(self.places) + 2))
            self._names[value] = name = next(one for one in names if one not in self.places)
            self.places[name] = place
        return f"***{self._names.get(value)}***" if value in self._names else value


def spans_in_file(text: str) -> Iterator[tuple[int, int]]:
    """Of the secrets that a name gives away in a script or a program's settings."""
    spans = list(secrecy.spans_in_output(text.encode("ascii", "replace")))
    for found in _SETTING.finditer(text):
        spans += [found.span(2)] if secrecy.is_secret(found[1], found[2]) else []
    for start, end in set(spans):
        is_lookup = re.search(
            r"""(?i)(?<![\w-])key["']? *[:= ] *["']?$""", text[max(0, start - 9) : start]
        )
        if _TOKEN.fullmatch(text, start, end) and not is_lookup:
            yield start, end


def _variable_at(steps: tuple[str, ...]) -> tuple[str, ...]:
    if steps[0] in ("vars", "sweep"):
        return steps[1:]
    if steps[0] == "hosts" and "vars" in steps:
        return steps[steps.index("vars") + 1 :]
    return ("item", *steps[5:]) if steps[2:4] == ("pool", "items") else ()
