"""A new request from what a run has kept."""

import os
import re
import shutil
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

from fleetprof.errors import UsageError
from fleetprof.model.run import GateSettings
from fleetprof.plan.request import Request, make_request
from fleetprof.protocol.transfer import checksum, is_inside
from fleetprof.run.experiment.copies import MOST_SEARCHED, sources_of
from fleetprof.run.experiment.hiding import filled, texts_in_use
from fleetprof.run.experiment.hosts import (
    other_hosts,
    refuse_former_hosts,
    same_hosts,
    with_those_left_out,
)
from fleetprof.spec.document import Document, parse, parts_of
from fleetprof.spec.fields import Mirror
from fleetprof.spec.load import Opened
from fleetprof.spec.problems import KeyPath, Problems
from fleetprof.spec.rewriting import rewritten
from fleetprof.spec.templating import literal, parse_assignment
from fleetprof.store.entries import WindowBegun
from fleetprof.store.experiment import Experiment, Input, Recipe, read_experiment, read_recipe
from fleetprof.store.log import Log
from fleetprof.store.manifest import Manifest, read_manifest
from fleetprof.transports import registry

_SHELL_WORD = re.compile(r"[\w.@%+:/=-]+")
# From a secret's name and place, its value; None if there is nobody to ask.
Ask = Callable[[str, str], str | None]


class Changes(NamedTuple):
    """What is to differ from the stored run."""

    hosts: str | None = None
    variables: Sequence[str] = ()
    tag: str | None = None
    commit: str | None = None


def request_from(run: Path, scratch: Path, changes: Changes, ask: Ask) -> Request:
    """The files are laid out in `scratch`, which must last as long as the request."""
    manifest, experiment, recipe = _read(run)
    problems, given = Problems(), dict[str, str]()
    with problems.gathering("--var"):
        given = dict(parse_assignment(one, "--var") for one in changes.variables)
    files = {one["path"]: one for one in experiment["files"]}  # apps and variants may share one
    found = {path: _locate(run, one, problems) for path, one in files.items()}
    problems.raise_any()
    secrets = _secrets(recipe, given, ask)
    mirror = Mirror(scratch.resolve(), recipe["home"])
    for path, one in files.items():
        _lay_out(one, found[path], mirror, secrets if path in recipe["masked"] else {})
    flags = _flags(recipe, given, secrets)
    documents = [
        _document(Path(one["path"]), one["keys"], mirror, secrets, flags["variables"])
        for one in recipe["documents"]
    ]
    opened = _opened(recipe, documents, changes.hosts or _source(recipe, given), secrets)
    if changes.hosts:
        opened, flags["limit"] = with_those_left_out(opened, recipe)
    templates = tuple(mirror.copy_of(Path(folder)) for folder in recipe["templates"])
    opened = opened._replace(templates=templates, mirror=mirror)
    request = make_request(opened, tag=changes.tag, commit=changes.commit or "", **flags)
    refuse_former_hosts(recipe, request.cluster, _texts(request))
    shipped = (Path(path) for some in request.shipped.values() for path, _, _ in some)
    if changes.commit is None and all(path.is_relative_to(mirror.root) for path in shipped):
        request = replace(request, commit=manifest.get("commit"))
    gate = manifest.get("gate")
    settings = GateSettings(gate["limit"], gate["fail_inconclusive"]) if gate else None
    is_sweep = len({one.variant for one in request.rounds}) > 1
    settings = settings if is_sweep else None
    return replace(request, rerun_of=manifest["id"], gate=settings, secrets=secrets)


def _texts(request: Request) -> Iterator[tuple[str | None, str]]:
    """All in which a host may be spelt out, each with the name of its file."""
    yield from ((None, text) for text in texts_in_use(request))
    for name, _, path, _ in sources_of(request):
        if path.is_file() and path.stat().st_size <= MOST_SEARCHED:
            text = path.read_text(errors="replace")
            yield name, "" if "\0" in text else re.sub(r"(?m)^\s*#.*", "", text)


def _read(run: Path) -> tuple[Manifest, Experiment, Recipe]:
    if not (manifest := read_manifest(run)):
        raise UsageError(
            f"{run} was imported, so there is nothing to run. Name another with --run."
        )
    recipe = read_recipe(run)
    if not recipe or not (experiment := read_experiment(run)):
        raise UsageError(
            f"{run} has not kept its cluster file: it is older than `rerun`, was fetched with "
            "`collect --hosts`, or has lost experiment/. Its command is in manifest.json."
        )
    if recipe["is_open_ended"] or Log(run).all(WindowBegun):
        raise UsageError(
            f"{run} was driven by a harness, which it has not kept. Run that again; the cluster "
            f"file is in {run}/experiment/files."
        )
    return manifest, experiment, recipe


