"""Of the descriptors in a poll, select or epoll, choosing the one that is awaited."""

import random
import re
import struct

from fleetprof.agent import files
from fleetprof.agent.context import channels
from fleetprof.agent.context.calls import Call
from fleetprof.agent.context.channels import READ, WRITE
from fleetprof.agent.context.descriptors import MOST_DESCRIPTORS
from fleetprof.agent.context.pacing import Cache
from fleetprof.agent.context.wait import IDLE, Wait, waiting

_WATCHED = re.compile(rb"tfd: *(\d+) events: *([\da-f]+)")
_SLEEP = waiting("sleep")


class Polls:
    def __init__(self, known: channels.Channels) -> None:
        self._channels = known
        self._choices = Cache(0.0, share=0.002, free=0.0003)  # a few are looked at afresh

    def wait(self, call: Call) -> Wait:
        """Where several are awaited, each is as likely, so that they share the time fairly."""
        is_epoll = (call.name or "").startswith("epoll")  # which threads share
        key = (call.pid, call.integer(0)) if is_epoll else (call.tid, call.name, call.argument(1))
        choices: list[Wait] = self._choices.get(key, self._awaited, call)
        return choices[0] if len(choices) == 1 else random.choice(choices)

    def _awaited(self, call: Call) -> list[Wait]:
        watched = _watched(call)
        if watched is None:
            return [IDLE]
        if not watched:
            return [_SLEEP if _has_timeout(call) else IDLE]
        is_sole = len(watched) == 1
        ranked = [self._channels.wait(call.pid, *one, is_sole) for one in watched.items()]
        ranks = {rank for rank, _ in ranked}
        if channels.SERVES in ranks:
            ranks.discard(channels.CLIENT)
        top = max(ranks)
        waits = [wait for rank, wait in ranked if rank == top]
        if top == channels.WAKER:  # an event loop that has only its timers
            has_timer = _has_timeout(call) or any(one.cause == "sleep" for one in waits)
            return [_SLEEP._replace(is_idle=True) if has_timer else IDLE]
        if is_sole or top >= channels.CLIENT:
            return waits
        # A server's clients come and go, and its idle time is not theirs.
        same = waits[0] if top == channels.QUIET and len(set(waits)) == 1 else None
        cause = "peer" if any(one.cause == "peer" for one in waits) else waits[0].cause
        return [(same or waiting(cause))._replace(is_idle=True)]


def _has_timeout(call: Call) -> bool:
    name = call.name or ""
    if name in ("poll", "epoll_wait", "epoll_pwait"):
        return call.integer(2 if name == "poll" else 3) >= 0
    return bool(call.argument({"ppoll": 2, "epoll_pwait2": 3}.get(name, 4)))


def _watched(call: Call) -> dict[int, int] | None:
    """The events of each descriptor. None if they cannot be read."""
    name = call.name or ""
    if name.startswith("epoll"):
        text = files.peek(f"/proc/{call.pid}/fdinfo/{call.integer(0)}")
        pairs = [(int(fd), int(events, 16)) for fd, events in _WATCHED.findall(text)]
        found = pairs if text else None
    else:
        found = _selected(call) if "select" in name else _polled(call)
    if found is None:
        return None
    watched: dict[int, int] = {}
    for fd, events in found[:MOST_DESCRIPTORS]:
        if fd >= 0:
            watched[fd] = watched.get(fd, 0) | events & (READ | WRITE)
    return watched


def _polled(call: Call) -> list[tuple[int, int]] | None:
    size = 8 * min(call.argument(1) & 0xFFFFFFFF, MOST_DESCRIPTORS)
    data = call.memory(call.argument(0), size) if size else b""
    return list(struct.iter_unpack("=ih2x", data)) if len(data) == size else None


def _selected(call: Call) -> list[tuple[int, int]] | None:
    count, found = max(0, min(call.integer(0), 1 << 16)), []
    size = count + 7 >> 3
    for place, events in ((1, READ), (2, WRITE)):
        if size and call.argument(place):
            data = call.memory(call.argument(place), size)
            if len(data) < size:
                return None
            bits = bin(int.from_bytes(data, "little"))[:1:-1][:count]
            found += [(fd, events) for fd, bit in enumerate(bits) if bit == "1"]
    return found
