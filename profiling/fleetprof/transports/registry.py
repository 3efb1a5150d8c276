"""The transports in this folder's modules, and those of the entry point `fleetprof.transports`."""

import functools
import importlib
import pkgutil
import re
from collections.abc import Iterator
from typing import TYPE_CHECKING

from fleetprof.debug import log
from fleetprof.errors import UsageError

if TYPE_CHECKING:
    from fleetprof.transports.base import Transport

DEFAULT = "fabric"


@functools.cache
def built_in() -> "tuple[type[Transport], ...]":
    folder = importlib.import_module(__package__).__path__
    names = (f"{__package__}.{module.name}" for module in pkgutil.iter_modules(folder))
    modules = map(importlib.import_module, names)
    return tuple(one for module in modules for one in getattr(module, "TRANSPORTS", ()))


@functools.cache
def _plug_ins() -> "list[type[Transport]]":
    from importlib.metadata import entry_points

    found = []
    for point in entry_points(group="fleetprof.transports"):
        try:
            found.append(point.load())
        except Exception as error:
            log.exception("the transport %s cannot be loaded", point.name)
            raise UsageError(
                f"the transport {point.name} ({point.value}) cannot be loaded: {error}. "
                "Mend or uninstall its package."
            ) from None
        found[-1].name = point.name
    return found


def every() -> "Iterator[type[Transport]]":
    """Lazy, so that a search which ends at a built-in one skips the slow scan for plug-ins."""
    yield from built_in()
    yield from _plug_ins()


def named(name: str) -> "type[Transport] | None":
    return next((one for one in every() if one.name == name), None)


def finder(word: object) -> "type[Transport] | None":
    """The transport that finds the hosts which `word` stands for."""
    is_word = isinstance(word, str) and re.fullmatch("[a-z-]+", word)
    return next((one for one in every() if one.hosts_word == word), None) if is_word else None


def word_for_here() -> str:
    """What `--hosts` takes for this machine."""
    return next(one.hosts_word for one in every() if one.is_local and one.hosts_word)


def hosts_words() -> str:
    return ", ".join(one.hosts_word for one in every() if one.hosts_word)
