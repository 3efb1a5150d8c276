"""All links, and the one queue through which they reach the thread that owns the state."""

import contextlib
import math
import queue
import signal
import threading
import time
from collections.abc import Callable, Iterator, Mapping

from fleetprof import debug
from fleetprof.errors import FleetprofError
from fleetprof.protocol.events import Event
from fleetprof.protocol.replies import Live
from fleetprof.run.links.clock import ClockSync
from fleetprof.run.links.link import Abandoned, AgentAddress, HostLink, LinkEvent, Posted
from fleetprof.run.links.session import Refused
from fleetprof.run.progress import Progress, View
from fleetprof.store.entries import HostEntry, RunEntry
from fleetprof.transports.connector import Connector
from fleetprof.transports.stream import LinkError

_TICK_SECONDS = 0.1
_BACKLOG = 20_000
_MANY = 16
_GATHER_SECONDS = 0.015


class Listener:
    """Called on the thread that owns the state."""

    def on_event(self, host: str, event: Event) -> None:
        """A line of a host's journal."""

    def on_live(self, host: str, live: Live) -> None:
        """New samples."""

    def on_link(self, event: LinkEvent) -> None:
        """What a host's thread has done, or met with."""

    def on_tick(self) -> None:
        """Ten times a second."""


class Fleet(contextlib.AbstractContextManager["Fleet"]):
    def __init__(self, addresses: Mapping[str, AgentAddress], view: View) -> None:
        self._connector = Connector([address.route for address in addresses.values()])
        self._queue = queue.SimpleQueue[Callable[[], None] | Posted]()
        self.links = {
            name: HostLink(name, address, self._connector, self._post)
            for name, address in addresses.items()
        }
        self.view, self.progress = view, Progress(hosts=dict.fromkeys(addresses, "connecting"))
        self.listeners: list[Listener] = []
        self.busy: set[str] = set()
        self.troubles: dict[str, str] = {}  # each host's first
        self.interrupts = 0
        self.has_met_bug = False
        self.clock_sync = ClockSync()
        self._ticked = 0.0
        self._is_closed = False

    def __exit__(self, *error: object) -> None:
        self._is_closed = True
        for link in self.links.values():
            link.abandon()
        self._connector.close()

    def start(self, work: Callable[[HostLink], None]) -> None:
        """Run `work` for each host, in a thread of its own."""
        for name, link in self.links.items():
            self.busy.add(name)
            threading.Thread(target=self._guard, args=(work, link), name=name, daemon=True).start()

    def _guard(self, work: Callable[[HostLink], None], link: HostLink) -> None:
        try:
            work(link)
        except Abandoned:
            pass
        except (LinkError, Refused, FleetprofError) as error:
            link.trouble(str(error), lost=isinstance(error, LinkError))
        except Exception as error:  # what a host says has been checked, so the fault is ours
            self.has_met_bug = True
            link.trouble(debug.our_bug(error))
        finally:
            link.post({"e": "closed", "host": link.name})
            link.hang_up()

    def _post(self, posted: Posted) -> None:
        # A host that talks faster than we listen has to wait, or it would fill our memory.
        while posted[0] != "link" and self._queue.qsize() > _BACKLOG and not self._is_closed:
            time.sleep(0.01)
        self._queue.put(posted)

    def call(self, function: Callable[[], None]) -> None:
        """Have the owning thread call this. Safe from other threads and from signal handlers."""
        self._queue.put(function)

    def interrupt(self, is_insistent: bool = True) -> None:
        def count() -> None:
            # Slurm and timeout(1) send TERM twice, and do not mean "kill at once" by it.
            self.interrupts = self.interrupts + 1 if is_insistent else max(self.interrupts, 1)

        self.call(count)

    @contextlib.contextmanager
    def catching_signals(self) -> Iterator[None]:
        previous = {}
        if threading.current_thread() is threading.main_thread():
            for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
                # nohup has asked for a hang-up to be ignored.
                if number != signal.SIGHUP or signal.getsignal(number) != signal.SIG_IGN:
                    previous[number] = signal.signal(
                        number, lambda got, _: self.interrupt(got == signal.SIGINT)
                    )
        try:
            yield
        finally:
            for number, handler in previous.items():
                signal.signal(number, handler)

    def wait(self, condition: Callable[[], object], seconds: float = math.inf) -> None:
        """Take in what the links post, until the condition holds."""
        deadline = time.monotonic() + seconds
        while True:
            holds = bool(condition())
            self.flush()
            now = time.monotonic()
            if now - self._ticked >= _TICK_SECONDS:
                self._ticked = now
                for listener in self.listeners:
                    listener.on_tick()
                debug.flush()
                self.view.update(self.progress)
            if holds or now >= deadline:
                return
            with contextlib.suppress(queue.Empty):
                item = self._queue.get(timeout=min(_TICK_SECONDS, deadline - now))
                if len(self.links) > _MANY and not callable(item) and item[0] == "live":
                    time.sleep(_GATHER_SECONDS)  # one wake-up for each sample would cost a core
                self._take(item)
                for _ in range(500):
                    self._take(self._queue.get_nowait())

    def copy_to_hosts(self, line: bytes, entry: RunEntry | HostEntry) -> None:
        """A line of the controller's log. Of those about a host, only its clock matters there."""
        if "host" not in entry:
            links = list(self.links.values())
        else:
            links = [self.links[entry["host"]]] if entry["e"] == "clock" else []
        for link in links:
            if link.copier:
                link.copier.lines.append(line)

    def flush(self) -> None:
        for link in self.links.values():
            link.flush()

    def _take(self, item: Callable[[], None] | Posted) -> None:
        if callable(item):
            item()
            return
        if item[0] == "link":
            self._on_link(item[2])
        for listener in self.listeners:
            try:
                if item[0] == "event":
                    listener.on_event(item[1], item[2])
                elif item[0] == "live":
                    listener.on_live(item[1], item[2])
                else:
                    listener.on_link(item[2])
            except Exception as error:  # it costs that host's part in the run, and no more
                if item[1] not in self.troubles:
                    self.troubles[item[1]] = text = debug.our_bug(error)
                    self.links[item[1]].trouble(text)

    def _on_link(self, event: LinkEvent) -> None:
        if event["e"] == "closed":
            self.busy.discard(event["host"])
        elif event["e"] == "trouble":
            debug.log.debug("%s: %s", event["host"], event["text"])
            self.troubles.setdefault(event["host"], event["text"])
            self.progress.hosts[event["host"]] = "lost" if event["lost"] else "failed"
