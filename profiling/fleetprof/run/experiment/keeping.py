"""Writing down all that a run is made of, before it starts."""

import os
from collections.abc import Callable, Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

from fleetprof import __version__
from fleetprof.plan.request import Request
from fleetprof.plan.secrets import leaves
from fleetprof.run.experiment.copies import Keeper, Source, sources_of
from fleetprof.run.experiment.hiding import Hider
from fleetprof.run.experiment.hosts import kept_hosts
from fleetprof.run.experiment.settings import settings_of
from fleetprof.run.experiment.signs import is_common
from fleetprof.run.record import hide_secrets
from fleetprof.spec import source
from fleetprof.spec.document import Document, dotted
from fleetprof.spec.problems import KeyPath
from fleetprof.spec.rewriting import rewritten
from fleetprof.store.experiment import EXPERIMENT, KEPT, RECIPE, Experiment, Input, Recipe
from fleetprof.store.manifest import write_json
from fleetprof.store.masks import Mask
from fleetprof.text import count
from fleetprof.transports import registry

_MOST_NAMED = 3
Hide = Callable[[KeyPath, str, str], Any]  # a value, by its key and its place


class Kept(NamedTuple):
    checksums: dict[str, str]  # of the files as they were read, by path
    mask: Mask  # also of the secrets that only its files hold
    secrets: list[str]  # the names of those for which a rerun will ask
    warnings: list[str]


def keep(request: Request, run: Path) -> Kept:
    """Raises OSError."""
    cluster, origin, hider = request.cluster, request.cluster.origin, Hider(request)
    _flags(request, hider.note)
    for document in origin.documents:
        for key, text in leaves(document.data, ()):
            hider.note(key, text, _place(document, key))
    (run / KEPT).mkdir(0o700)
    keeper = Keeper(request, hider, run)
    documents, known_before = [_hidden(one, hider) for one in origin.documents], set(hider.places)
    files = keeper.keep([*documents, *sources_of(request)])
    found = {name: value for value, name in hider.names.items() if not is_common(value)}
    in_files = {name: found[name] for name in found.keys() - known_before}
    mask = hide_secrets(replace(request, secrets=request.secrets | in_files))
    settings, fingerprints = settings_of(request, mask)
    is_file = not registry.finder(origin.hosts) and (path := source.find(origin.hosts))
    recipe: Recipe = {
        "source": os.path.abspath(path) if is_file and path else origin.hosts,
        "hosts": kept_hosts(cluster, lambda key, text: hider.value(key, text, dotted(key))),
        "groups": {name: hosts for name, hosts in cluster.groups.items() if name != "all"},
        "built_on": sorted(origin.built_on),
        "swept": list(cluster.sweep),
        "documents": [
            {"path": str(keeper.original(one.path)), "keys": list(one.data)}
            for one in origin.documents
        ],
        "templates": [str(keeper.original(folder)) for folder in origin.templates],
        "home": origin.mirror.home if origin.mirror else os.path.expanduser("~"),
        "flags": _flags(request, hider.value),
        "is_open_ended": request.seconds is None and not request.has_natural_end,
        "secrets": hider.places,
        "masked": keeper.masked,
        "fingerprints": fingerprints,
    }
    experiment: Experiment = {"fleetprof": __version__, "files": files, "settings": settings}
    write_json(run / RECIPE, recipe)
    write_json(run / EXPERIMENT, experiment)
    return Kept(keeper.checksums, mask, list(hider.places), list(_left_out(files)))


def _flags(request: Request, hide: Hide) -> dict[str, Any]:
    overrides, swept = request.cluster.origin.overrides, request.asked.get("sweep", {})
    assert isinstance(swept, dict)
    return {
        **request.asked,
        "variables": [f"{k}={hide(('vars', k), str(v), '--var')}" for k, v in overrides.items()],
        "sweep": {k: [hide(("sweep", k), v, "--sweep") for v in all] for k, all in swept.items()},
        "command": [
            hide(("apps", "main", "run", at), word, "the command")
            for at, word in enumerate(request.asked.get("command", ()))
        ],
    }


def _place(document: Document, path: KeyPath) -> str:
    return f"{dotted(path)} in {document.path.name}"


def _hidden(document: Document, hider: Hider) -> Source:
    def hide(path: KeyPath, text: str, is_anchored: bool) -> str:
        return hider.value(path, text, _place(document, path), is_anchored)

    text = rewritten(document.text, hide, hider.comment)
    return Source(document.path.name, "cluster", document.path, text.encode())


def _left_out(files: list[Input]) -> Iterator[str]:
    largest = sorted({one["path"]: one for one in files}.values(), key=lambda one: -one["size"])
    if large := [one for one in largest if one["state"] == "large"]:
        size = sum(one["size"] for one in large) / 2**20
        yield (
            f"the run keeps only the checksum of {count(len(large), 'file')} ({size:,.1f} MiB: "
            f"{_named(large)}), so `rerun` will need the same in the same place. "
            "To keep more, raise max_kept_bytes."
        )
    if secret := [one for one in largest if one["state"] == "secret"]:
        yield (
            f"the run keeps no copy or checksum of {_named(secret)}, for the secrets there. "
            "`rerun` takes whatever is in that place. If there are none, name it under not_secret."
        )


def _named(files: list[Input]) -> str:
    names = [one["name"] for one in files[:_MOST_NAMED]]
    return ", ".join(names + ["..."] * (len(files) > _MOST_NAMED))
