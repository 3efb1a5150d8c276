"""What real threads wait on: locks, sleeps, children, pipes, files and stops."""

import os
import re
import signal
import subprocess
from pathlib import Path

import pytest

from fleetprof.agent.context import calls, kin


def child_of(pid, name):
    return next(
        (one for one in map(kin.party, kin.children_of(pid)) if one and one[0] == name), None
    )


def test_futexes(start, expect, need, tmp_path):
    need("gcc")
    source, program = Path(__file__).with_name("threads.c"), tmp_path / "threads"
    subprocess.run(["gcc", "-pthread", "-o", program, source], check=True)
    places = set()
    for process in start([program]), start([program]):
        pid = process.pid
        tids = {
            name: int(tid) for name, tid in (process.stdout.readline().split() for _ in "123456")
        }
        places.add(expect(pid, "lock", tids["fixed"], call="futex").target)
        expect(pid, "lock", tids["heap"], target="mutex")
        assert expect(pid, "lock", tids["rwlock"]).target.startswith("mutex at threads+")
        expect(pid, "lock", tids["condition"], is_idle=True)
        expect(pid, "lock", tids["semaphore"], is_idle=True)
        expect(pid, "child", tids["vfork"], target="vfork")
        expect(pid, "child", target="thread condition")
    (place,) = places  # wherever each was loaded
    symbols = subprocess.check_output(["nm", program], text=True)
    assert place == f"mutex at threads+{int(re.search(r'(.*) b fixed', symbols)[1], 16):#x}"


def test_the_gil_is_no_idle_condition(start, expect):
    process = start("""
        import ctypes, threading
        threading.Thread(target=lambda: [time.sleep(0.01) for _ in range(9999)]).start()
        print(threading.enumerate()[1].native_id, flush=True)
        ctypes.PyDLL(None).pause()
    """)
    expect(process.pid, "lock", int(process.stdout.readline()), target="GIL")


def test_sleeps_and_waits_for_nothing(start, expect):
    asleep = ["time.sleep(99)", "select.select([], [], [], 99)", "select.poll().poll(99000)"]
    asleep.append("select.epoll().poll(99)")
    sleepers = [start(code) for code in asleep]
    paused = start("signal.pause()")
    loop = start("ends = socket.socketpair(); select.select([ends[0], os.eventfd(0)], [], [], 99)")
    terminal = start("ends = os.openpty(); os.read(ends[1], 1)")
    semaphore = start("""
        import ctypes, struct
        libc = ctypes.CDLL(None)
        assert libc.unshare(0x18000000) == 0  # users and IPC, so that the semaphore ends with us
        libc.semop(libc.semget(0, 1, 0o666), struct.pack("Hhh", 0, -1, 0), 1)
    """)
    for process in sleepers:
        expect(process.pid, "sleep")
    expect(paused.pid, "unknown", is_idle=True)
    expect(loop.pid, "sleep", is_idle=True)
    expect(terminal.pid, "pipe", target="terminal", is_idle=True)
    expect(semaphore.pid, "lock", target="semaphore")


def test_a_shell_waits_for_its_command_in_the_foreground(start, expect, until):
    for script in "tail -f /dev/null & sleep 99; :", "sleep 99 & wait":
        shell = start(["sh", "-c", script])
        holder = until(lambda shell=shell: child_of(shell.pid, "sleep"))
        expect(shell.pid, "child", target="sleep", holder=holder)


@pytest.mark.parametrize(
    "lock",
    [
        "fcntl.flock(file, fcntl.LOCK_EX)",
        "fcntl.lockf(file, fcntl.LOCK_EX)",
        "fcntl.fcntl(file, fcntl.F_OFD_SETLKW, bytes([fcntl.F_WRLCK]) + bytes(31))",
    ],
    ids=["flock", "posix", "ofd"],
)
def test_a_file_lock_has_its_holder(start, expect, tmp_path, lock):
    path = str(tmp_path / "a lock")
    code = f"file = open({path!r}, 'w'); {lock}; print(flush=True); signal.pause()"
    holder = start(code)
    holder.stdout.readline()
    for waiter in start(code), start(code):
        expect(waiter.pid, "lock", target=path, holder=kin.party(holder.pid))


def test_a_lock_taken_by_flock_is_held_by_its_command(start, expect, until, tmp_path):
    given, kept = str(tmp_path / "given"), str(tmp_path / "kept")
    locker = start(["flock", given, "sleep", "99"])
    command = until(lambda: child_of(locker.pid, "sleep"))
    expect(start(["flock", given, "true"]).pid, "lock", target=given, holder=command)
    shell = start(["sh", "-c", 'exec 9>"$0"; flock 9; echo; read line', kept])
    shell.stdout.readline()
    expect(start(["flock", kept, "true"]).pid, "lock", target=kept, holder=("sh", shell.pid))


