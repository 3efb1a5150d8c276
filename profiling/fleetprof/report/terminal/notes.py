"""The collectors' hints and warnings, in as few lines as still say whom each is about."""

from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

from fleetprof.analysis.wording import listed
from fleetprof.model.readings import Note, Tone
from fleetprof.model.selection import grouped
from fleetprof.report.terminal.figures import Summary, collectors_of
from fleetprof.text import fold_hosts

_MOST_APPS = 8


class _Said(NamedTuple):
    host: str
    app: str | None
    collector: str
    status: str
    note: Note


def note_lines(hosts: Summary, tone: Tone) -> list[str]:
    """Those of one topic and one remedy are one line."""
    apps = {app for about in hosts.values() for app in about["apps"]}
    lines = []
    for alike in grouped(_said(hosts, tone), lambda s: (s.note.topic, s.note.remedy)).values():
        is_of_all = apps <= {one.app for one in alike}
        by_label: defaultdict[str, list[_Said]] = defaultdict(list)
        for host, own in grouped(alike, lambda one: one.host).items():
            is_general = is_of_all and hosts[host]["apps"].keys() <= {one.app for one in own}
            by_label[_label(own, names_apps=len(apps) > 1 and not is_general)] += own
        for label, some in by_label.items():
            where = fold_hosts(dict.fromkeys(one.host for one in some))
            lines.append(f"{where}: {label}: {some[0].note}{_whose_figures(some)}")
    return lines


def _said(hosts: Summary, tone: Tone) -> Iterator[_Said]:
    for host, app, name, collector in collectors_of(hosts):
        status = collector["status"]
        for note in map(Note.of, collector["notes"] if hosts[host]["status"] != "lost" else ()):
            is_the_cause = status == "failed" and note == collector["notes"][0]
            if tone == ("warning" if is_the_cause else note.tone):
                yield _Said(host, app, name, status, note)


def _label(said: list[_Said], names_apps: bool) -> str:
    parts = []
    for (collector, status), own in grouped(said, lambda s: (s.collector, s.status)).items():
        owners = list(dict.fromkeys(one.app or "the whole host" for one in own))
        is_named = names_apps and any(one.app for one in own)
        whose = f" of {listed(owners, _MOST_APPS)}" if is_named else ""
        parts.append(collector + whose + ("" if status == "ok" else f" {status}"))
    return ", ".join(parts)


def _whose_figures(said: list[_Said]) -> str:
    """A line has the figures of its first note. This names what tells that from the others."""
    first = said[0]
    notes: dict[tuple[str, str | None], Note] = {}
    for one in said:
        notes.setdefault((one.host, one.app), one.note)
    others = [place for place, note in notes.items() if note != first.note]
    if not others:
        return ""
    app = first.app or "the whole host"
    if all(host != first.host for host, _ in others):
        return f" (Figures of {first.host}.)"
    if all(other != first.app for _, other in others):
        return f" (Figures of {app}.)"
    return f" (Figures of {app} on {first.host}.)"
