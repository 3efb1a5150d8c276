"""The recorder's process. Its link to the supervisor is descriptor 0; with that, it ends."""

import os
import select
import signal
import time

from fleetprof.agent.errors import explain
from fleetprof.agent.processes.births import Births
from fleetprof.agent.processes.orders import Orders, reply, settle_in
from fleetprof.agent.waits.account import Account
from fleetprof.agent.waits.budget import Budget
from fleetprof.agent.waits.looks import Looker
from fleetprof.agent.waits.stops import Stops
from fleetprof.protocol import onhost

_NAME_SUFFIX = "-waits"
_TIDY_SECONDS = 3.0
_LOADING_PAUSE = 0.015  # between two bits of a file of symbols
_NO_COUNTS = "this kernel keeps no /proc/PID/schedstat. It needs CONFIG_SCHED_INFO."
_NO_ROOM = "it had filled its share of max_bytes. Raise max_bytes."
_HIDDEN = "/proc hides its processes. Set sudo: true."


def serve() -> None:
    settle_in(_NAME_SUFFIX)
    _Recorder().serve()


def _reply(key: int, failure: str | None, cpu: float | None) -> None:
    reply({"key": key, "failure": failure, "cpu": cpu})


class _Recorder:
    def __init__(self) -> None:
        self._budget = Budget(time.monotonic(), time.process_time())
        self._births, self._stops = Births(), Stops()
        self._looker = Looker(self._budget)
        self._accounts: dict[int, Account] = {}
        self._active: dict[int, Account] = {}  # those that have begun
        self._orders = Orders()
        self._next_look = self._next_slice = self._tidied = self._asked_cut = 0.0
        self._room = self._written = 0
        self._shared_cpu = 0.0
        self._alarms, bell = os.pipe()
        os.set_blocking(bell, False)
        signal.set_wakeup_fd(bell)
        signal.signal(signal.SIGALRM, lambda *_: None)

    def serve(self) -> None:
        while self._orders.is_linked:
            due, naming = min(self._next_look, self._next_slice), self._looker.naming
            pause = max(0.0, due - time.monotonic()) if self._active else None
            if pause and naming and not naming.is_ready():
                self._budget.excuse(naming.load())
                pause = max(0.0, min(_LOADING_PAUSE, due - time.monotonic()))
            self._stops.expect(pause)
            has_orders = self._await_orders(pause)
            self._stops.wake()
            if has_orders:
                for order in self._take_orders():
                    self._obey(order)
            elif self._active and time.monotonic() >= due:
                self._step(time.monotonic() >= self._next_slice)
        for key in list(self._accounts):
            self._close(key)

    def _await_orders(self, seconds: float | None) -> bool:
        """The kernel would let a timeout slip until another timer is due, such as the app's own.

        Brief sleeps would then too often be met just as they end. An alarm has no such slack.
        """
        signal.setitimer(signal.ITIMER_REAL, 0 if seconds is None else max(seconds, 1e-6))
        ready = select.select([0, self._alarms], [], [])[0]
        if self._alarms in ready:
            os.read(self._alarms, 256)
        return 0 in ready

    def _take_orders(self) -> list[onhost.ToRecorder]:
        return self._orders.take()  # type: ignore[return-value]

    def _obey(self, order: onhost.ToRecorder) -> None:
        key, began = order["key"], time.process_time()
        if order["op"] == "cut":
            if self._budget.can_afford_cut(order["at"] - self._asked_cut):
                self._asked_cut, self._next_slice = order["at"], 0.0
            return
        if order["op"] == "open":
            _reply(key, self._open(order), None)
        elif order["op"] == "close":
            self._close(key)
        elif order["op"] == "join":
            if key in self._accounts:
                self._accounts[key].members.join(order["pids"])
            if key in self._active:
                self._active[key].list_threads(time.monotonic())
        elif key in self._accounts:
            self._begin(key, order["at"])
            return  # meeting a server's threads is paid for by the looks that follow
        self._budget.excuse(time.process_time() - began)

    def _open(self, order: onhost.OpenWaits) -> str | None:
        """Why it cannot be recorded."""
        if not self._stops.has_counts():
            return _NO_COUNTS
        self._admit()
        try:
            account = self._accounts[order["key"]] = Account(order, self._looker)
        except OSError as error:
            return explain(error)
        self._room = order["room"]
        if order["is_enabled"]:
            self._begin(order["key"], time.monotonic())
        return None if account.members.by_pid or not order["pids"] else _HIDDEN

    def _admit(self) -> bool:
        """Whether there may be new processes or threads."""
        born = self._births.take()
        for account in self._accounts.values():
            account.members.admit(born or [])
        return born is not None

    def _begin(self, key: int, at: float) -> None:
        account = self._accounts[key]
        if not account.is_from_gate:
            self._admit()
        try:
            account.begin(at)
        except OSError as error:
            self._drop(key, explain(error))
            return
        self._budget.allow(len(account), account.frequency)
        look, cut = at + self._budget.pause(account.frequency), at + self._slice_seconds(0.0)
        if self._active:
            look, cut = min(look, self._next_look), min(cut, self._next_slice)
        self._active[key], self._next_look, self._next_slice = account, look, cut

    def _look(self, is_thorough: bool, closing: Account | None = None) -> float:
        stop, now = self._stops.take(), time.monotonic()
        for account in self._active.values():
            if stop or closing in (None, account):
                account.look(now, is_thorough or bool(stop), stop, account is closing)
        if self._admit() or is_thorough:
            for account in self._active.values():
                account.list_threads(now)
        return now

    def _step(self, is_slice: bool) -> None:
        accounts = list(self._active.values())
        now, frequency = self._look(is_slice), max(one.frequency for one in accounts)
        if is_slice:
            self._cut_all(now)
            self._budget.allow(sum(map(len, accounts)), frequency)
        self._budget.charge(now, time.process_time(), is_slice)
        if is_slice:
            self._next_slice = now + self._slice_seconds(now)
        self._next_look = now + self._budget.pause(frequency)

    def _slice_seconds(self, now: float) -> float:
        accounts = self._active.values()
        age = now - max((one.began or now for one in accounts), default=now)
        rows, fullness = sum(one.rows for one in accounts), self._written / max(1, self._room)
        return self._budget.slice_seconds(age, rows, min(1.0, fullness))

    def _cut_all(self, now: float) -> None:
        for key, account in list(self._active.items()):
            others = (one for one in self._accounts.values() if one is not account and one.root)
            try:
                pids = [pid for one in others for pid in one.members.by_pid]
                self._written += account.cut(now, pids)
            except OSError as error:
                self._drop(key, explain(error))
        for key in list(self._active) if self._written > self._room else ():
            self._drop(key, _NO_ROOM)
        self._share_cpu()
        if now > self._tidied + _TIDY_SECONDS:
            self._tidy()

    def _share_cpu(self) -> None:
        cpu, everyone = time.process_time(), self._accounts.values()
        weights = sum(len(one) + 1 for one in everyone)
        for account in everyone:
            account.cpu += (cpu - self._shared_cpu) * (len(account) + 1) / weights
        self._shared_cpu = cpu

    def _tidy(self) -> None:
        naming, self._tidied = self._looker.naming, time.monotonic()
        if naming and naming.is_ready():
            members = (m for one in self._accounts.values() for m in one.members.by_pid.values())
            naming.tidy(member.stacks for member in members if member.stacks)

    def _close(self, key: int) -> None:
        account, failure = self._active.get(key), None
        if account is not None:
            now = self._look(True, account)
            account.look_again(now)
            if self._looker.naming:
                self._looker.naming.load(is_all=True)
            try:
                self._written += account.cut(now, (), is_last=True)
            except OSError as error:
                failure = explain(error)
        self._drop(key, failure)

    def _drop(self, key: int, failure: str | None) -> None:
        account = self._accounts.get(key)
        if account is not None:
            account.close()
            self._share_cpu()
            del self._accounts[key]
            self._active.pop(key, None)
            self._tidy()
        _reply(key, failure, 0.0 if account is None else account.cpu)
