"""What a run asked for, key by key, so that `compare` can say how two runs differ."""

import hashlib
import re
import shlex
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from pydantic import BaseModel

from fleetprof import secrecy
from fleetprof.plan.request import Request
from fleetprof.plan.secrets import Variables, leaves, may_be_secret_in_env, sweep_labels
from fleetprof.spec.metrics import Metrics
from fleetprof.spec.model import App, CollectorUse
from fleetprof.spec.templating import is_template
from fleetprof.store.masks import Mask
from fleetprof.text import count, fold_hosts

_OF_THE_RUN = ("timeout", "until", "max_bytes", "tune", "power_cap", "collect", "collectors")
_OF_A_HOST = ("collector_cpus", "sudo", "workdir")
# How a rerun writes a secret that the shell could take for code. No user would write it so.
_GIVEN_SECRET = re.compile(r"\{\{ \(\w+\) \}\}")
Pairs = Iterator[tuple[str, str]]


def settings_of(request: Request, mask: Mask) -> tuple[dict[str, str], dict[str, str]]:
    """Those that may be shown, and a fingerprint of each that is masked as a possible secret."""
    cluster = request.cluster
    shown = dict(_flat({key: getattr(cluster, key) for key in _OF_THE_RUN}, ""))
    shown |= {"duration": f"{request.seconds:g} s"} if request.seconds else {}
    for key in _OF_A_HOST:
        values = sorted({str(getattr(host, key)) for host in cluster.hosts if getattr(host, key)})
        shown |= {key: ", ".join(values)} if values else {}
    shown |= {f"sweep.{k}": ", ".join(v.values()) for k, v in sweep_labels(cluster).items()}
    hidden: dict[str, str] = {}
    for name, app in cluster.apps.items():
        shown |= _of_app(app, f"apps.{name}")
        if app.pool and app.pool.items and not app.pool.file:
            key = f"apps.{name}.pool.items"
            shown[key], hidden[key] = secrecy.MASK, repr(app.pool.items)
        for variable, text in app.env.items():
            key = f"apps.{name}.env.{variable}"
            is_secret = secrecy.is_secret(variable, text)
            if not is_template(text) and (is_secret or may_be_secret_in_env(variable, text)):
                shown[key] = secrecy.MASK
                hidden |= {} if is_secret else {key: secrecy.without_named(text)}
    variables, origin = Variables(cluster), cluster.origin
    for path, text in leaves(origin.defaults | origin.overrides, ()):
        if not variables.is_secret(path, text) and variables.may_be_secret(path, text):
            key = f"vars.{'.'.join(path)}"
            shown[key], hidden[key] = secrecy.MASK, secrecy.without_named(text)
    shown = {key: _GIVEN_SECRET.sub(secrecy.MASK, text) for key, text in shown.items()}
    return mask.within(shown), {key: _fingerprint(text) for key, text in hidden.items()}


def _fingerprint(text: str) -> str:
    """Long enough to show a change, and too short to confirm a guess at a token."""
    return hashlib.sha256(text.encode(errors="surrogateescape")).hexdigest()[:5]


def _of_app(app: App, key: str) -> dict[str, str]:
    apart: dict[str, Any] = {"hosts": fold_hosts(app.hosts), "render": None, "files": None}
    if app.pool:
        apart["pool"] = app.pool.model_copy(update={"items": None})
        apart["tasks"] = count(app.pool.size, "task")
    return dict(_flat(_given(app) | apart, f"{key}."))


def _given(section: BaseModel) -> dict[str, Any]:
    defaults = type(section).model_fields
    return {name: value for name, value in section if value != defaults[name].default}


def _flat(values: Mapping[str, Any], prefix: str) -> Pairs:
    """Files are left out, since they are compared by their checksums."""
    for name, value in values.items():
        key = f"{prefix}{name}"
        if isinstance(value, Metrics):
            yield from _flat({"preset": value.preset, **value.rules}, f"{key}.")
        elif isinstance(value, BaseModel | Mapping):
            yield from _flat(_given(value) if isinstance(value, BaseModel) else value, f"{key}.")
        elif isinstance(value, list) and name == "collect":
            uses: list[CollectorUse] = value
            yield from _flat({use.name: use.options for use in uses}, f"{key}.")
        elif isinstance(value, list | tuple):
            yield key, shlex.join(map(str, value)) or ("on" if name == "strace" else "none")
        elif value is not None and not isinstance(value, Path):
            yield key, f"{value:g}" if isinstance(value, float) else str(value)
