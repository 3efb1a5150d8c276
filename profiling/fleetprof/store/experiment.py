"""`experiment.json` says what a run was made of. `experiment/` holds it, for `rerun`."""

import json
from pathlib import Path
from typing import Any, Literal, NotRequired, TypeVar

from typing_extensions import TypedDict

from fleetprof.errors import UsageError
from fleetprof.protocol.check import Malformed, checked

EXPERIMENT = "experiment.json"
KEPT = "experiment"  # private, since nobody can tell all that a shipped file gives away
RECIPE = f"{KEPT}/recipe.json"
T = TypeVar("T")
Role = Literal["cluster", "template", "shipped", "read"]


class Input(TypedDict):
    name: str  # by which two runs' files are matched: "client/load.py"
    role: Role
    path: str  # where it was
    copy: str  # where it is, or would be, in the run's folder
    state: Literal["kept", "folder", "large", "secret"]
    size: int
    lines_moved: NotRequired[bool]  # by masking a secret of several lines
    mode: int
    sha256: str | None  # of the copy, in which secrets are masked


class Experiment(TypedDict):
    fleetprof: str
    files: list[Input]
    settings: dict[str, str]  # by their keys in the cluster file: "apps.db.cpus"


class KeptDocument(TypedDict):
    path: str
    keys: list[str]  # those that counted: a job or a command replaces a file's apps


class KeptHost(TypedDict):
    name: str
    settings: dict[str, Any] | None  # None: --limit left it out


class Recipe(TypedDict):
    source: str  # what --hosts was
    hosts: list[KeptHost]
    groups: dict[str, list[str]]
    built_on: list[str]  # the variables from which an inventory worked out others
    swept: list[str]
    documents: list[KeptDocument]
    templates: list[str]  # the user's folders of them
    home: str
    flags: dict[str, Any]
    is_open_ended: bool  # it lasted until its harness said so
    secrets: dict[str, str]  # where each stood, by the name that stands in for it
    masked: list[str]  # the paths of the files that have such names
    fingerprints: dict[str, str]  # of the settings that are shown masked


def read_experiment(run: Path) -> Experiment | None:
    return _read(run / EXPERIMENT, Experiment)


def read_recipe(run: Path) -> Recipe | None:
    return _read(run / RECIPE, Recipe)


def _read(path: Path, kind: type[T]) -> T | None:
    try:
        return checked(kind, json.loads(path.read_bytes()))
    except FileNotFoundError:
        return None
    except PermissionError:
        raise UsageError(f"{path} is private to the run's owner. Ask for a copy.") from None
    except (OSError, ValueError, Malformed, RecursionError) as error:
        raise UsageError(f"{path} is damaged ({error}). Restore it from a copy.") from None
