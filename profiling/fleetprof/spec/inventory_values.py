"""The values of an inventory's variables, as a play would see them.

`ansible-inventory` leaves templates and vaulted values as they are. Like a play, we have them
worked out only if they are used: a lookup may be slow, and may run a program.
"""

import base64
import functools
import json
import os
import re
import threading
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from fleetprof.spec import templating
from fleetprof.spec.ansible import VAULT_REMEDY, Source
from fleetprof.spec.document import parts_of

Variables = Mapping[str, Any]
PASSWORD = re.compile(r"ansible_\w*(pass|password|passphrase|private_key)$")
_MARKUP = re.compile(r"\{[{%#]")
_VAULTED = "__ansible_vault"
_MISSING = "__fleetprof_missing"
_ANSWER = re.compile(r"fleetprof:([\w+/=]+):")


class Unknown(str):
    """In place of a value: why there is none."""


class _Null(str):
    """Ansible prints null as nothing, but as None inside a list."""

    def __repr__(self) -> str:
        return "None"


class Values:
    def __init__(
        self, source: Source, listed: Mapping[str, Variables], lowest: Variables, highest: Variables
    ) -> None:
        """`listed` has each host's variables. They overrule `lowest`, and `highest` all."""
        self._source, self._listed, self._lowest, self._highest = source, listed, lowest, highest
        self._mentions: dict[str, set[str]] = {}  # of the variables that hold a template or a vault
        self._with_keys: set[str] = set()  # the listing sorts a mapping's keys
        self._vaulted: set[str] = set()
        self._decrypted = {n for n in source.vaulted_names() if not n.startswith("ansible_")}
        for name, value in (item for one in listed.values() for item in one.items()):
            for part in parts_of(value):
                if isinstance(part, dict):
                    (self._vaulted if _VAULTED in part else self._with_keys).add(name)
                if _is_open(part):
                    words = re.findall(r"\w+", part) if isinstance(part, str) else ()
                    self._mentions.setdefault(name, set()).update(words)
        self._lock = threading.Lock()
        self._answers: dict[str, dict[str, dict[str, Any]]] = {}
        self._hosts: Sequence[str] = ()
        self._asked: list[str] = []
        self.reached: set[str] = set()

    def want(self, hosts: Sequence[str], used: Iterable[str]) -> None:
        """Say which variables are used, before asking for any."""
        used = set(used) - self._highest.keys()
        used |= self._reach(used) & self._vaulted  # so that they are known as secrets
        asked = used & {*self._mentions, *self._with_keys}
        self._asked = sorted(filter(str.isidentifier, asked))
        self._hosts = [host for host in hosts if asked & self._listed[host].keys()]
        self.reached = self._reach(self._asked)

    def of(self, host: str) -> dict[str, Any]:
        """All of a host's, with an Unknown for each that has no value."""
        listed = self._listed[host]
        values = {
            name: Unknown(f"{name} is not worked out, since no template of the job names it")
            if any(map(_is_open, parts_of(value)))
            else _as_printed(value)
            for name, value in listed.items()
        }
        return values | self._worked_out({}).get(host, {})

    def swept(self, host: str, given: Variables) -> dict[str, Any]:
        """Those that are built from a round's variables."""
        felt = {k: v for k, v in given.items() if k in self.reached and k != "item"}
        return self._worked_out(felt).get(host, {}) if felt else {}

    @functools.cached_property
    def secrets(self) -> frozenset[str]:
        """The names of those that are vaulted, or built from one that is or from a password."""
        hidden = self._vaulted | self._decrypted
        return frozenset(hidden).union(
            name
            for name in self._asked
            if any(other in hidden or PASSWORD.match(other) for other in self._reach([name]))
        )

    def _reach(self, names: Iterable[str]) -> set[str]:
        """These, and every word in the templates that they lead to."""
        found, waiting = set(), list(names)
        while waiting:
            if (name := waiting.pop()) not in found:
                found.add(name)
                waiting += self._mentions.get(name, ())
        return found

    def _worked_out(self, swept: Variables) -> dict[str, dict[str, Any]]:
        with self._lock:
            if (key := repr(swept)) not in self._answers:
                self._answers[key] = self._ask(swept) if self._hosts else {}
            return self._answers[key]

    def _ask(self, swept: Variables) -> dict[str, dict[str, Any]]:
        def felt(variables: Variables) -> dict[str, Any]:
            return {name: value for name, value in variables.items() if name in self.reached}

        source = self._source
        place = {"inventory_dir": str(source.folder), "inventory_file": str(source.path)}
        output = source.play(
            _yaml([self._play()]),
            _yaml({"all": {"vars": felt(self._lowest)}}),
            _yaml(felt({**place, **self._highest, **swept})),
            len(self._hosts),
        )
        answers: dict[str, dict[str, Any]] = {host: {} for host in self._hosts}
        for data in _ANSWER.findall(output):
            text = base64.b64decode(data).decode()
            # There is no playbook of the user's, so as for `ansible` it is the current folder.
            text = text.replace(json.loads(text)[1], json.dumps(os.getcwd())[1:-1])
            host, _, values = json.loads(text)
            answers.get(host, {}).update(values)  # a group may share a host's name
        return {
            host: {
                name: self._why_not(host, name, has_failed=name not in values)
                if values.get(name, _MISSING) == _MISSING
                else _as_printed(values[name])
                for name in self._asked
                if name in self._listed[host]
            }
            for host, values in answers.items()
        }

    def _play(self) -> dict[str, Any]:
        """`debug` connects to no host. Where it fails for all together, each is tried alone."""

        def task(*names: str) -> dict[str, Any]:
            pairs = ", ".join(f"'{name}': {name} | default('{_MISSING}')" for name in names)
            answer = f"[inventory_hostname, playbook_dir, {{{pairs}}}] | to_json | b64encode"
            return {"ansible.builtin.debug": {"msg": _Template(f"fleetprof:{{{{ {answer} }}}}:")}}

        # Even so, Ansible loads the connection's plug-in, and opens its passwords.
        idle: dict[str, Any] = dict.fromkeys(n for n in self._mentions if n.startswith("ansible_"))
        idle |= {"ansible_connection": "ansible.builtin.local", "ansible_become": False}
        alone = [task(name) | {"ignore_errors": True} for name in self._asked]
        return {
            "hosts": self._hosts,
            "gather_facts": False,
            "strategy": "linear",
            "tags": "always",
            "no_log": False,
            "any_errors_fatal": False,
            "vars": {name: value for name, value in idle.items() if name not in self.reached},
            "tasks": [{"block": [task(*self._asked)], "rescue": alone}],
        }

    def _why_not(self, host: str, name: str, has_failed: bool) -> Unknown:
        source = self._source.given
        see = f"See why with: ansible {host} -i {source} -m debug -a var={name}"
        if not has_failed:
            return Unknown(f"{name} in {source} is built from a variable that {host} lacks. {see}")
        if self._reach([name]) & self._vaulted:
            return Unknown(f"{name} in {source} needs a vault's password. {VAULT_REMEDY[:-1]}")
        return Unknown(f"Ansible cannot work out {name} in {source}. {see}")


def _is_open(part: Any) -> bool:
    if isinstance(part, str):
        return bool(_MARKUP.search(part))
    return isinstance(part, dict) and _VAULTED in part


def _as_printed(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _as_printed(child) for key, child in value.items()}
    if isinstance(value, list):
        return [*map(_as_printed, value)]
    if isinstance(value, str) and value.lower() in templating.SWITCHES:
        return templating.typed(value)  # an INI file has no other way to write `false`
    return _Null() if value is None else value


class _Template(str):
    pass


def _yaml(value: Any) -> str:
    """Text is marked, or Ansible would take a value that holds `{{` for a template."""
    if isinstance(value, Mapping):
        pairs = (f"{json.dumps(key)}: {_yaml(child)}" for key, child in value.items())
        return "{" + ", ".join(pairs) + "}"
    if isinstance(value, list | tuple):
        return "[" + ", ".join(map(_yaml, value)) + "]"
    if value is None or type(value) in (bool, int, float):
        return json.dumps(value)
    text = json.dumps(str(value), ensure_ascii=False)
    return f"!unsafe {text}" if _is_open(value) and not isinstance(value, _Template) else text
