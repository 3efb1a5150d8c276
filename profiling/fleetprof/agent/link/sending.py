"""Sending a run's results: all that fits, and the name of all that does not."""

import os
from collections import Counter
from collections.abc import Iterator

from fleetprof.agent import files, journal
from fleetprof.agent.errors import Refusal
from fleetprof.agent.link.relay import Relay
from fleetprof.agent.scratch import Scratch
from fleetprof.agent.supervise import fetch
from fleetprof.agent.supervise.listing import Listing
from fleetprof.protocol import transfer
from fleetprof.protocol.claims import Claim, Item
from fleetprof.protocol.replies import Obstacle
from fleetprof.protocol.requests import Fetch, Fetched

_OURS, _ASKED, _UNASKED = _SORTS = range(3)
_ASIDE = "fetched"  # the folder for an app's files whose names are taken


class _Share:
    """Admits the smallest of some costs, as long as their sum is within `room`."""

    def __init__(self, costs: dict[int, int], room: int) -> None:
        self.total = self._largest = self._of_largest = 0
        for cost, count in sorted(costs.items()):
            self._largest, self._of_largest = cost, min(count, (room - self.total) // cost)
            self.total += cost * self._of_largest
            if self._of_largest < count:
                break

    def admits(self, cost: int) -> bool:
        if cost == self._largest:
            self._of_largest -= 1
            return self._of_largest >= 0
        return cost < self._largest


def _cost(item: Item) -> int:
    """A folder costs less than any file, so that no file goes without its folder's mode."""
    return max(item["size"], transfer.LEAST_COST + (item["kind"] != "folder"))


class Sending:
    def __init__(self, run: Scratch, relay: Relay, request: Fetch) -> None:
        self._run, self._relay, self._request = run, relay, request
        self._unmatched: dict[str, list[str]] = {}  # by unit
        self._needs_root = False
        marks = (line for line in journal.lines(run.path) if b'"e":"mark"' in line)
        events = map(journal.decode, marks)
        # The controller makes a folder for each, beside an app's files.
        self._windows = {one["window"].partition("/")[0] for one in events if one["e"] == "mark"}

    def send_all(self) -> Fetched:
        was_whole = self._run.has_started()
        # Two passes, since a list of all the files might not fit in memory.
        costs: list[Counter[int]] = [Counter() for _ in _SORTS]
        for sort, _, item in self._all():
            if item["kind"] in ("file", "folder", "link"):
                costs[sort][_cost(item)] += 1
        allowance, shares = self._request["allowance"], []
        room = allowance["total"]
        for sort, most in enumerate((room, allowance["asked"], allowance["unasked"])):
            shares.append(_Share(costs[sort], min(room, most)))
            room -= shares[-1].total
        self._relay.send({"e": "total", "size": allowance["total"] - room})
        for sort, name, item in self._all():
            why = self._send(name, item, shares[sort])
            if why:
                self._needs_root |= why == "unreadable" and _is_anothers(item["source"])
                self._relay.send(
                    {
                        "e": "left",
                        "file": name,
                        "why": why,
                        "size": item["size"],
                        "target": item["source"] if why == "outside" else "",
                        "is_asked": sort != _UNASKED,
                    }
                )
        if was_whole and not self._run.has_started():
            raise Refusal("another command removed the run's folder while it was being fetched.")
        return {"unmatched": self._unmatched_by_app(), "needs_root": self._needs_root}

    def _all(self) -> Iterator[tuple[int, str, Item]]:
        """With its sort, and its name below the host's folder."""
        for item in filter(None, Listing(self._run.data, {})):
            if item["kind"] != "special":  # the pipes that control a tool
                yield _OURS, item["name"], item
        for claim in fetch.claims(self._run):
            sort, taken = _ASKED if claim["patterns"] else _UNASKED, self._taken(claim)
            for item in filter(None, fetch.items(self._run, claim)):
                aside = [_ASIDE] if item["name"].partition("/")[0] in taken else []
                yield sort, os.path.normpath("/".join([claim["id"], *aside, item["name"]])), item
            if claim["unmatched"]:
                self._unmatched[claim["id"]] = claim["unmatched"]

    def _taken(self, claim: Claim) -> set[str]:
        taken = set(files.names_in(f"{self._run.data}/{claim['id']}"))
        theirs = {item["name"].partition("/")[0] for item in claim["items"] or claim["kept"]}
        if claim["items"] is None:
            theirs.update(files.names_in(f"{self._run.work}/{claim['cwd']}"))
        if any(name.startswith("resctrl.") for name in taken):  # the report adds its tables
            taken.update(name for name in theirs if name.startswith("resctrl-"))
        taken = (taken & theirs) | (self._windows & theirs)
        return taken | {_ASIDE} if taken else taken

    def _send(self, name: str, item: Item, share: _Share) -> Obstacle | None:
        kind, send = item["kind"], self._relay.send
        if kind != "file" and kind != "folder" and kind != "link":
            return kind
        fits, have = share.admits(_cost(item)), self._request["have"]
        try:
            if kind == "file" and name in have and transfer.checksum(item["source"]) == have[name]:
                send({"e": "kept", "file": name})
            elif kind == "link" and not transfer.stays_inside(name, item["source"]):
                return "outside"
            elif not fits:
                return "too-large"
            elif kind == "folder":
                send({"e": "folder", "folder": name, "mode": item["mode"]})
            elif kind == "link":
                send({"e": "link", "link": name, "target": item["source"]})
            else:
                for piece in transfer.file_pieces(item["source"], name, item["size"], item["mode"]):
                    send(*piece)
        except PermissionError:
            return "unreadable"
        return None

    def _unmatched_by_app(self) -> dict[str, list[str]]:
        """Of units that went well. One that failed has a better explanation."""
        found: dict[str, dict[str, None]] = {}
        for event in map(journal.decode, journal.lines(self._run.path) if self._unmatched else ()):
            if event["e"] == "done" and event["status"] == "ok":
                for pattern in self._unmatched.get(event["unit"], ()):
                    found.setdefault(event["unit"].partition("/")[0], {})[pattern] = None
        return {app: list(patterns) for app, patterns in found.items()}


def _is_anothers(path: str) -> bool:
    """Behind a link, it may be anybody's secret, and not something that the app wrote."""
    try:
        return 0 != os.geteuid() != os.lstat(path).st_uid
    except OSError:
        return False
