"""Collectors: one module each. Packages add theirs by the entry point `fleetprof.collectors`."""

import functools
import importlib
import pkgutil
from collections.abc import Iterator, Mapping

from fleetprof.collectors.base import Collector, Probe, Recorded, Unavailable, Use
from fleetprof.errors import UsageError
from fleetprof.model.readings import Reading
from fleetprof.model.series import Scalar, Series
from fleetprof.spec.model import CollectorOptions

__all__ = [
    "Collector",
    "CollectorOptions",
    "Probe",
    "Reading",
    "Recorded",
    "Scalar",
    "Series",
    "Unavailable",
    "Use",
]


@functools.cache
def _built_in() -> dict[str, Collector]:
    modules = (
        importlib.import_module(f"{__name__}.{m.name}") for m in pkgutil.iter_modules(__path__)
    )
    return {one.name: one for module in modules for one in getattr(module, "COLLECTORS", ())}


@functools.cache
def _installed() -> dict[str, Collector]:
    from importlib.metadata import entry_points

    found = {}
    for point in entry_points(group="fleetprof.collectors"):
        try:
            found[point.name] = collector = point.load()()
        except Exception as error:
            raise UsageError(
                f"the collector {point.name} ({point.value}) cannot be loaded: {error}. "
                "Mend or uninstall its package."
            ) from None
        collector.name = point.name
    return found | _built_in()


def named(name: str) -> Collector | None:
    return _built_in().get(name) or _installed().get(name)


class _Options(Mapping[str, type[CollectorOptions]]):
    """Lazy, since looking for entry points is slow and most files name no collector."""

    def __getitem__(self, name: str) -> type[CollectorOptions]:
        return _installed()[name].options

    def __iter__(self) -> Iterator[str]:
        return iter(_installed())

    def __len__(self) -> int:
        return len(_installed())


def options() -> Mapping[str, type[CollectorOptions]]:
    return _Options()
