"""A run's figures as tables: apps, their metrics, a sweep's variants, functions and counters."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from typing import Any

from fleetprof.analysis.wording import amount
from fleetprof.model.readings import Quality, worst
from fleetprof.model.selection import grouped
from fleetprof.report.terminal.screen import Screen, status_text
from fleetprof.report.terminal.tables import Column
from fleetprof.text import fold_hosts

Summary = dict[str, Any]
Figure = tuple[float | None, Quality]
# The heading and unit of each total that is shown.
_COUNTERS = {
    "task-clock": ("CPU time", "s"),
    "ipc": ("IPC", ""),
    "cache.miss_rate": ("cache misses", "%"),
    "context-switches": ("context switches", ""),
    "page-faults": ("page faults", ""),
    "energy": ("energy", "J"),
}
_MOST_HOT_ROWS = 12
MOST_WINDOW_ROWS = 25


def show_apps(screen: Screen, summary: Summary) -> None:
    groups: defaultdict[tuple[str, str, str], dict[str, Summary]] = defaultdict(dict)
    for host, about in summary["hosts"].items():
        for name, app in about["apps"].items():
            # A failure's own words are shown with its output.
            reason = app["reason"] or ""
            if app["status"] in ("failed", "timeout"):
                reason = reason.partition(": ")[0]
            groups[name, app["status"], reason][host] = app
    rows = []
    for (name, status, reason), apps in sorted(groups.items(), key=lambda group: group[0][0]):
        tasks = sum((Counter(app.get("tasks")) for app in apps.values()), Counter[str]())
        time = "" if summary["variants"] else span([app["seconds"] for app in apps.values()], "s")
        done = ", ".join(f"{number:,} {kind}" for kind, number in tasks.items())
        rows.append([name, fold_hosts(apps), status_text(status), time, done, reason])
    columns = [
        Column("app"),
        Column("hosts", "hosts"),
        Column("status", "whole"),
        Column("time", "figure"),
        Column("tasks", "text"),
        Column("why", "text"),
    ]
    _table(screen, "", columns, rows, keys=2)


def show_metrics(screen: Screen, summary: Summary) -> None:
    rows = []
    for name, app in () if summary["variants"] else summary["apps"].items():
        parts = _parts(summary["hosts"], name)
        for metric, value in app["metrics"].items():
            unit, figures = app["units"][metric], list(_on_hosts(parts, metric))
            on_hosts, whole = marked(figures, unit), _over_hosts(value, parts, metric, unit)
            if len(figures) < 2 and _in_range(parts) == parts:
                rows.append([name, metric, on_hosts if value is None else whole, "", ""])
            else:
                how = app["over_hosts"][metric] or ""
                rows.append([name, metric, whole if how else "", how, on_hosts])
    columns = [
        Column("app"),
        Column("metric"),
        Column("value", "figure"),
        Column("over hosts", "whole"),
        Column("on each host", "figure"),
    ]
    _table(screen, "Metrics", columns, rows, keys=2)


def _parts(hosts: Summary, name: str) -> list[Summary]:
    """An app on each of its hosts."""
    return [about["apps"][name] for about in hosts.values() if name in about["apps"]]


def _in_range(parts: list[Summary]) -> list[Summary]:
    """A host that did not finish is no part of the others' range."""
    return [part for part in parts if not _is_unfinished(part)] or parts


def _is_unfinished(part: Summary) -> bool:
    """One that failed in a later round still has the exact figures of the earlier ones."""
    sources = [(part["metrics"], part["inexact"])]
    sources += [(one["totals"], one["inexact"]) for one in part["collectors"].values()]
    return part["status"] != "ok" and all(
        value is None or inexact.get(name) == "partial"
        for values, inexact in sources
        for name, value in values.items()
    )


def _on_hosts(parts: list[Summary], metric: str) -> Iterator[Figure]:
    for part in _in_range(parts):
        value = part["metrics"].get(metric)
        if value is not None or "ranks" not in part:  # one rank may print for all
            yield value, part["inexact"].get(metric, "exact")


def _over_hosts(value: float | None, parts: list[Summary], metric: str, unit: str) -> str:
    if value is None:
        return "-"
    quality = _quality(list(_on_hosts(parts, metric)))
    return marked([(value, "partial" if any(map(_is_unfinished, parts)) else quality)], unit)


def show_variants(screen: Screen, summary: Summary) -> None:
    variants = summary["variants"]
    columns = [Column("variant"), Column("rounds", "figure"), Column("failed\nrounds", "figure")]
    rows = [[one["name"], one["rounds"], len(one["failed_rounds"]) or ""] for one in variants]
    for name in summary["apps"] if variants else ():
        apps = [one["apps"][name] for one in variants]
        parts = [_parts(one["hosts"], name) for one in variants]
        # A pool is one whole, whichever hosts its tasks went to.
        several = any(len(own) > 1 and "tasks" not in own[0] for own in parts)
        # What we stopped, such as a service, ran for as long as we let it.
        if any(part["exit"] is not None and part["seconds"] for own in parts for part in own):
            how = "\nslowest host" if several else ""
            columns.append(Column(f"{name}\ntime{how}", "figure"))
            for row, app in zip(rows, apps, strict=True):
                row.append(span([app["seconds"]], "s"))
        for metric, unit in summary["apps"][name]["units"].items():
            ways = dict.fromkeys(app["over_hosts"][metric] for app in apps)
            how = f"\n{next(filter(None, ways), 'range')} of hosts" if several else ""
            columns.append(Column(f"{name}\n{metric}{how}", "figure"))
            for row, app, own in zip(rows, apps, parts, strict=True):
                if (value := app["metrics"][metric]) is not None or any(ways):
                    row.append(_over_hosts(value, own, metric, unit))
                else:
                    row.append(marked(list(_on_hosts(own, metric)), unit))
    _table(screen, "Variants, in a typical round", columns, rows)


