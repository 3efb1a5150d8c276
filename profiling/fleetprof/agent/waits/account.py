"""One recording: its threads, the looks at them, and its slices."""

import time
from collections.abc import Collection
from contextlib import suppress

from fleetprof.agent import files
from fleetprof.agent.context.mounts import remote_folders
from fleetprof.agent.context.survey import Survey
from fleetprof.agent.context.wait import waiting
from fleetprof.agent.processes import procfs
from fleetprof.agent.processes.programs import LONGEST_COMM, whole_name
from fleetprof.agent.waits.log import OURS, READY, Log
from fleetprof.agent.waits.looks import RUNNING, Looker, status_of
from fleetprof.agent.waits.members import Member, Members
from fleetprof.agent.waits.threads import TICK, Thread
from fleetprof.protocol import BRIEF, CONTEXT, WAITS, onhost

# A thread that has long been asleep is in only every few looks; of many, only in a slice's last.
_MANY_THREADS, _FOR_SLEEPERS = 32, 4
# A freezer wakes no thread, nor does a lock's new holder. So sleepers are asked again, ever later.
_SOONEST_ASKED, _LATEST_ASKED = 0.15, 2.0
_MOST_ASKED, _MOST_ASKED_BETWEEN = 16, 2  # at the end of a slice, and at the other looks
_LATELY_SECONDS, _SLEEPER_SECONDS, _RENAME_SECONDS = 0.25, 0.5, 1.0
_YOUNG_SECONDS = 0.1  # a name that is taken so soon after birth is the thread's only one
_SURVEY_SECONDS = 0.45  # the context costs as much as the rest of a slice, and changes slowly
_MANY_LOOKS = 4


