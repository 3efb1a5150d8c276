"""A sweep's points, for templates/report/js/curves.js to draw."""

from typing import Any

from fleetprof.analysis.curves import Estimate, Measure, Point, curves_of
from fleetprof.analysis.findings import for_json
from fleetprof.analysis.offered import OfferedLoad
from fleetprof.model.run import StoredRun

_OVER_HOSTS = {"worst": "worst host"}


def curves(run: StoredRun, offered: OfferedLoad | None) -> dict[str, Any] | None:
    """The variables and measures come in the order of their menus, the opening choice first."""
    if (found := curves_of(run)) is None or not found.measures:
        return None
    first = offered.variable if offered else None
    names = sorted(found.variables, key=lambda name: (name != first, -len(found.variables[name])))

    def interest(measure: Measure) -> tuple[bool, bool, bool]:
        follows = bool(offered and (measure.app, measure.name) == (offered.app, offered.metric))
        return measure.is_runtime, follows, measure.better is None

    measures = sorted(found.measures, key=interest)
    places = {point.variant: at for at, point in enumerate(found.points)}
    return {
        "variables": [
            {
                "name": name,
                "values": list(found.variables[name].items()),
                "lines": [
                    (label, [(places[one.variant], one.labels[name]) for one in points])
                    for label, points in found.lines(name).items()
                ],
            }
            for name in names
        ],
        "measures": [_measure(one, found.points) for one in measures],
        "points": [
            {
                "variant": point.variant,
                "failed": point.failed,
                "estimates": [_estimate(point.estimates.get(one)) for one in measures],
            }
            for point in found.points
        ],
    }


def _measure(measure: Measure, points: list[Point]) -> dict[str, str]:
    own = (point.estimates[measure] for point in points if measure in point.estimates)
    way = next((one.over_hosts for one in own if one.over_hosts and one.hosts > 1), None)
    return {
        "key": measure.app if measure.is_runtime else f"{measure.name}@{measure.app}",
        "title": f"{measure.app}: {measure.name}",
        "unit": measure.unit,
        "hosts": _OVER_HOSTS.get(way, f"{way} of hosts") if way else "",
    }


def _estimate(estimate: Estimate | None) -> Any:
    return estimate and for_json((estimate.value, estimate.interval, estimate.rounds))
