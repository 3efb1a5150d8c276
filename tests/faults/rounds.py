"""One round: strike a run, perhaps its `collect` too, and check what is left and what came home."""

import contextlib
import json
import random
import signal
import sys
import time
from typing import NamedTuple

from tests.bed import CONTROLLER, wait_for
from tests.faults import jobs
from tests.faults.strikes import FAULTS, LEAVE_DATA, SECOND_FAULTS, SIGNALS, strike
from tests.packaged import stacks_in

HOSTS = ("node1", "node2")
SETTING = "/proc/sys/net/core/somaxconn"  # private to a host's network namespace
PHASES = ("check", "stage", "setup", "ready", "measure", "teardown", "finish", "collect")
MAY_COST_SAMPLES = {"sampler", "supervisor", "agent", "stopped-agent", "host-disk"}
MAY_COST_WAITS = MAY_COST_SAMPLES - {"sampler"} | {"recorder", "stopped-recorder"}
BYSTANDER = "trap 'touch /tmp/signalled' INT TERM HUP CONT; while :; do sleep 0.5; done"


class Plan(NamedTuple):
    job: str
    phase: str
    fault: str
    second: str | None = None  # during the `collect` that follows


def choose(seed):
    dice = random.Random(seed)
    job, phase = dice.choice(list(jobs.CLUSTERS)), dice.choice([*PHASES, "measure"])
    if phase == "ready" and "server" not in jobs.CLUSTERS[job]:
        phase = "measure"
    if dice.random() < 0.25:
        late = dice.choice(["measure", "teardown", "finish"])
        return Plan(job, late, dice.choice(LEAVE_DATA), dice.choice(SECOND_FAULTS))
    return Plan(job, phase, dice.choice(FAULTS))


