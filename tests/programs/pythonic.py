"""`pythonic.py STEP...`: it does the first step, and becomes a new Python for the others."""

import functools
import hashlib
import os
import socket
import sys
import threading
import time

used = functools.partial(time.clock_gettime, time.CLOCK_THREAD_CPUTIME_ID)


def spinner(name):
    """A function of this name, which uses so many CPU seconds."""
    scope = {"used": used}
    body = "end = used() + seconds\n while used() < end:\n  for n in range(20000):\n   n * n"
    exec(compile(f"def {name}(seconds):\n {body}", "made.py", "exec"), scope)
    return scope[name]


def hashing(seconds):
    data = bytes(8 << 20)
    while used() < seconds:
        hashlib.sha256(data)


def threads():
    """Two that take turns at the GIL, one that works without it, and two that wait."""
    ours, _theirs = socket.socketpair()
    for wait, argument in [(time.sleep, 99), (ours.recv, 1)]:
        threading.Thread(target=lambda w=wait, a=argument: w(a), daemon=True).start()
    jobs = [(spinner("first"), 0.6), (spinner("second"), 0.3), (hashing, 0.3)]
    started = [threading.Thread(target=job, args=[seconds]) for job, seconds in jobs]
    for thread in started:
        thread.start()
    for thread in started:
        thread.join()


def one_line():
    while used() < 1:
        sum(range(5_000_000))


def napping():
    work = spinner("awake")
    for _ in range(200):
        work(0.002)
        time.sleep(0.002)


def serving():
    """Each line of /tmp/requests has a function's name and its seconds."""
    print("up", flush=True)
    with open("/tmp/requests") as requests, open("/tmp/answers", "w", buffering=1) as answers:
        for name, seconds in map(str.split, requests):
            spinner(name)(float(seconds))
            answers.write("done\n")
    time.sleep(99)


step, _, seconds = sys.argv[1].partition("=")
spinner(step)(float(seconds)) if seconds else globals()[step]()
if sys.argv[2:]:
    os.execv(sys.executable, [sys.executable, sys.argv[0], *sys.argv[2:]])
