"""What the recorder must not store, touch or make up."""

import os
import shutil
import signal
import subprocess
import sys
import time

import pytest

from fleetprof.agent import files
from fleetprof.agent.context import libraries
from fleetprof.agent.context.calls import Call
from fleetprof.agent.context.pacing import Cache
from fleetprof.agent.processes import procfs
from fleetprof.agent.processes.programs import whole_name
from fleetprof.agent.profiler.binaries import Binaries
from fleetprof.agent.waits import python_stacks, stops
from fleetprof.agent.waits.stacks import Stacks
from tests.project import PROGRAMS


def test_a_path_is_kept_only_while_its_call_lasts(start, expect, targets, tmp_path, monkeypatch):
    os.mkfifo(fifo := tmp_path / "fifo")
    app = start(f"""
        import ctypes
        buffer, libc = ctypes.create_string_buffer(4096), ctypes.CDLL(None)
        while True:
            buffer.value = {bytes(fifo)!r}
            os.close(libc.open(buffer, 0))
            buffer.value = b"password=hunter2"
            print(flush=True), input()
    """)

    def finish_call():
        expect(app.pid, "pipe", target=str(fifo))
        line = files.peek(f"/proc/{app.pid}/syscall")
        os.close(os.open(fifo, os.O_WRONLY)), app.stdout.readline()
        return line

    def call_again():
        app.stdin.write("\n"), app.stdin.flush()

    line = finish_call()
    assert targets.of(app.pid, app.pid, b"S", line, b"").target is None
    call_again()

    def read_between_calls(call, *place):
        monkeypatch.undo(), finish_call()
        data = call.memory(*place)
        assert data.startswith(b"password")
        call_again(), expect(app.pid, "pipe", target=str(fifo))
        return data

    expect(app.pid, "pipe", target=str(fifo))
    line = files.peek(f"/proc/{app.pid}/syscall")
    monkeypatch.setattr(Call, "memory", read_between_calls)
    assert targets.of(app.pid, app.pid, b"S", line, b"").target is None


def test_a_file_server_is_asked_nothing(start, expect, need, tmp_path):
    if os.geteuid() or not os.access("/dev/fuse", os.W_OK):
        pytest.skip("FUSE cannot be mounted")
    (folder := tmp_path / "mount").mkdir()
    log, program = tmp_path / "log", PROGRAMS / "fuse_reader.py"
    app = start([need("unshare"), "-m", sys.executable, "-IS", program, folder, log])
    expect(app.pid, "disk", call="read", target=f"{folder}/lib.so")
    assert "libc.so.6" in libraries.build_ids(app.pid, Cache(1.0))
    binaries = Binaries()
    stacks = Stacks(app.pid, binaries)
    is_open = {os.path.basename(m.name): m.binary.file for m in stacks.space.mappings if m.binary}
    stacks.close(), binaries.tidy(set(), 0), binaries.jit_maps.close()
    assert is_open["libc.so.6"] and not is_open["lib.so"]
    assert set(log.read_text().split()) <= {"0", str(app.pid)}


def test_python_files_on_a_remote_mount_are_named_by_their_paths(monkeypatch):
    monkeypatch.setattr(python_stacks, "remote_folders", lambda _: ("/nfs/",))
    paths = "lib/python3.12/site-packages/a/b.py", "lib/python3.12/json/c.py", "app/d.py"
    with monkeypatch.context() as patched:
        patched.delattr(os.path, "exists")
        names = [python_stacks._names_of("/nfs/" + one)[0] for one in paths]
    assert names == ["a/b.py", "json/c.py", "d.py"]


@pytest.mark.parametrize("where", ["asleep", "awake", "awake, with SIGCONT"])
def test_only_time_lost_asleep_or_to_a_signal_is_a_stop(where, monkeypatch):
    monkeypatch.setattr(stops.Stops, "_counts", lambda _: (0.0, 0))
    now, handler = [100.0], signal.getsignal(signal.SIGCONT)
    monkeypatch.setattr(time, "monotonic", lambda: now[0])
    watch = stops.Stops()
    watch.expect(1.0)
    now[0] += 4.0 if where == "asleep" else 1.0
    watch.wake()
    now[0] = 104.0
    if "SIGCONT" in where:
        signal.raise_signal(signal.SIGCONT)
    signal.signal(signal.SIGCONT, handler), watch._schedstat.close()
    assert watch.take() == (None if where == "awake" else (101.0, 104.0))


@pytest.mark.parametrize("is_link", [False, True])
def test_a_long_name_is_completed_by_a_file_and_not_by_arguments(start, until, tmp_path, is_link):
    name, path = "backup-worker-daemon", tmp_path / "backup-worker-daemon"
    shutil.copy(shutil.which("cat"), tmp_path / "other" if is_link else path)
    if is_link:
        path.symlink_to("other")
    for given in (name, name + ":code=hunter2"):
        app = start([given], executable=path, stderr=subprocess.DEVNULL)
        until(lambda app=app: procfs.state(app.pid) == b"S")
        binaries = Binaries()
        stacks = Stacks(app.pid, binaries)
        stacks.close(), binaries.tidy(set(), 0)
        wanted = name[:15] if is_link and given != name else name
        assert whole_name(app.pid, name[:15], ()) == wanted
        assert stacks.space.program in (wanted, "other")  # which CPU profiles go by