def test_pipes_name_their_other_end(start, expect, until):
    shell = start(["sh", "-c", "yes | sleep 99 | cat"])
    yes, sleep, cat = (until(lambda n=n: child_of(shell.pid, n)) for n in ("yes", "sleep", "cat"))
    expect(yes[1], "pipe", target="pipe to sleep", holder=sleep)
    expect(cat[1], "pipe", target="pipe from sleep", holder=sleep)
    parent = start("""
        import subprocess
        subprocess.run(["sleep", "99"], capture_output=True)
    """)
    holder = until(lambda: child_of(parent.pid, "sleep"))
    expect(parent.pid, "pipe", target="pipe from sleep", holder=holder)


def test_a_fifo_is_a_pipe_from_its_opening_on(start, expect, tmp_path):
    os.mkfifo(path := tmp_path / "fifo")
    reader = start(["cat", "fifo"], cwd=tmp_path)
    expect(reader.pid, "pipe", call="openat", target=str(path))
    writer = start(f"file = open({str(path)!r}, 'w'); print(flush=True); signal.pause()")
    writer.stdout.readline()
    expect(reader.pid, "pipe", target=str(path), holder=kin.party(writer.pid))


def test_a_stop_and_the_sleep_that_goes_on_after_it(start, expect):
    process = start(["sleep", "99"])
    expect(process.pid, "sleep")
    process.send_signal(signal.SIGSTOP)
    expect(process.pid, "stopped", target="SIGSTOP")
    process.send_signal(signal.SIGCONT)
    expect(process.pid, "sleep", call="restart_syscall")


def test_a_tracer_is_named(start, expect):
    tracer = start(
        "import ctypes\n"
        "if not (pid := os.fork()):\n"
        "    libc = ctypes.CDLL(None)\n"
        "    libc.prctl(1, signal.SIGKILL)  # it ends with its parent\n"
        "    libc.ptrace(0, 0, 0, 0)\n"
        "    os.execvp('true', ['true'])\n"
        "print(pid, flush=True); signal.pause()"
    )
    expect(int(tracer.stdout.readline()), "stopped", holder=kin.party(tracer.pid))


@pytest.mark.parametrize(
    ("controller", "file", "words"),
    [("freezer", "freezer.state", ("FROZEN", "THAWED")), ("unified", "cgroup.freeze", "10")],
)
def test_a_freezer_is_named_where_it_was_set(start, expect, cgroup, controller, file, words):
    outer = cgroup(controller)
    inner, processes = cgroup(controller, outer), [start(["sleep", "99"]), start(["cat"])]
    expect(processes[0].pid, "sleep")
    for process in processes:
        (inner / "cgroup.procs").write_text(str(process.pid))
    (outer / file).write_text(words[0])
    try:
        for process in processes:
            expect(process.pid, "stopped", target=f"frozen cgroup /{outer.name}")
    finally:
        (outer / file).write_text(words[1])


def test_a_synced_write_names_its_file(start, expect, tmp_path):
    path = str(tmp_path / "log")
    process = start(f"""
        fd = os.open({path!r}, os.O_WRONLY | os.O_CREAT)
        while True: os.pwrite(fd, b"row", 0), os.fsync(fd)
    """)
    expect(process.pid, "disk", call="fsync", target=path)


def test_where_the_call_is_denied_the_wchan_gives_the_cause(start, expect, tmp_path):
    shell, path = start(["sh", "-c", "sleep 99; :"]), tmp_path / "lock"
    start(["flock", path, "sh", "-c", "echo; exec sleep 99"]).stdout.readline()
    commands = {"sleep": ["sleep", "99"], "pipe": ["cat"], "lock": ["flock", path, "true"]}
    for cause, command in commands.items():
        expect(start(command).pid, cause, denied=["syscall"], call=None, target=None)
    expect(shell.pid, "child", denied=["syscall"], target="sleep")
    expect(shell.pid, "unknown", denied=["syscall", "wchan"])


def test_a_process_that_has_gone_is_no_error(start, targets):
    process = start(["true"])
    process.wait()
    for number in calls.names_on(os.uname().machine):
        for word in b"0x0", b"0x3", b"0xffffffffffffffff":
            line = b" ".join([number, *[word] * 6, b"0x7ffc00000000", b"0x1"])
            for state in b"S", b"D":
                assert targets.of(process.pid, process.pid, state, line, b"0").holder is None
    assert targets.of(process.pid, process.pid, b"S", b"running\n", b"0").cause == "unknown"


@pytest.mark.parametrize(
    ("machine", "header"),
    [("x86_64", "x86_64-linux-gnu/asm/unistd_64.h"), ("aarch64", "asm-generic/unistd.h")],
)
def test_the_calls_have_the_numbers_in_the_kernels_headers(machine, header):
    path = Path("/usr/include", header)
    if not path.exists():
        pytest.skip(f"{path} is missing")
    numbers = dict(re.findall(r"#define __NR(?:3264)?_(\w+)\s+(\d+)", path.read_text()))
    numbers.setdefault("newfstatat", numbers.get("fstatat"))
    ours = {name: number.decode() for number, name in calls.names_on(machine).items()}
    ours.pop("futex_wait")  # newer than these headers may be
    assert ours == {name: numbers[name] for name in ours}
