"""One seeded round: pick a phase and a fault, and check that the promise holds.

(a) nothing of ours is left, and settings are back; (b) nothing else is signalled; (c) no app is
launched twice; (d) what was recorded can be collected; (e) exit code and summary tell the truth.
"""

import json
import random
import signal
import time

from tests.bed import CONTROLLER, wait_for

HOSTS = ("node1", "node2")
SETTING = "/proc/sys/net/core/somaxconn"  # private to a host's network namespace
PHASES = ("check", "stage", "setup", "ready", "measure", "teardown", "finish", "collect")
FAULTS = (
    *("SIGINT", "SIGTERM", "SIGHUP", "SIGKILL"),
    *("relay", "supervisor", "agent", "collector"),
    *("drop", "unplug", "host-disk", "controller-disk"),
)
# /tmp/<word> is what really happened, whatever fleetprof makes of it.
CLUSTER = """
    hosts: node[1-2]
    workdir: /var/tmp/disk
    reconnect: 2s
    tune: {sysctl: {net.core.somaxconn: 555}}
    apps:
      server:
        hosts: node1
        run: |
          echo x >>/tmp/launched-server
          (setsid env -i sleep 600 &)
          touch /tmp/ready; sleep 0.2; echo up; sleep 600
        ready: {log: up, timeout: 5s}
      load:
        setup: touch /tmp/setup; sleep 0.1
        run: |
          echo x >>/tmp/launched-load
          echo began && touch /tmp/printed
          touch /tmp/measure
          head -c 8000000 /dev/zero >big
          for i in {1..20000}; do :; done; sleep 0.4
          touch /tmp/completed
        teardown: touch /tmp/teardown; sleep 0.1
        fetch: [big]
"""
BYSTANDER = "trap 'touch /tmp/signalled' INT TERM HUP CONT; while :; do sleep 0.5; done"


def choose(seed):
    dice = random.Random(seed)
    return dice.choice(PHASES), dice.choice(FAULTS)


class Round:
    def __init__(self, project, seed, phase, fault):
        self.project, self.bed = project, project.bed
        self.dice, self.phase, self.fault = random.Random(seed), phase, fault
        self.victim = "node1" if phase == "ready" else self.dice.choice(HOSTS)

    def play(self):
        """Returns the run's exit code. Raises AssertionError if a promise is broken."""
        bed, runs = self.bed, self.project.folder / "runs"
        for host in HOSTS:
            bed.disk(host, "/var/tmp/disk", size="48m")
            bed.on(host, f'setsid bash -c "{BYSTANDER}" bystander >/dev/null 2>&1 </dev/null &')
        bed.disk(CONTROLLER, runs, size="64m")
        self.runs = bed.path(CONTROLLER, runs)
        before = bed.on("node1", f"cat {SETTING}").stdout

        with self.project.start(CLUSTER, "--json", "--wait=20s") as controller:
            wait_for(lambda: self._is_in_phase() or controller.poll() is not None, 60)
            time.sleep(self.dice.uniform(0, 0.08))
            self._strike(controller)
            output, errors = controller.communicate(timeout=90)
        assert "Traceback" not in errors, errors
        bed.mend(self.victim)
        (self.runs / "filler").unlink(missing_ok=True)
        self._check_report(controller.returncode, output, errors)

        # On a host that was unplugged, the relay may not yet know that its controller has gone.
        ids = [path.parent.name for path in self.runs.glob("2*/manifest.json")]
        self.project.fleetprof(
            "kill-stragglers", "--hosts=cluster.yml", *(f"--run={id}" for id in ids)
        )
        for host in HOSTS:
            wait_for(lambda host=host: not self._ours(host), 30 if self.fault == "unplug" else 5)
            assert bed.on(host, f"cat {SETTING}").stdout == before
            assert not self._happened(host, "signalled")
            assert self.project.running(host, "bystander")
            for app in ("server", "load"):
                path = bed.path(host, f"/tmp/launched-{app}")
                assert not path.exists() or path.read_text() in ("x\n", "")
        if ids:
            self._check_collection(ids[0])
        for host in HOSTS:
            assert not list(bed.path(host, "/var/tmp").glob("**/fleetprof-*"))
        return controller.returncode

    def _happened(self, host, word):
        return self.bed.path(host, f"/tmp/{word}").exists()

    def _ours(self, host):
        theirs = ("bystander", "0.5")
        return [p for p in self.bed.processes(host) if p.argv[-1] not in theirs]

    def _is_in_phase(self):
        if self.phase == "check":
            return self.bed.connections(self.victim)
        if self.phase in ("stage", "finish", "collect"):
            logs = self.runs.glob("2*/controller.jsonl")
            return any(f'"phase":"{self.phase}"' in log.read_text() for log in logs)
        return self._happened(self.victim, self.phase)

    def _strike(self, controller):
        bed, victim, fault = self.bed, self.victim, self.fault
        if fault.startswith("SIG"):
            controller.send_signal(getattr(signal, fault))
        elif fault == "drop":
            bed.drop(victim)
        elif fault == "unplug":
            bed.cut(victim)
        elif fault.endswith("disk"):
            place = self.runs if fault == "controller-disk" else bed.path(victim, "/var/tmp/disk")
            with (place / "filler").open("wb", buffering=0) as filler:
                filler.write(bytes(64 << 20))
        else:
            for process in self._targets():
                bed.kill(victim, process.pid, signal.SIGKILL)

    def _targets(self):
        everyone = self.bed.processes(self.victim)
        agents = [process for process in everyone if process.name == "fleetprof"]
        keepers = [process for process in agents if process.parent == 1]
        supervisors = [p for p in agents if p.parent in {keeper.pid for keeper in keepers}]
        return {
            "relay": [process for process in agents if process not in keepers + supervisors],
            "supervisor": supervisors,
            "agent": keepers + supervisors,
            "collector": [process for process in everyone if process.name == "perf"],
        }[self.fault]

    def _check_report(self, code, output, errors):
        if self.fault.startswith("SIG"):
            assert code in (0, 130, -getattr(signal, self.fault)), errors
        else:
            assert code in (0, 1, 2, 3, 4), errors
        if code in (1, 2):
            assert not any(self._happened(host, "launched-load") for host in HOSTS), errors
            assert not self._happened("node1", "launched-server"), errors
        summary = json.loads(output) if output else {}
        if code == 0:
            assert summary["status"] == "ok"
            assert all(self._happened(host, "completed") for host in HOSTS)
        elif code != 130:
            assert summary.get("status") != "ok"

    def _check_collection(self, id):
        done = self.project.fleetprof("collect", "--json", exit=None)
        summary = json.loads(done.stdout)
        assert (done.returncode == 0) == (summary["status"] == "ok"), done.stdout
        assert done.returncode in (0, 3, 4), done.stderr
        assert summary["status"] != "running"
        for host in HOSTS:
            about, folder = summary["hosts"][host], self.runs / id / "hosts" / host / "load"
            load = about["apps"]["load"]
            assert about["status"] in ("ok", "failed"), about
            if self._happened(host, "printed"):
                assert (folder / "stdout").read_text() == "began\n"
            if load["status"] == "ok":
                assert self._happened(host, "completed")
            if summary["status"] == "ok":
                assert load["status"] == "ok"
                assert (folder / "big").stat().st_size == 8_000_000
                assert load["collectors"]["perf-record"]["status"] in ("ok", "skipped")
            if not self._happened(host, "launched-load") and load["status"] == "ok":
                raise AssertionError(f"{host}: an app that never ran is called ok")
