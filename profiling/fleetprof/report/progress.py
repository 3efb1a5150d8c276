"""What a run shows as it goes, on standard error: a live view, or plain lines in a pipe."""

import contextlib
import os
import sys
import time
from collections.abc import Iterator
from typing import TYPE_CHECKING

from fleetprof import debug
from fleetprof.model.selection import grouped
from fleetprof.run.progress import Progress, View
from fleetprof.text import fold_hosts, printable

if TYPE_CHECKING:
    from rich.console import RenderableType

_PHASES = ("check", "stage", "measure", "finish", "collect")
_DOING = {
    "check": "checking",
    "stage": "preparing",
    "measure": "measuring on",
    "wait": "waiting for",
    "finish": "finishing on",
    "collect": "collecting from",
}
_GAUGES = {
    "cpu": ("CPU {}%", ".0f"),
    "ipc": ("IPC {}", ".2f"),
    "watts": ("{} W", ".0f"),
    "cap": ("capped to {}%", "g"),
}
_MOST_HOST_ROWS = 16
_POOL_LINE_SECONDS = 10


def watching(live: bool = True) -> contextlib.closing[View]:
    is_live = live and _is_foreground() and not debug.is_verbose()
    return contextlib.closing(LiveView() if is_live else Lines())


def _is_foreground() -> bool:
    try:
        return os.environ.get("TERM") != "dumb" and os.tcgetpgrp(2) == os.getpgrp()
    except OSError:
        return False


def _pool_text(name: str, done: int, total: int, began: float) -> str:
    left = (time.time() - began) * (total - done) / done if done else None
    estimate = f", about {left:,.0f} s left" if left else ""
    return f"{name}: {done:,} of {total:,} tasks{estimate}"


class Lines(View):
    def __init__(self) -> None:
        self._phase = ""
        self._told = time.monotonic()

    def update(self, progress: Progress) -> None:
        if progress.phase != self._phase:
            self._phase = progress.phase
            self.say(f"{_DOING[progress.phase]} {fold_hosts(progress.hosts)}")
        if progress.phase == "measure" and time.monotonic() - self._told > _POOL_LINE_SECONDS:
            self._told = time.monotonic()
            for name, pool in progress.pools.items():
                self.say(_pool_text(name, *pool))

    def say(self, text: str) -> None:
        with contextlib.suppress(OSError):  # a closed terminal must not stop the clean-up
            print(printable(text) + "\n", end="", file=sys.stderr, flush=True)  # as one write


class LiveView(Lines):
    wants_gauges = True

    def __init__(self) -> None:
        from rich.console import Console
        from rich.live import Live

        super().__init__()
        console = Console(stderr=True, highlight=False)
        # Hiding the cursor would leave it hidden after a kill -9.
        console.show_cursor = lambda show=True: False  # type: ignore[method-assign]
        self._live = Live(
            console=console,
            auto_refresh=False,
            transient=True,
            redirect_stdout=False,
            redirect_stderr=False,
        )
        self._began = time.monotonic()

    def update(self, progress: Progress) -> None:
        is_due = progress.phase != self._phase or time.monotonic() - self._told > 0.25
        if is_due and _is_foreground():
            self._phase, self._told = progress.phase, time.monotonic()
            with contextlib.suppress(OSError):
                self._live.start()
                self._live.update(self._render(progress), refresh=True)

    def say(self, text: str) -> None:
        with contextlib.suppress(OSError):
            self._live.console.print(printable(text), markup=False, emoji=False)

    def close(self) -> None:
        with contextlib.suppress(OSError):
            self._live.stop()

    def _render(self, progress: Progress) -> "RenderableType":
        from rich.console import Group
        from rich.progress_bar import ProgressBar
        from rich.table import Table
        from rich.text import Text

        phases = Text(" > ", "dim").join(
            Text(phase, "not dim bold cyan" if phase == progress.phase else "") for phase in _PHASES
        )
        phases.append(f"   {time.monotonic() - self._began:.0f} s")
        hosts = Table.grid(padding=(0, 2))
        for row in _host_rows(progress):
            style = "red" if row[1] in ("lost", "failed") else ""
            hosts.add_row(*(Text(printable(cell), style) for cell in row))
        bars = Table.grid(padding=(0, 2))
        for name, pool in progress.pools.items():
            bars.add_row(ProgressBar(pool[1], pool[0], width=30), Text(_pool_text(name, *pool)))
        if progress.transfers:
            done, total = map(sum, zip(*progress.transfers.values(), strict=True))
            bars.add_row(
                ProgressBar(total, done, width=30), f"{done / 1e6:,.1f} of {total / 1e6:,.1f} MB"
            )
        return Group(phases, hosts, bars)


def _host_rows(progress: Progress) -> Iterator[tuple[str, str, str]]:
    gauges = progress.gauges if progress.phase == "measure" else {}
    apart = gauges and len(progress.hosts) <= _MOST_HOST_ROWS
    groups = grouped(progress.hosts, lambda host: (host if apart else "", progress.hosts[host]))
    for (_, state), hosts in groups.items():
        parts = []
        for gauge, (form, digits) in _GAUGES.items():
            if values := [gauges[host][gauge] for host in hosts if gauge in gauges.get(host, ())]:
                ends = (format(end, digits) for end in (min(values), max(values)))
                parts.append(form.format(" to ".join(dict.fromkeys(ends))))
        yield fold_hosts(hosts), state, "  ".join(parts)
