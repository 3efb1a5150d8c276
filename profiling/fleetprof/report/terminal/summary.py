"""The short summary that ends a run. A failure leads it."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from pathlib import Path

from fleetprof.function_names import shorten_in
from fleetprof.model.readings import Note
from fleetprof.report.terminal import figures
from fleetprof.report.terminal.failures import show_failures
from fleetprof.report.terminal.figures import Summary, collectors_of, marked
from fleetprof.report.terminal.look import show_pictures
from fleetprof.report.terminal.notes import note_lines
from fleetprof.report.terminal.screen import Screen, plain, status_text
from fleetprof.text import by_outcome, count

_Line = tuple[str, str]  # with its style
_SEVERITY_STYLES = {"critical": "bold red", "warning": "yellow", "info": ""}
_TOLD_ELSEWHERE = ("data", "app-failed", "app-timeout")  # kinds of findings
_MOST_LINES = 12
_ACCOUNTS = "Wall time of all threads, but for those that are idle"


def show_summary(summary: Summary, program: str = "fleetprof", comparisons: bool = True) -> None:
    """`program` is what the user types to start us."""
    screen = Screen()
    hosts, skew = summary["hosts"], summary["start_skew_ms"]
    about = count(len(hosts), "host")
    about += f", start skew {skew:.1f} ms" if skew is not None and len(hosts) > 1 else ""
    title = plain("") + plain(f"Run {summary['id']}: ", "bold")
    screen.line(title + status_text(summary["status"]) + f" ({about})")
    show_failures(screen, summary, program)
    figures.show_apps(screen, summary)
    figures.show_metrics(screen, summary)
    figures.show_variants(screen, summary)
    figures.show_windows(screen, summary)
    offered = summary["offered_load"]["lines"] if summary["offered_load"] else ()
    _section(screen, "Offered load", [(line["text"], "") for line in offered])
    show_pictures(screen, summary)
    # Hosts that run different programs have no functions or waits in common.
    is_a_look = bool(summary["pictures"]) and not summary["apps"]
    if not is_a_look:
        _section(screen, _ACCOUNTS, [(one["text"], "") for one in summary["accounts"]])
    _show_findings(screen, summary, is_a_look)
    compared = [*summary["comparisons"] * comparisons, *filter(None, [summary["overhead"]])]
    _section(screen, "Comparisons", _comparison_lines(compared))
    if not is_a_look:
        figures.show_hottest(screen, summary)
    for hint in note_lines(hosts, "hint"):
        screen.say(hint.replace("`fleetprof ", f"`{program} "), "dim", 2)
    figures.show_counters(screen, summary, is_a_look)
    _section(screen, "Power", _power_lines(summary["power_cap"]))
    _section(screen, "Warnings", [(text, "yellow") for text in _warnings(summary)])
    if skipped := _skipped(hosts):
        screen.line()
        screen.say("\n".join(skipped), "dim")
    if summary["status"] != "running":
        folder = str(summary["folder"]).removeprefix(f"{Path.cwd()}/")
        screen.line(f"\nReport: {folder}/report.html\nFiles:  {folder}/hosts/")


def _section(screen: Screen, title: str, lines: Iterable[_Line]) -> None:
    if shown := list(lines):
        screen.heading(title)
        if len(shown) > _MOST_LINES + 1:
            shown[_MOST_LINES:] = [(f"... {len(shown) - _MOST_LINES} more in summary.json", "dim")]
        for text, style in shown:
            screen.say(text, style, 2)


def _show_findings(screen: Screen, summary: Summary, is_a_look: bool) -> None:
    """In a look at whole hosts, their pictures have said what keeps each busy."""
    told = (*_TOLD_ELSEWHERE, "bottleneck") if is_a_look else _TOLD_ELSEWHERE
    lines = list(_finding_lines([one for one in summary["findings"] if one["kind"] not in told]))
    _section(screen, "Findings", lines)
    has_change = any(one["verdict"] in ("slower", "faster") for one in summary["comparisons"])
    if summary["status"] == "ok" and not (lines or has_change or summary["pictures"]):
        screen.heading("Nothing stands out in what was recorded.", "green")


def _comparison_lines(comparisons: list[Summary]) -> Iterator[_Line]:
    for one in (one for one in comparisons if one["is_judged"]):
        yield one["text"], ""
        if one["why"]:
            yield f"  {shorten_in(one['why']['text'])}.", ""


def _finding_lines(findings: list[Summary]) -> Iterator[_Line]:
    for finding in findings:
        yield shorten_in(finding["text"]), _SEVERITY_STYLES[finding["severity"]]
        if finding["severity"] == "critical":
            yield f"  {shorten_in(finding['next_step'])}", "dim"


def _power_lines(cap: Summary | None) -> Iterator[_Line]:
    if cap:
        names = {
            "energy": ("energy", "J"),
            "power.peak": ("peak", "W"),
            "power.p95": ("95th percentile", "W"),
        }
        parts = [
            f"{label} {marked([(cap.get(key), cap['inexact'].get(key, 'exact'))], unit)}"
            for key, (label, unit) in names.items()
        ]
        actions = count(sum(action["ok"] for action in cap["actions"]), "action")
        yield ", ".join([*parts, actions]), ""


def _warnings(summary: Summary) -> list[str]:
    hosts = summary["hosts"]
    lines = by_outcome(
        (host, f"{one['status']}: {one['error']}") for host, one in hosts.items() if one["error"]
    )
    if any(about["status"] == "lost" for about in hosts.values()):
        lines.append("Once it answers again, `collect` completes the run.")
    return lines + note_lines(hosts, "warning") + list(summary["warnings"])


def _skipped(hosts: Summary) -> list[str]:
    """What the hosts lack is no warning, but a profile must not go missing without a word."""
    names: defaultdict[str, dict[str, None]] = defaultdict(dict)
    for host, _, name, collector in collectors_of(hosts):
        tones = {Note.of(note).tone for note in collector["notes"]}
        if collector["status"] == "skipped" and tones == {"quiet"}:
            names[host][name] = None
    return by_outcome(
        (host, f"skipped {', '.join(own)}; `check` says why.") for host, own in names.items()
    )
