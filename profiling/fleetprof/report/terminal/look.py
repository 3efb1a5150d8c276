"""What whole hosts are doing: a line for those with one picture, and details below it."""

import shlex

from fleetprof.function_names import shorten_in
from fleetprof.report.terminal.figures import Summary, collectors_of
from fleetprof.report.terminal.screen import Screen
from fleetprof.text import by_outcome, count

_MOST_PICTURES, _MOST_IN_DETAIL, _MOST_PROGRAMS = 12, 5, 3


def show_pictures(screen: Screen, summary: Summary) -> None:
    if not (pictures := summary["pictures"]):
        return
    screen.heading("Busiest processes" + ", the odd hosts first" * (len(pictures) > 1))
    seen = {host for one in pictures for host in one["hosts"]}
    unseen = {k: one["status"] for k, one in summary["hosts"].items() if k not in seen}
    for line in by_outcome((k, "not recorded" if s == "ok" else s) for k, s in unseen.items()):
        screen.say(line, "red", 2)
    # The last is the usual one, beside which the others are odd.
    first, hidden, last = pictures[:-1][:_MOST_PICTURES], pictures[_MOST_PICTURES:-1], pictures[-1]
    for place, picture in enumerate(first):
        _show(screen, picture, place < _MOST_IN_DETAIL)
    if hidden:
        hosts = count(sum(len(one["hosts"]) for one in hidden), "more host")
        screen.say(f"... {hosts} in summary.json", "dim", 2)
    _show(screen, last, True)
    names = [program["process"] for one in pictures for program in one["programs"]]
    if names and not summary["apps"]:
        hint = f"For a closer look at one program, add --attach {shlex.quote(names[0])}"
        if _lacks_profiles(summary["hosts"]):
            hint = "Functions, and what other users' processes wait for, need root: add --sudo"
        screen.say(hint, "dim", 2)


def _lacks_profiles(hosts: Summary) -> bool:
    """Though they were tried."""
    collectors = [one for *_, one in collectors_of(hosts)]
    is_skipped = any(one["status"] == "skipped" for one in collectors)
    return is_skipped and all(one["samples"] is None for one in collectors)


def _show(screen: Screen, picture: Summary, in_detail: bool) -> None:
    screen.say(shorten_in(picture["text"]), "yellow" * bool(picture["troubles"]), 2)
    for place, program in enumerate(picture["programs"][:_MOST_PROGRAMS] if in_detail else ()):
        if place:
            screen.say(f"and {shorten_in(program['text'])}", indent=4)
        for line in program["details"]:
            screen.say(shorten_in(line), "dim", 6)
