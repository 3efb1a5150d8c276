"""The same jobs in pdsh, clush, Ansible and Fabric, tuned as a careful user would tune them."""

import contextlib
import json
import os
import shlex
import sys
from pathlib import Path

BIN = Path(sys.executable).parent
PERF_JOB = (
    "perf stat -x, -I 1000 -o stat.csv -- perf record -q -N --no-bpf-event -F 499 -g -o perf.data "
    "-- sleep 1 >out; perf script -i perf.data >stacks; rm perf.data"
)


class Peers:
    """The bed's ssh config already picks curve25519; these add persistent control connections."""

    def __init__(self, bed, folder: Path):
        self.bed, self.folder = bed, folder
        self.hosts = f"node[1-{len(bed.names)}]"
        self.options = f"-o ControlMaster=auto -o ControlPersist=60 -o ControlPath={folder}/cm-%h"
        self.env = {"PDSH_SSH_ARGS_APPEND": self.options, "PDSH_RCMD_TYPE": "ssh"}

    def shell(self, script: str, **env: str) -> str:
        done = self.bed.run(
            ["bash", "-ec", script], cwd=self.folder, env=self.env | env, timeout=900
        )
        if done.returncode:
            raise RuntimeError(
                f"a peer failed:\n{script}\n{done.stdout[-2000:]}{done.stderr[-2000:]}"
            )
        return done.stdout

    @contextlib.contextmanager
    def cold(self):
        """Each job opens its own control connections, as a run of ours opens its own."""
        try:
            yield
        finally:
            self.shell(
                'for s in cm-*; do ssh -S "$s" -O exit x 2>/dev/null || true; done; rm -rf got'
            )

    def _steps(self, job: str) -> list[str]:
        steps = ["command -v perf && mkdir -p /var/tmp/job", f"cd /var/tmp/job && {job}"]
        return [shlex.quote(step) for step in (*steps, "rm -r /var/tmp/job")]

    def pdsh(self, job: str = "true >out") -> None:
        check, run, clean = self._steps(job)
        where = f"-f 64 -w {self.hosts}"
        self.shell(
            f"pdsh -S {where} {check}; pdsh -S {where} {run}; mkdir got;"
            f"rpdcp {where} -r /var/tmp/job got; pdsh -S {where} {clean}"
        )

    def pdsh_once(self, command: str) -> str:
        return self.shell(f"pdsh -N -f 64 -w {self.hosts} {shlex.quote(command)}")

    def clush(self) -> None:
        check, run, clean = self._steps("true >out")
        options = shlex.quote(self.options.replace("%", "%%"))
        clush = f"{BIN}/clush -S -f 64 -o {options} -O scp_options={options} -w {self.hosts}"
        self.shell(
            f"{clush} {check}; {clush} {run}; mkdir got;"
            f"{clush} --rcopy /var/tmp/job/out --dest got; {clush} {clean}"
        )

    def ansible(self) -> None:
        tasks = [
            {"shell": "command -v perf && mkdir -p /var/tmp/job"},
            {"shell": "true >/var/tmp/job/out"},
            {"fetch": {"src": "/var/tmp/job/out", "dest": "got"}},
            {"file": {"path": "/var/tmp/job", "state": "absent"}},
        ]
        play = [{"hosts": "all", "gather_facts": False, "tasks": tasks}]
        (self.folder / "play.yml").write_text(json.dumps(play))
        self.shell(
            f"{BIN}/ansible-playbook -f 64 -i {','.join(self.bed.names)}, play.yml </dev/null",
            ANSIBLE_PIPELINING="true",
            ANSIBLE_SSH_ARGS=self.options,
            ANSIBLE_PYTHON_INTERPRETER="/usr/bin/python3",
            ANSIBLE_TIMEOUT="60",
            LC_ALL="C.UTF-8",
        )

    def _fabric(self, names: list[str], body: str) -> str:
        script = f"import time, fabric\ngroup = fabric.ThreadingGroup(*{names})\n{body}"
        return self.shell(f"{sys.executable} -c {shlex.quote(script)}", PATH=os.environ["PATH"])

    def fabric(self) -> None:
        self._fabric(
            self.bed.names,
            "run = lambda command: group.run(command, hide=True, in_stream=False)\n"
            "run('command -v perf && mkdir -p /var/tmp/job'); run('true >/var/tmp/job/out')\n"
            "group.get('/var/tmp/job/out', 'got/{host}/'); run('rm -r /var/tmp/job')",
        )

    def floor(self) -> None:
        """No job at all: what any agent in Python pays before it begins, when Fabric starts it."""
        start = "python3 -I -S -c 'import ctypes, hashlib, json, signal, socket'"
        self._fabric(self.bed.names, f"group.run({start!r}, hide=True, in_stream=False)")

    def fabric_get(self, names: list[str], path: str) -> float:
        """The seconds of the transfer alone, on connections that are open."""
        return float(
            self._fabric(
                names,
                "[connection.sftp() for connection in group]; began = time.monotonic()\n"
                f"group.get({path!r}, 'got/{{host}}/'); print(time.monotonic() - began)",
            )
        )

    def ssh_cat(self, names: list[str], path: str) -> float:
        each = f"for h in {' '.join(names)}; do ssh {self.options} -c aes128-gcm@openssh.com $h"
        began, ended = self.shell(
            f"mkdir got; {each} true & done; wait; date +%s.%N;"
            f"{each} cat {path} >got/$h & done; wait; date +%s.%N"
        ).split()
        return float(ended) - float(began)
