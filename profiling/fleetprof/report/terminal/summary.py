"""The short summary that ends a run. Text from hosts is never read as markup."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from rich.console import Console
from rich.padding import Padding
from rich.table import Table
from rich.text import Text

from fleetprof.analysis import wording
from fleetprof.model.readings import Note, Quality, worst
from fleetprof.report.terminal.screen import plain, status_text
from fleetprof.text import by_outcome, count, fold_hosts

Summary = dict[str, Any]
_SEVERITY_STYLES = {"critical": "bold red", "warning": "yellow", "info": ""}
_COUNTERS = ("task-clock", "ipc", "cache.miss_rate", "context-switches", "page-faults", "energy")
_MOST_LINES = 12


def table(header: Iterable[str], rows: Iterable[Iterable[object]]) -> Table:
    grid = Table(box=None, pad_edge=False, header_style="dim")
    for name in header:
        grid.add_column(plain(name), overflow="fold")
    for row in rows:
        grid.add_row(*(cell if isinstance(cell, Text) else plain(cell) for cell in row))
    return grid


class _Console(Console):
    def on_broken_pipe(self) -> None:
        self.quiet = True  # Rich would exit 1, which here means that nothing was started


def make_console() -> Console:
    console = _Console(highlight=False)
    # In a pipe or a log, a wrapped line is harder to search than a long one.
    return console if console.is_terminal else _Console(highlight=False, width=400)


def show_summary(summary: Summary) -> None:
    console = make_console()
    hosts, skew = summary["hosts"], summary["start_skew_ms"]
    about = count(len(hosts), "host")
    about += f", start skew {skew:.1f} ms" if skew is not None and len(hosts) > 1 else ""
    title = plain(f"Run {summary['id']}: ", "bold")
    console.print(Text.assemble(title, status_text(summary["status"]), f" ({about})"))
    if rows := list(_app_rows(hosts)):
        apps = table(("app", "hosts", "status", "time", ""), rows)
        console.print(Padding(apps, (1, 0, 0, 2), expand=False))
    findings = [one for one in summary["findings"] if one["kind"] != "data"]  # see Warnings
    _section(console, "Findings", _finding_lines(findings))
    compared = [*summary["comparisons"], *filter(None, [summary["overhead"]])]
    _section(console, "Comparisons", [plain(one["text"]) for one in compared])
    _section(console, "Hottest functions", map(_hot_line, summary["hottest"]))
    _section(console, "Counters", _counter_lines(hosts))
    _section(console, "Power", _power_lines(summary["power_cap"]))
    _section(console, "Warnings", [plain(text, "yellow") for text in _warnings(summary)])
    if summary["status"] != "running":
        folder = str(summary["folder"]).removeprefix(f"{Path.cwd()}/")
        console.print(
            plain(f"\nReport: {folder}/report.html\nFiles:  {folder}/hosts/"), soft_wrap=True
        )


def _section(console: Console, title: str, lines: Iterable[Text]) -> None:
    if shown := list(lines):
        console.print(Text(f"\n{title}", "bold"))
        if len(shown) > _MOST_LINES + 1:
            shown[_MOST_LINES:] = [
                plain(f"... {len(shown) - _MOST_LINES} more in summary.json", "dim")
            ]
        for line in shown:
            console.print(Padding(line, (0, 0, 0, 2), expand=False))


def _app_rows(hosts: Summary) -> Iterator[tuple[object, ...]]:
    groups: defaultdict[tuple[str, str, str], dict[str, Summary]] = defaultdict(dict)
    for host, about in hosts.items():
        for name, app in about["apps"].items():
            groups[name, app["status"], app["reason"] or ""][host] = app
    for (name, status, reason), apps in sorted(groups.items(), key=lambda group: group[0][0]):
        tasks = sum((Counter(app.get("tasks")) for app in apps.values()), Counter[str]())
        details = [reason, *(f"{number:,} tasks {kind}" for kind, number in tasks.items())]
        for metric in next(iter(apps.values()))["metrics"]:
            figures = [
                (app["metrics"][metric], app["inexact"].get(metric, "exact"))
                for app in apps.values()
                if app["metrics"][metric] is not None or "ranks" not in app  # one rank may print
            ]
            details.append(f"{metric} {_marked(figures, '')}")
        seconds = _span([app["seconds"] for app in apps.values()], "s")
        yield name, fold_hosts(apps), status_text(status), seconds, ", ".join(filter(None, details))


def _span(values: list[float | None], unit: str) -> str:
    known = [value for value in values if value is not None]
    if not known:
        return "-"
    low, high = (wording.amount(value, unit) for value in (min(known), max(known)))
    return low if low == high else f"{low} to {high}"


def _marked(figures: list[tuple[float | None, Quality]], unit: str) -> str:
    """The range over hosts. It is partial too if one of them has no figure."""
    values, qualities = [value for value, _ in figures], [quality for _, quality in figures]
    quality = "partial" if None in values and set(values) != {None} else worst(qualities)
    return _span(values, unit) + ("" if quality == "exact" else f" ({quality})")


def _finding_lines(findings: list[Summary]) -> Iterator[Text]:
    for finding in findings:
        yield plain(finding["text"], _SEVERITY_STYLES[finding["severity"]])
        if finding["severity"] == "critical":
            yield plain(f"  {finding['next_step']}", "dim")


def _hot_line(hot: Summary) -> Text:
    about = ", ".join(filter(None, [hot["app"], hot["quality"] != "exact" and hot["quality"]]))
    where = f"  ({about})" if about else ""
    return Text.assemble(
        f"{hot['share']:>6.1%} {wording.seconds(hot['seconds']):>9}  ",
        plain(hot["function"][:100]),
        plain(where, "dim"),
    )


def _collectors(hosts: Summary) -> Iterator[tuple[str, str | None, str, Summary]]:
    for host, about in hosts.items():
        for app, owner in [(None, about), *about["apps"].items()]:
            for name, collector in owner["collectors"].items():
                yield host, app, name, collector


def _counter_lines(hosts: Summary) -> Iterator[Text]:
    values: defaultdict[str, dict[str, list[tuple[float | None, Quality]]]] = defaultdict(dict)
    for about in hosts.values():
        for name, pool in about["apps"].items():
            if pool.get("cpu_seconds") is not None:
                values[name].setdefault("CPU", []).append((pool["cpu_seconds"], "exact"))
    pools = set(values)
    for _, app, _, collector in _collectors(hosts):
        for metric, value in collector["totals"].items():
            if value is not None and metric.partition(":")[0] in _COUNTERS:
                quality = collector["inexact"].get(metric, "exact")
                if metric.startswith("task-clock"):
                    metric, value = "CPU", value / 1e3
                if metric != "CPU" or app not in pools:
                    values[app or "hosts"].setdefault(metric, []).append((value, quality))
    units = {"CPU": "s", "energy": "J", "cache.miss_rate": "%"}
    for app, metrics in values.items():
        figures = (f"{name} {_marked(own, units.get(name, ''))}" for name, own in metrics.items())
        yield plain(f"{app}: {', '.join(figures)}")


def _power_lines(cap: Summary | None) -> Iterator[Text]:
    if cap:
        names = {
            "energy": ("energy", "J"),
            "power.peak": ("peak", "W"),
            "power.p95": ("95th percentile", "W"),
        }
        figures = [
            f"{label} {_marked([(cap.get(key), cap['inexact'].get(key, 'exact'))], unit)}"
            for key, (label, unit) in names.items()
        ]
        actions = count(sum(action["ok"] for action in cap["actions"]), "action")
        yield plain(", ".join([*figures, actions]))


def _warnings(summary: Summary) -> list[str]:
    hosts = summary["hosts"]
    lines = by_outcome(
        (host, f"{one['status']}: {one['error']}") for host, one in hosts.items() if one["error"]
    )
    if any(about["status"] == "lost" for about in hosts.values()):
        lines.append("Once it answers again, `collect` completes the run.")
    labels: defaultdict[tuple[str, str], list[str]] = defaultdict(list)
    by_topic: defaultdict[str, dict[Note, str]] = defaultdict(dict)  # each with its first host
    for host, _, name, collector in _collectors(hosts):
        label = name if collector["status"] == "ok" else f"{name} {collector['status']}"
        for note in map(Note.of, collector["notes"] if hosts[host]["status"] != "lost" else ()):
            by_topic[note.topic].setdefault(note, host)
            labels[host, note.topic].append(label)
    texts = {}
    for topic, notes in by_topic.items():
        note, host = next(iter(notes.items()))
        texts[topic] = note if len(notes) == 1 else f"{note} (Figures of {host}.)"
    lines += by_outcome(
        (host, f"{', '.join(dict.fromkeys(names))}: {texts[topic]}")
        for (host, topic), names in labels.items()
    )
    return lines + list(summary["warnings"])
