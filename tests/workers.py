"""What the tests of collectors share: a daemon that works on demand, and ways into a summary."""

import contextlib
import os
import shutil

import fleetprof
from tests.bed import wait_for
from tests.project import compile_program


class Worker:
    """tests/programs/worker.c on one host, started by nobody's run."""

    def __init__(self, project, host, name="worker", instance=""):
        self._bed, self._host, self._fifo = project.bed, host, f"/tmp/{name}{instance}.fifo"
        if not (project.folder / "worker").exists():
            compile_program("worker", project.folder)
        if not instance:  # a further one runs the same file
            shutil.copy(project.folder / "worker", self._bed.path(host, f"/tmp/{name}"))
        self.path = self._bed.path(host, self._fifo)
        os.mkfifo(self.path)
        start = (
            f"setsid /tmp/{name} {self._fifo} </dev/null >/dev/null 2>{self._fifo}.log & echo $!"
        )
        self.pid = int(self._bed.on(host, start).stdout)
        self.do("touch 1")

    def do(self, request):
        done = self._bed.path(self._host, f"{self._fifo}.done")
        self.path.write_text(request + "\n")
        wait_for(done.exists)
        done.unlink()

    def __enter__(self):
        return self

    def __exit__(self, kind, *_):
        """It must have been left alone."""
        is_alive = any(one.pid == self.pid for one in self._bed.processes(self._host))
        signals = self._bed.path(self._host, f"{self._fifo}.log").read_text()
        if is_alive:
            self._bed.kill(self._host, self.pid, 9)
        assert kind or (is_alive and not signals), signals


@contextlib.contextmanager
def harness(project):
    """A run of the project's cluster.yml, from this process."""
    folder = project.folder
    with project.bed.inside(), fleetprof.start(folder / "cluster.yml", out=folder / "runs") as run:
        yield run


def await_watched(bed, host, pid):
    """Until a run has taken up a process: the recorder of waits then holds its files open."""

    def is_watched():
        recorders = (one.pid for one in bed.processes(host) if one.name == "fleetprof-waits")
        links = (fd for one in recorders for fd in bed.path(host, f"/proc/{one}/fd").iterdir())
        with contextlib.suppress(OSError):
            return any(os.readlink(link).startswith(f"/proc/{pid}/") for link in links)

    wait_for(is_watched, 30)


def await_work(bed, host, pids, seconds):
    """Until each has used so much more CPU time."""

    def used(pid):
        fields = bed.path(host, f"/proc/{pid}/stat").read_text().rpartition(") ")[2].split()
        return (int(fields[11]) + int(fields[12])) / 100

    goals = {pid: used(pid) + seconds for pid in pids}
    wait_for(lambda: all(used(pid) >= goal for pid, goal in goals.items()), 60)


def collector(summary, host, app, name):
    about = summary["hosts"][host]
    return (about["apps"][app] if app else about)["collectors"][name]


def notes(summary, host, app, name):
    return " ".join(collector(summary, host, app, name)["notes"])


def install(project, host, path, text):
    """Put a program, or any file, on a host."""
    file = project.bed.path(host, path)
    file.parent.mkdir(parents=True, exist_ok=True)
    file.write_text(text)
    file.chmod(0o755)
    return file


def scalars(project, where, by='"window"'):
    rows = project.query(f"select {by} as key, value from scalars where {where}")
    return {row["key"]: row["value"] for row in rows}
