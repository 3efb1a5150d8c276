"""A user's folder, in which tests type commands at a bed."""

import json
import subprocess
import textwrap
from collections import Counter
from pathlib import Path

PROGRAMS = Path(__file__).parent / "programs"


def compile_program(name, folder, compiler="cc"):
    """Build tests/programs/<name>.c so that perf can walk its stacks."""
    flags = ["-O1", "-fno-omit-frame-pointer", "-fno-inline"]
    subprocess.run([compiler, *flags, "-o", folder / name, PROGRAMS / f"{name}.c"], check=True)
    return folder / name


class Project:
    def __init__(self, bed, folder):
        self.bed, self.folder = bed, folder

    @property
    def latest(self):
        return (self.folder / "runs/latest").resolve()

    def write(self, text, name="cluster.yml"):
        path = self.folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(textwrap.dedent(text).lstrip("\n"))
        return path

    def fleetprof(self, *args, exit=0, **how):
        """Run a command, and insist on its exit code unless that is None."""
        done = self.bed.fleetprof(*map(str, args), cwd=self.folder, **how)
        assert "Traceback" not in done.stderr, done.stderr
        assert exit in (None, done.returncode), (
            f"{done.returncode}\n{done.stderr}\n{done.stdout[:3000]}"
        )
        return done

    def json(self, *args, **how):
        return json.loads(self.fleetprof(args[0], "--json", *args[1:], **how).stdout)

    def run(self, cluster, *args, **how):
        """Run a cluster file's text, and return summary.json."""
        self.write(cluster)
        return self.json("run", "--hosts", "cluster.yml", *args, **how)

    def start(self, cluster, *args, **how):
        self.write(cluster)
        argv = ["run", "--hosts", "cluster.yml", *args]
        return self.bed.start_fleetprof(*argv, cwd=self.folder, **how)

    def query(self, sql):
        return self.json("query", "--sql", sql)

    def path(self, host, name):
        return self.latest / "hosts" / host / name

    def text(self, host, name):
        return self.path(host, name).read_text()

    def leaves(self, host, name):
        """Samples by innermost function, from a folded file."""
        counts = Counter()
        for line in self.text(host, name).splitlines():
            stack, _, count = line.rpartition(" ")
            counts[stack.rpartition(";")[2]] += int(count)
        return counts

    def scratch(self, host):
        """What runs have left in a host's /var/tmp."""
        return sorted(self.bed.path(host, "/var/tmp").glob("fleetprof-*"))

    def running(self, host, word):
        return [process for process in self.bed.processes(host) if word in " ".join(process.argv)]
