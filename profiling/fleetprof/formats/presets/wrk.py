"""The report of wrk, and of wrk2. Neither has JSON or progress lines."""

import re

from fleetprof.formats.presets.figures import NUMBER, Figures, last
from fleetprof.model.readings import Note
from fleetprof.model.run import AppMetric

RATE = AppMetric("rate", "higher", "req/s", over_hosts="sum")
TRANSFER = AppMetric("transfer", None, "B/s", over_hosts="sum")
# wrk leaves replies later than --timeout out of its latencies. Past 1%, the true p99 is among them.
TIMEOUTS = AppMetric("timeouts", None, "%", over_hosts="max", max=1)
_MILLISECONDS = {"us": 1e-3, "ms": 1, "s": 1e3, "m": 6e4, "h": 3.6e6}
_LATENCIES = {"latency": "Latency", "p50": r"50(?:\.0+)?%", "p99": r"99(?:\.0+)?%"}
_SOCKETS = re.compile(r"Socket errors: connect (\d+), read (\d+), write (\d+), timeout (\d+)")


def read(text: str) -> Figures:
    figures = Figures()
    # The error lines come before the rate, so a report that has its rate has them too.
    *parts, rest = re.split(rf"(?m)^Requests/sec: +({NUMBER})", text)
    requests = int(last(r"^ *(\d+) requests in ", parts[-2]) or -1) if parts else -1
    if requests < 0:
        return figures
    # wrk2's --u_latency adds a second table, of latencies that are not corrected.
    report = parts[-2].partition("Uncorrected Latency")[0]
    figures.add(RATE, parts[-1])
    latencies = {name: _latency(label, report) for name, label in _LATENCIES.items()}
    figures.add_latencies("", **latencies)
    if transfer := re.search(rf"Transfer/sec: +({NUMBER})([KMGTP]?)B", rest):
        figures.add(TRANSFER, float(transfer[1]) * 1024 ** " KMGTP".index(transfer[2] or " "))
    statuses = sum(map(int, re.findall(r"Non-2xx or 3xx responses: (\d+)", text)))
    errors = [(statuses, f"{statuses:,} replies were not 2xx or 3xx")]
    for line in _SOCKETS.finditer(text):
        errors.append((sum(map(int, line.groups()[:3])), line[0]))
    if not requests and not any(count for count, _ in errors):
        errors = [(1, "no request was answered")]  # wrk has no count of those that hang
    figures.add_errors(errors)
    _add_timeouts(figures, _SOCKETS.search(parts[-2]), requests)
    figures.note_repeats("wrk", len(parts) // 2)
    return figures


def _latency(label: str, report: str) -> float | None:
    found = re.search(rf"(?m)^ *{label} +({NUMBER})(us|ms|s|m|h)\b", report)
    # It prints 0 where it has timed no reply.
    return float(found[1]) * _MILLISECONDS[found[2]] or None if found else None


def _add_timeouts(figures: Figures, sockets: re.Match[str] | None, requests: int) -> None:
    late = int(sockets[4]) if sockets else 0
    figures.add(TIMEOUTS, 100 * late / max(requests, late, 1))
    if late:
        problem = "some replies timed out, and wrk leaves those out of its latencies"
        figures.notes.append(Note(problem, "raise its --timeout."))
