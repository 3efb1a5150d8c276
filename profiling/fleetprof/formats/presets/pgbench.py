"""The report and progress lines of pgbench, as PostgreSQL 9.4 and later word them."""

import re

from fleetprof.formats.presets.figures import NUMBER, Figures, last
from fleetprof.model.run import AppMetric

TPS = AppMetric("tps", "higher", "tx/s", over_hosts="sum")
_LATENCY = AppMetric("latency", unit="ms")
_PROGRESS = re.compile(rf"progress: ({NUMBER}) s, ({NUMBER}) tps(?:, lat ({NUMBER}) ms)?")
# Before 12, pgbench exits 0 after these.
_ABORTED = re.compile(r"(?m)\b[Cc]lient \d+ (?:script \d+ )?aborted.*")
_FATAL = re.compile(r"(?m)^pgbench: (?:error|fatal): .*")
_EPOCH = 1e9  # a later time is one of --progress-timestamp


def read(text: str) -> Figures:
    figures = Figures()
    _add_progress(figures, text)
    # Each script's own figures are indented, and so are passed over.
    failed = sum(map(int, re.findall(r"(?m)^number of failed transactions: (\d+)", text)))
    errors = [(1, line) for line in _ABORTED.findall(text) or _FATAL.findall(text)]
    reports = text.split("transaction type: ")[1:]
    # Before 14 there are two rates. The last leaves out connecting, as today's only one does.
    tps = last(rf"^tps = ({NUMBER}) \(.*\)", reports[-1]) if reports else None
    if tps is not None:
        figures.add(TPS, tps)
        latency = float(last(rf"^latency average(?: =|:) ({NUMBER}) ms", reports[-1]) or 0)
        figures.add_latencies("", latency=latency or None)
        figures.note_repeats("pgbench", len(reports))
        done = re.search(r"actually processed: (\d+)/(\d+)", reports[-1])
        if done and not (errors or failed or "transactions skipped" in reports[-1]):
            errors = [(int(done[1] != done[2]), f"only {done[1]} of {done[2]} transactions ran")]
    if tps is not None or errors or failed:
        figures.add_errors([(failed, f"{failed:,} transactions failed"), *errors])
    return figures


def _add_progress(figures: Figures, text: str) -> None:
    rows = [(float(time), float(tps), latency) for time, tps, latency in _PROGRESS.findall(text)]
    origin = 0.0
    if rows and rows[0][0] > _EPOCH:
        if len(rows) < 2:
            return
        origin = 2 * rows[0][0] - rows[1][0]  # one interval before the first
    figures.add_series(TPS, ((time - origin, tps) for time, tps, _ in rows))
    # In an interval with no transaction, it prints a latency of 0.
    points = ((time - origin, float(ms) if ms and tps else None) for time, tps, ms in rows)
    figures.add_series(_LATENCY, points)