def show_windows(screen: Screen, summary: Summary) -> None:
    windows = summary["windows_by_name"]
    rows = [
        [
            one["name"],
            one["iterations"],
            one["left_out"] or "",
            span([one["seconds"]], "s"),
            ", ".join(f"{k} {amount(n['value'], n['unit'])}" for k, n in one["recorded"].items()),
        ]
        for one in windows[:MOST_WINDOW_ROWS]
    ]
    columns = [
        Column("window"),
        *(Column(heading, "figure") for heading in ("iterations", "left out", "time")),
        Column("recorded", "text"),
    ]
    _table(screen, "Windows, in a typical iteration", columns, rows)
    if (more := len(windows) - len(rows)) > 0:
        screen.say(f"... {more:,} more in summary.json", "dim", 2)


def show_hottest(screen: Screen, summary: Summary) -> None:
    by_variant = grouped(summary["hottest"], lambda hot: hot["variant"])
    each = max(1, _MOST_HOT_ROWS // max(1, len(by_variant)))
    shown = [hot for some in by_variant.values() for hot in some[:each]]
    rows = [
        [
            hot["variant"] or "",
            f"{hot['overall_share']:.1%}",
            marked([(hot["seconds_per_round"], hot["quality"])], "s"),
            hot["app"] or "",
            hot["function"],
        ]
        for hot in shown
    ]
    time = "CPU time a round" if any(hot["rounds"] > 1 for hot in shown) else "CPU time"
    columns = [Column("variant"), Column("share", "figure"), Column(time, "figure")]
    _table(screen, "Hottest functions", [*columns, Column("app"), Column("function")], rows, keys=2)
    if any(hot["function"].startswith("[") for hot in shown):
        screen.say("[file] is code without function names, as in a stripped program.", "dim", 2)


def show_counters(screen: Screen, summary: Summary, is_a_look: bool) -> None:
    parts = [(one["name"], one["hosts"]) for one in summary["variants"]] or [("", summary["hosts"])]
    found = {(variant, app): own for variant, hosts in parts for app, own in _totals(hosts).items()}
    names = list(dict.fromkeys(name for totals in found.values() for name in totals))
    if is_a_look and set(names) <= {"context-switches", "page-faults"}:
        return  # their range over all hosts says less than the processes have
    kinds = [_COUNTERS[name.partition(":")[0]] for name in names]
    columns = [Column("variant"), Column("app")] + [
        Column(":".join([heading, *name.split(":")[1:]]), "figure")
        for name, (heading, _) in zip(names, kinds, strict=True)
    ]
    rows = [
        [*key, *(marked(own.get(n, []), unit) for n, (_, unit) in zip(names, kinds, strict=True))]
        for key, own in found.items()
    ]
    title = "Counters, on each host" if len(summary["hosts"]) > 1 else "Counters"
    _table(screen, title, columns, rows, keys=2)


def _totals(hosts: Summary) -> dict[str, dict[str, list[Figure]]]:
    """By app and metric, each host's."""
    found: defaultdict[str, dict[str, list[Figure]]] = defaultdict(dict)
    for about in hosts.values():
        for name, pool in about["apps"].items():
            if pool.get("cpu_seconds") is not None:
                found[name].setdefault("task-clock", []).append((pool["cpu_seconds"], "exact"))
    pools = set(found)
    names = {name for about in hosts.values() for name in about["apps"]}
    taken = {id(part) for name in names for part in _in_range(_parts(hosts, name))}
    for host, app, _, collector in collectors_of(hosts):
        if app and id(hosts[host]["apps"][app]) not in taken:
            continue
        for metric, value in collector["totals"].items():
            if value is not None and metric.partition(":")[0] in _COUNTERS:
                quality = collector["inexact"].get(metric, "exact")
                if metric.startswith("task-clock"):
                    metric, value = "task-clock", value / 1e3
                elif metric.startswith(("context-switches", "page-faults")):
                    value = round(value)  # a mean of rounds
                # A whole host's task-clock runs on idle cores too.
                if metric != "task-clock" or (app and app not in pools):
                    found[app or "(whole host)"].setdefault(metric, []).append((value, quality))
    return found


def collectors_of(hosts: Summary) -> Iterator[tuple[str, str | None, str, Summary]]:
    """Each with its host, its app and its name."""
    for host, about in hosts.items():
        for app, owner in [(None, about), *about["apps"].items()]:
            for name, collector in owner["collectors"].items():
                yield host, app, name, collector


def _table(
    screen: Screen, title: str, columns: list[Column], rows: list[list[Any]], keys: int = 1
) -> None:
    """Without the columns that are empty."""
    if rows:
        used = [at for at in range(len(columns)) if any(str(row[at]) for row in rows)]
        screen.heading(title) if title else screen.line()
        cells = ([row[at] for at in used] for row in rows)
        screen.table([columns[at] for at in used], cells, 2, sum(at < keys for at in used))


def span(values: Iterable[float | None], unit: str) -> str:
    if not (known := [value for value in values if value is not None]):
        return "-"
    low, high = amount(min(known), unit), amount(max(known), unit)
    shared = high[high.find(" ") :] if " " in high else ""
    return low if low == high else f"{low.removesuffix(shared) if unit else low} to {high}"


def _quality(figures: list[Figure]) -> Quality:
    return worst(quality for _, quality in figures)


def marked(figures: list[Figure], unit: str) -> str:
    """The range over hosts. It is partial too if one of them has no figure."""
    values = [value for value, _ in figures]
    quality = "partial" if None in values and set(values) != {None} else _quality(figures)
    return span(values, unit) + ("" if quality == "exact" else f" ({quality})")