class Round:
    def __init__(self, project, seed, plan, ranks):
        self.project, self.bed, self.plan = project, project.bed, plan
        self.dice, self.faults = random.Random(seed), {plan.fault, plan.second}
        self.victim = "node1" if plan.phase == "ready" else self.dice.choice(HOSTS)
        self.struck = []  # for each fault, whether it met anything
        jobs.prepare(project, plan.job, HOSTS, ranks)

    def play(self):
        """Returns the run's exit code. Raises AssertionError if a promise is broken."""
        bed, runs = self.bed, self.project.folder / "runs"
        for host in HOSTS:
            bed.disk(host, "/var/tmp/disk", size="128m")
            bed.on(host, f'setsid bash -c "{BYSTANDER}" bystander >/dev/null 2>&1 </dev/null &')
        bed.disk(CONTROLLER, runs, size="64m")
        self.runs = bed.path(CONTROLLER, runs)
        before = bed.on("node1", f"cat {SETTING}").stdout

        code, output, errors = self._suffer(self._start(), self.plan.fault, self._is_in_phase, 0.08)
        self._check_report(code, output, errors)
        ids = [path.parent.name for path in self.runs.glob("2*/manifest.json")]
        if ids and self.plan.second:
            self._strike_collect()

        # On a host that was unplugged, the relay may not yet know that its controller has gone.
        self.project.fleetprof(
            "kill-stragglers", "--hosts=cluster.yml", *(f"--run={id}" for id in ids)
        )
        patience = 70 if "unplug" in self.faults else 10
        for host in HOSTS:
            with contextlib.suppress(TimeoutError):
                wait_for(lambda host=host: not self._ours(host), patience)
            left = [(one.pid, one.parent, one.name) for one in self._ours(host)]
            assert not left, f"{host}: left running: {left}"
            assert bed.on(host, f"cat {SETTING}").stdout == before
            assert not self._happened(host, "signalled")
            assert self.project.running(host, "bystander")
            for path in bed.path(host, "/tmp").glob("launched-*"):
                assert path.read_text() in ("x\n", ""), f"{host}: {path.name} twice"
        if ids:
            self._check_collection(self.runs / ids[0])
        for host in HOSTS:
            assert not list(bed.path(host, "/var/tmp").glob("**/fleetprof-*"))
        return code

    def _start(self):
        if self.plan.job == "windows":
            return self.bed.start([sys.executable, "harness.py"], cwd=self.project.folder)
        return self.project.start(jobs.CLUSTERS[self.plan.job], "--json", "--wait=20s")

    def _suffer(self, controller, fault, is_due, spread):
        with controller:
            try:
                wait_for(lambda: is_due() or controller.poll() is not None, 60)
                time.sleep(self.dice.uniform(0, spread))
                self.struck.append(strike(self.bed, fault, self.victim, controller, self.runs))
                output, errors = controller.communicate(timeout=120)
            finally:
                controller.kill()
        assert "Traceback" not in errors, errors
        self.bed.mend(self.victim)
        (self.runs / "filler").unlink(missing_ok=True)
        return controller.returncode, output, errors

    def _strike_collect(self):
        self.victim = self.victim if self.plan.fault == "unplug" else self.dice.choice(HOSTS)
        old = {one.pid for one in self.bed.connections(self.victim)}

        def has_connected():
            return {one.pid for one in self.bed.connections(self.victim)} - old

        collect = self.bed.start_fleetprof("collect", "--wait=20s", cwd=self.project.folder)
        code, _, errors = self._suffer(collect, self.plan.second, has_connected, 0.6)
        assert code in (0, 3, 4, *self._signalled(self.plan.second)), errors

    def _signalled(self, fault):
        return (130, -getattr(signal, fault)) if fault in SIGNALS else ()

    def _happened(self, host, word):
        return self.bed.path(host, f"/tmp/{word}").exists()

    def _ids(self, host, word):
        """Of the executions on the host that came so far."""
        paths = self.bed.path(host, "/tmp").glob(f"{word}-*")
        return {path.name.removeprefix(f"{word}-") for path in paths} - {"server"}

    def _ours(self, host):
        # The bystander's sleep is known by its parent: it has no arguments as it starts and ends.
        processes = self.bed.processes(host)
        theirs = {one.pid for one in processes if one.argv and one.argv[-1] == "bystander"}
        return [one for one in processes if not theirs & {one.pid, one.parent}]

    def _is_in_phase(self):
        phase = self.plan.phase
        if phase == "check":
            return self.bed.connections(self.victim)
        if phase in ("stage", "finish", "collect"):
            logs = self.runs.glob("2*/controller.jsonl")
            return any(f'"phase":"{phase}"' in log.read_text() for log in logs)
        return self._happened(self.victim, phase)

    def _check_report(self, code, output, errors):
        fault = self.plan.fault
        assert code in (0, *(self._signalled(fault) or (1, 2, 3, 4))), errors
        if code in (1, 2):
            assert not any(self._ids(host, "launched") for host in HOSTS), errors
            assert not self._happened("node1", "launched-server"), errors
        summary = json.loads(output) if output else {}
        if code == 0:
            assert summary["status"] == "ok"
            self._check_all_completed()
        elif code not in self._signalled(fault):
            assert summary.get("status") != "ok"

    def _check_all_completed(self):
        done = [id.partition(".")[0] for host in HOSTS for id in self._ids(host, "completed")]
        if self.plan.job == "pool":
            assert set(done) == {f"task-{number}" for number in range(6)}
        elif self.plan.job != "windows":  # whose harness stops the apps
            assert len(done) == len(HOSTS)

    def _check_collection(self, folder):
        done = self.project.fleetprof("collect", "--json", exit=None)
        summary = json.loads(done.stdout)
        is_ok = summary["status"] == "ok"
        assert (done.returncode == 0) == is_ok, done.stdout
        assert done.returncode in (0, 3, 4), done.stderr
        assert summary["status"] != "running"
        if is_ok:
            self._check_all_completed()
        for host in HOSTS:
            about = summary["hosts"][host]
            assert about["status"] in ("ok", "failed"), about
            # A full disk may cost bytes, as may the death of the process that holds them.
            may_lack = self.faults & {"host-disk", "scribe"} and host == self.victim and not is_ok
            for id in self._ids(host, "launched") if not may_lack else ():
                self._check_bytes(host, id, folder / "hosts" / host / "load")
            load = about["apps"].get("load")
            if load and not may_lack:
                self._check_profile(host, load["collectors"], folder / "hosts" / host / "load")
                self._check_waits(host, load)
            if load and load["status"] == "ok" and self.plan.job in ("apps", "mpi"):
                assert self._ids(host, "completed"), f"{host}: it never finished, and is ok"
        if self.plan.job == "windows":
            self._check_windows(summary, folder)

    def _check_bytes(self, host, id, app):
        folder = app if id == "load" else app / id
        whole = b"".join(jobs.BLOCKS)
        printed = sum(self._happened(host, f"printed-{id}-{block}") for block in range(4))
        if printed:
            got = (folder / "stdout").read_bytes()
            assert whole.startswith(got), f"{host}/{id}: other bytes than it wrote"
            assert len(got) >= printed * len(jobs.BLOCKS[0]), f"{host}/{id}: {len(got)} bytes"
            assert (folder / "stderr").read_bytes().startswith(f"{id}\n".encode())
        if self._happened(host, f"completed-{id}"):
            # The ranks of a host share their folder.
            big = (app if id.startswith("rank") else folder) / "big"
            assert big.read_bytes() == jobs.BIG[: jobs.SIZES[self.plan.job]], f"{host}/{id}: big"

    def _check_profile(self, host, collectors, app):
        """It holds the CPU time that was used, unless it says that it is damaged. Never more."""
        assert not list(app.glob("**/*.slices"))
        for id in self._ids(host, "burned"):
            status = collectors["perf-record"]["status"]
            used = int(self.bed.path(host, f"/tmp/cpu-{id}").read_text()) / 1e9
            stacks = stacks_in((app if id == "load" else app / id) / "perf-record.folded")
            sampled = sum(n for stack, n in stacks.items() if stack.startswith("sh;")) / 499
            assert sampled < 2 * used + 0.05, f"{host}/{id}: {sampled} s of {used} s"
            if status in ("damaged", "failed"):
                assert self.faults & MAY_COST_SAMPLES, f"{host}/{id}: {collectors}"
            else:
                assert sampled > used / 3, f"{host}/{id}: {sampled} s of {used} s, and {status}"

    def _check_waits(self, host, load):
        """Its threads ran for as long as they did, unless it says that it is damaged."""
        ids, waits = self._ids(host, "burned"), load["collectors"].get("waits")
        used = sum(int(self.bed.path(host, f"/tmp/cpu-{id}").read_text()) / 1e9 for id in ids)
        if waits and waits["status"] in ("damaged", "failed"):
            assert self.faults & MAY_COST_WAITS, f"{host}: {waits}"
        elif ids and load["time"] and self.plan.job != "pool":
            assert load["time"]["running"] > used / 2, f"{host}: {load['time']} of {used} s"

    def _check_windows(self, summary, folder):
        opened = [path.name[-1] for path in self.project.folder.glob("opened-*")]
        known = {window["id"] for window in summary["windows"]}
        if "controller-disk" not in self.faults:
            assert {f"suite/query,n={number}" for number in opened} <= known
        for host in HOSTS:
            app = folder / "hosts" / host / "load"
            shares = [path.read_bytes() for path in sorted(app.glob("suite/query*/stdout"))]
            rest = (app / "stdout").read_bytes() if shares else b""
            for share in shares:  # each is a stretch of the output, after the one before
                assert share in rest
                rest = rest[rest.index(share) + len(share) :]