class Account:
    def __init__(self, order: onhost.OpenWaits, looker: Looker) -> None:
        """Raises OSError."""
        now, self.frequency, self._looker = time.monotonic(), order["frequency"], looker
        self.members = Members(order["pids"], order["is_under_way"], order["is_launched"])
        self.is_from_gate = order["is_from_gate"]
        self.root = next(iter(order["pids"] or ()), 0)
        self._log = Log(order["stem"] + WAITS, now)
        self._context, self._context_bytes = order["stem"] + CONTEXT, 0
        self._survey = Survey(
            self._context, looker.targets, order["is_launched"], order["salt"], not self.root
        )
        self.began: float | None = None
        self._threads: dict[Thread, Member] = {}
        self._lively: dict[Thread, Member] = {}  # those that each look takes in
        self._have_ended: set[Member] = set()  # those that have lost a thread in this look
        self._cut = self._looked = self._looked_before = now
        self._surveyed, self._is_over = 0.0, False
        self._brief: int | None = None
        self._turn = 0
        self.rows = 0  # in the last slice
        self.cpu = 0.0  # its share of the recorder's own time
        if self.is_from_gate:  # where its counts stand still, however late we hear of its start
            self._take_stock()

    def __len__(self) -> int:
        return len(self._threads)

    def _take_stock(self) -> None:
        self.members.begin()
        for member in self.members.by_pid.values():
            for tid in sorted(member.tids(), key=lambda tid: tid != member.pid):
                self._add(member, tid, time.monotonic(), False)
        self._survey.look(list(self.members.by_pid), [], [])

    def begin(self, at: float) -> None:
        if self.is_from_gate:
            at = max(at, self._cut)  # nothing was counted before we took stock
            for thread in self._threads:
                thread.begin(at)
        else:
            at = time.monotonic()
            self._take_stock()
        self.began = self._cut = self._looked = at

    def list_threads(self, now: float) -> None:
        for member in list(self.members.by_pid.values()):
            if member.is_stirred or not member.threads:
                member.is_stirred, count = False, member.count_threads()
                if not (count or member.threads):
                    self.members.remove(member)
                elif count != len(member.threads):
                    for tid in set(member.tids()) - set(member.threads):
                        self._add(member, tid, now, True)

    def _add(self, member: Member, tid: int, now: float, is_born: bool) -> None:
        thread = Thread(member.pid, tid, now)
        text, status = thread.schedstat.peek(), status_of(thread)
        # A leader that has ended stays as a zombie, and its time is then among the brief.
        if not (text and status) or status.state in b"ZX":
            thread.close()
            return
        thread.count(text, now)
        thread.name, member.threads[tid] = status.name, thread
        self._threads[thread] = self._lively[thread] = member
        if self.began is None and self.is_from_gate and member.is_wrapper():
            thread.wait = OURS
        else:
            self._note_program(member, thread, status)
            thread.wait = self._wait_of(member, thread, status.state)
        if is_born:
            latest = time.monotonic() - thread.running - thread.queued
            now = min(now, max(self.began or 0.0, min(status.birth(), latest)))
        thread.begin(now, is_born)
        if len(self._threads) > _MANY_THREADS:
            thread.rest()

    def _wait_of(self, member: Member, thread: Thread, state: bytes) -> int:
        return self._looker.wait_of(member, thread, state, self._log)

    def look(
        self, now: float, is_thorough: bool, stop: tuple[float, float] | None, is_over: bool = False
    ) -> None:
        """`stop` is a time since the last look for which we ourselves were stopped."""
        self._turn = (self._turn + 1) % _FOR_SLEEPERS
        is_thorough |= not self._turn and len(self._threads) <= _MANY_THREADS
        threads = self._threads if is_thorough else self._lively
        texts = [(thread, thread.schedstat.peek()) for thread in threads]
        if stop:
            self._add_stop(texts, *stop)
        self._log.looks += 1
        self._looked_before, self._looked, self._is_over = self._looked, now, is_over
        latest = _LATEST_ASKED * max(1, len(threads) / _MOST_ASKED)  # so that each gets its turn
        askable = _MOST_ASKED if is_thorough else _MOST_ASKED_BETWEEN
        for thread, text in texts:
            if text != thread.text:
                if is_over or not self._glance_at(thread, text, now):
                    self._look_at(thread, text, now)
            elif thread.wait == READY:
                thread.is_ready_since = thread.is_ready_since or thread.looked
            elif askable and now > thread.next_question(_SOONEST_ASKED, latest):
                self._look_at(thread, text, now)
                askable -= 1
                if thread not in self._lively:
                    thread.rest()
            elif thread.is_restless and now < thread.changed + _LATELY_SECONDS:
                # Once woken, it shows no sign in its counts until it gets a core.
                thread.sample(READY if thread.syscall.peek() == RUNNING else thread.wait, now)
            thread.looked = now
        if not is_thorough and self._have_ended:
            self._look_at_sleepers(now)
        self._have_ended.clear()

    def _look_at_sleepers(self, now: float) -> None:
        """Those of a process that is ending end with it."""
        for member in list(self._have_ended):
            is_ending = member.count_threads() < len(member.threads)
            for thread in list(member.threads.values()) if is_ending else ():
                if not thread.schedstat.peek() or thread.tid == member.pid:
                    self._look_at(thread, thread.schedstat.peek(), now)

    def look_again(self, now: float) -> None:
        """At the end, since what a hung app waits for may have changed without waking it."""
        for thread in list(self._threads)[: 4 * _MOST_ASKED]:
            if thread.asked < now and thread.wait != READY:
                self._look_at(thread, thread.text, now)

    def _add_stop(self, texts: list[tuple[Thread, bytes]], start: float, end: float) -> None:
        """Its threads were stopped with us, unless one of them has worked meanwhile."""
        for thread, text in texts:
            busy = sum(map(int, text.split()[:2])) / 1e9 - thread.running - thread.queued
            if busy > time.monotonic() - thread.looked - (end - start) / 2:
                return
        stopped = self._log.wait(waiting("stopped"))
        for thread, text in texts:
            if text and thread.wait != OURS:
                thread.add_stop(stopped, start, end)

    def _glance_at(self, thread: Thread, text: bytes, now: float) -> bool:
        """False: it needs a whole look. Only that sees a new name, which the young often take."""
        member = self._threads[thread]
        is_due = now > thread.asked + min(_RENAME_SECONDS, thread.asked - thread.born)
        wait = None if is_due else self._looker.recognise(member, thread, now)
        if wait is None or not self._count(member, thread, text, now):
            return False
        thread.sample(wait, now)
        return True

    def _count(self, member: Member, thread: Thread, text: bytes, now: float) -> bool:
        """False: it has ended."""
        member.is_stirred = member.has_run = True
        self._lively[thread], thread.is_restless = member, True
        return thread.count(text, now)

    def _look_at(self, thread: Thread, text: bytes, now: float) -> None:
        member, status = self._threads[thread], text and status_of(thread)
        before = thread.running, thread.queued
        if status and text != thread.text and not self._count(member, thread, text, now):
            status = None
        if status and status.name != thread.name:
            self._rename(member, thread, status.name, before)
        if not status or status.state in b"ZX":
            busy = thread.running + thread.queued - sum(before)
            self._end(member, thread, self._end_of(member, thread, busy, now))
            return
        self._note_program(member, thread, status)
        thread.asked = now
        thread.sample(self._wait_of(member, thread, status.state), now)

    def _end_of(self, member: Member, thread: Thread, busy: float, now: float) -> float:
        """It lies between two looks. `busy` is its time since the first, if a zombie tells that."""
        seen = thread.looked
        if thread.wait != READY:
            if seen < self._looked_before and member.count_threads() <= 1:
                seen = self._looked_before  # its process has ended since, and most likely with it
            # One that has lived for many looks, and ends just as its app does, was its app's end.
            is_old = seen - thread.born > _MANY_LOOKS * (now - seen)
            seen = now if self._is_over and is_old else (seen + now) / 2
        return min(now, max(seen, thread.looked + busy))

    def _note_program(self, member: Member, thread: Thread, status: procfs.Process) -> None:
        # The kernel gives no stack's address while a process has no memory, or is not ours.
        if status.stack != member.process.stack:
            member.process.stack = status.stack
            member.forget_program()
            thread.leave_wrapper()
        if thread.tid == member.pid:
            member.process.name = status.name

    def _rename(
        self, member: Member, thread: Thread, name: str, before: tuple[float, float]
    ) -> None:
        if thread.number is not None or thread.looked > thread.since + _YOUNG_SECONDS:
            now = thread.running, thread.queued
            thread.running, thread.queued = before
            self._write(member, thread, max(thread.since, thread.looked), True)
            (thread.running, thread.queued), thread.number, thread.has_woken = now, None, True
        thread.name = name
        if thread.tid == member.pid:
            member.process.name = name
            member.forget_program()
            thread.leave_wrapper()

    def _end(self, member: Member, thread: Thread, at: float) -> None:
        self._write(member, thread, max(at, thread.since), True)
        thread.close()
        del self._threads[thread], member.threads[thread.tid]
        self._lively.pop(thread, None)
        self._have_ended.add(member)
        member.is_stirred = member.has_run = True
        if not member.threads:
            member.read_cpu()

    def _write(self, member: Member, thread: Thread, now: float, is_last: bool) -> None:
        if thread.number is None:
            process = self._name_of(member)
            is_cut = len(thread.name) == LONGEST_COMM and process.startswith(thread.name)
            name = process if is_cut else thread.name
            thread.number = self._log.thread(member.pid, thread.tid, process, name)
        self.members.account(thread.unwritten()[0])
        thread.write(self._log, now, is_last)

    def _name_of(self, member: Member) -> str:
        """The kernel keeps only the start of a long one."""
        name = member.process.name
        if len(name) == LONGEST_COMM:
            if member.whole_name[:LONGEST_COMM] != name:
                member.whole_name = whole_name(member.pid, name, remote_folders(member.pid))
            return member.whole_name
        return name

    def cut(self, now: float, others: Collection[int], is_last: bool = False) -> int:
        """End a slice, after a thorough look. Returns the bytes written. Raises OSError."""
        busy = []
        for thread, member in self._threads.items():
            if thread.has_woken or (is_last and thread.wait == READY):
                busy.append((sum(thread.unwritten()), member.pid, thread.tid))
                self._write(member, thread, now, is_last)
            else:
                thread.pass_slice(now)
            is_asleep = thread.wait != READY and thread.changed < min(
                self._cut, now - _SLEEPER_SECONDS
            )
            if is_asleep and thread in self._lively:
                del self._lively[thread]
                thread.rest()
        self._write_brief(now)
        self.rows, self._cut = self._log.count_rows(), now
        written = self._log.write(now, self._looker.naming)
        if not is_last and now >= self._surveyed + _SURVEY_SECONDS:
            self._surveyed = now
            busiest = [one[1:] for one in sorted(busy, reverse=True) if one[0] > TICK / 10]
            self._survey.look(list(self.members.by_pid), busiest, others)
        before, self._context_bytes = self._context_bytes, files.size(self._context)
        return written + self._context_bytes - before

    def _write_brief(self, now: float) -> None:
        # Its running threads have gone on since their counts were read.
        ready = sum(one.wait == READY for one in self._lively)
        unseen = self.members.take_unseen(ready * (TICK + time.monotonic() - now))
        if unseen:
            if self._brief is None:
                self._brief = self._log.thread(self.root, 0, BRIEF, BRIEF)
            self._log.brief(self._brief, (self._cut, now), unseen)

    def close(self) -> None:
        for thread in self._threads:
            thread.close()
        for member in self.members.by_pid.values():
            member.forget_program()
        self._log.close()
        with suppress(OSError):
            self._survey.close()