def _locate(run: Path, file: Input, problems: Problems) -> Path:
    """Its copy, or else the file itself if that is as it was."""
    copy, original = run / file["copy"], Path(file["path"])
    if not is_inside(file["copy"]) or os.path.abspath(original) != file["path"]:
        raise UsageError(f"{run}/experiment.json is damaged. Restore it from a copy.")
    for path in (copy, original) if file["state"] != "folder" else ():
        is_there = os.path.isfile(path) and os.access(path, os.R_OK)
        if is_there and (file["sha256"] is None or file["sha256"] == checksum(str(path))):
            return path
    whys = {
        "kept": f"{copy} is missing, or was changed. Restore it from a copy of the run.",
        "large": f"{original} was too large to keep, and is no longer there as it was. Put the "
        f"file with the SHA-256 {file['sha256']} there, or at {copy}.",
        "secret": f"{original} holds secrets, so it was not kept. Put it there, or at {copy}.",
    }
    if file["state"] in whys:
        problems.add(whys[file["state"]])
    return original


def _secrets(recipe: Recipe, given: dict[str, str], ask: Ask) -> dict[str, str]:
    """Takes them out of `given`."""
    found = {}
    for name, place in recipe["secrets"].items():
        found[name] = given.pop(name) if name in given else ask(name, place)
    if lacking := [name for name, value in found.items() if value is None]:
        raise UsageError(
            *(
                f"the run has not kept the secret of {recipe['secrets'][name]}. "
                f"Give it with --var {name}=$VALUE"
                for name in lacking
            )
        )
    return {name: value or "" for name, value in found.items()}


def _lay_out(file: Input, found: Path, mirror: Mirror, secrets: Mapping[str, str]) -> None:
    path = mirror.copy_of(Path(file["path"]))
    path.parent.mkdir(parents=True, exist_ok=True)
    if file["state"] == "folder":
        path.mkdir(exist_ok=True)
    elif file["state"] != "kept":
        path.symlink_to(found.absolute())
        return
    elif secrets:
        if file["role"] == "template":
            secrets = {name: literal(value) for name, value in secrets.items()}
        text = filled(found.read_bytes().decode(errors="surrogateescape"), secrets)
        path.write_bytes(text.encode(errors="surrogateescape"))
    else:
        shutil.copyfile(found, path)
    path.chmod(file["mode"] & 0o777 | (0o700 if file["state"] == "folder" else 0o400))


def _flags(recipe: Recipe, given: dict[str, str], secrets: dict[str, str]) -> dict[str, Any]:
    """A swept variable that is given is no longer swept."""
    flags = recipe["flags"]
    return flags | {
        "variables": [filled(one, secrets) for one in flags["variables"]]
        + [f"{name}={value}" for name, value in given.items()],
        "command": [filled(word, secrets) for word in flags["command"]],
        "sweep": {
            name: [filled(value, secrets) for value in values]
            for name, values in flags["sweep"].items()
            if name not in given
        },
    }


def _document(
    path: Path, keys: list[str], mirror: Mirror, secrets: dict[str, str], variables: list[str]
) -> Document:
    """Adds to `variables` the secrets that the shell could take for code."""
    odd = {name for name, value in secrets.items() if not _SHELL_WORD.fullmatch(value)}
    in_templates = secrets | {name: f"{{{{ ({name}) }}}}" for name in odd}

    def fill(key: KeyPath, text: str, _: bool) -> str:
        if key[0] not in ("apps", "collectors") or key[0] not in keys or "items" in key:
            return filled(text, secrets)
        variables.extend(f"{name}={secrets[name]}" for name in odd if f"***{name}***" in text)
        return filled(text, in_templates)

    document = parse(rewritten(mirror.copy_of(path).read_text("utf-8"), fill), path)
    for key in document.data.keys() - (set(keys) - {"hosts", "groups"}):
        del document.data[key]
    # Where a file's folder was, there may be nothing now, or the stored run's own samples.
    for sink in (one for one in parts_of(document.data.get("sinks")) if isinstance(one, dict)):
        sink |= {
            k: os.path.abspath(os.path.expanduser(sink[k])) for k in {"jsonl", "csv"} & sink.keys()
        }
    return document


def _source(recipe: Recipe, given: Mapping[str, str]) -> str | None:
    """What has to be asked for the hosts again, if anything."""
    if changed := set(recipe["built_on"]) & {*given, *recipe["swept"]}:
        if not os.path.exists(recipe["source"]):
            raise UsageError(
                f"{recipe['source']} worked out variables from {min(changed)}, and is no longer "
                "there. Give that inventory to --hosts."
            )
        return recipe["source"]
    return recipe["source"] if registry.finder(recipe["source"]) else None


def _opened(
    recipe: Recipe, documents: list[Document], hosts: str | None, secrets: dict[str, str]
) -> Opened:
    def fill(text: str) -> str:
        return filled(text, secrets)

    if hosts:
        return Opened(hosts, other_hosts(hosts, recipe, documents, fill), documents)
    roster = same_hosts(recipe, documents, fill)
    return Opened(recipe["source"], roster, documents, built_on=frozenset(recipe["built_on"]))
