"""Collectors: one module each. Packages add theirs by the entry point `fleetprof.collectors`."""

import functools
from collections.abc import Iterator, Mapping

from fleetprof import debug
from fleetprof.collectors.base import (
    Collector,
    Periodic,
    Probe,
    Recorded,
    Records,
    Unavailable,
    Use,
)
from fleetprof.collectors.pcp import Pcp
from fleetprof.collectors.perf_record import PerfRecord
from fleetprof.collectors.perf_stat import PerfStat, Tsc
from fleetprof.collectors.py_spy import PySpy
from fleetprof.collectors.rapl import Rapl
from fleetprof.collectors.resctrl import Resctrl
from fleetprof.collectors.system import System
from fleetprof.collectors.vtune import Vtune
from fleetprof.collectors.waits import Waits
from fleetprof.errors import UsageError
from fleetprof.model.profiles import Frame, Profile
from fleetprof.model.readings import Metric, Note, Reading, Row, Scalar, Series
from fleetprof.spec.model import CollectorOptions

__all__ = ["Collector", "CollectorOptions", "Periodic", "Probe", "Records", "Unavailable", "Use"]
__all__ += ["Frame", "Metric", "Note", "Profile", "Reading", "Recorded", "Row", "Scalar", "Series"]

# Where several would do, as to set the intervals of live records, the first is taken.
_KINDS = (System, PerfStat, PerfRecord, Waits, Tsc, Resctrl, Rapl, Pcp, PySpy, Vtune)
BUILT_IN: Mapping[str, Collector] = {kind.name: kind() for kind in _KINDS}


@functools.cache
def installed() -> dict[str, Collector]:
    from importlib.metadata import entry_points

    found = dict(BUILT_IN)
    for point in entry_points(group="fleetprof.collectors"):
        try:
            collector = point.load()()
        except Exception as error:
            raise UsageError(
                f"the collector {point.name} ({point.value}) cannot be loaded: {error}. "
                "Mend or uninstall its package."
            ) from None
        collector.name, collector.package = point.name, point.dist and point.dist.name
        found.setdefault(point.name, collector)
    return found


def named(name: str) -> Collector | None:
    return BUILT_IN.get(name) or installed().get(name)


def blame(collector: Collector, error: Exception) -> str:
    """Log the traceback of an error in a collector's own code, and say whose bug it is."""
    if not collector.package:
        return f"in the collector {collector.name}, {debug.our_bug(error)}"
    debug.log.error("in the collector %s", collector.name, exc_info=error)
    return (
        f"the collector {collector.name} has a bug: {debug.scrubbed(repr(error))}. Mend or "
        f"report it in its package, {collector.package}; the traceback is in {debug.saved_log()}."
    )


class _Options(Mapping[str, type[CollectorOptions]]):
    """Lazy, since looking for entry points is slow and most files name no collector."""

    def __getitem__(self, name: str) -> type[CollectorOptions]:
        return installed()[name].options

    def __iter__(self) -> Iterator[str]:
        return iter(installed())

    def __len__(self) -> int:
        return len(installed())


def options() -> Mapping[str, type[CollectorOptions]]:
    return _Options()
